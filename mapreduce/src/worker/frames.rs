//! Messages between a TaskTracker and a task process: a 32-bit length, then the value.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use minihdfs_client::Member;
use minihdfs_proto::{Name, codec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::protocol::{JobLaunch, Progress, Success};

/// The first message, which the node's own executable reads.
#[derive(Serialize, Deserialize)]
pub struct Startup {
    pub readable: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// The job's own entries in the node's cache.
    pub granted: Vec<PathBuf>,
    pub program: Option<PathBuf>,
    pub has_own_tmp: bool,
}

/// The second message. Assignments follow.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    pub launch: Arc<JobLaunch>,
    pub namenodes: Vec<Member>,
    pub node: Name,
    pub scratch: Vec<PathBuf>,
    pub side_files: Vec<(String, PathBuf)>,
}

#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    Progress(Progress),
    Ended(Result<Success, String>),
}

/// For what a task sends, which its tracker has no reason to trust.
const MAX_BYTES: usize = 200 << 10;

pub fn encode<T: Serialize>(message: &T) -> Vec<u8> {
    let body = codec::encode(message);
    [&(body.len() as u32).to_le_bytes(), &body[..]].concat()
}

/// Reads one message and not a byte more, since the rest may be for another program.
pub fn read<T: DeserializeOwned>(socket: &mut impl Read) -> Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok(codec::decode(&body)?)
}

/// Takes a message off the front of `received`, if all of it is there.
pub fn take<T: DeserializeOwned>(received: &mut Vec<u8>) -> Result<Option<T>> {
    let Some((&length, rest)) = received.split_first_chunk() else { return Ok(None) };
    let length = u32::from_le_bytes(length) as usize;
    ensure!(length <= MAX_BYTES, "the task's report is larger than {MAX_BYTES} bytes");
    let Some(body) = rest.get(..length) else { return Ok(None) };
    let message = codec::decode(body)?;
    received.drain(..4 + length);
    Ok(Some(message))
}
