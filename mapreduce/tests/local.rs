//! Whole jobs on the local runner, through the public interface.
#![cfg(test)]

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;

use minihdfs_mapreduce::output::Part;
use minihdfs_mapreduce::prelude::*;
use minihdfs_mapreduce::protocol::{AttemptId, JobState, JobStatus};
use minihdfs_mapreduce::{Field, Plan, Runner};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

/// Returns the job's status and its output files.
fn run<J: Job>(
    job: J,
    inputs: &[String],
    properties: &[(&str, String)],
) -> (JobStatus, BTreeMap<String, String>) {
    let folder = TempDir::new().unwrap();
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name).display().to_string());
    fs::create_dir(&input).unwrap();
    inputs
        .iter()
        .enumerate()
        .for_each(|(name, text)| fs::write(format!("{input}/{name}"), text).unwrap());
    let plan = properties
        .iter()
        .fold(Plan::new(job, [input], &output), |plan, (name, value)| plan.property(name, value));
    let status = Runner::local().submit(plan).unwrap().wait().unwrap();
    let files = fs::read_dir(output).into_iter().flatten().map(Result::unwrap);
    (
        status,
        files
            .map(|file| {
                (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())
            })
            .collect(),
    )
}

/// Sums the numbers of each word, in lines of a word and a number.
#[derive(Serialize, Deserialize)]
struct Sum<const COMBINES: bool>;

impl<const COMBINES: bool> Job for Sum<COMBINES> {
    type Input = TextInput;
    type Key = (String, i64);
    type Value = i64;
    type Output = TextOutput;
    const COMBINE: Combine<i64> = if COMBINES { Some(|sum, number| *sum += number) } else { None };

    fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
        lines.iter().try_for_each(|line| {
            let (word, number) = line.text()?.split_once(' ').context("no space")?;
            let number = number.parse()?;
            out.emit((word, number % 3), number)
        })
    }

    fn partition(&self, &(word, _): &(&str, i64), reducers: u32) -> u32 {
        word.len() as u32 % reducers
    }

    fn reduce(
        &mut self,
        key: (&str, i64),
        numbers: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        out.write(key, numbers.owned().sum::<Result<i64>>()?)
    }
}

fn in_memory(files: &[Vec<(String, i64)>], reducers: usize) -> Vec<String> {
    let mut sums = BTreeMap::new();
    for (word, number) in files.iter().flatten() {
        *sums.entry((word, number % 3)).or_insert(0) += number;
    }
    let mut parts = vec![String::new(); reducers];
    for ((word, rest), sum) in sums {
        parts[word.len() % reducers] += &format!("{word}\t{rest}\t{sum}\n");
    }
    parts
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn random_jobs_with_tiny_buffers_agree_with_a_map_in_memory(
        files in prop::collection::vec(prop::collection::vec(("[ab\\x00é]{0,3}|a{7,18}[ab]", -50..50i64), 0..1500), 1..4),
        (reducers, split, factor) in (1..5usize, 500..20_000u32, 2..5u32),
        (combines, compresses, buffer) in (any::<bool>(), any::<bool>(), prop::sample::select(&[0.0f64, 0.00001, 0.7])),
    ) {
        let texts: Vec<String> = files.iter().map(|lines| {
            lines.iter().fold("w 0\n".repeat(200), |text, (word, number)| text + &format!("{word} {number}\n"))
        }).collect();
        let properties = [
            ("mapreduce.job.reduces", reducers.to_string()),
            ("mapreduce.input.fileinputformat.split.maxsize", split.to_string()),
            ("mapreduce.task.io.sort.mb", "1".into()),
            ("mapreduce.map.sort.spill.percent", "0.001".into()),
            ("mapreduce.task.io.sort.factor", factor.to_string()),
            ("mapreduce.map.output.compress", compresses.to_string()),
            ("mapreduce.reduce.shuffle.input.buffer.percent", buffer.to_string()),
        ];
        let (status, mut output) = if combines { run(Sum::<true>, &texts, &properties) } else { run(Sum::<false>, &texts, &properties) };
        prop_assert_eq!(status.failure, None);
        output.remove("_SUCCESS");
        let files = [files, vec![vec![("w".to_owned(), 0)]]].concat();
        prop_assert_eq!(output.into_values().collect::<Vec<_>>(), in_memory(&files, reducers));
    }
}

/// Notes each step in the file that the property `diary` names.
struct Diary(TextOutput);

fn note(task: &Task, step: &str) -> Result<()> {
    let (_, path) =
        task.properties().iter().find(|(name, _)| *name == "diary").context("no diary")?;
    Ok(fs::File::options().append(true).open(path)?.write_all(format!("{step} ").as_bytes())?)
}

impl OutputFormat for Diary {
    const HAS_STEPS: bool = true;

    fn create(part: Part) -> Result<Self> {
        TextOutput::create(part).map(Self)
    }

    fn write<K: Field, V: Field>(&mut self, key: K, value: V) -> Result<()> {
        self.0.write(key, value)
    }

    fn close(self, task: &Task) -> Result<()> {
        self.0.close(task)
    }

    fn set_up_job(task: &Task) -> Result<()> {
        note(task, "set_up_job")
    }

    fn set_up_task(task: &Task) -> Result<()> {
        note(task, "set_up_task")
    }

    fn abort_task(task: &Task) -> Result<()> {
        note(task, "abort_task")
    }

    fn commit_task(task: &Task, _: AttemptId) -> Result<()> {
        note(task, "commit_task")
    }

    fn commit_job(task: &Task) -> Result<()> {
        note(task, "commit_job")
    }

    fn abort_job(task: &Task) -> Result<()> {
        note(task, "abort_job")
    }
}

/// Puts each line into the output that it names.
#[derive(Serialize, Deserialize)]
struct Route;

impl Job for Route {
    type Input = TextInput;
    type Key = String;
    type Value = ();
    type Output = Diary;

    fn map(&mut self, lines: Lines, out: &mut Emitter<Self>) -> Result<()> {
        lines.iter().try_for_each(|line| out.named(line.text()?)?.write(line.offset, ()))
    }
}

#[test]
fn an_output_format_has_its_steps_run_and_a_task_can_have_named_outputs() {
    let route = |input: &str| {
        let diary = tempfile::NamedTempFile::new().unwrap();
        let properties =
            [("mapreduce.job.reduces", "0".into()), ("diary", diary.path().display().to_string())];
        (run(Route, &[input.to_owned()], &properties), fs::read_to_string(diary).unwrap())
    };
    let ((_, output), steps) = route("a\nb\na\n");
    assert_eq!(steps, "set_up_job set_up_task commit_task commit_job ");
    assert_eq!(
        [&output["a-m-00000"], &output["b-m-00000"], &output["part-m-00000"]],
        ["0\n4\n", "2\n", ""]
    );

    let ((status, output), steps) = route("a\n../b\n");
    assert_eq!(steps, "set_up_job set_up_task abort_task abort_job ");
    assert_eq!((status.state, output.len()), (JobState::Failed, 0));
}
