//! Power cuts, full disks and wrong clocks, which need root and some tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::harness::*;

fn tool(words: &str, paths: &[&Path]) -> String {
    let mut words = words.split(' ');
    String::from_utf8(succeeded(
        Command::new(words.next().unwrap()).args(words).args(paths).output().unwrap(),
    ))
    .unwrap()
}

/// A library that is preloaded to change what system calls do.
fn preload(package: &str, name: &str) -> (&'static str, String) {
    (
        "LD_PRELOAD",
        tool(&format!("dpkg -L {package}"), &[])
            .lines()
            .find(|path| path.ends_with(name))
            .unwrap()
            .to_owned(),
    )
}

/// A mounted file system. It is declared before the cluster that uses it, and so dropped after.
struct Mount(PathBuf);

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).output();
    }
}

/// Cuts the power of a whole cluster at random moments. Returns the first loss.
///
/// The cluster lives on ext4 in a file. A copy of that file, taken while it is mounted, has what was
/// sent to the "disk" and nothing of the page cache.
async fn loss_after_power_cuts(
    environment: Vec<(&'static str, String)>,
    cuts: usize,
) -> Option<String> {
    let cluster = Cluster::unstarted("");
    let (image, copy) = (cluster.work.join("disk"), cluster.work.join("copy"));
    fs::File::create(&image).unwrap().set_len(2 << 30).unwrap();
    tool("mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0", &[&image]);
    let mount = || {
        Mount(
            tool("mount -o loop,commit=600", &[&image, &cluster.home])
                .is_empty()
                .then(|| cluster.home.clone())
                .unwrap(),
        )
    };
    let mut mounted = mount();
    // Frequent checkpoints make the journal drop its old entries while the power is cut.
    fs::write(cluster.home.join("config.toml"), "[namenode]\ncheckpoint_every = '100ms'").unwrap();
    tool("sync -f", &[&cluster.home]);
    let (admin, mut rng, mut acknowledged) =
        (User { environment, ..cluster.clone() }, StdRng::seed_from_u64(1), Vec::new());
    admin.ok("cluster start");

    for cut in 0..cuts {
        let (client, (done, mut written)) =
            (admin.client().await, tokio::sync::mpsc::unbounded_channel());
        let mut writers = tokio::task::JoinSet::new();
        for (writer, (client, done)) in (0..16).zip(std::iter::repeat((client, done))) {
            writers.spawn(async move {
                for number in 0.. {
                    // Long names fill the journal fast. Every eighth is a file.
                    let (path, length) = (
                        format!("/{cut}-{writer}-{number}-{}", "x".repeat(200)),
                        (number % 8 == 0).then_some(number * 331 % 99_991),
                    );
                    if let Some(length) = length {
                        let mut file = client.create(&path).await?;
                        file.write_bytes(random_bytes(length).into()).await?;
                        file.close().await?;
                    } else {
                        client.mkdir(&path).await?;
                    }
                    done.send((path, length)).unwrap();
                }
                Ok::<_, minihdfs_client::Error>(())
            });
        }
        for _ in 0..rng.random_range(1500..3000) {
            acknowledged.push(written.recv().await.unwrap());
        }
        cluster.kill_all();
        writers.shutdown().await;
        acknowledged.extend(std::iter::from_fn(|| written.try_recv().ok()));
        tool("cp --sparse=always", &[&image, &copy]);
        drop(mounted);
        fs::rename(&copy, &image).unwrap();
        mounted = mount();

        let start = admin.run("cluster start");
        if !start.status.success() || !admin.run("fsck").status.success() {
            return Some(format!("after cut {cut}: {start:?}"));
        }
        let names = admin.ok("ls -C /");
        let names: std::collections::HashSet<_> = names.lines().collect();
        if let Some((path, _)) =
            acknowledged.iter().find(|(path, _)| !names.contains(path.as_str()))
        {
            return Some(format!("{path} is gone after cut {cut}"));
        }
    }
    let files: Vec<_> =
        acknowledged.iter().filter_map(|(path, length)| Some((path, (*length)?))).collect();
    let read =
        admin.command("cat").args(files.iter().map(|(path, _)| path)).output().unwrap().stdout;
    cluster.kill_all();
    (read != files.iter().flat_map(|&(_, length)| random_bytes(length)).collect::<Vec<_>>())
        .then(|| "a file is not whole".to_owned())
}

#[tokio::test(flavor = "multi_thread")]
async fn all_that_was_acknowledged_survives_power_cuts() {
    let cuts = std::env::var("POWER_CUTS").map_or(6, |cuts| cuts.parse().unwrap());
    assert_eq!(loss_after_power_cuts(Vec::new(), cuts).await, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_syncs_it_does_not() {
    assert!(
        loss_after_power_cuts(vec![preload("libeatmydata1", "libeatmydata.so")], 2).await.is_some()
    );
}

/// Puts a node's folder on a small disk of its own, and returns that and a way to fill it.
fn small_disk(cluster: &Cluster, node: &str) -> (Mount, PathBuf) {
    let folder = cluster.folder(node);
    fs::create_dir_all(&folder).unwrap();
    tool("mount -t tmpfs -o size=100m tmpfs", &[&folder]);
    (Mount(folder.clone()), folder.join("filler"))
}

fn fill(filler: &Path) {
    assert!(fs::write(filler, vec![0; 100 * MIB]).is_err());
}

#[test]
fn a_full_datanode_is_named_and_passed_over_until_it_has_room() {
    let cluster = Cluster::unstarted("");
    let (_mount, filler) = small_disk(&cluster, "dn1");
    cluster.ok("cluster start --datanodes 3");
    // It fills up in the middle of this file.
    let bytes = random_bytes(120 * MIB);
    cluster.feed("put -D dfs.blocksize=128m - /big", &bytes);
    assert!(cluster.bytes("cat /big") == bytes);
    cluster.ok("rm -skipTrash /big");
    wait_until("its space is back", || cluster.replica_files("").is_empty());

    fill(&filler);
    cluster.await_problem(&format!("dn1 has no room left in {}", cluster.folder("dn1").display()));
    cluster.feed("put - /f", b"goes elsewhere");
    assert_eq!(cluster.hosts("/f"), [["dn2", "dn3"]]);
    fs::remove_file(filler).unwrap();
    cluster.await_copies("/f", 3, &[""]);
}

#[test]
fn a_full_namenode_refuses_changes_by_name_and_goes_on_when_there_is_room() {
    let cluster = Cluster::unstarted("");
    let (_mount, filler) = small_disk(&cluster, "nn1");
    cluster.ok("cluster start --datanodes 1");
    cluster.feed("put - /f", b"kept");
    fill(&filler);
    cluster.fails(
        "mkdir /new",
        &format!("{}: the NameNode's disk is full", cluster.folder("nn1").display()),
    );
    assert_eq!(cluster.ok("cat /f"), "kept");
    fs::remove_file(filler).unwrap();
    cluster.ok("mkdir /new");
}

#[test]
fn clocks_that_are_hours_apart_or_jump_change_nothing() {
    let cluster = Cluster::start(1, HASTY);
    let skewed = |name: &str, offset: &str| {
        cluster.write_local(name, offset);
        let file = ("FAKETIME_TIMESTAMP_FILE", cluster.work.join(name).display().to_string());
        let switches = ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC"]
            .map(|name| (name, "1".to_owned()));
        let environment = [
            preload("libfaketime", "libfaketimeMT.so.1"),
            file,
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0".to_owned()),
        ];
        User { environment: environment.into_iter().chain(switches).collect(), ..cluster.clone() }
    };
    for (node, offset) in [("nn1", "+9h"), ("dn1", "-7h")] {
        cluster.kill(&[node]);
        skewed(node, offset).ok("cluster start");
    }
    cluster.ok("admin add-user ann ann");
    let ann = skewed("client", "-12h").at("ann");
    let mut writer = ann.spawn("appendToFile - log");
    writer.write(b"before ");
    wait_until("it is flushed", || ann.run("cat log").stdout == b"before ");

    cluster.write_local("nn1", "+30h");
    cluster.write_local("dn1", "+2h");
    cluster.write_local("other", "x");
    // Each of these tries would take the lease if the jump had aged it.
    for _ in 0..5 {
        ann.fails("appendToFile other log", "is being written");
        std::thread::sleep(Duration::from_millis(300));
    }
    writer.write(b"after");
    succeeded(writer.finish());
    assert_eq!(ann.ok(&format!("cat {OVER_QUIC} log")), "before after");
    let modified: u64 = ann.ok("stat %Y log").trim().parse().unwrap();
    assert!(
        modified > std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 + 29 * 3_600_000,
        "the NameNode's clock did not jump"
    );
}
