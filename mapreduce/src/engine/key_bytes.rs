//! Turning the start of a key into one integer, which is what makes hashing and sorting fast.

use crate::{Datum, Result};

/// A key, with whatever follows it in memory. If 16 bytes are there, they are read in one load.
#[derive(Clone, Copy)]
pub struct KeyBytes<'a> {
    pub from_start: &'a [u8],
    pub length: usize,
}

/// The longest key that fits an integer together with its length.
pub const SHORT_KEY: usize = 15;

/// `LOW_BYTES[n]` keeps the lowest `n` bytes.
static LOW_BYTES: [u128; 16] = {
    let mut masks = [0; 16];
    let mut count = 0;
    while count < masks.len() {
        masks[count] = (1 << (8 * count)) - 1;
        count += 1;
    }
    masks
};

impl<'a> KeyBytes<'a> {
    /// A key where it lies in `input`, if it is its own encoding. Otherwise it is put in `buffer`.
    #[inline(always)]
    pub fn encode<K: Datum>(
        key: &'a K::View<'_>,
        input: &'a [u8],
        buffer: &'a mut Vec<u8>,
    ) -> Result<Self> {
        if let Some(bytes) = K::as_encoded(key) {
            return Ok(Self::within(bytes, input));
        }
        buffer.clear();
        K::encode(key, true, buffer)?;
        let length = buffer.len();
        buffer.extend_from_slice(&[0; 16]);
        Ok(Self { from_start: buffer, length })
    }

    /// If `key` is a slice of `memory`, the bytes after it can be read too.
    #[inline(always)]
    pub fn within(key: &'a [u8], memory: &'a [u8]) -> Self {
        let start = key.as_ptr().addr().wrapping_sub(memory.as_ptr().addr());
        Self {
            from_start: memory.get(start..).filter(|rest| rest.len() >= key.len()).unwrap_or(key),
            length: key.len(),
        }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.from_start[..self.length]
    }

    /// Up to `width` (at most 15) of the key's bytes from `depth` on, the first in the lowest byte.
    #[inline(always)]
    pub fn load(self, depth: usize, width: usize) -> u128 {
        let count = (self.length - depth).min(width);
        let loaded = match self.from_start[depth..].first_chunk() {
            Some(&sixteen) => u128::from_le_bytes(sixteen),
            None => load_near_end(self.from_start, depth),
        };
        loaded & LOW_BYTES[count % LOW_BYTES.len()]
    }

    /// An integer that sorts as the key does from `depth` on, as far as `width` bytes can tell: those
    /// bytes at the top, then a byte with how many there are, or `width + 1` if more follow.
    #[inline(always)]
    pub fn rank(self, depth: usize, width: usize) -> u128 {
        let count = (self.length - depth).min(width + 1) as u128;
        self.load(depth, width).swap_bytes() | count << (8 * (SHORT_KEY - width))
    }
}

#[inline(never)]
fn load_near_end(bytes: &[u8], depth: usize) -> u128 {
    let rest = &bytes[depth..];
    match (bytes.last_chunk(), rest.first_chunk().zip(rest.last_chunk())) {
        (Some(&last), _) => u128::from_le_bytes(last).unbounded_shr(8 * (16 - rest.len() as u32)),
        (None, Some((&head, &tail))) => {
            u128::from(u64::from_le_bytes(head))
                | u128::from(u64::from_le_bytes(tail)) << (8 * (rest.len() - 8))
        }
        (None, None) => rest.iter().rfold(0, |loaded, &byte| loaded << 8 | u64::from(byte)).into(),
    }
}
