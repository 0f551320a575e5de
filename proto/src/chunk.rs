//! How a block's bytes are protected.
//!
//! A block is cut into chunks of 64 KiB, and each chunk is followed by its BLAKE3 hash. This
//! *stored form* is the same on the wire and on disk, so a DataNode passes it on as it is. The hash
//! is keyed with the block and the chunk's place in it: right bytes in a wrong place fail too.

use std::fs::File;
use std::io;
use std::ops::Range;

use bytes::Bytes;

use crate::{BlockId, Error, Result};

pub const CHUNK_BYTES: u64 = 64 << 10;
pub const HASH_BYTES: usize = blake3::OUT_LEN;
/// In a replica's file, the stored form follows a header of this size.
pub const HEADER_BYTES: u64 = 128;

pub type ChunkHash = [u8; HASH_BYTES];

/// The start of the chunk that holds `offset`.
pub fn chunk_start(offset: u64) -> u64 {
    offset - offset % CHUNK_BYTES
}

/// Where the block's byte `offset` lies in a replica's file.
pub fn file_position(offset: u64) -> u64 {
    HEADER_BYTES + offset + offset / CHUNK_BYTES * HASH_BYTES as u64
}

/// The size of `range` in stored form.
pub fn stored_size(range: Range<u64>) -> usize {
    pieces(range).map(|length| length + HASH_BYTES).sum()
}

/// The whole chunks that cover `range`, in a replica of `length` bytes.
pub fn covering(range: Range<u64>, length: u64) -> Range<u64> {
    chunk_start(range.start)..range.end.min(length).next_multiple_of(CHUNK_BYTES).min(length)
}

/// The lengths into which chunk boundaries cut `range`.
fn pieces(mut range: Range<u64>) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let end = range.end.min(chunk_start(range.start) + CHUNK_BYTES);
        let length = end.checked_sub(range.start).filter(|&length| length > 0)?;
        range.start = end;
        Some(length as usize)
    })
}

/// Reads the stored form of `range` from a replica's file. It comes short if the file does.
pub fn read_stored(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    read_at(file, file_position(range.start), stored_size(range))
}

/// Reads up to `size` bytes at `position` into a buffer that is never zeroed first.
pub fn read_at(file: &File, position: u64, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size);
    while bytes.len() < size {
        let at = position + bytes.len() as u64;
        match rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), at) {
            Ok(0) => break,
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    bytes.truncate(size);
    Ok(bytes)
}

/// Hashes a block from left to right. A piece that ends inside a chunk gets the hash of the chunk
/// so far, which the next piece supersedes.
pub struct ChunkHasher {
    block: BlockId,
    offset: u64,
    chunk: blake3::Hasher,
}

impl ChunkHasher {
    /// Starts at the chunk that holds `offset`.
    pub fn new(block: BlockId, offset: u64) -> Self {
        let offset = chunk_start(offset);
        let mut key = *b"minihdfs chunk 1________________";
        key[16..24].copy_from_slice(&block.0.to_le_bytes());
        key[24..].copy_from_slice(&offset.to_le_bytes());
        Self { block, offset, chunk: blake3::Hasher::new_keyed(&key) }
    }

    /// The offset in the block of the next byte.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The stored form of the block's next bytes, as slices of `data` between hashes.
    pub fn protect(&mut self, mut data: Bytes) -> Vec<Bytes> {
        let mut stored = Vec::new();
        for length in pieces(self.offset..self.offset + data.len() as u64) {
            let piece = data.split_to(length);
            let hash = Bytes::copy_from_slice(&self.hash(&piece));
            stored.extend([piece, hash]);
        }
        stored
    }

    /// Checks the stored form of the block's next `length` bytes, and returns the bytes.
    pub fn verify(&mut self, mut stored: Bytes, length: u64) -> Result<Vec<Bytes>> {
        let mut data = Vec::new();
        for length in pieces(self.offset..self.offset + length) {
            let damaged = Error::Damaged { block: self.block, offset: self.offset };
            if stored.len() < length + HASH_BYTES {
                return Err(damaged);
            }
            let piece = stored.split_to(length);
            if stored.split_to(HASH_BYTES) != self.hash(&piece)[..] {
                return Err(damaged);
            }
            data.push(piece);
        }
        Ok(data)
    }

    fn hash(&mut self, piece: &[u8]) -> ChunkHash {
        let hash = self.chunk.update(piece).finalize().into();
        self.offset += piece.len() as u64;
        if self.offset.is_multiple_of(CHUNK_BYTES) {
            *self = Self::new(self.block, self.offset);
        }
        hash
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: BlockId = BlockId(7);

    fn data(length: usize) -> Bytes {
        (0..length).map(|i| (i % 251) as u8).collect()
    }

    #[test]
    fn pieces_written_over_each_other_equal_one_write() {
        let data = data(200_000);
        let mut hasher = ChunkHasher::new(BLOCK, 0);
        let mut file = Vec::new();
        for range in [0..10, 10..65_536, 65_536..70_000, 70_000..200_000] {
            file.truncate((file_position(range.start as u64) - HEADER_BYTES) as usize);
            file.extend(hasher.protect(data.slice(range)).concat());
        }
        assert_eq!(file, ChunkHasher::new(BLOCK, 0).protect(data.clone()).concat());
        assert_eq!(file.len(), stored_size(0..200_000));
        let read = ChunkHasher::new(BLOCK, 0).verify(file.into(), 200_000).unwrap();
        assert_eq!(read.concat(), data);
    }

    #[test]
    fn flipped_missing_and_misplaced_bytes_are_caught() {
        let stored = ChunkHasher::new(BLOCK, 0).protect(data(70_000)).concat();
        let verify = |block, offset, stored: &[u8], length| {
            ChunkHasher::new(block, offset).verify(Bytes::copy_from_slice(stored), length)
        };
        let mut flipped = stored.clone();
        flipped[69_000] ^= 1;
        let second_chunk = Err(Error::Damaged { block: BLOCK, offset: CHUNK_BYTES });
        assert_eq!(verify(BLOCK, 0, &flipped, 70_000), second_chunk);
        assert_eq!(verify(BLOCK, 0, &stored[..69_000], 70_000), second_chunk);
        assert_eq!(verify(BLOCK, CHUNK_BYTES, &stored, CHUNK_BYTES), second_chunk);
        assert!(verify(BlockId(8), 0, &stored, 70_000).is_err());
    }
}
