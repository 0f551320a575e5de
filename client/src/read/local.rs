//! Reading a replica's file directly, through a descriptor from its DataNode.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use minihdfs_proto::chunk::{self, CHUNK_BYTES};
use minihdfs_proto::datanode::RangeCheck;
use minihdfs_proto::local_read;
use minihdfs_proto::namenode::LocalSocket;
use minihdfs_proto::security::BlockToken;
use tokio::task::{JoinHandle, spawn_blocking};

const STEP_BYTES: u64 = 16 * CHUNK_BYTES;
/// Steps run side by side, so hashing can use more than one core.
const STEPS_AHEAD: usize = 3;

#[derive(Clone)]
pub struct LocalReplica {
    pub token: BlockToken,
    file: Arc<File>,
    length: u64,
}

/// A range of a block, being read from a local replica.
pub struct LocalRead {
    replica: LocalReplica,
    unrequested: Range<u64>,
    steps: VecDeque<JoinHandle<io::Result<Vec<Bytes>>>>,
    ready: std::vec::IntoIter<Bytes>,
}

impl LocalReplica {
    /// Gets a descriptor from the first of `sockets` that is on this machine and grants one.
    pub async fn open(sockets: Vec<LocalSocket>, token: BlockToken) -> Option<Self> {
        let first_granted =
            move || sockets.into_iter().find_map(|socket| local_read::request(socket, &token).ok());
        let (file, length) = spawn_blocking(first_granted).await.ok()??;
        Some(Self { token, file: Arc::new(file), length })
    }

    pub fn read(&self, range: Range<u64>) -> LocalRead {
        LocalRead {
            replica: self.clone(),
            unrequested: range,
            steps: VecDeque::new(),
            ready: Vec::new().into_iter(),
        }
    }

    fn read_step(&self, range: Range<u64>) -> io::Result<Vec<Bytes>> {
        let mut check = RangeCheck::new(&self.token, range, self.length)?;
        let Some(chunks) = check.next_chunks(STEP_BYTES) else { return Ok(Vec::new()) };
        let stored = chunk::read_stored(&self.file, chunks.clone())?;
        Ok(check.verify(chunks, stored.into())?)
    }
}

impl LocalRead {
    /// The next chunk's checked bytes; `None` at the end of the range.
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        if self.ready.len() == 0 {
            while self.steps.len() < STEPS_AHEAD && !self.unrequested.is_empty() {
                let Range { start, end } = self.unrequested;
                let (replica, step) =
                    (self.replica.clone(), start..end.min(chunk::chunk_start(start) + STEP_BYTES));
                self.unrequested.start = step.end;
                self.steps.push_back(spawn_blocking(move || replica.read_step(step)));
            }
            if let Some(step) = self.steps.pop_front() {
                self.ready = step.await??.into_iter();
            }
        }
        Ok(self.ready.next())
    }
}
