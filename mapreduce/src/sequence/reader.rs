use std::io::{BufRead, Read, Seek, SeekFrom};
use std::ops::Range;

use anyhow::{Context, ensure};

use super::writable::read_length;
use super::{CODEC_PACKAGE, Class, MAGIC, SYNC_BYTES, SYNC_ESCAPE, Writable};
use crate::Result;
use crate::input::Codec;

const MAX_BUFFER_BYTES: usize = 1 << 30;
const DAMAGED: &str = "the SequenceFile is damaged or cut short";

/// One record of a SequenceFile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    /// Of the file's key class.
    pub key: Writable<'a>,
    /// Of its value class.
    pub value: Writable<'a>,
}

/// Reads a SequenceFile of any layout.
pub struct SequenceReader<R> {
    input: R,
    position: u64,
    /// Reading stops at the first sync mark from here on.
    end: u64,
    classes: [Class; 2],
    compression: Option<Compression>,
    is_in_blocks: bool,
    sync: Vec<u8>,
    keys: Vec<u8>,
    values: Vec<u8>,
    /// Where in those the records lie that have not been handed out.
    pending: std::vec::IntoIter<[Range<usize>; 2]>,
}

#[derive(Clone, Copy)]
enum Compression {
    Stream(Codec),
    Snappy,
    Lz4,
}

impl<R: BufRead> SequenceReader<R> {
    /// Reads the header.
    pub fn new(input: R) -> Result<Self> {
        let mut reader = Self {
            input,
            position: 0,
            end: u64::MAX,
            classes: [Class::Null; 2],
            compression: None,
            is_in_blocks: false,
            sync: Vec::new(),
            keys: Vec::new(),
            values: Vec::new(),
            pending: Vec::new().into_iter(),
        };
        ensure!(
            reader.exactly(MAGIC.len()).is_ok_and(|magic| magic == MAGIC),
            "it is not a SequenceFile"
        );
        reader.classes = [Class::named(&reader.text()?)?, Class::named(&reader.text()?)?];
        let flags = reader.exactly(2)?;
        reader.is_in_blocks = flags[1] != 0;
        if flags[0] != 0 {
            reader.compression = Some(Compression::named(&reader.text()?)?);
        }
        for _metadata in 0..2 * reader.number()? {
            reader.text()?;
        }
        reader.sync = reader.exactly(SYNC_BYTES)?;
        Ok(reader)
    }

    /// The offset in the file that reading has come to.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Limits reading to the records after the sync marks that start in `split`, and for the first
    /// split to those after the header too.
    pub fn restrict(&mut self, split: Range<u64>) -> Result<()>
    where
        R: Seek,
    {
        self.end = split.end;
        if split.start == 0 {
            return Ok(());
        }
        let mut start = self.input.seek(SeekFrom::Start(self.position.max(split.start)))?;
        let (mark, mut window) = ([&SYNC_ESCAPE[..], &self.sync].concat(), Vec::new());
        while start < split.end && self.input.by_ref().take(4096).read_to_end(&mut window)? > 0 {
            if let Some(found) = memchr::memmem::find(&window, &mark) {
                self.position = self.input.seek(SeekFrom::Start(start + found as u64))?;
                return Ok(());
            }
            start += window.drain(..window.len().saturating_sub(mark.len())).len() as u64;
        }
        self.end = 0;
        Ok(())
    }

    /// `None` at the end.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        while self.pending.len() == 0 {
            if !self.read_on()? {
                return Ok(None);
            }
        }
        let [key, value] = self.pending.next().context(DAMAGED)?;
        let (key, value) =
            (self.keys.get(key).context(DAMAGED)?, self.values.get(value).context(DAMAGED)?);
        Ok(Some(Record {
            key: self.classes[0].decode(key)?,
            value: self.classes[1].decode(value)?,
        }))
    }

    /// Reads a sync mark, a record or a block. Returns false at the end.
    fn read_on(&mut self) -> Result<bool> {
        if self.end == 0 || self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let (start, length) = (self.position, self.number()?);
        if length != u32::from_be_bytes(SYNC_ESCAPE) as usize {
            ensure!(!self.is_in_blocks, DAMAGED);
            self.read_record(length)?;
        } else if start >= self.end {
            self.end = 0;
        } else {
            ensure!(self.exactly(SYNC_BYTES)? == self.sync, DAMAGED);
            if self.is_in_blocks && !self.input.fill_buf()?.is_empty() {
                self.read_block()?;
            }
        }
        Ok(true)
    }

    fn read_record(&mut self, length: usize) -> Result<()> {
        let key_length = self.number()?;
        self.keys = self.exactly(key_length)?;
        self.values = self.unpack(length.checked_sub(key_length).context(DAMAGED)?)?;
        self.pending = vec![[0..self.keys.len(), 0..self.values.len()]].into_iter();
        Ok(())
    }

    fn read_block(&mut self) -> Result<()> {
        let count = read_length(self)?;
        let mut column = || {
            let [lengths, bytes] =
                [(); 2].map(|()| read_length(self).and_then(|length| self.unpack(length)));
            let (mut lengths, mut end) = (&lengths?[..], 0);
            let ranges = (0..count).map(|_| {
                read_length(&mut lengths).map(|length| {
                    end..{
                        end += length;
                        end
                    }
                })
            });
            Result::<_>::Ok((ranges.collect::<Result<Vec<_>>>().context(DAMAGED)?, bytes?))
        };
        let ((key_ranges, keys), (value_ranges, values)) = (column()?, column()?);
        (self.keys, self.values) = (keys, values);
        self.pending = key_ranges
            .into_iter()
            .zip(value_ranges)
            .map(Into::into)
            .collect::<Vec<_>>()
            .into_iter();
        Ok(())
    }

    fn unpack(&mut self, length: usize) -> Result<Vec<u8>> {
        let stored = self.exactly(length)?;
        match self.compression {
            Some(compression) => compression.decompress(&stored).context(DAMAGED),
            None => Ok(stored),
        }
    }

    /// A damaged length costs no more memory than the file has bytes.
    fn exactly(&mut self, length: usize) -> Result<Vec<u8>> {
        ensure!(length <= MAX_BUFFER_BYTES, DAMAGED);
        let mut bytes = Vec::with_capacity(length.min(1 << 20));
        ensure!(Read::take(self, length as u64).read_to_end(&mut bytes)? == length, DAMAGED);
        Ok(bytes)
    }

    fn number(&mut self) -> Result<usize> {
        let mut bytes = [0; 4];
        self.read_exact(&mut bytes).context(DAMAGED)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    fn text(&mut self) -> Result<String> {
        let length = read_length(self).context(DAMAGED)?;
        Ok(String::from_utf8_lossy(&self.exactly(length)?).into_owned())
    }
}

impl<R: Read> Read for SequenceReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.input.read(buffer).inspect(|&read| self.position += read as u64)
    }
}

impl Compression {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.strip_prefix(CODEC_PACKAGE).unwrap_or_default() {
            "SnappyCodec" => Self::Snappy,
            "Lz4Codec" => Self::Lz4,
            class => Self::Stream(Codec::named(class).with_context(|| {
                format!("it is compressed with {name:?}, which is not supported")
            })?),
        })
    }

    fn decompress(self, mut stored: &[u8]) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        if let Self::Stream(codec) = self {
            codec.decoder(stored)?.take(MAX_BUFFER_BYTES as u64 + 1).read_to_end(&mut plain)?;
            ensure!(plain.len() <= MAX_BUFFER_BYTES, "a block holds more than 1 GiB");
            return Ok(plain);
        }
        // Hadoop's framing: a plain length, then chunks with their stored lengths until it is reached.
        let number = |stored: &mut &[u8]| {
            Result::<_>::Ok(
                u32::from_be_bytes(stored.split_off(..4).context(DAMAGED)?.try_into()?) as usize
            )
        };
        while !stored.is_empty() {
            let mut filled = plain.len();
            let total = filled + number(&mut stored)?;
            ensure!(total <= MAX_BUFFER_BYTES, "a block holds more than 1 GiB");
            plain.resize(total, 0);
            while filled < total {
                let length = number(&mut stored)?;
                let chunk = stored.split_off(..length).context(DAMAGED)?;
                filled += match self {
                    Self::Snappy => {
                        snap::raw::Decoder::new().decompress(chunk, &mut plain[filled..])?
                    }
                    _ => lz4_flex::block::decompress_into(chunk, &mut plain[filled..])?,
                };
            }
        }
        Ok(plain)
    }
}
