//! Making changes durable: a Raft group whose log lies in sled, and checkpoints that let it be cut.

mod applier;
mod checkpoint;
mod groups;
mod log;
mod mark;
mod members;
mod network;
mod restore;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use applier::Applier;
use groups::Groups;
use log::Log;
use minihdfs_proto::group::Member;
use minihdfs_proto::{Error, Result, Tick};
use network::Network;
use openraft::{Config, Raft, RaftMetrics, ReadPolicy, ServerState, SnapshotPolicy};
use parking_lot::Mutex;
pub use restore::{Restored, restore};
use serde::{Deserialize, Serialize};

use crate::state::{Entry, Image, Outcome};
use crate::{NameNode, Settings, Site};

openraft::declare_raft_types!(pub Types: D = Entry, R = Outcome, NodeId = MemberId, Node = Member);

/// Drawn when a journal is made. So a NameNode that has lost its journal is a stranger to the group,
/// and cannot go back on a vote or an acknowledgement.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct MemberId(u64);

impl std::fmt::Display for MemberId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

// Raft's tests of a store make ids from numbers.
impl From<u64> for MemberId {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

type LogEntry = openraft::alias::EntryOf<Types>;
type LogId = openraft::alias::LogIdOf<Types>;
type SnapshotMeta = openraft::alias::SnapshotMetaOf<Types>;
type Vote = openraft::alias::VoteOf<Types>;

const LOG: &str = "journal";
const CHECKPOINT: &str = "checkpoint";

pub struct Journal {
    raft: Raft<Types, Applier>,
    network: Network,
    folder: PathBuf,
}

impl Journal {
    /// Starts from what the site's folder holds. With nothing there, it founds a cluster if it knows
    /// of no other NameNode, and otherwise waits to be sent theirs.
    pub async fn open(
        site: &Site,
        settings: Settings,
        now: Tick,
    ) -> Result<(Self, Arc<Mutex<NameNode>>)> {
        let Site { folder, me, known, endpoint } = site;
        let is_alone =
            known.iter().all(|other| other.name == me.name || other.address == me.address);
        if !folder.join(LOG).exists() {
            match read_checkpoint(folder)? {
                (Some(meta), image) if is_alone && meta.last_membership.nodes().count() == 1 => {
                    restore::found_on(folder, me, meta, image)?
                }
                (meta, _) => {
                    let (id, last) = (MemberId(rand::random()), meta.and_then(|it| it.last_log_id));
                    Groups::create(&folder.join(LOG), id, last).map_err(failure(folder))?
                }
            }
        }
        let (meta, image) = read_checkpoint(folder)?;
        let groups = open_log(folder, meta.as_ref().and_then(|meta| meta.last_log_id))?;
        let id = groups.member().map_err(failure(folder))?;
        let log = Log::new(groups).map_err(failure(folder))?;

        let namenode = Arc::new(Mutex::new(NameNode::new(image, settings, rand::random(), now)));
        let applier = Applier::new(namenode.clone(), folder.join(CHECKPOINT), meta);
        let network = Network::new(endpoint.clone(), known.clone());
        let raft = Raft::new(id, Arc::new(config()), network.clone(), log, applier).await;
        let raft = raft.map_err(failure(folder))?;
        if !raft.is_initialized().await.map_err(failure(folder))? {
            if is_alone {
                raft.initialize(BTreeMap::from([(id, me.clone())]))
                    .await
                    .map_err(failure(folder))?;
            }
        } else if raft.voter_ids().eq([id]) {
            raft.trigger().elect(false).await.map_err(failure(folder))?;
        }
        Ok((Self { raft, network, folder: folder.to_owned() }, namenode))
    }

    /// Waits until this member is elected, and returns Raft's term.
    pub async fn await_election(&self) -> u64 {
        self.await_metrics(|now| now.state == ServerState::Leader).await.current_term
    }

    pub async fn await_deposition(&self, election: u64) {
        self.await_metrics(|now| now.state != ServerState::Leader || now.current_term != election)
            .await;
    }

    /// Never returns if the journal has failed, which [`failure`](Self::failure) reports.
    async fn await_metrics(
        &self,
        holds: impl Fn(&RaftMetrics<Types>) -> bool + Send,
    ) -> RaftMetrics<Types> {
        match self.raft.wait(None).metrics(holds, "a change of state").await {
            Ok(metrics) => metrics,
            Err(_) => std::future::pending().await,
        }
    }

    /// After this, the state shows every change that was acknowledged before the call.
    pub async fn confirm_leadership(&self) -> Result<()> {
        self.raft
            .ensure_linearizable(ReadPolicy::ReadIndex)
            .await
            .map(drop)
            .map_err(|_| Error::NotLeader)
    }

    /// Returns once the entry is on disk and applied.
    pub async fn commit(&self, entry: Entry) -> Outcome {
        self.raft.client_write(entry).await.map_err(|_| Error::NotLeader)?.data
    }

    /// Returns once a checkpoint holds all that is known to be committed.
    pub async fn checkpoint(&self) -> Result<()> {
        let applied = self.raft.with_raft_state(|state| state.local_committed().copied()).await;
        let applied = applied.map_err(failure(&self.folder))?;
        let is_covered = |metrics: &RaftMetrics<Types>| metrics.snapshot >= applied;
        loop {
            // A trigger is ignored while an earlier checkpoint is being written.
            self.raft.trigger().snapshot().await.map_err(failure(&self.folder))?;
            let wait = self.raft.wait(Some(Duration::from_secs(1)));
            if wait.metrics(is_covered, "checkpoint").await.is_ok() {
                return Ok(());
            }
        }
    }

    pub fn open_checkpoint(&self) -> Result<File> {
        let path = self.folder.join(CHECKPOINT);
        File::open(&path).map_err(Error::disk(&path))
    }

    /// Waits for the error that ends the journal.
    pub async fn failure(&self) -> Error {
        let wait = self.raft.wait(None);
        tokio::select! {
            _ = wait.metrics(|metrics| metrics.running_state.is_err(), "failure") => {}
            expulsion = self.network.expulsion() => return expulsion,
        }
        match self.raft.is_initialized().await {
            Err(fatal) => failure(&self.folder)(fatal),
            Ok(_) => failure(&self.folder)("the journal has stopped"),
        }
    }
}

fn failure<E: ToString>(folder: &Path) -> impl Fn(E) -> Error {
    |cause| Error::Disk { path: folder.join(LOG).display().to_string(), cause: cause.to_string() }
}

fn config() -> Config {
    Config {
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 1000,
        max_payload_entries: 1024,
        heartbeat_interval: 200,
        // A follower waits for the longer of these, and then for a time between the two.
        election_timeout_min: 450,
        election_timeout_max: 700,
        enable_pre_vote: Some(true),
        ..Config::default()
    }
}

fn read_checkpoint(folder: &Path) -> Result<(Option<SnapshotMeta>, Image)> {
    let path = folder.join(CHECKPOINT);
    if !path.exists() {
        return Ok((None, Image::default()));
    }
    checkpoint::read(&path).map(|(meta, image)| (Some(meta), image))
}

fn open_log(folder: &Path, checkpointed: Option<LogId>) -> Result<Groups> {
    let groups = Groups::open(&folder.join(LOG)).map_err(failure(folder))?;
    if groups.purged().map_err(failure(folder))? > checkpointed {
        let cause = store::damaged("it is missing, or older than the journal needs");
        return Err(Error::disk(&folder.join(CHECKPOINT))(cause));
    }
    Ok(groups)
}
