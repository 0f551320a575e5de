//! What one job has on this node: scratch folders, its program, and processes.

use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use minihdfs_client::Client;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc};

use super::TaskTracker;
use super::process::TaskProcess;
use crate::Result;
use crate::properties::Tuning;
use crate::protocol::{Assignment, AttemptEvent, AttemptId, JobLaunch, Program, Success};
use crate::worker::{Briefing, Startup};

pub type Events = mpsc::UnboundedSender<(AttemptId, AttemptEvent)>;

/// Dropping it ends its idle processes and deletes its files.
pub struct LocalJob {
    pub launch: Arc<JobLaunch>,
    tracker: Arc<TaskTracker>,
    /// Made when the first attempt needs it.
    site: OnceCell<JobSite>,
    /// For maps and for reducers, which keep different things in memory.
    idle: [Mutex<Vec<TaskProcess>>; 2],
}

struct JobSite {
    /// One on each disk that works. Tasks may write only in their `work` subfolders.
    folders: Vec<PathBuf>,
    program: Option<PathBuf>,
}

impl LocalJob {
    pub fn new(tracker: &Arc<TaskTracker>, launch: Arc<JobLaunch>) -> Arc<Self> {
        Arc::new(Self {
            launch,
            tracker: tracker.clone(),
            site: OnceCell::new(),
            idle: Default::default(),
        })
    }

    /// Where its tasks keep spills and map outputs.
    pub fn scratch(&self) -> Vec<PathBuf> {
        self.site
            .get()
            .iter()
            .flat_map(|site| &site.folders)
            .map(|folder| folder.join("work"))
            .collect()
    }

    pub async fn run(self: Arc<Self>, assignment: Assignment, events: Events) {
        let (attempt, mut log) = (assignment.attempt, String::new());
        let tell = |event| drop(events.send((attempt, event)));
        let outcome =
            self.try_run(assignment, &mut log, |done| tell(AttemptEvent::Progress(done))).await;
        tell(AttemptEvent::Ended { outcome: outcome.map_err(|error| format!("{error:#}")), log });
    }

    async fn try_run(
        &self,
        assignment: Assignment,
        log: &mut String,
        on_progress: impl Fn(f32),
    ) -> Result<Success> {
        let kind = assignment.attempt.task.kind;
        let tuning = Tuning::from(&self.launch.spec.properties)?;
        let idle = self.idle[kind as usize].lock().pop();
        let mut process = match idle {
            Some(process) => process,
            None => self.start_process().await?,
        };
        let outcome = process.run(assignment, &tuning, on_progress).await;
        *log = process.take_log();
        // After a failure, nothing is known about the state that the process is in.
        if outcome.is_ok() {
            self.idle[kind as usize].lock().push(process);
        }
        outcome
    }

    async fn start_process(&self) -> Result<TaskProcess> {
        let site = self.site.get_or_try_init(|| self.set_up()).await?;
        let TaskTracker { site: node, settings, namenodes, .. } = &*self.tracker;
        let startup = Startup {
            readable: settings.readable.clone(),
            private: node.private.iter().chain(&node.disks).cloned().collect(),
            writable: self.scratch(),
            program: site.program.clone(),
        };
        let briefing = Briefing {
            launch: self.launch.clone(),
            namenodes: namenodes.addresses().to_vec(),
            node: node.name.clone(),
            scratch: self.scratch(),
        };
        TaskProcess::start(&startup, &briefing).await.context("cannot start a task process")
    }

    async fn set_up(&self) -> Result<JobSite> {
        let name = format!("{}.{:08x}", self.launch.id, rand::random::<u32>());
        let mut site = JobSite { folders: Vec::new(), program: None };
        let mut last_error = None;
        for root in self.tracker.scratch_roots() {
            let folder = root.join(&name);
            match std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder.join("work"))
            {
                Ok(()) => site.folders.push(folder),
                Err(error) => last_error = Some(error),
            }
        }
        ensure!(!site.folders.is_empty(), "no disk has room for scratch files: {last_error:?}");
        if let Program::Stored { path, .. } = &self.launch.spec.program {
            let local = site.folders[0].join("program");
            self.download(path, &local)
                .await
                .with_context(|| format!("cannot fetch the program `{path}'"))?;
            site.program = Some(local);
        }
        Ok(site)
    }

    async fn download(&self, path: &str, local: &Path) -> Result<()> {
        let client = Client::new(self.tracker.namenodes.addresses(), &self.launch.credentials)?;
        let mut file = tokio::fs::File::create(local).await?;
        tokio::io::copy_buf(&mut client.open(path).await?, &mut file).await?;
        client.close().await;
        Ok(file.into_std().await.set_permissions(PermissionsExt::from_mode(0o500))?)
    }
}

impl Drop for JobSite {
    fn drop(&mut self) {
        let folders = std::mem::take(&mut self.folders);
        std::thread::spawn(move || folders.iter().for_each(|folder| remove_folder(folder)));
    }
}

pub fn remove_folder(folder: &Path) {
    // A task that has just been killed may still have added a file.
    for pause_ms in [0, 10, 1000] {
        std::thread::sleep(std::time::Duration::from_millis(pause_ms));
        if std::fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return;
        }
    }
    tracing::warn!("cannot remove {}", folder.display());
}
