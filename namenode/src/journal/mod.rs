//! Making changes durable: a Raft group whose log lies in sled, and checkpoints that let it be cut.

mod alone;
mod applier;
mod checkpoint;
mod groups;
mod log;
mod mark;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use applier::Applier;
use groups::Groups;
use log::Log;
use minihdfs_proto::durable::{self, FolderLock};
use minihdfs_proto::{Error, Result, Tick, Timestamp};
use openraft::{BasicNode, Config, Raft, ReadPolicy, ServerState, SnapshotPolicy};
use parking_lot::Mutex;

use crate::state::{Entry, Image, Outcome};
use crate::{NameNode, Settings};

openraft::declare_raft_types!(pub Types: D = Entry, R = Outcome);

type LogEntry = openraft::alias::EntryOf<Types>;
type LogId = openraft::alias::LogIdOf<Types>;
type SnapshotMeta = openraft::alias::SnapshotMetaOf<Types>;
type Vote = openraft::alias::VoteOf<Types>;

const LOG: &str = "journal";
const CHECKPOINT: &str = "checkpoint";
const MEMBER_ID: u64 = 1;

pub struct Journal {
    raft: Raft<Types, Applier>,
    folder: PathBuf,
}

impl Journal {
    /// Starts from what `folder` holds, or from nothing. The log is replayed in the background.
    pub async fn open(
        folder: &Path,
        settings: Settings,
        now: Tick,
    ) -> Result<(Self, Arc<Mutex<NameNode>>)> {
        let (log_path, checkpoint_path) = (folder.join(LOG), folder.join(CHECKPOINT));
        let (meta, image) = match checkpoint_path.exists() {
            true => checkpoint::read(&checkpoint_path).map(|(meta, image)| (Some(meta), image))?,
            false => (None, Image::default()),
        };
        let checkpointed = meta.as_ref().and_then(|meta| meta.last_log_id);
        if !log_path.exists() {
            Groups::create(&log_path, checkpointed).map_err(Error::disk(&log_path))?;
        }
        let groups = Groups::open(&log_path).map_err(Error::disk(&log_path))?;
        if groups.purged().map_err(Error::disk(&log_path))? > checkpointed {
            return Err(Error::disk(&checkpoint_path)(store::damaged(
                "it is missing, or older than the journal needs",
            )));
        }
        let log = Log::new(groups).map_err(Error::disk(&log_path))?;

        let namenode = Arc::new(Mutex::new(NameNode::new(image, settings, rand::random(), now)));
        let applier = Applier::new(namenode.clone(), checkpoint_path, meta);
        let config = Config {
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: 1000,
            heartbeat_interval: 150,
            election_timeout_min: 600,
            election_timeout_max: 900,
            ..Config::default()
        };
        let raft = Raft::new(MEMBER_ID, Arc::new(config), alone::Alone, log, applier)
            .await
            .map_err(failure(folder))?;
        if raft.is_initialized().await.map_err(failure(folder))? {
            raft.trigger().elect(false).await.map_err(failure(folder))?;
        } else {
            raft.initialize(BTreeMap::from([(MEMBER_ID, BasicNode::default())]))
                .await
                .map_err(failure(folder))?;
        }
        Ok((Self { raft, folder: folder.to_owned() }, namenode))
    }

    /// Waits until this member leads and has applied all earlier entries. Returns its term.
    pub async fn await_leadership(&self) -> Result<u64> {
        loop {
            let wait = self.raft.wait(None);
            let metrics = wait
                .state(ServerState::Leader, "leadership")
                .await
                .map_err(failure(&self.folder))?;
            if self.confirm_leadership().await.is_ok() {
                return Ok(metrics.current_term);
            }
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

    /// Returns once a checkpoint holds all that has been applied.
    pub async fn checkpoint(&self) -> Result<()> {
        let applied = self
            .raft
            .ensure_linearizable(ReadPolicy::ReadIndex)
            .await
            .map_err(|_| Error::NotLeader)?;
        let is_covered = |metrics: &openraft::RaftMetrics<Types>| {
            metrics.snapshot.is_some_and(|last| last.index >= applied.index())
        };
        loop {
            // A trigger is ignored while an earlier checkpoint is being written.
            self.raft.trigger().snapshot().await.map_err(failure(&self.folder))?;
            let wait = self.raft.wait(Some(std::time::Duration::from_secs(1)));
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
        let _ = wait.metrics(|metrics| metrics.running_state.is_err(), "failure").await;
        match self.raft.is_initialized().await {
            Err(fatal) => failure(&self.folder)(fatal),
            Ok(_) => failure(&self.folder)("the journal has stopped"),
        }
    }
}

fn failure<E: ToString>(folder: &Path) -> impl Fn(E) -> Error {
    |cause| Error::Disk { path: folder.join(LOG).display().to_string(), cause: cause.to_string() }
}

/// Makes the NameNode of `folder`, which must not be running, start from `checkpoint`.
/// What the folder held is moved into a subfolder, whose path is returned.
pub fn restore(folder: &Path, checkpoint: &Path) -> Result<Option<PathBuf>> {
    let (meta, image) = checkpoint::read(checkpoint)?;
    durable::create_folder(folder)?;
    let _lock = FolderLock::acquire(folder)?;
    let aside = folder.join(format!("before-restore-{}", Timestamp::now().0));
    for name in [LOG, CHECKPOINT].into_iter().filter(|name| folder.join(name).exists()) {
        durable::create_folder(&aside)?;
        fs::rename(folder.join(name), aside.join(name)).map_err(Error::disk(folder))?;
    }
    checkpoint::write(&folder.join(CHECKPOINT), &meta, image)?;
    Ok(aside.exists().then_some(aside))
}
