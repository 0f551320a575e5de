//! Raft's log as it lies in the store.
//!
//! Entries that were committed together form a *group*. Its bytes are cut into pieces under the keys
//! `(index of the first entry + 1, piece)`, since a few large values cost sled far less than many
//! small ones. Keys that start with 0 hold the format version, the vote, the purge mark and the member's id.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use minihdfs_proto::codec;
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::mark::Mark;
use super::store::{Batch, Key, MAX_VALUE_BYTES, Store, damaged};
use super::{LogEntry, LogId, MemberId, Vote};

const FORMAT_VERSION: u32 = 1;
const FORMAT: Key = (0, 0);
const VOTE: Key = (0, 1);
const PURGED: Key = (0, 2);
const MEMBER: Key = (0, 3);
/// How many values one commit removes, so that a long purge does not hold up appends.
const PURGE_STEP: usize = 1000;

#[derive(Clone)]
pub struct Groups {
    store: Store,
    mark: Arc<Mark>,
    /// sled's iterators see changes, so a read could join the old and new pieces of a group.
    truncation: Arc<RwLock<()>>,
}

fn first_key(index: u64) -> Key {
    (index.saturating_add(1), 0)
}

impl Groups {
    /// Makes an empty log, which goes on after `purged` if a checkpoint stands for what came before.
    pub fn create(path: &Path, member: MemberId, purged: Option<LogId>) -> io::Result<()> {
        let mut batch = Batch::default();
        batch.put(FORMAT, &codec::encode(&FORMAT_VERSION));
        batch.put(MEMBER, &codec::encode(&member));
        if let Some(purged) = purged {
            batch.put(PURGED, &codec::encode(&purged));
            batch.put(
                VOTE,
                &codec::encode(&Vote::new(purged.leader_id.term, purged.leader_id.node_id)),
            );
        }
        Store::create(path, batch)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let (store, mark) = (Store::open(path)?, Arc::new(Mark::open(path)?));
        let groups = Self { store, mark, truncation: Arc::default() };
        match groups.get(FORMAT)? {
            Some(FORMAT_VERSION) => {
                let last = groups.last()?.max(groups.purged()?);
                groups.mark.require_reach(last.map_or(0, |last| last.index + 1)).map(|()| groups)
            }
            Some(other) => {
                Err(io::Error::other(format!("it has format {other}, which needs a newer hdfs")))
            }
            None => Err(damaged("it has no format version")),
        }
    }

    fn get<T: DeserializeOwned>(&self, key: Key) -> io::Result<Option<T>> {
        self.store.get(key)?.map(|value| decode(&value)).transpose()
    }

    fn set<T: Serialize>(&self, key: Key, value: &T) -> io::Result<()> {
        let mut batch = Batch::default();
        batch.put(key, &codec::encode(value));
        self.store.commit(batch)
    }

    pub fn member(&self) -> io::Result<MemberId> {
        self.get(MEMBER)?.ok_or_else(|| damaged("it does not say whose it is"))
    }

    pub fn vote(&self) -> io::Result<Option<Vote>> {
        self.get(VOTE)
    }

    pub fn save_vote(&self, vote: &Vote) -> io::Result<()> {
        self.set(VOTE, vote)
    }

    pub fn purged(&self) -> io::Result<Option<LogId>> {
        self.get(PURGED)
    }

    /// Hides the entries up to `last`. [`Self::sweep`] frees their space.
    pub fn mark_purged(&self, last: &LogId) -> io::Result<()> {
        self.set(PURGED, last)
    }

    pub fn append(&self, entries: &[LogEntry]) -> io::Result<()> {
        let mut batch = Batch::default();
        put_group(&mut batch, entries);
        self.store.commit(batch)?;
        entries.last().map_or(Ok(()), |last| self.mark.set(last.log_id.index + 1))
    }

    /// The first index of the group that holds `index`, or else of the last group before it.
    fn group_at(&self, index: u64) -> io::Result<Option<u64>> {
        let last_piece =
            self.store.range(first_key(0)..=(first_key(index).0, u32::MAX)).next_back();
        Ok(last_piece.transpose()?.map(|((group, _), _)| group - 1))
    }

    /// The stored entries in `range`, purged or not.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        if range.is_empty() {
            return Ok(entries);
        }
        let _no_truncation = self.truncation.read();
        let start = self.group_at(range.start)?.unwrap_or(range.start);
        let mut pieces = self.store.range(first_key(start)..first_key(range.end)).peekable();
        let mut group = Vec::new();
        while let Some(piece) = pieces.next() {
            group.extend(piece?.1);
            if !matches!(pieces.peek(), Some(Ok(((_, 1..), _)) | Err(_))) {
                let decoded: Vec<LogEntry> = decode(&std::mem::take(&mut group))?;
                entries.extend(
                    decoded.into_iter().filter(|entry| range.contains(&entry.log_id.index)),
                );
            }
        }
        if !entries.is_sorted_by(|a, b| a.log_id.index + 1 == b.log_id.index) {
            return Err(damaged("entries are missing"));
        }
        Ok(entries)
    }

    pub fn last(&self) -> io::Result<Option<LogId>> {
        let Some(start) = self.group_at(u64::MAX)? else { return Ok(None) };
        Ok(self.read(start..u64::MAX)?.last().map(|entry| entry.log_id))
    }

    /// Removes the entries from `index` on.
    pub fn truncate(&self, index: u64) -> io::Result<()> {
        self.mark.lower(index)?;
        let start = self.group_at(index)?.unwrap_or(index);
        let mut batch = Batch::default();
        for piece in self.store.range(first_key(start)..) {
            batch.remove(piece?.0);
        }
        put_group(&mut batch, &self.read(start..index)?);
        let _no_reads = self.truncation.write();
        self.store.commit(batch)
    }

    /// Removes some groups that are wholly purged. Returns whether there may be more.
    pub fn sweep(&self) -> io::Result<bool> {
        let Some(purged) = self.purged()? else { return Ok(false) };
        let all_are_purged = self.last()?.is_none_or(|last| last.index <= purged.index);
        let kept =
            if all_are_purged { u64::MAX } else { self.group_at(purged.index + 1)?.unwrap_or(0) };
        let mut batch = Batch::default();
        for (count, piece) in self.store.range(first_key(0)..first_key(kept)).enumerate() {
            let (key, _) = piece?;
            if count >= PURGE_STEP && key.1 == 0 {
                return self.store.commit(batch).map(|()| true);
            }
            batch.remove(key);
        }
        self.store.commit(batch).map(|()| false)
    }
}

fn put_group(batch: &mut Batch, entries: &[LogEntry]) {
    let Some(first) = entries.first() else { return };
    for (piece, bytes) in (0..).zip(codec::encode(entries).chunks(MAX_VALUE_BYTES)) {
        batch.put((first_key(first.log_id.index).0, piece), bytes);
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    codec::decode(bytes).map_err(|error| damaged(&error.to_string()))
}
