use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Name, Result, Timestamp};

/// Owns the root, and whatever the NameNodes themselves make.
pub const SYSTEM_USER: &str = "hdfs";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    User,
    Admin,
    DataNode,
    NameNode,
    /// Holds an invitation, and may only redeem it.
    Guest,
}

impl Role {
    pub(super) const ALL: [Role; 5] =
        [Role::User, Role::Admin, Role::DataNode, Role::NameNode, Role::Guest];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Role::User => "user",
            Role::Admin => "admin",
            Role::DataNode => "datanode",
            Role::NameNode => "namenode",
            Role::Guest => "guest",
        }
    }
}

/// What a certificate says about its holder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: Name,
    pub role: Role,
    /// How often this name had been revoked when the certificate was issued.
    pub generation: u32,
    /// Set in a credential that was lent out, and that ends with the work it was lent for.
    pub lent_for: Option<String>,
}

impl Identity {
    pub fn new(name: &str, role: Role) -> Self {
        Self { name: name.into(), role, generation: 0, lent_for: None }
    }

    pub fn principal(&self) -> Principal {
        match self.role {
            Role::User | Role::Admin => Principal::User(self.name.clone()),
            Role::DataNode => Principal::Node(self.name.clone()),
            Role::NameNode => Principal::NameNode(self.name.clone()),
            Role::Guest => Principal::Invitation(self.name.clone()),
        }
    }

    /// Whether file permissions are waived.
    pub fn is_superuser(&self) -> bool {
        matches!(self.role, Role::Admin | Role::NameNode)
    }

    /// A lent credential does not pass, as it could otherwise mint one that outlives it.
    pub fn require_admin(&self) -> Result<()> {
        if self.is_superuser() && self.lent_for.is_none() {
            return Ok(());
        }
        Err(Error::Denied(format!(
            "only an administrator may do this, and {} is not one",
            self.name
        )))
    }

    pub fn require_datanode(&self) -> Result<()> {
        self.require_role(Role::DataNode)
    }

    pub fn require_role(&self, role: Role) -> Result<()> {
        if self.role == role {
            return Ok(());
        }
        Err(Error::Denied(format!("{} is not a {role:?}", self.name)))
    }
}

/// Users and nodes have separate names: a user called `dn1` is not that node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Principal {
    User(Name),
    Node(Name),
    NameNode(Name),
    Invitation(Name),
}

impl Principal {
    pub fn check_name(&self) -> Result<()> {
        // A node's name becomes a label of the DNS name in its certificate.
        let in_label = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        match self {
            Self::User(name) | Self::Invitation(name) => check_account_name(name),
            Self::Node(name) | Self::NameNode(name)
                if (1..=63).contains(&name.len())
                    && name.chars().all(in_label)
                    && name.trim_matches('-') == name =>
            {
                Ok(())
            }
            Self::Node(name) | Self::NameNode(name) => Err(Error::Invalid(format!(
                "{name:?} cannot name a node: use up to 63 of a-z, 0-9 and inner hyphens"
            ))),
        }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name) => write!(f, "user {name}"),
            Self::Node(name) => write!(f, "node {name}"),
            Self::NameNode(name) => write!(f, "NameNode {name}"),
            Self::Invitation(name) => write!(f, "invitation {name}"),
        }
    }
}

/// Checks the name of a user or a group.
pub fn check_account_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_alphanumeric() || "._-@$".contains(c);
    if (1..=64).contains(&name.len()) && name.chars().all(allowed) && !name.starts_with(['.', '-'])
    {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{name:?} cannot name a user or group: use up to 64 bytes of letters, digits and ._-@$"
    )))
}

/// How often each name has been revoked. Revoking ends every certificate issued to it so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocations {
    counts: BTreeMap<Principal, u32>,
    /// What the counts of NameNodes start from.
    namenode_floor: u32,
}

impl Revocations {
    pub fn revoke(&mut self, principal: Principal) {
        *self.counts.entry(principal).or_default() += 1;
    }

    /// Also those that were added or replaced after this list was saved. It goes by the time, which
    /// has moved on further than their counts can have.
    pub fn revoke_all_namenodes(&mut self, now: Timestamp) {
        let known = self.counts.extract_if(.., |it, _| matches!(it, Principal::NameNode(_)));
        let above_known = self.namenode_floor + known.map(|(_, count)| count).sum::<u32>() + 1;
        self.namenode_floor = above_known.max((now.0 / 1000).try_into().unwrap_or(0));
    }

    pub fn generation(&self, principal: &Principal) -> u32 {
        let floor =
            if matches!(principal, Principal::NameNode(_)) { self.namenode_floor } else { 0 };
        floor + self.counts.get(principal).copied().unwrap_or(0)
    }

    /// Grows with every revocation, so it tells whether a copy is current.
    pub fn version(&self) -> u64 {
        self.counts.values().chain([&self.namenode_floor]).map(|&count| u64::from(count)).sum()
    }

    pub fn check(&self, identity: &Identity) -> Result<()> {
        let principal = identity.principal();
        if identity.generation < self.generation(&principal) {
            return Err(Error::Denied(match principal {
                Principal::Invitation(_) => "the invitation has been used or cancelled".to_owned(),
                _ => format!("{principal} has been revoked"),
            }));
        }
        Ok(())
    }
}
