//! Hadoop's file system shell, with its flags, output and exit codes.
//!
//! It has a parser of its own, since flags such as `-skipTrash` fit no other convention.

mod arguments;
mod attributes;
mod commands;
mod content;
mod copy;
mod destination;
mod draft;
mod inspect;
mod listing;
mod names;
mod place;
mod source;

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::io::{BufWriter, IsTerminal, Stdout, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use arguments::{Arguments, Usage};
use commands::Command;
pub use commands::{COMMANDS, overview};
use futures::future::join_all;
use minihdfs_client::{Client, DfsPath, Entry, Error, Home, properties};

use crate::terminal::{self, printable, say};
use crate::{USAGE_ERROR, block_on};

/// Runs a file command, or returns `None` if `words` name none.
pub fn main(words: &[OsString]) -> Option<ExitCode> {
    let (first, rest) = words.split_first()?;
    let is_hadoop_form = first == "dfs" || first == "fs";
    let named = if is_hadoop_form { None } else { Some(commands::find(first.to_str()?)?) };
    let Some(mut rest) =
        rest.iter().map(|word| word.to_str().map(str::to_owned)).collect::<Option<Vec<_>>>()
    else {
        return Some(terminal::report(
            &first.to_string_lossy(),
            &anyhow!("an argument is not UTF-8"),
        ));
    };
    let command = match named {
        Some(command) => command,
        None => match take_command(&mut rest) {
            Ok(command) => command,
            Err(code) => return Some(code),
        },
    };
    Some(run(command, rest).unwrap_or_else(|error| match error.downcast_ref::<Usage>() {
        Some(usage) if is_hadoop_form => {
            eprintln!(
                "{}\n{}\n{}",
                usage.message(command, "-"),
                commands::hadoop_help(),
                command.hadoop_usage()
            );
            USAGE_ERROR.into()
        }
        Some(usage) => {
            eprintln!(
                "{}\nUsage: hdfs {} {}",
                usage.message(command, ""),
                command.name,
                command.usage
            );
            USAGE_ERROR.into()
        }
        None => terminal::report(command.name, &error),
    }))
}

/// Whether it is the cluster that has failed, so that other paths would fare no better.
pub fn is_general(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &Error| {
        error.remedy() == minihdfs_proto::Remedy::Retry
            || matches!(error, Error::NoCluster(_) | Error::Untrusted { .. })
    })
}

/// Takes `-put` out of `-D a=b -put x y`.
fn take_command(words: &mut Vec<String>) -> Result<&'static Command, ExitCode> {
    let mut place = 0;
    while let Some(word) = words.get(place).filter(|word| word.starts_with("-D")) {
        place += if word == "-D" { 2 } else { 1 };
    }
    let word = if place < words.len() { words.remove(place) } else { String::new() };
    if let Some(command) = word.strip_prefix('-').and_then(commands::find) {
        return Ok(command);
    } else if ["-help", "--help", "-usage"].contains(&word.as_str()) {
        let about = words.last().and_then(|name| commands::find(name.trim_start_matches('-')));
        let _ = say!("{}", about.map_or_else(commands::hadoop_help, Command::help));
        return Err(ExitCode::SUCCESS);
    } else if !word.is_empty() {
        eprintln!("{}: Unknown command", printable(&word));
    }
    if commands::find(&word).is_some() {
        eprintln!("Did you mean -{word}?  This command begins with a dash.");
    }
    eprintln!("{}", commands::hadoop_help());
    Err(USAGE_ERROR.into())
}

fn run(command: &'static Command, words: Vec<String>) -> Result<ExitCode> {
    if words.iter().take_while(|word| *word != "--").any(|word| word == "--help") {
        return Ok(say!("{}", command.help()).map(|()| ExitCode::SUCCESS)?);
    }
    let arguments = Arguments::parse(command, words)?;
    let home = Home::from_env()?;
    let mut settings = home.config()?.properties();
    settings.extend(
        arguments.properties.iter().map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    settings
        .near_misses(&[properties::FILE_SYSTEM])
        .iter()
        .for_each(|warning| eprintln!("warning: {warning}"));
    block_on(async {
        let client = Client::connect(&home).await?.with_properties(&settings)?;
        let stdout = std::io::stdout();
        let shell = Shell {
            client,
            command,
            is_terminal: stdout.is_terminal(),
            out: RefCell::new(BufWriter::new(stdout)),
            has_failed: false.into(),
        };
        let outcome = (command.run)(&shell, &arguments).await;
        let outcome = outcome.and(shell.flush());
        shell.client.close().await;
        outcome.map(|()| if shell.has_failed.get() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    })
}

const FILES_AHEAD: usize = 64;

pub struct Shell {
    client: Client,
    command: &'static Command,
    out: RefCell<BufWriter<Stdout>>,
    is_terminal: bool,
    has_failed: Cell<bool>,
}

impl Shell {
    /// Prints lines that hold names, which a terminal must show rather than obey.
    fn print(&self, text: &str) -> Result<()> {
        let text = if self.is_terminal {
            terminal::printable_lines(text).into()
        } else {
            std::borrow::Cow::from(text)
        };
        Ok(self.out.borrow_mut().write_all(text.as_bytes())?)
    }

    fn line(&self, text: impl AsRef<str>) -> Result<()> {
        self.print(text.as_ref()).and_then(|()| self.print("\n"))
    }

    fn flush(&self) -> Result<()> {
        Ok(self.out.borrow_mut().flush()?)
    }

    /// Reports the failure of one path so that the others can go on, unless they would all fail alike.
    fn carry_on<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        let error = match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        if is_general(&error) || error.is::<Usage>() || terminal::is_closed_pipe(&error) {
            return Err(error);
        }
        self.flush()?;
        eprintln!("{}: {}", self.command.name, printable(&format!("{error:#}")));
        self.has_failed.set(true);
        Ok(None)
    }

    /// What the patterns match. One that matches nothing is reported.
    async fn expand(&self, patterns: &[String]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for pattern in patterns {
            let found = self.client.glob(pattern).await.map_err(Into::into);
            let found =
                found.and_then(
                    |found| if found.is_empty() { Err(not_found(pattern)) } else { Ok(found) },
                );
            entries.extend(self.carry_on(found)?.into_iter().flatten());
        }
        Ok(entries)
    }

    /// Runs `step` on all that the patterns match. With `recursive`, on all below that too.
    async fn for_each(
        &self,
        patterns: &[String],
        recursive: bool,
        step: impl AsyncFn(&Entry) -> Result<()>,
    ) -> Result<()> {
        self.for_each_ahead(patterns, recursive, async |_| Ok(()), async |it, ()| step(it).await)
            .await
    }

    /// Likewise in two parts, so that many files cost few round trips. `start` runs on several
    /// files at once, and `finish` takes its results in order.
    async fn for_each_ahead<T>(
        &self,
        patterns: &[String],
        recursive: bool,
        start: impl AsyncFn(&Entry) -> Result<T>,
        finish: impl AsyncFn(&Entry, T) -> Result<()>,
    ) -> Result<()> {
        let mut pending = self.expand(patterns).await?;
        pending.reverse();
        while !pending.is_empty() {
            // A folder goes alone, since what is done to it can decide what is allowed in it.
            let ahead = pending.iter().rev().take(FILES_AHEAD);
            let files = ahead.take_while(|entry| !entry.status.is_folder).count();
            let next: Vec<_> = pending.drain(pending.len() - files.max(1)..).rev().collect();
            for (entry, started) in
                next.iter().zip(join_all(next.iter().map(|entry| start(entry))).await)
            {
                let outcome = async { finish(entry, started?).await }.await;
                self.carry_on(outcome.map_err(as_typed(&entry.path, &entry.shown)))?;
                if recursive && entry.status.is_folder {
                    let children = self.carry_on(self.children(entry).await)?;
                    pending.extend(children.into_iter().flatten().rev());
                }
            }
        }
        Ok(())
    }

    async fn children(&self, folder: &Entry) -> Result<Vec<Entry>> {
        Ok(self
            .client
            .list(&folder.path)
            .await?
            .into_iter()
            .map(|status| folder.child(status))
            .collect::<Result<_, _>>()?)
    }
}

fn not_found(shown: &str) -> anyhow::Error {
    anyhow!("`{shown}': No such file or directory")
}

/// For a path that is to be made in a folder that does not exist.
fn no_parent(shown: &str, path: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("`{shown}': No such file or directory: `{path}'")
}

/// For `map_err`: names a path in an error as the user wrote it.
fn as_typed<E: Into<anyhow::Error>>(path: &DfsPath, shown: &str) -> impl Fn(E) -> anyhow::Error {
    move |error| {
        let error = error.into();
        match error.downcast_ref() {
            Some(
                Error::NotFound(named)
                | Error::Exists(named)
                | Error::NotAFolder(named)
                | Error::IsAFolder(named)
                | Error::NotEmpty(named),
            ) if named == path => {
                anyhow!(error.to_string().replacen(path.as_str(), shown, 1))
            }
            _ => error,
        }
    }
}
