//! Showing a job on standard error while it runs, and its outcome when it has ended.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use minihdfs_proto::Error;

use crate::protocol::{JobState, JobStatus, PhaseStatus};

/// How often a line is printed where no bars can be drawn.
const LINE_EVERY: Duration = Duration::from_secs(5);

pub struct ProgressView {
    /// Drawn from the first status on, so that a short job shows none.
    bars: Option<(MultiProgress, [ProgressBar; 2])>,
    last_line: (Instant, String),
    last_note: String,
}

impl ProgressView {
    pub fn new() -> Self {
        Self { bars: None, last_line: (Instant::now(), String::new()), last_note: String::new() }
    }

    pub fn show(&mut self, status: Result<&JobStatus, &Error>) {
        let status = match status {
            Ok(status) => status,
            Err(error) => {
                return self
                    .note(format!("{error}; the job goes on, and is still being waited for"));
            }
        };
        if let Some(reason) =
            status.waiting_for.as_ref().filter(|_| status.elapsed > Duration::from_secs(2))
        {
            self.note(format!("waiting for {reason}"));
        }
        if std::io::stderr().is_terminal() {
            let (_, bars) = self.bars.get_or_insert_with(new_bars);
            for (bar, phase) in bars.iter().zip([status.maps, status.reduces]) {
                bar.set_position((phase.done * 1000.0) as u64);
                bar.set_message(format!(
                    "{}/{} tasks, {} running",
                    phase.finished, phase.total, phase.running
                ));
            }
            return;
        }
        let line = format!("map {}% reduce {}%", percent(status.maps), percent(status.reduces));
        if self.last_line.0.elapsed() >= LINE_EVERY && self.last_line.1 != line {
            eprintln!("{line}");
            self.last_line = (Instant::now(), line);
        }
    }

    fn note(&mut self, note: String) {
        if note != self.last_note {
            match &self.bars {
                Some((all, _)) => all.suspend(|| eprintln!("{note}")),
                None => eprintln!("{note}"),
            }
            self.last_note = note;
        }
    }
}

impl Drop for ProgressView {
    fn drop(&mut self) {
        self.bars.iter().flat_map(|(_, bars)| bars).for_each(ProgressBar::finish_and_clear);
    }
}

fn new_bars() -> (MultiProgress, [ProgressBar; 2]) {
    let all = MultiProgress::new();
    let style = ProgressStyle::with_template("{prefix:>6} {bar:30} {percent:>3}%  {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bars = ["map", "reduce"]
        .map(|name| all.add(ProgressBar::new(1000).with_style(style.clone()).with_prefix(name)));
    (all, bars)
}

/// Replaces the characters in a task's words that a terminal would obey instead of show.
pub fn printable_lines(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "?")
}

pub fn percent(phase: PhaseStatus) -> u32 {
    (phase.done * 100.0) as u32
}

impl JobStatus {
    /// A report for people, of several lines.
    pub fn report(&self) -> String {
        let seconds = |duration: Duration| format!("{:.2} s", duration.as_secs_f64());
        let mut lines = vec![match self.state {
            JobState::Running => format!(
                "{} is running: map {}% reduce {}%",
                self.id,
                percent(self.maps),
                percent(self.reduces)
            ),
            JobState::Succeeded => format!(
                "{} succeeded in {}; its output is in {}",
                self.id,
                seconds(self.elapsed),
                self.output
            ),
            JobState::Failed => {
                format!("{} failed: {}", self.id, self.failure.as_deref().unwrap_or_default())
            }
            JobState::Killed => format!("{} was killed", self.id),
        }];
        let mut before = Duration::ZERO;
        for (name, phase) in [("map", self.maps), ("reduce", self.reduces)] {
            if let Some(after) = phase.finished_after {
                lines.push(format!("  {name:<30} {:>15}", seconds(after.saturating_sub(before))));
                before = after;
            }
        }
        lines.extend(self.counters.iter().map(|(name, count)| format!("  {name:<30} {count:>15}")));
        lines.extend(self.task_statuses.iter().map(|(task, status)| format!("  {task}: {status}")));
        lines.extend(self.advice().iter().map(|advice| format!("  {advice}")));
        printable_lines(&lines.join("\n"))
    }

    /// What its author should know about it, in sentences.
    pub fn advice(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.skipped.iter().map(|what| format!("Skipped {what}")).collect();
        lines.extend(self.waiting_for.iter().map(|reason| format!("It is waiting for {reason}.")));
        if self.state == JobState::Succeeded && self.maps.total == 0 {
            lines.push("The input has no files, so the output is empty. Names that start with _ or . are skipped.".to_owned());
        }
        if let Some((partition, times)) = self.heavy_partition {
            lines.push(format!("Reducer {partition} got {times:.0} times as much as the others: a few keys may hold most records."));
        }
        if self.reduces.total == 1 && self.counters.get("REDUCE_SHUFFLE_BYTES") > 1 << 30 {
            lines.push("One reducer did all the reducing. Try --reducers auto.".to_owned());
        }
        lines
    }

    /// The same for programs.
    pub fn to_json(&self) -> serde_json::Value {
        let phase = |phase: PhaseStatus| serde_json::json!({"total": phase.total, "finished": phase.finished, "running": phase.running, "done": phase.done});
        serde_json::json!({
            "id": self.id.to_string(),
            "name": self.name,
            "user": self.user,
            "state": self.state,
            "output": self.output,
            "tracking_address": self.tracking_address,
            "submitted": self.submitted.to_jiff(),
            "seconds": self.elapsed.as_secs_f64(),
            "maps": phase(self.maps),
            "reduces": phase(self.reduces),
            "failure": self.failure,
            "skipped": self.skipped,
            "counters": self.counters,
        })
    }
}
