//! The command line, beyond what Hadoop's shell does.

use std::fs;
use std::io::{BufRead, BufReader, Read};

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn the_demo_counts_a_users_file_and_leaves_nothing() {
    let cluster = Cluster::unstarted("");
    cluster.write_local("notes/deep/a.txt", "tea tea coffee\ntea\n");
    let output =
        succeeded(cluster.command("demo notes").env("TMPDIR", &cluster.home).output().unwrap());
    assert!(String::from_utf8(output).unwrap().contains("\ntea\t3\ncoffee\t1\n"));
    assert_eq!(files_below(&cluster.home), [cluster.home.join("config.toml")]);
}

#[test]
fn mistakes_get_one_clear_line_and_change_nothing() {
    let cluster = Cluster::unstarted("");
    let one_line =
        |words, expected| assert_eq!(cluster.fails(words, expected).lines().count(), 1, "{words}");
    one_line("ls /", "hdfs cluster start");
    cluster.ok("cluster start --datanodes 1");
    cluster.feed("put - /in", b"a b\n");
    cluster.ok("mkdir -p /out /nested/folder");
    let before = cluster.ok("ls -R /");
    one_line("run wordcount /nowhere /new/out", "`/nowhere' does not exist");
    one_line("run wordcount /in /out", "`/out' exists already");
    one_line("run wordcount /nested /new", "`/nested/folder'");
    one_line("run wordcount -D io.sort.mb=0 /in /new", "io.sort.mb");
    one_line("put missing.txt /new", "`missing.txt': No such file");
    one_line("put -D dfs.blocksize=1 - /new", "dfs.blocksize");
    one_line("rm -r hdfs://elsewhere/in", "names a host");
    one_line("mkdir -p s3a://bucket/in", "another kind of file system");
    assert_eq!(cluster.ok("ls -R /"), before);
    assert_eq!(cluster.run("ls -z").status.code(), Some(255));
    assert_eq!(cluster.run("run wordcount /in").status.code(), Some(255));
    assert!(
        String::from_utf8(cluster.run("ls -D dfs.replicaton=2").stderr)
            .unwrap()
            .contains("did you mean dfs.replication?")
    );
    cluster.ok("cluster stop");
    one_line("run wordcount /in /new", "hdfs cluster start");
    fs::write(cluster.home.join("config.toml"), "[datanode]\nrak = 'a'\n").unwrap();
    cluster.fails("cluster start", "unknown field `rak`");
}

#[test]
fn folders_with_odd_names_go_in_and_come_out_the_same() {
    let cluster = Cluster::start(3, "");
    let long = "é".repeat(127);
    let names = ["a b", "x:y", "100%", "q?#", "[1]{2}", "ä日本", "-dash", "back\\slash", &long];
    for (number, name) in names.iter().cycle().take(150).enumerate() {
        cluster.write_local(
            &format!("tree/{}/{name}", number / names.len()),
            random_bytes(number * 101),
        );
    }
    fs::create_dir(cluster.work.join("tree/empty")).unwrap();
    cluster.ok("put tree/ /tree");
    cluster.ok("get /tree copy");
    assert!(cluster.work.join("copy/empty").is_dir());
    assert_eq!(files_below(&cluster.work.join("copy")).len(), 150);
    for file in files_below(&cluster.work.join("tree")) {
        let copy =
            cluster.work.join("copy").join(file.strip_prefix(cluster.work.join("tree")).unwrap());
        assert!(fs::read(copy).unwrap() == fs::read(&file).unwrap(), "{}", file.display());
    }
    assert_eq!(cluster.bytes("cat /tree/0/[1]{2}"), random_bytes(404));

    // A rerun copies what differs, even at the same length, and nothing else.
    cluster.ok("touch -t 20200101:000000 /tree/0/x:y /tree/0/100%");
    cluster.write_local("tree/0/x:y", [7; 101]);
    cluster.ok("put -update tree /");
    assert_eq!(cluster.bytes("cat /tree/0/x:y"), [7; 101]);
    assert!(cluster.ok("stat /tree/0/100%").starts_with("2020-01-01"));

    std::os::unix::fs::symlink("..", cluster.work.join("tree/0/loop")).unwrap();
    cluster.fails("put tree /again", "is a link to a folder above it");
    assert!(cluster.ok("count /again").contains(" 150 "));
}

#[test]
fn what_is_removed_waits_in_the_trash() {
    let cluster = Cluster::start(1, "");
    for text in ["first", "second"] {
        cluster.feed("put - /f", text.as_bytes());
        cluster.ok("rm /f");
    }
    assert_eq!(cluster.ok("cat .Trash/Current/f .Trash/Current/*/f"), "firstsecond");
    cluster.fails("rm -r /user", "holds the trash");
    cluster.ok("mkdir .Trash/200101000000");
    cluster.ok("expunge");
    assert_eq!(cluster.ok("ls -C .Trash").lines().count(), 1);
    assert_eq!(cluster.ok("cat .Trash/*/f"), "first");
    cluster.ok("expunge -immediate");
    wait_until("the space is back", || cluster.replica_files("").is_empty());
}

#[test]
fn checksum_is_blake3_and_a_closed_pipe_is_quiet() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /empty", b"");
    assert_eq!(
        cluster.ok("checksum /empty"),
        "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262  /empty\n"
    );
    cluster.feed("put - /f", &random_bytes(3 * MIB));
    let mut cat = cluster.spawn("cat /f");
    cat.child().stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = cat.finish();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn tail_follows_a_file_that_is_being_appended_to() {
    let cluster = Cluster::start(3, "");
    cluster.feed("put - /log", b"one\n");
    let (mut tail, mut append) =
        (cluster.spawn("tail -f -s 20 /log"), cluster.spawn("appendToFile - /log"));
    let mut lines = BufReader::new(tail.child().stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "one");
    for word in ["two", "three"] {
        append.write(format!("{word}\n").as_bytes());
        assert_eq!(lines.next().unwrap(), word);
    }
    succeeded(append.finish());
}

#[test]
fn a_source_that_changes_is_reported_and_not_stored() {
    let cluster = Cluster::start(1, "");
    cluster.write_local("big", random_bytes(40 * MIB));
    // With the only node stopped, the copy cannot get further than its buffers.
    cluster.signal("dn1", Signal::STOP);
    let put = cluster.spawn("put big /big");
    wait_until("the file is created", || {
        fs::read_to_string(cluster.folder("nn1").join("audit.log")).unwrap().contains("/big")
    });
    cluster.write_local("big", "shorter");
    cluster.signal("dn1", Signal::CONT);
    failed(put.finish(), "changed while it was being read");
    cluster.fails("ls /big", "No such file");
}

#[test]
fn a_cluster_is_set_up_by_hand_as_for_several_machines() {
    let (owner, port) = (Cluster::unstarted(""), rand::random_range(30_000..32_000));
    let admin = owner.at("admin");
    admin.ok(&format!("admin init 127.0.0.1:{port} nn"));
    let _namenode = owner.at("nn").spawn("namenode");
    wait_until("the NameNode answers", || admin.run("ls /").status.success());
    admin.ok("admin add-node first dn");
    let _datanode = owner.at("dn").spawn("datanode");
    admin.feed("put - text", b"up up");
    admin.ok("run wordcount text counts");
    assert_eq!(admin.ok("cat counts/part-r-00000"), "up\t2\n");
}

#[test]
fn what_could_mean_two_things_is_refused_and_nothing_is_lost() {
    let cluster = Cluster::start(1, "");
    cluster.write_local("books/x/f", "x");
    cluster.write_local("books/y/f", "y");
    cluster.fails("moveFromLocal -f books/x/f books/y/f /", "same name");
    for _ in 0..2 {
        cluster.ok("put -update books /books");
    }
    assert_eq!(cluster.ok("ls -C /books"), "/books/x\n/books/y\n");
    cluster.fails("put -update books /tmp", "may be the copy");
    cluster.fails("mv /books/x/f /absent/", "No such file");
    assert_eq!(cluster.run("rm /books/x/f -skipTrash").status.code(), Some(255));
    cluster.feed("put - /books/[x]", b"");
    cluster.fails("rm -r /books/[x]", "is a name");

    let mut writer = cluster.spawn("appendToFile - /books/y/f");
    writer.write(&random_bytes(3 * MIB));
    wait_until("the file is open", || !cluster.writing_nodes().is_empty());
    cluster.fails("moveToLocal /books/y/f moved", "being written");
    succeeded(writer.finish());
    assert_eq!(cluster.bytes("cat /books/?/f").len(), 2 + 3 * MIB);

    cluster.kill(&["dn1"]);
    cluster.await_problem("silent");
    cluster.fails("admin remove-node dn1", "--force");
}
