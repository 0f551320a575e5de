//! Three of the NameNode that ships, against hundreds of simulated DataNodes that crash, lose their disks,
//! rot and report late, while they restart, lag and take over from each other.
//!
//! Faults never take a block's last good replica. So if one is ever without any, the NameNode
//! deleted too much or sealed too long. Set `SEED` to replay or to try other seeds.
#![cfg(test)]

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use minihdfs_namenode::{Entry, Image, NameNode, Settings};
use minihdfs_proto::admin::Fsck;
use minihdfs_proto::heartbeat::*;
use minihdfs_proto::namenode::*;
use minihdfs_proto::security::{Identity, Role};
use minihdfs_proto::{BlockId, ClientId, DfsPath, Name, Result, Session, Tick, Timestamp};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};

const STEP: Duration = Duration::from_millis(500);
const BLOCK_SIZE: u64 = 1000;
const NAMENODES: usize = 3;

#[derive(Default)]
struct Node {
    name: Name,
    down_until: Tick,
    restarts: u32,
    links: [Option<Link>; NAMENODES],
    history: Option<History>,
    replicas: BTreeMap<BlockId, Replica>,
    /// It waits for a while, and outlasts the leader that it came from.
    work: VecDeque<Work>,
}

struct Link {
    session: Session,
    received: u64,
    term: Option<u64>,
    events: Vec<ReplicaEvent>,
}

enum Work {
    Obey(Order),
    Announce(ReplicaEvent),
}

impl Node {
    fn announce(&mut self, event: ReplicaEvent) {
        self.links.iter_mut().flatten().for_each(|link| link.events.push(event));
    }

    fn hold(&mut self, block: BlockId, length: u64, condition: Condition) {
        let replica = Replica { block, length, condition };
        self.replicas.insert(block, replica);
        self.announce(ReplicaEvent::Holds(replica));
    }

    fn has_good(&self, block: BlockId, length: u64) -> bool {
        self.replicas.get(&block).is_some_and(|replica| {
            replica.condition != Condition::Damaged && replica.length >= length
        })
    }
}

struct Simulation {
    rng: StdRng,
    now: Tick,
    /// Each with how many entries of the log it has applied.
    namenodes: [(NameNode, usize); NAMENODES],
    leader: usize,
    checkpoint: (Image, usize),
    log: Vec<Entry>,
    changes: u64,
    nodes: Vec<Node>,
    /// What has been acknowledged: each file's one block, its length and its replication.
    files: BTreeMap<DfsPath, (BlockId, u64, u8)>,
    /// For each block, the nodes that have ever had it.
    seen_on: BTreeMap<BlockId, Vec<usize>>,
}

fn admin() -> Identity {
    Identity::new("admin", Role::Admin)
}

impl Simulation {
    fn new(seed: u64, nodes: usize) -> Self {
        let mut simulation = Self {
            rng: StdRng::seed_from_u64(seed),
            now: Tick(0),
            namenodes: [1, 2, 3].map(|seed| {
                (NameNode::new(Image::default(), Settings::default(), [seed; 32], Tick(0)), 0)
            }),
            leader: 0,
            checkpoint: (Image::default(), 0),
            log: Vec::new(),
            changes: 0,
            nodes: (0..nodes)
                .map(|number| Node { name: format!("dn{number}").into(), ..Node::default() })
                .collect(),
            files: BTreeMap::new(),
            seen_on: BTreeMap::new(),
        };
        simulation.elect(0);
        simulation
    }

    fn namenode(&mut self) -> &mut NameNode {
        &mut self.namenodes[self.leader].0
    }

    fn restart_namenode(&mut self, which: usize) {
        let (before, (image, applied)) = (self.namenode().image(), self.checkpoint.clone());
        let namenode = NameNode::new(image, Settings::default(), self.rng.random(), self.now);
        self.namenodes[which] = (namenode, applied);
        self.catch_up(which);
        assert!(self.namenodes[which].0.image() == before, "replaying the log gave another state");
        if which == self.leader {
            let heir = self.rng.random_range(0..NAMENODES);
            self.elect(heir);
        }
    }

    fn elect(&mut self, which: usize) {
        if self.namenode().term().is_some() {
            self.namenode().step_down();
        }
        self.leader = which;
        self.catch_up(which);
        let first = self.namenode().begin_term();
        self.commit(first).unwrap();
        self.namenode().take_lead().unwrap();
    }

    fn catch_up(&mut self, which: usize) {
        let (namenode, applied) = &mut self.namenodes[which];
        self.log[*applied..].iter().for_each(|entry| drop(namenode.apply(entry.clone())));
        *applied = self.log.len();
    }

    fn commit(&mut self, entry: Entry) -> Result<Option<Lease>> {
        self.log.push(entry.clone());
        self.namenodes[self.leader].1 += 1;
        self.namenode().apply(entry)
    }

    fn change(&mut self, edit: Edit) -> Result<Option<Lease>> {
        self.changes += 1;
        let stamp =
            Stamp { client: ClientId(1), number: self.changes, oldest_pending: self.changes };
        let entry = self.namenode().plan(&admin(), Change { stamp, edit })?;
        self.commit(entry)
    }

    fn is_up(&self, node: usize) -> bool {
        self.nodes[node].down_until <= self.now
    }

    fn good_copies(&self, block: BlockId, length: u64) -> usize {
        self.seen_on[&block]
            .iter()
            .filter(|&&node| self.nodes[node].has_good(block, length))
            .count()
    }

    fn store(&mut self, node: usize, block: BlockId, length: u64) {
        self.nodes[node].hold(block, length, Condition::Whole);
        let seen = self.seen_on.entry(block).or_default();
        seen.extend((!seen.contains(&node)).then_some(node));
    }

    fn step(&mut self) {
        self.now = self.now + STEP;
        for which in 0..NAMENODES {
            self.namenodes[which].0.set_time(self.now, Timestamp(self.now.0 as i64));
            if self.rng.random_bool(0.3) {
                self.catch_up(which);
            }
        }
        for node in 0..self.nodes.len() {
            if !self.is_up(node) {
                continue;
            }
            for which in 0..NAMENODES {
                if self.talk(node, which).is_err() {
                    self.nodes[node].links[which] = None;
                }
            }
            while self.rng.random_bool(0.7) && self.obey(node) {}
        }
        for which in 0..NAMENODES {
            for entry in self.namenodes[which].0.tick() {
                assert_eq!(which, self.leader);
                let _ = self.commit(entry);
            }
        }
        for (path, &(block, length, _)) in &self.files {
            assert!(self.good_copies(block, length) > 0, "{path} is lost at {:?}", self.now);
        }
    }

    fn talk(&mut self, index: usize, which: usize) -> Result<()> {
        let disk = DiskUsage {
            folder: "disk".to_owned(),
            capacity: 1 << 40,
            used: 0,
            available: 1 << 39,
            failure: None,
        };
        let (name, load) =
            (self.nodes[index].name.clone(), Load { disks: vec![disk], ..Load::default() });
        let (node, namenode) = (&mut self.nodes[index], &mut self.namenodes[which].0);
        let Some(link) = &mut node.links[which] else { return self.register(index, which, load) };
        let &mut Link { session, received, term, .. } = link;
        if !link.events.is_empty() && self.rng.random_bool(0.7) {
            let events = std::mem::take(&mut link.events);
            namenode.replica_events(&name, ReplicaEvents { session, events })?;
        }
        let heartbeat = Heartbeat {
            session,
            received,
            term,
            history: node.history,
            members: Vec::new(),
            revocations_version: 0,
            load,
        };
        let reply = namenode.heartbeat(&name, &heartbeat)?;
        if let Some(Orders { term, history, orders, .. }) =
            reply.filter(|_| self.rng.random_bool(0.9))
        {
            if link.term.replace(term) != Some(term) {
                node.work.push_back(Work::Announce(ReplicaEvent::Obeys { session, term }));
            }
            node.history = history.or(node.history);
            link.received += orders.len() as u64;
            node.work.extend(orders.into_iter().map(Work::Obey));
        }
        Ok(())
    }

    fn register(&mut self, index: usize, which: usize, load: Load) -> Result<()> {
        let name = self.nodes[index].name.clone();
        if let Some(entry) = self.namenode().enrolment(&name) {
            self.commit(entry)?;
        }
        let node = &mut self.nodes[index];
        let registration = Register {
            addresses: vec![([127, 0, 0, 1], index as u16).into()],
            local_socket: None,
            software: minihdfs_proto::software::Software::this(),
            rack: format!("rack{}", index % 5).into(),
            machine: name.clone(),
            gateway: None,
            process: Process { pid: 1, nonce: node.restarts },
            history: node.history,
            load,
        };
        let namenode = &mut self.namenodes[which].0;
        let session = namenode.register(&name, registration)?.session;
        node.links[which] = Some(Link { session, received: 0, term: None, events: Vec::new() });
        let replicas = node.replicas.values().copied().collect();
        namenode.block_report(
            &name,
            BlockReport { session, from: BlockId(0), through: BlockId(u64::MAX), replicas },
        )
    }

    /// Carries out the node's next order, if it has one.
    fn obey(&mut self, index: usize) -> bool {
        let node = &mut self.nodes[index];
        let order = match node.work.pop_front() {
            None => return false,
            Some(Work::Announce(event)) => {
                node.announce(event);
                return true;
            }
            Some(Work::Obey(order)) => order,
        };
        match order {
            Order::Delete(block) => {
                node.replicas.remove(&block);
                node.announce(ReplicaEvent::Gone(block));
            }
            Order::Fence(block) => match node.replicas.get(&block) {
                Some(&replica) => node.announce(ReplicaEvent::Holds(replica)),
                None => node.hold(block, 0, Condition::Salvaged),
            },
            Order::Copy { token, length, sources } => {
                let mut sources = sources.iter().map(|source| usize::from(source.address.port()));
                if sources.any(|source| {
                    self.is_up(source) && self.nodes[source].has_good(token.block, length)
                }) {
                    self.store(index, token.block, length);
                } else {
                    self.nodes[index].announce(ReplicaEvent::CopyFailed(token.block));
                }
            }
            Order::Verify(_) | Order::KeepCheckpoint => {}
        }
        true
    }

    /// Writes a file of one block. Some writers sync, send more to part of the pipeline, and die.
    fn write(&mut self) -> Result<()> {
        let path: DfsPath = format!("/f{}", self.changes).parse()?;
        let (replication, dies) = (self.rng.random_range(2..=4), self.rng.random_bool(0.2));
        let options = CreateOptions {
            block_size: BLOCK_SIZE,
            replication,
            atomic: !dies,
            ..CreateOptions::default()
        };
        let lease = self
            .change(Edit::Create {
                path: path.clone(),
                options,
                hints: PlacementHints::default(),
                lease: None,
            })?
            .unwrap();
        let Some(block) = self.namenode().opened(lease)?.block else { return Ok(()) };
        let (id, length) = (block.token.block, self.rng.random_range(1..BLOCK_SIZE / 2));
        for (place, node) in
            block.pipeline.iter().map(|node| usize::from(node.address.port())).enumerate()
        {
            if !self.is_up(node) {
                return Ok(());
            }
            self.store(node, id, if dies { length + 100 / (1 + place as u64) } else { length });
        }
        self.change(if dies {
            Edit::Sync { lease, written: length }
        } else {
            Edit::Complete { lease, written: length, modified: None }
        })?;
        self.files.insert(path, (id, length, replication));
        Ok(())
    }

    fn use_files(&mut self) {
        let _ = self.write();
        let Some(path) = self.files.keys().choose(&mut self.rng).cloned() else { return };
        if self.rng.random_bool(0.5) {
            let replication = self.rng.random_range(2..=5);
            self.change(Edit::Set {
                path: path.clone(),
                attribute: Attribute::Replication(replication),
            })
            .unwrap();
            self.files.entry(path).and_modify(|file| file.2 = replication);
        } else if self.files.len() > 150 {
            self.files.remove(&path);
            self.change(Edit::Delete { path, recursive: false }).unwrap();
        }
    }

    /// Whether each block of `node` would keep a replica of no less length, which is not about to be
    /// deleted on the strength of this one.
    fn can_spare(&self, node: usize) -> bool {
        self.files.values().filter(|(block, ..)| self.nodes[node].replicas.contains_key(block)).all(
            |&(block, ..)| {
                let length = self.nodes[node].replicas[&block].length;
                self.good_copies(block, length) > 2
                    && self.seen_on[&block]
                        .iter()
                        .all(|&other| self.is_up(other) && self.nodes[other].work.is_empty())
            },
        )
    }

    fn inject_fault(&mut self) {
        let index = self.rng.random_range(0..self.nodes.len());
        let (can_spare, outage) =
            (self.can_spare(index), *[1, 4, 10, 100].choose(&mut self.rng).unwrap());
        let node = &mut self.nodes[index];
        match self.rng.random_range(0..100) {
            0 | 70 => self.restart_namenode(index % NAMENODES),
            71..74 => self.elect(index % NAMENODES),
            1..3 => self.checkpoint = (self.namenode().image(), self.log.len()),
            3..20 => node.down_until = self.now + Duration::from_secs(outage),
            fault @ 20..50 => {
                (node.links, node.restarts, node.down_until) =
                    (Default::default(), node.restarts + 1, self.now + Duration::from_secs(outage));
                node.work.clear();
                node.replicas.retain(|_, _| fault >= 30 || !can_spare);
                let whole = node
                    .replicas
                    .values_mut()
                    .filter(|replica| replica.condition == Condition::Whole);
                whole.for_each(|replica| replica.condition = Condition::Salvaged);
            }
            50..70 if can_spare => {
                if let Some(replica) = node.replicas.values().copied().choose(&mut self.rng) {
                    node.hold(replica.block, replica.length, Condition::Damaged);
                }
            }
            _ => {}
        }
    }

    /// Every file is closed at no less than was acknowledged, and the nodes hold just what is wanted.
    fn assert_converged(&mut self) {
        let fsck = self
            .namenode()
            .fsck(&admin(), &Fsck { path: DfsPath::root(), after: Vec::new() })
            .unwrap();
        assert!(fsck.ailing.is_empty(), "{:?}", fsck.ailing);
        let mut wanted = 0;
        for status in self.namenode().list(&admin(), &DfsPath::root(), "").unwrap().entries {
            let path = DfsPath::root().join(&status.name).unwrap();
            assert!(!status.is_open, "{path}");
            wanted += if status.length > 0 { usize::from(status.replication) } else { 0 };
            if let Some((block, length, replication)) = self.files.remove(&path) {
                assert!(status.length >= length, "{path}");
                assert_eq!(
                    self.good_copies(block, status.length),
                    usize::from(replication),
                    "{path}"
                );
            }
        }
        assert!(self.files.is_empty());
        assert_eq!(self.nodes.iter().map(|node| node.replicas.len()).sum::<usize>(), wanted);
    }
}

fn run(seed: u64, nodes: usize, steps: usize) -> Image {
    eprintln!("replay with SEED={seed}");
    let mut simulation = Simulation::new(seed, nodes);
    for _ in 0..steps {
        simulation.step();
        simulation.use_files();
        simulation.inject_fault();
    }
    assert!(simulation.files.len() > 100, "too few writes got through for the run to mean much");
    (0..500).for_each(|_| simulation.step());
    simulation.assert_converged();
    simulation.namenode().image()
}

fn seed() -> u64 {
    std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"))
}

#[test]
fn hundreds_of_nodes_lose_nothing_and_converge() {
    run(seed(), 200, 1000);
}

#[test]
fn a_small_cluster_where_faults_overlap_loses_nothing_and_converges() {
    run(seed(), 30, 3000);
}

#[test]
fn a_new_leader_knows_where_the_blocks_are_and_orders_no_repair() {
    let mut simulation = Simulation::new(seed(), 30);
    for step in 0..60 {
        simulation.step();
        if (5..40).contains(&step) {
            simulation.use_files();
        }
    }
    (0..300).for_each(|_| simulation.step());
    let held = |simulation: &Simulation| -> Vec<_> {
        simulation.nodes.iter().map(|node| node.replicas.clone()).collect()
    };
    let before = held(&simulation);
    simulation.elect(1);
    let everything = Fsck { path: DfsPath::root(), after: Vec::new() };
    let fsck = simulation.namenode().fsck(&admin(), &everything).unwrap();
    assert!(fsck.ailing.is_empty() && fsck.health.blocks > 20, "{fsck:?}");
    for _ in 0..100 {
        simulation.step();
        assert_eq!(held(&simulation), before);
    }
}

#[test]
fn a_seed_replays_exactly() {
    assert!(run(seed(), 30, 400) == run(seed(), 30, 400));
}
