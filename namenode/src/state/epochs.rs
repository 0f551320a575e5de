//! Which block ids this journal has issued, and which histories it continues.

use std::collections::BTreeMap;

use minihdfs_proto::{BlockId, Epoch};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epochs {
    current: Option<Epoch>,
    records: BTreeMap<Epoch, Record>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    issued: u32,
    /// The journal's last position in this epoch, once it is over.
    ended_at: Option<u64>,
}

impl Epochs {
    pub fn current(&self) -> Option<Epoch> {
        self.current
    }

    pub fn count(&self) -> u64 {
        self.records.len() as u64
    }

    pub fn is_known(&self, epoch: Epoch) -> bool {
        self.records.contains_key(&epoch)
    }

    /// Begins `epoch` after the entry at `position`.
    pub fn begin(&mut self, epoch: Epoch, position: u64) {
        if let Some(record) = self.current.and_then(|current| self.records.get_mut(&current)) {
            record.ended_at = Some(position);
        }
        self.records.entry(epoch).or_default().ended_at = None;
        self.current = Some(epoch);
    }

    /// Whether the leader should begin a new epoch, long before this one's ids run out.
    pub fn is_half_spent(&self) -> bool {
        self.current.is_some_and(|current| self.records[&current].issued > u32::MAX / 2)
    }

    pub fn issue(&mut self) -> Option<BlockId> {
        let epoch = self.current?;
        let record = self.records.get_mut(&epoch)?;
        let counter = record.issued;
        record.issued = counter.checked_add(1)?;
        Some(BlockId::new(epoch, counter))
    }

    pub fn has_issued(&self, block: BlockId) -> bool {
        self.records.get(&block.epoch()).is_some_and(|record| block.counter() < record.issued)
    }

    /// Whether this journal, now at `now`, has passed through `position` in `epoch`. A restored
    /// backup has not, even after it has grown past that position in an epoch of its own.
    pub fn has_passed(&self, epoch: Epoch, position: u64, now: u64) -> bool {
        self.records.get(&epoch).is_some_and(|record| position <= record.ended_at.unwrap_or(now))
    }
}
