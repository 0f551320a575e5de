//! What a submitter says to the JobTracker.

use std::time::Duration;

use minihdfs_client::Properties;
use serde::{Deserialize, Serialize};

use super::JobId;
use crate::input::Split;

/// All about a job that its tasks share. It never changes after submission.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: String,
    pub program: Program,
    pub side_files: Vec<SideFile>,
    /// Whether its output format has steps for the whole job.
    pub has_steps: bool,
    /// Which of the program's [`Job`](crate::Job) types to run, and its serialized value.
    pub job_type: String,
    pub job: Vec<u8>,
    pub properties: Properties,
    pub maps: u32,
    pub reducers: u32,
    pub output: String,
    pub overwrite: bool,
    /// Drawn by the submitter. It tells a repeated submission from a new one.
    pub nonce: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Program {
    /// Each node's own `hdfs`.
    #[default]
    Bundled,
    Stored {
        executable: Resource,
        platform: String,
    },
}

/// A file that nodes fetch once, and keep by its hash.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resource {
    pub path: String,
    pub hash: [u8; 32],
    /// If it is to be unpacked.
    pub archive: Option<ArchiveKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ArchiveKind {
    Zip,
    Tar,
    TarGzip,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SideFile {
    /// Of its link in a task's folder.
    pub name: String,
    pub resource: Resource,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submit {
    pub spec: JobSpec,
    /// The splits of each map task, largest task first.
    pub maps: Vec<Vec<Split>>,
}

/// Answers when the job has ended, or after `wait`.
#[derive(Debug, Serialize, Deserialize)]
pub struct WatchJob {
    pub job: JobId,
    pub wait: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct KillJob(pub JobId);

/// The caller's jobs; for an administrator, everyone's.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListJobs;

#[derive(Debug, Serialize, Deserialize)]
pub struct InspectJob(pub JobId);
