//! A map task.

use anyhow::Context;
use minihdfs_proto::chunk::CHUNK_BYTES;

use super::Kept;
use super::collector::Collector;
use crate::input::{Batch, InputFormat, Split};
use crate::job::with_fresh;
use crate::output::Output;
use crate::properties::SKIP_UNREADABLE;
use crate::{Job, Result, Task, View};

/// The share of a map's progress that reading its input makes up. Sorting is the rest.
const READING: f64 = 2.0 / 3.0;

/// How many small files of a task are fetched ahead.
const FILES_AHEAD: usize = 32;

/// Takes what a map emits.
pub struct Emitter<'a, 't, J: Job> {
    /// `None` in a job without reducers.
    collector: Option<&'a mut Collector<J>>,
    output: &'a mut Output<'t, J>,
    input: &'a [u8],
}

impl<'t, J: Job> Emitter<'_, 't, J> {
    /// Sends a record to its reducer or, in a job without reducers, to the output.
    #[inline(always)]
    pub fn emit(&mut self, key: View<J::Key>, value: View<J::Value>) -> Result<()> {
        match &mut self.collector {
            Some(collector) => collector.collect(key, value, self.input, self.output.task()),
            None => write_directly(self.output, key, value),
        }
    }

    /// The attempt that is running: its counters, properties and files.
    pub fn task(&self) -> &'t Task {
        self.output.task()
    }

    /// A further file for the job's output, as with [`Output::named`].
    pub fn named(&mut self, name: &str) -> Result<&mut J::Output> {
        self.output.named(name)
    }

    fn reading<'b>(&'b mut self, input: &'b [u8]) -> Emitter<'b, 't, J> {
        Emitter { collector: self.collector.as_deref_mut(), output: self.output, input }
    }
}

#[inline(never)]
fn write_directly<J: Job>(
    output: &mut Output<J>,
    key: View<J::Key>,
    value: View<J::Value>,
) -> Result<()> {
    output.write(key, value)
}

/// Maps `splits`. With reducers, the sorted result is left in a scratch folder, named by the attempt.
/// `kept` carries memory from one task of a job to the next.
pub fn run_map<J: Job>(task: &Task, splits: &[Split], kept: &mut Kept) -> Result<()> {
    let mut output = Output::new(task);
    if task.reducers() == 0 {
        output.start()?;
        map_splits::<J>(splits, Emitter { collector: None, output: &mut output, input: &[] }, 1.0)?;
        return output.close().map(|records| task.tally("MAP_OUTPUT_RECORDS", records));
    }
    let mut collector = match kept.take().and_then(|kept| kept.downcast().ok()) {
        Some(collector) => collector,
        None => Box::new(Collector::<J>::new(task)?),
    };
    map_splits(
        splits,
        Emitter { collector: Some(&mut collector), output: &mut output, input: &[] },
        READING,
    )?;
    output.close()?;
    task.end_phase(READING);
    let spill = collector.finish(task)?;
    *kept = Some(collector);
    task.tally("MAP_OUTPUT_MATERIALIZED_BYTES", spill.bytes);
    task.product.lock().digest = spill.digest;
    let path = spill.file.path().with_file_name(task.attempt.to_string());
    spill.file.persist(path)?;
    Ok(())
}

fn map_splits<J: Job>(splits: &[Split], mut out: Emitter<J>, share: f64) -> Result<()> {
    let task = out.task();
    let skips_unreadable = task.properties().flag(SKIP_UNREADABLE)?.unwrap_or(false);
    let total = splits.iter().map(|split| split.length).sum::<u64>().max(1);
    let (mut before, mut ahead) =
        (0, splits.iter().skip(1).filter(|split| split.length <= CHUNK_BYTES));
    ahead.by_ref().take(FILES_AHEAD).for_each(|split| task.storage.prefetch(&split.path));
    for split in splits {
        *task.split.lock() = Some(split.clone());
        if skips_unreadable && let Err(cause) = read_through::<J::Input>(split, task) {
            task.tally("UNREADABLE_SPLITS", 1);
            task.product.lock().note_skipped(format!("`{}': {cause:#}", split.path));
            continue;
        }
        let mut position = split.start;
        let advance = |position: u64| {
            task.advance(share * (before + position - split.start) as f64 / total as f64)
        };
        let mapped = with_fresh(task, |job: &mut J| {
            let mut input = J::Input::open(split, task)?;
            let mut records = 0;
            loop {
                {
                    let Some(batch) = input.next_batch()? else { break };
                    records += batch.count();
                    job.map(batch, &mut out.reading(batch.bytes()))?;
                }
                position = input.position().clamp(split.start, split.end());
                advance(position);
            }
            task.tally("MAP_INPUT_RECORDS", records);
            task.tally("BYTES_READ", split.length);
            job.finish_map(&mut out)
        });
        mapped.with_context(|| {
            format!(
                "in `{}', in the split from byte {}, read up to byte {position}",
                split.path, split.start
            )
        })?;
        before += split.length;
        if split.length <= CHUNK_BYTES {
            ahead.next().into_iter().for_each(|split| task.storage.prefetch(&split.path));
        }
    }
    Ok(())
}

/// A split is skipped whole or not at all, so it has to be read once before it is mapped.
fn read_through<I: InputFormat>(split: &Split, task: &Task) -> Result<()> {
    let mut input = I::open(split, task)?;
    while input.next_batch()?.is_some() {
        task.keep_alive();
    }
    Ok(())
}
