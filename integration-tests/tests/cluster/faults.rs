//! Processes die, freeze and restart while files are written and read.

use std::io::Read;

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn two_of_five_nodes_die_during_a_put() {
    let (cluster, bytes) = (Cluster::start(5, HASTY), random_bytes(50 * MIB));
    let mut put = cluster.spawn("put -D dfs.blocksize=20m - /f");
    put.write(&bytes[..35 * MIB]);
    // The second block is open from here on, and the writer has let go of its first bytes.
    let is_late_in_second_block = |file: &&std::path::PathBuf| {
        file.extension().unwrap() == "open"
            && file.metadata().is_ok_and(|file| file.len() >> 20 == 15)
    };
    wait_until("the whole pipeline is at 15 MiB", || {
        cluster.replica_files("").iter().filter(is_late_in_second_block).count() == 3
    });
    let victims = &cluster.writing_nodes()[..2];
    cluster.kill(victims);
    put.write(&bytes[35 * MIB..]);
    succeeded(put.finish());

    assert!(cluster.hosts("/f").iter().all(|hosts| !hosts.is_empty()));
    assert_eq!(
        cluster.hosts("/f").len(),
        4,
        "the broken block is sealed short, and one more takes its rest"
    );
    assert!(cluster.bytes(&format!("cat {OVER_QUIC} /f")) == bytes);
    cluster.await_copies("/f", 3, victims);
}

/// Reads the first MiB with `get`, so that the reader is in the middle of a block, and finds its source.
fn begin_get(cluster: &Cluster, received: &mut Vec<u8>) -> (Process, String) {
    let mut get = cluster.spawn(&format!("get {OVER_QUIC} /f -"));
    get.child().stdout.as_mut().unwrap().take(MIB as u64).read_to_end(received).unwrap();
    wait_until("bytes have crossed QUIC", || cluster.bytes_served() >= MIB as u64);
    let source = cluster
        .report("bytes_served")
        .into_iter()
        .max_by_key(|(_, bytes)| bytes.as_u64())
        .unwrap()
        .0;
    (get, source)
}

#[test]
fn two_of_five_nodes_die_during_a_get() {
    let (cluster, bytes, mut received) =
        (Cluster::start(5, HASTY), random_bytes(50 * MIB), Vec::new());
    cluster.feed("put -D dfs.blocksize=30m - /f", &bytes);
    let (get, source) = begin_get(&cluster, &mut received);
    let other = cluster.hosts("/f").remove(0).into_iter().find(|host| *host != source).unwrap();
    let victims = [source, other];
    cluster.kill(&victims);
    received.extend(succeeded(get.finish()));
    assert!(received == bytes);
    wait_until("the rest has crossed QUIC too", || cluster.bytes_served() >= 50 * MIB as u64);
    cluster.await_copies("/f", 3, &victims);
}

#[test]
fn a_read_goes_around_a_node_that_is_alive_but_slow() {
    let (cluster, bytes, mut received) =
        (Cluster::start(3, ""), random_bytes(60 * MIB), Vec::new());
    cluster.feed("put - /f", &bytes);
    let (get, source) = begin_get(&cluster, &mut received);
    let (pid, reading) = (cluster.pids()[&source], std::thread::spawn(move || get.finish()));
    // It runs for a moment now and then, which keeps its connections open.
    while !reading.is_finished() {
        for (signal, millis) in [(Signal::STOP, 1500), (Signal::CONT, 1)] {
            rustix::process::kill_process(pid, signal).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(millis));
        }
    }
    received.extend(succeeded(reading.join().unwrap()));
    assert!(received == bytes);
    let by_others = || {
        cluster
            .report("bytes_served")
            .iter()
            .filter(|(node, _)| **node != source)
            .map(|(_, bytes)| bytes.as_u64().unwrap())
            .sum::<u64>()
    };
    wait_until("other nodes have served most of it", || by_others() > 30 * MIB as u64);
}

#[test]
fn the_short_cut_keeps_bytes_off_the_network() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /big", &random_bytes(3 * MIB));
    cluster.feed("put - /small", b"x");
    assert!(cluster.bytes("cat /big") == random_bytes(3 * MIB));
    cluster.ok(&format!("cat {OVER_QUIC} /small"));
    wait_until("the second read is reported", || cluster.bytes_served() > 0);
    assert!(cluster.bytes_served() < 100);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_process_is_killed_and_all_acknowledged_files_are_whole() {
    let cluster = Cluster::start(3, "[namenode]\ncheckpoint_every = '1s'");
    let mut acknowledged = Vec::new();
    for round in 0..3 {
        let (client, (done, mut written)) =
            (cluster.client().await, tokio::sync::mpsc::unbounded_channel());
        let mut writers = tokio::task::JoinSet::new();
        for writer in 0..8 {
            let (client, done) = (client.clone(), done.clone());
            writers.spawn(async move {
                for length in (round * 8 + writer..).step_by(24 * 211) {
                    let mut file = client.create(format!("/{length}")).await?;
                    file.write_bytes(random_bytes(length).into()).await?;
                    file.close().await.map(|()| done.send(length))?.unwrap();
                }
                Ok::<_, minihdfs_client::Error>(())
            });
        }
        while acknowledged.len() < 100 * (round + 1) {
            acknowledged.push(written.recv().await.unwrap());
        }
        cluster.kill_all();
        writers.shutdown().await;
        acknowledged.extend(std::iter::from_fn(|| written.try_recv().ok()));
        cluster.ok("cluster start");
    }
    let paths: String = acknowledged.iter().map(|length| format!(" /{length}")).collect();
    assert!(
        cluster.bytes(&format!("cat {OVER_QUIC}{paths}"))
            == acknowledged.into_iter().flat_map(random_bytes).collect::<Vec<_>>()
    );
    assert_eq!(cluster.json("fsck --json")["missing"], 0);
}

#[test]
fn a_put_outlasts_a_restart_of_the_namenode() {
    let (cluster, bytes) = (Cluster::start(3, ""), random_bytes(12 * MIB));
    let mut put = cluster.spawn("put -D dfs.blocksize=1m - /f");
    put.write(&bytes[..6 * MIB]);
    cluster.kill(&["nn1"]);
    cluster.ok("cluster start");
    put.write(&bytes[6 * MIB..]);
    succeeded(put.finish());
    assert!(cluster.bytes("cat /f") == bytes);
}

#[test]
fn a_flush_outlives_its_writer_and_a_restart_of_every_node() {
    let (cluster, bytes) = (Cluster::start(3, HASTY), random_bytes(3_000_000));
    let mut writer = cluster.spawn("appendToFile - /f");
    writer.write(&bytes);
    wait_until("all is flushed", || cluster.run("cat /f").stdout.len() == bytes.len());
    drop(writer);
    cluster.kill_all();
    cluster.ok("cluster start");
    assert!(cluster.bytes("cat /f") == bytes);
    wait_until("the file closes by itself", || cluster.ok("stat %b /f") == "3000000\n");
    cluster.feed("appendToFile - /f", b"more");
    assert!(cluster.bytes("cat /f") == [&bytes[..], b"more"].concat());
}

#[test]
fn a_paused_writer_loses_its_file_and_is_told() {
    let cluster = Cluster::start(3, "[namenode]\nlease_takeover_after = '5s'");
    let mut first = cluster.spawn("appendToFile - /f");
    first.write(b"first ");
    wait_until("it is flushed", || cluster.run("cat /f").stdout == b"first ");
    cluster.write_local("second", "second");
    cluster.fails("appendToFile second /f", "is being written by");
    first.signal(Signal::STOP);
    wait_until("another writer takes over", || {
        cluster.run("appendToFile second /f").status.success()
    });
    first.signal(Signal::CONT);
    first.write(b"late");
    failed(first.finish(), "taken over");
    assert_eq!(cluster.ok("cat /f"), "first second");
}

#[test]
fn a_killed_put_leaves_the_old_file_and_nothing_else() {
    let cluster = Cluster::start(3, HASTY);
    cluster.feed("put - /f", b"old");
    let (listing, replicas) = (cluster.ok("ls -R /"), cluster.replica_files(""));
    let mut put = cluster.spawn("put -f -D dfs.blocksize=2m - /f");
    put.write(&random_bytes(9 * MIB));
    wait_until("blocks are stored", || cluster.replica_files("").len() > 9);
    drop(put);
    assert_eq!((cluster.ok("cat /f"), cluster.ok("ls -R /")), ("old".to_owned(), listing));
    wait_until("the space is back", || cluster.replica_files("") == replicas);
}

#[test]
fn an_append_finishes_when_one_of_three_nodes_dies_but_not_on_one_of_three() {
    let cluster = Cluster::start(3, "");
    cluster.feed("put - /f", b"one ");
    let mut append = cluster.spawn("appendToFile - /f");
    append.write(b"two ");
    wait_until("it is flushed", || cluster.ok("cat /f") == "one two ");
    cluster.kill(&["dn2"]);
    append.write(b"three");
    succeeded(append.finish());
    assert_eq!(cluster.ok("cat /f"), "one two three");

    cluster.kill(&["dn3"]);
    let mut put = cluster.spawn("put - /g");
    put.write(b"needs two copies");
    drop(put.child().stdin.take());
    wait_until("both nodes are known to be silent", || cluster.report("is_live")["dn3"] == false);
    assert!(put.child().try_wait().unwrap().is_none());
    cluster.ok("cluster start");
    succeeded(put.finish());
}

#[test]
fn a_first_start_can_be_killed_at_any_moment() {
    for millis in [0, 5, 10, 15, 20, 30, 40, 60, 80, 120, 200] {
        let cluster = Cluster::unstarted("");
        let start = cluster.spawn("cluster start --datanodes 1");
        std::thread::sleep(std::time::Duration::from_millis(millis));
        drop(start);
        cluster.kill_all();
        cluster.ok("cluster start --datanodes 1");
        cluster.feed("put - f", b"works");
        assert_eq!(cluster.ok("cat f"), "works");
    }
}
