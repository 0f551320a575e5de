//! Lease timers, and the recovery of an open block whose pipeline or writer has gone.
//!
//! Invariant: a block is never sealed below a length that was acknowledged to its writer, unless
//! every node that held those bytes lost them before they were synced.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use minihdfs_proto::admin::Service;
use minihdfs_proto::heartbeat::{Condition, Order, Replica};
use minihdfs_proto::namenode::{Lease, Opened, Recover};
use minihdfs_proto::{BlockId, Error, FileId, LeaseId, Result, Session, Tick};

use super::NameNode;
use super::nodes::Presence;
use crate::Settings;
use crate::state::{Entry, NodeId, Op, OpenBlock};

/// The least that slow leases last, as in HDFS.
const SLOW_TAKEOVER: Duration = Duration::from_secs(60);
const SLOW_EXPIRY: Duration = Duration::from_secs(20 * 60);

fn limit(lease: Lease, usual: Duration, slow: Duration) -> Duration {
    if lease.id.is_slow() { usual.max(slow) } else { usual }
}

#[derive(Default)]
pub struct Leases {
    /// A lease that is missing here counts as renewed at the next tick.
    renewed: BTreeMap<LeaseId, Tick>,
    taken_over: BTreeSet<(FileId, LeaseId)>,
    recoveries: BTreeMap<BlockId, Recovery>,
}

#[derive(Default)]
struct Recovery {
    /// What a live writer has had acknowledged, and so can no longer send again.
    acknowledged: Option<u64>,
    fenced: BTreeSet<(NodeId, Session)>,
}

impl Leases {
    pub fn restart_timers(&mut self) {
        self.renewed.clear();
    }

    /// Marks a lease to be ended, if it has gone unrenewed for long enough.
    pub fn take_over(&mut self, lease: Lease, now: Tick, settings: &Settings) -> bool {
        let renewed = self.renewed.entry(lease.id).or_insert(now);
        if now.since(*renewed) >= limit(lease, settings.lease_takeover_after.0, SLOW_TAKEOVER) {
            self.taken_over.insert((lease.file, lease.id));
        }
        self.taken_over.contains(&(lease.file, lease.id))
    }
}

impl NameNode {
    pub(crate) fn renew_lease(&mut self, lease: Lease) -> Result<()> {
        self.state.leased(lease)?;
        if self.leases.taken_over.contains(&(lease.file, lease.id)) {
            return Err(Error::LeaseLost);
        }
        self.renew_leases(lease.id);
        Ok(())
    }

    pub(crate) fn inspect_lease(&mut self, lease: Lease) -> Result<Opened> {
        let lease = self.state.current(lease)?;
        self.renew_lease(lease)?;
        self.state.require_room_to_grow(lease)?;
        Ok(Opened { block: None, ..self.opened(lease)? })
    }

    pub(crate) fn renew_leases(&mut self, id: LeaseId) {
        self.leases.renewed.insert(id, self.now);
    }

    pub(crate) fn recover(&mut self, Recover { lease, acknowledged }: &Recover) -> Result<u64> {
        self.renew_lease(*lease)?;
        let (file, open) = self.state.leased(*lease)?;
        match &open.block {
            Some(block) if acknowledged.is_none_or(|(id, _)| id == block.id) => {
                self.leases.recoveries.entry(block.id).or_default().acknowledged =
                    acknowledged.map(|(_, length)| length);
                let nodes: Vec<_> =
                    block.pipeline.iter().map(|&node| self.nodes[node].name.as_str()).collect();
                Err(Error::NotReady(format!(
                    "the last bytes written are on none of {} that answers",
                    nodes.join(", ")
                )))
            }
            _ => Ok(self.state.position(file, open)),
        }
    }

    pub(super) fn tend_leases(&mut self) -> Vec<Entry> {
        let Leases { renewed, taken_over, mut recoveries } = std::mem::take(&mut self.leases);
        let mut ops = Vec::new();
        let mut to_recover = Vec::new();
        for (&ino, open) in &self.state.tables.open_files {
            let file = self.state.tree.id(ino);
            if let Some(lease @ Lease { id, .. }) = open.lease_on(file) {
                let renewed = renewed.get(&id).copied().unwrap_or(self.now);
                self.leases.renewed.insert(id, renewed);
                if taken_over.contains(&(file, id))
                    || self.now.since(renewed)
                        >= limit(lease, self.settings.lease_expires_after.0, SLOW_EXPIRY)
                {
                    self.leases.taken_over.insert((file, id));
                    ops.push(Op::EndLease(lease));
                }
            }
            let Some(block) = &open.block else { continue };
            let recovery = match open.lease {
                Some(_) => recoveries.remove(&block.id),
                None => Some(Recovery {
                    acknowledged: None,
                    ..recoveries.remove(&block.id).unwrap_or_default()
                }),
            };
            to_recover.extend(recovery.map(|recovery| (file, block.clone(), recovery)));
        }
        for (file, block, mut recovery) in to_recover {
            match self.verdict(&block, recovery.acknowledged) {
                Some((length, copies)) => {
                    ops.push(Op::Seal { file, block: block.id, length, copies })
                }
                None => self.fence(&block, &mut recovery),
            }
            self.leases.recoveries.insert(block.id, recovery);
        }
        ops.into_iter().map(|op| self.entry(op)).collect()
    }

    fn fence(&mut self, block: &OpenBlock, recovery: &mut Recovery) {
        for &node in &block.pipeline {
            if self.nodes[node]
                .session()
                .is_some_and(|session| recovery.fenced.insert((node, session)))
            {
                self.nodes.order(node, Order::Fence(block.id));
            }
        }
    }

    /// The length to seal at and how many nodes have that much, once enough is known.
    fn verdict(&self, block: &OpenBlock, acknowledged: Option<u64>) -> Option<(u64, usize)> {
        let report = |&node: &NodeId| self.blocks.final_report(block.id, node);
        let floor = block.synced.max(acknowledged.unwrap_or(0));
        let reports: Vec<Replica> = block.pipeline.iter().filter_map(report).collect();
        let usable = reports
            .iter()
            .filter(|replica| replica.condition != Condition::Damaged && replica.length >= floor);
        let whole = usable.clone().filter(|replica| replica.condition == Condition::Whole);

        // A whole replica has all that was acknowledged. Without one, any node may have the most.
        let shortest_whole = whole.map(|replica| replica.length).min();
        let longest = usable.clone().map(|replica| replica.length).max();
        let worth_waiting_for = match (shortest_whole, longest) {
            (Some(_), _) => Presence::Live,
            (None, Some(_)) if acknowledged.is_some() => Presence::Live,
            (None, Some(1..)) => Presence::Overdue,
            (None, _) => Presence::Dead,
        };
        let is_awaited = |node: &NodeId| {
            let member = self.nodes[*node].service != Service::Removed;
            report(node).is_none() && member && self.nodes[*node].presence <= worth_waiting_for
        };
        if block.pipeline.iter().any(is_awaited) {
            return None;
        }
        let length = shortest_whole.or(longest).unwrap_or(block.synced);
        Some((length, usable.filter(|replica| replica.length >= length).count()))
    }
}
