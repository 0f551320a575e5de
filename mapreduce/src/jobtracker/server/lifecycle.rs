//! A job's way from submission to history, and back into the scheduler in a later term.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use minihdfs_proto::security::Identity;
use minihdfs_proto::{Error, Result, Timestamp};
use tokio::time::Instant;

use super::{Incumbent, Submission};
use crate::JobError;
use crate::commit::{Stage, Staging};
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
const EARLY_SAVE: Duration = Duration::from_secs(2);
const ENDED_UNRECORDED: &str =
    "it ended just as another NameNode took over, and its output is not there";
const ABORTED_UNRECORDED: &str = "it had failed or been killed when another NameNode took over";

impl Incumbent {
    /// Returns once the job's record is on disk. Its tasks start without waiting for that.
    pub(super) async fn submit(
        self: &Arc<Self>,
        submitter: Identity,
        submit: Submit,
    ) -> Result<JobId> {
        let submission = self.submission(&submitter, &submit.spec);
        let first_time = async || {
            self.check(&submit)?;
            let id =
                JobId { epoch: self.epoch, number: self.last_number.fetch_add(1, Relaxed) + 1 };
            let output_identity =
                self.in_staging(&submitter, &submit.spec, |staging| Ok(staging.set_up()?)).await?;
            let record = Running {
                submitter,
                submitted: Timestamp::now(),
                term: self.term,
                submit,
                output_identity,
            };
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
        Running { submitter, submitted, term, submit, .. }: &Running,
    ) -> Result<()> {
        let credentials = self
            .authority
            .issue(&Identity { lent_for: Some(id.to_string()), ..submitter.clone() })?;
        let launch = JobLaunch { id, spec: Arc::new(submit.spec.clone()), credentials };
        let tuning = Tuning::from(&submit.spec.properties)?;
        let mut job =
            RunningJob::new(launch, tuning, submit.maps.clone(), *submitted, self.clock.now());
        if *term != self.term {
            let age = Duration::from_millis((Timestamp::now().0 - submitted.0).max(0) as u64);
            job = job.resumed(self.term.abs_diff(*term), age, self.settings.silent_after.0);
        }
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
        let submitter = launch.credentials.identity();
        // A small job can end before its record is saved, and must not leave that behind.
        let submission = self.submission(submitter, &launch.spec);
        let recorded = submission.outcome.get_or_init(async || Ok(id)).await.clone();
        let winners = winners.filter(|_| recorded.is_ok());
        // Once its files are gone, the next JobTracker could not tell why it ended.
        if let Some(details) =
            winners.is_none().then(|| self.with(|it| it.last_details(id, None))).flatten()
        {
            let _ = tokio::time::timeout(EARLY_SAVE, self.records.save(id, &details)).await;
        }
        let committed = self.in_staging(submitter, &launch.spec, move |staging| {
            let committed = winners.map_or(Ok(()), |winners| staging.commit(&winners));
            staging
                .clean_up()
                .unwrap_or_else(|error| tracing::warn!("{id} leaves files behind: {error}"));
            committed
        });
        let failure = committed.await.and(recorded).err().map(|error| error.to_string());
        let finished = self.with(|scheduler| {
            let details = Arc::new(scheduler.finish(id, failure)?);
            self.unsaved.lock().insert(id, details.clone());
            *self.ended.lock().entry(details.status.state).or_default() += 1;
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
        if let Some(cause) = self.stuck.lock().get(&id) {
            return Err(Error::NotReady(format!(
                "{id} waits until its record can be read: {cause}"
            )));
        }
        match self.records.load(id).await {
            Err(Error::NotFound(_)) => Err(Error::NoJob(id.to_string())),
            loaded => loaded.map(Arc::new),
        }
    }

    pub(super) async fn recover(self: &Arc<Self>) {
        let jobs = loop {
            match self.records.list::<Running>().await {
                Ok(jobs) => break jobs,
                Err(error) => tracing::warn!("cannot list the running jobs: {error}"),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        let resume = async |id| {
            if let Err(error) = self.resume(id).await {
                tracing::warn!("{id} cannot be taken up yet: {error}");
                self.stuck.lock().insert(id, error);
                self.spawn(self.clone().keep_resuming(id));
            }
        };
        futures::future::join_all(jobs.into_iter().map(|(id, _)| resume(id))).await;
    }

    async fn keep_resuming(self: Arc<Self>, id: JobId) {
        while self.stuck.lock().contains_key(&id) && self.resume(id).await.is_err() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        if self.stuck.lock().remove(&id).is_none() {
            self.with(|scheduler| scheduler.stop(id, JobState::Killed, None));
        }
    }

    /// Goes on with a job, unless it got as far as its end.
    async fn resume(self: &Arc<Self>, id: JobId) -> Result<()> {
        let has_ended = self.records.has::<JobDetails>(id).await?;
        let record: Running = self.records.load(id).await?;
        let (submitter, spec, identity) =
            (&record.submitter, &record.submit.spec, record.output_identity);
        // While the record could not be read, its submitter may have tried again. The two jobs would
        // share one staging folder.
        if *self.submission(submitter, spec).outcome.get_or_init(async || Ok(id)).await != Ok(id) {
            return self.records.delete::<Running>(id).await;
        }
        let stage = self.in_staging(submitter, spec, move |staging| {
            let stage = staging.stage(identity)?;
            if has_ended || matches!(stage, Stage::Committed | Stage::Gone) {
                staging.clean_up()?;
            }
            Ok(stage)
        });
        let (state, failure) = match stage.await? {
            _ if has_ended => return self.records.delete::<Running>(id).await,
            Stage::Draft => return self.start(id, &record),
            Stage::Aborted => {
                self.start(id, &record)?;
                let cause = Some(ABORTED_UNRECORDED.to_owned());
                self.with(|scheduler| scheduler.stop(id, JobState::Failed, cause));
                return Ok(());
            }
            Stage::Committed => (JobState::Succeeded, None),
            Stage::Gone => (JobState::Failed, Some(ENDED_UNRECORDED.to_owned())),
        };
        let status = JobStatus::bare(id, spec, &submitter.name, record.submitted, state);
        self.archive(id, &JobDetails::bare(JobStatus { failure, ..status }, spec)).await;
        Ok(())
    }

    pub(super) async fn keep_history_bounded(self: Arc<Self>) {
        loop {
            let running: BTreeSet<_> =
                self.scheduler.lock().jobs().map(|job| job.launch.spec.nonce).collect();
            self.submissions.lock().retain(|(_, nonce), submission| {
                submission.at.elapsed() < UPKEEP_EVERY || running.contains(nonce)
            });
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
                    self.outcomes.lock().remove(&id);
                }
            }
            tokio::time::sleep(UPKEEP_EVERY).await;
        }
    }
}
