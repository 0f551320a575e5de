//! Carrying out the NameNode's orders.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use minihdfs_proto::chunk::ChunkHasher;
use minihdfs_proto::datanode::{PACKET_BYTES, RemoteRead};
use minihdfs_proto::heartbeat::{Order, ReplicaEvent};
use minihdfs_proto::namenode::{NodeAddress, SuspectReplica};
use minihdfs_proto::security::BlockToken;
use minihdfs_proto::{BlockId, Error, Result, admin};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::DataNode;
use crate::store::Store;

/// Where a node keeps its copy of the NameNode's checkpoint.
const CHECKPOINT_COPY: &str = "namenode-checkpoint";

/// Starts `orders`. What goes into `work` must be waited for; what goes into `copies` may be dropped.
pub fn start(
    node: &Arc<DataNode>,
    orders: Vec<Order>,
    work: &mut JoinSet<()>,
    copies: &mut JoinSet<()>,
) {
    let mut doomed = Vec::new();
    for order in orders {
        let node = node.clone();
        match order {
            Order::Delete(block) => doomed.push(block),
            Order::Fence(block) => drop(work.spawn_blocking(move || node.store.fence(block))),
            Order::Verify(block) => drop(copies.spawn(on_its_disk(node, block, Store::verify))),
            Order::KeepCheckpoint => drop(copies.spawn(keep_checkpoint(node))),
            Order::Copy { token, length, sources } => {
                let data_runtime = node.endpoint(token.block).runtime().clone();
                copies.spawn_on(copy(node, token, length, sources), &data_runtime);
            }
        }
    }
    if !doomed.is_empty() {
        let node = node.clone();
        // One after another, so that a large deletion leaves the disks' queues to clients.
        work.spawn(async move {
            for block in doomed {
                on_its_disk(node.clone(), block, Store::delete).await;
            }
        });
    }
}

pub async fn on_its_disk(node: Arc<DataNode>, block: BlockId, work: fn(&Store, BlockId)) {
    match node.store.volume_of(block) {
        Ok(volume) => drop(
            node.on_disk(&volume, move |store| {
                work(store, block);
                Ok(())
            })
            .await,
        ),
        Err(_) => node.store.announce(ReplicaEvent::Gone(block)),
    }
}

async fn keep_checkpoint(node: Arc<DataNode>) {
    if let Err(error) =
        admin::fetch_backup(&node.namenodes, &node.folder.join(CHECKPOINT_COPY)).await
    {
        tracing::warn!("cannot keep a copy of the NameNode's checkpoint: {error}");
    }
}

async fn copy(node: Arc<DataNode>, token: BlockToken, length: u64, sources: Vec<NodeAddress>) {
    if let Err(error) = try_copy(&node, token, length, &sources).await {
        tracing::warn!("cannot copy {}: {error}", token.block);
        node.store.announce(ReplicaEvent::CopyFailed(token.block));
    }
}

async fn try_copy(
    node: &Arc<DataNode>,
    token: BlockToken,
    length: u64,
    sources: &[NodeAddress],
) -> Result<()> {
    let (block, volume) = (token.block, node.store.choose_volume()?);
    let mut patchwork = Patchwork { node, token, length, sources, offset: 0, turn: 0, read: None };
    let mut hasher = ChunkHasher::new(block, 0);
    let mut writer = node.store.begin_copy(&volume, block);
    while patchwork.offset < length {
        let mut chunks = Vec::new();
        let start = patchwork.offset;
        while patchwork.offset < length.min(start + PACKET_BYTES) {
            chunks.push(patchwork.next_chunk().await?);
        }
        let (size, target) = (patchwork.offset - start, volume.clone());
        let append = node.on_disk(&volume, move |store| {
            // A source may be longer than the block was sealed at, so the hashes are made anew.
            let stored: Vec<_> =
                chunks.into_iter().flat_map(|chunk| hasher.protect(chunk)).collect();
            writer.append(&stored.concat(), size).map_err(|error| store.blame(&target, error))?;
            Ok((writer, hasher))
        });
        (writer, hasher) = append.await?;
        throttle(node, size).await;
    }
    let target = volume.clone();
    node.on_disk(&volume, move |store| store.finish_copy(&target, block, writer)).await
}

async fn throttle(node: &DataNode, bytes: u64) {
    let cost =
        Duration::from_secs_f64(bytes as f64 / node.settings.copy_rate.as_u64().max(1) as f64);
    let due = {
        let mut paid_until = node.copies_paid_until.lock();
        let due = Instant::now().max(*paid_until);
        *paid_until = due + cost;
        due
    };
    tokio::time::sleep_until(due).await;
}

/// Reads a block from left to right, taking each chunk from a source that has it right.
struct Patchwork<'a> {
    node: &'a DataNode,
    token: BlockToken,
    length: u64,
    sources: &'a [NodeAddress],
    offset: u64,
    turn: usize,
    read: Option<RemoteRead>,
}

impl Patchwork<'_> {
    async fn next_chunk(&mut self) -> Result<Bytes> {
        let mut last_error = Error::NoReplica(self.token.block);
        for _ in self.sources {
            let source = &self.sources[self.turn % self.sources.len()];
            match self.next_chunk_from(source).await {
                Ok(chunk) => return Ok(chunk),
                Err(error) => last_error = error,
            }
            if let Error::Damaged { .. } = last_error {
                let suspicion = SuspectReplica { token: self.token, node: source.name.clone() };
                let _ = self.node.namenodes.call_once(&suspicion).await;
            }
            self.turn += 1;
        }
        Err(last_error)
    }

    async fn next_chunk_from(&mut self, source: &NodeAddress) -> Result<Bytes> {
        let endpoint = self.node.endpoint(self.token.block);
        let mut read = match self.read.take() {
            Some(read) => read,
            None => {
                RemoteRead::open(endpoint, source, self.token, self.offset..self.length).await?
            }
        };
        let chunk = read.next().await?.ok_or(Error::NoReplica(self.token.block))?;
        self.offset += chunk.len() as u64;
        self.read = Some(read);
        Ok(chunk)
    }
}
