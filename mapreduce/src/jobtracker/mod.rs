//! The JobTracker: it takes jobs, hands their tasks to TaskTrackers, and commits their output.
//!
//! The `scheduler` decides, and has no socket, clock or thread. [`JobTracker`] drives it, and keeps
//! `records` of jobs in the file system.

mod history;
mod job;
mod records;
mod scheduler;
mod server;
mod status;
#[cfg(test)]
mod tests;
mod waiting;

use documented::DocumentedFields;
use minihdfs_proto::Interval;
pub(crate) use records::SYSTEM_FOLDER;
use scheduler::Scheduler;
use serde::{Deserialize, Serialize};
pub use server::{Census, Host, JobTracker};

/// The `[jobtracker]` table of the configuration file.
#[derive(Clone, Debug, DocumentedFields, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A node that has been silent this long gets no tasks.
    pub silent_after: Interval,
    /// A node that has been silent this long has its tasks and map outputs made again elsewhere.
    pub lost_after: Interval,
    /// How long maps wait for a node that holds their input, and then again for one in its rack.
    pub locality_wait: Interval,
    /// No task gets a second attempt for being slow before it has run this long.
    pub speculate_after: Interval,
    /// How long the status and logs of a finished job are kept.
    pub keep_history_for: Interval,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            silent_after: Interval::seconds(3),
            lost_after: Interval::seconds(5),
            locality_wait: Interval::seconds(3),
            speculate_after: Interval::seconds(10),
            keep_history_for: Interval::seconds(7 * 24 * 3600),
        }
    }
}
