//! The task process. It is the node's own executable at first, confines itself, and then becomes the
//! job's program if that is another. It runs one attempt after another of the same job.

pub mod confine;
mod fetch;
pub mod frames;
#[cfg(target_os = "linux")]
mod own_tmp;

use std::any::Any;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Context;
use minihdfs_client::{Client, Member};
use minihdfs_proto::Name;
use minihdfs_proto::rpc::spawn_runtime;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::commit::Staging;
use crate::engine::{Gatherer, run_map, run_reduce};
use crate::output::OutputFormat;
use crate::properties::Tuning;
use crate::protocol::{
    Assignment, AttemptId, JobLaunch, JobSpec, Progress, Step, Success, TaskId, TaskKind,
};
use crate::storage::{ClusterStorage, Storage};
use crate::task::catch_panic;
use crate::{Job, Result, Task};

/// Set in a task process's environment.
pub const TASK_VARIABLE: &str = "MINIHDFS_TASK";
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// The first message, which the node's own executable reads.
#[derive(Serialize, Deserialize)]
pub struct Startup {
    pub readable: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// The job's own entries in the node's cache.
    pub granted: Vec<PathBuf>,
    pub program: Option<PathBuf>,
    pub has_own_tmp: bool,
}

/// The second message. [`Assignment`]s follow.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    pub launch: Arc<JobLaunch>,
    pub namenodes: Vec<Member>,
    pub node: Name,
    pub scratch: Vec<PathBuf>,
    pub side_files: Vec<(String, PathBuf)>,
}

#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    Progress(Progress),
    Ended(Result<Success, String>),
}

/// The engine, compiled for one type of job.
#[derive(Clone, Copy)]
pub(crate) struct Engine {
    pub job_type: &'static str,
    run: fn(&Task, &Assignment, &mut Kept, &mut FetchAll) -> Result<()>,
}

/// Memory that one task leaves for the next.
pub(crate) type Kept = Option<Box<dyn Any>>;
pub(crate) type FetchAll<'a> = dyn FnMut(&Gatherer) -> Result<()> + 'a;

impl Engine {
    pub fn of<J: Job>() -> Self {
        Self { job_type: std::any::type_name::<J>(), run: run::<J> }
    }

    pub fn run(
        &self,
        task: Task,
        assignment: &Assignment,
        kept: &mut Kept,
        fetch_all: &mut FetchAll,
    ) -> Result<Success> {
        catch_panic(|| (self.run)(&task, assignment, kept, fetch_all))?;
        Ok(Success { product: task.product.into_inner(), counters: task.counters.into_inner() })
    }
}

fn run<J: Job>(
    task: &Task,
    assignment: &Assignment,
    kept: &mut Kept,
    fetch_all: &mut FetchAll,
) -> Result<()> {
    let TaskId { kind, index } = task.attempt.task;
    match Step::ALL.get(index as usize).filter(|_| kind == TaskKind::Step) {
        Some(Step::SetUp) => return J::Output::set_up_job(task),
        Some(Step::Abort) => return J::Output::abort_job(task),
        Some(Step::Commit) => {
            assignment
                .winners
                .iter()
                .try_for_each(|&winner| J::Output::commit_task(task, winner))?;
            return J::Output::commit_job(task);
        }
        None => {}
    }
    let outcome = catch_panic(|| {
        J::Output::set_up_task(task)?;
        if kind == TaskKind::Map {
            run_map::<J>(task, &assignment.splits, kept)
        } else {
            run_reduce::<J>(task, fetch_all)
        }
    });
    outcome.inspect_err(|_| {
        J::Output::abort_task(task)
            .unwrap_or_else(|error| eprintln!("the task's abort failed too: {error:#}"))
    })
}

/// What all of a job's tasks in one process have in common.
pub(crate) struct Workplace {
    pub spec: Arc<JobSpec>,
    pub storage: Arc<dyn Storage>,
    pub scratch: Vec<PathBuf>,
    pub side_files: Vec<(String, PathBuf)>,
}

impl Workplace {
    pub fn task(&self, attempt: AttemptId, progress: Arc<Mutex<Progress>>) -> Result<Task> {
        Ok(Task {
            attempt,
            started: Instant::now(),
            spec: self.spec.clone(),
            tuning: Tuning::from(&self.spec.properties)?,
            storage: self.storage.clone(),
            output_prefix: Staging::of(&self.spec, &*self.storage).prefix(attempt),
            scratch: self.scratch.clone(),
            side_files: self.side_files.clone(),
            folder: Mutex::default(),
            product: Mutex::default(),
            split: Mutex::default(),
            counters: Mutex::default(),
            progress,
        })
    }
}

/// The types of job that a program can run.
///
/// ```no_run
/// # use minihdfs_mapreduce::{Jobs, jobs::WordCount};
/// Jobs::default().with::<WordCount>().serve();
/// // Only the process that the user started gets here.
/// ```
#[derive(Default)]
pub struct Jobs(Vec<Engine>);

impl Jobs {
    /// Adds a type of job that this executable can run.
    pub fn with<J: Job>(mut self) -> Self {
        self.0.push(Engine::of::<J>());
        self
    }

    /// If a TaskTracker started this process, runs tasks and never returns. Call it first in `main`:
    /// whatever comes before runs in every task process too.
    pub fn serve(self) {
        let Some(stage) = std::env::var_os(TASK_VARIABLE) else { return };
        if stage == "probe" {
            std::process::exit(i32::from(!confine::try_own_tmp()));
        }
        let Err(error) = self.work(stage == "confine");
        eprintln!("{error:#}");
        std::process::exit(1);
    }

    fn work(&self, is_unconfined: bool) -> Result<std::convert::Infallible> {
        let mut socket = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        if is_unconfined {
            let startup: Startup = frames::read(&mut socket)?;
            confine::this_process(&startup)?;
            if let Some(program) = startup.program {
                let error =
                    std::process::Command::new(program).env(TASK_VARIABLE, "confined").exec();
                return Err(error).context("cannot run the job's program on this node");
            }
        }
        // What the job's code starts must not read the tracker's messages.
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        let briefing: Briefing = frames::read(&mut socket)?;
        let JobLaunch { spec, credentials, .. } = &*briefing.launch;
        let engine = self.0.iter().find(|engine| engine.job_type == spec.job_type);
        let engine = engine.with_context(|| {
            format!("the program has not registered {} with `Jobs::with`", spec.job_type)
        })?;

        let client = {
            let runtime = spawn_runtime("client")?;
            let _entered = runtime.enter();
            Client::new(&briefing.namenodes, credentials)?
                .with_properties(&spec.properties)?
                .near(briefing.node.clone())
        };
        let storage = Arc::new(ClusterStorage::new(client.clone()));
        let workplace = Workplace {
            spec: spec.clone(),
            storage,
            scratch: briefing.scratch.clone(),
            side_files: briefing.side_files.clone(),
        };
        let assignments = listen(socket.try_clone()?);
        let (socket, progress) = (Arc::new(Mutex::new(socket)), Arc::default());
        tell_progress(socket.clone(), Arc::clone(&progress));

        let mut kept = None;
        loop {
            let assignment = assignments.recv()?;
            let task = workplace.task(assignment.attempt, progress.clone())?;
            if !briefing.side_files.is_empty() {
                std::env::set_current_dir(task.folder()?)?;
            }
            let outcome = engine.run(task, &assignment, &mut kept, &mut |gatherer| {
                fetch::all(&client, &briefing.node, gatherer)
            });
            std::io::stdout().flush()?;
            let mut socket = socket.lock();
            let last = [
                FromWorker::Progress(std::mem::take(&mut *progress.lock())),
                FromWorker::Ended(outcome.map_err(|error| format!("{error:#}"))),
            ];
            socket.write_all(&last.map(|message| frames::encode(&message)).concat())?;
        }
    }
}

/// Passes on the tracker's messages. If the tracker dies, so does this process with all that it started.
fn listen(mut socket: File) -> mpsc::Receiver<Assignment> {
    let (sender, assignments) = mpsc::channel();
    std::thread::spawn(move || {
        while frames::read(&mut socket).is_ok_and(|assignment| sender.send(assignment).is_ok()) {}
        let _ = rustix::process::kill_current_process_group(rustix::process::Signal::KILL);
    });
    assignments
}

fn tell_progress(socket: Arc<Mutex<File>>, progress: Arc<Mutex<Progress>>) {
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(PROGRESS_EVERY);
            let mut socket = socket.lock();
            let progress = progress.lock().clone();
            if progress.steps > 0
                && socket.write_all(&frames::encode(&FromWorker::Progress(progress))).is_err()
            {
                return;
            }
        }
    });
}
