//! From an assignment to the code that runs it, in a task process or in the local runner.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::Gatherer;
use super::map::run_map;
use super::reduce::run_reduce;
use crate::commit::Staging;
use crate::output::OutputFormat;
use crate::properties::Tuning;
use crate::protocol::{Assignment, AttemptId, JobSpec, Progress, Step, Success, TaskId, TaskKind};
use crate::storage::Storage;
use crate::task::catch_panic;
use crate::{Job, Result, Task};

/// The engine, compiled for one type of job.
#[derive(Clone, Copy)]
pub struct JobType {
    pub name: &'static str,
    run: fn(&Task, &Assignment, &mut Kept, &mut FetchAll) -> Result<()>,
}

/// Memory that one task leaves for the next.
pub type Kept = Option<Box<dyn Any>>;
pub type FetchAll<'a> = dyn FnMut(&Gatherer) -> Result<()> + 'a;

impl JobType {
    pub fn of<J: Job>() -> Self {
        Self { name: std::any::type_name::<J>(), run: run::<J> }
    }

    pub fn run(
        &self,
        task: Task,
        assignment: &Assignment,
        kept: &mut Kept,
        fetch_all: &mut FetchAll,
    ) -> Result<Success> {
        catch_panic(|| (self.run)(&task, assignment, kept, fetch_all))?;
        Ok(Success { product: task.product.into_inner(), counters: task.counters.into_inner() })
    }
}

fn run<J: Job>(
    task: &Task,
    assignment: &Assignment,
    kept: &mut Kept,
    fetch_all: &mut FetchAll,
) -> Result<()> {
    let TaskId { kind, index } = task.attempt.task;
    let staging = Staging::of(&task.spec, task.storage());
    match Step::ALL.get(index as usize).filter(|_| kind == TaskKind::Step) {
        Some(Step::SetUp) => return J::Output::set_up_job(task),
        Some(Step::Abort) => {
            // The job may be failing because nothing can be written, and must be cleaned up even so.
            staging
                .note_abort()
                .unwrap_or_else(|error| eprintln!("cannot note the abort: {error}"));
            return J::Output::abort_job(task);
        }
        Some(Step::Commit) => {
            staging
                .first_winners(&assignment.winners)?
                .iter()
                .try_for_each(|&winner| J::Output::commit_task(task, winner))?;
            return J::Output::commit_job(task);
        }
        None => {}
    }
    let outcome = catch_panic(|| {
        J::Output::set_up_task(task)?;
        if kind == TaskKind::Map {
            run_map::<J>(task, &assignment.splits, kept)
        } else {
            run_reduce::<J>(task, fetch_all)
        }
    });
    outcome.inspect_err(|_| {
        J::Output::abort_task(task)
            .unwrap_or_else(|error| eprintln!("the task's abort failed too: {error:#}"))
    })
}

/// What all of a job's tasks in one process have in common.
pub struct Workplace {
    pub spec: Arc<JobSpec>,
    pub storage: Arc<dyn Storage>,
    pub scratch: Vec<PathBuf>,
    pub side_files: Vec<(String, PathBuf)>,
}

impl Workplace {
    pub fn task(&self, attempt: AttemptId, progress: Arc<Mutex<Progress>>) -> Result<Task> {
        Ok(Task {
            attempt,
            started: Instant::now(),
            spec: self.spec.clone(),
            tuning: Tuning::from(&self.spec.properties)?,
            storage: self.storage.clone(),
            output_prefix: Staging::of(&self.spec, &*self.storage).prefix(attempt),
            scratch: self.scratch.clone(),
            side_files: self.side_files.clone(),
            folder: Mutex::default(),
            product: Mutex::default(),
            split: Mutex::default(),
            counters: Mutex::default(),
            progress,
        })
    }
}
