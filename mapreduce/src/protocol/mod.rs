//! What submitters, the JobTracker, TaskTrackers and tasks say to each other.

mod ids;
mod status;
mod submission;
mod trackers;

pub use ids::*;
use minihdfs_proto::{Session, calls};
pub use status::*;
pub use submission::*;
pub use trackers::*;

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
