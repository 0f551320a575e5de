//! Running a job on threads of this process: the same tasks and the same commit, without trackers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use minihdfs_proto::Timestamp;
use parking_lot::{Condvar, Mutex};

use crate::commit::Staging;
use crate::engine::Gatherer;
use crate::engine::{JobType, Kept, Workplace};
use crate::input::Split;
use crate::protocol::{
    Assignment, AttemptId, JobId, JobState, JobStatus, SideFile, Step, Submit, Success, TaskId,
    TaskKind,
};
use crate::storage::LocalStorage;
use crate::tasktracker::{open_output, remove_folder};
use crate::{JobError, resources};

pub struct LocalRun {
    status: Mutex<JobStatus>,
    has_ended: Condvar,
    /// Why no more tasks are started. Running ones are left to finish.
    stopped: Mutex<Option<(JobState, Option<String>)>>,
    started: Instant,
}

impl LocalRun {
    pub fn start(job_type: JobType, Submit { spec, maps }: Submit) -> Result<Arc<Self>, JobError> {
        let now = Timestamp::now();
        let id = JobId { epoch: now.0.unsigned_abs(), number: 1 };
        let status = JobStatus::bare(id, &spec, &"local".into(), now, JobState::Running);
        let run = Arc::new(Self {
            status: Mutex::new(status),
            has_ended: Condvar::new(),
            stopped: Mutex::default(),
            started: Instant::now(),
        });

        let scratch = tempfile::Builder::new().prefix("minihdfs-job-").tempdir()?;
        let mut side_files = Vec::new();
        for (number, SideFile { name, resource }) in spec.side_files.iter().enumerate() {
            let installed = scratch.path().join(number.to_string());
            resources::install(resource.path.as_ref(), resource.archive, &installed)?;
            side_files.push((name.clone(), installed));
        }
        Staging::of(&spec, &LocalStorage).set_up()?;
        let (spec, storage) = (Arc::new(spec), Arc::new(LocalStorage));
        let workplace =
            Workplace { spec, storage, scratch: vec![scratch.path().to_owned()], side_files };
        let running = run.clone();
        std::thread::Builder::new().name("job".to_owned()).spawn(move || {
            running.run(job_type, &workplace, maps);
            remove_folder(&scratch.keep());
            running.end();
        })?;
        Ok(run)
    }

    fn run(&self, job_type: JobType, workplace: &Workplace, maps: Vec<Vec<Split>>) {
        let job = self.status.lock().id;
        let assign = |task, splits| Assignment {
            attempt: AttemptId { job, task, number: 0 },
            splits: Arc::new(splits),
            winners: Vec::new(),
        };
        let run_step = |step: Step, winners| {
            if workplace.spec.has_steps {
                self.run_task(
                    job_type,
                    workplace,
                    &Assignment { winners, ..assign(step.task(), Vec::new()) },
                    &mut None,
                );
            }
        };
        let maps = (0..)
            .zip(maps)
            .map(|(index, splits)| assign(TaskId { kind: TaskKind::Map, index }, splits));
        let reduces = (0..workplace.spec.reducers)
            .map(|index| assign(TaskId { kind: TaskKind::Reduce, index }, Vec::new()));
        run_step(Step::SetUp, Vec::new());
        let files = [
            self.run_phase(job_type, workplace, maps),
            self.run_phase(job_type, workplace, reduces),
        ]
        .concat();
        if self.stopped.lock().is_none() {
            run_step(Step::Commit, files.iter().map(|(winner, _)| *winner).collect());
        }
        if self.stopped.lock().is_some() {
            run_step(Step::Abort, Vec::new());
        }
        let staging = Staging::of(&workplace.spec, &LocalStorage);
        let mut stopped = self.stopped.lock();
        let committed = if stopped.is_none() { staging.commit(&files) } else { Ok(()) };
        stopped.get_or_insert(match committed.and(staging.clean_up().map_err(JobError::from)) {
            Ok(()) => (JobState::Succeeded, None),
            Err(error) => (JobState::Failed, Some(error.to_string())),
        });
    }

    /// Returns the files that each task wrote.
    fn run_phase(
        &self,
        job_type: JobType,
        workplace: &Workplace,
        tasks: impl Iterator<Item = Assignment> + Send,
    ) -> Vec<(AttemptId, Vec<String>)> {
        let (tasks, files) = (Mutex::new(tasks), Mutex::new(Vec::new()));
        let next = || tasks.lock().next().filter(|_| self.stopped.lock().is_none());
        let work = || {
            let mut kept = None;
            while let Some(assignment) = next() {
                let written = self.run_task(job_type, workplace, &assignment, &mut kept);
                files.lock().push((assignment.attempt, written));
            }
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        files.into_inner()
    }

    /// Returns the files that it wrote. If it fails, so does the job.
    fn run_task(
        &self,
        job_type: JobType,
        workplace: &Workplace,
        assignment: &Assignment,
        kept: &mut Kept,
    ) -> Vec<String> {
        let id = assignment.attempt;
        let mut gather = |gatherer: &Gatherer| {
            (0..workplace.spec.maps).try_for_each(|index| {
                let map = AttemptId { task: TaskId { kind: TaskKind::Map, index }, ..id };
                gatherer.add_file(
                    open_output(&workplace.scratch, map, workplace.spec.reducers)?
                        .run(id.task.index)?,
                )
            })
        };
        match workplace
            .task(id, Arc::default())
            .and_then(|task| job_type.run(task, assignment, kept, &mut gather))
        {
            Ok(success) => self.count_finished(id.task.kind, success),
            Err(error) => {
                self.stop(JobState::Failed, Some(format!("task {} failed: {error:#}", id.task)));
                Vec::new()
            }
        }
    }

    fn count_finished(
        &self,
        kind: TaskKind,
        Success { product, counters }: Success,
    ) -> Vec<String> {
        let status = &mut *self.status.lock();
        status.counters.add_all(&counters, 1);
        status.skipped.extend(product.skipped);
        let (phase, launched) = match kind {
            TaskKind::Map => (&mut status.maps, "TOTAL_LAUNCHED_MAPS"),
            TaskKind::Reduce => (&mut status.reduces, "TOTAL_LAUNCHED_REDUCES"),
            TaskKind::Step => return product.files,
        };
        status.counters.add(launched, 1);
        phase.finished += 1;
        phase.done = phase.finished as f32 / phase.total as f32;
        phase.finished_after = (phase.finished == phase.total).then(|| self.started.elapsed());
        product.files
    }

    pub fn stop(&self, state: JobState, failure: Option<String>) {
        self.stopped.lock().get_or_insert((state, failure));
    }

    fn end(&self) {
        let status = &mut *self.status.lock();
        (status.state, status.failure) =
            self.stopped.lock().clone().unwrap_or((JobState::Failed, None));
        status.elapsed = self.started.elapsed();
        self.has_ended.notify_all();
    }

    pub fn watch(&self, wait: Duration) -> JobStatus {
        let mut status = self.status.lock();
        self.has_ended.wait_while_for(
            &mut status,
            |status| status.state == JobState::Running,
            wait,
        );
        status.clone()
    }
}
