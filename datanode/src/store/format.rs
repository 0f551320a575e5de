//! A replica's file: its name, its header, and how much of it can be trusted.
//!
//! The header holds the format's name and two *marks*, and the block's stored form follows. Each
//! write covers the hash of the partial chunk before it. So a sync of a partial chunk first saves
//! that hash in a mark, and it takes the two marks in turn: the last synced one is never touched.

use std::fs::File;
use std::io;

use bytes::Bytes;
use minihdfs_proto::BlockId;
use minihdfs_proto::chunk::{self, CHUNK_BYTES, ChunkHash, ChunkHasher, HASH_BYTES, HEADER_BYTES};

const FORMAT: &[u8] = b"minihdfs replica 1\n";
const MARK_BYTES: usize = 8 + HASH_BYTES;
const FIRST_MARK: usize = HEADER_BYTES as usize - 2 * MARK_BYTES;

/// What a file's name says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// A pipeline writes it, or did until the node stopped.
    Open,
    /// A copy that is not complete.
    Copying,
    /// This many bytes were on disk before it got this name.
    Sealed(u64),
    Damaged(u64),
}

pub fn file_name(block: BlockId, stage: Stage) -> String {
    let id = block.0;
    match stage {
        Stage::Open => format!("{id:016x}.open"),
        Stage::Copying => format!("{id:016x}.copying"),
        Stage::Sealed(length) => format!("{id:016x}.{length}"),
        Stage::Damaged(length) => format!("{id:016x}.{length}.damaged"),
    }
}

pub fn parse_file_name(name: &str) -> Option<(BlockId, Stage)> {
    let (id, suffix) = name.split_once('.')?;
    let length = |digits: &str| digits.parse::<u32>().ok().map(u64::from);
    let stage = match (suffix, suffix.strip_suffix(".damaged")) {
        ("open", _) => Stage::Open,
        ("copying", _) => Stage::Copying,
        (_, Some(digits)) => Stage::Damaged(length(digits)?),
        (digits, None) => Stage::Sealed(length(digits)?),
    };
    let block = BlockId(u64::from_str_radix(id, 16).ok()?);
    (file_name(block, stage) == name).then_some((block, stage))
}

pub fn header() -> [u8; HEADER_BYTES as usize] {
    let mut header = [0; HEADER_BYTES as usize];
    header[..FORMAT.len()].copy_from_slice(FORMAT);
    header
}

/// A length, and the hash of the chunk that ends there.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub length: u64,
    pub hash: ChunkHash,
}

impl Mark {
    /// Its position and bytes as the `count`th mark that the file has had.
    pub fn encode(&self, count: usize) -> (u64, Vec<u8>) {
        let position = FIRST_MARK + count % 2 * MARK_BYTES;
        (position as u64, [&self.length.to_le_bytes()[..], &self.hash].concat())
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (length, hash) = bytes.split_first_chunk()?;
        Some(Self { length: u64::from_le_bytes(*length), hash: hash.try_into().ok()? })
    }

    /// The size of a file that ends at this mark.
    pub fn file_size(&self) -> u64 {
        HEADER_BYTES + chunk::stored_size(0..self.length) as u64
    }
}

/// Whether every chunk of a sealed replica passes its checksum.
pub fn is_intact(file: &File, block: BlockId, length: u64) -> io::Result<bool> {
    let mut hasher = ChunkHasher::new(block, 0);
    while hasher.offset() < length {
        let part = hasher.offset()..length.min(hasher.offset() + 4 * CHUNK_BYTES);
        let stored = chunk::read_stored(file, part.clone())?;
        if hasher.verify(stored.into(), part.end - part.start).is_err() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The longest prefix of an open replica that passes its checksums.
pub fn salvage(file: &File, block: BlockId) -> io::Result<Mark> {
    let header = chunk::read_at(file, 0, HEADER_BYTES as usize)?;
    let marks: Vec<_> = header
        .get(FIRST_MARK..)
        .unwrap_or_default()
        .chunks(MARK_BYTES)
        .filter_map(Mark::decode)
        .collect();
    let mut good = Mark::default();
    loop {
        let start = good.length;
        let stored = Bytes::from(chunk::read_stored(file, start..start + CHUNK_BYTES)?);
        let passes = |mark: &Mark| {
            let length = mark.length.saturating_sub(start);
            let data =
                stored.get(..length as usize).filter(|_| (1..=CHUNK_BYTES).contains(&length));
            data.is_some_and(|data| {
                ChunkHasher::new(block, start)
                    .verify([data, &mark.hash].concat().into(), length)
                    .is_ok()
            })
        };
        let in_place = stored
            .split_last_chunk()
            .map(|(data, &hash)| Mark { length: start + data.len() as u64, hash });
        match marks.iter().copied().chain(in_place).filter(passes).max_by_key(|mark| mark.length) {
            Some(mark) if mark.length == start + CHUNK_BYTES => good = mark,
            partial => return Ok(partial.unwrap_or(good)),
        }
    }
}
