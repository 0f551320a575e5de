//! The NameNode: which files exist, which blocks they are made of, and where those are.
//!
//! It is built in layers, and only the last two touch a disk, a socket or a clock.
//!
//! - `tree` holds files and folders compactly.
//! - `state` is all that Raft replicates. It changes only by applying an [`Entry`].
//! - `machine` adds what is rebuilt from DataNodes' reports, and makes the leader's decisions.
//!   A simulation can drive this [`NameNode`] as the server does.
//! - `journal` keeps Raft's log in sled and the checkpoints, and sends them to the other NameNodes.
//! - [`Server`] answers calls.

mod journal;
mod machine;
mod server;
mod settings;
mod state;
mod tree;

pub use journal::{Restored, restore};
pub use machine::NameNode;
pub use server::{Server, Site};
pub use settings::Settings;
pub use state::{Entry, Image};
