//! The file system under a job: the cluster's, or the local one. Every call blocks.

mod cluster;
mod local;

use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::PathBuf;

pub(crate) use cluster::ClusterStorage;
pub(crate) use local::LocalStorage;
use minihdfs_client::BlockLocation;

/// A file or folder.
#[derive(Clone, Debug)]
pub struct FileInfo {
    /// Absolute.
    pub path: String,
    /// Otherwise it is a file.
    pub is_folder: bool,
    /// In bytes.
    pub length: u64,
    /// The usual size of its splits.
    pub block_size: u64,
    /// Differs for another file that takes the same path.
    pub identity: u64,
}

impl FileInfo {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// The files of a cluster or of this machine.
pub trait Storage: Send + Sync {
    /// The absolute form of a path, which need not exist.
    fn absolute(&self, path: &str) -> io::Result<String>;
    /// An absolute path that exists, without links or `..`.
    fn real_path(&self, path: &str) -> io::Result<PathBuf> {
        Ok(path.into())
    }
    /// `None` if nothing is there.
    fn stat(&self, path: &str) -> io::Result<Option<FileInfo>>;
    /// What matches one of Hadoop's patterns, in order.
    fn glob(&self, pattern: &str) -> io::Result<Vec<FileInfo>>;
    /// A folder's entries, in order.
    fn list(&self, folder: &str) -> io::Result<Vec<FileInfo>>;
    /// The blocks of each file.
    fn locate(&self, files: &[FileInfo]) -> Vec<io::Result<Vec<BlockLocation>>>;
    /// Says that this small file will soon be opened and read whole.
    fn prefetch(&self, _path: &str) {}
    /// Opens a file for reading.
    fn open(&self, path: &str) -> io::Result<Box<dyn InputFile>>;
    /// The path must not exist.
    fn create(&self, path: &str) -> io::Result<Box<dyn OutputFile>>;
    /// Makes a folder and its parents. A `private` one is closed to other users.
    fn mkdirs(&self, path: &str, private: bool) -> io::Result<()>;
    /// Makes each move, in any order. None replaces anything.
    fn rename_all(&self, moves: &[(String, String)]) -> io::Result<()>;
    /// Puts `successor` in the place of `path` in one step. What was there goes to the trash, or is
    /// deleted if there is none.
    fn supersede(&self, path: &str, successor: &str) -> io::Result<()>;
    /// It is no error if the path does not exist.
    fn delete_tree(&self, path: &str) -> io::Result<()>;
}

/// A file that is open for reading.
pub trait InputFile: Read + Seek + Send {
    /// As it was when it was opened.
    fn info(&self) -> &FileInfo;
    /// Seeks to the start of `range`, and says that little beyond it will be read.
    fn focus(&mut self, range: Range<u64>) -> io::Result<()>;
}

/// A file that is open for writing.
pub trait OutputFile: Write + Send {
    /// Takes a whole buffer, without a copy where that is possible.
    fn write_vec(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        self.write_all(&bytes)
    }

    /// Returns when the file is on disk.
    fn close(self: Box<Self>) -> io::Result<()>;
}

/// The pattern that matches just this path.
pub fn literal(path: &str) -> String {
    path.chars()
        .flat_map(|letter| "\\*?[]{}".contains(letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}
