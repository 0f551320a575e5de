//! The NameNode that ships, against hundreds of simulated DataNodes that crash, lose their disks,
//! rot and report late, while it restarts itself now and then.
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

#[derive(Default)]
struct Node {
    name: Name,
    down_until: Tick,
    restarts: u32,
    session: Option<Session>,
    received: u64,
    history: Option<History>,
    replicas: BTreeMap<BlockId, Replica>,
    /// Both wait for a while, as messages do.
    orders: VecDeque<Order>,
    events: Vec<ReplicaEvent>,
}

impl Node {
    fn hold(&mut self, block: BlockId, length: u64, condition: Condition) {
        let replica = Replica { block, length, condition };
        self.replicas.insert(block, replica);
        self.events.push(ReplicaEvent::Holds(replica));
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
    namenode: NameNode,
    checkpoint: Image,
    log: Vec<Entry>,
    term: u64,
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
            namenode: NameNode::new(Image::default(), Settings::default(), [0; 32], Tick(0)),
            checkpoint: Image::default(),
            log: Vec::new(),
            term: 0,
            changes: 0,
            nodes: (0..nodes)
                .map(|number| Node { name: format!("dn{number}").into(), ..Node::default() })
                .collect(),
            files: BTreeMap::new(),
            seen_on: BTreeMap::new(),
        };
        simulation.restart_namenode();
        simulation
    }

    fn restart_namenode(&mut self) {
        let before = self.namenode.image();
        self.namenode = NameNode::new(
            self.checkpoint.clone(),
            Settings::default(),
            self.rng.random(),
            self.now,
        );
        self.log.iter().for_each(|entry| drop(self.namenode.apply(entry.clone())));
        assert!(self.namenode.image() == before, "replaying the log gave another state");
        self.term += 1;
        let first = self.namenode.begin_term(self.term);
        self.commit(first).unwrap();
    }

    fn commit(&mut self, entry: Entry) -> Result<Option<Lease>> {
        self.log.push(entry.clone());
        self.namenode.apply(entry)
    }

    fn change(&mut self, edit: Edit) -> Result<Option<Lease>> {
        self.changes += 1;
        let stamp =
            Stamp { client: ClientId(1), number: self.changes, oldest_pending: self.changes };
        let entry = self.namenode.plan(&admin(), Change { stamp, edit })?;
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
        self.namenode.set_time(self.now, Timestamp(self.now.0 as i64));
        for node in 0..self.nodes.len() {
            if self.is_up(node) && self.run_node(node).is_err() {
                // As a real node does, it finishes the deletions that it has been told of.
                while self.obey(node) {}
                self.nodes[node].session = None;
            }
        }
        for entry in self.namenode.tick() {
            let _ = self.commit(entry);
        }
        for (path, &(block, length, _)) in &self.files {
            assert!(self.good_copies(block, length) > 0, "{path} is lost at {:?}", self.now);
        }
    }

    fn run_node(&mut self, index: usize) -> Result<()> {
        let disk = DiskUsage {
            folder: "disk".to_owned(),
            capacity: 1 << 40,
            used: 0,
            available: 1 << 39,
            failure: None,
        };
        let (name, load) =
            (self.nodes[index].name.clone(), Load { disks: vec![disk], ..Load::default() });
        let Some(session) = self.nodes[index].session else { return self.register(index, load) };
        let node = &mut self.nodes[index];
        if !node.events.is_empty() && self.rng.random_bool(0.7) {
            self.namenode.replica_events(
                &name,
                ReplicaEvents { session, events: std::mem::take(&mut node.events) },
            )?;
        }
        let reply = self.namenode.heartbeat(
            &name,
            &Heartbeat { session, received: node.received, revocations_version: 0, load },
        )?;
        if self.rng.random_bool(0.9) {
            node.history = reply.history.or(node.history);
            node.received += reply.orders.len() as u64;
            node.orders.extend(reply.orders);
        }
        while self.rng.random_bool(0.8) && self.obey(index) {}
        Ok(())
    }

    fn register(&mut self, index: usize, load: Load) -> Result<()> {
        let name = self.nodes[index].name.clone();
        if let Some(entry) = self.namenode.enrolment(&name) {
            self.commit(entry)?;
        }
        let node = &mut self.nodes[index];
        let registration = Register {
            addresses: vec![([127, 0, 0, 1], index as u16).into()],
            local_socket: None,
            rack: format!("rack{}", index % 5).into(),
            machine: name.clone(),
            process: Process { pid: 1, nonce: node.restarts },
            history: node.history,
            load,
        };
        let session = self.namenode.register(&name, registration)?.session;
        (node.session, node.received, node.events) = (Some(session), 0, Vec::new());
        let replicas = node.replicas.values().copied().collect();
        self.namenode.block_report(
            &name,
            BlockReport { session, from: BlockId(0), through: BlockId(u64::MAX), replicas },
        )
    }

    /// Carries out the node's next order, if it has one.
    fn obey(&mut self, index: usize) -> bool {
        let node = &mut self.nodes[index];
        match node.orders.pop_front() {
            None => return false,
            Some(Order::Delete(block)) => {
                node.replicas.remove(&block);
                node.events.push(ReplicaEvent::Gone(block));
            }
            Some(Order::Fence(block)) => match node.replicas.get(&block) {
                Some(&replica) => node.events.push(ReplicaEvent::Holds(replica)),
                None => node.hold(block, 0, Condition::Salvaged),
            },
            Some(Order::Copy { token, length, sources }) => {
                let mut sources = sources.iter().map(|source| usize::from(source.address.port()));
                if sources.any(|source| {
                    self.is_up(source) && self.nodes[source].has_good(token.block, length)
                }) {
                    self.store(index, token.block, length);
                } else {
                    self.nodes[index].events.push(ReplicaEvent::CopyFailed(token.block));
                }
            }
            Some(Order::Verify(_) | Order::KeepCheckpoint) => {}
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
            .change(Edit::Create { path: path.clone(), options, hints: PlacementHints::default() })?
            .unwrap();
        let Some(block) = self.namenode.opened(lease)?.block else { return Ok(()) };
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
                        .all(|&other| self.is_up(other) && self.nodes[other].orders.is_empty())
            },
        )
    }

    fn inject_fault(&mut self) {
        let index = self.rng.random_range(0..self.nodes.len());
        let (can_spare, outage) =
            (self.can_spare(index), *[1, 4, 10, 100].choose(&mut self.rng).unwrap());
        let node = &mut self.nodes[index];
        match self.rng.random_range(0..100) {
            0 => self.restart_namenode(),
            1..3 => (self.checkpoint, self.log) = (self.namenode.image(), Vec::new()),
            3..20 => node.down_until = self.now + Duration::from_secs(outage),
            fault @ 20..50 => {
                (node.session, node.restarts, node.down_until) =
                    (None, node.restarts + 1, self.now + Duration::from_secs(outage));
                node.orders.clear();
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
            .namenode
            .fsck(&admin(), &Fsck { path: DfsPath::root(), after: Vec::new() })
            .unwrap();
        assert!(fsck.ailing.is_empty(), "{:?}", fsck.ailing);
        let mut wanted = 0;
        for status in self.namenode.list(&admin(), &DfsPath::root(), "").unwrap().entries {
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
    simulation.namenode.image()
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
fn a_seed_replays_exactly() {
    assert!(run(seed(), 30, 400) == run(seed(), 30, 400));
}
