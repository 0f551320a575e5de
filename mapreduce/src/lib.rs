//! MapReduce on minihdfs.
//!
//! A job is a Rust program. The same executable submits the job and runs its tasks, so its `map` and
//! `reduce` are compiled into the engine's inner loops.
//!
//! ```
//! use minihdfs_mapreduce::prelude::*;
//!
//! /// Counts the lines of each length.
//! #[derive(clap::Args, serde::Serialize, serde::Deserialize)]
//! struct Lengths {}
//!
//! impl Job for Lengths {
//!     type Input = TextInput;
//!     type Key = u64;
//!     type Value = u64;
//!     type Output = TextOutput;
//!     const COMBINE: Combine<u64> = Some(|sum, count| *sum += count);
//!
//!     fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
//!         lines.iter().try_for_each(|line| out.emit(line.bytes.len() as u64, 1))
//!     }
//!
//!     fn reduce(&mut self, length: u64, counts: &mut Values<Self>, out: &mut Output<Self>) -> Result<()> {
//!         out.write(length, counts.owned().sum::<Result<u64>>()?)
//!     }
//! }
//!
//! // In a program, this is all of `main`.
//! fn program() -> std::process::ExitCode {
//!     minihdfs_mapreduce::main::<Lengths>()
//! }
//!
//! // In a test, it runs on local files.
//! # use minihdfs_mapreduce::{Plan, Runner};
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! std::fs::write("in", "one\ntwo\nthree\n")?;
//! Runner::local().submit(Plan::new(Lengths {}, ["in"], "out"))?.wait()?;
//! assert_eq!(std::fs::read_to_string("out/part-r-00000")?, "3\t2\n5\t1\n");
//! # anyhow::Ok(())
//! ```

#![warn(missing_docs)]

mod commit;
mod data;
mod engine;
mod error;
mod handle;
pub mod input;
mod job;
pub mod jobs;
#[doc(hidden)]
pub mod jobtracker;
mod launcher;
mod local;
pub mod output;
pub mod properties;
#[doc(hidden)]
pub mod protocol;
mod resources;
mod runner;
pub mod sequence;
pub mod storage;
mod task;
#[doc(hidden)]
pub mod tasktracker;
mod worker;

pub use data::{Datum, Field, Key, Ordered, Scratch, Serde, Then, View, partition_of_hash};
pub use engine::{Emitter, Values};
pub use error::JobError;
pub use handle::JobHandle;
pub use job::{Combine, Job};
pub use launcher::{Launcher, Paths, With, main};
#[doc(hidden)]
pub use launcher::{USAGE_ERROR, explain_usage, printable_lines};
pub use protocol::{AttemptId, JobId, JobState, JobStatus, PhaseStatus, TaskId, TaskKind};
pub use runner::{Plan, Runner};
pub use task::{Counters, Task};
pub use worker::Jobs;

/// What a job's own code returns. Any error converts into it with `?`.
pub type Result<T, E = anyhow::Error> = std::result::Result<T, E>;

/// What most jobs need.
pub mod prelude {
    pub use anyhow::{Context as _, bail};

    pub use crate::input::{Lines, TextInput, words};
    pub use crate::output::{Output, OutputFormat, TextOutput};
    pub use crate::{Combine, Emitter, Job, Result, Task, Then, Values};
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// What Hadoop did, from the workspace's test data.
#[cfg(test)]
fn oracle(name: &str) -> serde_json::Value {
    let path = format!("{}/../testdata/hadoop/{name}", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}
