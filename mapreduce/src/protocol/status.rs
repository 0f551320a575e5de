//! What the JobTracker says about a job.

use std::fmt;
use std::time::Duration;

use minihdfs_client::Properties;
use minihdfs_proto::{Name, Timestamp};
use serde::{Deserialize, Serialize};

use super::{AttemptId, JobId, JobSpec, TaskId};
use crate::Counters;

/// How a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum JobState {
    /// It has not ended, though it may be waiting for a node.
    Running,
    /// Its whole output is there.
    Succeeded,
    /// It has left no output.
    Failed,
    /// Likewise, at a user's wish.
    Killed,
}

/// A job at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobStatus {
    /// What `hdfs job` calls it.
    pub id: JobId,
    /// From `mapreduce.job.name`, or else its type.
    pub name: String,
    /// Who submitted it.
    pub user: Name,
    /// How it stands.
    pub state: JobState,
    /// The absolute path of its folder.
    pub output: String,
    /// The job's web page. A local job has none.
    pub tracking_address: Option<String>,
    /// When the JobTracker took it.
    pub submitted: Timestamp,
    /// How far its maps are.
    pub maps: PhaseStatus,
    /// How far its reducers are.
    pub reduces: PhaseStatus,
    /// Of the attempts that count, and of the scheduler.
    pub counters: Counters,
    /// From submission to now, or to the end.
    pub elapsed: Duration,
    /// Why the job failed.
    pub failure: Option<String>,
    /// Why none of its tasks is running.
    pub waiting_for: Option<String>,
    /// A reducer that got far more than the others, and how many times the mean.
    pub heavy_partition: Option<(u32, f64)>,
    /// What some of the running tasks have said that they are doing.
    pub task_statuses: Vec<(TaskId, String)>,
    /// The first of the inputs that were skipped as unreadable.
    pub skipped: Vec<String>,
}

impl JobStatus {
    /// A status that says nothing about tasks.
    pub(crate) fn bare(
        id: JobId,
        spec: &JobSpec,
        user: &Name,
        submitted: Timestamp,
        state: JobState,
    ) -> Self {
        Self {
            id,
            name: spec.name.clone(),
            user: user.clone(),
            state,
            output: spec.output.clone(),
            tracking_address: None,
            submitted,
            maps: PhaseStatus { total: spec.maps, ..PhaseStatus::default() },
            reduces: PhaseStatus { total: spec.reducers, ..PhaseStatus::default() },
            counters: Counters::default(),
            elapsed: Duration::ZERO,
            failure: None,
            waiting_for: None,
            heavy_partition: None,
            task_statuses: Vec::new(),
            skipped: Vec::new(),
        }
    }
}

/// The maps, or the reducers, of a job.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PhaseStatus {
    /// How many tasks there are.
    pub total: u32,
    /// How many have succeeded.
    pub finished: u32,
    /// How many attempts are under way.
    pub running: u32,
    /// From 0 to 1, counting the running tasks' part.
    pub done: f32,
    /// How long after submission the last task finished.
    pub finished_after: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobDetails {
    pub status: JobStatus,
    pub properties: Properties,
    /// What each reducer has fetched; zero until it has finished.
    pub partition_bytes: Vec<u64>,
    /// In the order of their ids.
    pub attempts: Vec<AttemptRecord>,
}

impl JobDetails {
    /// Details that say nothing about tasks.
    pub(crate) fn bare(status: JobStatus, spec: &JobSpec) -> Self {
        let properties = spec.properties.clone();
        Self { status, properties, partition_bytes: Vec::new(), attempts: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptRecord {
    pub attempt: AttemptId,
    pub node: Name,
    /// Of a map.
    pub locality: Option<Locality>,
    /// It was started because another attempt was slow.
    pub is_backup: bool,
    /// From the job's submission.
    pub started_after: Duration,
    pub took: Duration,
    /// As in [`Progress`](super::Progress).
    pub phase_ends: Vec<Duration>,
    pub fate: Fate,
    /// The end of what it printed.
    pub log: String,
}

/// How near a map ran to its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Locality {
    Node,
    Rack,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Running,
    Succeeded,
    Failed(String),
    /// It was no longer needed.
    Killed,
    /// Its node fell silent or restarted.
    Lost,
}

impl Fate {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed(_) => "failed",
            Self::Killed => "killed",
            Self::Lost => "lost",
        }
    }
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(cause) => write!(f, "failed: {cause}"),
            other => f.write_str(other.word()),
        }
    }
}
