//! Real `hdfs` processes, driven as users drive them, and killed with SIGKILL.

mod access;
mod bundled;
#[cfg(feature = "root")]
mod chaos;
mod commands;
#[cfg(feature = "root")]
mod deployment;
mod failover;
mod faults;
mod hadoop;
mod harness;
mod healing;
mod http;
mod jobs;
mod library;
#[cfg(feature = "root")]
mod network;
mod operating;
mod oracle;
mod recovery;
#[cfg(feature = "root")]
mod root;
mod streaming;
mod web;
