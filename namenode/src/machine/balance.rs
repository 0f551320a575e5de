//! Moving replicas from fuller nodes to emptier ones. A move is a copy, then a trim, so a block
//! never has fewer replicas than before, and never fewer racks or machines.

use std::collections::BTreeMap;
use std::time::Duration;

use minihdfs_proto::admin::{Balance, BalanceProgress, Service};
use minihdfs_proto::{BlockId, Tick};

use super::block_map::Sealed;
use super::{NameNode, placement};
use crate::state::NodeId;

/// Balancing stops this long after its command last asked for it.
const LINGER: Duration = Duration::from_secs(5);
const BALANCE_STEP: usize = 2000;

#[derive(Default)]
pub struct Balancer {
    until: Tick,
    tolerance: f64,
    /// Where the pass over all blocks goes on.
    next: u64,
    pass_has_moved: bool,
    is_done: bool,
}

/// A node's bytes, counting the moves under way, and what its capacity entitles it to.
#[derive(Clone, Copy)]
struct Share {
    held: f64,
    fair: f64,
}

impl Share {
    fn load_with(self, more: f64) -> f64 {
        (self.held + more) / self.fair
    }
}

type Shares = BTreeMap<NodeId, Share>;

impl NameNode {
    pub fn balance(&mut self, Balance { tolerance }: &Balance) -> BalanceProgress {
        if self.balancer.until <= self.now {
            self.balancer = Balancer::default();
        }
        let is_done = self.balancer.is_done;
        self.balancer.tolerance = f64::from(*tolerance) / 100.0;
        self.balancer.until = if is_done { self.now } else { self.now + LINGER };
        let excess = self.shares().into_values().map(|share| (share.held - share.fair).max(0.0));
        BalanceProgress { is_done, excess_bytes: excess.sum::<f64>() as u64 }
    }

    pub(super) fn tend_balance(&mut self) {
        if self.balancer.until <= self.now
            || self.balancer.is_done
            || self.is_in_doubt
            || self.awaits_reports()
        {
            return;
        }
        let mut shares = self.shares();
        let blocks: Vec<_> =
            self.blocks.range(BlockId(self.balancer.next)..).take(BALANCE_STEP).collect();
        for &(block, sealed) in &blocks {
            if let Some((source, target)) = self.best_move(block, sealed, &shares) {
                if self.repair.copies_to(target) >= self.settings.copies_per_node.get() {
                    return;
                }
                self.order_copy(block, sealed, target, Some(source));
                shift(&mut shares, sealed, source, target);
                self.balancer.pass_has_moved = true;
            }
            self.balancer.next = block.0.saturating_add(1);
        }
        if blocks.len() < BALANCE_STEP && self.repair.moves().next().is_none() {
            self.balancer.is_done = !std::mem::take(&mut self.balancer.pass_has_moved);
            self.balancer.next = 0;
        }
    }

    fn shares(&self) -> Shares {
        let members = self.nodes.members();
        let serving = members.filter(|(_, node)| {
            node.is_live() && node.service == Service::Active && node.capacity() > 0
        });
        let held = |id| self.blocks.holding(id).bytes as f64;
        let total_held: f64 = serving.clone().map(|(id, _)| held(id)).sum();
        let total_capacity: f64 = serving.clone().map(|(_, node)| node.capacity() as f64).sum();
        let fair = |capacity: u64| total_held * capacity as f64 / total_capacity;
        let mut shares = serving
            .map(|(id, node)| (id, Share { held: held(id), fair: fair(node.capacity()) }))
            .collect();
        for (block, source, target) in self.repair.moves() {
            self.blocks
                .get(block)
                .into_iter()
                .for_each(|sealed| shift(&mut shares, sealed, source, target));
        }
        shares
    }

    fn best_move(
        &self,
        block: BlockId,
        sealed: Sealed,
        shares: &Shares,
    ) -> Option<(NodeId, NodeId)> {
        let mut holders = self.census(block, sealed).active;
        if holders.len() != usize::from(sealed.replication) || self.repair.is_copying(block) {
            return None;
        }
        let load =
            |node: &NodeId, more| shares.get(node).map_or(f64::NAN, |share| share.load_with(more));
        let by_load = |a: &NodeId, b: &NodeId| load(a, 0.0).total_cmp(&load(b, 0.0));
        let source = holders.iter().copied().max_by(by_load)?;
        holders.retain(|node| *node != source);
        let crowding = |node| placement::crowding(&self.nodes, node, &holders);
        let targets = self.copy_targets(block, sealed).into_iter();
        let target = targets.filter(|&node| crowding(node) <= crowding(source)).min_by(by_load)?;

        let tolerance = self.balancer.tolerance;
        let is_needed =
            load(&source, 0.0) > 1.0 + tolerance || load(&target, 0.0) < 1.0 - tolerance;
        // The target must end up below where the source began, so that moves cannot go in circles.
        let helps = load(&target, sealed.length() as f64) < load(&source, 0.0) - 1e-9;
        (is_needed && helps).then_some((source, target))
    }
}

fn shift(shares: &mut Shares, sealed: Sealed, source: NodeId, target: NodeId) {
    let length = sealed.length() as f64;
    shares.entry(source).and_modify(|share| share.held -= length);
    shares.entry(target).and_modify(|share| share.held += length);
}
