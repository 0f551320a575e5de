//! The shell around the state machine: it answers calls, journals entries and keeps time.

mod admin;
mod clients;
mod datanodes;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use minihdfs_proto::rpc::Router;
use minihdfs_proto::security::{Authority, Identity};
use minihdfs_proto::{Clock, Error, Name, Result, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::audit::Audit;
use crate::journal::Journal;
use crate::state::{Entry, Outcome};
use crate::{NameNode, Settings};

const TICK: Duration = Duration::from_millis(100);
/// A checkpoint is also due when the log has this many entries, or a tenth as many as there are
/// inodes if that is more. It bounds the replay at start, at a constant cost per entry.
const LONG_LOG: u64 = 50_000;
/// Changes are refused while less than this is free, besides the room for a checkpoint. A journal
/// that runs out of space in the middle of a commit cannot go on.
const RESERVED_BYTES: u64 = 16 << 20;
const CHECKPOINT_BYTES_PER_INODE: u64 = 128;

/// A running NameNode.
pub struct Server {
    namenode: Arc<Mutex<NameNode>>,
    journal: Journal,
    authority: Arc<Authority>,
    audit: Audit,
    clock: Clock,
    folder: PathBuf,
    checkpoint_every: Duration,
    has_room: AtomicBool,
    /// Wakes the heartbeat that each node has left waiting.
    doorbells: Mutex<HashMap<Name, Arc<Notify>>>,
    tick_now: Notify,
}

impl Server {
    /// Opens the state in `folder`, which the caller has locked, and returns once it leads.
    pub async fn open(
        folder: &Path,
        authority: Arc<Authority>,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let clock = Clock::start();
        let checkpoint_every = settings.checkpoint_every.0;
        let (journal, namenode) = Journal::open(folder, settings, clock.now()).await?;
        let server = Self {
            namenode,
            journal,
            authority,
            audit: Audit::open(folder)?,
            clock,
            folder: folder.to_owned(),
            checkpoint_every,
            has_room: true.into(),
            doorbells: Mutex::default(),
            tick_now: Notify::new(),
        };
        let term = server.journal.await_leadership().await?;
        let first = server.with(|namenode| namenode.begin_term(term));
        server.journal.commit(first).await?;
        minihdfs_proto::sys::release_memory();
        Ok(Arc::new(server))
    }

    pub fn add_routes(self: &Arc<Self>, router: &mut Router) {
        let server = self.clone();
        router.guard(move |caller| {
            let verdict = server.namenode.lock().state().tables.accounts.revocations.check(caller);
            server.audit.refusal(caller, "connect", verdict)
        });
        clients::add_routes(self, router);
        datanodes::add_routes(self, router);
        admin::add_routes(self, router);
    }

    /// Does the timed work. It returns only when the journal has failed.
    pub async fn run(&self) -> Error {
        tokio::select! {
            error = self.journal.failure() => error,
            never = self.keep_ticking() => never,
            never = self.keep_checkpointing() => never,
        }
    }

    async fn keep_ticking<T>(&self) -> T {
        loop {
            let (entries, is_busy) = self.with(|namenode| (namenode.tick(), namenode.is_busy()));
            // An entry that fails is proposed again at the next tick, if it is still due.
            futures::future::join_all(entries.into_iter().map(|entry| self.commit(entry))).await;
            let pause = if is_busy { Duration::from_millis(1) } else { TICK };
            let _ = tokio::time::timeout(pause, self.tick_now.notified()).await;
        }
    }

    async fn keep_checkpointing<T>(&self) -> T {
        let (mut written_at, mut written) = (Instant::now(), 0);
        loop {
            let (position, inodes) = self.namenode.lock().size();
            self.check_room(inodes);
            // A large namespace is written less often, so that checkpoints stay a small load.
            let interval = self.checkpoint_every * (1 + inodes / 500_000) as u32;
            let is_due =
                position - written >= LONG_LOG.max(inodes / 10) || written_at.elapsed() >= interval;
            if is_due
                && position > written
                && self.has_room.load(Relaxed)
                && self.journal.checkpoint().await.is_ok()
            {
                (written_at, written) = (Instant::now(), position);
                self.with(NameNode::spread_checkpoint);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    fn check_room(&self, inodes: u64) {
        let free = rustix::fs::statvfs(&self.folder)
            .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let has_room = free >= RESERVED_BYTES + inodes * CHECKPOINT_BYTES_PER_INODE;
        if self.has_room.swap(has_room, Relaxed) && !has_room {
            tracing::error!("{}", self.out_of_room());
        }
    }

    fn out_of_room(&self) -> Error {
        let cause = "the NameNode's disk is full; changes go on by themselves once there is room";
        Error::Disk { path: self.folder.display().to_string(), cause: cause.to_owned() }
    }

    /// Steps the state machine, and wakes the nodes that it has orders for.
    fn with<T>(&self, step: impl FnOnce(&mut NameNode) -> T) -> T {
        let mut namenode = self.namenode.lock();
        namenode.set_time(self.clock.now(), Timestamp::now());
        let result = step(&mut namenode);
        for name in namenode.take_nodes_with_orders() {
            self.doorbell(&name).notify_one();
        }
        result
    }

    fn doorbell(&self, node: &Name) -> Arc<Notify> {
        self.doorbells.lock().entry(node.clone()).or_default().clone()
    }

    async fn commit(&self, entry: Entry) -> Outcome {
        let inodes = self.namenode.lock().size().1;
        self.check_room(inodes);
        if !self.has_room.load(Relaxed) {
            return Err(self.out_of_room());
        }
        let outcome = self.journal.commit(entry).await;
        if self.with(|namenode| namenode.is_busy()) {
            self.tick_now.notify_one();
        }
        outcome
    }

    /// Answers a call that changes nothing that is journaled.
    async fn read<T>(
        &self,
        caller: &Identity,
        action: &str,
        query: impl FnOnce(&mut NameNode) -> Result<T>,
    ) -> Result<T> {
        self.journal.confirm_leadership().await?;
        self.audit.refusal(caller, action, self.with(query))
    }
}
