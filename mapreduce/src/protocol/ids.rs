//! The names of jobs, tasks and attempts.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Shown as `job_1800000000000_0001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId {
    /// When the JobTracker that took the job had started, in milliseconds since 1970.
    pub epoch: u64,
    /// Counts that JobTracker's jobs, from 1.
    pub number: u32,
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job_{}_{:04}", self.epoch, self.number)
    }
}

impl FromStr for JobId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.strip_prefix("job_").and_then(|rest| rest.split_once('_'));
        let id = parts.and_then(|(epoch, number)| {
            Some(Self { epoch: epoch.parse().ok()?, number: number.parse().ok()? })
        });
        id.ok_or_else(|| "a job's id looks like job_1800000000000_0001".to_owned())
    }
}

/// What a task does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TaskKind {
    /// Maps one split, or many small files.
    Map,
    /// Reduces one partition.
    Reduce,
    /// One of an output format's steps for the whole job. The index says which.
    Step,
}

impl TaskKind {
    pub(crate) const ALL: [Self; 3] = [Self::Map, Self::Reduce, Self::Step];

    /// The index into pairs that have one value for maps and one for reducers. A step counts as a map.
    pub(crate) fn slot(self) -> usize {
        usize::from(self == Self::Reduce)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    SetUp,
    Commit,
    Abort,
}

impl Step {
    pub(crate) const ALL: [Step; 3] = [Step::SetUp, Step::Commit, Step::Abort];

    pub(crate) fn task(self) -> TaskId {
        TaskId { kind: TaskKind::Step, index: self as u32 }
    }
}

/// A task of a job, shown as `m_000003`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId {
    /// What it does.
    pub kind: TaskKind,
    /// Among those of its kind, from 0.
    pub index: u32,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{:06}", ['m', 'r', 's'][self.kind as usize], self.index)
    }
}

/// One try of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    /// The job.
    pub job: JobId,
    /// The task.
    pub task: TaskId,
    /// Higher for each later try.
    pub number: u32,
}

impl AttemptId {
    /// Each JobTracker that takes a job over numbers its attempts from a higher multiple of this.
    pub(crate) const NUMBERS_PER_TERM: u32 = 1000;

    /// Without the job, as in `m_000003_0`.
    pub fn short(&self) -> String {
        format!("{}_{}", self.task, self.number)
    }

    /// Whether it is the first that its JobTracker has made of the task.
    pub fn is_first(&self) -> bool {
        self.number.is_multiple_of(Self::NUMBERS_PER_TERM)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "attempt_{}_{:04}_{}_{}", self.job.epoch, self.job.number, self.task, self.number)
    }
}
