//! Small local files and folders that must survive a power cut.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::{Error, Result};

/// Replaces `path` in one step with a file that only its owner can read.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    write_with(path, |file| file.write_all(contents))
}

/// Like [`write`], for contents that are streamed.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let steps = || {
        let mut draft = tempfile::Builder::new().prefix(DRAFT).tempfile_in(folder_of(path))?;
        fill(draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        sync_folder(folder_of(path))
    };
    steps().map_err(Error::disk(path))
}

const DRAFT: &str = ".draft-";

/// Creates a private folder and its parents, if they are missing.
pub fn create_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_folder(folder_of(path))?;
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.and_then(|()| sync_folder(folder_of(path))).map_err(Error::disk(path))
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Proof that this process alone uses a folder. The kernel releases it when the process ends.
pub struct FolderLock {
    _file: File,
}

impl FolderLock {
    /// Also removes the drafts that a killed [`write`] left in the folder.
    pub fn acquire(folder: &Path) -> Result<Self> {
        let file = File::open(folder).map_err(Error::disk(folder))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::Invalid(format!("{} is in use by another process", folder.display()))
            }
            TryLockError::Error(error) => Error::disk(folder)(error),
        })?;
        for entry in fs::read_dir(folder).map_err(Error::disk(folder))?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(DRAFT.as_bytes()) {
                fs::remove_file(entry.path()).map_err(Error::disk(folder))?;
            }
        }
        Ok(Self { _file: file })
    }
}
