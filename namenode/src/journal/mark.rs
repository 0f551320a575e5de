//! How far the log is known to reach, kept outside sled, which takes damage for a torn last write
//! and drops all that follows it.
//!
//! The mark is raised after each commit and not synced. So it may lag, but it never leads.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub struct Mark {
    file: File,
    path: PathBuf,
}

impl Mark {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join("mark");
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        Ok(Self { file, path })
    }

    /// `end` is the index after the log's last entry.
    pub fn set(&self, end: u64) -> io::Result<()> {
        self.file.write_all_at([end, !end].map(u64::to_be_bytes).as_flattened(), 0)
    }

    /// To be called before entries are removed on purpose.
    pub fn lower(&self, end: u64) -> io::Result<()> {
        self.set(end).and_then(|()| self.file.sync_data())
    }

    /// Fails if the log once reached beyond `end`. A mark that is itself damaged says nothing.
    pub fn require_reach(&self, end: u64) -> io::Result<()> {
        let mut words = [[0; 8]; 2];
        self.file.read_at(words.as_flattened_mut(), 0)?;
        let [marked, check] = words.map(u64::from_be_bytes);
        if marked != !check || marked <= end {
            return Ok(());
        }
        let (lost, path) = (marked - end, self.path.display());
        Err(super::store::damaged(&format!(
            "its last {lost} changes are gone; to go on without them, delete {path}"
        )))
    }
}
