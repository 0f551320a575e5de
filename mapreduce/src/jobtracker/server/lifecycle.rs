//! A job's way from submission to history, and back into the scheduler after a restart.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use minihdfs_proto::security::Identity;
use minihdfs_proto::{Error, Remedy, Result, Timestamp};
use tokio::time::Instant;

use super::{JobTracker, Submission};
use crate::JobError;
use crate::commit::Staging;
use crate::jobtracker::job::RunningJob;
use crate::jobtracker::records::Running;
use crate::jobtracker::scheduler::Ending;
use crate::properties::Tuning;
use crate::protocol::{
    JobDetails, JobId, JobLaunch, JobSpec, JobState, JobStatus, Program, Submit,
};
use crate::storage::ClusterStorage;

const MAX_RUNNING_JOBS: usize = 1000;
const MAX_FINISHED_JOBS: usize = 1000;
const UPKEEP_EVERY: Duration = Duration::from_secs(600);

impl JobTracker {
    /// Returns once the job's record is on disk. Its tasks start without waiting for that.
    pub(super) async fn submit(
        self: &Arc<Self>,
        submitter: Identity,
        submit: Submit,
    ) -> Result<JobId> {
        self.require_ready()?;
        let submission = self.submission(&submitter, &submit.spec);
        let first_time = async || {
            self.check(&submit)?;
            let id =
                JobId { epoch: self.epoch, number: self.last_number.fetch_add(1, Relaxed) + 1 };
            let output_identity =
                self.in_staging(&submitter, &submit.spec, |staging| Ok(staging.set_up()?)).await?;
            let record =
                Running { submitter, submitted: Timestamp::now(), submit, output_identity };
            self.start(id, &record)?;
            let saved = self.records.save(id, &record).await;
            if let Err(error) = &saved {
                self.with(|scheduler| {
                    scheduler.stop(id, JobState::Failed, Some(error.to_string()))
                });
            }
            saved
                .map(|()| id)
                .map_err(|error| Error::Invalid(format!("the job cannot be recorded: {error}")))
        };
        submission.outcome.get_or_init(first_time).await.clone()
    }

    pub(super) fn require_ready(&self) -> Result<()> {
        let not_ready = || Error::NotReady("the JobTracker is taking up earlier jobs".to_owned());
        self.is_ready.load(Relaxed).then_some(()).ok_or_else(not_ready)
    }

    fn submission(&self, submitter: &Identity, spec: &JobSpec) -> Arc<Submission> {
        let new = || Arc::new(Submission { at: Instant::now(), outcome: Default::default() });
        self.submissions
            .lock()
            .entry((submitter.name.clone(), spec.nonce))
            .or_insert_with(new)
            .clone()
    }

    fn check(&self, Submit { spec, maps }: &Submit) -> Result<()> {
        let (setting, memory) = Tuning::from(&spec.properties)?.memory_needed(spec.reducers);
        let scheduler = self.scheduler.lock();
        let platforms: BTreeSet<_> = scheduler.nodes().map(|node| node.platform.as_str()).collect();
        let largest = scheduler.nodes().max_by_key(|node| node.machine_memory);
        let problem = match &spec.program {
            _ if maps.len() != spec.maps as usize
                || spec.reducers > crate::runner::MAX_REDUCERS =>
            {
                "the job is malformed".to_owned()
            }
            _ if scheduler.jobs().count() >= MAX_RUNNING_JOBS => {
                format!("{MAX_RUNNING_JOBS} jobs are running already; try later")
            }
            _ if let Some(node) = largest.filter(|node| !node.holds(memory)) => format!(
                "{} is {}, but the largest node has {} MB of memory",
                setting.0[0],
                memory >> 20,
                node.machine_memory >> 20
            ),
            Program::Stored { platform, .. } if !platforms.contains(platform.as_str()) => {
                match platforms.first() {
                    Some(wanted) => format!(
                        "the job is built for {platform}, but the nodes are {wanted}; build it with the minihdfs-mapreduce of the cluster's version and `cargo build --release --target {}-unknown-linux-musl`",
                        wanted.split('-').next().unwrap_or_default()
                    ),
                    None => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(problem))
    }

    fn start(
        self: &Arc<Self>,
        id: JobId,
        Running { submitter, submitted, submit, .. }: &Running,
    ) -> Result<()> {
        let credentials = self
            .authority
            .issue(&Identity { lent_for: Some(id.to_string()), ..submitter.clone() })?;
        let launch =
            JobLaunch { id, spec: Arc::new(submit.spec.clone()), credentials, run: rand::random() };
        let tuning = Tuning::from(&submit.spec.properties)?;
        let job =
            RunningJob::new(launch, tuning, submit.maps.clone(), *submitted, self.clock.now());
        self.with(|scheduler| scheduler.submit(job));
        Ok(())
    }

    /// Runs a blocking step on a job's staging folder, with the submitter's rights.
    async fn in_staging<T: Send + 'static>(
        &self,
        submitter: &Identity,
        spec: &JobSpec,
        step: impl FnOnce(Staging) -> Result<T, JobError> + Send + 'static,
    ) -> Result<T> {
        let client = self.client.on_behalf_of(Identity { lent_for: None, ..submitter.clone() });
        let (storage, spec) =
            (ClusterStorage::new(client.with_properties(&spec.properties)?), spec.clone());
        let done = tokio::task::spawn_blocking(move || step(Staging::of(&spec, &storage))).await;
        done.map_err(|stopped| Error::Invalid(stopped.to_string()))?
            .map_err(|error| Error::Invalid(error.to_string()))
    }

    /// Commits or removes a job's output, and moves the job into history.
    pub(super) async fn conclude(self: Arc<Self>, Ending { job: id, winners }: Ending) {
        let Some(launch) = self.scheduler.lock().job(id).map(|job| job.launch.clone()) else {
            return;
        };
        let (submitter, run) = (launch.credentials.identity(), launch.run);
        // A small job can end before its record is saved, and must not leave that behind.
        let submission = self.submission(submitter, &launch.spec);
        let recorded = submission.outcome.get_or_init(async || Ok(id)).await.clone();
        let winners = winners.filter(|_| recorded.is_ok());
        let committed = self.in_staging(submitter, &launch.spec, move |staging| {
            let committed = winners.map_or(Ok(()), |winners| staging.commit(run, &winners));
            staging
                .clean_up()
                .unwrap_or_else(|error| tracing::warn!("{id} leaves files behind: {error}"));
            committed
        });
        let failure = committed.await.and(recorded).err().map(|error| error.to_string());
        let finished = self.with(|scheduler| {
            let details = Arc::new(scheduler.finish(id, failure)?);
            self.unsaved.lock().insert(id, details.clone());
            Some(details)
        });
        if let Some(finished) = finished {
            self.archive(id, &finished).await;
        }
    }

    async fn archive(&self, id: JobId, finished: &JobDetails) {
        // Without its history the job must still not be run again.
        let saved = self.records.save(id, finished).await;
        match self.records.delete::<Running>(id).await.and(saved) {
            Ok(()) => drop(self.unsaved.lock().remove(&id)),
            Err(error) => tracing::warn!("cannot save the history of {id}: {error}"),
        }
    }

    pub(super) async fn finished(&self, id: JobId) -> Result<Arc<JobDetails>> {
        if let Some(finished) = self.unsaved.lock().get(&id) {
            return Ok(finished.clone());
        }
        self.require_ready()?;
        match self.records.load(id).await {
            Err(Error::NotFound(_)) => {
                Err(Error::Invalid(format!("there is no job {id}; see `hdfs job list`")))
            }
            loaded => loaded.map(Arc::new),
        }
    }

    pub(super) async fn recover(self: Arc<Self>) {
        let jobs = loop {
            match self.records.list::<Running>().await {
                Ok(jobs) => break jobs,
                Err(error) => tracing::warn!("cannot list the running jobs: {error}"),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        let resume = async |id| {
            self.resume(id)
                .await
                .unwrap_or_else(|error| tracing::error!("{id} cannot be taken up again: {error}"))
        };
        futures::future::join_all(jobs.into_iter().map(|(id, _)| resume(id))).await;
        self.is_ready.store(true, Relaxed);
    }

    /// Runs a job again from its start, unless it got as far as its end.
    async fn resume(self: &Arc<Self>, id: JobId) -> Result<()> {
        match self.records.load::<JobDetails>(id).await {
            Err(Error::NotFound(_)) => {}
            Err(error) if error.remedy() == Remedy::Retry => return Err(error),
            _ => return self.records.delete::<Running>(id).await,
        }
        let mut record: Running = self.records.load(id).await?;
        let (submitter, spec, identity) =
            (&record.submitter, &record.submit.spec, record.output_identity);
        let _ = self.submission(submitter, spec).outcome.set(Ok(id));
        let restaged = self.in_staging(submitter, spec, move |staging| {
            staging.clean_up()?;
            Ok(if staging.is_committed(identity)? { None } else { Some(staging.set_up()?) })
        });
        let Some(identity) = restaged.await? else {
            let status =
                JobStatus::bare(id, spec, &submitter.name, record.submitted, JobState::Succeeded);
            self.archive(id, &JobDetails::bare(status, spec)).await;
            return Ok(());
        };
        record.output_identity = identity;
        self.records.save(id, &record).await?;
        self.start(id, &record)
    }

    pub(super) async fn keep_history_bounded(self: Arc<Self>) {
        loop {
            self.submissions.lock().retain(|_, submission| submission.at.elapsed() < UPKEEP_EVERY);
            let mut unsaved = std::mem::take(&mut *self.unsaved.lock());
            self.unsaved
                .lock()
                .extend(std::iter::from_fn(|| unsaved.pop_last()).take(MAX_FINISHED_JOBS));
            let jobs = self.records.list::<JobDetails>().await.unwrap_or_default();
            let oldest_kept = Timestamp::now()
                .0
                .saturating_sub_unsigned(self.settings.keep_history_for.0.as_millis() as u64);
            for (newer, (id, file)) in jobs.into_iter().rev().enumerate() {
                if newer >= MAX_FINISHED_JOBS || file.modified.0 < oldest_kept {
                    // What fails now is found again next time.
                    let _ = self.records.delete::<JobDetails>(id).await;
                }
            }
            tokio::time::sleep(UPKEEP_EVERY).await;
        }
    }
}
