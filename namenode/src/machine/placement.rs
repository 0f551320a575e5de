//! Choosing nodes for replicas: as far apart as the cluster allows, then by free space and load.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::block_map::BlockMap;
use super::nodes::Nodes;
use crate::state::NodeId;

const SAMPLE: usize = 12;

/// How many of `others` would be lost together with `node`: on its machine, then in its rack.
pub fn crowding(nodes: &Nodes, node: NodeId, others: &[NodeId]) -> (usize, usize) {
    let others = others.iter().filter(|&&other| other != node).map(|&other| &nodes[other]);
    let on_machine = others.clone().filter(|other| other.machine() == nodes[node].machine());
    (on_machine.count(), others.filter(|other| other.rack() == nodes[node].rack()).count())
}

/// The candidates that are farthest from the replicas in `placed`.
pub fn least_crowded(nodes: &Nodes, candidates: &[NodeId], placed: &[NodeId]) -> Vec<NodeId> {
    let free = candidates.iter().filter(|node| !placed.contains(node));
    let ranked: Vec<_> = free.map(|&node| (crowding(nodes, node, placed), node)).collect();
    let best = ranked.iter().map(|&(rank, _)| rank).min();
    ranked.into_iter().filter(|&(rank, _)| Some(rank) == best).map(|(_, node)| node).collect()
}

/// Draws a node. Chance keeps a burst of writes from landing on whichever one looks best.
pub fn draw(nodes: &Nodes, candidates: &[NodeId], rng: &mut StdRng) -> Option<NodeId> {
    let weight =
        |&node: &NodeId| nodes[node].available() as f64 / (4.0 + f64::from(nodes[node].streams()));
    candidates.choose_weighted(rng, weight).ok().copied()
}

/// Up to `count` distinct candidates, taking `preferred` ones where that spreads the block as well.
pub fn pipeline(
    nodes: &Nodes,
    candidates: &[NodeId],
    preferred: &[NodeId],
    count: usize,
    rng: &mut StdRng,
) -> Vec<NodeId> {
    let mut pipeline = Vec::new();
    while pipeline.len() < count {
        let best = least_crowded(nodes, candidates, &pipeline);
        let wished = preferred.iter().copied().find(|node| best.contains(node));
        let Some(next) = wished.or_else(|| draw(nodes, &best, rng)) else { break };
        pipeline.push(next);
    }
    pipeline
}

/// Like [`pipeline`], among a few nodes that are drawn from a large cluster. It gives up unless
/// each replica gets a rack of its own, which a search of all nodes could not better.
pub fn quick_pipeline(
    nodes: &Nodes,
    suits: impl Fn(NodeId) -> bool,
    preferred: &[NodeId],
    count: usize,
    rng: &mut StdRng,
) -> Option<Vec<NodeId>> {
    if nodes.count() <= 2 * SAMPLE {
        return None;
    }
    let drawn = (0..SAMPLE).map(|_| NodeId(rng.random_range(0..nodes.count()) as u16));
    let candidates: Vec<_> =
        drawn.chain(preferred.iter().copied()).filter(|&it| suits(it)).collect();
    let found = pipeline(nodes, &candidates, preferred, count, rng);
    let is_apart = |&node: &NodeId| crowding(nodes, node, &found) == (0, 0);
    (found.len() == count && found.iter().all(is_apart)).then_some(found)
}

/// The holder whose replica adds least to the block's safety; among equals, the fullest.
pub fn most_dispensable(nodes: &Nodes, blocks: &BlockMap, holders: &[NodeId]) -> Option<NodeId> {
    let fullness = |node| {
        u128::from(blocks.holding(node).bytes) * (1 << 60)
            / u128::from(nodes[node].capacity().max(1))
    };
    holders.iter().copied().max_by_key(|&node| (crowding(nodes, node, holders), fullness(node)))
}

#[cfg(test)]
mod tests {
    use minihdfs_proto::admin::Service;
    use minihdfs_proto::heartbeat::{DiskUsage, Load, Process, Register};
    use minihdfs_proto::software::Software;
    use minihdfs_proto::{Session, Tick};
    use rand::SeedableRng;

    use super::*;
    use crate::machine::nodes::Link;

    fn hundred_nodes(racks: u16) -> Nodes {
        let mut nodes = Nodes::default();
        let names: Vec<_> =
            (0..100).map(|it| (format!("dn{it}").into(), Service::Active)).collect();
        nodes.mirror(&names, Tick(0));
        for (number, node) in (0..).zip(nodes.iter_mut()) {
            let disk = DiskUsage {
                folder: String::new(),
                capacity: 1,
                used: 0,
                available: 1,
                failure: None,
            };
            let registration = Register {
                addresses: Vec::new(),
                local_socket: None,
                gateway: None,
                rack: (number % racks).to_string().into(),
                machine: node.name.clone(),
                process: Process { pid: 0, nonce: 0 },
                software: Software::this(),
                history: None,
                load: Load { disks: vec![disk], ..Load::default() },
            };
            node.link = Some(Link::new(Session(0), registration, false));
        }
        nodes
    }

    #[test]
    fn a_sample_is_used_only_where_it_spreads_a_block_fully() {
        let (rng, near, suits) = (&mut StdRng::seed_from_u64(1), NodeId(7), |it: NodeId| it.0 < 90);
        assert_eq!(quick_pipeline(&hundred_nodes(2), suits, &[], 3, rng), None);

        let (nodes, mut used) = (hundred_nodes(10), std::collections::BTreeSet::new());
        for _ in 0..1000 {
            let found = quick_pipeline(&nodes, suits, &[near], 3, rng).unwrap();
            let [a, b, c] = [0, 1, 2].map(|place| nodes[found[place]].rack());
            assert!(found[0] == near && a != b && b != c && a != c);
            used.extend(found);
        }
        // All that suit, but for the others in the rack of the first.
        assert_eq!(used.len(), 90 - 8);
    }
}
