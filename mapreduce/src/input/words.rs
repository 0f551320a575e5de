//! Cutting text into words, 64 bytes at a time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// The words of `text` as Hadoop's WordCount sees them: separated by spaces, tabs, line feeds,
/// carriage returns and form feeds, and by nothing else.
///
/// ```
/// let found: Vec<_> = minihdfs_mapreduce::input::words(b" to be,\tor\r\n").collect();
/// assert_eq!(found, [&b"to"[..], b"be,", b"or"]);
/// ```
#[inline]
pub fn words(text: &[u8]) -> Words<'_> {
    Words { text, level: Level::new(), scanned: 0, starts: 0, ends: 0, is_in_word: false }
}

/// See [`words`].
pub struct Words<'a> {
    text: &'a [u8],
    level: Level,
    /// The end of the block that the masks describe.
    scanned: usize,
    /// A bit for each first byte of a word that is still to come.
    starts: u64,
    /// A bit for each byte that follows such a word.
    ends: u64,
    is_in_word: bool,
}

const BLOCK: usize = 64;

impl Words<'_> {
    #[inline(always)]
    fn scan_next_block(&mut self) {
        let letters = !separators(self.level, self.text.get(self.scanned..).unwrap_or_default());
        let after_letters = letters << 1 | u64::from(self.is_in_word);
        self.starts = letters & !after_letters;
        self.ends = !letters & after_letters;
        self.is_in_word = letters >> (BLOCK - 1) == 1;
        self.scanned += BLOCK;
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        while self.starts == 0 {
            if self.scanned >= self.text.len() {
                return None;
            }
            self.scan_next_block();
        }
        let start = self.scanned - BLOCK + self.starts.trailing_zeros() as usize;
        self.starts &= self.starts - 1;
        while self.ends == 0 {
            self.scan_next_block();
        }
        let end = self.scanned - BLOCK + self.ends.trailing_zeros() as usize;
        self.ends &= self.ends - 1;
        Some(&self.text[start..end])
    }
}

/// A bit for each separator in the first 64 bytes. What lies past the end counts as one.
#[inline(never)]
fn separators(level: Level, text: &[u8]) -> u64 {
    match text.first_chunk::<BLOCK>() {
        Some(block) => dispatch!(level, simd => block_separators(simd, block)),
        None => {
            let mut padded = [b' '; BLOCK];
            padded[..text.len()].copy_from_slice(text);
            separators(level, &padded)
        }
    }
}

#[inline(always)]
fn block_separators<S: Simd>(simd: S, block: &[u8; BLOCK]) -> u64 {
    let bytes = u8x64::from_slice(simd, block);
    let found = bytes.simd_eq(b' ')
        | bytes.simd_eq(b'\t')
        | bytes.simd_eq(b'\n')
        | bytes.simd_eq(b'\r')
        | bytes.simd_eq(b'\x0c');
    found.to_bitmask()
}
