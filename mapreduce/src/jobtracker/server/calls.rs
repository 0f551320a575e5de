//! The JobTracker's calls, and who may make them.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use minihdfs_proto::heartbeat::HEARTBEAT;
use minihdfs_proto::rpc::Router;
use minihdfs_proto::security::{Identity, Role};
use minihdfs_proto::{Error, Name, Result, Session};
use tokio::time::{Instant, timeout_at};

use super::{Incumbent, JobTracker};
use crate::jobtracker::Scheduler;
use crate::jobtracker::records::Running;
use crate::protocol::{
    AwaitMapOutputs, Bookmark, InspectJob, JobDetails, JobId, JobState, JobStatus, KillJob,
    ListJobs, MapOutput, PollOrders, RegisterTracker, ReportAttempts, ReportLostOutputs, Submit,
    TrackerOrder, WatchJob,
};
use crate::tasktracker::require_task_of;

const LONGEST_WATCH: Duration = Duration::from_secs(10);

impl JobTracker {
    /// Also makes every call on `router` refuse a job's credentials once the job has ended.
    pub fn add_routes(self: &Arc<Self>, router: &mut Router) {
        let tracker = self.clone();
        router.guard(move |caller| tracker.vouch_for(caller));

        router.unary(self, |tracker, caller, call| tracker.ask(move |it| submit(it, caller, call)));
        router.unary(self, |tracker, caller, call| tracker.ask(move |it| watch(it, caller, call)));
        router.unary(self, |tracker, caller, call| tracker.ask(move |it| kill(it, caller, call)));
        router.unary(self, |tracker, caller, call| tracker.ask(move |it| list(it, caller, call)));
        router
            .unary(self, |tracker, caller, call| tracker.ask(move |it| inspect(it, caller, call)));
        router
            .unary(self, |tracker, caller, call| tracker.ask(move |it| register(it, caller, call)));
        router.unary(self, |tracker, caller, call| {
            tracker.ask(move |it| poll_orders(it, caller, call))
        });
        router.unary(self, |tracker, caller, call| {
            tracker.ask(move |it| report_attempts(it, caller, call))
        });
        router.unary(self, |tracker, caller, call| {
            tracker.ask(move |it| await_map_outputs(it, caller, call))
        });
        router.unary(self, |tracker, caller, call| {
            tracker.ask(move |it| report_lost_outputs(it, caller, call))
        });
    }

    fn vouch_for(&self, caller: &Identity) -> Result<()> {
        // A follower tells a caller nothing but who the members are.
        let Some(work) =
            caller.lent_for.as_ref().filter(|work| work.starts_with("job_") && self.leads())
        else {
            return Ok(());
        };
        let incumbent = self.incumbent()?;
        let is_running =
            |id| incumbent.scheduler.lock().job(id).is_some_and(|job| job.ending.is_none());
        if work.parse().is_ok_and(is_running) {
            return Ok(());
        }
        Err(Error::Denied(format!("these credentials ended with {work}")))
    }
}

impl Incumbent {
    async fn status(self: &Arc<Self>, caller: &Identity, id: JobId) -> Result<JobStatus> {
        let running = self.with(|scheduler| scheduler.status(id));
        let status = match running.or_else(|| self.outcomes.lock().get(&id).cloned()) {
            Some(status) => status,
            None => {
                let status = self.finished(id).await?.status.clone();
                self.outcomes.lock().insert(id, status.clone());
                status
            }
        };
        if may_see(caller, &status.user) {
            Ok(JobStatus { tracking_address: Some(format!("{}/jobs/{id}", self.web)), ..status })
        } else {
            Err(Error::Denied(format!("{id} is {}'s", status.user)))
        }
    }
}

fn may_see(caller: &Identity, owner: &Name) -> bool {
    caller.is_superuser() || caller.role == Role::User && caller.name == *owner
}

async fn submit(incumbent: Arc<Incumbent>, caller: Identity, submit: Submit) -> Result<JobId> {
    match caller.role {
        Role::User | Role::Admin if caller.lent_for.is_none() => {
            incumbent.submit(caller, submit).await
        }
        _ => Err(Error::Denied("only a user may submit a job, not a node or a task".to_owned())),
    }
}

async fn watch(
    incumbent: Arc<Incumbent>,
    caller: Identity,
    WatchJob { job, wait }: WatchJob,
) -> Result<JobStatus> {
    incumbent
        .await_progress(wait.min(LONGEST_WATCH), |scheduler| scheduler.job(job).is_none())
        .await;
    incumbent.status(&caller, job).await
}

async fn kill(incumbent: Arc<Incumbent>, caller: Identity, KillJob(job): KillJob) -> Result<()> {
    // Nobody knows whose such a job is.
    if caller.is_superuser() && incumbent.stuck.lock().remove(&job).is_some() {
        return incumbent.records.delete::<Running>(job).await;
    }
    incumbent.status(&caller, job).await?;
    incumbent.with(|scheduler| scheduler.stop(job, JobState::Killed, None));
    // Until its files are gone, the next JobTracker would go on with it.
    incumbent.await_progress(LONGEST_WATCH, |scheduler| scheduler.job(job).is_none()).await;
    Ok(())
}

async fn list(incumbent: Arc<Incumbent>, caller: Identity, _: ListJobs) -> Result<Vec<JobStatus>> {
    let mut ids: Vec<_> = incumbent.scheduler.lock().jobs().map(|job| job.launch.id).collect();
    ids.extend(incumbent.unsaved.lock().keys());
    ids.extend(incumbent.records.list::<JobDetails>().await?.into_iter().map(|(id, _)| id));
    ids.sort();
    ids.dedup();
    // This leaves out other users' jobs, and those that have expired meanwhile.
    let statuses = stream::iter(ids).map(|id| incumbent.status(&caller, id)).buffered(32);
    Ok(statuses.filter_map(|status| std::future::ready(status.ok())).collect().await)
}

async fn inspect(
    incumbent: Arc<Incumbent>,
    caller: Identity,
    InspectJob(id): InspectJob,
) -> Result<JobDetails> {
    incumbent.status(&caller, id).await?;
    match incumbent.with(|scheduler| scheduler.details(id)) {
        Some(details) => Ok(details),
        None => incumbent.finished(id).await.map(Arc::unwrap_or_clone),
    }
}

async fn register(
    incumbent: Arc<Incumbent>,
    node: Identity,
    call: RegisterTracker,
) -> Result<Session> {
    node.require_datanode()?;
    let session = Session(rand::random());
    incumbent.with(|scheduler| scheduler.register(&node.name, call, session));
    Ok(session)
}

async fn report_attempts(
    incumbent: Arc<Incumbent>,
    node: Identity,
    call: ReportAttempts,
) -> Result<()> {
    node.require_datanode()?;
    incumbent.with(|scheduler| scheduler.report(&node.name, call))
}

async fn report_lost_outputs(
    incumbent: Arc<Incumbent>,
    task: Identity,
    call: ReportLostOutputs,
) -> Result<()> {
    require_task_of(&task, call.reducer.job)?;
    incumbent.with(|scheduler| scheduler.report_lost_outputs(&call));
    Ok(())
}

async fn poll_orders(
    incumbent: Arc<Incumbent>,
    node: Identity,
    poll: PollOrders,
) -> Result<Vec<TrackerOrder>> {
    node.require_datanode()?;
    let (doorbell, due) = (incumbent.doorbell(&node.name), Instant::now() + HEARTBEAT);
    let mut orders = incumbent.with(|scheduler| scheduler.heartbeat(&node.name, poll))?;
    while orders.is_empty() && Instant::now() < due {
        let _ = timeout_at(due, doorbell.notified()).await;
        orders = incumbent.with(|scheduler| scheduler.orders(&node.name, poll))?;
    }
    Ok(orders)
}

async fn await_map_outputs(
    incumbent: Arc<Incumbent>,
    task: Identity,
    call: AwaitMapOutputs,
) -> Result<(Vec<MapOutput>, Bookmark)> {
    require_task_of(&task, call.job)?;
    let from = if call.from.term == incumbent.term { call.from.next } else { 0 };
    let outputs = |scheduler: &Scheduler| {
        scheduler.job(call.job).map_or((Vec::new(), from), |job| job.map_outputs(from))
    };
    incumbent.await_progress(HEARTBEAT, |scheduler| outputs(scheduler).1 > from).await;
    let (outputs, next) = outputs(&incumbent.scheduler.lock());
    Ok((outputs, Bookmark { term: incumbent.term, next }))
}
