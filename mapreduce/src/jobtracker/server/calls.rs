//! The JobTracker's calls, and who may make them.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use minihdfs_proto::heartbeat::HEARTBEAT;
use minihdfs_proto::rpc::Router;
use minihdfs_proto::security::{Identity, Role};
use minihdfs_proto::{Error, Name, Result, Session};
use tokio::time::{Instant, timeout_at};

use super::JobTracker;
use crate::jobtracker::Scheduler;
use crate::protocol::{
    AwaitMapOutputs, InspectJob, JobDetails, JobId, JobState, JobStatus, KillJob, ListJobs,
    MapOutput, PollOrders, RegisterTracker, ReportAttempts, ReportLostOutputs, Submit,
    TrackerOrder, WatchJob,
};

const LONGEST_WATCH: Duration = Duration::from_secs(10);

impl JobTracker {
    /// Also makes every call on `router` refuse a job's credentials once the job has ended.
    pub fn add_routes(self: &Arc<Self>, router: &mut Router) {
        let tracker = self.clone();
        router.guard(move |caller| tracker.vouch_for(caller));

        router.unary(self, |tracker, caller, submit: Submit| async move {
            match caller.role {
                Role::User | Role::Admin if caller.lent_for.is_none() => {
                    tracker.submit(caller, submit).await
                }
                _ => Err(Error::Denied(
                    "only a user may submit a job, not a node or a task".to_owned(),
                )),
            }
        });
        router.unary(self, watch);
        router.unary(self, kill);
        router.unary(self, list);
        router.unary(self, inspect);
        router.unary(self, |tracker, node, about: RegisterTracker| async move {
            node.require_datanode()?;
            let session = Session(rand::random());
            tracker.with(|scheduler| scheduler.register(&node.name, about, session));
            Ok(session)
        });
        router.unary(self, poll_orders);
        router.unary(self, |tracker, node, report: ReportAttempts| async move {
            node.require_datanode()?;
            tracker.with(|scheduler| scheduler.report(&node.name, report))
        });
        router.unary(self, await_map_outputs);
        router.unary(self, |tracker, task, report: ReportLostOutputs| async move {
            crate::tasktracker::require_task_of(&task, report.reducer.job)?;
            tracker.with(|scheduler| scheduler.report_lost_outputs(&report));
            Ok(())
        });
    }

    fn vouch_for(&self, caller: &Identity) -> Result<()> {
        let Some(work) = &caller.lent_for else { return Ok(()) };
        let is_running = |id| self.scheduler.lock().job(id).is_some_and(|job| job.ending.is_none());
        if work.parse().is_ok_and(is_running) {
            return Ok(());
        }
        Err(Error::Denied(format!("these credentials ended with {work}")))
    }

    async fn status(self: &Arc<Self>, caller: &Identity, id: JobId) -> Result<JobStatus> {
        let status = match self.with(|scheduler| scheduler.status(id)) {
            Some(status) => status,
            None => self.finished(id).await?.status.clone(),
        };
        if may_see(caller, &status.user) {
            Ok(status)
        } else {
            Err(Error::Denied(format!("{id} is {}'s", status.user)))
        }
    }
}

fn may_see(caller: &Identity, owner: &Name) -> bool {
    caller.is_superuser() || caller.role == Role::User && caller.name == *owner
}

async fn watch(
    tracker: Arc<JobTracker>,
    caller: Identity,
    WatchJob { job, wait }: WatchJob,
) -> Result<JobStatus> {
    tracker.await_progress(wait.min(LONGEST_WATCH), |scheduler| scheduler.job(job).is_none()).await;
    tracker.status(&caller, job).await
}

async fn kill(tracker: Arc<JobTracker>, caller: Identity, KillJob(job): KillJob) -> Result<()> {
    tracker.status(&caller, job).await?;
    tracker.with(|scheduler| scheduler.stop(job, JobState::Killed, None));
    Ok(())
}

async fn list(tracker: Arc<JobTracker>, caller: Identity, _: ListJobs) -> Result<Vec<JobStatus>> {
    tracker.require_ready()?;
    let mut ids: Vec<_> = tracker.scheduler.lock().jobs().map(|job| job.launch.id).collect();
    ids.extend(tracker.unsaved.lock().keys());
    ids.extend(tracker.records.list::<JobDetails>().await?.into_iter().map(|(id, _)| id));
    ids.sort();
    ids.dedup();
    // This leaves out other users' jobs, and those that have expired meanwhile.
    let statuses = stream::iter(ids).map(|id| tracker.status(&caller, id)).buffered(32);
    Ok(statuses.filter_map(|status| std::future::ready(status.ok())).collect().await)
}

async fn inspect(
    tracker: Arc<JobTracker>,
    caller: Identity,
    InspectJob(id): InspectJob,
) -> Result<JobDetails> {
    tracker.status(&caller, id).await?;
    match tracker.with(|scheduler| scheduler.details(id)) {
        Some(details) => Ok(details),
        None => tracker.finished(id).await.map(Arc::unwrap_or_clone),
    }
}

async fn poll_orders(
    tracker: Arc<JobTracker>,
    node: Identity,
    poll: PollOrders,
) -> Result<Vec<TrackerOrder>> {
    node.require_datanode()?;
    let (doorbell, due) = (tracker.doorbell(&node.name), Instant::now() + HEARTBEAT);
    let mut orders = tracker.with(|scheduler| scheduler.heartbeat(&node.name, poll))?;
    while orders.is_empty() && Instant::now() < due {
        let _ = timeout_at(due, doorbell.notified()).await;
        orders = tracker.with(|scheduler| scheduler.orders(&node.name, poll))?;
    }
    Ok(orders)
}

async fn await_map_outputs(
    tracker: Arc<JobTracker>,
    task: Identity,
    call: AwaitMapOutputs,
) -> Result<(Vec<MapOutput>, usize)> {
    crate::tasktracker::require_task_of(&task, call.job)?;
    let outputs = |scheduler: &Scheduler| {
        scheduler.job(call.job).map_or((Vec::new(), call.from), |job| job.map_outputs(call.from))
    };
    tracker.await_progress(HEARTBEAT, |scheduler| outputs(scheduler).1 > call.from).await;
    Ok(outputs(&tracker.scheduler.lock()))
}
