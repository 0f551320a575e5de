//! Taking options as Hadoop's commands spell them.

use std::ffi::OsString;

/// Hadoop's options that have no meaning here, each with the reason.
const REFUSED_OPTIONS: [(&str, &str); 7] = [
    ("-dfs", "HDFS_HOME chooses the cluster, and --local local files"),
    ("-fs", "HDFS_HOME chooses the cluster, and --local local files"),
    ("-inputreader", "it names a Java class; see textinputformat.record.delimiter"),
    ("-io", "commands read and print lines of text"),
    ("-libjars", "Java does not run here"),
    ("-mapdebug", "a failed job shows its task's last words, and `hdfs job logs` has more"),
    ("-reducedebug", "a failed job shows its task's last words, and `hdfs job logs` has more"),
];
/// Hadoop's older options, each with the one that has replaced it.
const OLD_OPTIONS: [(&str, &str); 4] = [
    ("-cacheArchive", "-archives"),
    ("-cacheFile", "-files"),
    ("-file", "-files"),
    ("-jobconf", "-D"),
];

/// Hadoop's long options have one dash.
pub fn translate(
    command: &clap::Command,
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<Vec<OsString>, clap::Error> {
    let long_names: Vec<_> = command
        .get_arguments()
        .flat_map(|option| option.get_all_aliases().into_iter().flatten().chain(option.get_long()))
        .collect();
    let translate = |word: OsString| {
        let option = word.to_str().unwrap_or_default();
        if let Some((_, reason)) = REFUSED_OPTIONS.iter().find(|(name, _)| *name == option) {
            let message = format!("{option} is not supported: {reason}\n");
            return Err(clap::Error::raw(clap::error::ErrorKind::UnknownArgument, message));
        }
        if let Some((_, newer)) = OLD_OPTIONS.iter().find(|(name, _)| *name == option) {
            eprintln!("warning: {option} is an older form of {newer}");
        }
        Ok(match option.strip_prefix('-') {
            Some("help" | "info") => "--help".into(),
            Some(long) if long_names.contains(&long) => format!("--{long}").into(),
            _ => word,
        })
    };
    arguments.into_iter().map(translate).collect()
}
