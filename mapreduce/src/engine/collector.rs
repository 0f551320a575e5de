//! Taking what a map emits, within a memory budget, and ending with one sorted file.

use std::thread::JoinHandle;

use anyhow::{anyhow, ensure};

use super::key_bytes::KeyBytes;
use super::merge::merge_down;
use super::run::MAX_RECORD_BYTES;
use super::sort_buffer::SortBuffer;
use super::spill::{SpillFile, SpillWriter};
use super::table::{MAX_KEY_BYTES, Table};
use crate::data::{self, Scratch};
use crate::{Datum, Job, Result, Task, View};

/// A table that filled up with more distinct keys than this share of its records is not worth it.
const MOSTLY_DISTINCT: f64 = 0.9;

/// It serves one task after another, so that its memory is faulted in only once.
pub struct Collector<J: Job> {
    /// The job as it was submitted, for its partitioner.
    job: J,
    reducers: u32,
    /// `None` if records go to the sort buffer.
    table: Option<Table<J::Value>>,
    buffer: SortBuffer,
    /// The size of `buffer` at which something has to be done.
    limit: usize,
    /// Takes records while the large buffer is being spilled.
    spare: SortBuffer,
    spilling: Option<JoinHandle<(SortBuffer, Result<SpillFile>)>>,
    spills: Vec<SpillFile>,
    emitted: u64,
    key_buffer: Vec<u8>,
    value_buffer: Vec<u8>,
}

impl<J: Job> Collector<J> {
    /// The table cannot account for memory that values own.
    const HASHES: bool = J::COMBINE.is_some() && !std::mem::needs_drop::<J::Value>();

    pub fn new(task: &Task) -> Result<Self> {
        let mut collector = Self {
            job: task.job()?,
            reducers: task.reducers(),
            table: Some(Table::new(task.tuning.sort_bytes)),
            buffer: SortBuffer::default(),
            limit: task.tuning.spill_bytes,
            spare: SortBuffer::default(),
            spilling: None,
            spills: Vec::new(),
            emitted: 0,
            key_buffer: Vec::new(),
            value_buffer: Vec::new(),
        };
        if !Self::HASHES {
            collector.use_sort_buffer(task);
        }
        Ok(collector)
    }

    fn use_sort_buffer(&mut self, task: &Task) {
        self.table = None;
        self.buffer = SortBuffer::with_room(task.tuning.sort_bytes);
    }

    /// `input` is the memory that the key may be a slice of.
    #[inline(always)]
    pub fn collect(
        &mut self,
        key: View<J::Key>,
        value: View<J::Value>,
        input: &[u8],
        task: &Task,
    ) -> Result<()> {
        if Self::HASHES
            && let Some(table) = &mut self.table
        {
            let encoded = KeyBytes::encode::<J::Key>(&key, input, &mut self.key_buffer)?;
            if encoded.length <= MAX_KEY_BYTES {
                let is_batch_full = table.add(encoded, J::Value::own(value));
                return if is_batch_full { self.absorb(task) } else { Ok(()) };
            }
        }
        if Self::HASHES {
            self.buffer_rarely(key, value, input, task)
        } else {
            self.buffer(key, value, input, task)
        }
    }

    #[inline(never)]
    fn absorb(&mut self, task: &Task) -> Result<()> {
        let Some(table) = &mut self.table else { return Ok(()) };
        if !table.absorb(combine_owned::<J>) {
            let is_futile = table.keys() as f64 > MOSTLY_DISTINCT * table.emitted as f64;
            self.spill_table(task)?;
            if is_futile {
                self.use_sort_buffer(task);
            }
        }
        Ok(())
    }

    fn spill_table(&mut self, task: &Task) -> Result<()> {
        let Some(table) = &mut self.table else { return Ok(()) };
        table.absorb(combine_owned::<J>);
        self.emitted += table.emitted;
        let mut scratch = Scratch::new();
        let partition_of = |encoded: &[u8]| {
            scratch.reset();
            partition(&self.job, &data::decode::<J::Key>(encoded, &scratch)?, self.reducers)
        };
        if table.keys() > 0 {
            let spill = table.spill(new_spill(task)?, partition_of)?;
            self.keep(spill, task);
        }
        Ok(())
    }

    /// Out of line, so that it does not weigh on the loop that feeds the table.
    #[inline(never)]
    fn buffer_rarely(
        &mut self,
        key: View<J::Key>,
        value: View<J::Value>,
        input: &[u8],
        task: &Task,
    ) -> Result<()> {
        if self.table.is_some() {
            self.spill_table(task)?;
            self.use_sort_buffer(task);
        }
        self.buffer(key, value, input, task)
    }

    #[inline(always)]
    fn buffer(
        &mut self,
        key: View<J::Key>,
        value: View<J::Value>,
        input: &[u8],
        task: &Task,
    ) -> Result<()> {
        let partition = partition(&self.job, &key, self.reducers)?;
        let key = KeyBytes::encode::<J::Key>(&key, input, &mut self.key_buffer)?;
        let value = data::encode::<J::Value>(&value, &mut self.value_buffer)?;
        ensure!(
            key.length + value.len() <= MAX_RECORD_BYTES,
            "a key and its value can have 1 GiB together"
        );
        self.buffer.push(partition, key, value);
        self.emitted += 1;
        if self.buffer.size() >= self.limit { self.make_room(task) } else { Ok(()) }
    }

    #[inline(never)]
    fn make_room(&mut self, task: &Task) -> Result<()> {
        self.await_spill(task)?;
        if self.buffer.size() >= self.limit {
            let (mut full, out) = (
                std::mem::replace(&mut self.buffer, std::mem::take(&mut self.spare)),
                new_spill(task)?,
            );
            self.limit = task.tuning.sort_bytes.saturating_sub(full.size());
            let combine = J::COMBINE;
            let spill = move || {
                let spilled = full.spill(out, combine);
                (full, spilled)
            };
            self.spilling =
                Some(std::thread::Builder::new().name("spill".to_owned()).spawn(spill)?);
        }
        Ok(())
    }

    /// Takes the large buffer back, and moves into it what has come meanwhile.
    fn await_spill(&mut self, task: &Task) -> Result<()> {
        let Some(spilling) = self.spilling.take() else { return Ok(()) };
        let (large, spilled) = spilling.join().map_err(|_| anyhow!("the combiner panicked"))?;
        self.keep(spilled?, task);
        self.spare = std::mem::replace(&mut self.buffer, large);
        self.buffer.append(&mut self.spare);
        self.limit = task.tuning.spill_bytes;
        Ok(())
    }

    fn keep(&mut self, spill: SpillFile, task: &Task) {
        task.tally("SPILLED_RECORDS", spill.records);
        task.keep_alive();
        self.spills.push(spill);
    }

    /// Returns all that was collected as one spill, and is then ready for another task.
    pub fn finish(&mut self, task: &Task) -> Result<SpillFile> {
        self.spill_table(task)?;
        self.await_spill(task)?;
        if !self.buffer.is_empty() || self.spills.is_empty() {
            let spill = self.buffer.spill(new_spill(task)?, J::COMBINE)?;
            self.keep(spill, task);
        }
        let combine = J::COMBINE.filter(|_| self.spills.len() >= task.tuning.combine_min_spills);
        merge_down(&mut self.spills, 1, self.reducers, combine, task)?;
        task.tally("MAP_OUTPUT_RECORDS", std::mem::take(&mut self.emitted));
        if Self::HASHES && self.table.is_none() {
            // The next split's keys may repeat more.
            *self = Self { spills: std::mem::take(&mut self.spills), ..Self::new(task)? };
        }
        self.spills.pop().ok_or_else(|| anyhow!("no spill is left"))
    }
}

#[inline(always)]
fn combine_owned<J: Job>(combined: &mut J::Value, value: J::Value) {
    if let Some(combine) = J::COMBINE {
        combine(combined, value.view());
    }
}

#[inline(always)]
fn partition<J: Job>(job: &J, key: &View<J::Key>, reducers: u32) -> Result<u32> {
    let partition = if reducers == 1 { 0 } else { job.partition(key, reducers) };
    ensure!(
        partition < reducers,
        "`partition` chose {partition}, but there are only {reducers} reducers"
    );
    Ok(partition)
}

fn new_spill(task: &Task) -> Result<SpillWriter> {
    SpillWriter::create(task.any_scratch()?, task.reducers(), task.tuning.compresses)
}
