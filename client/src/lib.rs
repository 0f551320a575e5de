//! The file system API of minihdfs.
//!
//! With a cluster up, `cargo run -p minihdfs-client --example greeting` runs this:
//!
#![doc = concat!("```no_run\n", include_str!("../examples/greeting.rs"), "```")]
//!
//! A relative path starts at the user's home folder, `/user/NAME`. Calls are retried for up to 30
//! seconds while a NameNode restarts or another takes over, and a change is applied once however often it is sent.
//! A client is fastest on a single-threaded tokio runtime.

#![warn(missing_docs)]

mod client;
mod glob;
mod home;
pub mod properties;
mod read;
mod relay;
mod stamps;
mod trash;
mod write;

pub use client::{BlockLocation, Client, NAME_SERVICE};
pub use glob::{Entry, NamePattern};
pub use home::{Config, Home};
pub use minihdfs_proto::group::Member;
pub use minihdfs_proto::namenode::{Attribute, CreateOptions, FileStatus, Quota, Summary, Usage};
pub use minihdfs_proto::{DfsPath, Error, Name, Result, Timestamp};
pub use properties::Properties;
pub use read::FileReader;
pub use write::FileWriter;
