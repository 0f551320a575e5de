//! This node's part in writing a block.
//!
//! Each packet is written here, then passed on, then synced if it asks for that. So the nodes' syncs
//! overlap, and no node has more than the one before it. A packet is acknowledged when this node and
//! all after it are done with it. However the pipeline ends, what has arrived is sealed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use minihdfs_proto::chunk::{self, ChunkHasher};
use minihdfs_proto::datanode::{
    AfterPacket, PACKET_BYTES, Packet, WriteBlock, await_acknowledgement,
};
use minihdfs_proto::namenode::REPLICATIONS;
use minihdfs_proto::rpc::{Receiver, Router, Sender, Stream};
use minihdfs_proto::security::BlockAccess;
use minihdfs_proto::{Error, Name, Result};
use tokio::sync::mpsc;

use crate::DataNode;
use crate::store::OpenReplica;

const MAX_PACKET_HEADER_BYTES: usize = 16;
const UNACKNOWLEDGED_PACKETS: usize = 64;

pub fn add_routes(node: &Arc<DataNode>, router: &mut Router) {
    router.streaming(node, |node, _, call: WriteBlock, stream| {
        let written = node.counted(write_block(node, call, stream));
        written.map(|result| result.map_err(|error| error.blaming(&node.name))).boxed()
    });
}

async fn write_block(node: &Arc<DataNode>, call: WriteBlock, upstream: &mut Stream) -> Result<()> {
    let WriteBlock { token, mut downstream } = call;
    let block = node.check_token(&token, BlockAccess::Write)?;
    if downstream.len() >= usize::from(*REPLICATIONS.end()) {
        return Err(Error::Malformed("the pipeline is too long".to_owned()));
    }
    let (mut forward, mut acknowledgements) = (None, None);
    if !downstream.is_empty() {
        let next = downstream.remove(0);
        let opened =
            node.endpoint(block).open(&next.peer(), &WriteBlock { token, downstream }).await;
        let Stream { sender, receiver } = opened.map_err(|error| error.blaming(&next.name))?;
        (forward, acknowledgements) = (Some(sender), Some((next.name, receiver)));
    }

    let replica = node.store.begin(block)?;
    let (done, to_acknowledge) = mpsc::channel(UNACKNOWLEDGED_PACKETS);
    let result = tokio::try_join!(
        take_packets(node, &replica, &mut upstream.receiver, forward, done),
        acknowledge(&replica, &mut upstream.sender, acknowledgements, to_acknowledge),
    );
    if result.is_err() {
        // It may be sealed already. If sealing fails, the NameNode hears of it.
        let volume = replica.volume.clone();
        let _ = node.on_disk(&volume, move |store| store.seal(&replica)).await;
    }
    result.map(drop)
}

/// Sends to `done` the block's length after each packet that this node has dealt with.
async fn take_packets(
    node: &Arc<DataNode>,
    replica: &Arc<OpenReplica>,
    upstream: &mut Receiver,
    mut forward: Option<Sender>,
    done: mpsc::Sender<u64>,
) -> Result<()> {
    // The last node checks the hashes, which covers every hop before it.
    let mut checker = forward.is_none().then(|| ChunkHasher::new(replica.block, 0));
    let mut end = 0;
    loop {
        let packet: Packet = upstream.receive_patiently(MAX_PACKET_HEADER_BYTES).await?;
        let length = u64::from(packet.length);
        if length > PACKET_BYTES || end + length > u32::MAX.into() {
            return Err(Error::Malformed("the packet or its block is too large".to_owned()));
        }
        let stored = upstream.receive_bytes(chunk::stored_size(end..end + length)).await?;
        end += length;

        let (target, bytes) = (replica.clone(), stored.clone());
        let append = node.on_disk(&replica.volume, move |store| {
            checker.as_mut().map(|checker| checker.verify(bytes.clone(), length)).transpose()?;
            store.write(&target, |writer| writer.append(&bytes, length)).map(|()| checker)
        });
        checker = append.await?;

        if let Some(next) = &mut forward
            && next.send_with_bytes(&packet, vec![stored]).await.is_err()
        {
            // The next node's last reply says better than this error which node failed.
            let _ = done.send(end).await;
            return Ok(());
        }
        let target = replica.clone();
        match packet.then {
            AfterPacket::Nothing => {}
            AfterPacket::Sync => {
                node.on_disk(&replica.volume, move |store| {
                    store.write(&target, |writer| writer.sync())
                })
                .await?
            }
            AfterPacket::Seal => {
                node.on_disk(&replica.volume, move |store| store.seal(&target)).await?
            }
        }
        if done.send(end).await.is_err() || packet.then == AfterPacket::Seal {
            return Ok(());
        }
    }
}

async fn acknowledge(
    replica: &OpenReplica,
    upstream: &mut Sender,
    mut downstream: Option<(Name, Receiver)>,
    mut done: mpsc::Receiver<u64>,
) -> Result<()> {
    while let Some(length) = done.recv().await {
        if let Some((next, acknowledgements)) = &mut downstream {
            await_acknowledgement(acknowledgements, length)
                .await
                .map_err(|error| error.blaming(next))?;
        }
        replica.acknowledged.store(length, Relaxed);
        upstream.reply(Ok(length)).await?;
    }
    Ok(())
}
