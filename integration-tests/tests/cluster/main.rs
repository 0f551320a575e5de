//! Real `hdfs` processes, driven as users drive them, and killed with SIGKILL.

mod access;
mod bundled;
mod commands;
mod faults;
mod harness;
mod healing;
mod jobs;
mod library;
mod oracle;
mod recovery;
#[cfg(feature = "root")]
mod root;
mod streaming;
