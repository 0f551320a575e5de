//! A job's attempts as bars: a row for each node, and time from left to right.

use std::collections::BTreeMap;
use std::time::Duration;

use minihdfs_mapreduce::protocol::{AttemptRecord, Fate, Locality, TaskKind};
use minihdfs_proto::Name;

use super::show;

/// More would be thinner than a pixel.
const MAX_ATTEMPTS: usize = 1500;
const LANE_HEIGHT: usize = 16;

/// The median time of each kind of task.
pub struct Pace(BTreeMap<TaskKind, Duration>);

impl Pace {
    pub fn of(attempts: &[AttemptRecord]) -> Self {
        let mut times: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for record in attempts.iter().filter(|record| record.fate == Fate::Succeeded) {
            times.entry(record.attempt.task.kind).or_default().push(work(record));
        }
        let median = |mut all: Vec<Duration>| {
            let middle = (all.len() - 1) / 2;
            *all.select_nth_unstable(middle).1
        };
        Self(times.into_iter().map(|(kind, all)| (kind, median(all))).collect())
    }

    pub fn is_straggler(&self, record: &AttemptRecord) -> bool {
        let usual = self.0.get(&record.attempt.task.kind);
        usual.is_some_and(|&usual| work(record) > 2 * usual + Duration::from_secs(1))
    }

    /// What is unusual about an attempt.
    pub fn remarks(&self, record: &AttemptRecord) -> String {
        let remarks = [
            (self.is_straggler(record), "straggler"),
            (record.is_backup, "backs up a slow attempt"),
            (!record.is_backup && !record.attempt.is_first(), "retry"),
        ];
        remarks.iter().filter(|it| it.0).map(|it| it.1).collect::<Vec<_>>().join(", ")
    }
}

/// Without the time in which a reducer waits for the maps.
pub fn work(record: &AttemptRecord) -> Duration {
    match (record.attempt.task.kind, record.phase_ends.first()) {
        (TaskKind::Reduce, copied) => record.took.saturating_sub(*copied.unwrap_or(&record.took)),
        _ => record.took,
    }
}

pub fn locality(record: &AttemptRecord) -> &'static str {
    match record.locality {
        Some(Locality::Node) => "on this node",
        Some(Locality::Rack) => "in this rack",
        Some(Locality::Other) => "elsewhere",
        None => "",
    }
}

/// Each phase's name, start and length.
pub fn phases(record: &AttemptRecord) -> Vec<(&'static str, Duration, Duration)> {
    let names: &[_] = match record.attempt.task.kind {
        TaskKind::Map => &["map", "sort"],
        TaskKind::Reduce => &["copy", "sort", "reduce"],
        TaskKind::Step => &["step"],
    };
    let ends = record.phase_ends.iter().map(|&end| end.min(record.took)).chain([record.took]);
    let starts = std::iter::once(Duration::ZERO).chain(ends.clone());
    let spans = starts.zip(ends);
    names
        .iter()
        .zip(spans)
        .map(|(name, (start, end))| (*name, start, end.saturating_sub(start)))
        .collect()
}

pub struct Timeline {
    pub rows: Vec<Row>,
    pub ticks: Vec<String>,
    pub left_out: usize,
}

pub struct Row {
    pub node: Name,
    pub height: usize,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub attempt: String,
    pub title: String,
    pub classes: String,
    pub y: usize,
    /// Its phases, and then its outline.
    pub spans: Vec<Span>,
}

/// In percent of the job's time.
pub struct Span {
    pub name: &'static str,
    pub x: f32,
    pub width: f32,
}

impl Timeline {
    /// If there are too many `attempts`, the first ones are shown.
    pub fn of(attempts: &[&AttemptRecord], pace: &Pace, elapsed: Duration) -> Self {
        let (shown, left_out) = attempts.split_at(attempts.len().min(MAX_ATTEMPTS));
        let ends = shown.iter().map(|record| record.started_after + record.took);
        let total = ends.fold(elapsed, Duration::max).max(Duration::from_millis(1));
        let mut by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &record in shown {
            by_node.entry((record.node.len(), &record.node)).or_default().push(record);
        }
        Self {
            rows: by_node.into_iter().map(|((_, node), its)| row(node, its, pace, total)).collect(),
            ticks: (0..=4).map(|quarters| show::duration(total * quarters / 4)).collect(),
            left_out: left_out.len(),
        }
    }
}

fn row(node: &Name, mut records: Vec<&AttemptRecord>, pace: &Pace, total: Duration) -> Row {
    records.sort_by_key(|record| record.started_after);
    // When each lane is free again.
    let mut lanes: Vec<Duration> = Vec::new();
    let mut bars = Vec::new();
    for record in records {
        let lane =
            lanes.iter().position(|&free| free <= record.started_after).unwrap_or(lanes.len());
        lanes.resize(lanes.len().max(lane + 1), Duration::ZERO);
        lanes[lane] = record.started_after + record.took;
        bars.push(bar(record, lane, pace, total));
    }
    Row { node: node.clone(), height: lanes.len() * LANE_HEIGHT, bars }
}

fn bar(record: &AttemptRecord, lane: usize, pace: &Pace, total: Duration) -> Bar {
    let percent = |time: Duration| (time.div_duration_f32(total) * 10_000.0).round() / 100.0;
    let span = |(name, start, length)| Span {
        name,
        x: percent(record.started_after + start),
        width: percent(length).max(0.05),
    };
    let classes = [
        (matches!(record.fate, Fate::Failed(_)), "failed"),
        (matches!(record.fate, Fate::Killed | Fate::Lost), "given-up"),
        (record.locality.is_some_and(|it| it != Locality::Node), "remote"),
        (pace.is_straggler(record), "straggler"),
    ];
    let outline = ("outline", Duration::ZERO, record.took);
    let (attempt, took) = (record.attempt.short(), show::duration(record.took));
    Bar {
        title: format!("{attempt}: {took}, {} {}", record.fate.word(), pace.remarks(record)),
        attempt,
        classes: classes.iter().filter(|it| it.0).map(|it| it.1).collect::<Vec<_>>().join(" "),
        y: lane * LANE_HEIGHT + 2,
        spans: phases(record).into_iter().chain([outline]).map(span).collect(),
    }
}
