//! The shell around the scheduler: it keeps time, and does a job's work in the file system.

mod calls;
mod lifecycle;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use minihdfs_client::Client;
use minihdfs_proto::security::Authority;
use minihdfs_proto::{Clock, Name, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::time::{Instant, timeout_at};

use super::records::Records;
use super::{Scheduler, Settings};
use crate::protocol::{JobDetails, JobId};

const TICK: Duration = Duration::from_millis(200);

/// A running JobTracker.
pub struct JobTracker {
    scheduler: Mutex<Scheduler>,
    settings: Settings,
    clock: Clock,
    authority: Arc<Authority>,
    /// With the NameNode's own rights.
    client: Client,
    records: Records,
    epoch: u64,
    last_number: AtomicU32,
    /// The jobs from before the start have been taken up again.
    is_ready: AtomicBool,
    /// By submitter and nonce. Whoever repeats a submission waits for the first one's outcome.
    submissions: Mutex<HashMap<(Name, u64), Arc<Submission>>>,
    /// The jobs that have ended, for as long as their records are not saved.
    unsaved: Mutex<BTreeMap<JobId, Arc<JobDetails>>>,
    doorbells: Mutex<HashMap<Name, Arc<Notify>>>,
    progress: Notify,
}

struct Submission {
    at: Instant,
    outcome: OnceCell<Result<JobId>>,
}

impl JobTracker {
    /// `client` must have the credentials of the NameNode beside which this runs.
    pub fn new(client: Client, authority: Arc<Authority>, settings: Settings) -> Arc<Self> {
        let clock = Clock::start();
        Arc::new(Self {
            scheduler: Mutex::new(Scheduler::new(settings.clone(), clock.now())),
            settings,
            clock,
            authority,
            records: Records(client.clone()),
            client,
            epoch: clock.now().0,
            last_number: 0.into(),
            is_ready: false.into(),
            submissions: Mutex::default(),
            unsaved: Mutex::default(),
            doorbells: Mutex::default(),
            progress: Notify::new(),
        })
    }

    /// Takes up the jobs that were running, and does the timed work for ever.
    pub async fn run(self: Arc<Self>) {
        tokio::spawn(self.clone().recover());
        tokio::spawn(self.clone().keep_history_bounded());
        loop {
            self.with(Scheduler::tick);
            tokio::time::sleep(TICK).await;
        }
    }

    /// Steps the scheduler, and acts on its news.
    fn with<T>(self: &Arc<Self>, step: impl FnOnce(&mut Scheduler) -> T) -> T {
        let mut scheduler = self.scheduler.lock();
        scheduler.set_time(self.clock.now());
        let result = step(&mut scheduler);
        let news = scheduler.take_news();
        news.nodes_with_orders.iter().for_each(|node| self.doorbell(node).notify_one());
        news.endings
            .into_iter()
            .for_each(|ending| drop(tokio::spawn(self.clone().conclude(ending))));
        if news.has_progress {
            self.progress.notify_waiters();
        }
        result
    }

    fn doorbell(&self, node: &Name) -> Arc<Notify> {
        self.doorbells.lock().entry(node.clone()).or_default().clone()
    }

    /// Returns when `is_there` holds, or after `wait`.
    async fn await_progress(
        self: &Arc<Self>,
        wait: Duration,
        is_there: impl Fn(&Scheduler) -> bool,
    ) {
        let deadline = Instant::now() + wait;
        loop {
            let progress = self.progress.notified();
            if is_there(&self.scheduler.lock()) || timeout_at(deadline, progress).await.is_err() {
                return;
            }
        }
    }
}
