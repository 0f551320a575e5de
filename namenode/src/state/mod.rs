//! The state that Raft replicates.
//!
//! Invariant: it is a function of the entries applied so far. `apply` reads no clock, draws no
//! random number and iterates over no hash map. An edit that fails changes no file.

mod access;
mod accounts;
mod admin;
mod attributes;
mod entry;
mod epochs;
mod names;
mod queries;
mod retries;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::BTreeMap;

pub use access::{READ, SEARCH};
use accounts::{Accounts, SYSTEM_GROUP_ID, SYSTEM_USER_ID};
pub use entry::{Actor, Entry, Founding, NodeId, Op, Outcome, Settled};
use epochs::Epochs;
use minihdfs_proto::admin::Service;
use minihdfs_proto::heartbeat::History;
use minihdfs_proto::namenode::{Change, Edit, Quota};
use minihdfs_proto::{BlockId, Epoch, Error, Name, Remedy, Result, Timestamp};
use retries::Retries;
use serde::{Deserialize, Serialize};
pub use writes::{OpenBlock, OpenFile};

use crate::tree::{Arena, Ino, Inode, Kind, Tree};

pub struct State {
    pub tree: Tree,
    pub tables: Tables,
    /// The time of the entry being applied.
    now: Timestamp,
    /// What the block map has yet to hear.
    pub block_changes: Vec<BlockChange>,
}

/// All that is replicated besides the inodes. It is small, and cloned for a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tables {
    /// How many entries have been applied.
    pub position: u64,
    pub founding: Option<Founding>,
    pub epochs: Epochs,
    pub accounts: Accounts,
    /// Indexed by [`NodeId`].
    pub nodes: Vec<(Name, Service)>,
    pub open_files: BTreeMap<Ino, OpenFile>,
    pub retries: Retries,
    quotas: BTreeMap<Ino, Quota>,
    /// Deleted, but not yet freed.
    doomed: Vec<Ino>,
}

/// A frozen copy of the replicated state, from which a NameNode can start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub(crate) arena: Arena,
    pub(crate) tables: Tables,
}

pub enum BlockChange {
    Opened {
        block: BlockId,
        pipeline: Vec<NodeId>,
    },
    /// `by_writer` says that the whole pipeline has acknowledged `length`.
    Sealed {
        block: BlockId,
        length: u64,
        replication: u8,
        by_writer: bool,
    },
    Replication {
        block: BlockId,
        replication: u8,
    },
    Dropped(BlockId),
}

impl Default for Image {
    /// The state before the first entry.
    fn default() -> Self {
        let mut arena = Arena::new();
        arena.insert(Inode::new(
            Kind::Folder,
            SYSTEM_USER_ID,
            SYSTEM_GROUP_ID,
            0o755,
            Timestamp(0),
        ));
        let tables = Tables {
            position: 0,
            founding: None,
            epochs: Epochs::default(),
            accounts: Accounts::new(),
            nodes: Vec::new(),
            open_files: BTreeMap::new(),
            retries: Retries::default(),
            quotas: BTreeMap::new(),
            doomed: Vec::new(),
        };
        Self { arena, tables }
    }
}

impl State {
    pub fn new(Image { arena, tables }: Image) -> Self {
        Self { tree: Tree::new(arena), tables, now: Timestamp(0), block_changes: Vec::new() }
    }

    pub fn image(&self) -> Image {
        Image { arena: self.tree.arena().clone(), tables: self.tables.clone() }
    }

    pub fn founding(&self) -> Result<Founding> {
        self.tables.founding.ok_or(Error::NotLeader)
    }

    pub fn history(&self) -> Option<History> {
        let Tables { founding, epochs, position, .. } = &self.tables;
        Some(History {
            cluster: founding.as_ref()?.cluster,
            epoch: epochs.current()?,
            position: *position,
        })
    }

    /// Whether this journal continues the one that a node remembers.
    pub fn continues(&self, history: History) -> bool {
        let Tables { founding, epochs, position, .. } = &self.tables;
        founding.is_some_and(|founding| founding.cluster == history.cluster)
            && epochs.has_passed(history.epoch, history.position, *position)
    }

    pub fn apply(&mut self, Entry { time, op }: Entry) -> Outcome {
        self.now = time;
        self.tables.position += 1;
        match op {
            Op::Change { actor, change, settled } => return self.change(&actor, change, settled),
            Op::BeginEpoch { epoch, founding } => self.begin_epoch(epoch, founding),
            Op::AddNode(name) => self.add_node(name)?,
            Op::EndLease(lease) => self.end_lease(lease)?,
            Op::Seal { file, block, length, copies } => {
                self.seal_recovered(file, block, length, copies)
            }
            Op::Reclaim => self.reclaim(),
            Op::Expel(principal) => self.tables.accounts.revocations.revoke(principal),
        }
        Ok(None)
    }

    fn begin_epoch(&mut self, epoch: Epoch, founding: Founding) {
        self.tables.epochs.begin(epoch, self.tables.position - 1);
        if self.tables.founding.is_none() {
            self.tables.founding = Some(founding);
            self.add_folder(Ino::ROOT, "tmp", SYSTEM_USER_ID, 0o1777);
            self.add_folder(Ino::ROOT, "user", SYSTEM_USER_ID, 0o755);
        }
    }

    fn change(
        &mut self,
        actor: &Actor,
        Change { stamp, edit }: Change,
        settled: Settled,
    ) -> Outcome {
        if let Some(outcome) = self.tables.retries.earlier_outcome(stamp) {
            return outcome;
        }
        let outcome = self.edit(actor, edit, settled);
        if !outcome.as_ref().is_err_and(|error| error.remedy() == Remedy::Retry) {
            self.tables.retries.record(stamp, outcome.clone(), self.tables.position);
        }
        outcome
    }

    fn edit(&mut self, actor: &Actor, edit: Edit, settled: Settled) -> Outcome {
        match edit {
            Edit::Mkdir { path, mode, parents } => self.mkdir(actor, &path, mode, parents)?,
            Edit::Rename { from, to, replace } => self.rename(actor, &from, &to, replace)?,
            Edit::Displace { from, to, aside } => self.displace(actor, &from, &to, &aside)?,
            Edit::Delete { path, recursive } => self.delete(actor, &path, recursive)?,
            Edit::Concat { target, sources } => self.concat(actor, &target, &sources)?,
            Edit::Set { path, attribute } => self.set(actor, &path, attribute)?,
            Edit::Create { path, options, .. } => {
                return self.create(actor, &path, options, settled);
            }
            Edit::Append { path, .. } => return self.append(actor, &path, settled.lease),
            Edit::Truncate { path, length } => {
                return self.truncate(actor, &path, length, settled.lease);
            }
            Edit::AddBlock { lease, written, .. } => {
                return self.add_block(lease, written, settled.pipeline);
            }
            Edit::Sync { lease, written } => self.sync(lease, written)?,
            Edit::Complete { lease, written, modified } => {
                self.complete(actor, lease, written, modified)?
            }
            Edit::Abandon { lease } => self.end_lease(lease)?,
            Edit::Resume(lease) => return self.resume(lease),
            Edit::EndBlock { lease, written } => self.end_block(lease, written)?,
            Edit::TakeOver { path } => self.take_over(actor, &path)?,
            Edit::Admin(edit) => self.administer(edit)?,
        }
        Ok(None)
    }
}
