//! The `hdfs` command. It parses, prints, and wires the servers together.

mod admin;
mod cluster;
mod config;
mod demo;
mod doctor;
mod fsck;
mod hadoop;
mod jobs;
mod join;
mod manual;
mod servers;
mod shell;
mod terminal;
mod web;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use minihdfs_client::Home;
use minihdfs_mapreduce::{USAGE_ERROR, explain_usage};

/// A distributed file system and MapReduce.
#[derive(Parser)]
#[command(name = "hdfs", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Store files, lose a node and count words, on a throw-away cluster
    #[command(after_help = "Examples:\n  hdfs demo\n  hdfs demo book.txt notes/")]
    Demo {
        /// Files or folders of text [default: a bundled one]
        files: Vec<PathBuf>,
    },
    /// Start, show or stop a cluster on this machine
    #[command(subcommand, after_help = "Example:\n  hdfs cluster start --datanodes 5")]
    Cluster(cluster::Command),
    /// Run a job and wait for it
    #[command(disable_help_flag = true)]
    Run {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// List, follow or kill jobs, and read their logs
    #[command(subcommand)]
    Job(jobs::Command),
    /// Check that files have all their replicas
    Fsck(fsck::Arguments),
    /// Print a link that signs you in to the web pages
    Ui,
    /// Check this machine and every server for what usually goes wrong
    #[command(after_help = "The exit code is 1 if there is something to fix.")]
    Doctor,
    /// Make HDFS_HOME part of a cluster, with an invitation
    Join(join::JoinArguments),
    /// Copy a tree from a Hadoop cluster, with its owners, modes and times
    Import(hadoop::import::Arguments),
    /// Write the configuration for Hadoop's clients, and the `hadoop` and `mapred` commands
    HadoopHome(hadoop::home::Arguments),
    /// Manage users, nodes, quotas and backups
    #[command(subcommand)]
    Admin(admin::Command),
    /// Run a NameNode and its JobTracker in the foreground
    Namenode(servers::NameNodeArguments),
    /// Run a DataNode and its TaskTracker in the foreground
    Datanode(servers::DataNodeArguments),
    /// Print a configuration file with every setting explained
    Config,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(hdfs completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(after_help = "Example:\n  hdfs man | man -l -")]
    Man,
}

const EXAMPLES: &str = "\
Examples:
  hdfs cluster start
  hdfs put books/ /books
  hdfs run wordcount /books /counts
  hdfs cat '/counts/part-*'

HDFS_HOME names the folder with the configuration, your credentials and a local cluster's data.
`hdfs COMMAND --help` says more.";

pub fn main() -> ExitCode {
    // In a process that a TaskTracker has started, this runs tasks and never returns.
    minihdfs_mapreduce::jobs::all().serve();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // `put` and the other file commands have Hadoop's syntax, and a parser of their own.
    if let Some(code) = hadoop::main(&arguments).or_else(|| shell::main(arguments.get(1..)?)) {
        return code;
    }
    // The file commands are known to clap only so that it can suggest them.
    let hidden = shell::COMMANDS.iter().map(|command| clap::Command::new(command.name).hide(true));
    let help = format!("{}\n{EXAMPLES}", shell::overview());
    let matches =
        Cli::command().subcommands(hidden).after_help(help).try_get_matches_from(arguments);
    let (name, command) = match matches.and_then(|matches| {
        Ok((
            matches.subcommand_name().unwrap_or("hdfs").to_owned(),
            Cli::from_arg_matches(&matches)?,
        ))
    }) {
        Ok((name, cli)) => (name, cli.command),
        Err(error) => return explain_usage(&error),
    };
    run(command).unwrap_or_else(|error| terminal::report(&name, &error))
}

fn run(command: Command) -> Result<ExitCode> {
    let home = Home::from_env()?;
    match command {
        Command::Run { arguments } => return jobs::run(arguments),
        Command::Fsck(arguments) => return block_on(fsck::run(&home, arguments)),
        Command::Doctor => return block_on(doctor::run(&home)),
        Command::Ui => block_on(web::ui(&home)),
        Command::Join(arguments) => block_on(join::run(&home, arguments)),
        Command::Import(arguments) => block_on(hadoop::import::run(&home, arguments)),
        Command::HadoopHome(arguments) => block_on(hadoop::home::run(&home, arguments)),
        Command::Config => Ok(terminal::say!("{}", config::reference()?.trim_end())?),
        Command::Completions { shell } => Ok(manual::completions(shell)?),
        Command::Man => Ok(manual::page()?),
        Command::Demo { files } => block_on(demo::run(files)),
        Command::Cluster(command) => block_on(cluster::run(&home, command)),
        Command::Job(command) => jobs::manage(&home, command),
        Command::Admin(command) => block_on(admin::run(&home, command)),
        Command::Namenode(arguments) => block_on(servers::namenode(&home, arguments)),
        Command::Datanode(arguments) => block_on(servers::datanode(&home, arguments)),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// What this program was called as. Beside Hadoop, that is not `hdfs`.
fn program_name() -> String {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    program.file_name().map_or("hdfs".into(), |name| name.to_string_lossy().into())
}

/// One thread is the fastest for QUIC. Disk work has threads of its own, which are not waited for.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
