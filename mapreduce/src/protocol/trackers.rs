//! What TaskTrackers and tasks say to the JobTracker, and to each other.

use std::sync::Arc;
use std::time::Duration;

use minihdfs_proto::rpc::Peer;
use minihdfs_proto::security::Credentials;
use minihdfs_proto::{Name, Session};
use serde::{Deserialize, Serialize};

use super::{AttemptId, JobId, JobSpec};
use crate::Counters;
use crate::input::Split;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegisterTracker {
    pub about: TrackerInfo,
    /// The jobs that it has open, and what they have running or have finished there.
    pub jobs: Vec<JobId>,
    pub attempts: Vec<HeldAttempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldAttempt {
    pub attempt: AttemptId,
    /// Since its start.
    pub age: Duration,
    /// With the time that it took. `None` while it runs.
    pub success: Option<(Duration, Success)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrackerInfo {
    /// Where its map outputs can be fetched.
    pub peer: Peer,
    pub rack: Name,
    /// For maps and for reducers.
    pub slots: [u32; 2],
    /// The bytes of memory that one slot stands for, and that the whole machine has.
    pub slot_memory: u64,
    pub machine_memory: u64,
    /// Otherwise it runs only administrators' jobs.
    pub confines_tasks: bool,
    pub platform: String,
}

impl TrackerInfo {
    /// Whether the node can run a task with this limit. The default suits even the smallest.
    pub(crate) fn holds(&self, memory: u64) -> bool {
        memory <= self.machine_memory.max(self.slot_memory)
    }
}

/// A TaskTracker's heartbeat. It is held until there are orders, for a second at most.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PollOrders {
    pub session: Session,
    pub received: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TrackerOrder {
    /// Comes before the first attempt of a job on a node.
    Open(Arc<JobLaunch>),
    Run(Assignment),
    Kill(AttemptId),
    /// End the job's processes and delete its files.
    Close(JobId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobLaunch {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    /// The submitter's rights, for as long as the job runs.
    pub credentials: Credentials,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    /// For a map.
    pub splits: Arc<Vec<Split>>,
    /// For the commit step, the attempts that count.
    pub winners: Vec<AttemptId>,
}

/// Safe to repeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReportAttempts {
    pub session: Session,
    pub events: Vec<(AttemptId, AttemptEvent)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AttemptEvent {
    Progress(Progress),
    /// The end of all that it has printed so far.
    Printed(String),
    Ended(Result<Success, String>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// What the job's own code has said of it.
    pub status: String,
    /// From 0 to 1.
    pub done: f32,
    /// Grows for as long as the task is at work.
    pub steps: u64,
    /// How long after its start a map had read its input, or a reducer had copied and then sorted.
    pub phase_ends: Vec<Duration>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Success {
    pub product: Product,
    pub counters: Counters,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Product {
    /// The names of the files that it wrote for the job's output.
    pub files: Vec<String>,
    /// Of a map's output for the reducers, or of all such outputs that a reducer has read.
    pub digest: u64,
    /// The input that it could not read and was told to skip, each with the cause.
    pub skipped: Vec<String>,
}

impl Product {
    /// A counter has the full number.
    pub(crate) const MAX_SKIPPED: usize = 100;

    /// A reducer's digest, which starts at 0, after it has read one more map's output.
    pub fn digest_with(read: u64, (map, digest): (u32, u64)) -> u64 {
        read.wrapping_add(xxhash_rust::xxh3::xxh3_64_with_seed(&digest.to_le_bytes(), map.into()))
    }

    pub(crate) fn note_skipped(&mut self, mut what: String) {
        what.truncate(what.floor_char_boundary(500));
        self.skipped.extend((self.skipped.len() < Self::MAX_SKIPPED).then_some(what));
    }
}

/// The map outputs that have been announced since `from`, and where to go on.
#[derive(Debug, Serialize, Deserialize)]
pub struct AwaitMapOutputs {
    pub job: JobId,
    pub from: Bookmark,
}

/// A place in one JobTracker's list of announcements. Its successor starts from the top.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    pub term: u64,
    pub next: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapOutput {
    pub attempt: AttemptId,
    pub peer: Peer,
    pub digest: u64,
}

/// These maps' outputs could not be fetched, and must be made again.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReportLostOutputs {
    pub reducer: AttemptId,
    pub maps: Vec<AttemptId>,
    pub cause: String,
}

/// For each map there is a reply with the size of its run for `partition`, then the run's bytes.
#[derive(Debug, Serialize, Deserialize)]
pub struct FetchOutputs {
    pub maps: Vec<AttemptId>,
    pub partition: u32,
}
