//! The jobs that come with `hdfs`. All but Streaming use only what any job can.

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

use secondary_sort::SecondarySort;
pub use wordcount::WordCount;

use crate::{Jobs, Launcher};

/// One of them.
pub struct Bundled {
    /// What follows `hdfs run`.
    pub name: &'static str,
    /// What it does, in a line.
    pub about: &'static str,
    launch: fn(&str, Vec<OsString>) -> ExitCode,
    register: fn(Jobs) -> Jobs,
}

/// Each has the function that takes its arguments, and the types of job that it submits.
macro_rules! bundled {
    ($($name:literal, $about:literal: $launch:expr, [$($job:ty),+];)*) => {
        /// All of them.
        pub const LIST: &[Bundled] = &[$(Bundled {
            name: $name,
            about: $about,
            launch: |command, arguments| Launcher::start(command, arguments, true, $launch),
            register: |jobs| jobs$(.with::<$job>())+,
        }),*];
    };
}

bundled! {
    "wordcount", "Count each word": Launcher::run_with::<WordCount>, [WordCount];
    "streaming", "Run commands as mapper and reducer": streaming::run, [streaming::Streaming];
    "grep", "Count the matches of a regular expression": grep::run, [grep::Search, grep::Rank];
    "sort", "Sort lines": Launcher::run_with::<sort::Sort>, [sort::Sort];
    "join", "Join two tables on their first column": join::run, [join::Join];
    "secondarysort", "Group pairs of integers, and sort each group":
        Launcher::run_with::<SecondarySort>, [SecondarySort];
    "teragen", "Write the sort benchmark's rows": teragen::run, [teragen::TeraGen];
    "terasort", "Sort them": terasort::run, [terasort::TeraSort];
    "teravalidate", "Check that they are sorted": teravalidate::run, [teravalidate::TeraValidate];
}

/// For the executable that the nodes run.
pub fn all() -> Jobs {
    LIST.iter().fold(Jobs::default(), |jobs, bundled| (bundled.register)(jobs))
}

/// Runs the job of that name, if there is one.
pub fn run(name: &str, arguments: Vec<OsString>) -> Option<ExitCode> {
    let job = LIST.iter().find(|job| job.name == name)?;
    Some((job.launch)(&format!("hdfs run {name}"), arguments))
}
