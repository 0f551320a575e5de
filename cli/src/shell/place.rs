//! A file or folder on either side of a copy.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use minihdfs_client::{Client, DfsPath, Entry, FileStatus, Timestamp};
use tokio::task::spawn_blocking;

use super::source::Source;
use super::{Shell, as_typed, not_found};

#[derive(Clone)]
pub struct Place {
    pub location: Location,
    /// As the user wrote it.
    pub shown: String,
}

#[derive(Clone)]
pub enum Location {
    Remote(DfsPath),
    Local(PathBuf),
    /// Standard input or output.
    Standard,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Facts {
    pub is_folder: bool,
    /// A pipe or a device, whose length is unknown.
    pub is_stream: bool,
    /// A writer holds it, as far as can be known.
    pub is_open: bool,
    pub length: u64,
    pub mode: u16,
    pub modified: Timestamp,
    /// Its device and inode; in the cluster, 0 and its id.
    pub identity: (u64, u64),
}

impl From<&Metadata> for Facts {
    fn from(local: &Metadata) -> Self {
        Self {
            is_folder: local.is_dir(),
            is_stream: !local.is_dir() && !local.is_file(),
            is_open: false,
            length: if local.is_file() { local.len() } else { 0 },
            mode: local.mode() as u16 & 0o1777,
            modified: Timestamp(
                local.mtime().saturating_mul(1000) + local.mtime_nsec() / 1_000_000,
            ),
            identity: (local.dev(), local.ino()),
        }
    }
}

impl From<&FileStatus> for Facts {
    fn from(
        &FileStatus { is_folder, length, mode, modified, id, is_open, .. }: &FileStatus,
    ) -> Self {
        Self { is_folder, is_stream: false, is_open, length, mode, modified, identity: (0, id.0) }
    }
}

impl Place {
    pub fn remote(shell: &Shell, shown: &str) -> Result<Self> {
        Ok(Self {
            location: Location::Remote(shell.client.resolve(shown)?),
            shown: shown.to_owned(),
        })
    }

    pub fn local(shown: &str) -> Self {
        let path = shown.strip_prefix("file://").unwrap_or(shown);
        Self {
            location: if shown == "-" { Location::Standard } else { Location::Local(path.into()) },
            shown: shown.to_owned(),
        }
    }

    pub fn of(Entry { path, shown, status }: Entry) -> (Self, Facts) {
        (Self { location: Location::Remote(path), shown }, Facts::from(&status))
    }

    pub fn remote_path(&self) -> Result<&DfsPath> {
        match &self.location {
            Location::Remote(path) => Ok(path),
            _ => bail!("`{}' is not in the cluster", self.shown),
        }
    }

    /// Its last name; empty for `.` and `/`, which stand for their contents.
    pub fn name(&self) -> &str {
        match &self.location {
            Location::Remote(path) => path.name(),
            Location::Local(path) => {
                path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
            }
            Location::Standard => "-",
        }
    }

    pub fn join(&self, name: &str) -> Result<Self> {
        let location = match &self.location {
            Location::Remote(path) => Location::Remote(path.join(name)?),
            Location::Local(path) => Location::Local(path.join(name)),
            Location::Standard => Location::Standard,
        };
        let shown = if self.shown == "." {
            name.to_owned()
        } else {
            format!("{}/{name}", self.shown.trim_end_matches('/'))
        };
        Ok(Self { location, shown })
    }

    /// Puts this place's name on an error of the local disk.
    pub fn named<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| match error.kind() {
            ErrorKind::NotFound => not_found(&self.shown),
            ErrorKind::AlreadyExists => anyhow!("`{}': File exists", self.shown),
            _ => anyhow!(error).context(format!("`{}'", self.shown)),
        })
    }

    /// Links are followed.
    pub async fn facts(&self, client: &Client) -> Result<Option<Facts>> {
        Ok(match &self.location {
            Location::Remote(path) => client.try_stat(path).await?.as_ref().map(Facts::from),
            Location::Standard => Some(Facts { is_stream: true, ..Facts::default() }),
            Location::Local(path) => match path.metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                found => Some(Facts::from(&self.named(found)?)),
            },
        })
    }

    /// A folder's entries. One that cannot be looked at does not keep the others from being listed.
    pub async fn list(&self, client: &Client) -> Result<Vec<Result<(Place, Facts)>>> {
        let Location::Local(path) = self.location.clone() else {
            let entries = client.list(self.remote_path()?).await?;
            return Ok(entries
                .iter()
                .map(|status| Ok((self.join(&status.name)?, Facts::from(status))))
                .collect());
        };
        let folder = self.clone();
        let look_at = |folder: &Place, entry: io::Result<std::fs::DirEntry>| {
            let entry = folder.named(entry)?;
            let name = entry.file_name();
            let child = folder.join(
                name.to_str()
                    .with_context(|| format!("{:?} is not named in UTF-8", entry.path()))?,
            )?;
            let facts = Facts::from(&child.named(entry.path().metadata())?);
            ensure!(!facts.is_stream, "`{}': is not a regular file", child.shown);
            Ok((child, facts))
        };
        spawn_blocking(move || {
            Ok(folder.named(path.read_dir())?.map(|entry| look_at(&folder, entry)).collect())
        })
        .await?
    }

    pub async fn open(&self, client: &Client) -> Result<Source> {
        let file = match self.location.clone() {
            Location::Remote(path) => {
                return client
                    .open(&path)
                    .await
                    .map(|reader| Source::Remote(Box::new(reader)))
                    .map_err(as_typed(&path, &self.shown));
            }
            Location::Local(path) => spawn_blocking(move || File::open(path)).await?,
            Location::Standard => {
                std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().map(File::from)
            }
        };
        let file = self.named(file)?;
        let facts = Facts::from(&self.named(file.metadata())?);
        ensure!(!facts.is_folder, "`{}': Is a directory", self.shown);
        let is_watched = !facts.is_stream && !matches!(self.location, Location::Standard);
        Ok(Source::Local { file, place: self.clone(), at_open: is_watched.then_some(facts) })
    }
}
