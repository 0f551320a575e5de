//! Moving a block's bytes to and from DataNodes. They travel in [stored form](crate::chunk).

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::chunk::{self, CHUNK_BYTES, ChunkHasher};
use crate::namenode::NodeAddress;
use crate::rpc::{Endpoint, Receiver};
use crate::security::BlockToken;
use crate::{Error, Result, calls};

/// The most block bytes in one [`Packet`].
pub const PACKET_BYTES: u64 = 16 * CHUNK_BYTES;

calls! {
    40: WriteBlock -> u64;
    41: ReadBlock -> u64;
    42: ReplicaLength -> u64;
}

/// Opens a pipeline. [`Packet`]s follow, and each is answered, in order, with the length that every
/// node from here on has written.
#[derive(Debug, Serialize, Deserialize)]
pub struct WriteBlock {
    pub token: BlockToken,
    pub downstream: Vec<NodeAddress>,
}

/// Announces the stored form of the block's next `length` bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Packet {
    pub length: u32,
    pub then: AfterPacket,
}

/// What a node does before it acknowledges a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AfterPacket {
    Nothing,
    Sync,
    /// Sync, and end the block.
    Seal,
}

/// Waits for a pipeline to acknowledge the packet that ends at `length`.
pub async fn await_acknowledgement(pipeline: &mut Receiver, length: u64) -> Result<()> {
    match pipeline.reply::<u64>().await? {
        acknowledged if acknowledged == length => Ok(()),
        other => Err(Error::Malformed(format!("{other} bytes acknowledged, not {length}"))),
    }
}

/// The reply is the replica's length. The [chunks that cover](chunk::covering) `range` follow.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReadBlock {
    pub token: BlockToken,
    pub range: Range<u64>,
}

/// How much of a block that is being written can be read.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReplicaLength(pub BlockToken);

/// Checks the chunks that cover a range as they arrive, and trims them to the range.
pub struct RangeCheck {
    hasher: ChunkHasher,
    wanted: Range<u64>,
    chunks_end: u64,
}

impl RangeCheck {
    pub fn new(token: &BlockToken, wanted: Range<u64>, replica_length: u64) -> Result<Self> {
        if replica_length < wanted.end {
            return Err(Error::NoReplica(token.block));
        }
        let chunks_end = chunk::covering(wanted.clone(), replica_length).end;
        Ok(Self { hasher: ChunkHasher::new(token.block, wanted.start), wanted, chunks_end })
    }

    /// The chunks to get next, of at most `step` bytes; `None` at the end.
    pub fn next_chunks(&self, step: u64) -> Option<Range<u64>> {
        let start = self.hasher.offset();
        (start < self.wanted.end).then(|| start..self.chunks_end.min(start + step))
    }

    /// Takes the stored form of `chunks`. A damaged chunk fails all of them.
    pub fn verify(&mut self, chunks: Range<u64>, stored: Bytes) -> Result<Vec<Bytes>> {
        let mut pieces = self.hasher.verify(stored, chunks.end - chunks.start)?;
        if let Some(last) = pieces.last_mut() {
            last.truncate(last.len() - chunks.end.saturating_sub(self.wanted.end) as usize);
        }
        if let Some(first) = pieces.first_mut() {
            *first = first.slice(self.wanted.start.saturating_sub(chunks.start) as usize..);
        }
        Ok(pieces)
    }
}

/// A range of a block, arriving from one node.
pub struct RemoteRead {
    receiver: Receiver,
    check: RangeCheck,
}

impl RemoteRead {
    pub async fn open(
        endpoint: &Endpoint,
        node: &NodeAddress,
        token: BlockToken,
        range: Range<u64>,
    ) -> Result<Self> {
        let call = ReadBlock { token, range: range.clone() };
        let mut receiver = endpoint.open(&node.peer(), &call).await?.receiver;
        let check = RangeCheck::new(&token, range, receiver.reply().await?)?;
        Ok(Self { receiver, check })
    }

    /// The next chunk's checked bytes; `None` at the end of the range.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let Some(chunk) = self.check.next_chunks(CHUNK_BYTES) else { return Ok(None) };
        let stored = self.receiver.receive_bytes(chunk::stored_size(chunk.clone())).await?;
        Ok(self.check.verify(chunk, stored)?.pop())
    }
}
