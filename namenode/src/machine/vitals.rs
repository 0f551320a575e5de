//! How well the blocks are kept, in figures that cost nothing to ask for.

use std::collections::VecDeque;
use std::time::Duration;

use minihdfs_proto::Tick;

/// The rate of repair is taken from at most this many copies, within this time.
const RECENT_COPIES: usize = 1000;
const RECENT: Duration = Duration::from_secs(30);

/// What one scan of all blocks has found.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub unreadable: u64,
    pub under_replicated: u64,
}

#[derive(Default)]
pub struct Vitals {
    pub tally: Tally,
    /// Some block has been seen in a state that the tally may not show.
    pub is_stale: bool,
    copies: VecDeque<Tick>,
}

impl Vitals {
    pub fn needs_scan(&self) -> bool {
        self.is_stale || self.tally != Tally::default()
    }

    pub fn note_copy(&mut self, now: Tick) {
        self.copies.truncate(RECENT_COPIES);
        self.copies.push_front(now);
    }

    /// How long `copies` more will take at the recent rate, if there is one.
    pub fn time_for(&self, copies: u64, now: Tick) -> Option<Duration> {
        let recent = self.copies.iter().filter(|&&at| now.since(at) < RECENT);
        let (count, first) = (recent.clone().count(), recent.min()?);
        (count > 1 && copies > 0).then(|| now.since(*first).mul_f64(copies as f64 / count as f64))
    }
}
