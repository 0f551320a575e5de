//! Reading the lines of one split of a bzip2 file.
//!
//! The format's blocks are independent, and each starts with a 48-bit mark at any bit. A split owns
//! the blocks whose marks start in it. Its text runs from the first line feed in those blocks to the
//! first line feed after them, and the first split's from the start. A block is decoded by wrapping
//! it as a file of its own.

use std::io::{self, BufRead, Cursor, Read};
use std::ops::Range;

const BLOCK_MARK: u64 = 0x3141_5926_5359;
const END_MARK: u64 = 0x1772_4538_5090;
const MARK_BITS: u64 = 48;
/// After an end mark come a checksum, padding and the next stream's header: 71 bits at most.
const MAX_GAP_BITS: u64 = MARK_BITS + 71;
/// No block of 900 kB compresses to more.
const MAX_BLOCK_BYTES: usize = 2 << 20;

pub struct Bzip2Split<R> {
    input: io::Bytes<R>,
    split_end: u64,
    /// The bytes from the one that `mark` starts in, and the last 64 bits of them.
    bytes: Vec<u8>,
    window: u64,
    /// The offset in the file of the next byte.
    offset: u64,
    /// The position in bits of the last mark that was found, and which it is.
    mark: Option<(u64, u64)>,
    text: Cursor<Vec<u8>>,
    has_begun: bool,
    has_ended: bool,
}

impl<R: BufRead> Bzip2Split<R> {
    /// `input` is at the split's start.
    pub fn new(input: R, split: Range<u64>) -> io::Result<Self> {
        let (offset, has_begun) = (split.start, split.start == 0);
        let text = Cursor::default();
        let mut reader = Self {
            input: input.bytes(),
            split_end: split.end,
            bytes: Vec::new(),
            window: 0,
            offset,
            mark: None,
            text,
            has_begun,
            has_ended: false,
        };
        reader.mark = reader.find_mark()?;
        Ok(reader)
    }

    fn find_mark(&mut self) -> io::Result<Option<(u64, u64)>> {
        while let Some(byte) = self.input.next().transpose()? {
            self.bytes.push(byte);
            (self.window, self.offset) = (self.window << 8 | u64::from(byte), self.offset + 1);
            for shift in 0..8 {
                let bits = self.window >> shift & ((1 << MARK_BITS) - 1);
                // A mark starts with zeros, which must not be the ones that the window started with.
                if (bits == BLOCK_MARK || bits == END_MARK)
                    && 8 * self.bytes.len() as u64 >= MARK_BITS + shift
                {
                    return Ok(Some((8 * self.offset - MARK_BITS - shift, bits)));
                }
            }
            if self.bytes.len() > MAX_BLOCK_BYTES {
                return Err(damaged());
            }
        }
        Ok(None)
    }

    /// The next block's text, and whether this split owns it.
    fn next_block(&mut self) -> io::Result<Option<(Vec<u8>, bool)>> {
        while let Some((start, kind)) = self.mark {
            self.bytes.drain(..self.bytes.len() - (self.offset - start / 8) as usize);
            let is_owned = start / 8 < self.split_end;
            if !is_owned && !self.has_begun {
                break;
            }
            self.mark = self.find_mark()?;
            let bits = self.mark.map_or(8 * self.offset, |(end, _)| end) - start;
            match (kind, self.mark) {
                (BLOCK_MARK, Some(_)) => {
                    return Ok(Some((decode_block(&self.bytes, start % 8, bits)?, is_owned)));
                }
                (END_MARK, _) if (MARK_BITS + 32..=MAX_GAP_BITS).contains(&bits) => {}
                _ => return Err(damaged()),
            }
        }
        Ok(None)
    }
}

impl<R: BufRead> Read for Bzip2Split<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() && !self.has_ended {
            let Some((mut text, is_owned)) = self.next_block()? else { break };
            let after_line = memchr::memchr(b'\n', &text).map(|at| at + 1);
            let mut start = 0;
            if !is_owned {
                text.truncate(after_line.unwrap_or(text.len()));
                self.has_ended = after_line.is_some();
            } else if !self.has_begun {
                (start, self.has_begun) = (after_line.unwrap_or(text.len()), after_line.is_some());
            }
            self.text = Cursor::new(text);
            self.text.set_position(start as u64);
        }
        self.text.read(buffer)
    }
}

/// Decodes the `bits` of a block that start `skipped` bits into `bytes`.
fn decode_block(bytes: &[u8], skipped: u64, bits: u64) -> io::Result<Vec<u8>> {
    let aligned =
        bytes.windows(2).map(|pair| (u16::from_be_bytes([pair[0], pair[1]]) << skipped >> 8) as u8);
    let mut file: Vec<u8> =
        b"BZh9".iter().copied().chain(aligned.take(bits as usize / 8 + 1)).collect();
    // With one block, the stream's checksum is the block's, which follows its mark.
    let checksum = u32::from_be_bytes(
        *file.get(10..).and_then(|rest| rest.first_chunk()).ok_or_else(damaged)?,
    );
    let (last, used) = (file.pop().unwrap_or(0), bits % 8);
    let ending = u128::from(last & !(0xff >> used)) << 120
        | (u128::from(END_MARK) << 32 | u128::from(checksum)) << (48 - used);
    file.extend(&ending.to_be_bytes()[..11]);
    let mut text = Vec::new();
    bzip2::bufread::BzDecoder::new(&file[..]).read_to_end(&mut text).map_err(|_| damaged())?;
    Ok(text)
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the bzip2 data is damaged or cut short")
}
