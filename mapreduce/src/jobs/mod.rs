//! The jobs that come with `hdfs`. They use only what any job can.

mod grep;
mod join;
mod secondary_sort;
mod sort;
mod streaming;
mod teragen;
mod terasort;
mod teravalidate;
mod wordcount;

use std::ffi::OsString;
use std::process::ExitCode;

pub use wordcount::WordCount;

use crate::{Jobs, Launcher};

/// Each job's name, and what it does.
pub const LIST: &[(&str, &str)] = &[
    ("wordcount", "Count each word"),
    ("streaming", "Run commands as mapper and reducer"),
    ("grep", "Count the matches of a regular expression"),
    ("sort", "Sort lines"),
    ("join", "Join two tables on their first column"),
    ("secondarysort", "Group pairs of integers, and sort each group"),
    ("teragen", "Write the sort benchmark's rows"),
    ("terasort", "Sort them"),
    ("teravalidate", "Check that they are sorted"),
];

/// For the executable that the nodes run.
pub fn all() -> Jobs {
    Jobs::default()
        .with::<WordCount>()
        .with::<streaming::Streaming>()
        .with::<grep::Search>()
        .with::<grep::Rank>()
        .with::<sort::Sort>()
        .with::<join::Join>()
        .with::<secondary_sort::SecondarySort>()
        .with::<teragen::TeraGen>()
        .with::<terasort::TeraSort>()
        .with::<teravalidate::TeraValidate>()
}

/// Runs the job of that name, if there is one.
pub fn run(name: &str, arguments: Vec<OsString>) -> Option<ExitCode> {
    let command = &format!("hdfs run {name}");
    Some(match name {
        "wordcount" => Launcher::main(command, arguments, true, Launcher::run_with::<WordCount>),
        "streaming" => Launcher::main(command, arguments, true, streaming::run),
        "grep" => Launcher::main(command, arguments, true, grep::run),
        "sort" => Launcher::main(command, arguments, true, Launcher::run_with::<sort::Sort>),
        "join" => Launcher::main(command, arguments, true, join::run),
        "secondarysort" => Launcher::main(
            command,
            arguments,
            true,
            Launcher::run_with::<secondary_sort::SecondarySort>,
        ),
        "teragen" => Launcher::main(command, arguments, true, teragen::run),
        "terasort" => Launcher::main(command, arguments, true, terasort::run),
        "teravalidate" => Launcher::main(command, arguments, true, teravalidate::run),
        _ => return None,
    })
}
