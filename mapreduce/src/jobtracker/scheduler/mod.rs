//! The JobTracker as a state machine: calls and the time go in, orders and endings come out.

mod adopt;
mod assign;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use minihdfs_proto::{Error, Name, Outbox, Result, Session, Tick};

use super::Settings;
use super::job::RunningJob;
use crate::protocol::{
    AttemptEvent, AttemptId, Fate, JobDetails, JobId, JobState, JobStatus, PollOrders,
    ReportAttempts, ReportLostOutputs, TaskKind, TrackerInfo, TrackerOrder,
};

/// A longer gap between ticks means that this process stood still, not that its peers did.
const STALL: Duration = Duration::from_secs(2);
/// A node is rested after this many tasks that failed on it have succeeded elsewhere.
const STRIKES: u32 = 3;
const REST: Duration = Duration::from_secs(60);

pub struct Scheduler {
    settings: Settings,
    trackers: BTreeMap<Name, Tracker>,
    jobs: BTreeMap<JobId, RunningJob>,
    /// The jobs that are past running tasks, and whose [`Ending`] has been handed out.
    ended: BTreeSet<JobId>,
    now: Tick,
    news: News,
}

struct Tracker {
    session: Session,
    about: TrackerInfo,
    outbox: Outbox<TrackerOrder>,
    last_heard: Tick,
    /// Maps and reducers, each with the slots that it takes.
    running: [BTreeMap<AttemptId, u32>; 2],
    open_jobs: BTreeSet<JobId>,
    strikes: u32,
    rests_until: Tick,
}

/// What the server has to act on.
#[derive(Default)]
pub struct News {
    pub nodes_with_orders: BTreeSet<Name>,
    /// Some task or job has finished.
    pub has_progress: bool,
    pub endings: Vec<Ending>,
}

/// A job whose output is now to be committed or removed. [`Scheduler::finish`] follows that.
pub struct Ending {
    pub job: JobId,
    /// The files to commit, if the job has succeeded.
    pub winners: Option<Vec<(AttemptId, Vec<String>)>>,
}

impl Scheduler {
    pub fn new(settings: Settings, now: Tick) -> Self {
        Self {
            settings,
            trackers: BTreeMap::new(),
            jobs: BTreeMap::new(),
            ended: BTreeSet::new(),
            now,
            news: News::default(),
        }
    }

    /// Tells the time for the calls that follow.
    pub fn set_time(&mut self, now: Tick) {
        let pause = now.since(self.now);
        if pause > STALL {
            self.trackers
                .values_mut()
                .for_each(|tracker| tracker.last_heard = tracker.last_heard + pause);
        }
        self.now = now;
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    /// Call it a few times a second.
    pub fn tick(&mut self) {
        let is_lost =
            |tracker: &Tracker| self.now.since(tracker.last_heard) >= self.settings.lost_after.0;
        let lost: Vec<_> = self
            .trackers
            .iter()
            .filter(|(_, tracker)| is_lost(tracker))
            .map(|(name, _)| name.clone())
            .collect();
        lost.iter().for_each(|node| self.lose_tracker(node));
        self.proceed();
    }

    fn lose_tracker(&mut self, node: &Name) {
        let Some(tracker) = self.trackers.remove(node) else { return };
        for (attempt, _) in tracker.running.into_iter().flatten() {
            self.jobs.entry(attempt.job).and_modify(|job| job.lose_attempt(attempt, self.now));
        }
        for id in tracker.open_jobs {
            self.jobs.entry(id).and_modify(|job| job.lose_outputs_on(node));
        }
    }

    fn tracker(&mut self, node: &Name, session: Session) -> Result<&mut Tracker> {
        self.trackers
            .get_mut(node)
            .filter(|tracker| tracker.session == session)
            .ok_or(Error::Unregistered)
    }

    pub fn heartbeat(&mut self, node: &Name, poll: PollOrders) -> Result<Vec<TrackerOrder>> {
        self.tracker(node, poll.session)?.last_heard = self.now;
        self.orders(node, poll)
    }

    /// The orders that are due for a heartbeat that has been waiting.
    pub fn orders(&mut self, node: &Name, poll: PollOrders) -> Result<Vec<TrackerOrder>> {
        Ok(self.tracker(node, poll.session)?.outbox.after(poll.received))
    }

    pub fn report(&mut self, node: &Name, report: ReportAttempts) -> Result<()> {
        self.tracker(node, report.session)?.last_heard = self.now;
        let mut any_has_ended = false;
        for (id, event) in report.events {
            any_has_ended |= matches!(event, AttemptEvent::Ended(_));
            self.note(node, id, event);
        }
        if any_has_ended {
            self.news.has_progress = true;
            self.proceed();
        }
        Ok(())
    }

    /// Late and repeated events are about attempts that no longer run, and are ignored.
    fn note(&mut self, node: &Name, id: AttemptId, event: AttemptEvent) {
        let (Some(tracker), Some(job)) = (self.trackers.get_mut(node), self.jobs.get_mut(&id.job))
        else {
            return;
        };
        let running = &mut tracker.running[id.task.kind.slot()];
        let Some(attempt) = job.running_mut(id).filter(|_| running.contains_key(&id)) else {
            return;
        };
        let outcome = match event {
            AttemptEvent::Progress(progress) => return attempt.progress = progress,
            AttemptEvent::Printed(log) => return attempt.log = log,
            AttemptEvent::Ended(outcome) => outcome,
        };
        running.remove(&id);
        match outcome {
            Err(cause) => job.fail(id, &cause, self.now),
            Ok(success) => {
                job.succeed(id, success, &tracker.about.peer, self.now);
                tracker.strikes = 0;
                for culprit in job.task(id.task).avoids.iter().filter(|&other| other != node) {
                    self.trackers
                        .entry(culprit.clone())
                        .and_modify(|tracker| tracker.strike(self.now));
                }
            }
        }
    }

    pub fn report_lost_outputs(&mut self, report: &ReportLostOutputs) {
        if let Some(job) = self.jobs.get_mut(&report.reducer.job).filter(|job| job.ending.is_none())
            && job.running_mut(report.reducer).is_some()
        {
            report.maps.iter().for_each(|&map| job.lose_output(map, &report.cause));
            self.proceed();
        }
    }

    pub(super) fn submit(&mut self, job: RunningJob) {
        self.jobs.insert(job.launch.id, job);
        self.proceed();
    }

    /// Does nothing to a job that is being committed.
    pub fn stop(&mut self, id: JobId, state: JobState, failure: Option<String>) {
        self.jobs.entry(id).and_modify(|job| job.end(state, failure));
        self.proceed();
    }

    pub(super) fn job(&self, id: JobId) -> Option<&RunningJob> {
        self.jobs.get(&id)
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &RunningJob> {
        self.jobs.values()
    }

    pub fn status(&self, id: JobId) -> Option<JobStatus> {
        let job = self.jobs.get(&id)?;
        Some(JobStatus { waiting_for: self.waiting_for(job), ..job.status(self.now) })
    }

    pub fn details(&self, id: JobId) -> Option<JobDetails> {
        Some(self.jobs.get(&id)?.details(self.status(id)?, self.now))
    }

    /// What the nodes have said of themselves.
    pub fn nodes(&self) -> impl Iterator<Item = &TrackerInfo> + Clone {
        self.trackers.values().map(|tracker| &tracker.about)
    }

    /// Forgets a job whose [`Ending`] has been dealt with, and returns its last details.
    pub fn finish(&mut self, id: JobId, commit_failure: Option<String>) -> Option<JobDetails> {
        let details = self.last_details(id, commit_failure)?;
        self.jobs.remove(&id);
        self.ended.remove(&id);
        self.news.has_progress = true;
        // Not sooner: had the commit been cut short, the next JobTracker would need their reports.
        for (node, tracker) in &mut self.trackers {
            if tracker.open_jobs.remove(&id) {
                tracker.outbox.push(TrackerOrder::Close(id));
                self.news.nodes_with_orders.insert(node.clone());
            }
        }
        Some(details)
    }

    /// Of a job that is past running tasks.
    pub fn last_details(&self, id: JobId, commit_failure: Option<String>) -> Option<JobDetails> {
        let job = self.jobs.get(&id)?;
        let failed = commit_failure.map(|cause| (JobState::Failed, Some(cause)));
        let (state, failure) = failed.or(job.ending.clone())?;
        Some(job.details(JobStatus { state, failure, ..job.status(self.now) }, self.now))
    }

    /// Passes on what the jobs have decided, and fills the free slots.
    fn proceed(&mut self) {
        for (&id, job) in &mut self.jobs {
            for (killed, attempt) in std::mem::take(&mut job.to_kill) {
                job.retire(killed, &attempt, Fate::Killed, self.now);
                if let Some(tracker) = self.trackers.get_mut(&attempt.node) {
                    tracker.running[killed.task.kind.slot()].remove(&killed);
                    tracker.outbox.push(TrackerOrder::Kill(killed));
                    self.news.nodes_with_orders.insert(attempt.node);
                }
            }
            let Some((state, _)) = job.ending.as_ref().filter(|_| self.ended.insert(id)) else {
                continue;
            };
            self.news.endings.push(Ending {
                job: id,
                winners: (*state == JobState::Succeeded).then(|| job.winners()),
            });
        }
        self.assign();
    }
}

impl Tracker {
    fn free_slots(&self, kind: TaskKind) -> i64 {
        let taken: u32 = self.running[kind.slot()].values().sum();
        i64::from(self.about.slots[kind.slot()]) - i64::from(taken)
    }

    /// A task takes as many slots as its memory limit comes to, or else all of its kind.
    fn slots_for(&self, job: &RunningJob, kind: TaskKind) -> u32 {
        let slots = job.tuning.memory_bytes[kind.slot()].div_ceil(self.about.slot_memory.max(1));
        slots.min(self.about.slots[kind.slot()].into()) as u32
    }

    fn strike(&mut self, now: Tick) {
        self.strikes += 1;
        if self.strikes == STRIKES {
            (self.strikes, self.rests_until) = (0, now + REST);
        }
    }
}
