//! What the parts of minihdfs say to each other, and how.
//!
//! [`namenode`], [`admin`], [`group`], [`heartbeat`] and [`datanode`] declare the calls, [`rpc`] carries them
//! over QUIC, and [`security`] says who is calling. Programs that only want to read and write
//! files should use `minihdfs-client`.

pub mod address;
pub mod admin;
pub mod chunk;
pub mod codec;
pub mod datanode;
pub mod durable;
mod error;
pub mod group;
pub mod heartbeat;
mod ids;
pub mod local_read;
pub mod namenode;
mod outbox;
mod path;
pub mod rpc;
pub mod security;
pub mod software;
pub mod sys;
mod time;

pub use compact_str::CompactString as Name;
pub use error::{Error, Remedy, Result};
pub use ids::{BlockId, ClientId, ClusterId, Epoch, FileId, LeaseId, Session};
pub use outbox::Outbox;
pub use path::DfsPath;
pub use time::{Clock, Interval, Tick, Timestamp};
