use std::fmt;

use minihdfs_proto::namenode::{Change, Lease};
use minihdfs_proto::security::{Identity, Principal, Role, TokenKey};
use minihdfs_proto::{BlockId, ClusterId, Epoch, Error, FileId, LeaseId, Name, Result, Timestamp};
use serde::{Deserialize, Serialize};

use minihdfs_proto::security::SYSTEM_USER;

/// One step of the journal. The leader has settled in it all that is not a function of the state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub(crate) time: Timestamp,
    pub(crate) op: Op,
}

/// What applying an entry gave: the lease, if a file is open after it.
pub type Outcome = Result<Option<Lease>>;

/// Add variants at the end only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    /// A leader's first entry. `founding` counts only in the first of all.
    BeginEpoch {
        epoch: Epoch,
        founding: Founding,
    },
    Change {
        actor: Actor,
        change: Change,
        settled: Settled,
    },
    AddNode(Name),
    EndLease(Lease),
    /// The result of recovering an open block.
    Seal {
        file: FileId,
        block: BlockId,
        length: u64,
        copies: usize,
    },
    /// Frees the next part of what has been deleted.
    Reclaim,
    /// Ends the credentials of a NameNode, or an invitation.
    Expel(Principal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founding {
    pub cluster: ClusterId,
    pub token_key: TokenKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settled {
    /// For an edit that opens a file.
    pub lease: LeaseId,
    /// For an edit that opens a block.
    pub pipeline: Vec<NodeId>,
}

/// A DataNode's place in the journaled list of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(pub u16);

/// The user whose permissions count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Actor {
    pub name: Name,
    pub is_superuser: bool,
}

impl Actor {
    pub fn of(caller: &Identity) -> Result<Self> {
        let name = match caller.role {
            Role::User | Role::Admin => caller.name.clone(),
            Role::NameNode => SYSTEM_USER.into(),
            role @ (Role::DataNode | Role::Guest) => {
                return Err(Error::Denied(format!("a {role:?} has no files")));
            }
        };
        Ok(Self { name, is_superuser: caller.is_superuser() })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "entry of {}", self.time.to_jiff())
    }
}
