//! What the machine itself takes to store and to check bytes.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::Result;

use crate::{MIB, on_threads, random_mib};

/// Files of a block's size, written back as they grow and synced at their ends, as replicas are.
pub fn write(mib: usize, copies: usize, folder: &Path) -> Result<()> {
    let piece = random_mib();
    on_threads(copies, |copy| {
        for first in (0..mib).step_by(64) {
            let mut file = File::create(folder.join(format!("{copy}-{first}")))?;
            for written in 0..(mib - first).min(64) {
                file.write_all(&piece)?;
                minihdfs_proto::sys::start_writeback(&file, (written * MIB) as u64, MIB as u64);
            }
            file.sync_data()?;
        }
        Ok(())
    })
}

/// Reads a file and hashes it with BLAKE3, a part on each core.
pub fn hash(path: &Path) -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    let share = path.metadata()?.len().div_ceil(cores as u64);
    on_threads(cores, |part| {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(part as u64 * share))?;
        std::hint::black_box(blake3::Hasher::new().update_reader(file.take(share))?.finalize());
        Ok(())
    })
}
