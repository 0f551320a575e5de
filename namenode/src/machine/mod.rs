//! The NameNode as a state machine: calls, entries and the time go in; replies, orders and
//! proposed entries come out. It has no socket, clock or thread, and its randomness is seeded.

mod balance;
mod block_map;
mod changes;
mod cluster_report;
mod fsck;
mod leadership;
mod leases;
mod locate;
mod node_reports;
mod nodes;
mod placement;
mod repair;
mod vitals;

use std::collections::BTreeSet;
use std::time::Duration;

use balance::Balancer;
use block_map::BlockMap;
use leadership::{Notes, Stance};
use leases::Leases;
use minihdfs_proto::admin::Service;
use minihdfs_proto::namenode::{FileStatus, Listing, Summary};
use minihdfs_proto::security::Identity;
use minihdfs_proto::{DfsPath, Name, Result, Tick, Timestamp};
use nodes::{Link, Nodes, Presence};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use repair::Repair;

use crate::Settings;
use crate::state::{Actor, BlockChange, Entry, Image, NodeId, Op, Outcome, State};

/// A longer gap between ticks means that this process stood still, not that its peers did.
const STALL: Duration = Duration::from_secs(2);

pub struct NameNode {
    settings: Settings,
    state: State,
    blocks: BlockMap,
    nodes: Nodes,
    leases: Leases,
    repair: Repair,
    balancer: Balancer,
    rng: StdRng,
    /// Some node remembers a history that this journal does not continue, so nothing is deleted.
    is_in_doubt: bool,
    stance: Stance,
    now: Tick,
    wall_time: Timestamp,
}

impl NameNode {
    /// Secrets are drawn from `seed`, so outside a simulation it must be random.
    pub fn new(image: Image, settings: Settings, seed: [u8; 32], now: Tick) -> Self {
        let state = State::new(image);
        let mut nodes = Nodes::default();
        nodes.mirror(&state.tables.nodes, now);
        Self {
            settings,
            blocks: BlockMap::of(&state),
            state,
            nodes,
            leases: Leases::default(),
            repair: Repair::default(),
            balancer: Balancer::default(),
            rng: StdRng::from_seed(seed),
            is_in_doubt: false,
            stance: Stance::Following(Notes::default()),
            now,
            wall_time: Timestamp(0),
        }
    }

    pub(crate) fn start_over_from(&mut self, image: Image) {
        *self = Self::new(image, self.settings.clone(), self.rng.random(), self.now);
    }

    /// Tells the time for the calls that follow. `wall_time` only dates files and maintenance.
    pub fn set_time(&mut self, now: Tick, wall_time: Timestamp) {
        let pause = now.since(self.now);
        if pause > STALL {
            self.nodes.forgive(pause, now);
            self.leases.restart_timers();
        }
        (self.now, self.wall_time) = (now, wall_time);
    }

    /// Applies a committed entry.
    pub fn apply(&mut self, entry: Entry) -> Outcome {
        let outcome = self.state.apply(entry);
        self.nodes.mirror(&self.state.tables.nodes, self.now);
        for change in std::mem::take(&mut self.state.block_changes) {
            self.follow(change);
        }
        outcome
    }

    fn follow(&mut self, change: BlockChange) {
        match change {
            BlockChange::Opened { block, mut pipeline } => {
                // A follower may hear of a replica's end before this, so it goes by reports alone.
                pipeline.retain(|&node| self.term().is_some() && self.nodes[node].link.is_some());
                self.blocks.open(block, pipeline);
                if let Stance::Following(notes) = &mut self.stance {
                    let range = (block, NodeId(0))..=(block, NodeId(u16::MAX));
                    for ((_, node), replica) in notes.early.extract_if(range, |_, _| true) {
                        self.blocks.record(node, replica);
                    }
                }
            }
            BlockChange::Sealed { block, length, replication, by_writer } => {
                self.blocks.seal(block, length, replication, by_writer);
                self.examine(block);
            }
            BlockChange::Replication { block, replication } => {
                self.blocks.set_replication(block, replication);
                self.examine(block);
            }
            BlockChange::Dropped(block) => {
                for node in self.blocks.remove(block) {
                    self.order_deletion(block, node);
                }
            }
        }
    }

    /// Does the leader's timed work, and returns entries to journal. Call it several times a
    /// second, each time after the entries of the last call have been applied.
    pub fn tick(&mut self) -> Vec<Entry> {
        self.judge_nodes();
        if self.term().is_none() {
            return Vec::new();
        }
        let mut entries = self.tend_leases();
        self.tend_replicas();
        self.tend_balance();
        if self.state.has_unreclaimed() {
            entries.push(self.entry(Op::Reclaim));
        }
        if self.state.tables.epochs.is_half_spent() {
            entries.push(self.begin_epoch().1);
        }
        entries
    }

    /// Whether the next tick has work that should not wait for the timer.
    pub(crate) fn is_busy(&self) -> bool {
        self.term().is_some() && self.state.has_unreclaimed() || self.repair.is_scanning()
    }

    fn judge_nodes(&mut self) {
        let (mut has_changed, leads) = (false, self.term().is_some());
        for (node, &(_, service)) in self.nodes.iter_mut().zip(&self.state.tables.nodes) {
            let before = (node.presence, node.service);
            node.service = match service {
                Service::Maintenance { until } if until <= self.wall_time => Service::Active,
                service => service,
            };
            node.judge_presence(self.now, &self.settings);
            has_changed |= before != (node.presence, node.service);
            if leads
                && before.0 < Presence::Dead
                && node.presence == Presence::Dead
                && node.service == Service::Active
            {
                tracing::warn!(
                    "{} is not heard from; its blocks are being copied elsewhere",
                    node.name
                );
            }
            if node.presence == Presence::Dead {
                // Orders would pile up for it. If it returns, it registers and reports again.
                node.link.iter_mut().for_each(Link::end);
            }
        }
        if has_changed {
            self.repair.rescan();
        }
    }

    fn entry(&self, op: Op) -> Entry {
        Entry { time: self.wall_time, op }
    }

    pub fn image(&self) -> Image {
        self.state.image()
    }

    /// How many entries have been applied.
    pub(crate) fn position(&self) -> u64 {
        self.state.tables.position
    }

    /// More than a checkpoint would have, unless names are very long.
    pub(crate) fn checkpoint_bytes(&self) -> u64 {
        (128 * self.state.tree.arena().slots() + 24 * self.blocks.len()) as u64
    }

    /// The names of the nodes that have been given orders since the last call.
    pub(crate) fn take_nodes_with_orders(&mut self) -> Vec<Name> {
        let ids: BTreeSet<NodeId> = std::mem::take(&mut self.nodes.with_new_orders);
        ids.into_iter().map(|id| self.nodes[id].name.clone()).collect()
    }

    pub(crate) fn stat(&self, caller: &Identity, path: &DfsPath) -> Result<FileStatus> {
        Ok(self.state.status(self.state.find(&Actor::of(caller)?, path)?))
    }

    pub fn list(&self, caller: &Identity, path: &DfsPath, after: &str) -> Result<Listing> {
        self.state.list(&Actor::of(caller)?, path, after)
    }

    pub(crate) fn summarize(&self, caller: &Identity, path: &DfsPath) -> Result<Summary> {
        self.state.summarize(&Actor::of(caller)?, path)
    }

    pub(crate) fn check_access(
        &self,
        caller: &Identity,
        path: &DfsPath,
        access: u16,
    ) -> Result<()> {
        let actor = Actor::of(caller)?;
        self.state.require(&actor, self.state.find(&actor, path)?, access)
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }
}
