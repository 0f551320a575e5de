//! Taking over what a node has run, and is running, for an earlier JobTracker or session.

use minihdfs_proto::{Name, Outbox, Session, Tick};

use super::{Scheduler, Tracker};
use crate::jobtracker::job::Attempt;
use crate::protocol::{HeldAttempt, RegisterTracker, TrackerOrder};

impl Scheduler {
    pub fn register(&mut self, node: &Name, registration: RegisterTracker, session: Session) {
        let RegisterTracker { about, jobs, attempts } = registration;
        self.lose_tracker(node);
        let (open, ended): (Vec<_>, _) =
            jobs.into_iter().partition(|id| self.jobs.contains_key(id));
        let mut tracker = Tracker {
            session,
            about,
            outbox: Outbox::default(),
            last_heard: self.now,
            running: Default::default(),
            open_jobs: open.into_iter().collect(),
            strikes: 0,
            rests_until: Tick(0),
        };
        ended.into_iter().for_each(|job| tracker.outbox.push(TrackerOrder::Close(job)));
        self.trackers.insert(node.clone(), tracker);
        attempts.into_iter().for_each(|held| self.adopt(node, held));
        self.news.has_progress = true;
        self.proceed();
    }

    fn adopt(&mut self, node: &Name, HeldAttempt { attempt: id, age, success }: HeldAttempt) {
        let Some(job) = self.jobs.get(&id.job) else { return };
        let locality = self.locality(job, id.task, node);
        let (Some(job), Some(tracker)) = (self.jobs.get_mut(&id.job), self.trackers.get_mut(node))
        else {
            return;
        };
        let started = self.now.before(age);
        match (job.adopt(id, Attempt::new(node, locality, started)), success) {
            (true, Some((took, success))) => {
                job.succeed(id, success, &tracker.about.peer, started + took)
            }
            (true, None) => {
                let slots = tracker.slots_for(job, id.task.kind);
                tracker.running[id.task.kind.slot()].insert(id, slots);
            }
            (false, Some(_)) => {}
            (false, None) => tracker.outbox.push(TrackerOrder::Kill(id)),
        }
    }
}
