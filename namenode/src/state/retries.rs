//! The outcomes of recent changes, so that a retry is answered instead of applied again.

use std::collections::BTreeMap;

use minihdfs_proto::namenode::Stamp;
use minihdfs_proto::{ClientId, Error};
use serde::{Deserialize, Serialize};

use super::Outcome;

/// The least recently active client is forgotten first. A count needs no clock, and this one is
/// more clients than can connect while one of them is still retrying.
const MAX_CLIENTS: usize = 50_000;
/// A client keeps fewer changes than this in flight.
const MAX_OUTCOMES: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retries {
    /// Clients of one change are kept apart, so that a flood of them pushes out no other.
    pools: [Pool; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Pool {
    clients: BTreeMap<ClientId, Recent>,
    by_last_change: BTreeMap<u64, ClientId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Recent {
    last_change: u64,
    oldest_pending: u64,
    /// In the order of their numbers.
    outcomes: Vec<(u64, Outcome)>,
}

impl Retries {
    pub fn earlier_outcome(&self, stamp: Stamp) -> Option<Outcome> {
        self.pools[usize::from(stamp.number == 0)].earlier_outcome(stamp)
    }

    pub fn record(&mut self, stamp: Stamp, outcome: Outcome, position: u64) {
        self.pools[usize::from(stamp.number == 0)].record(stamp, outcome, position);
    }
}

impl Pool {
    fn earlier_outcome(&self, stamp: Stamp) -> Option<Outcome> {
        let recent = self.clients.get(&stamp.client)?;
        if stamp.number < recent.oldest_pending {
            return Some(Err(Error::Invalid("this change was given up on".to_owned())));
        }
        let place = recent.outcomes.binary_search_by_key(&stamp.number, |(number, _)| *number);
        Some(recent.outcomes[place.ok()?].1.clone())
    }

    fn record(&mut self, stamp: Stamp, outcome: Outcome, position: u64) {
        let recent = self.clients.entry(stamp.client).or_default();
        self.by_last_change.remove(&recent.last_change);
        self.by_last_change.insert(position, stamp.client);
        recent.last_change = position;

        recent.oldest_pending = recent.oldest_pending.max(stamp.oldest_pending);
        if recent.outcomes.len() >= MAX_OUTCOMES {
            recent.oldest_pending = recent.oldest_pending.max(recent.outcomes[1].0);
        }
        let place_of = |outcomes: &[(u64, Outcome)], n| outcomes.partition_point(|(m, _)| *m < n);
        recent.outcomes.drain(..place_of(&recent.outcomes, recent.oldest_pending));
        recent.outcomes.reserve_exact(1);
        recent.outcomes.insert(place_of(&recent.outcomes, stamp.number), (stamp.number, outcome));

        if self.clients.len() > MAX_CLIENTS
            && let Some((_, idlest)) = self.by_last_change.pop_first()
        {
            self.clients.remove(&idlest);
        }
    }
}
