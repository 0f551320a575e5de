//! Raft's view of the NameNode: it applies entries, and writes and installs checkpoints.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use openraft::alias::{SnapshotOf, StoredMembershipOf};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, StoredMembership};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::{LogId, SnapshotMeta, Types, checkpoint};
use crate::NameNode;
use crate::state::Image;

pub struct Applier {
    namenode: Arc<Mutex<NameNode>>,
    applied: SnapshotMeta,
    checkpoint: Arc<Checkpoint>,
}

struct Checkpoint {
    path: PathBuf,
    /// What the file holds. The lock is held while the file is replaced or opened.
    meta: tokio::sync::Mutex<Option<SnapshotMeta>>,
}

impl Applier {
    pub fn new(
        namenode: Arc<Mutex<NameNode>>,
        path: PathBuf,
        loaded: Option<SnapshotMeta>,
    ) -> Self {
        let applied = loaded.clone().unwrap_or_default();
        Self { namenode, applied, checkpoint: Arc::new(Checkpoint { path, meta: loaded.into() }) }
    }
}

impl Checkpoint {
    async fn replace(&self, meta: SnapshotMeta, image: Image) -> io::Result<()> {
        let mut current = self.meta.lock().await;
        if current.as_ref().is_none_or(|current| current.last_log_id <= meta.last_log_id) {
            let (path, new) = (self.path.clone(), meta.clone());
            spawn_blocking(move || checkpoint::write(&path, &new, image)).await??;
            *current = Some(meta);
        }
        Ok(())
    }

    async fn open(&self) -> io::Result<Option<SnapshotOf<Types, File>>> {
        let current = self.meta.lock().await;
        current
            .clone()
            .map(|meta| Ok(Snapshot { meta, snapshot: File::open(&self.path)? }))
            .transpose()
    }
}

impl RaftStateMachine<Types> for Applier {
    type SnapshotData = File;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            let outcome = match entry.payload {
                EntryPayload::Normal(entry) => self.namenode.lock().apply(entry),
                EntryPayload::Blank => Ok(None),
                EntryPayload::Membership(members) => {
                    self.applied.last_membership =
                        StoredMembership::new(Some(entry.log_id), members);
                    Ok(None)
                }
            };
            if let Some(responder) = responder {
                responder.send(outcome);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        let frozen = (self.applied.clone(), self.namenode.lock().image());
        Builder { frozen: Some(frozen), checkpoint: self.checkpoint.clone() }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, mut file: File) -> io::Result<()> {
        let (_, image) =
            spawn_blocking(move || file.rewind().and_then(|()| checkpoint::read_from(file)))
                .await??;
        self.checkpoint.replace(meta.clone(), image.clone()).await?;
        self.namenode.lock().start_over_from(image);
        self.applied = meta.clone();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, File>>> {
        self.checkpoint.open().await
    }
}

pub struct Builder {
    frozen: Option<(SnapshotMeta, Image)>,
    checkpoint: Arc<Checkpoint>,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = File;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, File>> {
        if let Some((meta, image)) = self.frozen.take() {
            self.checkpoint.replace(meta, image).await?;
        }
        self.checkpoint.open().await?.ok_or_else(|| io::Error::other("no checkpoint was written"))
    }
}
