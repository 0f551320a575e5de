//! The shell around the scheduler: it keeps time, and does a job's work in the file system.

mod calls;
mod lifecycle;
mod office;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use minihdfs_client::Client;
use minihdfs_proto::security::Authority;
use minihdfs_proto::{Clock, Error, Name, Result};
pub use office::{Census, Host, JobTracker};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::records::Records;
use super::{Scheduler, Settings};
use crate::protocol::{JobDetails, JobId, JobState, JobStatus};

const TICK: Duration = Duration::from_millis(200);

/// The JobTracker of one term.
struct Incumbent {
    term: u64,
    web: String,
    dismissal: CancellationToken,
    scheduler: Mutex<Scheduler>,
    settings: Settings,
    clock: Clock,
    authority: Arc<Authority>,
    /// With the NameNode's own rights.
    client: Client,
    records: Records,
    epoch: u64,
    last_number: AtomicU32,
    /// By submitter and nonce. Whoever repeats a submission waits for the first one's outcome.
    submissions: Mutex<HashMap<(Name, u64), Arc<Submission>>>,
    /// The jobs that have ended, for as long as their records are not saved.
    unsaved: Mutex<BTreeMap<JobId, Arc<JobDetails>>>,
    /// The last statuses of the finished jobs that have been asked about.
    outcomes: Mutex<HashMap<JobId, JobStatus>>,
    /// The jobs of earlier terms whose records cannot be read yet, with the reasons.
    stuck: Mutex<HashMap<JobId, Error>>,
    ended: Mutex<HashMap<JobState, u64>>,
    doorbells: Mutex<HashMap<Name, Arc<Notify>>>,
    progress: Notify,
}

struct Submission {
    at: Instant,
    outcome: OnceCell<Result<JobId>>,
}

impl Incumbent {
    fn new(
        term: u64,
        web: String,
        client: Client,
        authority: Arc<Authority>,
        settings: Settings,
    ) -> Arc<Self> {
        let clock = Clock::start();
        Arc::new(Self {
            term,
            web,
            dismissal: CancellationToken::new(),
            scheduler: Mutex::new(Scheduler::new(settings.clone(), clock.now())),
            settings,
            clock,
            authority,
            records: Records(client.clone()),
            client,
            epoch: clock.now().0,
            last_number: 0.into(),
            stuck: Mutex::default(),
            ended: Mutex::default(),
            outcomes: Mutex::default(),
            submissions: Mutex::default(),
            unsaved: Mutex::default(),
            doorbells: Mutex::default(),
            progress: Notify::new(),
        })
    }

    /// Runs `work` in the background, until the term ends.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.dismissal.clone().run_until_cancelled_owned(work));
    }

    /// Closing the client also stops the steps that are under way on other threads.
    async fn dismiss(&self) {
        self.dismissal.cancel();
        self.client.clone().close().await;
    }

    async fn keep_time(self: &Arc<Self>) {
        self.spawn(self.clone().keep_history_bounded());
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
        news.endings.into_iter().for_each(|ending| self.spawn(self.clone().conclude(ending)));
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
