//! The command line that every job has, bundled or not.

mod attend;
mod hadoop_log;
mod hadoop_options;
mod hadoop_xml;
mod progress;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use attend::{interruptibly, print, require_success};
use clap::{Args, FromArgMatches};
use minihdfs_client::{Home, Properties};
pub use progress::printable_lines;

use crate::properties::{ALL, REDUCERS};
use crate::protocol::JobStatus;
use crate::{Job, JobHandle, Jobs, Plan, Result, Runner};

/// The exit code for a command line that cannot be understood, as in Hadoop.
pub const USAGE_ERROR: u8 = 255;

/// Prints a complaint about the command line, or the help that it asked for.
pub fn explain_usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if error.use_stderr() { USAGE_ERROR.into() } else { ExitCode::SUCCESS }
}

/// The whole `main` of a program with one job, whose fields are its own options.
/// It is called as `PROGRAM [OPTIONS] INPUT... OUTPUT`.
pub fn main<J: Job + Args>() -> ExitCode {
    Jobs::default().with::<J>().serve();
    let name = std::env::args().next().unwrap_or_default();
    Launcher::main(&name, std::env::args_os().skip(1), Launcher::run_with::<J>)
}

/// The usual last arguments of a job.
#[derive(Args)]
pub struct Paths {
    /// Files, folders or patterns to read
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<String>,
    /// The folder to create for the result
    pub output: String,
}

impl Paths {
    /// A plan to run `job` on these paths.
    pub fn plan<J: Job>(self, job: J) -> Plan<J> {
        Plan::new(job, self.inputs, self.output)
    }
}

/// A job's own arguments, then its paths.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct With<J: Args> {
    /// With the options that the job defines.
    #[command(flatten)]
    pub job: J,
    /// Its inputs and its output.
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every job")]
struct Common {
    /// Set a property, such as mapreduce.task.io.sort.mb=200
    #[arg(short = 'D', alias = "jobconf", value_name = "NAME=VALUE")]
    definitions: Vec<String>,
    /// Set the properties in one of Hadoop's XML files, unless -D does
    #[arg(long, value_name = "FILE")]
    conf: Vec<PathBuf>,
    /// How many reducers, and so part files; 0 for none, `auto` to go by the input's size [default: 1]
    #[arg(long, value_name = "N")]
    reducers: Option<String>,
    /// Files for each task's folder, separated by commas; `path#name` chooses the name there
    #[arg(long, alias = "cacheFile", value_delimiter = ',', value_name = "FILES")]
    files: Vec<String>,
    /// Likewise, archives to unpack there
    #[arg(long, alias = "cacheArchive", value_delimiter = ',', value_name = "ARCHIVES")]
    archives: Vec<String>,
    /// Print the outcome as JSON on standard output
    #[arg(long)]
    json: bool,
    /// Let the output exist, and move it to the trash (with --local, delete it) when the job has succeeded
    #[arg(long)]
    overwrite: bool,
    /// Print the job's id and return at once
    #[arg(long, alias = "background", conflicts_with = "local")]
    detach: bool,
    /// Run in this process on local files, with no cluster
    #[arg(long)]
    local: bool,
    /// Report in the words of Hadoop's client
    #[arg(long, hide = true)]
    hadoop_log: bool,
}

/// Runs jobs as the command line asks: with its properties, showing progress, and obeying Ctrl-C.
pub struct Launcher {
    runner: Runner,
    common: Common,
}

impl Launcher {
    /// Parses `arguments` as `A` and the options of every job, and calls `launch`, which may run
    /// several jobs.
    pub fn main<A: Args>(
        name: &str,
        arguments: impl IntoIterator<Item = OsString>,
        launch: impl FnOnce(&Launcher, A) -> Result<()>,
    ) -> ExitCode {
        Self::start(name, arguments, false, launch)
    }

    pub(crate) fn start<A: Args>(
        name: &str,
        arguments: impl IntoIterator<Item = OsString>,
        is_bundled: bool,
        launch: impl FnOnce(&Launcher, A) -> Result<()>,
    ) -> ExitCode {
        let command = A::augment_args(
            Common::augment_args(clap::Command::new(name.to_owned())).next_help_heading(None),
        );
        let matches = hadoop_options::translate(&command, arguments)
            .and_then(|arguments| command.no_binary_name(true).try_get_matches_from(arguments));
        let parsed = matches.and_then(|matches| {
            Ok((Common::from_arg_matches(&matches)?, A::from_arg_matches(&matches)?))
        });
        let (common, own) = match parsed {
            Ok(parsed) => parsed,
            Err(error) => return explain_usage(&error),
        };
        let is_like_hadoop = common.hadoop_log;
        match Self::new(common, is_bundled).and_then(|launcher| launch(&launcher, own)) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) if is_like_hadoop => hadoop_log::fail(&error),
            Err(error) => {
                eprintln!(
                    "{}: {}",
                    name.rsplit([' ', '/']).next().unwrap_or(name),
                    printable_lines(&format!("{error:#}"))
                );
                ExitCode::FAILURE
            }
        }
    }

    fn new(common: Common, is_bundled: bool) -> Result<Self> {
        let mut properties = Properties::default();
        common.conf.iter().try_for_each(|file| hadoop_xml::load_into(&mut properties, file))?;
        common.definitions.iter().try_for_each(|definition| properties.define(definition))?;
        common.reducers.iter().for_each(|count| properties.set(REDUCERS.0[0], count));
        for warning in properties.near_misses(&[ALL, minihdfs_client::properties::FILE_SYSTEM]) {
            eprintln!("warning: {warning}");
        }
        let runner =
            if common.local { Runner::local() } else { Runner::cluster(&Home::from_env()?)? };
        let runner = if is_bundled { runner.bundled() } else { runner };
        Ok(Self { runner: runner.with_properties(&properties), common })
    }

    /// The cluster, or local files, as the command line has chosen.
    pub fn runner(&self) -> &Runner {
        &self.runner
    }

    /// What [`main`] does with its arguments.
    pub fn run_with<J: Job + Args>(&self, With { job, paths }: With<J>) -> Result<()> {
        self.run(paths.plan(job)).map(drop)
    }

    /// Submits a job and, unless `--detach` was given, waits for it. It is an error if it fails.
    pub fn run<J: Job>(&self, plan: Plan<J>) -> Result<JobStatus> {
        let job = self.submit(if self.common.overwrite { plan.overwrite(true) } else { plan })?;
        if self.common.detach {
            let status = job.status()?;
            print(if self.common.json {
                status.to_json().to_string()
            } else {
                status.id.to_string()
            });
            return Ok(status);
        } else if self.common.hadoop_log {
            return interruptibly(&job, || hadoop_log::follow(&job).and_then(require_success));
        }
        interruptibly(&job, || job.attend(self.common.json))
    }

    /// The absolute path of `output`, unless it is taken or holds `inputs`. A chain of jobs should
    /// ask first, since its last job knows nothing of the first one's input.
    pub fn check_output(&self, output: &str, inputs: &[String]) -> Result<String> {
        Ok(self.runner.check_output(
            output,
            self.common.overwrite,
            &self.runner.input_files(inputs)?,
        )?)
    }

    /// Runs a job whose output only a later job reads. Its success is not reported.
    pub fn run_first<J: Job>(&self, plan: Plan<J>) -> Result<JobStatus> {
        anyhow::ensure!(
            !self.common.detach,
            "this runs one job after another, so it cannot detach"
        );
        let job = self.submit(plan)?;
        interruptibly(&job, || job.show_until_ended().and_then(require_success))
    }

    fn submit<J: Job>(&self, plan: Plan<J>) -> Result<JobHandle> {
        let plan = self.common.files.iter().fold(plan, |plan, file| plan.file(file));
        let plan = self.common.archives.iter().fold(plan, |plan, archive| plan.archive(archive));
        let job = self.runner.submit(plan)?;
        // The job is running, so trouble is for whoever waits for it to report.
        if let Ok(Some(address)) = job.tracking_address() {
            eprintln!("{}: {address}", job.id());
        }
        Ok(job)
    }
}
