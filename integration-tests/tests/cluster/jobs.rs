//! Jobs on a cluster, while things go wrong.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;

pub fn counts(cluster: &Cluster) -> Vec<String> {
    sorted_lines(&cluster.ok("cat /out/part-*"))
}

fn status(cluster: &Cluster, job: &str) -> Value {
    cluster.json(&format!("job status --json {job}"))
}

/// Starts the test job, whose maps of the files that end with `gated` wait until the gate is removed.
fn start_gated(cluster: &Cluster, gated: &str, options: &str) -> String {
    cluster.ok("mkdir /gate");
    cluster
        .ok(&format!("run {TEST_JOB} --detach --gated {gated} {options} /in /out"))
        .trim()
        .to_owned()
}

/// Tasks, and what they start, have their current folder in a node's scratch space.
pub fn task_processes(cluster: &Cluster) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(|process| {
            process
                .path()
                .join("cwd")
                .read_link()
                .is_ok_and(|folder| folder.starts_with(&cluster.home))
        })
        .count()
}

pub fn assert_nothing_is_left(cluster: &Cluster) {
    wait_until("no task process is left", || task_processes(cluster) == 0);
    let has_scratch = |node: &String| {
        cluster
            .folder(node)
            .join("scratch")
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some())
    };
    wait_until("no scratch file is left", || !cluster.pids().keys().any(has_scratch));
    assert!(!cluster.ok("ls -C /").contains("_temporary"));
}

#[test]
fn with_one_replica_every_map_is_local_and_reducers_fetch_from_other_nodes() {
    let (cluster, text) =
        (Cluster::start(5, "[jobtracker]\nlocality_wait = '60s'"), random_text(60_000));
    cluster.feed("put -D dfs.replication=1 -D dfs.blocksize=32k - /in", text.as_bytes());
    let hosts = cluster.hosts("/in");
    assert!(hosts.iter().collect::<BTreeSet<_>>().len() > 2);
    let counters = &cluster.json("run wordcount --json --reducers 3 /in /out")["counters"];
    assert_eq!(counts(&cluster), word_counts(&text));
    assert_eq!(counters["DATA_LOCAL_MAPS"], counters["TOTAL_LAUNCHED_MAPS"]);
    assert!(counters["DATA_LOCAL_MAPS"].as_u64().unwrap() as usize >= hosts.len() - 1);
    assert!(
        counters["REMOTE_SHUFFLE_BYTES"].as_u64()
            > counters["REDUCE_SHUFFLE_BYTES"].as_u64().map(|all| all / 2)
    );
    assert_nothing_is_left(&cluster);
}

#[test]
fn a_line_across_two_real_blocks_is_read_once() {
    let cluster = Cluster::start(3, "");
    let line = format!("{}\n", "x".repeat(1023));
    let text = format!(
        "{}{}across the-edge\n{}",
        line.repeat(65_535),
        " ".repeat(1014),
        line.repeat(8000)
    );
    assert_eq!(&text[64 * MIB - 3..64 * MIB + 5], "the-edge");
    cluster.feed("put - /in", text.as_bytes());
    assert_eq!(cluster.json("locate --json /in")[1]["offset"], 64 * MIB);
    let counters = &cluster.json("run wordcount --json /in /out")["counters"];
    assert_eq!([&counters["TOTAL_LAUNCHED_MAPS"], &counters["MAP_INPUT_RECORDS"]], [2, 73_536]);
    assert_eq!(counts(&cluster), ["across\t1", "the-edge\t1", &format!("{}\t73535", line.trim())]);
}

/// Stores ten blocks of text, and a last small file that can be gated. Returns all the text.
pub fn store_input(cluster: &Cluster) -> String {
    let text = random_text(20_000);
    cluster.ok("mkdir /in");
    cluster.feed(
        &format!("put -D dfs.blocksize={} - /in/text", text.len().div_ceil(10)),
        text.as_bytes(),
    );
    cluster.feed("put - /in/last", b"the end\n");
    text + "the end\n"
}

/// The nodes that have finished map outputs, those with most first.
fn nodes_with_outputs(cluster: &Cluster) -> Vec<String> {
    let outputs = |node: &String| {
        files_below(&cluster.folder(node).join("scratch"))
            .iter()
            .filter(|file| file.to_string_lossy().contains("attempt_"))
            .count()
    };
    let mut nodes: Vec<_> = cluster.pids().into_keys().filter(|node| outputs(node) > 0).collect();
    nodes.sort_by_key(|node| std::cmp::Reverse(outputs(node)));
    nodes
}

#[test]
fn two_of_five_nodes_die_during_the_maps() {
    let cluster = Cluster::start(5, &format!("{HASTY}[tasktracker]\nmap_slots = 1"));
    let text = store_input(&cluster);
    let job = start_gated(&cluster, "text", &format!("--reducers 2 {OVER_QUIC}"));
    wait_until("every node runs a map", || {
        status(&cluster, &job)["maps"]["running"].as_u64() >= Some(5)
    });
    cluster.kill(&["dn2", "dn4"]);
    cluster.ok("rmdir /gate");
    let counters = &cluster.json(&format!("job wait --json {job}"))["counters"];
    assert_eq!(counts(&cluster), word_counts(&text));
    assert!(
        counters["NUM_KILLED_MAPS"].as_u64() >= Some(2) && counters["NUM_FAILED_MAPS"].is_null(),
        "{counters}"
    );
    assert_eq!([&counters["MAP_INPUT_RECORDS"], &counters["test.maps"]], [20_001, 11]);
    wait_until("the input has crossed QUIC", || cluster.bytes_served() >= text.len() as u64);
    cluster.await_copies("/in/text", 3, &["dn2", "dn4"]);
    assert_nothing_is_left(&cluster);
}

#[test]
fn two_of_five_nodes_die_during_the_shuffle() {
    // Nodes are not given up for lost here, so it is the reducers who find the outputs gone.
    let cluster = Cluster::start(
        5,
        &format!("{HASTY}[jobtracker]\nlost_after = '20s'\nspeculate_after = '1s'"),
    );
    let text = store_input(&cluster);
    let job = start_gated(
        &cluster,
        "last",
        "--reducers 3 -D mapreduce.job.reduce.slowstart.completedmaps=1",
    );
    wait_until("all maps but one are done", || status(&cluster, &job)["maps"]["finished"] == 10);
    let victims = &nodes_with_outputs(&cluster)[..2];
    victims.iter().for_each(|node| cluster.signal(node, Signal::STOP));
    cluster.ok("rmdir /gate");
    wait_until("reducers have fetched some", || {
        status(&cluster, &job)["reduces"]["running"].as_u64() >= Some(1)
    });
    cluster.kill(victims);
    let counters = &cluster.json(&format!("job wait --json {job}"))["counters"];
    assert_eq!(counts(&cluster), word_counts(&text));
    assert!(counters["TOTAL_LAUNCHED_MAPS"].as_u64() >= Some(13), "{counters}");
    assert_eq!(counters["MAP_INPUT_RECORDS"], 20_001);
    cluster.await_copies("/out/part-r-00000", 3, victims);
}

#[test]
fn reducers_restart_when_a_map_gives_other_records_the_second_time() {
    let cluster = Cluster::start(3, "");
    store_input(&cluster);
    let job = start_gated(&cluster, "last", "--reducers 3 --varies");
    wait_until("the reducers have all that there is", || {
        status(&cluster, &job)["reduces"]["done"].as_f64() > Some(0.3)
    });
    cluster.kill(&nodes_with_outputs(&cluster)[..1]);
    wait_until("its maps have run again", || {
        let status = status(&cluster, &job);
        status["counters"]["NUM_KILLED_REDUCES"].as_u64() > Some(1)
            && status["maps"]["finished"] == 10
    });
    cluster.ok("rmdir /gate");
    cluster.ok(&format!("job wait {job}"));
    // Each map's words are spread over the reducers, and carry the number of the attempt.
    let lines = counts(&cluster);
    let versions: BTreeSet<_> = lines
        .iter()
        .filter_map(|line| Some((line.split_once(':')?.0, line.split_once('\t')?.1)))
        .collect();
    assert_eq!(versions.len(), 11, "{versions:?}");
    assert!(versions.iter().any(|(_, attempt)| *attempt != "0"));
}

#[test]
fn failed_attempts_are_retried_and_a_failed_job_explains_itself() {
    let cluster = Cluster::start(2, "");
    cluster.feed("put - /in", b"a b a\n");
    let errors = cluster
        .fails(&format!("run {TEST_JOB} --panics 4 /in /out"), "task m_000000 failed 4 times");
    assert!(
        ["`/in'", "byte", "panicked: as planned", "| cleaned up"]
            .iter()
            .all(|part| errors.contains(part)),
        "{errors}"
    );
    cluster.fails("ls /out", "No such file");
    assert_nothing_is_left(&cluster);

    let status = cluster.json(&format!("run {TEST_JOB} --json --panics 3 /in /out"));
    assert_eq!(cluster.ok("cat /out/*"), "a\t2\nb\t1\n");
    assert_eq!(
        ["NUM_FAILED_MAPS", "NUM_FAILED_REDUCES", "test.maps"]
            .map(|name| &status["counters"][name]),
        [3, 3, 1]
    );

    let job = status["id"].as_str().unwrap();
    wait_until("the job is in history", || cluster.ok("ls /system/jobs/running").is_empty());
    cluster.kill_all();
    cluster.ok("cluster start");
    assert_eq!(cluster.ok(&format!("job logs {job}")).matches("failed: ").count(), 6);
    assert_eq!(
        cluster
            .json("job list --json")
            .as_array()
            .unwrap()
            .iter()
            .map(|job| &job["state"])
            .collect::<Vec<_>>(),
        ["FAILED", "SUCCEEDED"]
    );
}

#[test]
fn ctrl_c_kills_a_job_but_losing_the_namenode_does_not() {
    let cluster = Cluster::start(2, "");
    let text = store_input(&cluster);
    cluster.ok("mkdir /gate /out");
    cluster.feed("put - /out/old", b"old");
    let command = format!("run {TEST_JOB} --overwrite --gated last /in /out");
    let is_at_the_gate =
        |number: usize| cluster.json("job list --json")[number]["maps"]["finished"] == 10;

    let mut run = cluster.spawn(&command);
    wait_until("it runs", || is_at_the_gate(0));
    run.signal(Signal::INT);
    failed(run.finish(), "was killed");
    assert_eq!(cluster.ok("cat /out/*"), "old");
    assert_nothing_is_left(&cluster);

    let run = cluster.spawn(&command);
    wait_until("it runs", || is_at_the_gate(1));
    cluster.kill(&["nn1"]);
    cluster.ok("cluster start");
    cluster.ok("rmdir /gate");
    succeeded(run.finish());
    assert_eq!(counts(&cluster), word_counts(&text));
    assert_eq!(cluster.ok("cat .Trash/Current/out/old"), "old");
    assert_nothing_is_left(&cluster);
}

#[test]
fn both_collectors_spill_and_merge_within_tiny_budgets() {
    let (cluster, text) = (Cluster::start(2, ""), random_text(150_000));
    cluster.feed("put -D dfs.blocksize=1m - /in", text.as_bytes());
    let tiny = "-D io.sort.mb=1 -D io.sort.factor=2 -D mapreduce.reduce.memory.mb=64 -D mapreduce.reduce.shuffle.input.buffer.percent=0.05";
    for job in ["wordcount", TEST_JOB] {
        let counters = &cluster
            .json(&format!("run {job} --json --overwrite --reducers 2 {tiny} /in /out"))["counters"];
        assert_eq!(counts(&cluster), word_counts(&text));
        assert!(
            counters["SPILLED_RECORDS"].as_u64()
                > counters["REDUCE_INPUT_RECORDS"].as_u64().map(|once| 2 * once),
            "{counters}"
        );
    }
}

#[test]
fn a_text_counts_the_same_however_it_was_saved_and_what_is_not_text_is_refused() {
    let cluster = Cluster::start(1, "");
    let text = "naïve café 日本語\nsecond line café\n".repeat(40);
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
    };
    let saved: [Vec<u8>; 5] = [
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{text}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for bytes in saved {
        cluster.feed("put -f -D dfs.blocksize=513 - /in", &bytes);
        cluster.ok("run wordcount --overwrite /in /out");
        assert_eq!(counts(&cluster), word_counts(&text));
    }
    let gzip = std::fs::read(testdata("wordcount/25-gzip/input/a.txt.gz")).unwrap();
    let refused: [(&str, &[u8]); 6] = [
        ("app.log.1", &gzip),
        ("cut.gz", &gzip[..1000]),
        ("empty.gz", b""),
        ("plain.gz", b"text"),
        ("plain.bz2", b"text"),
        ("a.zip", b"PK\x03\x04text"),
    ];
    for (name, bytes) in refused {
        cluster.feed(&format!("put - /{name}"), bytes);
        cluster.fails(&format!("run wordcount /{name} /refused"), name);
    }
}
