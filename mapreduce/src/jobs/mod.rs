//! The jobs that come with `hdfs`. They use only what any job can.

mod wordcount;

use std::ffi::OsString;
use std::process::ExitCode;

pub use wordcount::WordCount;

use crate::{Jobs, Launcher};

/// Each job's name, and what it does.
pub const LIST: &[(&str, &str)] = &[("wordcount", "Count each word")];

/// For the executable that the nodes run.
pub fn all() -> Jobs {
    Jobs::default().with::<WordCount>()
}

/// Runs the job of that name, if there is one.
pub fn run(name: &str, arguments: Vec<OsString>) -> Option<ExitCode> {
    let command = format!("hdfs run {name}");
    Some(match name {
        "wordcount" => Launcher::main(&command, arguments, true, Launcher::run_with::<WordCount>),
        _ => return None,
    })
}
