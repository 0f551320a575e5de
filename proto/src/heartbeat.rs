//! What DataNodes tell every NameNode, and the orders that they get back from the leader.
//!
//! A node registers, reports all its replicas in pages, and from then on reports each change. Beside
//! that it keeps a heartbeat waiting at the NameNode, which answers as soon as it has an order.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::group::Member;
use crate::namenode::{LocalSocket, NodeAddress};
use crate::security::{BlockToken, Revocations, TokenKey};
use crate::software::Software;
use crate::{BlockId, ClusterId, Epoch, Name, Session, Tick, calls};

/// The longest that a heartbeat is held.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// The most replicas or events in one report.
pub const REPORT_PAGE: usize = 10_000;

calls! {
    30: Register -> Registered;
    31: Heartbeat -> Option<Orders>;
    32: BlockReport -> ();
    33: ReplicaEvents -> ();
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Register {
    /// One for each data endpoint.
    pub addresses: Vec<SocketAddr>,
    pub local_socket: Option<LocalSocket>,
    /// Its TCP port for Hadoop's clients.
    pub gateway: Option<SocketAddr>,
    pub rack: Name,
    pub machine: Name,
    pub process: Process,
    pub software: Software,
    pub history: Option<History>,
    pub load: Load,
}

/// Tells a second process with the same name from a reconnection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Drawn at start, since processes on different machines can have the same pid.
    pub nonce: u32,
}

impl Register {
    /// A disk is locked by the process that uses it, so if this holds, the earlier one has ended.
    pub fn shares_a_disk_with(&self, other: &Register) -> bool {
        let is_shared =
            |disk: &DiskUsage| other.load.disks.iter().any(|its| its.folder == disk.folder);
        self.machine == other.machine && self.load.disks.iter().any(is_shared)
    }
}

/// The newest point of a NameNode's journal that a node has heard of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub cluster: ClusterId,
    pub epoch: Epoch,
    /// How many entries had been applied.
    pub position: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Registered {
    pub session: Session,
    pub token_key: TokenKey,
    pub now: Tick,
    pub revocations: Revocations,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub session: Session,
    /// How many orders the node has received in this session.
    pub received: u64,
    /// The term of the last orders in this session.
    pub term: Option<u64>,
    pub history: Option<History>,
    /// As the last orders have listed them.
    pub members: Vec<Member>,
    pub revocations_version: u64,
    pub load: Load,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    pub disks: Vec<DiskUsage>,
    /// Reads and writes under way.
    pub streams: u32,
    pub bytes_served: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskUsage {
    pub folder: String,
    pub capacity: u64,
    /// By replicas.
    pub used: u64,
    /// For more replicas.
    pub available: u64,
    /// Why the disk is out of use.
    pub failure: Option<String>,
}

/// What only a leader answers to a heartbeat.
#[derive(Debug, Serialize, Deserialize)]
pub struct Orders {
    /// The leader's term. A node refuses orders from an older term than it has seen.
    pub term: u64,
    /// This NameNode's journal does not continue the one that the node registered with.
    pub is_other_history: bool,
    pub members: Vec<Member>,
    pub token_key: TokenKey,
    pub now: Tick,
    /// `None` while the NameNode's history is in doubt: the node keeps what it remembers.
    pub history: Option<History>,
    /// Sent when the node's copy is out of date.
    pub revocations: Option<Revocations>,
    pub orders: Vec<Order>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Delete(BlockId),
    /// End all writing to the block, for good, and report what is there.
    Fence(BlockId),
    /// Fetch the block, taking each chunk from the first source that has it right.
    Copy {
        token: BlockToken,
        length: u64,
        sources: Vec<NodeAddress>,
    },
    Verify(BlockId),
    /// Keep a copy of the NameNode's latest checkpoint.
    KeepCheckpoint,
}

/// All of a node's sealed replicas with ids in `from..=through`, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockReport {
    pub session: Session,
    pub from: BlockId,
    pub through: BlockId,
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub block: BlockId,
    pub length: u64,
    pub condition: Condition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    /// Sealed by the process that wrote it, so it has every byte that the node acknowledged.
    Whole,
    /// Found at start, or never written: bytes that were not synced may be gone.
    Salvaged,
    /// Some of its chunks fail their checksums.
    Damaged,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaEvents {
    pub session: Session,
    pub events: Vec<ReplicaEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaEvent {
    Holds(Replica),
    Gone(BlockId),
    CopyFailed(BlockId),
    /// The node is about to stop, and expects to be back soon.
    Leaving,
    /// All deletions that were ordered before this session and term have been reported.
    Obeys {
        session: Session,
        term: u64,
    },
}
