//! The scheduler that ships, against simulated nodes that fail, vanish and answer late.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use minihdfs_proto::rpc::{Peer, ServerName};
use minihdfs_proto::security::{Authority, Identity, Role};
use minihdfs_proto::{Name, Session, Tick, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::job::RunningJob;
use super::{Scheduler, Settings};
use crate::Counters;
use crate::input::Split;
use crate::properties::{MAP_ATTEMPTS, REDUCE_ATTEMPTS, Tuning};
use crate::protocol::*;

#[derive(Default)]
struct Node {
    session: Option<Session>,
    received: u64,
    down_until: Tick,
    /// Each attempt with the time at which it can end, and the digests that a reducer has fetched.
    running: BTreeMap<AttemptId, (Tick, BTreeMap<u32, u64>)>,
    outputs: BTreeMap<AttemptId, u64>,
    successes: BTreeMap<AttemptId, Success>,
    unreported: Vec<(AttemptId, AttemptEvent)>,
    /// How many times as long as usual its tasks take.
    slowness: u64,
    fails_all: bool,
}

struct Simulation {
    rng: StdRng,
    now: Tick,
    scheduler: Scheduler,
    nodes: BTreeMap<Name, Node>,
    has_faults: bool,
    slots: u32,
    term: u64,
    /// What a new JobTracker finds: each job with its splits and the term that took it.
    records: BTreeMap<JobId, (JobLaunch, Vec<Vec<Split>>, u64)>,
    /// Of the jobs that are submitted from now on.
    properties: minihdfs_client::Properties,
    /// What each reducer that succeeded had read.
    read_by: BTreeMap<AttemptId, BTreeMap<u32, u64>>,
    ended: BTreeMap<JobId, (JobStatus, Vec<AttemptId>)>,
}

fn name(number: usize) -> Name {
    format!("dn{number}").into()
}

/// A few maps give other records each time.
fn digest_of(map: AttemptId) -> u64 {
    if map.task.index.is_multiple_of(50) { map.number.into() } else { 0 }
}

impl Simulation {
    fn new(seed: u64, nodes: usize, has_faults: bool) -> Self {
        let mut simulation = Self {
            rng: StdRng::seed_from_u64(seed),
            now: Tick(0),
            scheduler: Scheduler::new(Settings::default(), Tick(0)),
            nodes: (0..nodes)
                .map(|number| (name(number), Node { slowness: 1, ..Node::default() }))
                .collect(),
            has_faults,
            slots: 1,
            term: 0,
            records: BTreeMap::new(),
            properties: Default::default(),
            read_by: BTreeMap::new(),
            ended: BTreeMap::new(),
        };
        simulation.step();
        simulation
    }

    /// A map takes as many milliseconds as its split has bytes.
    fn submit(&mut self, number: u32, user: &str, maps: u32, reducers: u32, map_ms: u64) -> JobId {
        let id = JobId { epoch: 1, number };
        let mut properties = self.properties.clone();
        // So that chance alone fails no job.
        [MAP_ATTEMPTS, REDUCE_ATTEMPTS]
            .iter()
            .filter(|_| self.has_faults)
            .for_each(|property| properties.set(property.0[0], 20));
        let spec = JobSpec { properties, maps, reducers, ..JobSpec::default() };
        let credentials =
            Authority::generate().unwrap().issue(&Identity::new(user, Role::User)).unwrap();
        let split = |map: u32| {
            let mut split = Split::of_range("", 0..map_ms);
            split.hosts = vec![name(map as usize % self.nodes.len())];
            vec![split]
        };
        let launch = JobLaunch { id, spec: Arc::new(spec), credentials };
        self.records.insert(id, (launch, (0..maps).map(split).collect(), self.term));
        self.scheduler.submit(self.load(id));
        id
    }

    fn load(&self, id: JobId) -> RunningJob {
        let (launch, maps, _) = self.records[&id].clone();
        let tuning = Tuning::from(&launch.spec.properties).unwrap();
        RunningJob::new(launch, tuning, maps, Timestamp(0), self.now)
    }

    fn fail_over(&mut self) {
        self.term += 1;
        self.scheduler = Scheduler::new(Settings::default(), self.now);
        for (&id, (.., term)) in &self.records {
            let grace = Settings::default().silent_after.0;
            self.scheduler.submit(self.load(id).resumed(self.term - term, Duration::ZERO, grace));
        }
    }

    fn step(&mut self) {
        self.now = self.now + Duration::from_millis(500);
        self.scheduler.set_time(self.now);
        for name in self.nodes.keys().cloned().collect::<Vec<_>>() {
            let mut node = self.nodes.remove(&name).unwrap();
            if self.has_faults && self.rng.random_bool(0.0003) {
                node.down_until = self.now + Duration::from_secs(self.rng.random_range(1..20));
                if self.rng.random_bool(0.5) {
                    node = Node { down_until: node.down_until, slowness: 1, ..Node::default() };
                }
            }
            if node.down_until <= self.now && self.run_node(&name, &mut node).is_err() {
                node.session = None;
            }
            self.nodes.insert(name, node);
        }
        self.scheduler.tick();
        for ending in self.scheduler.take_news().endings {
            let winners =
                ending.winners.into_iter().flatten().map(|(attempt, _)| attempt).collect();
            self.records.remove(&ending.job);
            let status = self.scheduler.finish(ending.job, None).unwrap().status;
            assert!(
                self.ended.insert(ending.job, (status, winners)).is_none(),
                "a job ended twice"
            );
        }
    }

    fn run_node(&mut self, name: &Name, node: &mut Node) -> minihdfs_proto::Result<()> {
        let Some(session) = node.session else {
            let session = Session(self.rng.random());
            (node.session, node.received) = (Some(session), 0);
            let peer = Peer {
                name: ServerName::DataNode(name.clone()),
                address: ([127, 0, 0, 1], 1).into(),
            };
            let about = TrackerInfo {
                peer,
                rack: "rack".into(),
                slots: [self.slots; 2],
                slot_memory: 1 << 30,
                machine_memory: 8 << 30,
                confines_tasks: true,
                platform: platform(),
            };
            let running = node.running.keys().map(|&attempt| (attempt, None));
            let succeeded = node.successes.iter().map(|(&attempt, success)| {
                (attempt, Some((Duration::from_secs(1), success.clone())))
            });
            let age = Duration::from_secs(1);
            let attempts: Vec<_> = succeeded
                .chain(running)
                .map(|(attempt, success)| HeldAttempt { attempt, age, success })
                .collect();
            let jobs = attempts.iter().map(|held| held.attempt.job).collect();
            self.scheduler.register(name, RegisterTracker { about, jobs, attempts }, session);
            return Ok(());
        };
        for order in
            self.scheduler.heartbeat(name, PollOrders { session, received: node.received })?
        {
            node.received += 1;
            match order {
                TrackerOrder::Open(_) => {}
                TrackerOrder::Run(Assignment { attempt, splits, .. }) => {
                    let takes = Duration::from_millis(
                        splits.first().map_or(500, |split| split.length) * node.slowness,
                    );
                    assert!(
                        node.running.insert(attempt, (self.now + takes, BTreeMap::new())).is_none()
                    );
                }
                TrackerOrder::Kill(attempt) => drop(node.running.remove(&attempt)),
                TrackerOrder::Close(job) => {
                    node.running.retain(|attempt, _| attempt.job != job);
                    node.successes.retain(|attempt, _| attempt.job != job);
                }
            }
        }
        for (attempt, (due, mut read)) in std::mem::take(&mut node.running) {
            if due > self.now
                || attempt.task.kind == TaskKind::Reduce && !self.fetch(attempt, node, &mut read)
            {
                node.running.insert(attempt, (due, read));
            } else {
                self.end_attempt(attempt, node, read);
            }
        }
        if !node.unreported.is_empty() && (!self.has_faults || self.rng.random_bool(0.7)) {
            self.scheduler
                .report(name, ReportAttempts { session, events: node.unreported.clone() })?;
            // If the reply is lost, the report is sent again.
            node.unreported.retain(|_| self.has_faults && self.rng.random_bool(0.1));
        }
        Ok(())
    }

    /// Returns whether the reducer has all maps' outputs.
    fn fetch(&mut self, reducer: AttemptId, own: &Node, read: &mut BTreeMap<u32, u64>) -> bool {
        let Some(job) = self.scheduler.job(reducer.job) else { return false };
        let (needed, mut lost) = (job.splits.len(), Vec::new());
        for output in job
            .map_outputs(0)
            .0
            .into_iter()
            .filter(|output| !read.contains_key(&output.attempt.task.index))
            .collect::<Vec<_>>()
        {
            let ServerName::DataNode(source) = &output.peer.name else { unreachable!() };
            let source = self.nodes.get(source).unwrap_or(own);
            match source.outputs.get(&output.attempt).filter(|_| source.down_until <= self.now) {
                Some(&digest) => drop(read.insert(output.attempt.task.index, digest)),
                None => lost.push(output.attempt),
            }
        }
        if !lost.is_empty() {
            self.scheduler.report_lost_outputs(&ReportLostOutputs {
                reducer,
                maps: lost,
                cause: String::new(),
            });
        }
        read.len() == needed
    }

    fn end_attempt(&mut self, attempt: AttemptId, node: &mut Node, read: BTreeMap<u32, u64>) {
        let digest = match attempt.task.kind {
            TaskKind::Map => digest_of(attempt),
            _ => read.clone().into_iter().fold(0, Product::digest_with),
        };
        let mut counters = Counters::default();
        counters.add(&format!("{:?}", attempt.task.kind), 1);
        let fails = node.fails_all || self.has_faults && self.rng.random_bool(0.03);
        let outcome = if fails {
            Err("bad luck".to_owned())
        } else {
            Ok(Success { product: Product { digest, ..Product::default() }, counters })
        };
        node.successes.extend(outcome.clone().ok().map(|success| (attempt, success)));
        node.outputs.insert(attempt, digest);
        self.read_by.insert(attempt, read);
        let events =
            [AttemptEvent::Printed("last words\n".to_owned()), AttemptEvent::Ended(outcome)];
        node.unreported.extend(events.map(|event| (attempt, event)));
    }

    fn run_until_ended(&mut self, job: JobId) -> JobStatus {
        while !self.ended.contains_key(&job) {
            assert!(self.now < Tick(3_600_000), "{job} does not end");
            self.step();
            if self.has_faults && self.rng.random_bool(0.05) {
                self.fail_over();
            }
        }
        self.ended[&job].0.clone()
    }

    fn node(&mut self, number: usize) -> &mut Node {
        self.nodes.get_mut(&name(number)).unwrap()
    }
}

#[test]
fn on_a_thousand_failing_nodes_each_task_is_committed_once() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    eprintln!("replay with SEED={seed}");
    let mut simulation = Simulation::new(seed, 1000, true);
    let shapes = [(2000, 8), (600, 0), (300, 20), (0, 2)];
    let jobs: Vec<_> = (1..)
        .zip(shapes)
        .map(|(number, (maps, reducers))| {
            simulation.submit(number, &format!("user{}", number % 2), maps, reducers, 3000)
        })
        .collect();
    for (job, (maps, reducers)) in jobs.into_iter().zip(shapes) {
        let status = simulation.run_until_ended(job);
        assert_eq!(status.state, JobState::Succeeded, "{:?}", status.failure);
        assert_eq!(
            [status.counters.get("Map"), status.counters.get("Reduce")],
            [maps, reducers].map(i64::from)
        );
        let attempts = simulation.read_by.keys().filter(|attempt| attempt.job == job).count();
        assert!(maps == 0 || attempts > (maps + reducers) as usize, "nothing went wrong");
        let (map_winners, winners) = simulation.ended[&job].1.split_at(maps as usize);
        assert!(map_winners.iter().map(|attempt| attempt.task.index).eq(0..maps));
        assert!(winners.iter().map(|attempt| attempt.task.index).eq(0..reducers));
        let counted = map_winners.iter().map(|&map| (map.task.index, digest_of(map))).collect();
        assert!(
            winners.iter().all(|reducer| simulation.read_by[reducer] == counted),
            "a reducer has read outputs that do not count"
        );
    }
    assert!(simulation.term > 0, "there was no failover");
}

#[test]
fn a_new_jobtracker_runs_no_task_again() {
    let mut simulation = Simulation::new(1, 3, false);
    let job = simulation.submit(1, "ann", 30, 5, 2000);
    for step in 1.. {
        simulation.step();
        if simulation.ended.contains_key(&job) {
            break;
        } else if step % 13 == 0 {
            simulation.fail_over();
        }
    }
    assert!(simulation.term > 3);
    assert_eq!(simulation.read_by.len(), 35);
    assert_eq!(simulation.ended[&job].0.counters.get("Map"), 30);
}

#[test]
fn a_node_that_registers_again_has_each_of_its_maps_offered_once() {
    let mut simulation = Simulation::new(1, 1, false);
    let job = simulation.submit(1, "ann", 9, 1, 500);
    let offered = |simulation: &Simulation| simulation.scheduler.job(job).unwrap().map_outputs(0).0;
    while offered(&simulation).len() < 3 {
        simulation.step();
    }
    simulation.node(0).session = None;
    simulation.step();
    let maps: Vec<_> = offered(&simulation).iter().map(|it| it.attempt.task.index).collect();
    assert_eq!(maps, [0, 1, 2]);
}

#[test]
fn a_small_job_does_not_wait_for_a_large_one() {
    let mut simulation = Simulation::new(1, 3, false);
    let large = simulation.submit(1, "ann", 6, 3, 100_000);
    simulation.step();
    let small = simulation.submit(2, "bob", 2, 1, 500);
    assert!(simulation.run_until_ended(small).elapsed < Duration::from_secs(15));
    assert_eq!(simulation.run_until_ended(large).counters.get("DATA_LOCAL_MAPS"), 6);
}

#[test]
fn users_share_slots_evenly_however_many_jobs_each_has() {
    let mut simulation = Simulation::new(1, 12, false);
    let anns: Vec<_> =
        (1..=5).map(|number| simulation.submit(number, "ann", 600, 0, 2000)).collect();
    let bobs = simulation.submit(6, "bob", 600, 0, 2000);
    (0..100).for_each(|_| simulation.step());
    let running = |job| simulation.scheduler.status(job).unwrap().maps.running;
    assert!(running(bobs) >= 5 && anns.into_iter().map(running).sum::<u32>() >= 5);
}

#[test]
fn a_task_takes_the_slots_that_its_memory_comes_to_and_is_not_starved_by_smaller_ones() {
    let mut simulation = Simulation::new(1, 1, false);
    (simulation.slots, simulation.node(0).session) = (4, None);
    let small = simulation.submit(1, "ann", 400, 0, 1000);
    (0..3).for_each(|_| simulation.step());
    simulation.properties.set("mapreduce.map.memory.mb", 3000);
    let large = simulation.submit(2, "bob", 3, 0, 1000);
    while let Some(status) = simulation.scheduler.status(large) {
        assert!(
            3 * status.maps.running + simulation.scheduler.status(small).unwrap().maps.running <= 4
        );
        simulation.step();
    }
    assert!(simulation.scheduler.status(small).unwrap().maps.finished < 100);
}

#[test]
fn a_straggler_gets_a_second_attempt() {
    let mut simulation = Simulation::new(1, 4, false);
    simulation.node(0).slowness = 1000;
    let job = simulation.submit(1, "ann", 4, 0, 1000);
    let status = simulation.run_until_ended(job);
    assert!(status.elapsed < Duration::from_secs(20));
    assert_eq!([status.counters.get("NUM_KILLED_MAPS"), status.counters.get("Map")], [1, 4]);
}

#[test]
fn a_node_that_keeps_failing_is_rested() {
    let mut simulation = Simulation::new(1, 4, false);
    simulation.node(0).fails_all = true;
    let job = simulation.submit(1, "ann", 80, 0, 500);
    let status = simulation.run_until_ended(job);
    assert_eq!(status.state, JobState::Succeeded);
    assert!((3..10).contains(&status.counters.get("NUM_FAILED_MAPS")), "{:?}", status.counters);
}

#[test]
fn the_fourth_failure_ends_the_job_and_says_why() {
    let mut simulation = Simulation::new(1, 2, false);
    (0..2).for_each(|number| simulation.node(number).fails_all = true);
    let job = simulation.submit(1, "ann", 1, 1, 500);
    let status = simulation.run_until_ended(job);
    assert_eq!((status.state, status.counters.get("NUM_FAILED_MAPS")), (JobState::Failed, 4));
    let failure = status.failure.unwrap();
    assert!(
        failure.starts_with("task m_000000 failed 4 times")
            && failure.ends_with("bad luck\n  | last words"),
        "{failure}"
    );
}
