//! Following a job that has been submitted.

use std::sync::Arc;
use std::time::Duration;

use minihdfs_client::Client;
use minihdfs_proto::rpc::Call;
use minihdfs_proto::{Error, Remedy};

use crate::JobError;
use crate::local::LocalRun;
use crate::protocol::{JobId, JobState, JobStatus, KillJob, WatchJob};

/// A submitted job. Dropping the handle leaves the job running.
#[derive(Clone)]
pub struct JobHandle(pub(crate) Handle);

#[derive(Clone)]
pub(crate) enum Handle {
    Cluster(Client, JobId),
    Local(Arc<LocalRun>),
}

impl JobHandle {
    /// What `hdfs job` calls it.
    pub fn id(&self) -> JobId {
        match &self.0 {
            Handle::Cluster(_, id) => *id,
            Handle::Local(run) => run.watch(Duration::ZERO).id,
        }
    }

    /// Its state, progress and counters.
    pub fn status(&self) -> Result<JobStatus, JobError> {
        self.watch(Duration::ZERO)
    }

    /// The address of its web page. A local job has none.
    pub fn tracking_address(&self) -> Result<Option<String>, JobError> {
        Ok(self.status()?.tracking_address)
    }

    /// Its status when it has ended, or after `wait`.
    pub fn watch(&self, wait: Duration) -> Result<JobStatus, JobError> {
        match &self.0 {
            Handle::Cluster(client, job) => Ok(call(client, &WatchJob { job: *job, wait })?),
            Handle::Local(run) => Ok(run.watch(wait)),
        }
    }

    /// Waits for its end, however long the cluster is out of reach meanwhile.
    pub fn wait(&self) -> Result<JobStatus, JobError> {
        self.follow(Duration::from_secs(10), |_| {})
    }

    /// Like [`wait`](Self::wait), and shows each status on the way, or the reason that there is none.
    pub fn follow(
        &self,
        every: Duration,
        mut show: impl FnMut(Result<&JobStatus, &Error>),
    ) -> Result<JobStatus, JobError> {
        loop {
            match self.watch(every) {
                Ok(status) if status.state == JobState::Running => show(Ok(&status)),
                Err(JobError::Cluster(error)) if error.remedy() == Remedy::Retry => {
                    show(Err(&error))
                }
                ended => return ended,
            }
        }
    }

    /// Stops it and removes what it has written, unless it has succeeded already.
    pub fn kill(&self) -> Result<(), JobError> {
        match &self.0 {
            Handle::Cluster(client, job) => call(client, &KillJob(*job))?,
            Handle::Local(run) => run.stop(JobState::Killed, None),
        }
        Ok(())
    }
}

pub(crate) fn call<C: Call>(client: &Client, call: &C) -> Result<C::Reply, Error> {
    client.namenodes().endpoint().runtime().block_on(client.namenodes().call(call))
}
