//! The queue, the history, and why a job is slow.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use askama::Template;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use minihdfs_mapreduce::protocol::{
    AttemptRecord, Fate, InspectJob, JobDetails, JobId, JobState, JobStatus, KillJob, ListJobs,
    PhaseStatus,
};
use serde::Deserialize;

use super::session::Visitor;
use super::timeline::{Pace, Timeline, locality, phases, work};
use super::{Frame, Page, Problem, render, show};

const ROWS_PER_PAGE: usize = 25;
/// More reducers than this share the bars of their chart.
const MAX_BARS: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    skip: usize,
}

impl Paging {
    /// The rows of this page, and the `skip` of the next.
    fn cut<T>(&self, rows: impl ExactSizeIterator<Item = T>) -> (Vec<T>, Option<usize>) {
        let next = Some(self.skip.saturating_add(ROWS_PER_PAGE)).filter(|&next| next < rows.len());
        (rows.skip(self.skip).take(ROWS_PER_PAGE).collect(), next)
    }
}

fn state(job: &JobStatus) -> &'static str {
    match job.state {
        JobState::Running if job.waiting_for.is_some() => "waiting",
        JobState::Running => "running",
        JobState::Succeeded => "succeeded",
        JobState::Failed => "failed",
        JobState::Killed => "killed",
    }
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct JobsPage {
    frame: Frame,
    running: Vec<JobStatus>,
    finished: Vec<JobStatus>,
    next: Option<usize>,
}

pub(super) async fn list(visitor: Visitor, Query(paging): Query<Paging>) -> Page {
    let (running, finished): (Vec<_>, Vec<_>) =
        visitor.ask(&ListJobs).await?.into_iter().partition(|job| job.state == JobState::Running);
    let (finished, next) = paging.cut(finished.into_iter().rev());
    render(JobsPage { frame: visitor.frame("Jobs", "Jobs", true), running, finished, next })
}

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage<'a> {
    frame: Frame,
    job: &'a JobStatus,
    advice: Vec<String>,
    properties: BTreeMap<&'a str, &'a str>,
    timeline: Timeline,
    pace: Pace,
    bars: Vec<Bar>,
    attempts: Vec<&'a AttemptRecord>,
    all_attempts: usize,
    next: Option<usize>,
}

impl JobPage<'_> {
    fn phases(&self) -> [(&str, PhaseStatus); 2] {
        [("Maps", self.job.maps), ("Reducers", self.job.reduces)]
    }

    fn largest(&self) -> Option<&Bar> {
        self.bars.iter().max_by_key(|bar| bar.bytes)
    }
}

/// The largest partition among some neighbours.
struct Bar {
    reducer: usize,
    bytes: u64,
    /// Of the largest of all.
    percent: f64,
}

fn bars(partition_bytes: &[u64]) -> Vec<Bar> {
    let largest = partition_bytes.iter().copied().max().filter(|&bytes| bytes > 0);
    let Some(largest) = largest.filter(|_| partition_bytes.len() > 1) else { return Vec::new() };
    let all: Vec<_> = partition_bytes.iter().copied().enumerate().collect();
    let neighbours = all.chunks(all.len().div_ceil(MAX_BARS));
    let tallest = neighbours.filter_map(|some| some.iter().max_by_key(|(_, bytes)| bytes));
    let bar = |&(reducer, bytes)| Bar {
        reducer,
        bytes,
        percent: (100.0 * bytes as f64 / largest as f64).ceil(),
    };
    tallest.map(bar).collect()
}

fn job_id(text: &str) -> Result<JobId, Problem> {
    text.parse().map_err(|error: String| Problem::new(StatusCode::NOT_FOUND, error))
}

pub(super) async fn show(
    visitor: Visitor,
    Path(job): Path<String>,
    Query(paging): Query<Paging>,
) -> Page {
    let JobDetails { status, properties, partition_bytes, attempts } =
        visitor.ask(&InspectJob(job_id(&job)?)).await?;
    let mut notable: Vec<_> = attempts.iter().collect();
    notable.sort_by_key(|it| {
        (!matches!(it.fate, Fate::Failed(_)), it.fate == Fate::Succeeded, Reverse(work(it)))
    });
    let (pace, (shown, next)) = (Pace::of(&attempts), paging.cut(notable.iter().copied()));
    render(JobPage {
        frame: visitor.frame("Jobs", &status.name, status.state == JobState::Running),
        job: &status,
        advice: status.advice(),
        properties: properties.iter().collect(),
        timeline: Timeline::of(&notable, &pace, status.elapsed),
        pace,
        bars: bars(&partition_bytes),
        attempts: shown,
        all_attempts: attempts.len(),
        next,
    })
}

#[derive(Template)]
#[template(path = "attempt.html")]
struct AttemptPage {
    frame: Frame,
    job: JobStatus,
    record: AttemptRecord,
}

pub(super) async fn attempt(
    visitor: Visitor,
    Path((job, attempt)): Path<(String, String)>,
) -> Page {
    let JobDetails { status, attempts, .. } = visitor.ask(&InspectJob(job_id(&job)?)).await?;
    let record = attempts.into_iter().find(|record| record.attempt.short() == attempt);
    let record = record.ok_or(Problem::new(StatusCode::NOT_FOUND, "There is no such attempt."))?;
    let frame = visitor.frame("Jobs", &attempt, record.fate == Fate::Running);
    render(AttemptPage { frame, job: status, record })
}

pub(super) async fn kill(visitor: Visitor, Path(job): Path<String>) -> Page {
    let job = job_id(&job)?;
    visitor.ask(&KillJob(job)).await?;
    Ok(Redirect::to(&format!("/jobs/{job}")).into_response())
}
