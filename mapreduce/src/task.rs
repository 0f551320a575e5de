//! What a running task knows, and what it tells its tracker.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use minihdfs_client::Properties;
use minihdfs_proto::{Name, codec};
use parking_lot::Mutex;
use rand::seq::IteratorRandom;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::Result;
use crate::input::Split;
use crate::properties::Tuning;
use crate::protocol::{AttemptId, JobSpec, Product, Progress};
use crate::storage::Storage;

const MAX_COUNTERS: usize = 1000;
const MAX_NAME_BYTES: usize = 128;
/// Or a tenth of the disk, if that is less.
const KEPT_FOR_REPLICAS: u64 = 4 << 30;

/// Counts by name. Built-in ones have Hadoop's names; a job's own are `group.name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters(BTreeMap<Name, i64>);

impl Counters {
    /// Zero if it was never counted.
    pub fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Each name with its count, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, &count)| (name.as_str(), count))
    }

    pub(crate) fn add(&mut self, name: &str, amount: i64) {
        match self.0.get_mut(name) {
            Some(count) => *count = count.wrapping_add(amount),
            None => drop(self.0.insert(name.into(), amount)),
        }
    }

    /// Adds all of `other`, or with a `sign` of -1 takes it away again.
    pub(crate) fn add_all(&mut self, other: &Counters, sign: i64) {
        other.iter().for_each(|(name, count)| self.add(name, count.wrapping_mul(sign)));
    }
}

/// One attempt at a map or reduce task.
pub struct Task {
    pub(crate) attempt: AttemptId,
    pub(crate) started: Instant,
    pub(crate) spec: Arc<JobSpec>,
    pub(crate) tuning: Tuning,
    pub(crate) storage: Arc<dyn Storage>,
    /// The start of the path of each file that this attempt writes for the job's output.
    pub(crate) output_prefix: String,
    /// Local folders for spills, one on each disk.
    pub(crate) scratch: Vec<PathBuf>,
    /// The side files by their names, and where they are on this node.
    pub(crate) side_files: Vec<(String, PathBuf)>,
    pub(crate) folder: Mutex<Option<TempDir>>,
    pub(crate) product: Mutex<Product>,
    pub(crate) split: Mutex<Option<Split>>,
    pub(crate) counters: Mutex<Counters>,
    pub(crate) progress: Arc<Mutex<Progress>>,
}

impl Task {
    /// Which try of which task of which job this is.
    pub fn attempt(&self) -> AttemptId {
        self.attempt
    }

    /// All of the job's properties, known or not.
    pub fn properties(&self) -> &Properties {
        &self.spec.properties
    }

    /// How many the job has.
    pub fn reducers(&self) -> u32 {
        self.spec.reducers
    }

    /// The split that is being mapped, which names the input file.
    pub fn split(&self) -> Option<Split> {
        self.split.lock().clone()
    }

    /// The file system that the job runs on, with the submitter's rights.
    pub fn storage(&self) -> &dyn Storage {
        &*self.storage
    }

    /// A folder of this attempt's own, in which each side file has a link. On a cluster, a job that
    /// has side files runs with it as its current folder.
    pub fn folder(&self) -> Result<PathBuf> {
        let mut folder = self.folder.lock();
        if let Some(folder) = &*folder {
            return Ok(folder.path().to_owned());
        }
        let made = TempDir::with_prefix_in("task-", self.any_scratch()?)?;
        self.side_files.iter().try_for_each(|(name, file)| {
            std::os::unix::fs::symlink(file, made.path().join(name))
        })?;
        Ok(folder.insert(made).path().to_owned())
    }

    /// The folder that the job's output will be.
    pub fn output(&self) -> &str {
        &self.spec.output
    }

    /// Says what the task is doing, for `hdfs job status`.
    pub fn set_status(&self, status: &str) {
        let mut progress = self.progress.lock();
        progress.steps += 1;
        progress.status = status[..status.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
    }

    /// Adds to a counter, whose name should have the form `group.name`.
    pub fn count(&self, name: &str, amount: i64) -> Result<()> {
        let mut counters = self.counters.lock();
        anyhow::ensure!(counters.get(name).checked_add(amount).is_some(), "{name} overflows");
        counters.add(name, amount);
        anyhow::ensure!(
            counters.0.len() <= MAX_COUNTERS,
            "a task can have {MAX_COUNTERS} counters"
        );
        anyhow::ensure!(
            name.len() <= MAX_NAME_BYTES,
            "a counter's name can have {MAX_NAME_BYTES} bytes"
        );
        Ok(())
    }

    /// Shows that a long step is still at work, so that the task does not time out.
    pub fn keep_alive(&self) {
        self.progress.lock().steps += 1;
    }

    pub(crate) fn tally(&self, name: &str, amount: u64) {
        self.counters.lock().add(name, amount as i64);
    }

    pub(crate) fn advance(&self, done: f64) {
        let mut progress = self.progress.lock();
        progress.steps += 1;
        progress.done = done.clamp(0.0, 1.0) as f32;
    }

    pub(crate) fn end_phase(&self, done: f64) {
        self.advance(done);
        self.progress.lock().phase_ends.push(self.started.elapsed());
    }

    pub(crate) fn job<J: DeserializeOwned>(&self) -> Result<J> {
        Ok(codec::decode(&self.spec.job)?)
    }

    /// One of the scratch folders, by chance, whose disk would still have room for replicas.
    pub(crate) fn any_scratch(&self) -> Result<&Path> {
        let has_room = |folder: &&PathBuf| {
            rustix::fs::statvfs(*folder).is_ok_and(|disk| {
                disk.f_bavail * disk.f_frsize
                    > KEPT_FOR_REPLICAS.min(disk.f_blocks * disk.f_frsize / 10)
            })
        };
        let chosen = self.scratch.iter().filter(has_room).choose(&mut rand::rng());
        chosen
            .map(PathBuf::as_path)
            .with_context(|| format!("there is no room for scratch files in {:?}", self.scratch))
    }
}

/// Turns a panic into an error. Its message and place are on standard error already.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(anyhow::anyhow!("panicked: {}", message.unwrap_or("with no message")))
    })
}
