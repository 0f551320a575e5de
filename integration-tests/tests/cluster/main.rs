//! Real `hdfs` processes, driven as users drive them, and killed with SIGKILL.

mod access;
mod bundled;
#[cfg(feature = "root")]
mod chaos;
mod commands;
mod failover;
mod faults;
mod harness;
mod healing;
mod jobs;
mod library;
#[cfg(feature = "root")]
mod network;
mod oracle;
mod recovery;
#[cfg(feature = "root")]
mod root;
mod streaming;
