//! Hadoop Streaming: a job whose mapper and reducer are commands.

mod aggregate;
mod arguments;
mod combiner;
mod formats;
mod key_fields;
mod pipe;
mod records;
mod side_output;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub(super) use self::arguments::run;
use self::combiner::Unsorted;
use self::formats::{Feed, StreamInput, StreamOutput};
use self::key_fields::{Comparator, Partitioner};
use self::pipe::{Command, Pipe};
use self::records::Protocol;
use crate::prelude::*;
use crate::{Key, partition_of_hash};

#[derive(Serialize, Deserialize)]
enum Stage {
    PassThrough,
    Command(Command),
    Aggregate,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Streaming {
    mapper: Option<Command>,
    reducer: Stage,
    map_protocol: Protocol,
    shuffle: Shuffle,
    #[serde(skip)]
    pipe: Option<Pipe>,
}

/// What happens to records between the mapper and the reducer.
#[derive(Serialize, Deserialize)]
struct Shuffle {
    combiner: Stage,
    /// Also the combiner's.
    reduce_protocol: Protocol,
    partitioner: Option<Partitioner>,
    comparator: Comparator,
    #[serde(skip)]
    unsorted: Unsorted,
}

impl Job for Streaming {
    type Input = StreamInput;
    /// As the comparator encodes it.
    type Key = Vec<u8>;
    type Value = Vec<u8>;
    type Output = StreamOutput;

    fn setup(&mut self, task: &Task) -> Result<()> {
        if task.reducers() == 0 {
            (self.shuffle.combiner, self.shuffle.comparator) =
                (Stage::PassThrough, Comparator::default());
        }
        if let Some(mapper) = self.mapper.as_ref().filter(|_| task.split().is_some()) {
            self.pipe = Some(mapper.start(task)?);
        }
        Ok(())
    }

    fn map(&mut self, feed: Feed, out: &mut Emitter<Self>) -> Result<()> {
        let task = out.task();
        let mut take = |lines: Lines| {
            self.map_protocol.read(lines, |key, value| self.shuffle.take(key, value, out))
        };
        match &mut self.pipe {
            Some(pipe) => pipe.feed(feed.text, task, &mut take),
            None => take(Lines::of(feed.text)),
        }
    }

    fn finish_map(&mut self, out: &mut Emitter<Self>) -> Result<()> {
        if let Some(pipe) = self.pipe.take() {
            pipe.finish(out.task(), &mut |lines| {
                self.map_protocol.read(lines, |key, value| self.shuffle.take(key, value, out))
            })?;
        }
        self.shuffle.combine(out)
    }

    #[inline]
    fn partition(&self, key: &&[u8], reducers: u32) -> u32 {
        if reducers == 1 {
            return 0;
        }
        let key = self.shuffle.comparator.decode(key);
        let hash = self
            .shuffle
            .partitioner
            .as_ref()
            .map_or_else(|| Vec::hash(&key), |partitioner| partitioner.hash(key));
        partition_of_hash(hash, reducers)
    }

    fn reduce(
        &mut self,
        key: &[u8],
        values: &mut Values<Self>,
        out: &mut Output<Self>,
    ) -> Result<()> {
        let (key, protocol, task) =
            (self.shuffle.comparator.decode(key), &self.shuffle.reduce_protocol, out.task());
        match &self.reducer {
            Stage::PassThrough => {
                while let Some(value) = values.next()? {
                    out.write(key, value)?;
                }
            }
            Stage::Aggregate => {
                let (mut aggregate, id) = aggregate::Aggregate::of_key(key)?;
                while let Some(value) = values.next()? {
                    aggregate.add(value)?;
                }
                out.write(id, aggregate.result())?;
            }
            Stage::Command(command) => {
                // Started by the first key, since what a reducer without input prints is dropped.
                let pipe = match &mut self.pipe {
                    Some(pipe) => pipe,
                    none => none.insert(command.start(task)?),
                };
                while let Some(value) = values.next()? {
                    protocol.write(key, value, &mut pipe.queued);
                    pipe.feed_if_full(task, &mut |lines| write_all(protocol, lines, out))?;
                }
            }
        }
        Ok(())
    }

    fn finish_reduce(&mut self, out: &mut Output<Self>) -> Result<()> {
        let Some(pipe) = self.pipe.take() else { return Ok(()) };
        pipe.finish(out.task(), &mut |lines| write_all(&self.shuffle.reduce_protocol, lines, out))
    }
}

fn write_all(protocol: &Protocol, lines: Lines, out: &mut Output<Streaming>) -> Result<()> {
    protocol.read(lines, |key, value| out.write(key, value))
}
