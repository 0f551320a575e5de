//! Damage is found and mended, and nodes come and go without loss.

use std::fs;

use crate::harness::*;

const CHUNK: usize = 65_536;
/// Where a chunk's bytes start in a replica's file. Its hash follows them.
const fn chunk(number: usize) -> usize {
    128 + number * (CHUNK + 32)
}

#[test]
fn the_scanner_finds_flipped_bytes_and_hashes_and_they_are_mended() {
    let cluster = Cluster::start(3, "[datanode]\nscan_every = '1s'");
    cluster.feed("put - /f", &random_bytes(5 * CHUNK));
    let files = cluster.replica_files("");
    let whole = fs::read(&files[0]).unwrap();
    flip_byte(&files[0], chunk(2) + 7);
    flip_byte(&files[1], chunk(3) + CHUNK + 7);
    wait_until("both are replaced", || {
        files.iter().all(|file| fs::read(file).is_ok_and(|bytes| bytes == whole))
    });
    wait_until("the damaged files are gone", || cluster.replica_files("").len() == 3);
}

#[test]
fn three_damaged_replicas_are_read_and_pieced_together() {
    let (cluster, bytes) =
        (Cluster::start(3, "[datanode]\nscan_every = '1s'"), random_bytes(9 * CHUNK));
    cluster.feed("put - /f", &bytes);
    cluster.ok("cluster stop");
    let files = cluster.replica_files("");
    let whole = fs::read(&files[0]).unwrap();
    (0..3).for_each(|replica| flip_byte(&files[replica], chunk(2 * replica + 1)));
    cluster.ok("cluster start");
    assert!(cluster.bytes("cat /f") == bytes);
    assert!(cluster.bytes(&format!("cat {OVER_QUIC} /f")) == bytes);
    wait_until("all are replaced", || {
        files.iter().all(|file| fs::read(file).is_ok_and(|bytes| bytes == whole))
    });
}

#[test]
fn a_chunk_that_is_wrong_everywhere_is_an_error_that_names_the_file() {
    let (cluster, bytes) = (Cluster::start(3, ""), random_bytes(4 * CHUNK));
    cluster.feed("put - /precious", &bytes);
    cluster.replica_files("").iter().for_each(|file| flip_byte(file, chunk(2)));
    let cat = cluster.run("cat /precious");
    assert!(cat.stdout == bytes[..2 * CHUNK]);
    failed(cat, "`/precious' cannot be read at byte 131072");
    cluster.fails("get /precious", "/precious");
    assert_eq!(files_below(&cluster.work), [] as [std::path::PathBuf; 0]);
    wait_until("fsck knows", || cluster.json("fsck --json")["corrupt"] == 1);
    let fsck = cluster.run("fsck");
    assert!(fsck.status.code() == Some(1) && fsck.stdout.starts_with(b"/precious: 1 corrupt"));
    assert_eq!(cluster.replica_files("").len(), 3, "what is left of it must be kept");
}

#[test]
fn missing_blocks_do_not_hold_up_the_rest() {
    let cluster = Cluster::start(3, "");
    (0..20).for_each(|number| {
        cluster.write_local(&format!("files/{number}"), random_bytes(100 + number))
    });
    cluster.ok("put files /files");
    cluster.kill_all();
    cluster
        .replica_files("")
        .iter()
        .filter(|file| file.extension().unwrap() == "107")
        .for_each(|file| fs::remove_file(file).unwrap());
    cluster.ok("cluster start");
    assert_eq!(cluster.bytes("cat /files/8"), random_bytes(108));
    cluster.feed("put - /new", b"new");
    assert_eq!(cluster.run("fsck").status.code(), Some(1));
    assert_eq!(cluster.json("fsck --json")["unreadable_files"], serde_json::json!(["/files/7"]));
}

#[test]
fn a_node_that_returns_wiped_is_one_entry_and_is_refilled() {
    let cluster = Cluster::start(3, "");
    cluster.feed("put -D dfs.blocksize=1k - /f", &random_bytes(20_000));
    let twin = format!("datanode --dir {}", cluster.folder("dn1").display());
    cluster.fails(&twin, "is in use by another process");
    let old_address = cluster.report("address")["dn1"].clone();
    cluster.kill(&["dn1"]);
    fs::remove_dir_all(cluster.folder("dn1").join("replicas")).unwrap();
    cluster.ok("cluster start");
    let addresses = cluster.report("address");
    assert!(addresses.len() == 3 && addresses["dn1"] != old_address);
    wait_until("it is refilled", || cluster.replica_files("dn1").len() == 20);

    // A copy of its credentials on another folder does not push it out.
    cluster.write_local(
        "clone/credentials.pem",
        fs::read(cluster.folder("dn1").join("credentials.pem")).unwrap(),
    );
    let _clone = cluster.spawn("datanode --dir clone");
    cluster.await_problem("claims to be dn1");
    assert_eq!(cluster.report("address"), addresses);
}

#[test]
fn a_disk_that_fails_or_is_not_mounted_is_reported_and_not_recreated() {
    let (cluster, bytes) =
        (Cluster::start(3, "[datanode]\ndisks = ['a', 'b']"), random_bytes(40_000));
    cluster.feed("put -D dfs.blocksize=1k - /f", &bytes);
    assert!(
        !cluster.replica_files("dn1/a").is_empty() && !cluster.replica_files("dn1/b").is_empty()
    );
    let disk = cluster.folder("dn1").join("b");
    fs::rename(&disk, cluster.work.join("unmounted")).unwrap();
    cluster.await_problem("dn1 cannot use");
    wait_until("its other disk has every block", || cluster.replica_files("dn1/a").len() == 40);

    cluster.kill(&["dn1"]);
    cluster.ok("cluster start");
    cluster.await_problem("its replicas are not there");
    assert!(!disk.exists());

    cluster.kill(&["dn1"]);
    fs::rename(cluster.work.join("unmounted"), &disk).unwrap();
    cluster.ok("cluster start");
    assert_eq!(cluster.replica_files("dn1").len(), 40);
    assert!(cluster.bytes("cat /f") == bytes);
}

#[test]
fn a_file_that_wants_more_copies_than_there_are_nodes_keeps_none_in_service() {
    let cluster = Cluster::start(4, "");
    cluster.feed("put -D dfs.replication=10 - /f", b"as a job's program is stored");
    cluster.ok("admin decommission dn4");
    cluster.ok("admin maintenance dn3");
    cluster.ok("admin recommission dn3");
    cluster.ok("setrep -w 2 /f");
    assert_eq!(cluster.hosts("/f")[0].iter().filter(|host| *host != "dn4").count(), 2);
}

#[test]
fn replication_follows_setrep_balancing_and_decommissioning() {
    let (cluster, bytes) = (Cluster::start(3, ""), random_bytes(60 * 1024));
    cluster.feed("put -D dfs.blocksize=1k -D dfs.replication=1 - /f", &bytes);
    cluster.ok("setrep -w 3 /f");
    assert_eq!(cluster.json("fsck --json")["on_one_machine"], 60);
    cluster.ok("setrep -w 2 /f");
    wait_until("the surplus is deleted", || cluster.replica_files("").len() == 120);

    cluster.ok("cluster start --datanodes 5");
    cluster.ok("admin balance");
    assert!(
        cluster
            .report("replicas")
            .values()
            .all(|count| (23..=25).contains(&count.as_u64().unwrap())),
        "{}",
        cluster.ok("admin report")
    );
    assert!(cluster.hosts("/f").iter().all(|hosts| hosts.len() == 2));

    cluster.fails("admin remove-node dn1", "decommission");
    cluster.ok("admin decommission dn1");
    assert!(
        cluster
            .hosts("/f")
            .iter()
            .all(|hosts| hosts.iter().filter(|host| *host != "dn1").count() == 2)
    );
    cluster.ok("admin remove-node dn1");
    cluster.ok("cluster start");
    assert_eq!(cluster.report("is_live").len(), 4);
    assert!(cluster.bytes("cat /f") == bytes);
}

#[test]
fn a_node_in_maintenance_starts_no_repair_and_leaves_every_block_readable() {
    let cluster = Cluster::start(4, HASTY);
    cluster.feed("put -D dfs.blocksize=1k - /three", &random_bytes(30_000));
    cluster.feed("put -D dfs.blocksize=1k -D dfs.replication=1 - /one", &random_bytes(60_000));
    cluster.ok("admin maintenance dn1");
    let mut before = cluster.hosts("/three");
    cluster.kill(&["dn1"]);
    wait_until("it would count as dead", || {
        cluster.report("silent_for")["dn1"]["secs"].as_u64() >= Some(5)
    });
    before.iter_mut().for_each(|hosts| hosts.retain(|host| host != "dn1"));
    assert_eq!(cluster.hosts("/three"), before);
    assert!(cluster.bytes("cat /one") == random_bytes(60_000));
    cluster.ok("admin recommission dn1");
    cluster.await_copies("/three", 3, &["dn1"]);
}

#[test]
fn replicas_are_spread_over_racks_and_machines() {
    let cluster = Cluster::start(1, "");
    let places = [("a1", "a", "m1"), ("a2", "a", "m1"), ("a3", "a", "m1"), ("b1", "b", "m2")];
    let _nodes = places.map(|(name, rack, machine)| {
        cluster.ok(&format!("admin add-node {name} {name}"));
        let config = cluster.work.join(name).join("config.toml");
        fs::write(
            &config,
            format!(
                "{}[datanode]\nrack = '{rack}'\nmachine = '{machine}'\n",
                fs::read_to_string(&config).unwrap()
            ),
        )
        .unwrap();
        cluster.at(name).spawn("datanode")
    });
    wait_until("all have joined", || {
        cluster.report("is_live").values().filter(|live| **live == true).count() == 5
    });
    cluster.feed("put -D dfs.blocksize=1k - /f", &random_bytes(20_000));
    assert!(cluster.hosts("/f").iter().all(|hosts| hosts[1..] == ["b1", "dn1"]));
}
