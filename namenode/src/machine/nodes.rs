//! What this NameNode has heard from each DataNode.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::time::Duration;

use minihdfs_proto::admin::Service;
use minihdfs_proto::heartbeat::{History, Order, Register};
use minihdfs_proto::namenode::NodeAddress;
use minihdfs_proto::{BlockId, Error, Name, Outbox, Result, Session, Tick};

use crate::Settings;
use crate::state::NodeId;

#[derive(Default)]
pub struct Nodes {
    nodes: Vec<Node>,
    /// A name that has been used again leads to its latest node.
    by_name: BTreeMap<Name, NodeId>,
    /// The nodes that got orders since the server last looked.
    pub with_new_orders: BTreeSet<NodeId>,
}

pub struct Node {
    pub name: Name,
    /// As journaled, except that a maintenance that has run out counts as `Active`.
    pub service: Service,
    pub presence: Presence,
    pub last_heard: Tick,
    /// It has said that it is restarting, and counts as only briefly silent until then.
    pub excused_until: Tick,
    pub link: Option<Link>,
    /// A history of this node's that an administrator has agreed to overrule.
    pub overruled: Option<History>,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    Live,
    /// Briefly silent, or yet to finish its block report.
    Silent,
    /// Silent for so long that blocks with one copy left are repaired.
    Overdue,
    /// Silent for so long that all its blocks are repaired.
    Dead,
}

/// One registration.
pub struct Link {
    /// `None` once it has ended. What the node said of itself is still shown to operators.
    pub session: Option<Session>,
    pub registration: Register,
    pub outbox: Outbox<Order>,
    pub has_reported: bool,
    /// The block map credits it with replicas from before, which its report may not confirm.
    pub had_replicas: bool,
    /// It remembers a history that this journal does not continue.
    pub doubts: bool,
    /// It follows this leader, and has reported all deletions that earlier ones ordered.
    pub obeys: bool,
    pub foreign_replicas: u64,
    /// Another process that claimed this node's name while it was live.
    pub rival: Option<(std::net::SocketAddr, Tick)>,
}

impl Link {
    pub fn new(session: Session, registration: Register, had_replicas: bool) -> Self {
        Self {
            session: Some(session),
            registration,
            outbox: Outbox::default(),
            has_reported: false,
            had_replicas,
            doubts: false,
            obeys: false,
            foreign_replicas: 0,
            rival: None,
        }
    }

    pub fn end(&mut self) {
        self.session = None;
        (self.has_reported, self.obeys) = (false, false);
        self.outbox = Outbox::default();
    }
}

impl Node {
    pub fn is_live(&self) -> bool {
        self.presence == Presence::Live
    }

    pub fn obeys(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.obeys)
    }

    /// Whether it may be given a new replica of `size` bytes.
    pub fn accepts(&self, size: u64) -> bool {
        let has_room = |link: &Link| {
            link.registration.load.disks.iter().any(|disk| disk.available >= size.max(1))
        };
        self.is_live()
            && self.service == Service::Active
            && self.link.as_ref().is_some_and(has_room)
    }

    pub fn rack(&self) -> &str {
        self.link.as_ref().map_or("", |link| &link.registration.rack)
    }

    pub fn machine(&self) -> &str {
        self.link.as_ref().map_or("", |link| &link.registration.machine)
    }

    pub fn available(&self) -> u64 {
        let disks = self.link.iter().flat_map(|link| &link.registration.load.disks);
        disks.fold(0, |sum, disk| sum.saturating_add(disk.available))
    }

    pub fn capacity(&self) -> u64 {
        let disks = self.link.iter().flat_map(|link| &link.registration.load.disks);
        disks.fold(0, |sum, disk| sum.saturating_add(disk.capacity))
    }

    pub fn streams(&self) -> u32 {
        self.link.as_ref().map_or(0, |link| link.registration.load.streams)
    }

    pub fn session(&self) -> Option<Session> {
        self.link.as_ref()?.session
    }

    /// Blocks are spread over a node's data endpoints by their ids.
    pub fn address(&self, block: BlockId) -> Option<NodeAddress> {
        let Register { addresses, local_socket, rack, .. } = &self.link.as_ref()?.registration;
        let address = addresses[block.0.checked_rem(addresses.len() as u64)? as usize];
        Some(NodeAddress {
            name: self.name.clone(),
            rack: rack.clone(),
            address,
            local_socket: *local_socket,
        })
    }

    pub fn judge_presence(&mut self, now: Tick, settings: &Settings) {
        let silence = now.since(self.last_heard);
        self.presence = if self.service != Service::Removed && now < self.excused_until {
            Presence::Silent
        } else if self.service == Service::Removed || silence >= settings.repair_after.0 {
            Presence::Dead
        } else if silence >= settings.urgent_repair_after.0.max(settings.silent_after.0) {
            Presence::Overdue
        } else if silence >= settings.silent_after.0
            || !self.link.as_ref().is_some_and(|link| link.has_reported)
        {
            Presence::Silent
        } else {
            Presence::Live
        };
    }
}

impl Nodes {
    /// Follows the journaled list, which only grows.
    pub fn mirror(&mut self, journaled: &[(Name, Service)], now: Tick) {
        for (name, service) in &journaled[self.nodes.len()..] {
            self.by_name.insert(name.clone(), NodeId(self.nodes.len() as u16));
            self.nodes.push(Node {
                name: name.clone(),
                service: *service,
                presence: Presence::Silent,
                last_heard: now,
                excused_until: Tick(0),
                link: None,
                overruled: None,
            });
        }
    }

    /// Removed ones too.
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// The nodes that are part of the cluster, heard from or not.
    pub fn members(&self) -> impl Iterator<Item = (NodeId, &Node)> + Clone {
        (0..).map(NodeId).zip(&self.nodes).filter(|(_, node)| node.service != Service::Removed)
    }

    pub fn count_active(&self) -> usize {
        self.nodes.iter().filter(|node| node.service == Service::Active).count()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        self.nodes.iter_mut()
    }

    pub fn named(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied().filter(|&id| self[id].service != Service::Removed)
    }

    pub fn find(&mut self, name: &str, session: Session) -> Result<(NodeId, &mut Link)> {
        let id = self.named(name).ok_or(Error::Unregistered)?;
        let link = self[id].link.as_mut().filter(|link| link.session == Some(session));
        Ok((id, link.ok_or(Error::Unregistered)?))
    }

    /// Finds a caller by its session, and notes that it was heard.
    pub fn hear(&mut self, name: &str, session: Session, now: Tick) -> Result<(NodeId, &mut Link)> {
        let (id, _) = self.find(name, session)?;
        self[id].last_heard = now;
        self.find(name, session)
    }

    /// The addresses of those of `ids` that are live.
    pub fn addresses(
        &self,
        block: BlockId,
        ids: impl IntoIterator<Item = NodeId>,
    ) -> Vec<NodeAddress> {
        let live = ids.into_iter().map(|id| &self[id]).filter(|node| node.is_live());
        live.filter_map(|node| node.address(block)).collect()
    }

    /// An order for a node that is not registered is dropped: its next report shows what is due.
    pub fn order(&mut self, id: NodeId, order: Order) {
        if let Some(link) = self[id].link.as_mut().filter(|link| link.session.is_some()) {
            link.outbox.push(order);
            self.with_new_orders.insert(id);
        }
    }

    /// Counts no node as silent for longer than `longest`.
    pub fn cap_silence(&mut self, longest: Duration, now: Tick) {
        for node in &mut self.nodes {
            node.last_heard = node.last_heard.max(now.before(longest));
        }
    }

    /// Leaves out of every node's silence a time in which this process was not listening.
    pub fn forgive(&mut self, pause: Duration, now: Tick) {
        for node in &mut self.nodes {
            node.last_heard = now.min(node.last_heard + pause);
        }
    }
}

impl Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[usize::from(id.0)]
    }
}

impl IndexMut<NodeId> for Nodes {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[usize::from(id.0)]
    }
}
