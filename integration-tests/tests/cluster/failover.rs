//! Three NameNodes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use minihdfs_client::{CreateOptions, Error, Home};
use minihdfs_proto::namenode::Stat;
use rustix::process::Signal;

use crate::harness::*;
use crate::jobs::{assert_nothing_is_left, counts, store_input};

fn three() -> Cluster {
    let cluster = Cluster::unstarted("");
    cluster.ok("cluster start --namenodes 3");
    cluster
}

/// The NameNodes, with the leader first.
fn namenodes(cluster: &User) -> Vec<String> {
    let mut all = cluster.json("admin report --json")["namenodes"].as_array().unwrap().clone();
    all.sort_by_key(|it| it["is_leader"] != true);
    all.iter().map(|it| it["namenode"]["name"].as_str().unwrap().to_owned()).collect()
}

fn addresses(cluster: &Cluster) -> String {
    std::fs::read_to_string(cluster.home.join("cluster/address")).unwrap()
}

/// Starts a NameNode that has been set aside, among the `addresses` that it knew.
fn assert_is_shut_out(cluster: &Cluster, name: &str, addresses: &str) {
    let ghost =
        User { home: cluster.folder(name).with_extension("removed"), ..User::clone(cluster) };
    // The survivor may have had to take another port.
    let current = self::addresses(cluster);
    let listed: Vec<_> = addresses.lines().chain(current.lines()).collect();
    std::fs::write(ghost.home.join("config.toml"), format!("namenodes = {listed:?}")).unwrap();
    ghost.fails("namenode --listen 127.0.0.1:0", "has been revoked");
}

#[test]
fn a_restore_shuts_out_namenodes_that_joined_after_the_backup() {
    let cluster = Cluster::start(1, "");
    cluster.ok("admin backup backup");
    cluster.ok("admin add-namenode nn2 nn3");
    let addresses = addresses(&cluster);
    cluster.ok("cluster stop");
    cluster.ok("admin restore backup");
    cluster.ok("cluster start");
    assert_is_shut_out(&cluster, "nn2", &addresses);
}

#[test]
fn a_job_waits_for_datanodes_that_start_long_after_the_namenode() {
    let cluster = Cluster::start(2, "");
    let text = store_input(&cluster);
    cluster.ok("mkdir /gate");
    let job = cluster.ok(&format!("run {TEST_JOB} --detach --gated last /in /out"));
    cluster.kill_all();
    let mut namenode =
        cluster.spawn(&format!("namenode --dir {}", cluster.folder("nn1").display()));
    let log = std::io::BufReader::new(namenode.child().stderr.take().unwrap());
    let mut lines = std::io::BufRead::lines(log);
    assert!(lines.any(|line| line.unwrap().contains("cannot be taken up yet")));
    cluster.ok("cluster start");
    cluster.ok("rmdir /gate");
    cluster.ok(&format!("job wait {}", job.trim()));
    assert_eq!(counts(&cluster), word_counts(&text));
}

#[tokio::test]
async fn open_files_carry_on_when_the_leader_is_killed_and_when_it_is_frozen() {
    let cluster = three();
    let (client, bytes) = (cluster.client().await, random_bytes(3 * MIB));
    let options = CreateOptions { block_size: MIB as u64 / 2, atomic: false, ..Default::default() };
    let mut file = client.create_with("/log", options).await.unwrap();
    let mut write = async |part: usize| {
        file.write_bytes(bytes[part * MIB..][..MIB].to_vec().into()).await.unwrap();
        file.hsync().await.unwrap();
    };
    write(0).await;
    cluster.kill(&namenodes(&cluster)[..1]);
    write(1).await;
    cluster.ok("cluster start");

    let frozen = namenodes(&cluster).remove(0);
    let members = Home::at(&cluster.home).unwrap().namenodes().unwrap();
    let address = &members.iter().find(|member| member.name == frozen).unwrap().address;
    let (endpoint, stat) = (client.namenodes().endpoint(), Stat("/log".parse().unwrap()));
    let peer = endpoint.namenode_at(address).await.unwrap();
    endpoint.call(&peer, &stat).await.unwrap();
    cluster.signal(&frozen, Signal::STOP);
    write(2).await;
    file.close().await.unwrap();

    // The question is waiting when it wakes, before it can have heard of its successor.
    let mut answer = std::pin::pin!(endpoint.call(&peer, &stat));
    let moment = std::time::Duration::from_millis(50);
    assert!(tokio::time::timeout(moment, &mut answer).await.is_err());
    cluster.signal(&frozen, Signal::CONT);
    let answer = answer.await;
    assert!(matches!(answer, Err(Error::NotLeader | Error::Unreachable { .. })), "{answer:?}");
    assert!(cluster.bytes("cat /log") == bytes);
}

#[test]
fn a_job_outlives_two_leaders_and_runs_no_task_twice() {
    let cluster = three();
    let text = store_input(&cluster);
    cluster.ok("mkdir /gate");
    let speculation = "-D mapreduce.map.speculative=false";
    let run = cluster.spawn(&format!("run {TEST_JOB} {speculation} --json --gated last /in /out"));
    for _ in 0..2 {
        wait_until("it is at the gate", || {
            cluster.json("job list --json")[0]["maps"]["finished"] == 10
        });
        cluster.kill(&namenodes(&cluster)[..1]);
        cluster.ok("cluster start");
    }
    cluster.ok("rmdir /gate");
    let status: serde_json::Value = serde_json::from_slice(&succeeded(run.finish())).unwrap();
    assert_eq!(counts(&cluster), word_counts(&text));
    let launched = ["TOTAL_LAUNCHED_MAPS", "TOTAL_LAUNCHED_REDUCES", "test.maps"];
    assert_eq!(launched.map(|name| &status["counters"][name]), [11, 1, 11]);
    assert_nothing_is_left(&cluster);
}

#[test]
fn one_namenode_grows_to_three_and_each_can_be_replaced() {
    let cluster = Cluster::start(3, "");
    cluster.ok("admin add-user ann ann");
    cluster.feed("put - /file", b"kept");
    // So many changes that a checkpoint stands for the first ones, and has to be sent.
    let folders: String = (0..1200).map(|number| format!(" /tmp/{number}")).collect();
    cluster.ok(&format!("mkdir{folders}"));
    cluster.ok("admin backup backup");
    cluster.ok("admin add-namenode nn2 nn3");
    cluster.fails("admin add-namenode nn2", "a live NameNode is called nn2");
    cluster.at("ann").ok("ls /");

    cluster.kill(&["nn1"]);
    assert_eq!(cluster.at("ann").ok("cat /file"), "kept", "she was told only of nn1");
    cluster.await_problem("The NameNode nn1 at");
    cluster.ok("admin add-namenode nn1");

    cluster.kill(&["nn2"]);
    std::fs::remove_dir_all(cluster.folder("nn2")).unwrap();
    cluster.await_problem("The NameNode nn2 at");
    cluster.ok("cluster start");
    cluster.kill(&["nn2"]);
    std::fs::remove_dir_all(cluster.folder("nn2").join("journal")).unwrap();
    cluster.await_problem("The NameNode nn2 at");
    cluster.ok("cluster start");
    assert_eq!(namenodes(&cluster).len(), 3);

    cluster.ok("admin remove-namenode nn3");
    cluster.await_problem("With two NameNodes");
    cluster.ok(&format!("admin remove-namenode {}", namenodes(&cluster)[0]));
    cluster.fails(&format!("admin remove-namenode {}", namenodes(&cluster)[0]), "no majority");
    assert_eq!(cluster.ok("ls -C /tmp").lines().count(), 1200);
    assert_eq!(cluster.ok("cat /file"), "kept");
}

#[test]
fn without_a_majority_commands_name_the_lost_and_the_survivor_can_go_alone() {
    let cluster = three();
    cluster.feed("put - /file", b"kept");
    let [survivor, lost @ ..] = &namenodes(&cluster)[..] else { unreachable!() };
    let go_alone = format!("admin go-alone --dir {}", cluster.folder(survivor).display());
    cluster.fails(&format!("{go_alone} --others-are-lost"), "is running");
    cluster.kill(lost);
    let message = cluster.fails("mkdir /more", "no majority");
    assert!(lost.iter().all(|name| message.contains(name)) && !message.contains(survivor));

    cluster.fails(&format!("{go_alone} --others-are-lost"), "in use by another process");
    cluster.kill(&[survivor]);
    cluster.fails(&go_alone, "add --others-are-lost");
    let addresses = addresses(&cluster);
    cluster.ok(&format!("{go_alone} --others-are-lost"));
    cluster.ok("cluster start");
    assert_eq!(cluster.ok("cat /file"), "kept");

    assert_is_shut_out(&cluster, &lost[0], &addresses);
    cluster.ok("cluster start --namenodes 3");
    cluster.feed("put - /more", b"more");
}

#[test]
fn a_rolling_restart_under_load_fails_no_command() {
    let cluster = three();
    let (text, is_done) = (store_input(&cluster), AtomicBool::new(false));
    let repeat = |work: &dyn Fn()| {
        while !is_done.load(Relaxed) {
            work();
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            repeat(&|| {
                let bytes = random_bytes(300_000);
                cluster.feed("put -Ddfs.blocksize=100k - /a", &bytes);
                cluster.feed("appendToFile - /a", b"more");
                cluster.ok("mv /a /b");
                assert!(cluster.bytes("cat /b") == [&bytes[..], b"more"].concat());
                cluster.ok("rm -skipTrash /b");
            })
        });
        scope.spawn(|| {
            repeat(&|| {
                cluster.ok("run wordcount --overwrite --reducers 2 /in /out");
                assert_eq!(counts(&cluster), word_counts(&text));
            })
        });
        let restarts = scope.spawn(|| {
            for node in cluster.pids().keys() {
                cluster.signal(node, Signal::TERM);
                wait_until("it has stopped", || !cluster.pids().contains_key(node));
                cluster.ok("cluster start");
            }
        });
        let restarted = restarts.join();
        is_done.store(true, Relaxed);
        restarted.unwrap();
    });
}
