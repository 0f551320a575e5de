//! The file system API of minihdfs.
//!
//! ```no_run
//! use minihdfs_client::{Client, Home};
//! use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::connect(&Home::from_env()?).await?;
//!
//! let mut file = client.create("/tmp/greeting").await?;
//! file.write_all(b"hello, world").await?;
//! file.close().await?; // On disk, and visible, from here on.
//!
//! let mut file = client.open("/tmp/greeting").await?;
//! file.seek(std::io::SeekFrom::Start(7)).await?;
//! let mut word = String::new();
//! file.read_to_string(&mut word).await?;
//! assert_eq!(word, "world");
//! # Ok(())
//! # }
//! ```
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
