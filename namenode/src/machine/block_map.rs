//! Which nodes hold each block. It is never journaled: reports rebuild it.
//!
//! Invariant: a node is a *holder* of a sealed block only if its replica has the block's full length
//! and is not known to be damaged or due for deletion. Any other replica is *flawed*.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;

use minihdfs_proto::BlockId;
use minihdfs_proto::heartbeat::{Condition, Replica};
use smallvec::SmallVec;

use crate::state::{NodeId, State};

pub type Holders = SmallVec<[NodeId; 8]>;

const VACANT: NodeId = NodeId(u16::MAX);

#[derive(Default)]
pub struct BlockMap {
    sealed: BTreeMap<BlockId, Sealed>,
    /// The holders beyond the three that fit in `Sealed`.
    more_holders: Pairs,
    flawed: Pairs,
    open: BTreeMap<BlockId, Open>,
    holdings: Vec<Holding>,
}

#[derive(Clone, Copy)]
pub struct Sealed {
    length: u32,
    /// Filled from the left.
    holders: [NodeId; 3],
    pub replication: u8,
}

impl Sealed {
    fn new(length: u64, replication: u8) -> Self {
        Self { length: length as u32, holders: [VACANT; 3], replication }
    }

    pub fn length(&self) -> u64 {
        self.length.into()
    }
}

#[derive(Default)]
struct Open {
    /// The pipeline's nodes that have neither restarted nor reported since it was opened. The
    /// writer's word is taken for these.
    unreported: Vec<NodeId>,
    reports: BTreeMap<NodeId, Replica>,
}

/// What one node holds.
#[derive(Clone, Copy, Default)]
pub struct Holding {
    pub replicas: u64,
    pub bytes: u64,
}

/// A set of replicas that can be searched by block.
#[derive(Default)]
pub struct Pairs(pub BTreeSet<(BlockId, NodeId)>);

impl Pairs {
    pub fn nodes(&self, block: BlockId) -> impl Iterator<Item = NodeId> {
        self.0.range((block, NodeId(0))..=(block, VACANT)).map(|&(_, node)| node)
    }
}

impl BlockMap {
    pub fn of(state: &State) -> Self {
        let inodes = state.tree.arena().iter();
        let sealed = inodes.flat_map(|(_, inode)| {
            inode
                .extents(0)
                .map(|(block, _, length)| (block, Sealed::new(length, inode.replication)))
        });
        let open_blocks = state.tables.open_files.values().filter_map(|open| open.block.as_ref());
        let open = open_blocks.map(|block| (block.id, Open::default())).collect();
        Self { sealed: sealed.collect(), open, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.sealed.len()
    }

    pub fn get(&self, block: BlockId) -> Option<Sealed> {
        self.sealed.get(&block).copied()
    }

    pub fn range(&self, ids: impl RangeBounds<BlockId>) -> impl Iterator<Item = (BlockId, Sealed)> {
        self.sealed.range(ids).map(|(&block, &sealed)| (block, sealed))
    }

    pub fn holders(&self, block: BlockId) -> Holders {
        self.get(block).map(|sealed| self.holders_of(block, sealed)).unwrap_or_default()
    }

    pub fn holders_of(&self, block: BlockId, sealed: Sealed) -> Holders {
        let mut holders: Holders =
            sealed.holders.into_iter().filter(|&node| node != VACANT).collect();
        if holders.len() == sealed.holders.len() && !self.more_holders.0.is_empty() {
            holders.extend(self.more_holders.nodes(block));
        }
        holders
    }

    pub fn flawed(&self, block: BlockId) -> impl Iterator<Item = NodeId> {
        self.flawed.nodes(block)
    }

    pub fn holding(&self, node: NodeId) -> Holding {
        self.holdings.get(usize::from(node.0)).copied().unwrap_or_default()
    }

    /// What `node` has said of its replica of an open block, once it stopped writing it.
    pub fn final_report(&self, block: BlockId, node: NodeId) -> Option<Replica> {
        self.open.get(&block)?.reports.get(&node).copied()
    }

    pub fn open(&mut self, block: BlockId, unreported: Vec<NodeId>) {
        self.open.insert(block, Open { unreported, reports: BTreeMap::new() });
    }

    pub fn seal(&mut self, block: BlockId, length: u64, replication: u8, by_writer: bool) {
        let Open { unreported, reports } = self.open.remove(&block).unwrap_or_default();
        self.sealed.insert(block, Sealed::new(length, replication));
        for node in unreported.into_iter().filter(|_| by_writer) {
            self.add_holder(block, node);
        }
        for (node, replica) in reports {
            self.record(node, replica);
        }
    }

    pub fn set_replication(&mut self, block: BlockId, replication: u8) {
        self.sealed.entry(block).and_modify(|sealed| sealed.replication = replication);
    }

    /// Forgets a block, and returns the nodes that have reported a replica of it.
    pub fn remove(&mut self, block: BlockId) -> Holders {
        let mut nodes = self.holders(block);
        nodes.extend(self.flawed(block));
        for &node in &nodes {
            self.forget(block, node);
        }
        self.sealed.remove(&block);
        nodes
            .extend(self.open.remove(&block).into_iter().flat_map(|open| open.reports.into_keys()));
        nodes
    }

    /// Notes a reported replica. Returns false if its block is in no file.
    pub fn record(&mut self, node: NodeId, replica: Replica) -> bool {
        let block = replica.block;
        if let Some(open) = self.open.get_mut(&block) {
            open.unreported.retain(|&other| other != node);
            open.reports.insert(node, replica);
            return true;
        }
        let Some(sealed) = self.get(block) else { return false };
        if replica.condition == Condition::Damaged || replica.length < sealed.length() {
            self.forget(block, node);
            self.flawed.0.insert((block, node));
        } else {
            self.flawed.0.remove(&(block, node));
            self.add_holder(block, node);
        }
        true
    }

    /// Notes that `node` has no replica of `block`, or soon will have none.
    pub fn forget(&mut self, block: BlockId, node: NodeId) {
        self.flawed.0.remove(&(block, node));
        if let Some(open) = self.open.get_mut(&block) {
            open.unreported.retain(|&other| other != node);
            open.reports.remove(&node);
        }
        let Some(sealed) = self.sealed.get_mut(&block) else { return };
        if let Some(slot) = sealed.holders.iter().position(|&holder| holder == node) {
            let next = self.more_holders.nodes(block).next().unwrap_or(VACANT);
            self.more_holders.0.remove(&(block, next));
            sealed.holders[slot..].rotate_left(1);
            sealed.holders[2] = next;
        } else if !self.more_holders.0.remove(&(block, node)) {
            return;
        }
        let holding = &mut self.holdings[usize::from(node.0)];
        holding.replicas -= 1;
        holding.bytes -= sealed.length();
    }

    /// Drops what rested on a node's earlier registration. Its block report settles the rest.
    pub fn node_registered(&mut self, node: NodeId) {
        self.flawed.0.retain(|&(_, other)| other != node);
        for open in self.open.values_mut() {
            open.unreported.retain(|&other| other != node);
            open.reports.remove(&node);
        }
    }

    fn add_holder(&mut self, block: BlockId, node: NodeId) {
        let Some(sealed) = self.sealed.get_mut(&block) else { return };
        match sealed.holders.iter_mut().find(|slot| **slot == node || **slot == VACANT) {
            Some(slot) if *slot == node => return,
            Some(slot) => *slot = node,
            None if self.more_holders.0.insert((block, node)) => {}
            None => return,
        }
        let index = usize::from(node.0);
        self.holdings.resize(self.holdings.len().max(index + 1), Holding::default());
        self.holdings[index].replicas += 1;
        self.holdings[index].bytes += sealed.length();
    }
}
