use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use minihdfs_client::{BlockLocation, NamePattern};
use minihdfs_proto::namenode::DEFAULT_BLOCK_SIZE;
use rustix::fs::{CWD, RenameFlags};

use super::{FileInfo, InputFile, OutputFile, Storage};

/// This machine's files.
pub struct LocalStorage;

/// Adds the path, which the standard library leaves out of its errors.
fn at<T>(path: &str, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))
}

fn text(path: PathBuf) -> io::Result<String> {
    path.into_os_string()
        .into_string()
        .map_err(|name| io::Error::other(format!("{name:?} is not named in UTF-8")))
}

fn info(path: String, metadata: &Metadata) -> FileInfo {
    FileInfo {
        path,
        is_folder: metadata.is_dir(),
        length: metadata.len(),
        block_size: DEFAULT_BLOCK_SIZE,
        identity: metadata.ino(),
    }
}

impl Storage for LocalStorage {
    fn absolute(&self, path: &str) -> io::Result<String> {
        text(at(path, std::path::absolute(path))?.components().collect())
    }

    fn real_path(&self, path: &str) -> io::Result<PathBuf> {
        at(path, fs::canonicalize(path))
    }

    fn stat(&self, path: &str) -> io::Result<Option<FileInfo>> {
        match fs::metadata(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Ok(metadata) if !metadata.is_dir() && !metadata.is_file() => {
                at(path, Err(io::Error::other("not a regular file")))
            }
            found => Ok(Some(info(self.absolute(path)?, &at(path, found)?))),
        }
    }

    fn glob(&self, pattern: &str) -> io::Result<Vec<FileInfo>> {
        let mut found = Vec::new();
        for alternative in NamePattern::alternatives(pattern)? {
            let mut level: Vec<_> = self
                .stat(if alternative.starts_with('/') { "/" } else { "." })?
                .into_iter()
                .collect();
            for name in alternative.split('/').filter(|name| !name.is_empty()) {
                let pattern = NamePattern::new(name)?;
                for folder in std::mem::take(&mut level).iter().filter(|entry| entry.is_folder) {
                    if NamePattern::has_wildcard(name) {
                        level.extend(
                            self.list(&folder.path)?
                                .into_iter()
                                .filter(|entry| pattern.matches(entry.name())),
                        );
                    } else {
                        level.extend(self.stat(&format!("{}/{name}", folder.path))?);
                    }
                }
            }
            found.extend(level);
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        found.dedup_by(|a, b| a.path == b.path);
        Ok(if found.is_empty() { self.stat(pattern)?.into_iter().collect() } else { found })
    }

    fn list(&self, folder: &str) -> io::Result<Vec<FileInfo>> {
        let mut entries = Vec::new();
        for entry in at(folder, fs::read_dir(folder))? {
            let path = text(entry?.path())?;
            // A dangling link is an error only for a job that opens it.
            let metadata = at(&path, fs::metadata(&path).or_else(|_| fs::symlink_metadata(&path)))?;
            entries.push(info(path, &metadata));
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    fn locate(&self, files: &[FileInfo]) -> Vec<io::Result<Vec<BlockLocation>>> {
        files.iter().map(|_| Ok(Vec::new())).collect()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn InputFile>> {
        let file = at(path, File::open(path))?;
        Ok(Box::new(Input { info: info(self.absolute(path)?, &file.metadata()?), file }))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn OutputFile>> {
        Ok(Box::new(at(path, File::create_new(path))?))
    }

    fn mkdirs(&self, path: &str, private: bool) -> io::Result<()> {
        at(path, fs::create_dir_all(path))?;
        if private { fs::set_permissions(path, PermissionsExt::from_mode(0o700)) } else { Ok(()) }
    }

    fn rename_all(&self, moves: &[(String, String)]) -> io::Result<()> {
        for (from, to) in moves {
            at(
                to,
                rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)
                    .map_err(Into::into),
            )?;
        }
        let folders: std::collections::BTreeSet<_> =
            moves.iter().filter_map(|(_, to)| Path::new(to).parent()).collect();
        folders.into_iter().try_for_each(minihdfs_proto::durable::sync_folder)
    }

    fn supersede(&self, path: &str, successor: &str) -> io::Result<()> {
        let swapped = rustix::fs::renameat_with(CWD, successor, CWD, path, RenameFlags::EXCHANGE);
        at(path, swapped.map_err(Into::into))?;
        Path::new(path).parent().map_or(Ok(()), minihdfs_proto::durable::sync_folder)?;
        self.delete_tree(successor)
    }

    fn delete_tree(&self, path: &str) -> io::Result<()> {
        match self.stat(path)? {
            Some(found) if found.is_folder => at(path, fs::remove_dir_all(path)),
            Some(_) => at(path, fs::remove_file(path)),
            None => Ok(()),
        }
    }
}

struct Input {
    file: File,
    info: FileInfo,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Seek for Input {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.file.seek(target)
    }
}

impl InputFile for Input {
    fn info(&self) -> &FileInfo {
        &self.info
    }

    fn focus(&mut self, range: Range<u64>) -> io::Result<()> {
        self.seek(SeekFrom::Start(range.start)).map(drop)
    }
}

impl OutputFile for File {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.sync_data()
    }
}
