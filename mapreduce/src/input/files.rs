//! Which files a job's input paths stand for.

use minihdfs_client::Properties;

use crate::JobError;
use crate::properties::RECURSIVE;
use crate::storage::{FileInfo, Storage};

/// A folder stands for its files. Hidden names are left out, even when they are spelled out.
pub fn list_files(
    storage: &dyn Storage,
    patterns: &[String],
    properties: &Properties,
) -> Result<Vec<FileInfo>, JobError> {
    let recursive = properties.flag(RECURSIVE)?.unwrap_or(false);
    let visible = |mut entries: Vec<FileInfo>| {
        entries.retain(|entry| !entry.name().starts_with(['_', '.']));
        entries
    };
    let mut files = Vec::new();
    for pattern in patterns {
        let mut pending: Vec<_> =
            visible(storage.glob(pattern)?).into_iter().rev().map(|entry| (entry, true)).collect();
        if pending.is_empty() {
            return Err(JobError::NoInput(pattern.clone()));
        }
        while let Some((entry, was_named)) = pending.pop() {
            if !entry.is_folder {
                files.push(entry);
            } else if was_named || recursive {
                pending.extend(
                    visible(storage.list(&entry.path)?)
                        .into_iter()
                        .rev()
                        .map(|entry| (entry, false)),
                );
            } else {
                return Err(JobError::NestedFolder(entry.path));
            }
        }
    }
    Ok(files)
}
