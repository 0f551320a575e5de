//! The collector that suits any job: records as they come, and an entry for each to sort.

use minihdfs_proto::sys::huge_vec;
use prefetch_index::prefetch_index;

use super::key_bytes::KeyBytes;
use super::run::{Record, put_record};
use super::sort::{self, ENTRY_BYTES, Entry};
use super::spill::{SpillFile, SpillWriter};
use crate::data::{self, Scratch};
use crate::{Combine, Datum, Result};

/// How many records ahead to ask for the one that will be needed.
pub const PREFETCH_DISTANCE: usize = 16;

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
        let (mut scratch, mut buffer) = (Scratch::new(), Vec::new());
        for (partition, entries) in
            sort::sort(&mut self.entries, |place| record_at(place).key(records))
        {
            out.begin(partition)?;
            let sorted = entries.iter().enumerate().map(|(index, entry)| {
                if let Some(ahead) = entries.get(index + PREFETCH_DISTANCE) {
                    prefetch_index(records, ahead.place());
                    prefetch_index(records, ahead.place() + 64);
                }
                record_at(entry.place())
            });
            let mut sorted = sorted.peekable();
            while let Some(first) = sorted.next() {
                let (key, value) = (first.key(records), first.value(records));
                let Some(combine) = combine else {
                    out.put(key, value)?;
                    continue;
                };
                let mut combined = V::own(data::decode::<V>(value, &scratch)?);
                while let Some(next) =
                    sorted.next_if(|next| next.key(records).bytes() == key.bytes())
                {
                    combine(&mut combined, data::decode::<V>(next.value(records), &scratch)?);
                }
                scratch.reset();
                out.put(key, data::encode::<V>(&combined.view(), &mut buffer)?)?;
            }
        }
        self.records.clear();
        self.entries.clear();
        out.finish()
    }
}
