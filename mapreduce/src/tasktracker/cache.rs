//! The programs and side files that this node has fetched. Those that no job uses go, least recently
//! used first, when the cache is over its size.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use minihdfs_client::{Client, Member};
use minihdfs_proto::Name;
use minihdfs_proto::security::Credentials;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::job::remove_folder;
use crate::protocol::{ArchiveKind, Resource};
use crate::{Result, resources};

pub struct Cache {
    /// `None` if no disk works.
    root: Option<PathBuf>,
    limit: u64,
    entries: Mutex<HashMap<Key, Entry>>,
}

/// With the user, so that knowing a hash does not get another's file.
type Key = (Name, [u8; 32], Option<ArchiveKind>);

struct Entry {
    installed: Arc<OnceCell<Installed>>,
    used: Instant,
}

/// Dropping it deletes the files.
struct Installed {
    folder: PathBuf,
    size: u64,
}

/// An entry, which stays for as long as this does.
pub struct Cached {
    path: PathBuf,
    _pin: Arc<OnceCell<Installed>>,
}

impl Cached {
    pub fn path(&self) -> PathBuf {
        self.path.clone()
    }
}

impl Cache {
    /// Starts empty.
    pub fn new(root: Option<PathBuf>, limit: u64) -> Self {
        root.iter().for_each(|root| remove_folder(root));
        Self { root, limit, entries: Mutex::default() }
    }

    pub async fn get(
        &self,
        resource: &Resource,
        namenodes: &[Member],
        credentials: &Credentials,
    ) -> Result<Cached> {
        let cell = {
            let mut entries = self.entries.lock();
            let key = (credentials.identity().name.clone(), resource.hash, resource.archive);
            let entry = entries
                .entry(key)
                .or_insert_with(|| Entry { installed: Arc::default(), used: Instant::now() });
            entry.used = Instant::now();
            entry.installed.clone()
        };
        let path = cell
            .get_or_try_init(|| self.fetch(resource.clone(), namenodes, credentials))
            .await?
            .folder
            .join("contents");
        self.evict();
        Ok(Cached { path, _pin: cell })
    }

    async fn fetch(
        &self,
        resource: Resource,
        namenodes: &[Member],
        credentials: &Credentials,
    ) -> Result<Installed> {
        let folder = self
            .root
            .as_ref()
            .context("no disk works")?
            .join(format!("{:016x}", rand::random::<u64>()));
        minihdfs_proto::durable::create_folder(&folder)?;
        let (download, mut installed) = (folder.join("download"), Installed { folder, size: 0 });
        let client = Client::new(namenodes, credentials)?;
        tokio::io::copy_buf(
            &mut client.open(&resource.path).await?,
            &mut tokio::fs::File::create(&download).await?,
        )
        .await?;
        client.close().await;
        let install = move || {
            ensure!(
                resources::hash(std::fs::File::open(&download)?)? == resource.hash,
                "`{}' has changed since the job was submitted",
                resource.path
            );
            installed.size = resources::install(
                &download,
                resource.archive,
                &installed.folder.join("contents"),
            )?;
            std::fs::remove_file(download)?;
            Ok(installed)
        };
        tokio::task::spawn_blocking(install).await?
    }

    fn evict(&self) {
        let mut entries = self.entries.lock();
        let size =
            |entry: &Entry| entry.installed.get().map_or(0, |installed| installed.size.max(4096));
        let is_unused = |entry: &Entry| Arc::strong_count(&entry.installed) == 1;
        entries.retain(|_, entry| entry.installed.initialized() || !is_unused(entry));
        let mut total: u64 = entries.values().map(size).sum();
        while total > self.limit
            && let Some((key, oldest)) = entries
                .iter()
                .filter(|(_, entry)| is_unused(entry))
                .min_by_key(|(_, entry)| entry.used)
        {
            total -= size(oldest);
            let key = key.clone();
            entries.remove(&key);
        }
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.folder);
        std::thread::spawn(move || remove_folder(&folder));
    }
}
