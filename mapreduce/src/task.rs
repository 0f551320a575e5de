//! What a running task knows, and what it tells its tracker.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use minihdfs_client::Properties;
use minihdfs_proto::{Name, codec};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::input::Split;
use crate::properties::Tuning;
use crate::protocol::{AttemptId, JobSpec, Progress};
use crate::storage::Storage;

const MAX_COUNTERS: usize = 1000;
const MAX_NAME_BYTES: usize = 256;

/// Counts by name. Built-in ones have Hadoop's names; a job's own are `group.name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters(BTreeMap<Name, i64>);

impl Counters {
    /// Zero if it was never counted.
    pub fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or(0)
    }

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
    pub(crate) spec: Arc<JobSpec>,
    pub(crate) tuning: Tuning,
    pub(crate) storage: Arc<dyn Storage>,
    /// The start of the path of each file that this attempt writes for the job's output.
    pub(crate) output_prefix: String,
    /// Local folders for spills, one on each disk.
    pub(crate) scratch: Vec<PathBuf>,
    pub(crate) split: Mutex<Option<Split>>,
    pub(crate) counters: Mutex<Counters>,
    pub(crate) progress: Arc<Mutex<Progress>>,
}

impl Task {
    pub fn attempt(&self) -> AttemptId {
        self.attempt
    }

    /// All of the job's properties, known or not.
    pub fn properties(&self) -> &Properties {
        &self.spec.properties
    }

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

    /// Adds to a counter, whose name should have the form `group.name`.
    pub fn count(&self, name: &str, amount: i64) -> Result<()> {
        let mut counters = self.counters.lock();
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

    pub(crate) fn job<J: DeserializeOwned>(&self) -> Result<J> {
        Ok(codec::decode(&self.spec.job)?)
    }

    pub(crate) fn any_scratch(&self) -> &Path {
        &self.scratch[rand::random_range(0..self.scratch.len())]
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
