//! Reading many runs as one, through a tournament tree.

use std::hint::select_unpredictable;

use anyhow::Context;
use bytes::Bytes;

use super::key_bytes::{KeyBytes, SHORT_KEY};
use super::run::{DAMAGED, Record, Run};
use super::spill::{SpillFile, SpillWriter};
use crate::data::{self, Scratch};
use crate::{Combine, Datum, Result, Task};

/// The rank of a run that has ended. No key has it, since no length byte is that high.
const ENDED: u128 = u128::MAX;

pub struct Merge {
    cursors: Vec<Cursor>,
    /// The [rank](KeyBytes::rank) of each cursor's key, which settles most matches.
    ranks: Vec<u128>,
    /// The cursor that lost at each inner node of the tree; at 0, the one that won.
    losers: Vec<u32>,
    total_bytes: u64,
}

struct Cursor {
    run: Run,
    frame: Bytes,
    record: Record,
}

impl Cursor {
    /// Moves to the next record, and returns its rank.
    #[inline(always)]
    fn advance(&mut self) -> Result<u128> {
        if self.record.end == self.frame.len() && !self.next_frame()? {
            return Ok(ENDED);
        }
        self.record = Record::at(&self.frame, self.record.end).context(DAMAGED)?;
        Ok(self.key().rank(0, SHORT_KEY))
    }

    #[inline(never)]
    fn next_frame(&mut self) -> Result<bool> {
        (self.frame, self.record) = (self.run.next_frame()?.unwrap_or_default(), Record::default());
        Ok(!self.frame.is_empty())
    }

    #[inline(always)]
    fn key(&self) -> KeyBytes<'_> {
        self.record.key(&self.frame)
    }
}

impl Merge {
    pub fn new(mut runs: Vec<Run>) -> Result<Self> {
        runs.retain(|run| run.size() > 0);
        runs.extend(runs.is_empty().then(|| Run::Memory(Bytes::new())));
        let total_bytes = runs.iter().map(Run::size).sum();
        let mut cursors: Vec<_> = runs
            .into_iter()
            .map(|run| Cursor { run, frame: Bytes::new(), record: Record::default() })
            .collect();
        let ranks = cursors.iter_mut().map(Cursor::advance).collect::<Result<_>>()?;
        let count = cursors.len();
        let mut merge = Self { cursors, ranks, losers: vec![0; count], total_bytes };

        let mut winners: Vec<usize> = (0..count).chain(0..count).collect();
        for node in (1..count).rev() {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            let (winner, loser) = if merge.beats(right, left, merge.ranks[left]) {
                (right, left)
            } else {
                (left, right)
            };
            (winners[node], merge.losers[node]) = (winner, loser as u32);
        }
        merge.losers[0] = winners[1] as u32;
        Ok(merge)
    }

    /// The smallest key that is left, and its value.
    #[inline(always)]
    pub fn peek(&self) -> Option<(KeyBytes<'_>, &[u8])> {
        let winner = self.losers[0] as usize;
        let cursor = &self.cursors[winner];
        (self.ranks[winner] != ENDED).then(|| (cursor.key(), cursor.record.value(&cursor.frame)))
    }

    /// Remembers the key at hand.
    #[inline(always)]
    pub fn remember(&self, key: &mut HeldKey) {
        let winner = self.losers[0] as usize;
        key.rank = self.ranks[winner];
        if is_long(key.rank) {
            key.long.clear();
            key.long.extend_from_slice(self.cursors[winner].key().bytes());
        }
        key.short = key.rank.to_be_bytes();
    }

    /// Whether the key at hand is the one that was remembered.
    #[inline(always)]
    pub fn is_at(&self, key: &HeldKey) -> bool {
        let winner = self.losers[0] as usize;
        self.ranks[winner] == key.rank
            && (!is_long(key.rank) || self.cursors[winner].key().bytes() == key.long)
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Result<()> {
        let mut winner = self.losers[0] as usize;
        let mut rank = self.cursors[winner].advance()?;
        self.ranks[winner] = rank;
        let mut node = (winner + self.cursors.len()) / 2;
        while node > 0 {
            let rival = self.losers[node] as usize;
            let rival_wins = self.beats(rival, winner, rank);
            self.losers[node] = select_unpredictable(rival_wins, winner, rival) as u32;
            winner = select_unpredictable(rival_wins, rival, winner);
            rank = self.ranks[winner];
            node /= 2;
        }
        self.losers[0] = winner as u32;
        Ok(())
    }

    #[inline(always)]
    fn beats(&self, rival: usize, holder: usize, holder_rank: u128) -> bool {
        let rival_rank = self.ranks[rival];
        // One test, and one that rarely holds, so that ties between short keys cost no branch.
        if (rival_rank ^ holder_rank) | u128::from(!is_long(holder_rank)) == 0 {
            return self.cursors[rival].key().bytes()[SHORT_KEY..]
                < self.cursors[holder].key().bytes()[SHORT_KEY..];
        }
        rival_rank < holder_rank
    }

    /// How much has been read, from 0 to 1.
    pub fn done(&self) -> f64 {
        1.0 - self.cursors.iter().map(|cursor| cursor.run.size()).sum::<u64>() as f64
            / self.total_bytes.max(1) as f64
    }

    /// Writes all records out, with the values of each key combined if there is a combiner.
    pub fn drain_into<V: Datum>(
        mut self,
        out: &mut SpillWriter,
        combine: Combine<V>,
        task: &Task,
    ) -> Result<()> {
        let (mut held, mut scratch, mut buffer) = (HeldKey::default(), Scratch::new(), Vec::new());
        for count in 0u64.. {
            let Some((key, value)) = self.peek() else { break };
            if count.is_multiple_of(1 << 16) {
                task.keep_alive();
            }
            let Some(combine) = combine else {
                out.put(key, value)?;
                self.advance()?;
                continue;
            };
            let mut combined = V::own(data::decode::<V>(value, &scratch)?);
            self.remember(&mut held);
            self.advance()?;
            while let Some((_, value)) = self.peek().filter(|_| self.is_at(&held)) {
                combine(&mut combined, data::decode::<V>(value, &scratch)?);
                scratch.reset();
                self.advance()?;
            }
            scratch.reset();
            out.put(held.key(), data::encode::<V>(&combined.view(), &mut buffer)?)?;
        }
        Ok(())
    }
}

#[inline(always)]
fn is_long(rank: u128) -> bool {
    usize::from(rank as u8) == SHORT_KEY + 1
}

/// A copy of a key, which outlasts the frame that it came from.
#[derive(Default)]
pub struct HeldKey {
    rank: u128,
    short: [u8; 16],
    long: Vec<u8>,
}

impl HeldKey {
    #[inline(always)]
    pub fn key(&self) -> KeyBytes<'_> {
        match is_long(self.rank) {
            true => KeyBytes { from_start: &self.long, length: self.long.len() },
            false => KeyBytes { from_start: &self.short, length: usize::from(self.rank as u8) },
        }
    }
}

/// Merges the runs of each partition into one spill.
pub fn merge_to_spill<V: Datum>(
    partitions: u32,
    mut runs_of: impl FnMut(u32) -> std::io::Result<Vec<Run>>,
    combine: Combine<V>,
    task: &Task,
) -> Result<SpillFile> {
    let mut out = SpillWriter::create(task.any_scratch()?, partitions, task.tuning.compresses)?;
    for partition in 0..partitions {
        out.begin(partition)?;
        Merge::new(runs_of(partition)?)?.drain_into(&mut out, combine, task)?;
    }
    let spill = out.finish()?;
    task.tally("SPILLED_RECORDS", spill.records);
    Ok(spill)
}

/// Merges the smallest spills, a merge factor at a time, until at most `left` remain.
pub fn merge_down<V: Datum>(
    spills: &mut Vec<SpillFile>,
    left: usize,
    partitions: u32,
    combine: Combine<V>,
    task: &Task,
) -> Result<()> {
    let factor = task.tuning.merge_factor;
    while spills.len() > left {
        // The first merge takes the odd ones, so that all later ones are full and least is reread.
        let count = (spills.len() - left - 1) % (factor - 1) + 2;
        spills.sort_by_key(|spill| std::cmp::Reverse(spill.bytes));
        let merged = spills.split_off(spills.len() - count);
        let open =
            merged.iter().map(|spill| spill.open(partitions)).collect::<Result<Vec<_>, _>>()?;
        spills.push(merge_to_spill(
            partitions,
            |partition| open.iter().map(|spill| spill.run(partition)).collect(),
            combine,
            task,
        )?);
    }
    Ok(())
}
