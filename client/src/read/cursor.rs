//! Going through a file's blocks, and from one replica to the next when one fails.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use minihdfs_proto::chunk::{self, CHUNK_BYTES};
use minihdfs_proto::datanode::{RemoteRead, ReplicaLength};
use minihdfs_proto::namenode::{
    FileRef, FileStatus, FileVersion, Locate, LocatedBlock, NodeAddress, SuspectReplica,
};
use minihdfs_proto::rpc::Backoff;
use minihdfs_proto::{BlockId, DfsPath, Error, Name, Result};

use super::local::{LocalRead, LocalReplica};
use crate::Client;

/// How long to wait for some replica of a block to come back.
const PATIENCE: Duration = Duration::from_secs(10);
/// A node is slow if it keeps the reader waiting for `SLOW` in all over `SLOW_BYTES`.
const SLOW: Duration = Duration::from_secs(1);
const SLOW_BYTES: u64 = 4 << 20;
/// Up to this size, fetching a block over QUIC costs less than getting a descriptor for it.
const SMALL_BLOCK: u64 = 32 << 10;

pub struct Cursor {
    client: Client,
    path: DfsPath,
    version: FileVersion,
    length: u64,
    /// One page of them.
    blocks: Vec<LocatedBlock>,
    position: u64,
    /// Bytes are requested up to here. It starts near after a seek, and recedes as reading goes on.
    horizon: u64,
    stride: u64,
    source: Option<Source>,
    /// The last block that the short cut was tried for, and the descriptor if it works.
    short_cut: Option<(BlockId, Option<LocalReplica>)>,
    /// Doubles with each node that misses it, so that a slow network ends the search.
    slow_after: Duration,
}

enum Source {
    Local(LocalRead),
    Remote(Box<Remote>),
}

struct Remote {
    node: NodeAddress,
    range: Range<u64>,
    read: Option<RemoteRead>,
    waited: Duration,
    bytes: u64,
}

/// The nodes that have failed at the current position.
type Failures = Vec<(Name, Error)>;

impl Cursor {
    pub async fn open(client: Client, path: DfsPath, first: Locate) -> Result<(Self, FileStatus)> {
        let located = client.namenodes().call(&first).await?;
        let mut cursor = Self::at(client, path, located.version, 0..located.status.length);
        cursor.blocks = located.blocks;
        if located.status.is_open {
            cursor.length = cursor.flushed_length().await?;
            cursor.horizon = cursor.length;
        }
        let status = FileStatus { length: cursor.length, ..located.status };
        Ok((cursor, status))
    }

    /// A cursor over `range` of a file that is known to have those bytes.
    pub fn at(client: Client, path: DfsPath, version: FileVersion, range: Range<u64>) -> Self {
        Self {
            client,
            path,
            version,
            length: range.end,
            blocks: Vec::new(),
            position: range.start,
            horizon: range.end,
            stride: CHUNK_BYTES,
            source: None,
            short_cut: None,
            slow_after: SLOW,
        }
    }

    /// The NameNode knows what was synced; only the pipeline knows what was flushed after that.
    async fn flushed_length(&mut self) -> Result<u64> {
        let mut backoff = Backoff::new(PATIENCE);
        loop {
            let tail = Locate { file: FileRef::Seen(self.version), range: u64::MAX - 1..u64::MAX };
            let located = self.client.namenodes().call(&tail).await?;
            let Some(block) = located.blocks.last() else { return Ok(located.status.length) };
            let endpoint = self.client.namenodes().endpoint();
            let ask = async |node: &NodeAddress| {
                endpoint.call(&node.peer(), &ReplicaLength(block.token)).await
            };
            let answers = join_all(block.nodes.iter().map(ask)).await;
            let lengths = answers.iter().flatten().filter(|&&length| length >= block.length.max(1));
            if let Some(shortest) = lengths.min() {
                return Ok(block.offset + shortest);
            } else if answers
                .iter()
                .any(|answer| matches!(answer, Ok(0) | Err(Error::NoReplica(_))))
            {
                return Ok(block.end());
            }
            backoff.pause(self.unreadable(block.offset, &[])).await?;
        }
    }

    pub fn seek(&mut self, position: u64, expected_end: Option<u64>) {
        if position != self.position {
            (self.position, self.source, self.horizon, self.stride) =
                (position, None, position, CHUNK_BYTES);
        }
        self.horizon = expected_end.unwrap_or(self.horizon);
    }

    /// The next bytes. They are empty only at the end.
    pub async fn next(&mut self) -> Result<Bytes> {
        let mut failures = Failures::new();
        let mut backoff = None;
        while self.position < self.length {
            let block = self.current_block().await?;
            if self.source.is_none() {
                self.source = self.choose_source(block, &failures).await;
            }
            if self.source.is_some() {
                if let Some(bytes) = self.read_source(block, &mut failures).await {
                    self.position += bytes.len() as u64;
                    return Ok(bytes);
                }
                continue;
            }
            // Every replica has failed. They may have moved, the token expired, or a node restart.
            let error = self.unreadable(self.position, &failures);
            let is_hopeless = !failures.is_empty()
                && failures.iter().all(|(_, error)| matches!(error, Error::Damaged { .. }));
            if is_hopeless && backoff.is_some() {
                return Err(error);
            }
            backoff.get_or_insert_with(|| Backoff::new(PATIENCE)).pause(error).await?;
            failures.clear();
            self.blocks.clear();
        }
        Ok(Bytes::new())
    }

    /// The index in `blocks` of the block at the position.
    async fn current_block(&mut self) -> Result<usize> {
        let position = self.position;
        let find = |blocks: &[LocatedBlock]| {
            let index = blocks.partition_point(|block| block.offset <= position).checked_sub(1)?;
            (blocks[index].is_open || position < blocks[index].end()).then_some(index)
        };
        if find(&self.blocks).is_none() {
            let call = Locate { file: FileRef::Seen(self.version), range: position..self.length };
            self.blocks = self.client.namenodes().call(&call).await?.blocks;
        }
        find(&self.blocks).ok_or(Error::FileChanged)
    }

    async fn choose_source(&mut self, index: usize, failures: &Failures) -> Option<Source> {
        if self.horizon <= self.position {
            self.horizon = self.position.saturating_add(self.stride);
            self.stride = self.stride.saturating_mul(4);
        }
        let block = &self.blocks[index];
        let end = if block.is_open { self.length } else { self.length.min(block.end()) };
        let (start, end) = (self.position - block.offset, end - block.offset);
        // Part of a chunk costs as much as all of it.
        let horizon = chunk::chunk_start(self.horizon - block.offset)
            .max(chunk::chunk_start(start) + CHUNK_BYTES);
        let range = start..if self.horizon - block.offset >= end { end } else { end.min(horizon) };

        let mut nodes: Vec<_> = block.nodes.iter().collect();
        nodes.sort_by_key(|node| {
            (
                self.client.shared.shunned.since(&node.name),
                self.client.near.as_ref() != Some(&node.name),
            )
        });
        if self.client.defaults.short_circuit && !block.is_open && block.length > SMALL_BLOCK {
            if self.short_cut.as_ref().is_none_or(|(tried, _)| *tried != block.token.block) {
                let sockets = nodes.iter().filter_map(|node| node.local_socket).collect();
                self.short_cut =
                    Some((block.token.block, LocalReplica::open(sockets, block.token).await));
            }
            if let Some((_, Some(replica))) = &self.short_cut {
                return Some(Source::Local(replica.read(range)));
            }
        }
        let mut candidates = nodes.into_iter().chain(&block.damaged);
        let node = candidates
            .find(|node| failures.iter().all(|(failed, _)| *failed != node.name))?
            .clone();
        Some(Source::Remote(Box::new(Remote {
            node,
            range,
            read: None,
            waited: Duration::ZERO,
            bytes: 0,
        })))
    }

    /// Returns `None`, and drops the source, if it has ended or failed.
    async fn read_source(&mut self, index: usize, failures: &mut Failures) -> Option<Bytes> {
        let mut source = self.source.take()?;
        let bytes = match &mut source {
            // Over QUIC the fault is found again, chunk by chunk, and reported.
            Source::Local(read) => read
                .next()
                .await
                .inspect_err(|_| self.short_cut.iter_mut().for_each(|(_, replica)| *replica = None))
                .ok()?,
            Source::Remote(remote) => self.read_remote(remote, index, failures).await,
        };
        self.source = bytes.is_some().then_some(source);
        bytes
    }

    async fn read_remote(
        &mut self,
        remote: &mut Remote,
        index: usize,
        failures: &mut Failures,
    ) -> Option<Bytes> {
        let (client, block) = (&self.client, &self.blocks[index]);
        let has_alternative = block.nodes.len() > failures.len() + 1;
        let allowed = if has_alternative {
            self.slow_after.saturating_sub(remote.waited)
        } else {
            Duration::MAX
        };
        let started = Instant::now();
        let Ok(result) = tokio::time::timeout(allowed, remote.next(client, block)).await else {
            client.shared.shunned.add(&remote.node.name);
            self.slow_after *= 2;
            return None;
        };
        remote.waited = if remote.bytes >= SLOW_BYTES {
            Duration::ZERO
        } else {
            remote.waited + started.elapsed()
        };
        remote.bytes %= SLOW_BYTES;
        let error = match result {
            Ok(bytes) => return bytes,
            Err(error) => error,
        };
        let node = remote.node.name.clone();
        match error {
            // If this is lost, the node's scanner finds the damage later.
            Error::Damaged { .. } => drop(
                client
                    .namenodes()
                    .call_once(&SuspectReplica { token: block.token, node: node.clone() })
                    .await,
            ),
            Error::Unreachable { .. } => client.shared.shunned.add(&node),
            _ => {}
        }
        failures.push((node, error));
        None
    }

    fn unreadable(&self, offset: u64, failures: &[(Name, Error)]) -> Error {
        let causes: Vec<_> =
            failures.iter().map(|(node, error)| format!("{node}: {error}")).collect();
        let cause = if causes.is_empty() {
            "no live DataNode has that block".to_owned()
        } else {
            causes.join("; ")
        };
        Error::Unreadable { path: self.path.clone(), offset, cause }
    }
}

impl Remote {
    async fn next(&mut self, client: &Client, block: &LocatedBlock) -> Result<Option<Bytes>> {
        let read = match &mut self.read {
            Some(read) => read,
            unopened => {
                let opened = RemoteRead::open(
                    client.namenodes().endpoint(),
                    &self.node,
                    block.token,
                    self.range.clone(),
                );
                unopened.insert(opened.await?)
            }
        };
        let bytes = read.next().await?;
        self.bytes += bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        Ok(bytes)
    }
}
