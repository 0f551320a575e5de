//! The shell around the state machine: it answers calls, journals entries and keeps time.

mod admin;
mod audit;
mod clients;
mod datanodes;
mod group;
mod invitations;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use audit::Audit;
use minihdfs_proto::group::Member;
use minihdfs_proto::rpc::{Endpoint, NameNodes, Router};
use minihdfs_proto::security::{Authority, Credentials, Identity, Principal, Role};
use minihdfs_proto::{Clock, Error, Name, Result, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::journal::Journal;
use crate::state::{Entry, Outcome};
use crate::{NameNode, Settings};

const TICK: Duration = Duration::from_millis(100);
/// A checkpoint is also due when the log has this many entries, or one for each kilobyte of the
/// checkpoint if that is more. It bounds the replay at start, at a constant cost per entry.
const LONG_LOG: u64 = 50_000;
/// Changes are refused while less than this is free, besides the room for a checkpoint. A journal
/// that runs out of space in the middle of a commit cannot go on.
const RESERVED_BYTES: u64 = 16 << 20;

/// Where a NameNode runs.
pub struct Site {
    /// The caller has locked it.
    pub folder: PathBuf,
    pub me: Member,
    /// The NameNodes that it has been told of.
    pub known: Vec<Member>,
    /// The one that its routes will be served on.
    pub endpoint: Endpoint,
}

/// A running NameNode.
pub struct Server {
    namenode: Arc<Mutex<NameNode>>,
    journal: Arc<Journal>,
    me: Member,
    leadership: watch::Sender<Option<u64>>,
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
    pub async fn open(
        site: Site,
        authority: Arc<Authority>,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let clock = Clock::start();
        let checkpoint_every = settings.checkpoint_every.0;
        let (journal, namenode) = Journal::open(&site, settings, clock.now()).await?;
        Ok(Arc::new(Self {
            namenode,
            journal: Arc::new(journal),
            me: site.me,
            leadership: watch::Sender::new(None),
            authority,
            audit: Audit::open(&site.folder)?,
            clock,
            folder: site.folder,
            checkpoint_every,
            has_room: true.into(),
            doorbells: Mutex::default(),
            tick_now: Notify::new(),
        }))
    }

    /// The term in which this NameNode leads, whenever it does.
    pub fn leadership(&self) -> watch::Receiver<Option<u64>> {
        self.leadership.subscribe()
    }

    pub fn journal_position(&self) -> u64 {
        self.namenode.lock().position()
    }

    /// For a planned stop: if this NameNode leads, another takes over.
    pub async fn hand_over(&self) {
        self.journal.hand_over().await;
    }

    pub fn add_routes(self: &Arc<Self>, router: &mut Router) {
        let server = self.clone();
        router.guard(move |caller| {
            let verdict = server.namenode.lock().state().tables.accounts.revocations.check(caller);
            server.audit.refusal(caller, "connect", verdict)
        });
        router.accept_block_tokens(self.authority.signer());
        clients::add_routes(self, router);
        datanodes::add_routes(self, router);
        admin::add_routes(self, router);
        group::add_routes(self, router);
        invitations::add_routes(self, router);
        self.journal.add_routes(router);
    }

    /// Does the timed work. It returns only when the journal has failed, or the group has shut it out.
    pub async fn run(&self, namenodes: &NameNodes) -> Error {
        tokio::select! {
            error = self.keep_membership(namenodes) => error,
            never = self.keep_leading() => never,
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
            self.check_room();
            let (position, bytes) = self.with(|it| (it.position(), it.checkpoint_bytes()));
            // A large namespace is written less often, so that checkpoints stay a small load.
            let interval = self.checkpoint_every * (1 + (bytes >> 26)) as u32;
            let is_due = position.saturating_sub(written) >= LONG_LOG.max(bytes / 1000)
                || written_at.elapsed() >= interval;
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

    fn check_room(&self) {
        let free = rustix::fs::statvfs(&self.folder)
            .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let has_room = free >= RESERVED_BYTES + self.namenode.lock().checkpoint_bytes();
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
        self.check_room();
        if !self.has_room.load(Relaxed) {
            return Err(self.out_of_room());
        }
        let mut leadership = self.leadership();
        leadership.borrow_and_update().ok_or(Error::NotLeader)?;
        // Without a majority, Raft would keep the caller waiting for ever.
        let outcome = tokio::select! {
            biased;
            outcome = self.journal.commit(entry) => outcome,
            _ = leadership.changed() => Err(Error::NotLeader),
        };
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
        self.confirm_leadership().await?;
        self.audit.refusal(caller, action, self.as_leader(query))
    }

    /// After this, the state shows every change that was acknowledged before the call.
    async fn confirm_leadership(&self) -> Result<()> {
        self.leadership.borrow().ok_or(Error::NotLeader)?;
        self.journal.confirm_leadership().await
    }

    fn as_leader<T>(&self, step: impl FnOnce(&mut NameNode) -> Result<T>) -> Result<T> {
        self.with(|namenode| namenode.term().ok_or(Error::NotLeader).and_then(|_| step(namenode)))
    }

    fn generation(&self, principal: &Principal) -> u32 {
        self.namenode.lock().state().tables.accounts.revocations.generation(principal)
    }

    fn issue(&self, name: &str, role: Role) -> Result<Credentials> {
        let identity = Identity::new(name, role);
        let generation = self.generation(&identity.principal());
        self.authority.issue(&Identity { generation, ..identity })
    }
}
