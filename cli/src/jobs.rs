//! `hdfs run` and `hdfs job`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use minihdfs_client::{Client, Home};
use minihdfs_mapreduce::protocol::{AttemptRecord, Fate, InspectJob, JobId, JobStatus, ListJobs};
use minihdfs_mapreduce::{JobHandle, Runner, jobs};
use minihdfs_proto::rpc::Call;

use crate::terminal::{printable, printable_lines, say, table};
use crate::{USAGE_ERROR, block_on};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List running and finished jobs
    List {
        #[arg(long)]
        json: bool,
    },
    /// Show a job's state, progress and counters
    Status {
        job: JobId,
        #[arg(long)]
        json: bool,
    },
    /// Wait for a job. The exit code is 0 if it succeeded
    Wait {
        job: JobId,
        #[arg(long)]
        json: bool,
    },
    /// Stop a job, and remove what it has written
    Kill { job: JobId },
    /// Show the end of what each of a job's attempts has printed
    Logs { job: JobId },
}

pub fn run(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let job = if arguments.is_empty() { OsString::new() } else { arguments.remove(0) };
    if let Some(code) = job.to_str().and_then(|name| jobs::run(name, arguments.clone())) {
        return Ok(code);
    }
    let path = Path::new(&job);
    if path.is_file() || job.as_encoded_bytes().contains(&b'/') {
        anyhow::ensure!(
            path.extension().is_none_or(|suffix| suffix != "jar"),
            "Java jobs do not run here; see `hdfs run --help`"
        );
        // The program submits itself.
        let error = std::process::Command::new(Path::new(".").join(path)).args(arguments).exec();
        return Err(error).with_context(|| format!("cannot run `{}'", path.display()));
    }
    if job == "--help" || job == "-h" {
        return Ok(say!("{}", help()).map(|()| ExitCode::SUCCESS)?);
    }
    let problem =
        if job.is_empty() { "name a job".to_owned() } else { format!("there is no job {job:?}") };
    eprintln!("run: {problem}\n\n{}", help());
    Ok(USAGE_ERROR.into())
}

pub fn help() -> String {
    let rows: Vec<_> = jobs::LIST
        .iter()
        .map(|job| vec![format!("  {}", job.name), job.about.to_owned()])
        .collect();
    format!(
        "Usage: hdfs run JOB [OPTIONS] ARGUMENTS...\n\nJOB is the path of your own job's executable, or one of:\n{}\n\
         Examples:\n  hdfs run wordcount /books /counts\n  hdfs run wordcount --help",
        table(&rows)
    )
}

pub fn manage(home: &Home, command: Command) -> Result<()> {
    let handle = |job| -> Result<JobHandle> {
        Runner::cluster(home)?.job(job).context("there is no cluster")
    };
    match command {
        Command::List { json: true } => say!(
            "{}",
            call(home, ListJobs)?.iter().map(JobStatus::to_json).collect::<serde_json::Value>()
        )?,
        Command::List { json: false } => say!("{}", list(&call(home, ListJobs)?).trim_end())?,
        Command::Status { job, json: true } => say!("{}", handle(job)?.status()?.to_json())?,
        Command::Status { job, json: false } => say!("{}", handle(job)?.status()?.report())?,
        Command::Wait { job, json } => drop(handle(job)?.attend(json)?),
        Command::Kill { job } => {
            let job = handle(job)?;
            job.kill()?;
            eprintln!("{}", job.wait()?.report().lines().next().unwrap_or_default());
        }
        Command::Logs { job } => {
            let mut attempts = call(home, InspectJob(job))?.attempts;
            attempts.retain(|it| !it.log.is_empty() || matches!(it.fate, Fate::Failed(_)));
            if attempts.is_empty() {
                eprintln!("No attempt of {job} has printed anything.");
            }
            for AttemptRecord { attempt, node, fate, log, .. } in attempts {
                let text = format!("== {attempt} on {node}, {fate}\n{}", log.trim_end());
                say!("{}", printable_lines(&text))?;
            }
        }
    }
    Ok(())
}

fn call<C: Call>(home: &Home, call: C) -> Result<C::Reply> {
    block_on(async { Ok(Client::connect(home).await?.namenodes().call(&call).await?) })
}

fn list(jobs: &[JobStatus]) -> String {
    let mut rows = vec![
        ["ID", "STATE", "USER", "SUBMITTED", "TIME", "MAPS", "REDUCERS", "NAME"]
            .map(String::from)
            .to_vec(),
    ];
    rows.extend(jobs.iter().map(|job| {
        vec![
            job.id.to_string(),
            format!("{:?}", job.state).to_uppercase(),
            job.user.to_string(),
            job.submitted.local(),
            format!("{:.1} s", job.elapsed.as_secs_f64()),
            format!("{}/{}", job.maps.finished, job.maps.total),
            format!("{}/{}", job.reduces.finished, job.reduces.total),
            printable(&job.name).into_owned(),
        ]
    }));
    table(&rows)
}
