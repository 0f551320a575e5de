//! A spill: a file with a run for each partition. The offsets at which the runs start follow them,
//! and last of all the offset at which they end. Each has a checksum, or zeros would be an empty run.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use minihdfs_proto::chunk::read_at;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::key_bytes::KeyBytes;
use super::run::{Run, RunWriter};
use crate::Result;

const BOUND_BYTES: u64 = 16;

fn bound(partition: u32, offset: u64) -> [u8; BOUND_BYTES as usize] {
    let checksum = xxh3_64_with_seed(&offset.to_le_bytes(), partition.into());
    (u128::from(checksum) << 64 | u128::from(offset)).to_le_bytes()
}

pub struct SpillWriter {
    runs: RunWriter<NamedTempFile>,
    starts: Vec<u64>,
    partitions: u32,
}

/// A finished spill. It is deleted when dropped, unless it is kept as a map's output.
pub struct SpillFile {
    pub file: NamedTempFile,
    pub bytes: u64,
    pub records: u64,
    pub digest: u64,
}

impl SpillWriter {
    pub fn create(folder: &Path, partitions: u32, compresses: bool) -> Result<Self> {
        let file = NamedTempFile::with_prefix_in("spill-", folder).context("cannot spill")?;
        Ok(Self { runs: RunWriter::new(file, compresses), starts: Vec::new(), partitions })
    }

    /// Goes on with `partition`, which must be no earlier than the last. Those that are passed over stay empty.
    pub fn begin(&mut self, partition: u32) -> io::Result<()> {
        if self.starts.len() <= partition as usize {
            self.runs.end_frame()?;
            self.starts.resize(partition as usize + 1, self.runs.written);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn put(&mut self, key: KeyBytes, value: &[u8]) -> io::Result<()> {
        self.runs.put(key, value)
    }

    pub fn finish(mut self) -> Result<SpillFile> {
        self.begin(self.partitions)?;
        let index: Vec<u8> =
            (0..).zip(self.starts).flat_map(|(partition, start)| bound(partition, start)).collect();
        let RunWriter { written: bytes, records, digest, .. } = self.runs;
        let mut file = self.runs.into_inner();
        file.write_all(&index)?;
        Ok(SpillFile { file, bytes, records, digest: xxh3_64_with_seed(&index, digest) })
    }
}

impl SpillFile {
    pub fn open(&self, partitions: u32) -> io::Result<Spill> {
        Spill::new(self.file.reopen()?, partitions)
    }
}

/// A spill that is open for reading.
pub struct Spill {
    file: Arc<File>,
    index_start: u64,
}

impl Spill {
    pub fn new(file: File, partitions: u32) -> io::Result<Self> {
        let index_start =
            file.metadata()?.len().checked_sub((u64::from(partitions) + 1) * BOUND_BYTES);
        Ok(Self {
            index_start: index_start.ok_or(io::ErrorKind::UnexpectedEof)?,
            file: Arc::new(file),
        })
    }

    pub(crate) fn run(&self, partition: u32) -> io::Result<Run> {
        self.extent(partition).map(|(file, range)| Run::File(file, range))
    }

    /// Where in the file a partition's run lies.
    pub fn extent(&self, partition: u32) -> io::Result<(Arc<File>, Range<u64>)> {
        let position = self.index_start + u64::from(partition) * BOUND_BYTES;
        let bounds = read_at(&self.file, position, 2 * BOUND_BYTES as usize)?;
        let checked = (partition..).zip(bounds.as_chunks().0).map(|(partition, &bytes)| {
            Some(u128::from_le_bytes(bytes) as u64).filter(|&it| bound(partition, it) == bytes)
        });
        match checked.collect::<Vec<_>>()[..] {
            [Some(start), Some(end)] if start <= end && end <= self.index_start => {
                Ok((self.file.clone(), start..end))
            }
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, super::run::DAMAGED)),
        }
    }
}

#[test]
fn a_zeroed_index_is_not_an_empty_run() {
    let mut writer = SpillWriter::create(&std::env::temp_dir(), 1, false).unwrap();
    writer.begin(0).unwrap();
    writer.put(KeyBytes::within(b"key", &[]), b"value").unwrap();
    let spill = writer.finish().unwrap();
    assert_eq!(spill.open(1).unwrap().run(0).unwrap().size(), spill.bytes);
    std::os::unix::fs::FileExt::write_all_at(spill.file.as_file(), &[0; 32], spill.bytes).unwrap();
    assert!(spill.open(1).unwrap().run(0).is_err());
}
