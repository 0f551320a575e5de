//! One disk's folder of replicas.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use minihdfs_proto::durable::{self, FolderLock};
use minihdfs_proto::heartbeat::DiskUsage;
use minihdfs_proto::{BlockId, Error, Result};
use tokio::sync::Semaphore;

use super::disk::Disk;
use super::format::{self, Stage};

const MARKER: &str = "format";
const FORMAT: &str = "minihdfs replicas 1\n";
const SUBFOLDERS: u64 = 64;
/// How many threads may wait on one disk, so that a stuck one cannot take them all.
const QUEUE_DEPTH: usize = 32;

pub struct Volume {
    pub disk: Arc<dyn Disk>,
    root: PathBuf,
    reserved: u64,
    queue: Arc<Semaphore>,
    failure: OnceLock<String>,
    capacity: AtomicU64,
    available: AtomicU64,
    pub used: AtomicU64,
    _lock: Option<FolderLock>,
}

impl Volume {
    /// A disk that `was_used` before is not set up again if it turns up empty; it is marked failed.
    pub fn open(folder: &Path, was_used: bool, reserved: u64, disk: Arc<dyn Disk>) -> Result<Self> {
        let root = folder.join("replicas");
        let found = match fs::read_to_string(root.join(MARKER)) {
            Ok(text) if text == FORMAT => Ok(()),
            Ok(text) => return Err(Error::Invalid(format!("{} has format {:?}, which needs a newer hdfs", root.display(), text.trim()))),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.to_string()),
            Err(_) if was_used => Err("its replicas are not there. If it is a new disk, say so with `hdfs datanode --new-disks`".to_owned()),
            Err(_) => set_up(&root).map_err(|error| error.to_string()),
        };
        let volume = Self {
            _lock: found.is_ok().then(|| FolderLock::acquire(&root)).transpose()?,
            disk,
            root,
            reserved,
            queue: Arc::new(Semaphore::new(QUEUE_DEPTH)),
            failure: OnceLock::new(),
            capacity: 0.into(),
            available: 0.into(),
            used: 0.into(),
        };
        if let Err(cause) = found.and_then(|()| volume.measure().map_err(|error| error.to_string()))
        {
            volume.fail(cause);
        }
        Ok(volume)
    }

    pub fn disk_folder(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    pub fn folder_of(&self, block: BlockId) -> PathBuf {
        subfolder(&self.root, block.0 % SUBFOLDERS)
    }

    pub fn path(&self, block: BlockId, stage: Stage) -> PathBuf {
        self.folder_of(block).join(format::file_name(block, stage))
    }

    /// The replicas' files. Any other file is left alone.
    pub fn list(&self) -> io::Result<Vec<(BlockId, Stage)>> {
        let mut found = Vec::new();
        for number in 0..SUBFOLDERS {
            for entry in fs::read_dir(subfolder(&self.root, number))? {
                let parsed = entry?.file_name().to_str().and_then(format::parse_file_name);
                found.extend(parsed.filter(|(block, _)| block.0 % SUBFOLDERS == number));
            }
        }
        Ok(found)
    }

    /// Runs blocking work on this disk when its queue has room.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.queue.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || (work(), drop(turn)).0).await;
        done.map_err(|stopped| Error::disk(&self.root)(stopped.into()))?
    }

    /// Checks that the disk is still mounted, and how full it is.
    pub fn measure(&self) -> io::Result<()> {
        let disk = rustix::fs::statvfs(self.root.join(MARKER))?;
        let capacity = disk.f_blocks.saturating_mul(disk.f_frsize);
        let free = if disk.f_files > 0 && disk.f_favail == 0 {
            0
        } else {
            disk.f_bavail.saturating_mul(disk.f_frsize)
        };
        self.capacity.store(capacity, Relaxed);
        self.available.store(free.saturating_sub(self.reserved.min(capacity / 20)), Relaxed);
        Ok(())
    }

    /// Tells a bad file from a bad disk. A full disk is not a bad one.
    pub fn probe(&self) -> io::Result<()> {
        let write = || -> io::Result<()> {
            let mut file = tempfile::tempfile_in(&self.root)?;
            io::Write::write_all(&mut file, FORMAT.as_bytes())?;
            file.sync_data()
        };
        self.measure()?;
        write().or_else(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Ok(()),
            _ if error.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) => Ok(()),
            _ => Err(error),
        })
    }

    /// Takes the disk out of use until the node restarts.
    pub fn fail(&self, cause: String) {
        if self.failure.set(cause.clone()).is_ok() {
            tracing::error!("{} is out of use: {cause}", self.root.display());
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub fn available(&self) -> u64 {
        if self.has_failed() { 0 } else { self.available.load(Relaxed) }
    }

    pub fn usage(&self) -> DiskUsage {
        DiskUsage {
            folder: self.root.display().to_string(),
            capacity: if self.has_failed() { 0 } else { self.capacity.load(Relaxed) },
            used: self.used.load(Relaxed),
            available: self.available(),
            failure: self.failure.get().cloned(),
        }
    }
}

fn subfolder(root: &Path, number: u64) -> PathBuf {
    root.join(format!("{number:02x}"))
}

/// The marker comes last, so a set-up that is cut short is simply done again.
fn set_up(root: &Path) -> Result<()> {
    durable::create_folder(root)?;
    let subfolders =
        (0..SUBFOLDERS).try_for_each(|number| fs::create_dir_all(subfolder(root, number)));
    subfolders.and_then(|()| durable::sync_folder(root)).map_err(Error::disk(root))?;
    durable::write(&root.join(MARKER), FORMAT.as_bytes())
}
