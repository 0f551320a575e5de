//! Which version a node runs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The versions of the protocol that this build speaks, best first. Two sides use the first that
/// they share, so a release that adds one keeps the last, and a cluster can be upgraded node by node.
pub const PROTOCOLS: &[u32] = &[1];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Software {
    pub version: String,
    pub protocols: Vec<u32>,
}

impl Software {
    pub fn this() -> Self {
        Self { version: env!("CARGO_PKG_VERSION").to_owned(), protocols: PROTOCOLS.to_vec() }
    }
}

impl fmt::Display for Software {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocols: Vec<_> = self.protocols.iter().map(u32::to_string).collect();
        write!(f, "{} (protocol {})", self.version, protocols.join(", "))
    }
}
