//! Writing a local file so that half of it is never found under its name.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use tokio::task::spawn_blocking;

use super::place::{Facts, Place};
use super::source::Source;

/// A local file that gets its name when it is whole and on disk.
pub struct LocalDraft {
    target: Place,
    file: File,
    /// With the final path. There is neither for a device or a pipe, which is written as it is.
    paths: Option<(tempfile::TempPath, std::path::PathBuf)>,
    replaces: bool,
    preserved: Option<Facts>,
}

impl LocalDraft {
    pub fn create(
        target: &Place,
        path: &Path,
        replaces: bool,
        preserved: Option<Facts>,
    ) -> Result<Self> {
        let existing = path.metadata().ok().as_ref().map(Facts::from);
        let (file, paths) = match existing {
            Some(facts) if facts.is_stream => {
                (target.named(File::options().write(true).open(path))?, None)
            }
            Some(facts) if facts.is_folder => bail!("`{}': Is a directory", target.shown),
            Some(_) if !replaces => return target.named(Err(ErrorKind::AlreadyExists.into())),
            _ => {
                // What a link points to is replaced, not the link.
                let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
                let mode = Permissions::from_mode(
                    preserved.or(existing).map_or(0o666, |facts| facts.mode.into()),
                );
                let draft = tempfile::Builder::new()
                    .suffix("._COPYING_")
                    .permissions(mode)
                    .tempfile_in(path.parent().unwrap_or(&path));
                let (file, draft) = target.named(draft)?.into_parts();
                (file, Some((draft, path)))
            }
        };
        Ok(Self { target: target.clone(), file, paths, replaces, preserved })
    }

    pub async fn append(&mut self, input: Source, bar: &ProgressBar) -> Result<()> {
        const WRITEBACK_BYTES: u64 = 4 << 20;
        let (bar, target) = (bar.clone(), self.target.clone());
        let write = move |(file, written): &mut (File, u64), bytes: bytes::Bytes| {
            bar.inc(bytes.len() as u64);
            target.named(file.write_all(&bytes))?;
            let step = *written / WRITEBACK_BYTES;
            *written += bytes.len() as u64;
            if *written / WRITEBACK_BYTES > step {
                minihdfs_proto::sys::start_writeback(file, step * WRITEBACK_BYTES, WRITEBACK_BYTES);
            }
            Ok(())
        };
        input.drain((self.file.try_clone()?, 0), write).await.map(drop)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.target.named(self.file.write_all(bytes))
    }

    /// With `syncs_name`, the new name is on disk too when this returns.
    pub async fn finish(self, syncs_name: bool) -> Result<()> {
        let Self { target, file, paths: Some((draft, path)), replaces, preserved } = self else {
            return Ok(());
        };
        let finish = move || {
            preserved.map_or(Ok(()), |facts| preserve(&file, facts))?;
            file.sync_data()?;
            if replaces { draft.persist(&path) } else { draft.persist_noclobber(&path) }?;
            path.parent()
                .filter(|_| syncs_name)
                .map_or(Ok(()), minihdfs_proto::durable::sync_folder)
        };
        target.named(spawn_blocking(finish).await?)
    }
}

pub fn preserve(file: &File, facts: Facts) -> std::io::Result<()> {
    file.set_modified(
        std::time::UNIX_EPOCH + Duration::from_millis(facts.modified.0.max(0).cast_unsigned()),
    )?;
    file.set_permissions(Permissions::from_mode(facts.mode.into()))
}
