//! The task process. It is the node's own executable at first, confines itself, and then becomes the
//! job's program if that is another. It runs one attempt after another of the same job.

pub mod confine;
mod fetch;
pub mod frames;
#[cfg(target_os = "linux")]
mod own_tmp;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context;
pub use frames::{Briefing, FromWorker, Startup};
use minihdfs_client::Client;
use minihdfs_proto::rpc::spawn_runtime;
use parking_lot::Mutex;

use crate::engine::{JobType, Workplace};
use crate::protocol::{Assignment, JobLaunch, Progress};
use crate::storage::ClusterStorage;
use crate::{Job, Result};

/// Set in a task process's environment.
pub const TASK_VARIABLE: &str = "MINIHDFS_TASK";
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// The types of job that a program can run.
///
/// ```
/// # use minihdfs_mapreduce::{Jobs, jobs::WordCount};
/// Jobs::default().with::<WordCount>().serve();
/// // Only the process that the user started gets here.
/// ```
#[derive(Default)]
pub struct Jobs(Vec<JobType>);

impl Jobs {
    /// Adds a type of job that this executable can run.
    pub fn with<J: Job>(mut self) -> Self {
        self.0.push(JobType::of::<J>());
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
        let job_type = self.0.iter().find(|known| known.name == spec.job_type);
        let job_type = job_type.with_context(|| {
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
            let outcome = job_type.run(task, &assignment, &mut kept, &mut |gatherer| {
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
