//! What operators ask of the NameNode.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::group::MemberReport;
use crate::heartbeat::DiskUsage;
use crate::namenode::Usage;
use crate::rpc::NameNodes;
use crate::security::{Credentials, Principal, Purpose, Role, UserToken};
use crate::software::Software;
use crate::{DfsPath, Error, Name, Result, Timestamp, calls, durable};

calls! {
    20: GetReport -> ClusterReport;
    21: Fsck -> FsckPage;
    22: IssueCredentials -> Credentials;
    23: ListUsers -> Vec<(Name, Account)>;
    24: Balance -> BalanceProgress;
    25: Backup -> BackupHeader;
    26: ConfirmHistory -> ();
    27: Invite -> Credentials;
    28: Redeem -> Admission;
    29: IssueToken -> UserToken;
}

/// Journaled as they are: add variants at the end only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AdminEdit {
    /// Records a user's groups, and makes the home folder if it is missing.
    SetUser {
        name: Name,
        account: Account,
    },
    Revoke(Principal),
    SetService {
        node: Name,
        service: Service,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub is_admin: bool,
    pub groups: Vec<Name>,
}

/// What the operator wants of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    Active,
    /// It takes no new blocks, and its replicas still count while it is down, until this time.
    Maintenance {
        until: Timestamp,
    },
    /// It takes no new blocks, and its replicas are copied elsewhere.
    Decommissioning,
    /// It has been revoked, and is no longer part of the cluster.
    Removed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GetReport;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterReport {
    pub blocks: u64,
    /// Blocks that are waiting for a copy, or being copied.
    pub repairing: u64,
    /// At the rate of the last half minute.
    pub repair_ends_in: Option<Duration>,
    /// Blocks with no good replica on a live node, and with fewer than they could have. Both are
    /// counted in the background, and may be some seconds old.
    pub unreadable: u64,
    pub under_replicated: u64,
    pub open_files: u64,
    /// What the root holds.
    pub usage: Usage,
    pub namenodes: Vec<MemberReport>,
    /// It grows by one whenever a NameNode takes the lead.
    pub term: u64,
    pub nodes: Vec<NodeReport>,
    /// DataNodes remember another history than the NameNode's.
    pub is_in_doubt: bool,
    /// What is wrong, each with its remedy.
    pub problems: Vec<String>,
}

impl ClusterReport {
    /// The bytes that replicas take on live nodes, and that are left there for more.
    pub fn space(&self) -> (u64, u64) {
        let live = self.nodes.iter().filter(|node| node.is_live).map(NodeReport::space);
        live.fold((0, 0), |(used, left), more| (used + more.0, left + more.1))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeReport {
    pub name: Name,
    pub rack: Name,
    pub machine: Name,
    pub address: Option<std::net::SocketAddr>,
    /// Its TCP port for Hadoop's clients.
    pub gateway: Option<std::net::SocketAddr>,
    pub pid: Option<u32>,
    pub software: Option<Software>,
    /// It is heard from, and its block report is in.
    pub is_live: bool,
    pub silent_for: Duration,
    /// It was stopped in good order, and is expected back.
    pub is_restarting: bool,
    pub service: Service,
    /// Out of service, and no block depends on it any more.
    pub can_stop: bool,
    pub replicas: u64,
    /// Replicas whose ids this NameNode never issued. They are kept.
    pub foreign_replicas: u64,
    pub disks: Vec<DiskUsage>,
    /// Reads and writes under way.
    pub streams: u32,
    /// Block bytes sent to readers over QUIC since the node started.
    pub bytes_served: u64,
}

impl NodeReport {
    /// In a few words, for people.
    pub fn state(&self) -> String {
        let presence = match self {
            Self { is_live: true, .. } => "live",
            Self { is_restarting: true, .. } => "restarting",
            _ => "silent",
        };
        let readiness = if self.can_stop { "can stop" } else { "still needed" };
        match self.service {
            Service::Active | Service::Removed => presence.to_owned(),
            Service::Decommissioning => format!("{presence}, decommissioning, {readiness}"),
            Service::Maintenance { until } => {
                format!("{presence}, in maintenance until {}, {readiness}", until.local())
            }
        }
    }

    /// The bytes that replicas take, and that are left for more.
    pub fn space(&self) -> (u64, u64) {
        let sum = |of: fn(&DiskUsage) -> u64| self.disks.iter().map(of).sum();
        (sum(|disk| disk.used), sum(|disk| disk.available))
    }
}

/// Checks one page of the files below `path`: those that come after `after`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fsck {
    pub path: DfsPath,
    pub after: Vec<Name>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FsckPage {
    pub health: Health,
    /// The files that have a block with too few good replicas.
    pub ailing: Vec<(String, Health)>,
    /// Where the next page starts, if there is one.
    pub next: Option<Vec<Name>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub files: u64,
    pub blocks: u64,
    /// Blocks with some good replicas, but fewer than wanted and than the cluster could hold.
    pub under_replicated: u64,
    /// Blocks whose only replicas are damaged.
    pub corrupt: u64,
    /// Blocks with no replica on a live node.
    pub missing: u64,
    /// Blocks with several replicas, all on one machine.
    pub on_one_machine: u64,
    /// Folders that the caller may not look into.
    pub skipped_folders: u64,
}

impl std::ops::AddAssign for Health {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.blocks += other.blocks;
        self.under_replicated += other.under_replicated;
        self.corrupt += other.corrupt;
        self.missing += other.missing;
        self.on_one_machine += other.on_one_machine;
        self.skipped_folders += other.skipped_folders;
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct IssueCredentials {
    pub name: Name,
    pub role: Role,
}

/// Makes an invitation: credentials that are good only for [`Redeem`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Invite {
    pub invitee: Invitee,
    pub lifetime: Duration,
}

/// An invitation with a name can be redeemed once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Invitee {
    User {
        name: Name,
        is_admin: bool,
    },
    /// Without a name, any number of nodes may join, under names that are not taken.
    DataNode(Option<Name>),
    NameNode(Name),
}

/// With the name that the caller would like, if the invitation has none.
#[derive(Debug, Serialize, Deserialize)]
pub struct Redeem(pub Name);

#[derive(Serialize, Deserialize)]
pub struct Admission {
    pub credentials: Credentials,
    /// For a NameNode.
    pub authority_pem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct IssueToken {
    /// By default the caller. Only an administrator may name another.
    pub user: Option<Name>,
    pub purpose: Purpose,
    pub lifetime: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListUsers;

/// Moves replicas from fuller to emptier nodes for the next few seconds. Repeat until done.
#[derive(Debug, Serialize, Deserialize)]
pub struct Balance {
    /// How far a node's load may lie from its fair share, in percent of that share.
    pub tolerance: u8,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BalanceProgress {
    pub is_done: bool,
    pub excess_bytes: u64,
}

/// A checkpoint's bytes follow the reply. An administrator gets a fresh one and the authority; a
/// DataNode gets the latest one alone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Backup;

#[derive(Serialize, Deserialize)]
pub struct BackupHeader {
    pub authority_pem: Option<String>,
    pub checkpoint_bytes: u64,
}

/// Saves a backup's checkpoint in a file, and returns the authority if it came too.
pub async fn fetch_backup(namenodes: &NameNodes, checkpoint: &Path) -> Result<Option<String>> {
    let (BackupHeader { authority_pem, checkpoint_bytes }, mut receiver) =
        namenodes.call_and_listen(&Backup).await?;
    let (path, runtime) = (checkpoint.to_owned(), tokio::runtime::Handle::current());
    let copy = move |file: &mut std::fs::File| {
        Ok(runtime
            .block_on(receiver.receive_file(file.try_clone()?, checkpoint_bytes))
            .map(drop)?)
    };
    let saved = tokio::task::spawn_blocking(move || durable::write_with(&path, copy)).await;
    saved.map_err(|stopped| Error::disk(checkpoint)(stopped.into()))??;
    Ok(authority_pem)
}

/// Agrees that this NameNode's history is the right one, though DataNodes remember another.
#[derive(Debug, Serialize, Deserialize)]
pub struct ConfirmHistory;
