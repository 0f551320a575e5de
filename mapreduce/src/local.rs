//! Running a job on threads of this process: the same tasks and the same commit, without trackers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use minihdfs_proto::Timestamp;
use parking_lot::{Condvar, Mutex};

use crate::JobError;
use crate::commit::Staging;
use crate::engine::Gatherer;
use crate::input::Split;
use crate::protocol::{AttemptId, JobId, JobState, JobStatus, Submit, TaskId, TaskKind};
use crate::storage::LocalStorage;
use crate::tasktracker::open_output;
use crate::worker::{Engine, Workplace};

pub struct LocalRun {
    status: Mutex<JobStatus>,
    has_ended: Condvar,
    /// Why no more tasks are started. Running ones are left to finish.
    stopped: Mutex<Option<(JobState, Option<String>)>>,
    started: Instant,
}

impl LocalRun {
    pub fn start(engine: Engine, Submit { spec, maps }: Submit) -> Result<Arc<Self>, JobError> {
        let now = Timestamp::now();
        let id = JobId { epoch: now.0.unsigned_abs(), number: 1 };
        let mut status = JobStatus::bare(id, &spec, &"local".into(), now, JobState::Running);
        (status.maps.total, status.reduces.total) = (spec.maps, spec.reducers);
        let run = Arc::new(Self {
            status: Mutex::new(status),
            has_ended: Condvar::new(),
            stopped: Mutex::default(),
            started: Instant::now(),
        });

        let scratch = tempfile::Builder::new().prefix("minihdfs-job-").tempdir()?;
        Staging::of(&spec, &LocalStorage).set_up()?;
        let workplace = Workplace {
            spec: Arc::new(spec),
            run: 0,
            storage: Arc::new(LocalStorage),
            scratch: vec![scratch.path().to_owned()],
        };
        let running = run.clone();
        std::thread::Builder::new().name("job".to_owned()).spawn(move || {
            running.run(engine, &workplace, &maps);
            drop(scratch);
            running.end();
        })?;
        Ok(run)
    }

    fn run(&self, engine: Engine, workplace: &Workplace, maps: &[Vec<Split>]) {
        let mut files = self.run_phase(engine, workplace, TaskKind::Map, maps);
        files.extend(self.run_phase(
            engine,
            workplace,
            TaskKind::Reduce,
            &vec![Vec::new(); workplace.spec.reducers as usize],
        ));
        let staging = Staging::of(&workplace.spec, &LocalStorage);
        let mut stopped = self.stopped.lock();
        let committed = if stopped.is_none() { staging.commit(0, &files) } else { Ok(()) };
        stopped.get_or_insert(match committed.and(staging.clean_up().map_err(JobError::from)) {
            Ok(()) => (JobState::Succeeded, None),
            Err(error) => (JobState::Failed, Some(error.to_string())),
        });
    }

    /// Returns the files that each task wrote.
    fn run_phase(
        &self,
        engine: Engine,
        workplace: &Workplace,
        kind: TaskKind,
        tasks: &[Vec<Split>],
    ) -> Vec<(AttemptId, Vec<String>)> {
        let job = self.status.lock().id;
        let attempt = |kind, index| AttemptId { job, task: TaskId { kind, index }, number: 0 };
        let (next, files) = (AtomicU32::new(0), Mutex::new(Vec::new()));
        let work = || {
            let mut kept = None;
            while let index = next.fetch_add(1, Relaxed)
                && let Some(splits) =
                    tasks.get(index as usize).filter(|_| self.stopped.lock().is_none())
            {
                let mut gather = |gatherer: &Gatherer| {
                    (0..workplace.spec.maps).try_for_each(|map| {
                        let output = open_output(
                            &workplace.scratch,
                            attempt(TaskKind::Map, map),
                            workplace.spec.reducers,
                        )?;
                        gatherer.add_file(output.run(index)?)
                    })
                };
                let id = attempt(kind, index);
                match workplace
                    .task(id, Arc::default())
                    .and_then(|task| engine.run(task, splits, &mut kept, &mut gather))
                {
                    Ok(success) => {
                        self.count_finished(kind, &success.counters);
                        files.lock().push((id, success.product.files));
                    }
                    Err(error) => self.stop(
                        JobState::Failed,
                        Some(format!("task {} failed: {error:#}", id.task)),
                    ),
                }
            }
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(tasks.len());
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        files.into_inner()
    }

    fn count_finished(&self, kind: TaskKind, counters: &crate::Counters) {
        let status = &mut *self.status.lock();
        status.counters.add_all(counters, 1);
        status.counters.add(["TOTAL_LAUNCHED_MAPS", "TOTAL_LAUNCHED_REDUCES"][kind as usize], 1);
        let phase = if kind == TaskKind::Map { &mut status.maps } else { &mut status.reduces };
        phase.finished += 1;
        phase.done = phase.finished as f32 / phase.total as f32;
        phase.finished_after = (phase.finished == phase.total).then(|| self.started.elapsed());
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
