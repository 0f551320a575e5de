//! A map task.

use anyhow::Context;

use super::collector::Collector;
use crate::input::{Batch, InputFormat, Split};
use crate::job::with_fresh;
use crate::output::Output;
use crate::protocol::Product;
use crate::worker::Kept;
use crate::{Job, Result, Task, View};

/// The share of a map's progress that reading its input makes up. Sorting is the rest.
const READING: f64 = 2.0 / 3.0;

/// Takes what a map emits.
pub struct Emitter<'a, 't, J: Job> {
    sink: Sink<'a, 't, J>,
    input: &'a [u8],
    task: &'t Task,
}

enum Sink<'a, 't, J: Job> {
    Reducers(&'a mut Collector<J>),
    Output(&'a mut Output<'t>),
}

impl<'t, J: Job> Emitter<'_, 't, J> {
    /// Sends a record to its reducer or, in a job without reducers, to the output.
    #[inline(always)]
    pub fn emit(&mut self, key: View<J::Key>, value: View<J::Value>) -> Result<()> {
        match &mut self.sink {
            Sink::Reducers(collector) => collector.collect(key, value, self.input, self.task),
            Sink::Output(output) => write_directly::<J>(output, key, value),
        }
    }

    pub fn task(&self) -> &'t Task {
        self.task
    }

    fn reading<'b>(&'b mut self, input: &'b [u8]) -> Emitter<'b, 't, J> {
        let sink = match &mut self.sink {
            Sink::Reducers(collector) => Sink::Reducers(&mut **collector),
            Sink::Output(output) => Sink::Output(&mut **output),
        };
        Emitter { sink, input, task: self.task }
    }
}

#[inline(never)]
fn write_directly<J: Job>(
    output: &mut Output,
    key: View<J::Key>,
    value: View<J::Value>,
) -> Result<()> {
    output.write(key, value)
}

/// Maps `splits`. With reducers, the sorted result is left in a scratch folder, named by the attempt.
/// `kept` carries memory from one task of a job to the next.
pub fn run_map<J: Job>(task: &Task, splits: &[Split], kept: &mut Kept) -> Result<Product> {
    if task.reducers() == 0 {
        let mut output = Output::create(task)?;
        map_splits::<J>(
            splits,
            Emitter { sink: Sink::Output(&mut output), input: &[], task },
            1.0,
        )?;
        let (files, records) = output.close()?;
        task.tally("MAP_OUTPUT_RECORDS", records);
        return Ok(Product { files, digest: 0 });
    }
    let mut collector = match kept.take().and_then(|kept| kept.downcast().ok()) {
        Some(collector) => collector,
        None => Box::new(Collector::<J>::new(task)?),
    };
    map_splits(
        splits,
        Emitter { sink: Sink::Reducers(&mut collector), input: &[], task },
        READING,
    )?;
    let spill = collector.finish(task)?;
    *kept = Some(collector);
    task.tally("MAP_OUTPUT_MATERIALIZED_BYTES", spill.bytes);
    let path = spill.file.path().with_file_name(task.attempt.to_string());
    spill.file.persist(path)?;
    Ok(Product { files: Vec::new(), digest: spill.digest })
}

fn map_splits<J: Job>(splits: &[Split], mut out: Emitter<J>, share: f64) -> Result<()> {
    let task = out.task;
    let total = splits.iter().map(|split| split.length).sum::<u64>().max(1);
    let mut before = 0;
    for split in splits {
        *task.split.lock() = Some(split.clone());
        let mut position = split.start;
        let mapped = with_fresh(task, |job: &mut J| {
            let mut input = J::Input::open(split, task)?;
            let mut records = 0;
            loop {
                position = input.position().clamp(split.start, split.end());
                task.advance(share * (before + position - split.start) as f64 / total as f64);
                let Some(batch) = input.next_batch()? else { break };
                records += batch.count();
                job.map(batch, &mut out.reading(batch.bytes()))?;
            }
            task.tally("MAP_INPUT_RECORDS", records);
            task.tally("BYTES_READ", split.length);
            job.finish_map(&mut out)
        });
        mapped.with_context(|| format!("in `{}' at or soon after byte {position}", split.path))?;
        before += split.length;
    }
    Ok(())
}
