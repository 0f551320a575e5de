//! Making, moving and removing.

use anyhow::{Result, bail, ensure};
use minihdfs_client::{Entry, Error};

use super::destination::destination;
use super::place::Place;
use super::{Arguments, Shell, as_typed};
use crate::terminal::printable;

/// `rm -safely` asks before it deletes more files than this.
const MANY_FILES: u64 = 100;

pub async fn mkdir(shell: &Shell, arguments: &Arguments) -> Result<()> {
    for shown in &arguments.words {
        let make = async {
            let path = shell.client.resolve(shown)?;
            let made = if arguments.has("p") {
                shell.client.mkdirs(&path).await
            } else {
                shell.client.mkdir(&path).await
            };
            made.map_err(as_typed(&path, shown))
        };
        shell.carry_on(make.await)?;
    }
    Ok(())
}

pub async fn rm(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let mut patterns = Vec::new();
    for pattern in &arguments.words {
        if !arguments.has("f")
            || shell.client.glob(pattern).await.map_or(true, |found| !found.is_empty())
        {
            patterns.push(pattern.clone());
        }
    }
    let remove = async |entry: &Entry| {
        if entry.status.is_folder && !arguments.has("r") && !arguments.has("R") {
            bail!(Error::IsAFolder(entry.path.clone()));
        }
        ensure!(entry.path.parent().is_some(), "`/' cannot be deleted");
        if !arguments.has("skipTrash") {
            if let Some(kept) = shell.client.discard(&entry.path).await? {
                eprintln!(
                    "{}",
                    printable(&format!("Moved: '{}' to trash at: {kept}", entry.shown))
                );
                return Ok(());
            }
        } else if arguments.has("safely") && !is_confirmed(shell, entry).await? {
            bail!("`{}': not deleted", entry.shown);
        } else {
            shell.client.delete_tree(&entry.path).await?;
        }
        shell.line(format!("Deleted {}", entry.shown))
    };
    shell.for_each(&patterns, false, remove).await
}

async fn is_confirmed(shell: &Shell, entry: &Entry) -> Result<bool> {
    let files = shell.client.summarize(&entry.path).await?.usage.files;
    if files <= MANY_FILES {
        return Ok(true);
    }
    eprint!("Proceed deleting {files} files? (Y or N) ");
    let answer =
        tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await?.transpose()?;
    Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}

pub async fn rmdir(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let remove = async |entry: &Entry| {
        ensure!(entry.status.is_folder, Error::NotAFolder(entry.path.clone()));
        match shell.client.delete(&entry.path).await {
            Err(Error::NotEmpty(_)) if arguments.has("-ignore-fail-on-non-empty") => Ok(()),
            deleted => Ok(deleted?),
        }
    };
    shell.for_each(&arguments.words, false, remove).await
}

pub async fn mv(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let (target, sources) = (
        &arguments.words[arguments.words.len() - 1],
        &arguments.words[..arguments.words.len() - 1],
    );
    let sources = shell.expand(sources).await?;
    let wants_folder = target.ends_with('/');
    let Some(target) =
        destination(shell, Place::remote(shell, target)?, sources.len(), false).await?
    else {
        return Ok(());
    };
    for source in sources {
        let move_one = async {
            let to = target.for_source(source.path.name())?;
            ensure!(
                !wants_folder || target.is_folder || source.status.is_folder,
                super::not_found(&to.shown)
            );
            let path = to.remote_path()?;
            ensure!(
                !path.starts_with(&source.path) || *path == source.path,
                "`{}' to `{}': is a subdirectory of itself",
                source.shown,
                to.shown
            );
            shell.client.rename(&source.path, path).await.map_err(as_typed(path, &to.shown))
        };
        shell.carry_on(move_one.await)?;
    }
    Ok(())
}

pub async fn concat(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let target = shell.client.resolve(&arguments.words[0])?;
    let sources: Vec<_> =
        shell.expand(&arguments.words[1..]).await?.into_iter().map(|entry| entry.path).collect();
    if shell.has_failed.get() {
        return Ok(());
    }
    shell.client.concat(&target, &sources).await.map_err(as_typed(&target, &arguments.words[0]))
}

pub async fn expunge(shell: &Shell, arguments: &Arguments) -> Result<()> {
    if !arguments.has("immediate") {
        return Ok(shell.client.expunge(".").await?);
    }
    match shell.client.delete_tree(shell.client.trash()?).await {
        Err(Error::NotFound(_)) => Ok(()),
        deleted => Ok(deleted?),
    }
}
