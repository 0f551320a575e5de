//! The collector for jobs with a combiner: a hash table with one value for each key.
//!
//! It is laid out for the processor's caches. A key of up to 15 bytes lies in its slot, so a lookup
//! touches one cache line. Records are looked up in batches, each asking for the line of one further
//! on, so that many lookups wait for memory at the same time.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use minihdfs_proto::sys::huge_vec;
use prefetch_index::prefetch_index;

use super::key_bytes::{KeyBytes, SHORT_KEY};
use super::sort::{self, ENTRY_BYTES, Entry};
use super::spill::{SpillFile, SpillWriter};
use crate::{Datum, Result, data};

pub const MAX_KEY_BYTES: usize = u16::MAX as usize;
const BATCH: usize = 512;
/// How many lookups ahead to ask for a slot.
const LOOKAHEAD: usize = 24;
const MIN_SLOTS: usize = 4096;

/// What a slot knows of its key. The last byte is 0 in a free slot, or one more than the length of a
/// short key that fills the other bytes, or `LONG`: then they hold a hash, an offset and a length.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(align(8))]
struct Tag([u8; 16]);

const LONG: u8 = u8::MAX;

impl Tag {
    #[inline(always)]
    fn short(key: KeyBytes) -> Self {
        Self((key.load(0, SHORT_KEY) | (key.length as u128 + 1) << 120).to_le_bytes())
    }

    fn long(hash: u64, offset: usize, length: usize) -> Self {
        Self(
            (u128::from(LONG) << 120
                | (length as u128) << 96
                | (offset as u128) << 64
                | u128::from(hash))
            .to_le_bytes(),
        )
    }

    #[inline(always)]
    fn bits(self) -> u128 {
        u128::from_le_bytes(self.0)
    }

    #[inline(always)]
    fn kind(&self) -> u8 {
        self.0[15]
    }

    #[inline(always)]
    fn key<'a>(&'a self, long_keys: &'a [u8]) -> KeyBytes<'a> {
        match self.kind() {
            LONG => KeyBytes {
                from_start: &long_keys[(self.bits() >> 64) as u32 as usize..],
                length: usize::from((self.bits() >> 96) as u16),
            },
            kind => KeyBytes { from_start: &self.0, length: usize::from(kind) - 1 },
        }
    }
}

#[derive(Default)]
struct Slot<V> {
    tag: Tag,
    value: V,
}

pub struct Table<V> {
    /// A power of two of them, probed in line.
    slots: Vec<Slot<V>>,
    long_keys: Vec<u8>,
    entries: Vec<Entry>,
    keys: usize,
    hasher: RandomState,
    budget: usize,
    /// Emitted but not yet looked up, each with its hash.
    waiting_short: Vec<(Slot<V>, u64)>,
    waiting_long: Vec<Slot<V>>,
    waiting_keys: Vec<u8>,
    /// Since the last spill.
    pub emitted: u64,
}

impl<V: Datum> Table<V> {
    pub fn new(budget: usize) -> Self {
        Self {
            slots: free_slots(MIN_SLOTS),
            long_keys: Vec::new(),
            entries: Vec::new(),
            keys: 0,
            hasher: RandomState::default(),
            budget,
            waiting_short: Vec::with_capacity(BATCH),
            waiting_long: Vec::with_capacity(BATCH),
            waiting_keys: Vec::new(),
            emitted: 0,
        }
    }

    pub fn keys(&self) -> usize {
        self.keys
    }

    /// Returns true when it is time to [`absorb`](Self::absorb).
    #[inline(always)]
    pub fn add(&mut self, key: KeyBytes, value: V) -> bool {
        if key.length > SHORT_KEY {
            return self.add_long(key.bytes(), value);
        }
        let tag = Tag::short(key);
        let hash = self.hasher.hash_one(tag.bits());
        self.waiting_short.push((Slot { tag, value }, hash));
        self.waiting_short.len() == BATCH
    }

    #[inline(never)]
    fn add_long(&mut self, key: &[u8], value: V) -> bool {
        let hash = self.hasher.hash_one(key);
        self.waiting_long
            .push(Slot { tag: Tag::long(hash, self.waiting_keys.len(), key.len()), value });
        self.waiting_keys.extend_from_slice(key);
        self.waiting_long.len() == BATCH / 4 || self.waiting_keys.len() > MAX_KEY_BYTES
    }

    /// Looks up the waiting records. Returns false if the table must be spilled before it takes more.
    #[inline(always)]
    pub fn absorb(&mut self, combine: impl Fn(&mut V, V)) -> bool {
        self.emitted += (self.waiting_short.len() + self.waiting_long.len()) as u64;
        let (slots, mut new_keys) = (&mut self.slots[..], 0);
        let mut waiting = self.waiting_short.drain(..);
        waiting.as_slice().iter().take(LOOKAHEAD).for_each(|(_, hash)| prefetch(slots, *hash));
        while let Some((new, hash)) = waiting.next() {
            if let Some((_, ahead)) = waiting.as_slice().get(LOOKAHEAD - 1) {
                prefetch(slots, *ahead);
            }
            match probe(slots, hash, |tag| tag.bits() == new.tag.bits()) {
                Ok(slot) => combine(&mut slot.value, new.value),
                Err(free) => (*free, new_keys) = (new, new_keys + 1),
            }
        }
        drop(waiting);
        self.keys += new_keys;
        self.waiting_long.iter().for_each(|new| prefetch(slots, new.tag.bits() as u64));
        for Slot { tag, value } in self.waiting_long.drain(..) {
            let (hash, key) = (tag.bits() as u64, tag.key(&self.waiting_keys).bytes());
            let is_same = |tag: &Tag| {
                tag.bits() as u64 == hash
                    && tag.kind() == LONG
                    && tag.key(&self.long_keys).bytes() == key
            };
            match probe(slots, hash, is_same) {
                Ok(slot) => combine(&mut slot.value, value),
                Err(free) => {
                    *free = Slot { tag: Tag::long(hash, self.long_keys.len(), key.len()), value };
                    if self.long_keys.capacity() == 0 {
                        self.long_keys = huge_vec(self.budget);
                    }
                    self.long_keys.extend_from_slice(key);
                    self.keys += 1;
                }
            }
        }
        self.waiting_keys.clear();
        self.make_room()
    }

    fn make_room(&mut self) -> bool {
        let slot_bytes = size_of_val(&self.slots[..]);
        let fits = |slot_bytes: usize| slot_bytes + self.long_keys.len() <= self.budget;
        if self.keys > self.slots.len() / 2 && fits(3 * slot_bytes) {
            self.grow();
            return true;
        }
        self.keys <= self.slots.len() / 4 * 3 && fits(slot_bytes + self.keys * ENTRY_BYTES)
    }

    #[inline(never)]
    fn grow(&mut self) {
        let larger = free_slots(2 * self.slots.len());
        for slot in std::mem::replace(&mut self.slots, larger)
            .into_iter()
            .filter(|slot| slot.tag.kind() != 0)
        {
            let hash = if slot.tag.kind() == LONG {
                slot.tag.bits() as u64
            } else {
                self.hasher.hash_one(slot.tag.bits())
            };
            let (Ok(free) | Err(free)) = probe(&mut self.slots, hash, |_| false);
            *free = slot;
        }
    }

    /// Sorts and writes out all that has been absorbed, and leaves the table empty.
    pub fn spill(
        &mut self,
        mut out: SpillWriter,
        mut partition_of: impl FnMut(&[u8]) -> Result<u32>,
    ) -> Result<SpillFile> {
        let full = self.compact();
        let (slots, long_keys) = (&self.slots[..full], &self.long_keys[..]);
        let warm = |slot: &Slot<V>| {
            let offset =
                (slot.tag.bits() >> 64) as u32 as usize * usize::from(slot.tag.kind() == LONG);
            prefetch_index(long_keys, offset);
            prefetch_index(long_keys, offset + 48);
        };
        if self.entries.capacity() < full {
            self.entries = huge_vec(self.slots.len());
        }
        for (first, slots) in (0..).step_by(sort::BLOCK).zip(slots.chunks(sort::BLOCK)) {
            slots.iter().for_each(warm);
            for (place, slot) in (first..).zip(slots) {
                let key = slot.tag.key(long_keys);
                self.entries.push(Entry::new(partition_of(key.bytes())?, key, place));
            }
        }
        let warm_all = |entries: &[Entry]| {
            entries.iter().for_each(|entry| prefetch_index(slots, entry.place()));
            entries.iter().for_each(|entry| warm(&slots[entry.place()]));
        };
        let mut buffer = Vec::new();
        sort::sort(
            &mut self.entries,
            |place| slots[place].tag.key(long_keys),
            warm_all,
            |partition, entries| {
                out.begin(partition)?;
                for slot in entries.iter().map(|entry| &slots[entry.place()]) {
                    out.put(
                        slot.tag.key(long_keys),
                        data::encode::<V>(&slot.value.view(), &mut buffer)?,
                    )?;
                }
                Ok(())
            },
        )?;
        self.clear();
        out.finish()
    }

    /// Moves the full slots to the front, and returns how many there are.
    fn compact(&mut self) -> usize {
        let mut full = 0;
        for index in 0..self.slots.len() {
            let slot = std::mem::take(&mut self.slots[index]);
            let is_full = slot.tag.kind() != 0;
            self.slots[full] = slot;
            full += usize::from(is_full);
        }
        full
    }

    /// The table keeps its size for the next split, which is likely as varied, unless it was far too large.
    fn clear(&mut self) {
        self.slots[..self.keys].fill_with(Slot::default);
        if self.keys < self.slots.len() / 16 && self.slots.len() > MIN_SLOTS {
            self.slots = free_slots((4 * self.keys).next_power_of_two().max(MIN_SLOTS));
        }
        self.long_keys.clear();
        self.entries.clear();
        (self.keys, self.emitted) = (0, 0);
    }
}

fn free_slots<V: Default>(count: usize) -> Vec<Slot<V>> {
    let mut slots = huge_vec(count);
    slots.resize_with(count, Slot::default);
    slots
}

#[inline(always)]
fn prefetch<V>(slots: &[Slot<V>], hash: u64) {
    let index = hash as usize & (slots.len() - 1);
    prefetch_index(slots, index);
    // A slot can straddle two lines, and its neighbour is often needed too.
    prefetch_index(slots, index + 1);
}

/// The slot with the key, or else the free one where it belongs. Some slots are always free.
#[inline(always)]
fn probe<V>(
    slots: &mut [Slot<V>],
    hash: u64,
    is_same: impl Fn(&Tag) -> bool,
) -> Result<&mut Slot<V>, &mut Slot<V>> {
    let mask = slots.len() - 1;
    let mut index = hash as usize & mask;
    loop {
        if is_same(&slots[index].tag) {
            return Ok(&mut slots[index]);
        } else if slots[index].tag.kind() == 0 {
            return Err(&mut slots[index]);
        }
        index = (index + 1) & mask;
    }
}
