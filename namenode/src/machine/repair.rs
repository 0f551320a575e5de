//! Keeping each block at its replication: copies for the blocks most at risk first, a few at a time
//! on each node, and deletions of what is surplus or flawed.
//!
//! Invariant: a replica of a block that is in a file is deleted only while as many others as the
//! file wants are good, on live nodes in service that obey this leader, and not due for deletion themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use minihdfs_proto::admin::Service;
use minihdfs_proto::heartbeat::{Condition, Order, Replica};
use minihdfs_proto::security::BlockAccess;
use minihdfs_proto::{BlockId, Tick};
use rand::seq::SliceRandom;

use super::block_map::{Holders, Pairs, Sealed};
use super::nodes::Presence;
use super::vitals::{Tally, Vitals};
use super::{NameNode, placement};
use crate::state::NodeId;

const USUAL_COPIES: usize = 3;
/// How many blocks one tick examines, so that no call waits long behind it.
const SCAN_STEP: usize = 20_000;
/// How far down the queue to look for a block that some idle node could take.
const QUEUE_LOOKAHEAD: usize = 32;
const QUEUE_STEP: usize = 5000;
const RESCAN_EVERY: Duration = Duration::from_secs(600);
const RESCAN_WHILE_DRAINING: Duration = Duration::from_secs(1);
/// While some blocks are ailing, they are counted again at this rate.
const RECOUNTED_PER_SECOND: usize = 100_000;
const REST_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// With no good replica, a copy can only be pieced together, and will likely fail the same way.
const REST_WITHOUT_SOURCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Repair {
    /// Blocks that lack copies, by how many good ones they have.
    queue: BTreeSet<(usize, BlockId)>,
    /// Copies under way, by target. A copy that balances names the replica that it replaces.
    copies: BTreeMap<NodeId, BTreeMap<BlockId, Option<NodeId>>>,
    copying: Pairs,
    resting: BTreeMap<BlockId, Tick>,
    /// Replicas of live blocks that their nodes have been told to delete.
    pub deleting: Pairs,
    pub vitals: Vitals,
    scan: Option<Scan>,
    wants_rescan: bool,
    last_scan: Tick,
    /// The nodes out of service that no block needed at the last scan.
    dispensable: BTreeSet<NodeId>,
}

struct Scan {
    next: BlockId,
    tally: Tally,
    dispensable: BTreeSet<NodeId>,
}

/// How well a block is kept.
pub struct Census {
    /// The holders that are live and in service.
    pub active: Holders,
    /// The holders that are live, in service or not.
    pub readable: Holders,
    /// How many more replicas it needs, leaving time for silent nodes to return.
    pub lacking: usize,
    /// Whether it could do without the nodes that are out of service.
    pub is_self_sufficient: bool,
}

impl Repair {
    pub fn rescan(&mut self) {
        self.wants_rescan = true;
    }

    /// Whether the nodes have changed since the last scan began.
    pub fn is_out_of_date(&self) -> bool {
        self.wants_rescan
    }

    pub fn is_scanning(&self) -> bool {
        self.scan.is_some()
    }

    pub fn backlog(&self) -> usize {
        self.queue.len() + self.copying.0.len()
    }

    pub fn can_do_without(&self, node: NodeId) -> bool {
        self.dispensable.contains(&node)
    }

    pub fn copies_to(&self, node: NodeId) -> usize {
        self.copies.get(&node).map_or(0, BTreeMap::len)
    }

    pub fn is_copying(&self, block: BlockId) -> bool {
        self.copying.nodes(block).next().is_some()
    }

    /// The moves under way, as block, source and target.
    pub fn moves(&self) -> impl Iterator<Item = (BlockId, NodeId, NodeId)> {
        self.copies.iter().flat_map(|(&target, copies)| {
            copies.iter().filter_map(move |(&block, &source)| Some((block, source?, target)))
        })
    }

    pub fn node_registered(&mut self, node: NodeId) {
        self.deleting.0.retain(|&(_, other)| other != node);
        self.abandon_copies(node);
    }

    fn abandon_copies(&mut self, node: NodeId) {
        for block in self.copies.remove(&node).unwrap_or_default().into_keys() {
            self.copying.0.remove(&(block, node));
            self.rescan();
        }
    }

    /// Returns `None` if there was no such copy; otherwise, the replica that it was to replace.
    fn end_copy(&mut self, block: BlockId, node: NodeId) -> Option<Option<NodeId>> {
        self.copying.0.remove(&(block, node));
        self.copies.get_mut(&node)?.remove(&block)
    }
}

impl NameNode {
    pub(super) fn census(&self, block: BlockId, sealed: Sealed) -> Census {
        let holders = self.blocks.holders_of(block, sealed);
        let readable: Holders =
            holders.iter().copied().filter(|&node| self.nodes[node].is_live()).collect();
        let is_active = |node: &NodeId| self.nodes[*node].service == Service::Active;
        let active: Holders = readable.iter().copied().filter(is_active).collect();

        let patience = if readable.len() > 1 { Presence::Overdue } else { Presence::Silent };
        let expected = holders
            .iter()
            .filter(|node| is_active(node) && self.nodes[**node].presence <= patience);
        let resting = holders
            .iter()
            .filter(|&&node| matches!(self.nodes[node].service, Service::Maintenance { .. }))
            .count();
        // Replicas in maintenance count, but never for the two copies that must stay in service.
        let wanted = usize::from(sealed.replication);
        let wanted_active = wanted.saturating_sub(resting).max(wanted.min(2));
        let lacking = wanted_active.saturating_sub(expected.count());
        // Jobs' files ask for more copies than a small cluster has nodes, and must not keep one in.
        let is_everywhere =
            || self.nodes.members().all(|(id, it)| !it.accepts(0) || active.contains(&id));
        let is_self_sufficient = active.len() >= wanted_active
            || wanted > USUAL_COPIES
                && active.len() + resting >= USUAL_COPIES
                && active.len() >= 2
                && is_everywhere();
        Census { is_self_sufficient, active, readable, lacking }
    }

    /// Queues a block that lacks copies, or trims one that has too many.
    pub(super) fn examine(&mut self, block: BlockId) {
        if let Some(sealed) = self.blocks.get(block).filter(|_| self.term().is_some()) {
            let census = self.census(block, sealed);
            self.repair.vitals.is_stale |= census.readable.len() < sealed.replication.into();
            self.act_on(block, sealed, census);
        }
    }

    fn act_on(
        &mut self,
        block: BlockId,
        sealed: Sealed,
        Census { mut active, readable, lacking, .. }: Census,
    ) {
        let wanted = usize::from(sealed.replication);
        if lacking > 0 && (!readable.is_empty() || self.blocks.flawed(block).next().is_some()) {
            self.repair.queue.insert((readable.len(), block));
        }
        active.retain(|node| self.nodes[*node].obeys());
        if active.len() < wanted || self.is_in_doubt || self.repair.is_copying(block) {
            return;
        }
        while active.len() > wanted
            && let Some(surplus) = placement::most_dispensable(&self.nodes, &self.blocks, &active)
        {
            active.retain(|node| *node != surplus);
            self.trim(block, surplus);
        }
        let flawed: Holders =
            self.blocks.flawed(block).filter(|&node| self.nodes[node].is_live()).collect();
        flawed.into_iter().for_each(|node| self.trim(block, node));
    }

    fn trim(&mut self, block: BlockId, node: NodeId) {
        self.blocks.forget(block, node);
        self.repair.deleting.0.insert((block, node));
        self.order_deletion(block, node);
    }

    pub(super) fn tend_replicas(&mut self) {
        let lost: Vec<_> = self
            .repair
            .copies
            .keys()
            .copied()
            .filter(|&node| self.nodes[node].presence > Presence::Silent)
            .collect();
        lost.into_iter().for_each(|node| self.repair.abandon_copies(node));
        let rested: Vec<_> =
            self.repair.resting.extract_if(.., |_, until| *until <= self.now).collect();
        rested.into_iter().for_each(|(block, _)| self.examine(block));
        self.scan_blocks();
        self.start_copies();
    }

    /// Examines the next part of all blocks, if a scan is due.
    fn scan_blocks(&mut self) {
        let Some(mut scan) = self.repair.scan.take().or_else(|| self.due_scan()) else { return };
        let blocks: Vec<_> = self.blocks.range(scan.next..).take(SCAN_STEP + 1).collect();
        let active_nodes = self.nodes.count_active();
        for &(block, sealed) in blocks.iter().take(SCAN_STEP) {
            let census = self.census(block, sealed);
            match census.readable.len() {
                0 => scan.tally.unreadable += 1,
                few if few < active_nodes.min(sealed.replication.into()) => {
                    scan.tally.under_replicated += 1
                }
                _ => {}
            }
            if !census.is_self_sufficient {
                self.blocks
                    .holders_of(block, sealed)
                    .iter()
                    .for_each(|node| _ = scan.dispensable.remove(node));
            }
            self.act_on(block, sealed, census);
        }
        match blocks.get(SCAN_STEP) {
            Some(&(next, _)) => self.repair.scan = Some(Scan { next, ..scan }),
            None => {
                (self.repair.dispensable, self.repair.vitals.tally) = (scan.dispensable, scan.tally)
            }
        }
    }

    fn due_scan(&mut self) -> Option<Scan> {
        let leaving = self.nodes.members().filter(|(_, node)| node.service != Service::Active);
        // Of a node that has not reported, it is not known what it holds.
        let mut dispensable: BTreeSet<_> =
            leaving.filter(|(_, node)| node.link.is_some()).map(|(id, _)| id).collect();
        self.repair.dispensable.retain(|node| dispensable.contains(node));
        let interval = if dispensable != self.repair.dispensable {
            RESCAN_WHILE_DRAINING
        } else if self.repair.vitals.needs_scan() {
            Duration::from_secs(1 + (self.blocks.len() / RECOUNTED_PER_SECOND) as u64)
        } else {
            RESCAN_EVERY
        };
        if !std::mem::take(&mut self.repair.wants_rescan)
            && self.now.since(self.repair.last_scan) < interval
        {
            return None;
        }
        (self.repair.last_scan, self.repair.vitals.is_stale) = (self.now, false);
        let open_blocks =
            self.state.tables.open_files.values().filter_map(|open| open.block.as_ref());
        open_blocks.flat_map(|block| &block.pipeline).for_each(|node| _ = dispensable.remove(node));
        Some(Scan { next: BlockId(0), tally: Tally::default(), dispensable })
    }

    /// Whether a node is still expected whose replicas are unknown, as after this NameNode's start.
    pub(super) fn awaits_reports(&self) -> bool {
        self.nodes.members().any(|(id, node)| {
            let is_unknown =
                node.link.as_ref().is_none_or(|link| !link.has_reported && !link.had_replicas);
            is_unknown && node.presence < Presence::Dead && !self.repair.can_do_without(id)
        })
    }

    pub(super) fn start_copies(&mut self) {
        if self.repair.queue.is_empty() {
            return;
        }
        if self.awaits_reports() {
            // Most blocks only seem to lack copies. These really do, and their writers are waiting.
            let open_files = self.state.tables.open_files.values();
            let thin: Vec<_> = open_files.flat_map(|open| &open.thin_blocks).copied().collect();
            thin.into_iter().for_each(|block| _ = self.start_copies_of(block));
            return;
        }
        let mut waiting = Vec::new();
        for _ in 0..QUEUE_STEP {
            let Some((risk, block)) = self.repair.queue.pop_first() else { break };
            if !self.start_copies_of(block) {
                waiting.push((risk, block));
            }
            if waiting.len() == QUEUE_LOOKAHEAD {
                break;
            }
        }
        self.repair.queue.extend(waiting);
    }

    /// Returns false if the block has to wait for a node to be free.
    fn start_copies_of(&mut self, block: BlockId) -> bool {
        let Some(sealed) =
            self.blocks.get(block).filter(|_| !self.repair.resting.contains_key(&block))
        else {
            return true;
        };
        let Census { active: mut placed, readable, lacking, .. } = self.census(block, sealed);
        if readable.is_empty() && !self.blocks.flawed(block).any(|node| self.nodes[node].is_live())
        {
            return true;
        }
        let under_way: Holders = self.repair.copying.nodes(block).collect();
        placed.extend(under_way.iter().copied());
        for _ in under_way.len()..lacking {
            let candidates = self.copy_targets(block, sealed);
            let mut best = placement::least_crowded(&self.nodes, &candidates, &placed);
            if best.is_empty() {
                // Nowhere to put it. A change among the nodes brings a scan, which finds it again.
                return true;
            }
            best.retain(|&node| self.repair.copies_to(node) < self.settings.copies_per_node.get());
            let Some(target) = placement::draw(&self.nodes, &best, &mut self.rng) else {
                return false;
            };
            self.order_copy(block, sealed, target, None);
            placed.push(target);
        }
        true
    }

    /// The nodes that could take a replica. One whose replica is flawed replaces it in one step.
    pub(super) fn copy_targets(&self, block: BlockId, sealed: Sealed) -> Vec<NodeId> {
        let mut taken = self.blocks.holders_of(block, sealed);
        taken.extend(self.repair.deleting.nodes(block));
        let members = self.nodes.members();
        members
            .filter(|(id, node)| node.accepts(sealed.length()) && !taken.contains(id))
            .map(|(id, _)| id)
            .collect()
    }

    pub(super) fn order_copy(
        &mut self,
        block: BlockId,
        sealed: Sealed,
        target: NodeId,
        replaces: Option<NodeId>,
    ) {
        let mut sources = self.nodes.addresses(block, self.blocks.holders_of(block, sealed));
        sources.shuffle(&mut self.rng);
        sources.extend(self.nodes.addresses(block, self.blocks.flawed(block)));
        let Ok(founding) = self.state.founding() else { return };
        let token = founding.token_key.issue(block, BlockAccess::Read, self.now);
        self.nodes.order(target, Order::Copy { token, length: sealed.length(), sources });
        self.repair.copies.entry(target).or_default().insert(block, replaces);
        self.repair.copying.0.insert((block, target));
    }

    pub(super) fn copy_arrived(&mut self, replica: Replica, node: NodeId) {
        let block = replica.block;
        let sealed = self.blocks.get(block);
        if replica.condition == Condition::Damaged
            || sealed.is_some_and(|sealed| replica.length < sealed.length())
        {
            return;
        }
        let Some(replaced) = self.repair.end_copy(block, node) else { return };
        self.repair.vitals.note_copy(self.now);
        let (Some(replaced), Some(sealed)) = (replaced, sealed) else { return };
        let mut active = self.census(block, sealed).active;
        active.retain(|node| self.nodes[*node].obeys());
        if active.contains(&replaced)
            && active.len() > sealed.replication.into()
            && !self.is_in_doubt
        {
            self.trim(block, replaced);
        }
    }

    pub(super) fn copy_failed(&mut self, block: BlockId, node: NodeId) {
        self.repair.end_copy(block, node);
        let has_source = self
            .blocks
            .holders(block)
            .iter()
            .any(|&holder| self.nodes[holder].presence < Presence::Dead);
        let rest = if has_source { REST_AFTER_FAILURE } else { REST_WITHOUT_SOURCE };
        self.repair.resting.insert(block, self.now + rest);
    }
}
