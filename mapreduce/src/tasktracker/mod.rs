//! The TaskTracker: it runs the tasks that the JobTracker sends, in confined processes, and serves
//! their map outputs.

mod cache;
mod job;
mod link;
mod process;
mod shuffle;

pub use crate::worker::confine::is_available as can_confine;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use cache::Cache;
use documented::DocumentedFields;
use job::LocalJob;
pub(crate) use job::remove_folder;
use minihdfs_proto::rpc::{NameNodes, Peer};
use minihdfs_proto::security::Identity;
use minihdfs_proto::{Error, Name, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub(crate) use shuffle::open_output;
use tokio::sync::watch;

use crate::protocol::{JobId, TrackerInfo, platform};

/// What a task may use by default, and so the least that a slot stands for.
const SLOT_BYTES: u64 = 1 << 30;

/// The `[tasktracker]` table of the configuration file.
#[derive(Clone, Debug, Default, DocumentedFields, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// How many maps run at once. By default one for each core, but at most one for each 2 GiB.
    pub map_slots: Option<NonZeroU32>,
    /// How many reducers run at once. By default as many as maps.
    pub reduce_slots: Option<NonZeroU32>,
    /// Folders that tasks may read and run programs from, besides the system's.
    pub readable: Vec<PathBuf>,
    /// How much of jobs' programs and side files to keep for later jobs. By default 10 GiB.
    pub cache_size: Option<ByteSize>,
}

/// Where a TaskTracker runs.
pub struct Site {
    pub name: Name,
    pub rack: Name,
    /// Where its routes are reached. The first is used.
    pub addresses: watch::Receiver<Vec<SocketAddr>>,
    /// The node's disks. Scratch files go into a folder on each.
    pub disks: Vec<PathBuf>,
    /// What tasks must not see even if it lies in a folder that they may read.
    pub private: Vec<PathBuf>,
    /// How many nodes share this machine's cores and memory.
    pub nodes_on_machine: u32,
}

/// A running TaskTracker. The process must call [`Jobs::serve`](crate::Jobs::serve) first thing,
/// since tasks are started from its own executable.
pub struct TaskTracker {
    site: Site,
    settings: Settings,
    namenodes: NameNodes,
    cache: Cache,
    jobs: Mutex<HashMap<JobId, Arc<LocalJob>>>,
    is_draining: watch::Sender<bool>,
}

impl TaskTracker {
    /// Removes the scratch files of an earlier run.
    pub fn new(site: Site, namenodes: NameNodes, settings: Settings) -> Arc<Self> {
        let cache = Cache::new(
            site.disks.first().map(|disk| disk.join("cache")),
            settings.cache_size.unwrap_or(ByteSize::gib(10)).as_u64(),
        );
        let tracker = Self {
            site,
            settings,
            namenodes,
            cache,
            jobs: Mutex::default(),
            is_draining: watch::Sender::new(false),
        };
        tracker.remove_scratch();
        Arc::new(tracker)
    }

    /// Takes no more tasks, and returns when no job has tasks or map outputs here.
    pub async fn drain(&self) {
        self.is_draining.send_replace(true);
        while !self.jobs.lock().is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn running_tasks(&self) -> usize {
        self.jobs.lock().values().map(|job| job.running()).sum()
    }

    /// Removes the files of all jobs. For when the node stops.
    pub fn remove_scratch(&self) {
        self.scratch_roots().for_each(|root| job::remove_folder(&root));
    }

    fn scratch_roots(&self) -> impl Iterator<Item = PathBuf> {
        self.site.disks.iter().map(|disk| disk.join("scratch"))
    }

    fn peer(&self) -> Peer {
        Peer {
            name: minihdfs_proto::rpc::ServerName::DataNode(self.site.name.clone()),
            address: self.site.addresses.borrow()[0],
        }
    }

    fn description(&self) -> TrackerInfo {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let machine_memory = minihdfs_proto::sys::total_memory().unwrap_or(2 * cores * SLOT_BYTES);
        let nodes = u64::from(self.site.nodes_on_machine.max(1));
        let usual = cores.min(machine_memory / SLOT_BYTES / 2).div_ceil(nodes).max(1) as u32;
        let map_slots = self.settings.map_slots.map_or(usual, u32::from);
        let slots = [map_slots, self.settings.reduce_slots.map_or(map_slots, u32::from)];
        let all_slots = nodes * slots.map(u64::from).iter().sum::<u64>();
        TrackerInfo {
            peer: self.peer(),
            rack: self.site.rack.clone(),
            slots: if *self.is_draining.borrow() { [0, 0] } else { slots },
            slot_memory: SLOT_BYTES.max(machine_memory / all_slots),
            machine_memory,
            confines_tasks: can_confine(),
            platform: platform(),
        }
    }
}

pub(crate) fn require_task_of(caller: &Identity, job: JobId) -> Result<()> {
    if caller.lent_for == Some(job.to_string()) {
        return Ok(());
    }
    Err(Error::Denied(format!("only the tasks of {job} may do this")))
}
