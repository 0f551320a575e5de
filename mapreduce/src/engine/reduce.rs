//! A reduce task.

use std::marker::PhantomData;

use super::dispatch::FetchAll;
use super::gather::Gatherer;
use super::merge::{HeldKey, Merge};
use crate::data::{self, Scratch};
use crate::job::with_fresh;
use crate::output::Output;
use crate::{Datum, Job, Key, Result, Task, View};

/// Progress is told once in this many records.
const RECORDS_PER_STEP: u64 = 4096;

/// The values of one key. They are streamed, so there may be more than memory holds.
pub struct Values<'a, J: Job> {
    stream: &'a mut Stream,
    first_key: &'a HeldKey,
    /// The start of the encoding that all keys of the group share, unless they are all equal.
    group: Option<&'a [u8]>,
    task: &'a Task,
    job: PhantomData<J>,
}

struct Stream {
    merge: Merge,
    /// The record at hand has been handed out, and may still be borrowed.
    is_taken: bool,
    scratch: Scratch,
    records: u64,
}

impl<J: Job> Values<'_, J> {
    /// The next value. It borrows from the stream, which is why this is no `Iterator`.
    #[inline(always)]
    #[allow(clippy::should_implement_trait)]
    pub fn next(&mut self) -> Result<Option<View<'_, J::Value>>> {
        let has_next = self.step()?;
        let Stream { merge, scratch, .. } = &*self.stream;
        merge
            .peek()
            .filter(|_| has_next)
            .map(|(_, value)| data::decode::<J::Value>(value, scratch))
            .transpose()
    }

    /// The next value with its whole key, which in a secondary sort differs from value to value.
    #[inline(always)]
    #[allow(clippy::type_complexity)]
    pub fn next_with_key(&mut self) -> Result<Option<(View<'_, J::Key>, View<'_, J::Value>)>> {
        let has_next = self.step()?;
        let Stream { merge, scratch, .. } = &*self.stream;
        let Some((key, value)) = merge.peek().filter(|_| has_next) else { return Ok(None) };
        Ok(Some((
            data::decode::<J::Key>(key.bytes(), scratch)?,
            data::decode::<J::Value>(value, scratch)?,
        )))
    }

    /// The remaining values as owned ones, which for numbers costs nothing.
    #[inline(always)]
    pub fn owned(&mut self) -> impl Iterator<Item = Result<J::Value>> {
        std::iter::from_fn(|| self.next().map(|view| view.map(J::Value::own)).transpose())
    }

    /// Moves to the next record, and takes it if it belongs to the group.
    #[inline(always)]
    fn step(&mut self) -> Result<bool> {
        let stream = &mut *self.stream;
        if stream.is_taken {
            stream.merge.advance()?;
            stream.scratch.reset();
            stream.records += 1;
            if stream.records.is_multiple_of(RECORDS_PER_STEP) {
                self.task.advance((2.0 + stream.merge.done()) / 3.0);
            }
        }
        stream.is_taken = match self.group {
            None => stream.merge.is_at(self.first_key),
            Some(group) => {
                stream.merge.peek().is_some_and(|(key, _)| key.bytes().starts_with(group))
            }
        };
        Ok(stream.is_taken)
    }
}

/// Reduces what `fetch_all` gathers. Fetching, merging and reducing are each a third of its progress.
pub fn run_reduce<J: Job>(task: &Task, fetch_all: &mut FetchAll) -> Result<()> {
    let mut output = Output::new(task);
    output.start()?;
    let gatherer = Gatherer::new::<J>(task);
    fetch_all(&gatherer)?;
    task.end_phase(1.0 / 3.0);
    let mut stream =
        Stream { merge: gatherer.finish()?, is_taken: false, scratch: Scratch::new(), records: 0 };
    task.end_phase(2.0 / 3.0);

    let mut groups = 0;
    with_fresh(task, |job: &mut J| {
        let (mut first_key, mut scratch) = (HeldKey::default(), Scratch::new());
        while stream.merge.peek().is_some() {
            stream.merge.remember(&mut first_key);
            scratch.reset();
            let key = first_key.key().bytes();
            let group = J::Key::group(key, &scratch)?;
            let mut values = Values {
                stream: &mut stream,
                first_key: &first_key,
                group,
                task,
                job: PhantomData,
            };
            job.reduce(data::decode::<J::Key>(key, &scratch)?, &mut values, &mut output)?;
            while values.step()? {}
            groups += 1;
        }
        job.finish_reduce(&mut output)
    })?;
    let records = output.close()?;
    task.tally("REDUCE_INPUT_GROUPS", groups);
    task.tally("REDUCE_INPUT_RECORDS", stream.records);
    task.tally("REDUCE_OUTPUT_RECORDS", records);
    Ok(())
}
