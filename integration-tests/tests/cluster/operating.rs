//! What an operator does.

use std::fs;

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn a_wrong_setting_is_refused_by_name_with_the_nearest_right_one() {
    let cases = [
        ("[datanode]\ndisk = []", "`disk`; did you mean `disks`?"),
        ("[gatway]", "did you mean `gateway`?"),
        ("[log]\nformat = \"JSON\"", "did you mean `json`?"),
        ("[namenode]\nrepair_after = \"soon\"", "repair_after"),
        ("[namenode]\nsilent_after = \"1ms\"", "silent_after must be"),
        ("[properties]\ndfs.replicaton = 2", "did you mean dfs.replication?"),
        ("[properties]\nio.sort.mb = 0", "io.sort.mb is \"0\""),
    ];
    for (config, complaint) in cases {
        let cluster = Cluster::unstarted(config);
        cluster.fails("cluster start", complaint);
        assert!(String::from_utf8_lossy(&cluster.run("doctor").stdout).contains(complaint));
    }
}

#[test]
fn the_reference_is_what_the_code_reads() {
    let reference = Cluster::unstarted("").ok("config");
    let manual = |page| fs::read_to_string(repository("docs").join(page)).unwrap();
    assert!(manual("configuration.md").contains(&reference), "paste in `hdfs config`");
    let is_setting =
        |line: &&str| line.contains(" = ") && !line.ends_with("...") && !line.contains('@');
    let uncommented =
        reference.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    Cluster::start(1, &uncommented.collect::<Vec<_>>().join("\n"));

    let manuals = ["configuration.md", "jobs.md", "streaming.md"].map(manual).concat();
    let all = [minihdfs_mapreduce::properties::ALL, minihdfs_client::properties::FILE_SYSTEM];
    let names = all.concat().into_iter().map(|it| it.0[0].trim_start_matches("mapreduce."));
    assert_eq!(names.filter(|name| !manuals.contains(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_planned_restart_finishes_the_write_and_starts_no_repair() {
    let cluster = Cluster::start(4, &format!("{HASTY}\n[log]\nformat = \"json\""));
    let bytes = random_bytes(4 * MIB);
    let mut put = cluster.spawn("put - /file");
    put.write(&bytes[..3 * MIB]);
    wait_until("it is being written", || cluster.writing_nodes().len() == 3);
    let (pipeline, node) = (cluster.writing_nodes(), cluster.writing_nodes().remove(0));
    cluster.signal(&node, Signal::TERM);
    cluster.await_problem("was stopped for a restart");
    put.write(&bytes[3 * MIB..]);
    succeeded(put.finish());
    wait_until("it has stopped", || !cluster.pids().contains_key(&node));
    wait_until("a repair would be overdue", || {
        cluster.report("silent_for")[&node]["secs"].as_u64() >= Some(6)
    });
    assert_eq!(cluster.replica_files("").len(), 3);
    cluster.ok("cluster start");
    assert_eq!(cluster.hosts("/file"), [pipeline]);

    let log = fs::read_to_string(cluster.folder(&node).join("log")).unwrap();
    let level = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["level"].clone();
    assert_eq!(log.lines().map(level).collect::<Vec<_>>(), ["INFO"; 3]);
}

#[test]
fn an_invitation_admits_only_whom_it_names_once_and_for_a_while() {
    let cluster = Cluster::start(1, "");
    let invite = |whom: &str| {
        cluster.ok(&format!("admin invite {whom}")).trim().rsplit(' ').next().unwrap().to_owned()
    };
    let anns = invite("user ann");
    cluster.at("node").fails(&format!("datanode --join {anns}"), "is for a User");
    cluster.at("ann").fails(&format!("join {}", &anns[..500]), "not a whole invitation");
    cluster.at("ann").ok(&format!("join {anns}"));
    cluster.at("ann").feed("put - notes", b"hers");
    cluster.at("ann").fails("admin invite datanode", "only an administrator");
    cluster.at("eve").fails(&format!("join {anns}"), "has been used");
    cluster.at("late").fails(&format!("join {}", invite("user bob --for 0s")), "expired");

    let nodes = invite("datanode");
    cluster.at("one").fails(&format!("join --name dn1 {nodes}"), "is called dn1 already");
    cluster.at("one").ok(&format!("join --name one {nodes}"));
    cluster.at("two").fails(&format!("join --name one {nodes}"), "is called one already");
    let _node = cluster.at("two").spawn(&format!("datanode --name two --join {nodes}"));
    wait_until("it is live", || cluster.report("is_live").get("two").is_some_and(|it| *it == true));
    cluster.fails("admin invite datanode two", "is called two already");
    cluster.ok(&format!("admin invite cancel {nodes}"));
    cluster.at("three").fails(&format!("join --name three {nodes}"), "cancelled");

    let (bobs, carols) = (invite("user bob"), invite("user carol"));
    cluster.ok("admin revoke-user bob");
    invite("user bob");
    cluster.at("bob").fails(&format!("join {bobs}"), "has been revoked");
    invite("user carol --admin");
    cluster.at("carol").ok(&format!("join {carols}"));
    cluster.at("carol").fails("admin invite datanode", "only an administrator");
    cluster.fails("admin invite user dave --admin --for 30d", "7 days");
    assert!(!cluster.ok("admin users").contains("dave"));
}

#[test]
fn a_node_refuses_data_in_a_newer_format_by_name() {
    let cluster = Cluster::start(1, "");
    cluster.ok("admin backup backup");
    cluster.ok("cluster stop");
    for (node, file, marker) in
        [("dn1", "replicas/format", "replicas 1"), ("nn1", "checkpoint", "checkpoint 001")]
    {
        let path = cluster.folder(node).join(file);
        let original = fs::read(&path).unwrap();
        let mut newer = original.clone();
        newer["minihdfs ".len() + marker.len() - 1] = b'2';
        fs::write(&path, newer).unwrap();
        let message = cluster.fails("cluster start", "needs a newer hdfs");
        assert!(message.contains(&*cluster.folder(node).to_string_lossy()), "{message}");
        cluster.ok("cluster stop");
        fs::write(path, original).unwrap();
    }
}

#[test]
fn completions_and_the_manual_cover_both_kinds_of_command() {
    let user = Cluster::unstarted("");
    for words in ["completions bash", "completions zsh", "completions fish", "man"] {
        let text = user.ok(words);
        assert!(["appendToFile", "decommission"].iter().all(|it| text.contains(it)), "{words}");
    }
}
