//! Waiting for a job at a terminal.

use std::io::Write;
use std::time::Duration;

use parking_lot::Mutex;

use super::progress::ProgressView;
use crate::protocol::{JobState, JobStatus};
use crate::{JobHandle, Result};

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

    pub(super) fn show_until_ended(&self) -> Result<JobStatus> {
        let mut view = ProgressView::new();
        Ok(self.follow(Duration::from_millis(250), |status| view.show(status))?)
    }
}

pub fn interruptibly<T>(job: &JobHandle, wait: impl FnOnce() -> T) -> T {
    *INTERRUPTIBLE.lock() = Some(job.clone());
    // It fails if it is set already, by an earlier job or by the program itself.
    let _ = ctrlc::set_handler(on_interrupt);
    let outcome = wait();
    INTERRUPTIBLE.lock().take();
    outcome
}

pub fn require_success(status: JobStatus) -> Result<JobStatus> {
    match status.state {
        JobState::Succeeded => Ok(status),
        JobState::Killed => anyhow::bail!("{} was killed", status.id),
        _ => anyhow::bail!("{} failed: {}", status.id, status.failure.unwrap_or_default()),
    }
}

/// A closed pipe is no error.
pub fn print(line: String) {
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
