//! Sending one block to its nodes.

use std::collections::VecDeque;

use bytes::Bytes;
use minihdfs_proto::chunk::ChunkHasher;
use minihdfs_proto::datanode::{AfterPacket, Packet, WriteBlock, await_acknowledgement};
use minihdfs_proto::namenode::WritableBlock;
use minihdfs_proto::rpc::{Endpoint, Stream};
use minihdfs_proto::{Error, Name, Result};

/// How many packets may be on their way when another is sent. They are kept, in case they must be sent again.
const WINDOW: usize = 8;

/// Every failure of a node is an [`Error::Pipeline`].
pub struct Pipeline {
    pub block: WritableBlock,
    first_node: Name,
    stream: Stream,
    hasher: ChunkHasher,
    pub acknowledged: u64,
    pub unacknowledged: VecDeque<Bytes>,
    /// What the last packet asked for.
    pub last: AfterPacket,
}

impl Pipeline {
    pub async fn open(endpoint: &Endpoint, block: WritableBlock) -> Result<Self> {
        let empty = || Error::Malformed("a pipeline has no nodes".to_owned());
        let (first, downstream) = block.pipeline.split_first().ok_or_else(empty)?;
        let call = WriteBlock { token: block.token, downstream: downstream.to_vec() };
        Ok(Self {
            stream: endpoint
                .open(&first.peer(), &call)
                .await
                .map_err(|error| error.blaming(&first.name))?,
            first_node: first.name.clone(),
            hasher: ChunkHasher::new(block.token.block, 0),
            block,
            acknowledged: 0,
            unacknowledged: VecDeque::new(),
            last: AfterPacket::Nothing,
        })
    }

    /// How many more bytes the block takes.
    pub fn room(&self) -> u64 {
        self.block.capacity - self.hasher.offset()
    }

    pub async fn send(&mut self, data: Bytes, then: AfterPacket) -> Result<()> {
        let packet = Packet { length: data.len() as u32, then };
        self.unacknowledged.push_back(data.clone());
        self.last = then;
        if let Err(error) =
            self.stream.sender.send_with_bytes(&packet, self.hasher.protect(data)).await
        {
            // The node's last reply says better than this error which node failed.
            self.drain().await?;
            return Err(error.blaming(&self.first_node));
        }
        self.await_while(|pipeline| pipeline.unacknowledged.len() > WINDOW).await
    }

    /// Waits until every packet is acknowledged.
    pub async fn drain(&mut self) -> Result<()> {
        self.await_position(u64::MAX).await
    }

    /// Likewise for the packets that start before `end`, which is a position in the file.
    pub async fn await_position(&mut self, end: u64) -> Result<()> {
        self.await_while(|pipeline| pipeline.block.offset + pipeline.acknowledged < end).await
    }

    async fn await_while(&mut self, is_due: impl Fn(&Self) -> bool) -> Result<()> {
        while let Some(packet) = self.unacknowledged.front().filter(|_| is_due(self)) {
            let length = self.acknowledged + packet.len() as u64;
            let acknowledged = await_acknowledgement(&mut self.stream.receiver, length).await;
            acknowledged.map_err(|error| error.blaming(&self.first_node))?;
            self.unacknowledged.pop_front();
            self.acknowledged = length;
        }
        Ok(())
    }
}
