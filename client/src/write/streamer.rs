//! The task behind a writer: it opens blocks, keeps the lease, and gets past broken pipelines.
//!
//! Invariant: every byte that was written is acknowledged by a whole pipeline, or sealed by the
//! NameNode, or still held here to be sent again.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use minihdfs_proto::datanode::AfterPacket;
use minihdfs_proto::namenode::{
    Edit, FileVersion, Lease, Opened, PlacementHints, Recover, RenewLease, WritableBlock,
};
use minihdfs_proto::rpc::Backoff;
use minihdfs_proto::{DfsPath, Error, Name, Result, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::pipeline::Pipeline;
use crate::Client;
use crate::read::Cursor;

const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How long pipelines may keep failing without a byte getting through.
const PATIENCE: Duration = Duration::from_secs(30);
const AVOID_FOR: Duration = Duration::from_secs(30);
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Command {
    pub data: Bytes,
    pub goal: Goal,
    pub done: oneshot::Sender<()>,
}

/// How far a command's data, and all before it, must get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Send,
    /// Up to this position in the file.
    Flush(u64),
    Sync,
    /// Replace the file's tail with the part of it that is kept, though nothing new is written.
    Rewrite,
    Close(Option<Timestamp>),
    /// Seal the block, and leave the file open for another writer.
    Pause,
    Abandon,
}

pub struct Streamer {
    client: Client,
    path: DfsPath,
    lease: Lease,
    version: FileVersion,
    /// When the lease was last known to hold.
    renewed: Arc<Mutex<Instant>>,
    /// A block that came with the file, and the offset of its first new byte.
    first_block: Option<(WritableBlock, u64)>,
    pipeline: Option<Pipeline>,
    unsent: VecDeque<Bytes>,
    failed_nodes: Vec<(Name, Instant)>,
}

impl Streamer {
    pub fn new(
        client: Client,
        path: DfsPath,
        Opened { lease, version, position, block, .. }: Opened,
    ) -> Self {
        Self {
            client,
            path,
            lease,
            version,
            renewed: Arc::new(Mutex::new(Instant::now())),
            first_block: block.map(|block| (block, position)),
            pipeline: None,
            unsent: VecDeque::new(),
            failed_nodes: Vec::new(),
        }
    }

    /// Sets `failure` before it lets go of any channel, so a writer that finds one closed can say why.
    pub async fn run(
        mut self,
        mut commands: mpsc::Receiver<Command>,
        failure: Arc<OnceLock<Error>>,
    ) {
        let mut current = None;
        let lease_lost = keep_lease(self.client.clone(), self.lease, self.renewed.clone());
        let mut outcome = tokio::select! {
            last_goal = self.serve(&mut commands, &mut current) => last_goal,
            error = lease_lost => Err(error),
        };
        // Outside the `select`: a renewal that crosses the close would report the lease lost.
        if let Ok(Goal::Close(modified)) = outcome {
            let complete = Edit::Complete { lease: self.lease, written: self.written(), modified };
            outcome = self.client.edit(complete).await.and(outcome);
        }
        if outcome == Ok(Goal::Pause) {
            let end = Edit::EndBlock { lease: self.lease, written: self.written() };
            outcome = self.client.edit(end).await.and(outcome);
        }
        // A file that was resumed is not this writer's to give up.
        if self.lease.turn == 0
            && !matches!(outcome, Ok(Goal::Close(_) | Goal::Pause) | Err(Error::LeaseLost))
        {
            self.pipeline = None;
            // If this does not get through, the lease lapses by itself.
            let _ = tokio::time::timeout(
                FAREWELL,
                self.client.edit(Edit::Abandon { lease: self.lease }),
            )
            .await;
        }
        match outcome {
            Ok(_) => current.into_iter().for_each(|done| _ = done.send(())),
            Err(error) => _ = failure.set(error),
        }
    }

    /// Carries out commands up to the one that ends the file, whose goal it returns.
    async fn serve(
        &mut self,
        commands: &mut mpsc::Receiver<Command>,
        current: &mut Option<oneshot::Sender<()>>,
    ) -> Result<Goal> {
        while let Some(Command { data, goal, done }) = commands.recv().await {
            *current = Some(done);
            if goal == Goal::Abandon {
                break;
            }
            self.unsent.extend(Some(data).filter(|data| !data.is_empty()));
            self.deliver(goal).await?;
            match goal {
                Goal::Close(_) | Goal::Pause => return Ok(goal),
                Goal::Sync => {
                    self.client
                        .edit(Edit::Sync { lease: self.lease, written: self.written() })
                        .await?
                }
                // A process that was paused must not call a flush done if its file has been taken over.
                Goal::Flush(_) if self.renewed.lock().elapsed() > 2 * RENEW_EVERY => {
                    self.client.namenodes().call(&RenewLease(self.lease)).await?;
                }
                _ => {}
            }
            current.take().into_iter().for_each(|done| _ = done.send(()));
        }
        Ok(Goal::Abandon)
    }

    async fn deliver(&mut self, goal: Goal) -> Result<()> {
        let mut backoff = Backoff::new(PATIENCE);
        loop {
            let error = match self.try_deliver(goal).await {
                Err(error @ Error::Pipeline { .. }) => error,
                delivered => return delivered,
            };
            tracing::debug!("{}: moving on to a new block after: {error}", self.path);
            if let Error::Pipeline { node, .. } = &error {
                self.failed_nodes.push((node.clone(), Instant::now()));
            }
            if let Some(broken) = self.pipeline.take() {
                if broken.acknowledged > 0 {
                    backoff = Backoff::new(PATIENCE);
                }
                self.take_back(broken, &error).await?;
            }
            backoff.pause(error).await?;
        }
    }

    async fn try_deliver(&mut self, goal: Goal) -> Result<()> {
        let wanted = match goal {
            Goal::Sync => AfterPacket::Sync,
            Goal::Close(_) | Goal::Pause => AfterPacket::Seal,
            _ => AfterPacket::Nothing,
        };
        if goal == Goal::Rewrite {
            self.open_pipeline().await?;
        }
        while !self.unsent.is_empty() {
            self.open_pipeline().await?;
            let (Some(pipeline), Some(next)) = (&mut self.pipeline, self.unsent.front_mut()) else {
                break;
            };
            let data = next.split_to(pipeline.room().min(next.len() as u64) as usize);
            self.unsent.pop_front_if(|rest| rest.is_empty());
            let then = match pipeline.room() - data.len() as u64 {
                0 => AfterPacket::Seal,
                _ if self.unsent.is_empty() => wanted,
                _ => AfterPacket::Nothing,
            };
            pipeline.send(data, then).await?;
        }
        let Some(pipeline) = self.pipeline.as_mut().filter(|_| goal != Goal::Send) else {
            return Ok(());
        };
        if wanted != AfterPacket::Nothing && ![wanted, AfterPacket::Seal].contains(&pipeline.last) {
            pipeline.send(Bytes::new(), wanted).await?;
        }
        pipeline.await_position(if let Goal::Flush(end) = goal { end } else { u64::MAX }).await
    }

    /// Makes sure that there is a pipeline with room.
    async fn open_pipeline(&mut self) -> Result<()> {
        match &mut self.pipeline {
            Some(pipeline) if pipeline.room() > 0 => return Ok(()),
            Some(full) => full.drain().await?,
            None => {}
        }
        let (block, position) = match self.first_block.take() {
            Some(first) => first,
            None => self.add_block().await?,
        };
        let mut pipeline = Pipeline::open(self.client.namenodes().endpoint(), block).await?;
        if pipeline.block.offset < position {
            self.copy_tail(&mut pipeline, position).await?;
        }
        self.pipeline = Some(pipeline);
        Ok(())
    }

    async fn add_block(&mut self) -> Result<(WritableBlock, u64)> {
        loop {
            self.failed_nodes.retain(|(_, when)| when.elapsed() < AVOID_FOR);
            let avoid = self.failed_nodes.iter().map(|(node, _)| node.clone()).collect();
            let hints = PlacementHints { near: self.client.near.clone(), avoid };
            let opened = self
                .client
                .open_for_writing(Edit::AddBlock {
                    lease: self.lease,
                    written: self.written(),
                    hints,
                })
                .await?;
            self.pipeline = None;
            // There is none if the NameNode restarted between adding it and answering.
            if let Some(block) = opened.block {
                return Ok((block, opened.position));
            }
        }
    }

    /// Starts a block with the file's own bytes up to `end`, and swaps it in for the old tail.
    async fn copy_tail(&self, pipeline: &mut Pipeline, end: u64) -> Result<()> {
        let mut tail = Cursor::at(
            self.client.clone(),
            self.path.clone(),
            self.version,
            pipeline.block.offset..end,
        );
        let mut remaining = end - pipeline.block.offset;
        while remaining > 0 {
            let bytes = tail.next().await?;
            remaining -= bytes.len() as u64;
            pipeline
                .send(bytes, if remaining == 0 { AfterPacket::Sync } else { AfterPacket::Nothing })
                .await?;
        }
        pipeline.drain().await?;
        self.client.edit(Edit::Sync { lease: self.lease, written: pipeline.acknowledged }).await
    }

    /// Has a broken pipeline's block sealed, and queues again what did not make it into that.
    async fn take_back(&mut self, broken: Pipeline, cause: &Error) -> Result<()> {
        let Pipeline { block, acknowledged, unacknowledged: mut resend, .. } = { broken };
        // With nothing acknowledged, the next `AddBlock` simply drops the block.
        if acknowledged > 0 {
            let recover = Recover {
                lease: self.lease,
                acknowledged: Some((block.token.block, acknowledged)),
            };
            let sealed_to = self.client.namenodes().call(&recover).await?;
            let lost = || {
                Error::Invalid(format!(
                    "`{}' cannot be completed: its last bytes were lost with {cause}",
                    self.path
                ))
            };
            let mut arrived =
                sealed_to.checked_sub(block.offset + acknowledged).ok_or_else(lost)? as usize;
            for packet in &mut resend {
                let skipped = arrived.min(packet.len());
                packet.advance(skipped);
                arrived -= skipped;
            }
        }
        resend.retain(|packet| !packet.is_empty());
        resend.append(&mut self.unsent);
        self.unsent = resend;
        Ok(())
    }

    /// How much of the open block its whole pipeline has acknowledged.
    fn written(&self) -> u64 {
        self.pipeline.as_ref().map_or(0, |pipeline| pipeline.acknowledged)
    }
}

/// Returns when the lease is lost.
async fn keep_lease(client: Client, lease: Lease, renewed: Arc<Mutex<Instant>>) -> Error {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        let asked = Instant::now();
        match client.namenodes().call_once(&RenewLease(lease)).await {
            Ok(()) => *renewed.lock() = asked,
            Err(error @ (Error::LeaseLost | Error::Denied(_))) => return error,
            Err(_) => {}
        }
    }
}
