//! The NameNode's state is lost, damaged or old.

use std::fs;

use crate::harness::*;

/// Returns once the nodes have saved that they heard of all changes so far.
fn await_remembered(cluster: &Cluster) {
    let memory = || fs::read(cluster.folder("dn1").join("memory")).unwrap();
    for _ in 0..2 {
        let before = memory();
        cluster.ok("mkdir -p /tmp");
        wait_until("the node has saved its history", || memory() != before);
    }
}

#[test]
fn an_empty_namenode_deletes_nothing_and_a_datanodes_copy_brings_all_back() {
    let cluster = Cluster::start(3, "[namenode]\ncheckpoint_every = '1s'");
    cluster.feed("put - /only-copy", b"precious");
    let copy = cluster.folder("dn2").join("namenode-checkpoint");
    wait_until("a DataNode has the checkpoint", || {
        fs::read(&copy).is_ok_and(|bytes| bytes.windows(9).any(|name| name == b"only-copy"))
    });
    await_remembered(&cluster);
    cluster.kill_all();
    fs::remove_dir_all(cluster.folder("nn1")).unwrap();
    let replicas = cluster.replica_files("");

    let start = cluster.run("cluster start");
    assert!(String::from_utf8_lossy(&start.stderr).contains("hdfs admin restore"), "{start:?}");
    cluster.fails("cat /only-copy", "No such file");
    cluster.fails("admin backup backup", "this state is not saved");
    assert_eq!(cluster.run("fsck").status.code(), Some(1));
    wait_until("the empty NameNode has a checkpoint of its own", || {
        cluster.folder("nn1").join("checkpoint").exists()
    });
    cluster.ok("cluster stop");
    assert_eq!(cluster.replica_files(""), replicas);

    cluster.ok(&format!("admin restore {}", copy.display()));
    cluster.ok("cluster start");
    assert_eq!(cluster.ok("cat /only-copy"), "precious");
}

#[test]
fn an_old_backup_deletes_nothing_until_confirmed_and_never_reuses_a_block() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /old", b"old");
    cluster.ok("admin backup backup");
    cluster.feed("put - /newer", b"written after the backup");
    await_remembered(&cluster);
    cluster.fails("admin restore backup", "is in use");
    cluster.ok("cluster stop");
    cluster.ok("admin restore backup");
    cluster.ok("cluster start");
    cluster.await_problem("confirm-history");

    cluster.feed("put - /fresh", b"WRITTEN AFTER THE RESTORE");
    assert_eq!(cluster.ok("cat /old /fresh"), "oldWRITTEN AFTER THE RESTORE");
    cluster.ok("rm -skipTrash /old");
    cluster.feed("appendToFile - /fresh", b"!");
    cluster.ok("cluster stop");
    cluster.ok("cluster start");
    cluster.await_problem("confirm-history");
    assert_eq!(cluster.replica_files("").len(), 4);

    cluster.ok("admin confirm-history");
    wait_until("what was deleted here is gone", || cluster.replica_files("").len() == 2);
    cluster.await_problem("1 replicas that this NameNode never issued");
    assert!(!cluster.ok("admin report").contains("confirm-history"));
}

#[test]
fn a_damaged_journal_or_checkpoint_is_never_taken_for_the_truth() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /first", b"1");
    cluster.ok("admin backup backup");
    cluster.feed("put - /second-file", b"2");
    await_remembered(&cluster);
    cluster.kill_all();

    let checkpoint = cluster.folder("nn1").join("checkpoint");
    flip_byte(&checkpoint, 100);
    cluster.fails("cluster start", "checkpoint: it is damaged");
    cluster.ok("cluster stop");
    flip_byte(&checkpoint, 100);

    let journal = cluster.folder("nn1").join("journal/db");
    let bytes = fs::read(&journal).unwrap();
    let places = bytes.windows(11).enumerate().filter(|(_, name)| name == b"second-file");
    places.for_each(|(place, _)| flip_byte(&journal, place));
    // sled takes a bad record for a torn end, and drops it with all that follows.
    for _ in 0..2 {
        cluster.fails("cluster start", "journal: it is damaged");
        cluster.ok("cluster stop");
    }
    fs::remove_file(cluster.folder("nn1").join("journal/mark")).unwrap();
    cluster.ok("cluster start");
    cluster.await_problem("confirm-history");
    assert_eq!(cluster.ok("cat /first"), "1");
    assert_eq!(cluster.replica_files("").len(), 2);
}
