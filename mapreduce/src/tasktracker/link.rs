//! Keeping in touch with the JobTracker.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use minihdfs_proto::heartbeat::HEARTBEAT;
use minihdfs_proto::rpc::Call;
use minihdfs_proto::{Error, Result, Session};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::TaskTracker;
use super::job::{Events, LocalJob};
use crate::protocol::{AttemptEvent, AttemptId, PollOrders, ReportAttempts, TrackerOrder};

const EVENTS_PER_REPORT: usize = 64;

impl TaskTracker {
    /// Runs tasks for ever. When a session ends, so does all that was running in it.
    pub async fn run(self: Arc<Self>) {
        loop {
            if let Ok(session) = self.insist(&self.description()).await {
                let (events, to_report) = mpsc::unbounded_channel();
                let _ =
                    tokio::try_join!(self.obey(session, events), self.report(session, to_report));
            }
            self.jobs.lock().clear();
        }
    }

    /// Repeats a call for as long as the session may still be good. The DataNode logs the trouble.
    async fn insist<C: Call>(&self, call: &C) -> Result<C::Reply> {
        loop {
            match self.namenodes.call_once(call).await {
                result @ (Ok(_) | Err(Error::Unregistered)) => return result,
                Err(Error::Unreachable { .. }) => tokio::time::sleep(HEARTBEAT / 20).await,
                Err(_) => tokio::time::sleep(HEARTBEAT).await,
            }
        }
    }

    async fn obey(self: &Arc<Self>, session: Session, events: Events) -> Result<Infallible> {
        let mut received = 0;
        // Dropping an attempt's future kills its process.
        let mut attempts = JoinSet::new();
        let mut handles: HashMap<AttemptId, AbortHandle> = HashMap::new();
        loop {
            for order in self.insist(&PollOrders { session, received }).await? {
                received += 1;
                match order {
                    TrackerOrder::Open(launch) => {
                        drop(self.jobs.lock().insert(launch.id, LocalJob::new(self, launch)))
                    }
                    TrackerOrder::Run(assignment) => {
                        if let Some(job) = self.jobs.lock().get(&assignment.attempt.job) {
                            handles.insert(
                                assignment.attempt,
                                attempts.spawn(job.clone().run(assignment, events.clone())),
                            );
                        }
                    }
                    TrackerOrder::Kill(attempt) => {
                        handles.get(&attempt).into_iter().for_each(AbortHandle::abort)
                    }
                    TrackerOrder::Close(job) => {
                        handles
                            .iter()
                            .filter(|(attempt, _)| attempt.job == job)
                            .for_each(|(_, handle)| handle.abort());
                        self.jobs.lock().remove(&job);
                    }
                }
            }
            handles.retain(|_, handle| !handle.is_finished());
            while attempts.try_join_next().is_some() {}
        }
    }

    async fn report(
        &self,
        session: Session,
        mut to_report: mpsc::UnboundedReceiver<(AttemptId, AttemptEvent)>,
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
