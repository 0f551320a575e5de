//! Taking in what DataNodes say.

use minihdfs_proto::heartbeat::{
    BlockReport, Heartbeat, Order, Orders, Register, Registered, Replica, ReplicaEvent,
    ReplicaEvents,
};
use minihdfs_proto::{BlockId, Error, Name, Result, Session, Tick};
use rand::RngExt;

use super::NameNode;
use super::leadership::Stance;
use super::nodes::Link;
use crate::state::{Entry, NodeId, Op};

/// How many nodes keep a copy of each checkpoint.
const CHECKPOINT_COPIES: usize = 3;

impl NameNode {
    /// The entry to journal before a node that is new to the cluster can register.
    pub fn enrolment(&self, name: &Name) -> Option<Entry> {
        self.state.node_id(name).is_none().then(|| self.enrol(name))
    }

    pub(crate) fn enrol(&self, name: &Name) -> Entry {
        self.entry(Op::AddNode(name.clone()))
    }

    pub fn register(&mut self, name: &str, registration: Register) -> Result<Registered> {
        let id = self.state.node_id(name).ok_or(Error::Unregistered)?;
        let token_key = self.state.founding()?.token_key;
        let &address =
            registration.addresses.first().ok_or(Error::Malformed("no address".to_owned()))?;
        let node = &mut self.nodes[id];
        if let Some(link) = &mut node.link
            && self.now.since(node.last_heard) < self.settings.silent_after.0
            && link.registration.process != registration.process
            && !link.registration.shares_a_disk_with(&registration)
        {
            link.rival = Some((address, self.now));
            return Err(Error::NotReady(format!("another process is live under the name {name}")));
        }
        let session = Session(self.rng.random());
        (node.last_heard, node.excused_until) = (self.now, Tick(0));
        node.link = Some(Link::new(session, registration, self.blocks.holding(id).replicas > 0));
        match &mut self.stance {
            Stance::Leading { .. } => self.check_history(id),
            Stance::Following(notes) => {
                notes.garbage.0.retain(|&(_, node)| node != id);
                notes.early.retain(|&(_, node), _| node != id);
            }
        }
        self.blocks.node_registered(id);
        self.repair.node_registered(id);
        self.judge_nodes();
        let revocations = self.state.tables.accounts.revocations.clone();
        Ok(Registered { session, token_key, now: self.now, revocations })
    }

    /// Only a leader can tell: a follower's journal may simply not have got that far yet.
    pub(super) fn check_history(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        let Some(link) = &mut node.link else { return };
        let history = link.registration.history.filter(|&history| Some(history) != node.overruled);
        link.doubts = history.is_some_and(|history| !self.state.continues(history));
        if link.doubts {
            tracing::error!("{}", super::cluster_report::doubt(&node.name));
            self.is_in_doubt = true;
        }
    }

    pub fn heartbeat(&mut self, name: &str, heartbeat: &Heartbeat) -> Result<Option<Orders>> {
        let (_, link) = self.nodes.hear(name, heartbeat.session, self.now)?;
        let usable = |link: &Link| {
            link.registration.load.disks.iter().filter(|disk| disk.available > 0).count()
        };
        let usable_before = usable(link);
        link.registration.load = heartbeat.load.clone();
        link.registration.history = heartbeat.history;
        if usable(link) > usable_before {
            self.repair.rescan();
        }
        self.orders(name, heartbeat)
    }

    /// The orders that are due for a heartbeat that has been waiting.
    pub(crate) fn orders(&mut self, name: &str, heartbeat: &Heartbeat) -> Result<Option<Orders>> {
        let term = self.term();
        let (_, link) = self.nodes.find(name, heartbeat.session)?;
        let Some(term) = term else { return Ok(None) };
        let revocations = &self.state.tables.accounts.revocations;
        Ok(Some(Orders {
            term,
            members: Vec::new(),
            token_key: self.state.founding()?.token_key,
            is_other_history: link
                .registration
                .history
                .is_some_and(|known| !self.state.continues(known)),
            now: self.now,
            history: self.state.history().filter(|_| !link.doubts),
            revocations: (revocations.version() != heartbeat.revocations_version)
                .then(|| revocations.clone()),
            orders: link.outbox.after(heartbeat.received),
        }))
    }

    pub fn block_report(&mut self, name: &str, report: BlockReport) -> Result<()> {
        let BlockReport { session, from, through, replicas } = report;
        if from > through {
            return Err(Error::Malformed("a block report runs backwards".to_owned()));
        }
        let (id, link) = self.nodes.hear(name, session, self.now)?;
        link.has_reported = through == BlockId(u64::MAX);
        if link.had_replicas {
            let is_lost = |&(block, sealed): &(BlockId, _)| {
                self.blocks.holders_of(block, sealed).contains(&id)
                    && replicas.binary_search_by_key(&block, |replica| replica.block).is_err()
            };
            let lost: Vec<_> = self.blocks.range(from..=through).filter(is_lost).collect();
            lost.into_iter().for_each(|(block, _)| self.blocks.forget(block, id));
        }
        replicas.into_iter().for_each(|replica| self.note_replica(id, replica));
        self.judge_nodes();
        Ok(())
    }

    pub fn replica_events(&mut self, name: &str, report: ReplicaEvents) -> Result<()> {
        let (node, _) = self.nodes.hear(name, report.session, self.now)?;
        for event in report.events {
            match event {
                ReplicaEvent::Holds(replica) => {
                    self.note_replica(node, replica);
                    self.copy_arrived(replica, node);
                    self.examine(replica.block);
                }
                ReplicaEvent::Gone(block) => {
                    self.blocks.forget(block, node);
                    self.repair.deleting.0.remove(&(block, node));
                    if let Stance::Following(notes) = &mut self.stance {
                        notes.garbage.0.remove(&(block, node));
                        notes.early.remove(&(block, node));
                    }
                    self.examine(block);
                }
                ReplicaEvent::Leaving => {
                    self.nodes[node].excused_until = self.now + self.settings.restart_grace.0;
                    self.judge_nodes();
                }
                ReplicaEvent::CopyFailed(block) if self.term().is_some() => {
                    self.copy_failed(block, node)
                }
                ReplicaEvent::Obeys { session, term }
                    if session == report.session && Some(term) == self.term() =>
                {
                    self.nodes.find(name, session)?.1.obeys = true;
                    self.repair.rescan();
                }
                ReplicaEvent::CopyFailed(_) | ReplicaEvent::Obeys { .. } => {}
            }
        }
        self.start_copies();
        Ok(())
    }

    pub(super) fn note_replica(&mut self, node: NodeId, replica: Replica) {
        if self.repair.deleting.0.contains(&(replica.block, node))
            || self.blocks.record(node, replica)
        {
            return;
        }
        if self.state.tables.epochs.has_issued(replica.block) {
            self.order_deletion(replica.block, node);
        } else if let Stance::Following(notes) = &mut self.stance {
            notes.early.insert((replica.block, node), replica);
        } else if let Some(link) = &mut self.nodes[node].link {
            link.foreign_replicas += 1;
        }
    }

    /// Overrules the nodes that remember another history, and lets deletions go on.
    pub(crate) fn confirm_history(&mut self) {
        self.is_in_doubt = false;
        for node in self.nodes.iter_mut() {
            let Some(link) = &mut node.link else { continue };
            if std::mem::take(&mut link.doubts) {
                node.overruled = link.registration.history;
            }
            // Fresh block reports bring up the deletions that were withheld.
            link.end();
        }
    }

    /// Has a few nodes fetch the checkpoint that was just written.
    pub(crate) fn spread_checkpoint(&mut self) {
        // In doubt, the copies that the nodes have may be the better ones.
        if self.term().is_some() && !self.is_in_doubt {
            let live = self.nodes.members().filter(|(_, node)| node.accepts(0));
            for id in live.map(|(id, _)| id).take(CHECKPOINT_COPIES).collect::<Vec<_>>() {
                self.nodes.order(id, Order::KeepCheckpoint);
            }
        }
    }
}
