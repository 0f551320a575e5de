//! The collector that suits any job: records as they come, and an entry for each to sort.

use minihdfs_proto::sys::huge_vec;
use prefetch_index::prefetch_index;

use super::key_bytes::KeyBytes;
use super::run::{Record, put_record};
use super::sort::{self, ENTRY_BYTES, Entry};
use super::spill::{SpillFile, SpillWriter};
use crate::data::{self, Scratch};
use crate::{Combine, Datum, Result};

#[derive(Default)]
pub struct SortBuffer {
    records: Vec<u8>,
    entries: Vec<Entry>,
}

impl SortBuffer {
    /// Only the memory that gets used is really taken.
    pub fn with_room(bytes: usize) -> Self {
        Self { records: huge_vec(bytes + 4096), entries: huge_vec(bytes / ENTRY_BYTES + 1) }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.records.len() + self.entries.len() * ENTRY_BYTES
    }

    #[inline(always)]
    pub fn push(&mut self, partition: u32, key: KeyBytes, value: &[u8]) {
        self.entries.push(Entry::new(partition, key, self.records.len() as u32));
        put_record(&mut self.records, key, value);
    }

    /// Moves all of `other`'s records here.
    pub fn append(&mut self, other: &mut Self) {
        let distance = self.records.len() as u32;
        self.entries.extend(other.entries.drain(..).map(|entry| entry.moved_by(distance)));
        self.records.append(&mut other.records);
    }

    /// Sorts, combines and writes out the records, and leaves the buffer empty.
    pub fn spill<V: Datum>(
        &mut self,
        mut out: SpillWriter,
        combine: Combine<V>,
    ) -> Result<SpillFile> {
        let records = &self.records[..];
        let record_at = |place| Record::at(records, place).unwrap_or_default();
        let warm = |entries: &[Entry]| {
            for entry in entries {
                prefetch_index(records, entry.place());
                prefetch_index(records, entry.place() + 64);
            }
        };
        let (mut scratch, mut buffer) = (Scratch::new(), Vec::new());
        // The key whose values are being combined. They can span blocks.
        let mut open: Option<(u32, KeyBytes, V)> = None;
        let mut close = |out: &mut SpillWriter, open: Option<(u32, KeyBytes, V)>| {
            let Some((partition, key, combined)) = open else { return Ok(()) };
            out.begin(partition)?;
            Result::<()>::Ok(out.put(key, data::encode::<V>(&combined.view(), &mut buffer)?)?)
        };
        sort::sort(
            &mut self.entries,
            |place| record_at(place).key(records),
            warm,
            |partition, entries| {
                let mut sorted = entries.iter().map(|entry| record_at(entry.place()));
                let Some(combine) = combine else {
                    out.begin(partition)?;
                    return Ok(sorted.try_for_each(|record| {
                        out.put(record.key(records), record.value(records))
                    })?);
                };
                for record in sorted {
                    let (key, value) =
                        (record.key(records), data::decode::<V>(record.value(records), &scratch)?);
                    match &mut open {
                        Some((same, held, combined))
                            if *same == partition && held.bytes() == key.bytes() =>
                        {
                            combine(combined, value)
                        }
                        _ => close(&mut out, open.replace((partition, key, V::own(value))))?,
                    }
                }
                scratch.reset();
                Ok(())
            },
        )?;
        close(&mut out, open)?;
        self.records.clear();
        self.entries.clear();
        out.finish()
    }
}
