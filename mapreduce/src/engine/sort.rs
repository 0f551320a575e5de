//! Sorting records by partition and key without comparing keys.
//!
//! Each record gets a 128-bit entry: its partition, the first bytes of its key, and its place. The
//! entries are sorted as integers. Where they tie, the keys' next bytes are loaded, and those entries
//! are sorted again.

use super::key_bytes::{KeyBytes, SHORT_KEY};
use crate::Result;

pub const ENTRY_BYTES: usize = size_of::<Entry>();
/// How many records are prefetched together.
pub const BLOCK: usize = 128;
const PARTITION_BITS: u32 = 24;
const FIRST_WIDTH: usize = 8;
const LATER_WIDTH: usize = 11;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry(u128);

impl Entry {
    /// `place` tells the caller where the record is. Equal keys come out in its order.
    #[inline(always)]
    pub fn new(partition: u32, key: KeyBytes, place: u32) -> Self {
        let partition = u128::from(partition) << (128 - PARTITION_BITS);
        Self(partition | key.rank(0, FIRST_WIDTH) >> PARTITION_BITS | u128::from(place))
    }

    #[inline(always)]
    pub fn place(self) -> usize {
        self.0 as u32 as usize
    }

    pub fn moved_by(self, distance: u32) -> Self {
        Self(self.0 + u128::from(distance))
    }

    fn partition(self) -> u32 {
        (self.0 >> (128 - PARTITION_BITS)) as u32
    }

    #[inline(always)]
    fn rank(self) -> u128 {
        self.0 >> 32
    }
}

const _: () = assert!(
    PARTITION_BITS as usize / 8 + FIRST_WIDTH == LATER_WIDTH && LATER_WIDTH + 4 == SHORT_KEY
);

/// Sorts `entries`, and hands them to `take` in order, a block of one partition at a time. Records lie
/// all over memory, so `warm` is asked to prefetch each block's, which then serve both the ties and
/// `take` from the cache.
pub fn sort<'a>(
    entries: &mut [Entry],
    key_at: impl Fn(usize) -> KeyBytes<'a>,
    warm: impl Fn(&[Entry]),
    mut take: impl FnMut(u32, &[Entry]) -> Result<()>,
) -> Result<()> {
    entries.sort_unstable();
    for mut rest in entries.chunk_by_mut(|a, b| a.partition() == b.partition()) {
        let partition = rest[0].partition();
        while let Some(&last) = rest.get(BLOCK - 1).or(rest.last()) {
            // Entries that tie must be settled together.
            let tied = rest.iter().skip(BLOCK).take_while(|entry| entry.rank() == last.rank());
            let block;
            (block, rest) = rest.split_at_mut(rest.len().min(BLOCK + tied.count()));
            warm(&block[..block.len().min(2 * BLOCK)]);
            settle_ties(block, &key_at, &warm);
            for (number, part) in block.chunks(2 * BLOCK).enumerate() {
                if number > 0 {
                    warm(part);
                }
                take(partition, part)?;
            }
        }
    }
    Ok(())
}

fn settle_ties<'a>(
    entries: &mut [Entry],
    key_at: &impl Fn(usize) -> KeyBytes<'a>,
    warm: &impl Fn(&[Entry]),
) {
    // Each is sorted by the `width` bytes before `depth`. Keys can be too long for recursion.
    let mut unsettled = vec![(entries, FIRST_WIDTH, FIRST_WIDTH)];
    while let Some((entries, depth, width)) = unsettled.pop() {
        let has_more = |entry: Entry| usize::from(entry.rank() as u8) > width;
        let Some(start) = entries
            .windows(2)
            .position(|pair| pair[0].rank() == pair[1].rank() && has_more(pair[0]))
        else {
            continue;
        };
        let (rank, entries) = (entries[start].rank(), &mut entries[start..]);
        let (tied, rest) =
            entries.split_at_mut(entries.iter().take_while(|entry| entry.rank() == rank).count());
        let is_cold = tied.len() > BLOCK;
        let next = depth + shared_bytes(tied, depth, key_at, warm);
        for part in tied.chunks_mut(BLOCK) {
            if is_cold {
                warm(part);
            }
            for entry in part {
                *entry =
                    Entry(key_at(entry.place()).rank(next, LATER_WIDTH) | entry.place() as u128);
            }
        }
        tied.sort_unstable();
        unsettled.extend(Some((rest, depth, width)).filter(|(rest, ..)| rest.len() > 1));
        unsettled.push((tied, next + LATER_WIDTH, LATER_WIDTH));
    }
}

/// How many bytes from `depth` on all the keys have in common, or 0 if they are too few to matter.
/// URLs and paths share many, and would otherwise be visited once for every few.
fn shared_bytes<'a>(
    entries: &[Entry],
    depth: usize,
    key_at: &impl Fn(usize) -> KeyBytes<'a>,
    warm: &impl Fn(&[Entry]),
) -> usize {
    let rest_of = |entry: &Entry| &key_at(entry.place()).bytes()[depth..];
    let mut shared = rest_of(&entries[0]);
    for (number, entry) in entries.iter().enumerate().skip(1) {
        if shared.len() < LATER_WIDTH {
            return 0;
        } else if number.is_multiple_of(BLOCK) {
            warm(&entries[number..entries.len().min(number + BLOCK)]);
        }
        let rest = rest_of(entry);
        if !rest.starts_with(shared) {
            shared = &shared[..shared.iter().zip(rest).take_while(|(a, b)| a == b).count()];
        }
    }
    shared.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn it_sorts_as_comparing_keys_would(
            records in prop::collection::vec((0..3u32, 0..60usize, prop::collection::vec(prop::sample::select(vec![0u8, 1, 255]), 0..6)), 0..1500)
        ) {
            // Long common prefixes, and keys that differ only in trailing zeros.
            let keys: Vec<_> = records.iter().map(|(_, shared, tail)| [vec![0; *shared], tail.clone()].concat()).collect();
            let key_at = |place: usize| KeyBytes::within(&keys[place], &[]);
            let mut entries: Vec<_> = (0..keys.len()).map(|place| Entry::new(records[place].0, key_at(place), place as u32)).collect();
            let mut sorted = Vec::new();
            let take = |partition, entries: &[Entry]| {
                sorted.extend(entries.iter().map(|entry| (partition, entry.place())));
                Ok(())
            };
            sort(&mut entries, key_at, |_| {}, take).unwrap();

            let mut expected: Vec<_> = (0..keys.len()).map(|place| (records[place].0, place)).collect();
            expected.sort_by_key(|&(partition, place)| (partition, &keys[place]));
            prop_assert_eq!(sorted, expected);
        }
    }
}
