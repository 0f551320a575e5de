//! What submitters, the JobTracker, TaskTrackers and tasks say to each other.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use minihdfs_client::Properties;
use minihdfs_proto::rpc::Peer;
use minihdfs_proto::security::Credentials;
use minihdfs_proto::{Name, Session, Timestamp, calls};
use serde::{Deserialize, Serialize};

use crate::Counters;
use crate::input::Split;

/// Changes whenever a task process and its TaskTracker would no longer understand each other.
const ENGINE_VERSION: u32 = 1;

/// What an executable must have in common with a node to run tasks there.
pub fn platform() -> String {
    format!("{}-{} with engine {ENGINE_VERSION}", std::env::consts::ARCH, std::env::consts::OS)
}

calls! {
    100: Submit -> JobId, limit = 60 << 20;
    101: WatchJob -> JobStatus;
    102: KillJob -> ();
    103: ListJobs -> Vec<JobStatus>;
    104: InspectJob -> JobDetails;
    110: RegisterTracker -> Session, limit = 60 << 20;
    111: PollOrders -> Vec<TrackerOrder>;
    112: ReportAttempts -> (), limit = 16 << 20;
    120: AwaitMapOutputs -> (Vec<MapOutput>, Bookmark);
    121: ReportLostOutputs -> ();
    130: FetchOutputs -> u64;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId {
    /// When the JobTracker that took the job had started, in milliseconds since 1970.
    pub epoch: u64,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TaskKind {
    Map,
    Reduce,
    /// One of an output format's steps for the whole job. The index is a [`Step`].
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId {
    pub kind: TaskKind,
    pub index: u32,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{:06}", ['m', 'r', 's'][self.kind as usize], self.index)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub job: JobId,
    pub task: TaskId,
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

/// All about a job that its tasks share. It never changes after submission.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Program {
    /// Each node's own `hdfs`.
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
    /// As in [`Progress`].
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum JobState {
    Running,
    Succeeded,
    Failed,
    Killed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    pub name: String,
    pub user: Name,
    pub state: JobState,
    pub output: String,
    /// The job's web page. A local job has none.
    pub tracking_address: Option<String>,
    pub submitted: Timestamp,
    pub maps: PhaseStatus,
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

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PhaseStatus {
    pub total: u32,
    pub finished: u32,
    pub running: u32,
    /// From 0 to 1, counting the running tasks' part.
    pub done: f32,
    /// How long after submission the last task finished.
    pub finished_after: Option<Duration>,
}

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
