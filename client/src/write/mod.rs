//! Writing a file. [`FileWriter`] gathers packets; a `streamer` task sends them down one block's
//! `pipeline` after another.

mod pipeline;
mod streamer;

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::FutureExt;
use minihdfs_proto::datanode::PACKET_BYTES;
use minihdfs_proto::namenode::Opened;
use minihdfs_proto::{DfsPath, Error, Result, Timestamp};
use streamer::{Command, Goal, Streamer};
use tokio::io::AsyncWrite;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::PollSender;

use crate::Client;

const PACKET: usize = PACKET_BYTES as usize;

/// A file that is open for writing.
///
/// If a DataNode dies, the write goes on with others. It holds about 12 MiB at most.
/// `AsyncWrite`'s `flush` is [`hflush`](Self::hflush), and its `shutdown` is [`close`](Self::close).
///
/// **Call `close`.** If a writer is dropped, an atomic file never appears, and any other file keeps
/// what was flushed and perhaps some more.
pub struct FileWriter {
    commands: PollSender<Command>,
    failure: Arc<OnceLock<Error>>,
    packet: Vec<u8>,
    position: u64,
    modified: Option<Timestamp>,
    awaited: Option<(Goal, oneshot::Receiver<()>)>,
    is_closed: bool,
}

impl FileWriter {
    pub(crate) fn start(client: Client, path: DfsPath, opened: Opened) -> Self {
        let (commands, queue) = mpsc::channel(1);
        let failure = Arc::new(OnceLock::new());
        let position = opened.position;
        tokio::spawn(Streamer::new(client, path, opened).run(queue, failure.clone()));
        Self {
            commands: PollSender::new(commands),
            failure,
            packet: Vec::new(),
            position,
            modified: None,
            awaited: None,
            is_closed: false,
        }
    }

    pub(crate) async fn finish_truncation(
        client: Client,
        path: DfsPath,
        opened: Opened,
    ) -> Result<()> {
        let mut writer = Self::start(client, path, opened);
        writer.reach(Goal::Rewrite).await?;
        writer.close().await
    }

    /// The file's length once all that has been written is in it.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Sets the modification time that the file gets when it is closed.
    pub fn set_modified(&mut self, time: Timestamp) {
        self.modified = Some(time);
    }

    /// Writes `bytes`, without a copy if they are many.
    pub async fn write_bytes(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            let is_whole_packet = self.packet.is_empty() && bytes.len() >= PACKET;
            let amount = if is_whole_packet {
                std::future::poll_fn(|context| self.poll_room(context)).await?;
                self.send(bytes.slice(..PACKET), Goal::Send)?;
                self.position += PACKET_BYTES;
                PACKET
            } else {
                std::future::poll_fn(|context| self.poll_gather(context, &bytes)).await?
            };
            bytes = bytes.slice(amount..);
        }
        Ok(())
    }

    /// Returns when every node of the pipeline has all that was written, and new readers see it.
    /// That survives the death of this process and of DataNodes' processes, but not a power cut.
    pub async fn hflush(&mut self) -> Result<()> {
        self.hflush_to(u64::MAX).await
    }

    /// Like [`hflush`](Self::hflush), but it waits only for the bytes before `position`. The later
    /// ones stay on their way, which keeps the nodes busy.
    pub async fn hflush_to(&mut self, position: u64) -> Result<()> {
        self.reach(Goal::Flush(position)).await
    }

    /// Like [`hflush`](Self::hflush), and the bytes are on disk.
    pub async fn hsync(&mut self) -> Result<()> {
        self.reach(Goal::Sync).await
    }

    /// Returns when the whole file and its name are on disk.
    pub async fn close(mut self) -> Result<()> {
        self.reach(Goal::Close(self.modified)).await
    }

    /// Ends the block, so that the next to [resume](Client::resume) the file has nothing to recover.
    /// This writer can do no more after that.
    pub async fn pause(&mut self) -> Result<()> {
        self.reach(Goal::Pause).await
    }

    /// Gives the file up as dropping does, and returns when the NameNode has been told.
    pub async fn abandon(mut self) {
        self.packet.clear();
        let _ = self.reach(Goal::Abandon).await;
    }

    async fn reach(&mut self, goal: Goal) -> Result<()> {
        // What a cancelled call was waiting for says nothing about this one.
        self.awaited = None;
        std::future::poll_fn(|context| self.poll_goal(context, goal)).await
    }

    fn poll_goal(&mut self, context: &mut Context<'_>, goal: Goal) -> Poll<Result<()>> {
        if self.is_closed {
            return Poll::Ready(Ok(()));
        }
        if self.awaited.as_ref().is_none_or(|(awaited, _)| *awaited != goal) {
            ready!(self.poll_room(context))?;
            let packet = std::mem::take(&mut self.packet).into();
            self.awaited = Some((goal, self.send(packet, goal)?));
        }
        if let Some((_, done)) = &mut self.awaited {
            let outcome = ready!(done.poll_unpin(context));
            self.awaited = None;
            outcome.map_err(|_| self.failure())?;
        }
        self.is_closed = matches!(goal, Goal::Close(_));
        Poll::Ready(Ok(()))
    }

    fn poll_gather(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        if self.is_closed || self.failure.get().is_some() {
            return Poll::Ready(Err(self.failure()));
        }
        if self.packet.len() == PACKET {
            ready!(self.poll_room(context))?;
            let packet = std::mem::replace(&mut self.packet, Vec::with_capacity(PACKET));
            self.send(packet.into(), Goal::Send)?;
        }
        let amount = bytes.len().min(PACKET - self.packet.len());
        self.packet.extend_from_slice(&bytes[..amount]);
        self.position += amount as u64;
        self.awaited = None;
        Poll::Ready(Ok(amount))
    }

    fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.commands.poll_reserve(context).map_err(|_| self.failure())
    }

    fn send(&mut self, data: Bytes, goal: Goal) -> Result<oneshot::Receiver<()>> {
        let (done, awaited) = oneshot::channel();
        self.commands.send_item(Command { data, goal, done }).map_err(|_| self.failure())?;
        Ok(awaited)
    }

    fn failure(&self) -> Error {
        self.failure
            .get()
            .cloned()
            .unwrap_or_else(|| Error::Invalid("the file is closed".to_owned()))
    }
}

impl AsyncWrite for FileWriter {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_gather(context, bytes).map_err(Into::into)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_goal(context, Goal::Flush(u64::MAX)).map_err(Into::into)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let goal = Goal::Close(self.modified);
        self.poll_goal(context, goal).map_err(Into::into)
    }
}
