//! Keeping in touch with the JobTracker.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use minihdfs_proto::heartbeat::HEARTBEAT;
use minihdfs_proto::rpc::Call;
use minihdfs_proto::{Error, Remedy, Result, Session};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::TaskTracker;
use super::job::{Events, LocalJob};
use crate::protocol::{
    AttemptEvent, AttemptId, PollOrders, RegisterTracker, ReportAttempts, TrackerOrder,
};

const EVENTS_PER_REPORT: usize = 64;

/// Dropping an attempt's future kills its process.
struct Attempts {
    running: JoinSet<()>,
    handles: HashMap<AttemptId, AbortHandle>,
    events: Events,
}

impl TaskTracker {
    /// Runs tasks for ever. They outlast a session, and the next one decides what becomes of them.
    pub async fn run(self: Arc<Self>) {
        let (events, mut to_report) = mpsc::unbounded_channel();
        let mut attempts = Attempts { running: JoinSet::new(), handles: HashMap::new(), events };
        let (mut addresses, mut is_draining) =
            (self.site.addresses.clone(), self.is_draining.subscribe());
        loop {
            let session = async {
                let session = self.insist(&self.registration()).await?;
                tokio::try_join!(
                    self.obey(session, &mut attempts),
                    self.report(session, &mut to_report)
                )
            };
            tokio::select! {
                _ = session => {}
                Ok(()) = addresses.changed() => {}
                Ok(()) = is_draining.changed() => {}
            }
        }
    }

    fn registration(&self) -> RegisterTracker {
        let jobs = self.jobs.lock();
        RegisterTracker {
            about: self.description(),
            jobs: jobs.keys().copied().collect(),
            attempts: jobs.values().flat_map(|job| job.attempts()).collect(),
        }
    }

    /// Repeats a call for as long as the session may still be good. The DataNode logs the trouble.
    async fn insist<C: Call>(&self, call: &C) -> Result<C::Reply> {
        loop {
            match self.namenodes.call_once(call).await {
                result @ (Ok(_) | Err(Error::Unregistered)) => return result,
                Err(error) if error.remedy() == Remedy::Retry => sleep(HEARTBEAT / 50).await,
                Err(_) => sleep(HEARTBEAT).await,
            }
        }
    }

    async fn obey(
        self: &Arc<Self>,
        session: Session,
        attempts: &mut Attempts,
    ) -> Result<Infallible> {
        let mut received = 0;
        loop {
            for order in self.insist(&PollOrders { session, received }).await? {
                received += 1;
                self.carry_out(order, attempts);
            }
            attempts.handles.retain(|_, handle| !handle.is_finished());
            while attempts.running.try_join_next().is_some() {}
        }
    }

    fn carry_out(self: &Arc<Self>, order: TrackerOrder, attempts: &mut Attempts) {
        let (mut jobs, Attempts { running, handles, events }) = (self.jobs.lock(), attempts);
        match order {
            TrackerOrder::Open(launch) => drop(jobs.insert(launch.id, LocalJob::new(self, launch))),
            TrackerOrder::Run(assignment) => {
                if let Some(job) = jobs.get(&assignment.attempt.job) {
                    let attempt = assignment.attempt;
                    handles.insert(
                        attempt,
                        running.spawn(job.clone().run(assignment, events.clone())),
                    );
                }
            }
            TrackerOrder::Kill(attempt) => {
                handles.get(&attempt).into_iter().for_each(AbortHandle::abort);
                jobs.get(&attempt.job).into_iter().for_each(|job| job.forget(attempt));
            }
            TrackerOrder::Close(job) => {
                let its = handles.iter().filter(|(attempt, _)| attempt.job == job);
                its.for_each(|(_, handle)| handle.abort());
                jobs.remove(&job);
            }
        }
    }

    async fn report(
        &self,
        session: Session,
        to_report: &mut mpsc::UnboundedReceiver<(AttemptId, AttemptEvent)>,
    ) -> Result<Infallible> {
        loop {
            let mut events = Vec::new();
            if to_report.recv_many(&mut events, EVENTS_PER_REPORT).await == 0 {
                return Err(Error::Unregistered);
            }
            self.insist(&ReportAttempts { session, events }).await?;
        }
    }
}
