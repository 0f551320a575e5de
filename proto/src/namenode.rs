//! What clients ask of the NameNode.

use std::net::SocketAddr;
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::rpc::{Peer, ServerName};
use crate::security::{BlockToken, Credentials};
use crate::{BlockId, ClientId, DfsPath, FileId, LeaseId, Name, Timestamp, calls};

pub const DEFAULT_BLOCK_SIZE: u64 = 64 << 20;
/// The folder in each home that holds what its user has removed.
pub const TRASH: &str = ".Trash";
pub const BLOCK_SIZES: RangeInclusive<u64> = 512..=2 << 30;
pub const DEFAULT_REPLICATION: u8 = 3;
pub const REPLICATIONS: RangeInclusive<u8> = 1..=32;

calls! {
    1: Stat -> FileStatus;
    2: List -> Listing;
    3: Locate -> Locations;
    4: Summarize -> Summary;
    5: Change -> Option<Opened>;
    6: RenewLease -> ();
    7: Recover -> u64;
    8: SuspectReplica -> ();
    9: CheckAccess -> ();
    10: RenewCredentials -> Credentials;
    11: RenewLeases -> ();
    12: InspectLease -> Opened;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Stat(pub DfsPath);

/// What is known about a file or folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStatus {
    pub id: FileId,
    /// The last name of its path.
    pub name: Name,
    pub is_folder: bool,
    /// Zero for a folder. Of a file that is being written, the bytes known to be on disk.
    pub length: u64,
    pub replication: u8,
    pub block_size: u64,
    pub owner: Name,
    pub group: Name,
    /// The permission bits and the sticky bit, as in `0o1777`.
    pub mode: u16,
    pub modified: Timestamp,
    pub accessed: Timestamp,
    /// Whether a writer holds it.
    pub is_open: bool,
    /// How many entries a folder has.
    pub children: u32,
}

/// One page of a folder: the entries whose names sort after `after`.
#[derive(Debug, Serialize, Deserialize)]
pub struct List {
    pub path: DfsPath,
    pub after: Name,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub entries: Vec<FileStatus>,
    pub has_more: bool,
}

/// The first page of the blocks that overlap `range`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Locate {
    pub file: FileRef,
    pub range: Range<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FileRef {
    Path(DfsPath),
    /// A file that was located before, wherever it has moved since.
    Seen(FileVersion),
}

/// A file's bytes stay the same, though more may follow, for as long as its version does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    pub file: FileId,
    pub truncations: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Locations {
    pub status: FileStatus,
    pub version: FileVersion,
    pub blocks: Vec<LocatedBlock>,
}

/// A block of a file, and where to read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocatedBlock {
    pub token: BlockToken,
    /// Where the block starts in its file.
    pub offset: u64,
    pub length: u64,
    /// The block is being written, and its nodes may hold more than `length`.
    pub is_open: bool,
    /// The nodes with a good replica, best first.
    pub nodes: Vec<NodeAddress>,
    /// Nodes whose replica has damaged chunks. Its other chunks can still be used.
    pub damaged: Vec<NodeAddress>,
}

impl LocatedBlock {
    pub fn end(&self) -> u64 {
        self.offset + self.length
    }
}

/// How to reach a DataNode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeAddress {
    pub name: Name,
    pub rack: Name,
    pub address: SocketAddr,
    pub local_socket: Option<LocalSocket>,
}

impl NodeAddress {
    pub fn peer(&self) -> Peer {
        Peer { name: ServerName::DataNode(self.name.clone()), address: self.address }
    }
}

/// Where readers on a DataNode's machine can get descriptors of its replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalSocket {
    pub id: u64,
    /// Anyone could take the name of a dead node's socket, so readers check who listens.
    pub user: u32,
}

impl LocalSocket {
    pub fn address(&self) -> std::io::Result<std::os::unix::net::SocketAddr> {
        crate::sys::local_socket(&format!("minihdfs-{:016x}", self.id))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Summarize(pub DfsPath);

/// What a path holds, itself included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub usage: Usage,
    pub quota: Quota,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub folders: u64,
    pub files: u64,
    pub bytes: u64,
    /// Bytes times replication.
    pub space: u64,
}

/// Limits on what a folder may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    /// Files and folders, the folder itself included.
    pub names: Option<u64>,
    /// Bytes times replication.
    pub space: Option<u64>,
}

/// Succeeds if the caller has `access` (4 read, 2 write, 1 search) to `path`.
#[derive(Debug, Serialize, Deserialize)]
pub struct CheckAccess {
    pub path: DfsPath,
    pub access: u16,
}

/// A change that is applied once, however often it is sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub stamp: Stamp,
    pub edit: Edit,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub client: ClientId,
    /// 0 for a client that stands for one change.
    pub number: u64,
    /// The client no longer waits for changes numbered below this.
    pub oldest_pending: u64,
}

/// Edits are journaled as they are: add variants at the end only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    Mkdir {
        path: DfsPath,
        mode: u16,
        parents: bool,
    },
    Rename {
        from: DfsPath,
        to: DfsPath,
        replace: bool,
    },
    Delete {
        path: DfsPath,
        recursive: bool,
    },
    Set {
        path: DfsPath,
        attribute: Attribute,
    },
    Concat {
        target: DfsPath,
        sources: Vec<DfsPath>,
    },
    /// Opens a new file, with its first block if nodes can be found for it. A caller that names the
    /// `lease` leaves the writing to those who `Resume` it, and gets no block.
    Create {
        path: DfsPath,
        options: CreateOptions,
        hints: PlacementHints,
        lease: Option<LeaseId>,
    },
    Append {
        path: DfsPath,
        lease: Option<LeaseId>,
    },
    /// Done at once at the edge of a block. Otherwise it opens the file, and takes effect when the
    /// kept part of the block has been copied to a new one.
    Truncate {
        path: DfsPath,
        length: u64,
    },
    /// Seals the open block, whose whole pipeline has synced `written` bytes, and opens the next.
    AddBlock {
        lease: Lease,
        written: u64,
        hints: PlacementHints,
    },
    /// Records that the open block's whole pipeline has synced `written` bytes.
    Sync {
        lease: Lease,
        written: u64,
    },
    /// Seals the open block like `AddBlock`, and closes the file.
    Complete {
        lease: Lease,
        written: u64,
        modified: Option<Timestamp>,
    },
    /// Gives up the lease. An atomic file vanishes; any other is closed with what it holds.
    Abandon {
        lease: Lease,
    },
    Admin(crate::admin::AdminEdit),
    /// Moves `to` to `aside` and `from` to `to`, in one step.
    Displace {
        from: DfsPath,
        to: DfsPath,
        aside: DfsPath,
    },
    /// Starts the lease's next turn, which shuts out the writers of earlier ones.
    Resume(Lease),
    /// Seals the open block like `AddBlock`, and opens no other.
    EndBlock {
        lease: Lease,
        written: u64,
    },
    /// Like `Abandon`, by anyone who may write the file.
    TakeOver {
        path: DfsPath,
    },
}

impl Edit {
    /// Whether it is a step of a write that is under way, for which the lease is all the right needed.
    pub fn is_under_lease(&self) -> bool {
        matches!(
            self,
            Self::AddBlock { .. }
                | Self::Sync { .. }
                | Self::Complete { .. }
                | Self::Abandon { .. }
                | Self::Resume(_)
                | Self::EndBlock { .. }
        )
    }
}

/// Something about a file or folder that can be changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Attribute {
    Mode(u16),
    /// `None` leaves that part as it is.
    Owner {
        user: Option<Name>,
        group: Option<Name>,
    },
    /// `None` leaves that time as it is.
    Times {
        modified: Option<Timestamp>,
        accessed: Option<Timestamp>,
    },
    Replication(u8),
    /// `None` lifts the limit.
    NameQuota(Option<u64>),
    /// `None` lifts the limit.
    SpaceQuota(Option<u64>),
}

/// How to create a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CreateOptions {
    pub block_size: u64,
    pub replication: u8,
    pub mode: u16,
    /// Replace a file of the same name.
    pub overwrite: bool,
    /// Create missing parent folders.
    pub parents: bool,
    /// The file gets its name when it is closed, so it appears whole or not at all.
    /// Turn this off for a file that others should read while it grows.
    pub atomic: bool,
}

impl Default for CreateOptions {
    fn default() -> Self {
        Self {
            block_size: DEFAULT_BLOCK_SIZE,
            replication: DEFAULT_REPLICATION,
            mode: 0o644,
            overwrite: false,
            parents: false,
            atomic: true,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlacementHints {
    /// The node that the writer runs on.
    pub near: Option<Name>,
    /// Nodes that have failed this writer.
    pub avoid: Vec<Name>,
}

/// The right to write a file, whatever it is renamed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub file: FileId,
    pub id: LeaseId,
    /// Tells apart the times that the file has been opened under this id.
    pub opening: u64,
    /// How often the file has been resumed since.
    pub turn: u32,
}

impl Lease {
    pub const ANY_TURN: u32 = u32::MAX;
    pub const ANY_OPENING: u64 = 0;

    /// It holds whenever no block is open.
    pub fn any_turn(self) -> Self {
        Self { turn: Self::ANY_TURN, ..self }
    }
}

/// The state of an open file after an edit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opened {
    pub lease: Lease,
    pub version: FileVersion,
    /// The offset in the file of the writer's next new byte.
    pub position: u64,
    pub status: FileStatus,
    pub has_open_block: bool,
    /// That block, if all of its pipeline is live.
    pub block: Option<WritableBlock>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WritableBlock {
    pub token: BlockToken,
    /// Where the block starts in the file. If that is before the writer's position, the writer
    /// first copies the file's bytes in between, and syncs.
    pub offset: u64,
    pub capacity: u64,
    pub pipeline: Vec<NodeAddress>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RenewLease(pub Lease);

/// Succeeds if the lease could be resumed, and the quotas let its file grow.
#[derive(Debug, Serialize, Deserialize)]
pub struct InspectLease(pub Lease);

/// Renews the leases of this id, on however many files.
#[derive(Debug, Serialize, Deserialize)]
pub struct RenewLeases(pub LeaseId);

/// Fences the open block, seals it at what its surviving nodes hold, and returns the offset at
/// which the writer goes on. Answers `NotReady` until that is done.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recover {
    pub lease: Lease,
    /// The block, and how many of its bytes the pipeline has acknowledged, if the caller knows.
    pub acknowledged: Option<(BlockId, u64)>,
}

/// Asks for a replica to be checked. Only its own node's verdict counts.
#[derive(Debug, Serialize, Deserialize)]
pub struct SuspectReplica {
    pub token: BlockToken,
    pub node: Name,
}

/// New credentials for the caller's own identity.
#[derive(Debug, Serialize, Deserialize)]
pub struct RenewCredentials;
