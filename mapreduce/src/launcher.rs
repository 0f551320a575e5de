//! The command line that every job has, bundled or not.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, FromArgMatches};
use minihdfs_client::{Home, Properties};
use parking_lot::Mutex;

use crate::progress::{ProgressView, printable};
use crate::properties::{ALL, REDUCERS};
use crate::protocol::{JobState, JobStatus};
use crate::{Job, JobHandle, Jobs, Plan, Result, Runner, configuration, hadoop_log};

const USAGE_ERROR: u8 = 255;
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

/// The whole `main` of a program with one job, whose fields are its own options.
/// It is called as `PROGRAM [OPTIONS] INPUT... OUTPUT`.
pub fn main<J: Job + Args>() -> ExitCode {
    Jobs::default().with::<J>().serve();
    let name = std::env::args().next().unwrap_or_default();
    Launcher::main(&name, std::env::args_os().skip(1), false, Launcher::run_with::<J>)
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
    /// several jobs. `is_bundled` is true only for the jobs in `hdfs` itself.
    pub fn main<A: Args>(
        name: &str,
        arguments: impl IntoIterator<Item = OsString>,
        is_bundled: bool,
        launch: impl FnOnce(&Launcher, A) -> Result<()>,
    ) -> ExitCode {
        let command = A::augment_args(
            Common::augment_args(clap::Command::new(name.to_owned())).next_help_heading(None),
        );
        let matches = from_hadoops_options(&command, arguments)
            .and_then(|arguments| command.no_binary_name(true).try_get_matches_from(arguments));
        let parsed = matches.and_then(|matches| {
            Ok((Common::from_arg_matches(&matches)?, A::from_arg_matches(&matches)?))
        });
        let (common, own) = match parsed {
            Ok(parsed) => parsed,
            Err(error) => {
                let _ = error.print();
                return if error.use_stderr() { USAGE_ERROR.into() } else { ExitCode::SUCCESS };
            }
        };
        let is_like_hadoop = common.hadoop_log;
        match Self::new(common, is_bundled).and_then(|launcher| launch(&launcher, own)) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) if is_like_hadoop => hadoop_log::fail(&error),
            Err(error) => {
                eprintln!(
                    "{}: {}",
                    name.rsplit([' ', '/']).next().unwrap_or(name),
                    printable(&format!("{error:#}"))
                );
                ExitCode::FAILURE
            }
        }
    }

    fn new(common: Common, is_bundled: bool) -> Result<Self> {
        let mut properties = Properties::default();
        common.conf.iter().try_for_each(|file| configuration::load_into(&mut properties, file))?;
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

/// Hadoop's long options have one dash.
fn from_hadoops_options(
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

fn interruptibly<T>(job: &JobHandle, wait: impl FnOnce() -> T) -> T {
    *INTERRUPTIBLE.lock() = Some(job.clone());
    // It fails if it is set already, by an earlier job or by the program itself.
    let _ = ctrlc::set_handler(on_interrupt);
    let outcome = wait();
    INTERRUPTIBLE.lock().take();
    outcome
}

fn require_success(status: JobStatus) -> Result<JobStatus> {
    match status.state {
        JobState::Succeeded => Ok(status),
        JobState::Killed => anyhow::bail!("{} was killed", status.id),
        _ => anyhow::bail!("{} failed: {}", status.id, status.failure.unwrap_or_default()),
    }
}

impl JobHandle {
    /// Waits for the job while showing its progress, and then reports on it: on standard error, or as
    /// `json` on standard output. It is an error if the job did not succeed.
    pub fn attend(&self, json: bool) -> Result<JobStatus> {
        let status = self.show_until_ended()?;
        if json {
            print(status.to_json().to_string());
        } else if status.state == JobState::Succeeded {
            eprintln!("{}", status.report());
        }
        require_success(status)
    }

    fn show_until_ended(&self) -> Result<JobStatus> {
        let mut view = ProgressView::new();
        Ok(self.follow(Duration::from_millis(250), |status| view.show(status))?)
    }
}

/// A closed pipe is no error.
fn print(line: String) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// The job that Ctrl-C kills. Without one, or the second time, it ends this process.
static INTERRUPTIBLE: Mutex<Option<JobHandle>> = Mutex::new(None);

fn on_interrupt() {
    let Some(job) = INTERRUPTIBLE.lock().take() else { std::process::exit(130) };
    eprintln!("killing {}", job.id());
    std::thread::spawn(move || {
        job.kill().unwrap_or_else(|error| eprintln!("cannot kill it: {error}"))
    });
}
