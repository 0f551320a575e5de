use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::input::InputFormat;
use crate::output::{Output, OutputFormat};
use crate::{Datum, Emitter, Key, Result, Task, Values, View, partition_of_hash};

/// Merges a value into another of the same key, so that less crosses the network. The engine calls it
/// any number of times and in any order, so it suits sums and maxima but not means.
pub type Combine<V> = Option<fn(&mut V, View<'_, V>)>;

/// What to do with the input.
///
/// The value is serialized when the job is submitted. Each split and each reducer gets a fresh copy.
/// An attempt may fail or be repeated; only the one that counts leaves output and counters.
pub trait Job: Serialize + DeserializeOwned + 'static {
    /// How files are cut into splits and records.
    type Input: InputFormat;
    /// What `map` emits, and the reducers sort and group by.
    type Key: Key;
    /// What goes with each key.
    type Value: Datum;
    /// How records are written to files.
    type Output: OutputFormat;

    /// See [`Combine`].
    const COMBINE: Combine<Self::Value> = None;

    /// Runs before the first record of a split or a reducer.
    fn setup(&mut self, _task: &Task) -> Result<()> {
        Ok(())
    }

    /// Takes the next records of a split.
    fn map(
        &mut self,
        records: <Self::Input as InputFormat>::Batch<'_>,
        out: &mut Emitter<Self>,
    ) -> Result<()>;

    /// Runs after the last record of a split, and may emit more.
    fn finish_map(&mut self, _out: &mut Emitter<Self>) -> Result<()> {
        Ok(())
    }

    /// Which of the `reducers` gets a key; by default, the one that Hadoop would choose.
    /// Here `self` is the job as it was submitted, without what `setup` adds.
    #[inline]
    fn partition(&self, key: &View<'_, Self::Key>, reducers: u32) -> u32 {
        partition_of_hash(Self::Key::hash(key), reducers)
    }

    /// Takes each key in order, with its values. By default it writes them as they are.
    fn reduce(
        &mut self,
        _key: View<'_, Self::Key>,
        values: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        while let Some((key, value)) = values.next_with_key()? {
            out.write(key, value)?;
        }
        Ok(())
    }

    /// Runs after a reducer's last key, and may write more.
    fn finish_reduce(&mut self, _out: &mut Output<Self>) -> Result<()> {
        Ok(())
    }

    /// Runs last, even after an error or a panic, but not if the process is killed.
    fn cleanup(&mut self, _task: &Task) -> Result<()> {
        Ok(())
    }
}

/// Runs `work` on a fresh copy of the job, between its `setup` and its `cleanup`.
pub(crate) fn with_fresh<J: Job>(
    task: &Task,
    work: impl FnOnce(&mut J) -> Result<()>,
) -> Result<()> {
    let mut job: J = task.job()?;
    let outcome = crate::task::catch_panic(|| job.setup(task).and_then(|()| work(&mut job)));
    let cleaned = job.cleanup(task);
    outcome.and(cleaned)
}
