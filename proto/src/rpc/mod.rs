//! Typed calls over QUIC with mutual TLS.
//!
//! A call is one bidirectional stream. The caller sends a header and the request, each as a frame:
//! a 32-bit length, then that many bytes. The server answers with a frame that holds a `Result`.
//! Some calls go on with more frames and with raw block bytes, whose length a frame has announced,
//! so a stream that ends early is always an error.

mod endpoint;
mod finder;
mod namenodes;
mod router;
mod stream;
#[cfg(test)]
mod tests;
mod transport;

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

pub use endpoint::{Endpoint, spawn_runtime};
pub use namenodes::{Backoff, NameNodes, Retries};
pub use router::Router;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use stream::{Receiver, Sender, Stream};
pub use transport::{SOCKET_BUFFER_BYTES, provider as crypto_provider};

use crate::Name;
use crate::security::{Identity, UserToken};

/// How long a peer may take over a reply, or over the next part of a stream.
pub const DEADLINE: Duration = Duration::from_secs(30);

/// A request and its reply, declared once with [`calls!`](crate::calls).
pub trait Call: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Ids are never reused.
    const ID: u16;
    /// A larger request is refused before it is read.
    const MAX_BYTES: usize = 1 << 20;
    type Reply: Serialize + DeserializeOwned + Send + Sync + 'static;
}

/// Declares calls, as `id: Request -> Reply;` with an optional `, limit = BYTES`.
#[macro_export]
macro_rules! calls {
    ($($id:literal: $call:ident -> $reply:ty $(, limit = $limit:expr)?;)*) => {$(
        impl $crate::rpc::Call for $call {
            const ID: u16 = $id;
            $(const MAX_BYTES: usize = $limit;)?
            type Reply = $reply;
        }
    )*};
}

#[derive(Serialize, Deserialize)]
struct Header {
    call: u16,
    acting: Option<std::sync::Arc<Acting>>,
}

/// How a server makes a call in a user's name.
#[derive(Clone, Serialize, Deserialize)]
pub enum Acting {
    /// Honoured only from a NameNode, whose process does work for users.
    For(Identity),
    /// A DataNode's gateway passes on the block token that it was shown.
    Bearing(UserToken),
}

/// The name that a server must prove with its certificate.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ServerName {
    NameNode,
    DataNode(Name),
}

impl ServerName {
    pub(crate) fn dns_name(&self) -> String {
        match self {
            Self::NameNode => "namenode.minihdfs".to_owned(),
            Self::DataNode(name) => format!("{name}.datanode.minihdfs"),
        }
    }
}

/// A server to call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Peer {
    pub name: ServerName,
    pub address: SocketAddr,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            ServerName::NameNode => write!(f, "the NameNode at {}", self.address),
            ServerName::DataNode(name) => write!(f, "{name} at {}", self.address),
        }
    }
}
