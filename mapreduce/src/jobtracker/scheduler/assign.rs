//! Choosing a task for each free slot.
//!
//! Maps and reducers have separate slots, so waiting reducers never keep their maps out. The user with
//! the fewest running tasks comes first, then that user's job with the fewest. Each node also has one
//! spare slot of each kind, for a job that would otherwise wait for others' long tasks to end.

use std::collections::BTreeMap;
use std::time::Duration;

use minihdfs_proto::Name;

use super::{Scheduler, Tracker};
use crate::jobtracker::job::{Attempt, RunningJob};
use crate::protocol::{Assignment, JobId, Locality, Program, Step, TaskId, TaskKind, TrackerOrder};

/// How long a job waits with nothing running before it may take a spare slot.
const STARVED_AFTER: Duration = Duration::from_secs(1);

impl Scheduler {
    pub(super) fn assign(&mut self) {
        for kind in [TaskKind::Step, TaskKind::Map, TaskKind::Reduce] {
            // One task for each node in each round, which spreads a small job over the cluster.
            while self.assign_round(kind) {}
        }
    }

    fn assign_round(&mut self, kind: TaskKind) -> bool {
        let mut queue = self.jobs_in_fair_order(kind);
        if queue.is_empty() {
            return false;
        }
        let all_rest = self
            .trackers
            .values()
            .filter(|tracker| self.is_heard(tracker))
            .all(|tracker| tracker.rests_until > self.now);
        let has_slot =
            |tracker: &Tracker, spare: bool| tracker.free_slots(kind) + i64::from(spare) > 0;
        let usable = self.trackers.iter().filter(|(_, tracker)| {
            self.is_heard(tracker) && (all_rest || tracker.rests_until <= self.now)
        });
        let has_starved = queue.iter().any(|id| self.is_starved(&self.jobs[id], kind));
        let mut nodes: Vec<_> =
            usable.filter(|(_, tracker)| has_slot(tracker, has_starved)).collect();
        nodes.sort_by_key(|(_, tracker)| {
            (!has_slot(tracker, false), tracker.running[0].len() + tracker.running[1].len())
        });
        let nodes: Vec<_> = nodes
            .into_iter()
            .map(|(node, tracker)| (node.clone(), has_slot(tracker, false)))
            .collect();

        let mut has_launched = false;
        for (node, has_ordinary_slot) in nodes {
            let mut jobs = queue
                .iter()
                .map(|id| &self.jobs[id])
                .filter(|job| has_ordinary_slot || self.is_starved(job, kind));
            let Some((job, index)) = jobs.find_map(|job| Some((job, self.pick(job, kind, &node)?)))
            else {
                continue;
            };
            // If it does not fit yet, the free slots are kept for it, or smaller tasks would take them for ever.
            let tracker = &self.trackers[&node];
            if i64::from(tracker.slots_for(job, kind)) <= tracker.free_slots(kind).max(1) {
                self.launch(job.launch.id, TaskId { kind, index }, &node);
                queue = self.jobs_in_fair_order(kind);
                has_launched = true;
            }
        }
        has_launched
    }

    fn is_heard(&self, tracker: &Tracker) -> bool {
        self.now.since(tracker.last_heard) < self.settings.silent_after.0
    }

    /// The jobs that may have a task of this kind to start.
    fn jobs_in_fair_order(&self, kind: TaskKind) -> Vec<JobId> {
        let user = |job: &'_ RunningJob| job.launch.credentials.identity().name.clone();
        let mut running_by_user: BTreeMap<Name, usize> = BTreeMap::new();
        for job in self.jobs.values() {
            *running_by_user.entry(user(job)).or_default() += job.phase(kind).running.len();
        }
        let has_work = |job: &&RunningJob| {
            job.is_due(kind)
                && job.held_until <= self.now
                && (!job.phase(kind).waiting.is_empty()
                    || self.stragglers(job, kind).next().is_some())
        };
        let mut jobs: Vec<_> = self.jobs.values().filter(has_work).collect();
        // Reducers that can finish come before those that would only wait for their maps.
        let must_wait =
            |job: &RunningJob| kind == TaskKind::Reduce && !job.phase(TaskKind::Map).is_finished();
        jobs.sort_by_cached_key(|job| {
            (must_wait(job), running_by_user[&user(job)], job.phase(kind).running.len())
        });
        jobs.into_iter().map(|job| job.launch.id).collect()
    }

    fn is_starved(&self, job: &RunningJob, kind: TaskKind) -> bool {
        let can_finish = kind != TaskKind::Reduce || job.phase(TaskKind::Map).is_finished();
        can_finish
            && job.phase(kind).running.is_empty()
            && self.now.since(job.started) >= STARVED_AFTER
    }

    fn suits(job: &RunningJob, tracker: &Tracker) -> bool {
        let runs_there = match &job.launch.spec.program {
            Program::Bundled => true,
            Program::Stored { platform, .. } => *platform == tracker.about.platform,
        };
        runs_there
            && tracker.about.slots != [0, 0]
            && tracker.about.holds(job.tuning.memory_needed(job.launch.spec.reducers).1)
            && (tracker.about.confines_tasks || job.launch.credentials.identity().is_superuser())
    }

    /// The index of the task that `job` would run on `node`.
    fn pick(&self, job: &RunningJob, kind: TaskKind, node: &Name) -> Option<u32> {
        let tracker = Some(&self.trackers[node]).filter(|tracker| Self::suits(job, tracker))?;
        let accepts = |&index: &u32| {
            let avoids = &job.task(TaskId { kind, index }).avoids;
            let mut others = self
                .trackers
                .iter()
                .filter(|(_, other)| self.is_heard(other) && Self::suits(job, other));
            !avoids.contains(node) || others.all(|(other, _)| avoids.contains(other))
        };
        let waiting = &job.phase(kind).waiting;
        if waiting.is_empty() {
            return self
                .stragglers(job, kind)
                .find(|(index, attempt)| attempt.node != *node && accepts(index))
                .map(|(index, _)| index);
        }
        let (waited, wait) = (self.now.since(job.last_local_launch), self.settings.locality_wait.0);
        let in_rack = || {
            let neighbours =
                self.trackers.iter().filter(|(_, other)| other.about.rack == tracker.about.rack);
            neighbours.flat_map(|(neighbour, _)| waiting.for_node(neighbour)).find(accepts)
        };
        let here = waiting.homeless().chain(waiting.for_node(node)).find(accepts);
        here.or_else(|| (waited >= wait).then(in_rack)?)
            .or_else(|| waiting.all().take_while(|_| waited >= 2 * wait).find(accepts))
    }

    /// The tasks whose only attempt looks to need longer than a new one would.
    fn stragglers<'a>(
        &'a self,
        job: &'a RunningJob,
        kind: TaskKind,
    ) -> impl Iterator<Item = (u32, &'a Attempt)> {
        let phase = job.phase(kind);
        let usual = phase
            .time_spent
            .checked_div(phase.finished)
            .filter(|_| kind != TaskKind::Step && job.tuning.speculates[kind.slot()]);
        let candidates =
            usual.filter(|_| self.now.since(job.started) >= self.settings.speculate_after.0);
        let attempts = candidates
            .into_iter()
            .flat_map(|usual| phase.running.iter().map(move |running| (usual, running)));
        attempts.filter_map(move |(usual, (&(index, _), attempt))| {
            let elapsed = self.now.since(job.working_since(kind, attempt)?);
            let remaining = elapsed.as_secs_f32() * (1.0 - attempt.progress.done)
                / attempt.progress.done.max(0.01);
            let is_late = elapsed >= self.settings.speculate_after.0.max(2 * usual)
                && remaining > usual.as_secs_f32();
            (is_late && phase.attempts_of(index).count() == 1).then_some((index, attempt))
        })
    }

    pub(super) fn locality(&self, job: &RunningJob, task: TaskId, node: &Name) -> Option<Locality> {
        let rack_of = |node: &Name| self.trackers.get(node).map(|tracker| &tracker.about.rack);
        (task.kind == TaskKind::Map).then(|| match job.hosts(task) {
            hosts if hosts.contains(node) => Locality::Node,
            hosts if hosts.iter().any(|host| rack_of(host) == rack_of(node)) => Locality::Rack,
            _ => Locality::Other,
        })
    }

    fn launch(&mut self, id: JobId, task: TaskId, node: &Name) {
        let locality = self.locality(&self.jobs[&id], task, node);
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let attempt = job.start_attempt(task, Attempt::new(node, locality, self.now));
        let splits = job
            .splits
            .get(task.index as usize)
            .filter(|_| task.kind == TaskKind::Map)
            .cloned()
            .unwrap_or_default();
        let winners = if task == Step::Commit.task() {
            job.winners().into_iter().map(|(winner, _)| winner).collect()
        } else {
            Vec::new()
        };
        let Some(tracker) = self.trackers.get_mut(node) else { return };
        if tracker.open_jobs.insert(id) {
            tracker.outbox.push(TrackerOrder::Open(job.launch.clone()));
        }
        let slots = tracker.slots_for(job, task.kind);
        tracker.running[task.kind.slot()].insert(attempt, slots);
        tracker.outbox.push(TrackerOrder::Run(Assignment { attempt, splits, winners }));
        self.news.nodes_with_orders.insert(node.clone());
    }

    /// Why none of a job's tasks is running, if that is so.
    pub(super) fn waiting_for(&self, job: &RunningJob) -> Option<String> {
        if job.ending.is_some() || job.phases.iter().any(|phase| !phase.running.is_empty()) {
            return None;
        }
        let mut heard = self.trackers.values().filter(|tracker| self.is_heard(tracker)).peekable();
        let reason = if job.held_until > self.now {
            "the nodes to say what they did for the last JobTracker"
        } else if heard.peek().is_none() {
            "a DataNode to run on: none is live; see `hdfs admin report`"
        } else if !heard.any(|tracker| Self::suits(job, tracker)) {
            "a node that has the job's platform and memory, and can confine its tasks (Linux 6.12 or later, with Landlock)"
        } else {
            "a free slot; see `hdfs job list`"
        };
        Some(reason.to_owned())
    }
}
