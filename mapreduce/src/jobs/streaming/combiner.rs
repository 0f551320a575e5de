//! From a mapper's records to the engine, by way of the combiner if there is one.

use std::ops::Range;

use super::aggregate::Aggregate;
use super::{Shuffle, Stage, Streaming};
use crate::prelude::*;

/// The combiner runs each time that the mapper has printed this much.
const BATCH_BYTES: usize = 24 << 20;

/// Records that wait for the combiner.
#[derive(Default)]
pub(super) struct Unsorted {
    bytes: Vec<u8>,
    /// Where each encoded key is, and where the value that follows it ends.
    records: Vec<(Range<usize>, usize)>,
}

impl Shuffle {
    #[inline]
    pub(super) fn take(
        &mut self,
        key: &[u8],
        value: &[u8],
        out: &mut Emitter<Streaming>,
    ) -> Result<()> {
        let key = self.comparator.encode(key)?;
        if matches!(self.combiner, Stage::PassThrough) {
            return out.emit(key, value);
        }
        let Unsorted { bytes, records } = &mut self.unsorted;
        let start = bytes.len();
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value);
        records.push((start..start + key.len(), bytes.len()));
        if bytes.len() + size_of_val(&records[..]) >= BATCH_BYTES {
            self.combine(out)
        } else {
            Ok(())
        }
    }

    pub(super) fn combine(&mut self, out: &mut Emitter<Streaming>) -> Result<()> {
        let (Unsorted { bytes, records }, task) = (std::mem::take(&mut self.unsorted), out.task());
        let mut records: Vec<_> = records
            .into_iter()
            .map(|(key, end)| (&bytes[key.clone()], &bytes[key.end..end]))
            .collect();
        records.sort_unstable_by_key(|&(key, _)| key);
        match &self.combiner {
            Stage::Command(command) if !records.is_empty() => {
                let (protocol, mut pipe) = (&self.reduce_protocol, command.start(task)?);
                records.iter().for_each(|(key, value)| {
                    protocol.write(self.comparator.decode(key), value, &mut pipe.queued)
                });
                pipe.finish(task, &mut |lines| {
                    protocol.read(lines, |key, value| out.emit(self.comparator.encode(key)?, value))
                })
            }
            _ => records.chunk_by(|a, b| a.0 == b.0).try_for_each(|group| {
                let key = group[0].0;
                let (mut aggregate, _) = Aggregate::of_key(self.comparator.decode(key))?;
                group.iter().try_for_each(|(_, value)| aggregate.add(value))?;
                aggregate.partial().iter().try_for_each(|value| out.emit(key, value))
            }),
        }
    }
}
