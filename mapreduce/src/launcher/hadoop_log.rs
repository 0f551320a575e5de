//! Showing a job in the words of Hadoop's client, which tools such as mrjob read.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use super::progress::{percent, printable_lines};
use crate::handle::{Handle, call};
use crate::protocol::{AttemptId, Fate, InspectJob, JobState, JobStatus};
use crate::{JobError, JobHandle, Result};

fn log(level: &str, message: &str) {
    let now = minihdfs_proto::Timestamp::now().to_jiff();
    eprintln!("{} {level} mapreduce.Job: {}", now.strftime("%F %T,%3f"), printable_lines(message));
}

/// Returns when the job has ended.
pub fn follow(job: &JobHandle) -> Result<JobStatus> {
    let id = job.id().to_string();
    log("INFO", &format!("Submitted application {}", id.replacen("job", "application", 1)));
    log("INFO", &format!("Running job: {id}"));
    let mut last = String::new();
    let mut show = |line: String| {
        if line != last {
            log("INFO", &line);
            last = line;
        }
    };
    let progress =
        |it: &JobStatus| format!(" map {}% reduce {}%", percent(it.maps), percent(it.reduces));
    let status = job.follow(Duration::from_millis(250), |status| {
        show(status.map_or_else(|error| error.to_string(), progress))
    })?;
    show(progress(&status));
    if status.state == JobState::Succeeded {
        show(format!("Job {id} completed successfully"));
        show(counters(&status));
        show(format!("Output directory: hdfs://{}", status.output));
    } else if let Some(failure) = &status.failure
        && let Some(attempt) = last_failed(job)
    {
        show(format!("Task Id : {attempt}, Status : FAILED\nError: {failure}"));
    }
    Ok(status)
}

fn last_failed(job: &JobHandle) -> Option<AttemptId> {
    let Handle::Cluster(client, id) = &job.0 else { return None };
    let attempts = call(client, &InspectJob(*id)).ok()?.attempts;
    let failed = attempts.iter().filter(|it| matches!(it.fate, Fate::Failed(_)));
    Some(failed.max_by_key(|it| it.started_after + it.took)?.attempt)
}

fn counters(status: &JobStatus) -> String {
    let mut groups: BTreeMap<_, String> = BTreeMap::new();
    for (name, count) in status.counters.iter() {
        let (group, name) = name.rsplit_once('.').unwrap_or(("Map-Reduce Framework", name));
        *groups.entry(group).or_default() += &format!("\n\t\t{name}={count}");
    }
    let lines: String = groups.iter().map(|(group, lines)| format!("\n\t{group}{lines}")).collect();
    format!("Counters: {}{lines}", status.counters.iter().count())
}

/// Reports why a command has failed, and returns Streaming's exit code for that.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    log("ERROR", &format!("{error:#}"));
    eprintln!("Streaming Command Failed!");
    match error.downcast_ref() {
        Some(JobError::NoInput(_)) => 2.into(),
        Some(JobError::OutputExists(_)) => 4.into(),
        _ => ExitCode::FAILURE,
    }
}
