//! For those who come from Hadoop: the `hadoop` and `mapred` commands, a `home` for its clients, and
//! the `import` of its files.

pub mod home;
pub mod import;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crate::terminal::say;
use crate::{USAGE_ERROR, shell};

/// The release whose commands and protocols are spoken.
const VERSION: &str = "3.5.0";
const NAMES: [&str; 2] = ["hadoop", "mapred"];

const USAGE: &str = "\
Usage: hadoop fs -COMMAND ...
       hadoop jar hadoop-streaming.jar OPTIONS...
       hadoop version
       mapred streaming OPTIONS...

This is minihdfs. `hdfs --help` has the rest.";

/// Returns `None` unless the program was started under one of Hadoop's names.
pub fn main(arguments: &[OsString]) -> Option<ExitCode> {
    let (program, words) = arguments.split_first()?;
    NAMES.into_iter().find(|name| Path::new(program).ends_with(name))?;
    // What Hadoop's configuration would choose, HDFS_HOME does.
    let words =
        if words.first().is_some_and(|it| it == "--config") { words.get(2..)? } else { words };
    Some(match (words.first().and_then(|word| word.to_str()), words) {
        (Some("fs" | "dfs"), _) => shell::main(words)?,
        (Some("streaming"), [_, options @ ..]) => streaming(options)?,
        (Some("jar"), [_, jar, options @ ..]) if is_streaming(jar) => streaming(options)?,
        (Some("jar"), [_, _, ..]) => {
            eprintln!(
                "hadoop: Java jobs do not run on minihdfs. Streaming jobs do, in any language, and so do \
                 jobs in Rust and those in `hdfs run --help`. Spark and other Java programs can run \
                 elsewhere and use the files over hdfs://"
            );
            ExitCode::FAILURE
        }
        (Some("version"), _) => {
            let _ = say!("Hadoop {VERSION}\nas spoken by minihdfs {}", env!("CARGO_PKG_VERSION"));
            ExitCode::SUCCESS
        }
        (Some("--help" | "-help" | "-h"), _) => {
            let _ = say!("{USAGE}");
            ExitCode::SUCCESS
        }
        (other, _) => {
            other.iter().for_each(|name| eprintln!("hadoop: {name:?} is not supported\n"));
            eprintln!("{USAGE}");
            USAGE_ERROR.into()
        }
    })
}

fn is_streaming(jar: &OsString) -> bool {
    let name = Path::new(jar).file_name().unwrap_or_default().to_string_lossy();
    name.contains("hadoop") && name.contains("streaming")
}

fn streaming(options: &[OsString]) -> Option<ExitCode> {
    minihdfs_mapreduce::jobs::run("streaming", [&["--hadoop-log".into()], options].concat())
}
