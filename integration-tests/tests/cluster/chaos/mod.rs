//! Seven hosts under kills, pauses, partitions and packet loss, while clients work on.
//!
//! `SEED` chooses the faults, and `CHAOS_SECONDS` how long they go on.

mod load;
mod model;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use load::{FOLDERS, Recorder};
use model::Outcome;
use porcupine_rs::CheckResult;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;
use crate::network::{Network, OWN_ADDRESS};

const NAMENODES: [&str; 3] = ["nn1", "nn2", "nn3"];
const DATANODES: [&str; 4] = ["dn1", "dn2", "dn3", "dn4"];
/// These are never killed, so that a leak would show.
const WATCHED: [&str; 2] = ["nn1", "dn1"];
const CLIENTS: u64 = 5;

struct Hosts {
    servers: BTreeMap<&'static str, Child>,
    network: Network,
    admin: Cluster,
}

impl Hosts {
    fn start() -> Self {
        let network = Network::new(&[&NAMENODES[..], &DATANODES].concat());
        let mut hosts = Self { servers: BTreeMap::new(), network, admin: Cluster::unstarted("") };
        fs::remove_file(hosts.admin.home.join("config.toml")).unwrap();
        let [first, second, third] = NAMENODES.map(|name| hosts.network.address(name) + ":8020");
        hosts.admin.ok(&format!("admin init {first} nn1"));
        hosts.launch("nn1");
        hosts.admin.ok(&format!("admin add-namenode nn2@{second} nn3@{third}"));
        for name in DATANODES {
            hosts.admin.ok(&format!("admin add-node {name} {name}"));
        }
        NAMENODES[1..].iter().chain(&DATANODES).for_each(|name| hosts.launch(name));
        hosts.await_health();
        hosts
    }

    fn launch(&mut self, name: &'static str) {
        let (node, kind) =
            (self.admin.at(name), if NAMENODES.contains(&name) { "namenode" } else { "datanode" });
        let config = node.home.join("config.toml");
        let text = fs::read_to_string(&config).unwrap();
        if !text.contains("[namenode]") {
            fs::write(config, format!("{text}{HASTY}checkpoint_every = \"5s\"\n")).unwrap();
        }
        let log = File::options().create(true).append(true).open(node.home.join("log")).unwrap();
        self.servers
            .insert(name, self.network.hdfs(name, &node, kind).stderr(log).spawn().unwrap());
    }

    fn await_health(&self) {
        wait_until("all nodes are live", || {
            let report = self.admin.ok("admin report");
            report.matches(" follower ").count() == 2 && report.matches(" live ").count() == 4
        });
    }

    fn leader(&self) -> &'static str {
        let report = String::from_utf8(self.admin.run("admin report").stdout).unwrap();
        let leads =
            |name: &&str| report.lines().any(|it| it.starts_with(name) && it.contains("leader"));
        NAMENODES.into_iter().find(leads).unwrap_or("nn1")
    }

    fn harm(&mut self, host: &'static str, rng: &mut StdRng) -> String {
        let others = NAMENODES.into_iter().chain(DATANODES).filter(|other| *other != host);
        let from = |other: &str| format!("ip saddr {}", self.network.address(other));
        let fault = match rng.random_range(usize::from(WATCHED.contains(&host))..7) {
            0 => {
                let mut server = self.servers.remove(host).unwrap();
                server.kill().and_then(|()| server.wait()).unwrap();
                "is killed"
            }
            1 => {
                kill_process(Pid::from_child(&self.servers[host]), Signal::STOP).unwrap();
                "is paused"
            }
            2 => {
                self.network.drop_at(host, &format!("ip saddr != {OWN_ADDRESS}"));
                others.for_each(|other| self.network.drop_at(other, &from(host)));
                "is cut off from all but the clients"
            }
            3 => {
                self.network.drop_at(host, "");
                "hears nothing"
            }
            4 => {
                others.for_each(|other| self.network.drop_at(other, &from(host)));
                "is heard by no other server"
            }
            5 => {
                let others: Vec<_> = others.collect();
                others.sample(rng, 2).for_each(|other| self.network.drop_at(host, &from(other)));
                "does not hear two other servers"
            }
            _ => {
                self.network.drop_at(host, "numgen random mod 100 < 25");
                "loses a quarter of its packets"
            }
        };
        format!("{host} {fault}")
    }

    fn heal(&mut self) {
        self.network.heal();
        for name in NAMENODES.into_iter().chain(DATANODES) {
            match self.servers.get_mut(name) {
                Some(server) => {
                    assert_eq!(server.try_wait().unwrap(), None, "{name} has exited");
                    kill_process(Pid::from_child(server), Signal::CONT).unwrap();
                }
                None => self.launch(name),
            }
        }
    }

    /// A server's resident KiB, descriptors, and KiB on disk without its logs.
    fn footprint(&self, name: &str) -> [u64; 3] {
        let process = format!("/proc/{}", self.servers[name].id());
        let status = fs::read_to_string(format!("{process}/status")).unwrap();
        let resident = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap();
        let files = files_below(&self.admin.at(name).home);
        let data = files.iter().filter(|file| !file.to_string_lossy().contains("log"));
        [
            resident.parse().unwrap(),
            fs::read_dir(format!("{process}/fd")).unwrap().count() as u64,
            data.filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum::<u64>() >> 10,
        ]
    }

    /// Returns the footprints of the watched servers after each round of faults.
    fn torment(&mut self, seed: u64, start: Instant, duration: Duration) -> Vec<[[u64; 3]; 2]> {
        let (mut rng, mut footprints) = (StdRng::seed_from_u64(seed), Vec::new());
        while start.elapsed() < duration {
            let any = *NAMENODES.choose(&mut rng).unwrap();
            let mut victims = vec![if rng.random_bool(0.7) { self.leader() } else { any }];
            victims.extend(rng.random_bool(0.15).then_some(any));
            victims.dedup();
            victims.extend(DATANODES.choose(&mut rng).filter(|_| rng.random_bool(0.6)));
            let faults: Vec<_> =
                victims.into_iter().map(|host| self.harm(host, &mut rng)).collect();
            eprintln!("{:.1} s: {}", start.elapsed().as_secs_f32(), faults.join("; "));
            std::thread::sleep(Duration::from_millis(rng.random_range(500..7000)));
            self.heal();
            std::thread::sleep(Duration::from_millis(rng.random_range(200..4000)));
            footprints.push(WATCHED.map(|name| self.footprint(name)));
        }
        footprints
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for (name, server) in &mut self.servers {
            let _ = server.kill().and_then(|()| server.wait());
            if std::thread::panicking() {
                let log = fs::read_to_string(self.admin.at(name).home.join("log"));
                eprintln!("{name}:\n{}", log.unwrap_or_default());
            }
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Each figure's mean in the last third of the run may be half as much again as in the middle one.
fn assert_no_growth(footprints: &[[[u64; 3]; 2]]) {
    let third = footprints.len() / 3;
    for (server, name) in WATCHED.iter().enumerate() {
        for (figure, what) in ["resident KiB", "descriptors", "KiB on disk"].iter().enumerate() {
            let mean = |part: &[[[u64; 3]; 2]]| {
                part.iter().map(|it| it[server][figure]).sum::<u64>() / third as u64
            };
            let means: Vec<_> = footprints.chunks_exact(third).map(mean).collect();
            eprintln!("{name}, {what}, by thirds of the run: {means:?}");
            assert!(third < 30 || 2 * means[2] <= 3 * means[1], "{name} grows in {what}");
        }
    }
}

#[test]
fn under_chaos_the_history_is_linearizable_and_nothing_acknowledged_is_lost() {
    let (seed, duration) = (setting("SEED", 1), Duration::from_secs(setting("CHAOS_SECONDS", 45)));
    eprintln!("replay the faults with SEED={seed}");
    let (mut hosts, text) = (Hosts::start(), random_text(30_000));
    let admin = User::clone(&hosts.admin);
    admin.feed("put -Ddfs.blocksize=64k - /in", text.as_bytes());
    (0..FOLDERS).for_each(|folder| drop(admin.ok(&format!("mkdir -p /chaos/{folder}"))));

    let (start, is_over, is_healed) =
        (Instant::now(), AtomicBool::new(false), AtomicBool::new(false));
    let record = async |number| {
        let mut recorder = Recorder::new(admin.client().await, seed * CLIENTS + number, start);
        recorder.work_until(&is_over).await;
        while !is_healed.load(Relaxed) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        recorder.read_everything().await;
        recorder.history
    };
    let (history, jobs, footprints) = std::thread::scope(|scope| {
        let record = &record;
        let clients: Vec<_> =
            (0..CLIENTS).map(|number| scope.spawn(move || block_on(record(number)))).collect();
        let jobs = scope.spawn(|| load::run_jobs(&admin, &text, &is_over));
        let nemesis = scope.spawn(|| {
            let footprints = hosts.torment(seed, start, duration);
            is_over.store(true, Relaxed);
            hosts.await_health();
            footprints
        });
        let footprints = nemesis.join();
        [&is_over, &is_healed].iter().for_each(|flag| flag.store(true, Relaxed));
        let history: Vec<_> = clients.into_iter().flat_map(|it| it.join().unwrap()).collect();
        (history, jobs.join().unwrap(), footprints.unwrap())
    });

    let unknown = history.iter().filter(|it| it.op.outcome == Outcome::Unknown).count();
    let term = &admin.json("admin report --json")["term"];
    eprintln!("{} calls, {unknown} of unknown outcome; {jobs} jobs; {term} terms", history.len());
    assert!(history.len() > 200 && jobs > 0 && term.as_u64() > Some(1), "too little happened");
    let verdict = porcupine_rs::check_operations_timeout(&history, Duration::from_secs(300));
    assert_eq!(verdict, CheckResult::Ok);
    wait_until("every block has its copies", || admin.json("fsck --json")["under_replicated"] == 0);
    admin.ok("fsck");
    assert_no_growth(&footprints);
}
