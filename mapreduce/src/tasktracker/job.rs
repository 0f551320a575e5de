//! What one job has on this node: scratch folders, its program, and processes.

use std::collections::BTreeMap;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc};

use super::TaskTracker;
use super::cache::Cached;
use super::process::TaskProcess;
use crate::Result;
use crate::properties::Tuning;
use crate::protocol::{
    Assignment, AttemptEvent, AttemptId, HeldAttempt, JobLaunch, Program, SideFile, Success,
};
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
    /// The attempts that are running or have succeeded, for a JobTracker that does not know them.
    ledger: Mutex<BTreeMap<AttemptId, Entry>>,
}

struct Entry {
    started: Instant,
    success: Option<(Duration, Success)>,
}

struct JobSite {
    /// One on each disk that works.
    folders: Vec<PathBuf>,
    program: Option<Cached>,
    side_files: Vec<(String, Cached)>,
}

impl LocalJob {
    pub fn new(tracker: &Arc<TaskTracker>, launch: Arc<JobLaunch>) -> Arc<Self> {
        Arc::new(Self {
            launch,
            tracker: tracker.clone(),
            site: OnceCell::new(),
            idle: Default::default(),
            ledger: Mutex::default(),
        })
    }

    /// Where its tasks keep spills and map outputs.
    pub fn scratch(&self) -> Vec<PathBuf> {
        self.site.get().map(|site| site.folders.clone()).unwrap_or_default()
    }

    pub fn attempts(&self) -> Vec<HeldAttempt> {
        let held = |(&attempt, Entry { started, success }): (&AttemptId, &Entry)| HeldAttempt {
            attempt,
            age: started.elapsed(),
            success: success.clone(),
        };
        self.ledger.lock().iter().map(held).collect()
    }

    pub fn running(&self) -> usize {
        self.ledger.lock().values().filter(|entry| entry.success.is_none()).count()
    }

    pub fn forget(&self, attempt: AttemptId) {
        self.ledger.lock().remove(&attempt);
    }

    /// The attempt is in the ledger from this call on, though it runs only when awaited.
    pub fn run(
        self: Arc<Self>,
        assignment: Assignment,
        events: Events,
    ) -> impl Future<Output = ()> {
        let (attempt, started) = (assignment.attempt, Instant::now());
        self.ledger.lock().insert(attempt, Entry { started, success: None });
        async move {
            let tell = |event| drop(events.send((attempt, event)));
            let outcome = self.try_run(assignment, tell).await;
            match &outcome {
                Ok(success) => {
                    let success = Some((started.elapsed(), success.clone()));
                    self.ledger.lock().insert(attempt, Entry { started, success });
                }
                Err(_) => self.forget(attempt),
            }
            tell(AttemptEvent::Ended(outcome.map_err(|error| format!("{error:#}"))));
        }
    }

    async fn try_run(
        &self,
        assignment: Assignment,
        tell: impl Fn(AttemptEvent),
    ) -> Result<Success> {
        let kind = assignment.attempt.task.kind;
        let tuning = Tuning::from(&self.launch.spec.properties)?;
        let idle = self.idle[kind.slot()].lock().pop();
        let mut process = match idle {
            Some(process) => process,
            None => self.start_process().await?,
        };
        let outcome = process.run(assignment, &tuning, tell).await;
        // After a failure, nothing is known about the state that the process is in.
        if outcome.is_ok() {
            self.idle[kind.slot()].lock().push(process);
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
            granted: site
                .program
                .iter()
                .chain(site.side_files.iter().map(|(_, file)| file))
                .map(Cached::path)
                .collect(),
            program: site.program.as_ref().map(Cached::path),
            has_own_tmp: super::process::can_have_own_tmp().await,
        };
        let briefing = Briefing {
            launch: self.launch.clone(),
            namenodes: namenodes.known(),
            node: node.name.clone(),
            scratch: self.scratch(),
            side_files: site
                .side_files
                .iter()
                .map(|(name, file)| (name.clone(), file.path()))
                .collect(),
        };
        TaskProcess::start(&startup, &briefing).await.context("cannot start a task process")
    }

    async fn set_up(&self) -> Result<JobSite> {
        let name = format!("{}.{:08x}", self.launch.id, rand::random::<u32>());
        let mut site = JobSite { folders: Vec::new(), program: None, side_files: Vec::new() };
        let mut last_error = None;
        for root in self.tracker.scratch_roots() {
            let folder = root.join(&name);
            match std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder) {
                Ok(()) => site.folders.push(folder),
                Err(error) => last_error = Some(error),
            }
        }
        ensure!(!site.folders.is_empty(), "no disk has room for scratch files: {last_error:?}");
        let (namenodes, credentials) = (&self.tracker.namenodes.known(), &self.launch.credentials);
        let fetch = |resource| self.tracker.cache.get(resource, namenodes, credentials);
        if let Program::Stored { executable, .. } = &self.launch.spec.program {
            site.program = Some(fetch(executable).await.context("cannot fetch the job's program")?);
        }
        for SideFile { name, resource } in &self.launch.spec.side_files {
            site.side_files.push((
                name.clone(),
                fetch(resource)
                    .await
                    .with_context(|| format!("cannot install the side file {name}"))?,
            ));
        }
        Ok(site)
    }
}

impl Drop for JobSite {
    fn drop(&mut self) {
        let folders = std::mem::take(&mut self.folders);
        std::thread::spawn(move || folders.iter().for_each(|folder| remove_folder(folder)));
    }
}

/// A task or an archive may have made folders that even their owner cannot empty.
fn unlock(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        let _ = std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}

pub fn remove_folder(folder: &Path) {
    // A task that has just been killed may still have added a file.
    for pause_ms in [0, 10, 1000] {
        std::thread::sleep(std::time::Duration::from_millis(pause_ms));
        if std::fs::remove_dir_all(folder).is_ok() || !folder.exists() {
            return;
        }
        unlock(folder);
    }
    tracing::warn!("cannot remove {}", folder.display());
}
