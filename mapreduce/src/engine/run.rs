//! A run: sorted records, in the form that they have on disk and in the shuffle.
//!
//! A record is the lengths of its key and its value, then both. Whole records are gathered into
//! frames. A frame's header has its stored size, its size uncompressed (0 if it is stored as it is)
//! and a checksum.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use minihdfs_proto::chunk::read_at;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::key_bytes::KeyBytes;
use crate::Result;

const FRAME_BYTES: usize = 128 << 10;
const HEADER_BYTES: usize = 16;
/// A length below this is one byte. Any other is this byte, then four.
const LONG: u8 = u8::MAX;
pub const MAX_RECORD_BYTES: usize = 1 << 30;

#[inline(always)]
pub fn put_record(out: &mut Vec<u8>, key: KeyBytes, value: &[u8]) {
    if key.length < LONG.into() && value.len() < LONG.into() {
        out.extend_from_slice(&[key.length as u8, value.len() as u8]);
    } else {
        put_long_lengths(out, [key.length, value.len()]);
    }
    match key.from_start.first_chunk::<16>() {
        // A copy of a fixed size needs no call and no branch.
        Some(sixteen) if key.length <= sixteen.len() => {
            out.extend_from_slice(sixteen);
            out.truncate(out.len() - sixteen.len() + key.length);
        }
        _ => out.extend_from_slice(key.bytes()),
    }
    match value {
        [] => {}
        &[byte] => out.push(byte),
        _ => out.extend_from_slice(value),
    }
}

#[inline(never)]
fn put_long_lengths(out: &mut Vec<u8>, lengths: [usize; 2]) {
    for length in lengths {
        out.push(length.min(LONG.into()) as u8);
        if length >= LONG.into() {
            out.extend((length as u32).to_le_bytes());
        }
    }
}

/// Where a record's parts lie in a buffer.
#[derive(Clone, Copy, Default)]
pub struct Record {
    key: usize,
    value: usize,
    pub end: usize,
}

impl Record {
    /// The record that starts at `start`, if all of it is there.
    #[inline(always)]
    pub fn at(bytes: &[u8], start: usize) -> Option<Self> {
        let length_at = |at: usize| match *bytes.get(at)? {
            LONG => {
                Some((u32::from_le_bytes(*bytes.get(at + 1..)?.first_chunk()?) as usize, at + 5))
            }
            length => Some((usize::from(length), at + 1)),
        };
        let (key_length, next) = length_at(start)?;
        let (value_length, key) = length_at(next)?;
        let record = Self { key, value: key + key_length, end: key + key_length + value_length };
        (record.end <= bytes.len()).then_some(record)
    }

    #[inline(always)]
    pub fn key(self, bytes: &[u8]) -> KeyBytes<'_> {
        KeyBytes { from_start: &bytes[self.key..], length: self.value - self.key }
    }

    #[inline(always)]
    pub fn value(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.value..self.end]
    }
}

/// Writes runs, one after another, to a file.
pub struct RunWriter<W> {
    out: W,
    /// Room for the header, then the frame's records.
    frame: Vec<u8>,
    compresses: bool,
    pub written: u64,
    pub records: u64,
    /// Of all that has been written.
    pub digest: u64,
}

impl<W: Write> RunWriter<W> {
    pub fn new(out: W, compresses: bool) -> Self {
        Self { out, frame: vec![0; HEADER_BYTES], compresses, written: 0, records: 0, digest: 0 }
    }

    #[inline(always)]
    pub fn put(&mut self, key: KeyBytes, value: &[u8]) -> io::Result<()> {
        put_record(&mut self.frame, key, value);
        self.records += 1;
        if self.frame.len() >= FRAME_BYTES { self.end_frame() } else { Ok(()) }
    }

    /// A run must end with this.
    #[inline(never)]
    pub fn end_frame(&mut self) -> io::Result<()> {
        let mut plain_size = 0;
        if self.frame.len() == HEADER_BYTES {
            return Ok(());
        } else if self.compresses {
            plain_size = self.frame.len() - HEADER_BYTES;
            let compressed = lz4_flex::block::compress(&self.frame[HEADER_BYTES..]);
            self.frame.truncate(HEADER_BYTES);
            self.frame.extend(compressed);
        }
        let (header, stored) = self.frame.split_at_mut(HEADER_BYTES);
        let checksum = xxh3_64_with_seed(stored, plain_size as u64);
        let fields = u128::from(checksum) << 64 | (plain_size as u128) << 32 | stored.len() as u128;
        header.copy_from_slice(&fields.to_le_bytes());
        self.out.write_all(&self.frame)?;
        self.written += self.frame.len() as u64;
        self.digest = xxh3_64([self.digest, checksum].map(u64::to_le_bytes).as_flattened());
        self.frame.truncate(HEADER_BYTES);
        Ok(())
    }

    pub fn into_inner(self) -> W {
        self.out
    }
}

#[derive(Clone)]
pub enum Run {
    Memory(Bytes),
    File(Arc<File>, Range<u64>),
}

impl Run {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(_, range) => range.end - range.start,
        }
    }

    /// Takes the next frame off the run, and returns its checked records.
    pub fn next_frame(&mut self) -> Result<Option<Bytes>> {
        if self.size() == 0 {
            return Ok(None);
        }
        let fields = u128::from_le_bytes(*self.take(HEADER_BYTES)?.first_chunk().context(DAMAGED)?);
        let (stored_size, plain_size, checksum) =
            (fields as u32, (fields >> 32) as u32, (fields >> 64) as u64);
        let stored = self.take(stored_size as usize)?;
        ensure!(xxh3_64_with_seed(&stored, plain_size.into()) == checksum, DAMAGED);
        Ok(Some(if plain_size == 0 {
            stored
        } else {
            lz4_flex::block::decompress(&stored, plain_size as usize)?.into()
        }))
    }

    /// Reads the whole run, to find damage before it is relied on.
    pub fn check(mut self) -> Result<()> {
        while self.next_frame()?.is_some() {}
        Ok(())
    }

    fn take(&mut self, length: usize) -> Result<Bytes> {
        ensure!(length as u64 <= self.size(), DAMAGED);
        Ok(match self {
            Self::Memory(bytes) => bytes.split_to(length),
            Self::File(file, range) => {
                range.start += length as u64;
                read_at(file, range.start - length as u64, length)?.into()
            }
        })
    }
}

pub const DAMAGED: &str = "intermediate data is damaged";
