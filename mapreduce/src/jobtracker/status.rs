//! A running job as its submitter sees it.

use minihdfs_proto::Tick;

use super::job::RunningJob;
use crate::protocol::{JobLaunch, JobState, JobStatus, PhaseStatus, TaskId, TaskKind};

/// A partition is pointed out if it has this many times the others' mean, and is not tiny.
const HEAVY: f64 = 3.0;
const HEAVY_BYTES: f64 = 16e6;

impl RunningJob {
    pub fn status(&self, now: Tick) -> JobStatus {
        let JobLaunch { id, spec, credentials, .. } = &*self.launch;
        JobStatus {
            maps: self.phase_status(TaskKind::Map),
            reduces: self.phase_status(TaskKind::Reduce),
            counters: self.counters.clone(),
            elapsed: now.since(self.started),
            heavy_partition: self.heavy_partition(),
            task_statuses: self.task_statuses().take(20).collect(),
            skipped: self.skipped.clone(),
            ..JobStatus::bare(
                *id,
                spec,
                &credentials.identity().name,
                self.submitted,
                JobState::Running,
            )
        }
    }

    fn task_statuses(&self) -> impl Iterator<Item = (TaskId, String)> {
        let running = [TaskKind::Map, TaskKind::Reduce].map(|kind| {
            self.phase(kind).running.iter().map(move |(&(index, _), attempt)| {
                (TaskId { kind, index }, &attempt.progress.status)
            })
        });
        running
            .into_iter()
            .flatten()
            .filter(|(_, status)| !status.is_empty())
            .map(|(task, status)| (task, status.clone()))
    }

    fn phase_status(&self, kind: TaskKind) -> PhaseStatus {
        let phase = self.phase(kind);
        let attempts: Vec<_> = phase
            .running
            .iter()
            .map(|(&(task, _), attempt)| (task, attempt.progress.done))
            .collect();
        let by_task = attempts.chunk_by(|a, b| a.0 == b.0);
        let partly: f32 = by_task
            .map(|attempts| attempts.iter().map(|attempt| attempt.1).fold(0.0, f32::max))
            .sum();
        let total = phase.tasks.len() as u32;
        PhaseStatus {
            total,
            finished: phase.finished,
            running: attempts.len() as u32,
            done: if total == 0 { 1.0 } else { (phase.finished as f32 + partly) / total as f32 },
            finished_after: phase
                .finished_at
                .filter(|_| phase.is_finished())
                .map(|at| at.since(self.started)),
        }
    }

    pub fn partition_bytes(&self) -> impl Iterator<Item = u64> + Clone {
        let winners = self.phase(TaskKind::Reduce).tasks.iter().map(|task| task.winner.as_ref());
        winners.map(|winner| {
            winner.map_or(0, |winner| winner.success.counters.get("REDUCE_SHUFFLE_BYTES") as u64)
        })
    }

    fn heavy_partition(&self) -> Option<(u32, f64)> {
        let reduces = Some(self.phase(TaskKind::Reduce))
            .filter(|phase| phase.is_finished() && phase.tasks.len() > 1)?;
        let sizes = self.partition_bytes().map(|bytes| bytes as f64);
        let (heaviest, size) = (0..).zip(sizes.clone()).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let times_the_rest =
            size / ((sizes.sum::<f64>() - size) / (reduces.tasks.len() - 1) as f64).max(1.0);
        (times_the_rest >= HEAVY && size >= HEAVY_BYTES).then_some((heaviest, times_the_rest))
    }
}
