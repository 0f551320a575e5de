//! What became of a job's attempts, for its timeline and its logs.

use std::collections::BTreeMap;

use minihdfs_proto::Tick;

use super::job::{Attempt, RunningJob};
use crate::protocol::{AttemptId, AttemptRecord, Fate, JobDetails, JobStatus, TaskId, TaskKind};

/// How much of what a job's attempts printed is kept. Failed ones may take as much again.
const LOG_BYTES: usize = 4 << 20;
const LOG_DROPPED: &str = "[not kept: the job's logs exceed 4 MiB]";

#[derive(Default)]
pub struct History {
    ended: BTreeMap<AttemptId, AttemptRecord>,
    log_bytes: usize,
}

impl History {
    /// For an attempt that turns out not to be lost. Returns whether it was known.
    pub fn forget(&mut self, id: AttemptId) -> bool {
        self.ended.remove(&id).is_some()
    }
}

impl RunningJob {
    /// Notes the end of an attempt that no longer runs.
    pub fn retire(&mut self, id: AttemptId, attempt: &Attempt, fate: Fate, now: Tick) {
        let allowed = if matches!(fate, Fate::Failed(_)) { 2 * LOG_BYTES } else { LOG_BYTES };
        let mut record = self.record(id, attempt, fate, now);
        if self.history.log_bytes + record.log.len() <= allowed {
            self.history.log_bytes += record.log.len();
        } else if !record.log.is_empty() {
            record.log = LOG_DROPPED.to_owned();
        }
        self.history.ended.insert(id, record);
    }

    fn record(&self, id: AttemptId, attempt: &Attempt, fate: Fate, now: Tick) -> AttemptRecord {
        AttemptRecord {
            attempt: id,
            node: attempt.node.clone(),
            locality: attempt.locality,
            is_backup: attempt.is_backup,
            started_after: attempt.started.since(self.started),
            took: now.since(attempt.started),
            phase_ends: attempt.progress.phase_ends.clone(),
            fate,
            log: attempt.log.clone(),
        }
    }

    pub fn details(&self, status: JobStatus, now: Tick) -> JobDetails {
        let running = TaskKind::ALL.into_iter().flat_map(|kind| {
            self.phase(kind).running.iter().map(move |(&(index, number), attempt)| {
                let id = self.attempt_id(TaskId { kind, index }, number);
                self.record(id, attempt, Fate::Running, now)
            })
        });
        let mut attempts: Vec<_> = self.history.ended.values().cloned().chain(running).collect();
        attempts.sort_by_key(|record| record.attempt);
        JobDetails {
            status,
            properties: self.launch.spec.properties.clone(),
            partition_bytes: self.partition_bytes().collect(),
            attempts,
        }
    }
}
