//! The NameNodes as a group: who belongs to it, and who leads.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::admin::Admission;
use crate::security::Principal;
use crate::{Error, Name, Result, calls};

calls! {
    50: FindLeader -> Standing;
    51: EquipNameNode -> Admission;
    52: RemoveNameNode -> ();
}

/// A NameNode, written as `NAME@HOST:PORT`. Its callers may leave out `NAME@`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Empty if it was left out.
    pub name: Name,
    /// `HOST:PORT`. The host is looked up anew whenever it is sought.
    pub address: String,
}

impl Member {
    /// By how it is written. Many machines resolve their own name to a loopback address too.
    pub fn is_loopback(&self) -> bool {
        self.address.starts_with("localhost:")
            || self.address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
    }
}

impl FromStr for Member {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, address) = text.split_once('@').unwrap_or(("", text));
        if !name.is_empty() {
            Principal::NameNode(name.into()).check_name()?;
        }
        match address.rsplit_once(':') {
            Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
                Ok(Self { name: name.into(), address: address.to_owned() })
            }
            _ => Err(Error::Invalid(format!("{address:?} is not HOST:PORT"))),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => f.write_str(&self.address),
            name => write!(f, "{name}@{}", self.address),
        }
    }
}

/// Asks a NameNode whether it leads, in a term after `after_term`.
#[derive(Debug, Serialize, Deserialize)]
pub struct FindLeader {
    pub after_term: u64,
    /// If it does not, it waits a moment for that to change.
    pub is_patient: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Standing {
    /// The term in which it leads, as a majority has just confirmed.
    pub term: Option<u64>,
    pub members: Vec<Member>,
}

/// All that a new NameNode needs to join. A silent member of that name is shut out, to be replaced.
#[derive(Debug, Serialize, Deserialize)]
pub struct EquipNameNode(pub Name);

/// Takes a member out of the group, and ends its credentials.
#[derive(Debug, Serialize, Deserialize)]
pub struct RemoveNameNode(pub Name);

/// A member as the leader sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberReport {
    #[serde(rename = "namenode")]
    pub member: Member,
    pub is_leader: bool,
    /// Otherwise it is still catching up after joining.
    pub votes: bool,
    pub is_live: bool,
    /// How many journal entries it lacks.
    pub behind: u64,
}

impl MemberReport {
    /// In a few words, for people.
    pub fn state(&self) -> String {
        match self {
            Self { is_leader: true, .. } => "leader".to_owned(),
            Self { is_live: false, .. } => "silent".to_owned(),
            Self { votes: false, behind, .. } => format!("joining, {behind} changes behind"),
            _ => "follower".to_owned(),
        }
    }
}
