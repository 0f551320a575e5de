//! Streaming jobs, side files, and what a task may touch.

use std::process::Output;

use serde_json::Value;

use crate::harness::*;
use crate::jobs::assert_nothing_is_left;

const ONE_ATTEMPT: &str = "-D mapreduce.map.maxattempts=1";

/// Streams /in to a new /out. `commands` are flags with values that may hold spaces.
fn stream(cluster: &Cluster, options: &str, commands: &[&str]) -> Output {
    cluster.ok("rm -r -f -skipTrash /out");
    cluster
        .command(&format!("run streaming --json -input /in -output /out {options}"))
        .args(commands)
        .output()
        .unwrap()
}

#[track_caller]
fn result(cluster: &Cluster, options: &str, commands: &[&str]) -> (String, Value) {
    let status: Value =
        serde_json::from_slice(&succeeded(stream(cluster, options, commands))).unwrap();
    (cluster.ok("cat /out/part-*"), status["counters"].clone())
}

#[cfg(feature = "python")]
fn shell(cluster: &Cluster, script: &str) {
    succeeded(
        std::process::Command::new("sh")
            .args(["-ec", script])
            .current_dir(&cluster.work)
            .output()
            .unwrap(),
    );
}

#[cfg(feature = "python")]
#[test]
fn the_python_example_counts_errors_in_gzipped_dated_logs() {
    let cluster = Cluster::start(2, "");
    cluster.write_local("in/access-2026-03-01.log", "GET / 200\nGET /a 500\nGET /b 503\nnoise\n");
    cluster.write_local("in/access-2026-03-02.log", "GET /a 502\r\n");
    shell(&cluster, "gzip in/*");
    cluster.ok("put in /in");
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/daily-errors");
    let options = format!(
        "-files {example}/mapper.py,{example}/reducer.py -mapper mapper.py -combiner reducer.py -reducer reducer.py"
    );
    let (output, counters) = result(&cluster, &options, &[]);
    assert_eq!(output, "2026-03-01\t2\n2026-03-02\t1\n");
    assert_eq!([&counters["logs.malformed"], &counters["REDUCE_INPUT_RECORDS"]], [1, 2]);
    cluster.ok(&format!("run streaming --local -input in -output out {options}"));
    assert_eq!(std::fs::read_to_string(cluster.work.join("out/part-00000")).unwrap(), output);
}

#[test]
fn key_fields_separators_and_formats_follow_hadoop() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /in", b"b.9.x\r\na.10.y\ra.9.z\nb.10\n");
    assert_eq!(
        result(&cluster, "-mapper cat -reducer cat", &[]).0,
        "a.10.y\t\na.9.z\t\nb.10\t\nb.9.x\t\n"
    );
    let fields = "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=2 -D map.output.key.field.separator=. \
        -D mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator \
        -D mapreduce.partition.keycomparator.options=-k2,2n -D mapreduce.partition.keypartitioner.options=-k1,1 \
        -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner -numReduceTasks 2 -mapper cat -reducer cat";
    assert_eq!(result(&cluster, fields, &[]).0, "b.9\tx\nb.10\t\na.9\tz\na.10\ty\n");

    result(&cluster, "-reducer NONE -inputformat NLineInputFormat -mapper cat", &[]);
    assert_eq!(cluster.ok("ls -C /out/part-*").lines().count(), 4);

    cluster.ok("run streaming -input /in -output /seq -outputformat SequenceFileOutputFormat -D mapred.output.compress=true");
    cluster.ok("run streaming -input /seq -output /back -inputformat SequenceFileAsTextInputFormat -D mapred.output.compress=true -D mapred.output.compression.codec=gzip");
    assert_eq!(cluster.ok("text /back/part-00000.gz"), "a.10.y\t\na.9.z\t\nb.10\t\nb.9.x\t\n");

    for case in read_json(&testdata("keyfields.json"))["aggregate"].as_array().unwrap() {
        cluster.feed("put -f - /in", case["map_output"].as_str().unwrap().as_bytes());
        assert_eq!(result(&cluster, "-mapper cat -reducer aggregate", &[]).0, case["output"]);
    }
}

#[test]
fn commands_may_stop_reading_or_flood_but_not_fail_hang_or_swell() {
    let (cluster, text) = (Cluster::start(1, ""), "a line of text\n".repeat(200_000));
    cluster.feed("put - /in", text.as_bytes());
    assert_eq!(result(&cluster, "", &["-mapper", "head -1"]).0, "a line of text\t\n".repeat(2));
    let flood =
        "sh -c 'yes 0123456789012345678901234567890123456789 | head -c 100000000 >&2; wc -l'";
    assert_eq!(result(&cluster, "-D mapreduce.job.maps=1", &["-mapper", flood]).0, "200000\t\n");

    let fails = |options: &str, mapper, cause| {
        failed(stream(&cluster, &format!("{ONE_ATTEMPT} {options}"), &["-mapper", mapper]), cause)
    };
    let message = fails("", "sh -c 'echo last words >&2; exit 3'", "exit status: 3");
    assert!(message.contains("last words") && message.contains("`/in'"), "{message}");
    fails("", "./unsent.py", "-files");
    fails("-D mapreduce.task.timeout=1000", "sleep 1000", "mapreduce.task.timeout");
    let swell = "sh -c '(head -c 400000000 /dev/zero; sleep 1000) | tail'";
    fails("-D mapreduce.map.memory.mb=200", swell, "mapreduce.map.memory.mb");
    assert_nothing_is_left(&cluster);
}

#[test]
fn hadoops_options_and_side_outputs_work_and_the_impossible_is_refused() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /in", b"a\n");
    let property = "<property><name>my.word</name><value>a &amp; b</value></property>";
    cluster.write_local("site.xml", format!("<configuration>{property}</configuration>"));
    let mapper = "sh -c 'cd $mapreduce_task_output_dir; mkdir d=1; echo $my_word > d=1/note; cat'";
    let output =
        stream(&cluster, "-conf site.xml -jobconf mapred.map.tasks=1", &["-mapper", mapper]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("-jobconf is an older form of -D"));
    assert_eq!(cluster.ok("cat /out/d=1/note /out/part-00000"), "a & b\na\t\n");

    failed(stream(&cluster, "", &["-mapper", mapper]), "have both written \"d=1/note\"");
    failed(stream(&cluster, "-D mapreduce.reduce.memory.mb=1048576", &[]), "the largest node has");
    let refused = stream(&cluster, "-io typedbytes", &[]);
    assert!(String::from_utf8_lossy(&refused.stderr).contains("-io is not supported"));
}

#[test]
fn logs_show_running_and_killed_attempts() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /in", b"a\n");
    let mapper = "sh -c 'seq 100000 >&2; sleep 1000'";
    let status: Value =
        serde_json::from_slice(&stream(&cluster, "--detach", &["-mapper", mapper]).stdout).unwrap();
    let job = status["id"].as_str().unwrap();
    let logs = || cluster.ok(&format!("job logs {job}"));
    wait_until("the log arrives", || logs().contains("\n100000"));
    assert!(logs().contains("dn1, running\n[the first 572511 bytes are not kept]"));
    cluster.ok(&format!("job kill {job}"));
    assert!(logs().contains("dn1, killed") && logs().contains("\n100000"));
}

#[test]
fn a_huge_record_and_a_key_larger_than_memory_get_through() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /in", b"x");
    let wide = "sh -c 'head -c 50000000 /dev/zero | tr -c x x'";
    assert_eq!(result(&cluster, "", &["-mapper", wide, "-reducer", "wc -c"]).0, "50000002\t\n");
    let deep = format!("sh -c 'yes \"key\t{}\" | head -n 200000'", "v".repeat(1000));
    assert_eq!(
        result(
            &cluster,
            "-D mapreduce.reduce.memory.mb=128",
            &["-mapper", &deep, "-reducer", "wc -l"]
        )
        .0,
        "200000\t\n"
    );
}

#[test]
fn small_files_share_tasks_but_not_commands_and_unreadable_ones_can_be_skipped() {
    let cluster = Cluster::start(1, "");
    (0..50).for_each(|number| cluster.write_local(&format!("in/{number:02}"), "text\n"));
    cluster.write_local("in/bad.gz", "this is not gzip");
    cluster.ok("put in /in");
    let mapper = ["-mapper", "printenv mapreduce_map_input_file"];
    failed(stream(&cluster, ONE_ATTEMPT, &mapper), "/in/bad.gz");
    let (output, counters) = result(&cluster, "-D mapreduce.input.skip.unreadable=true", &mapper);
    assert!(output.lines().eq((0..50).map(|number| format!("/in/{number:02}\t"))), "{output}");
    assert_eq!([&counters["TOTAL_LAUNCHED_MAPS"], &counters["UNREADABLE_SPLITS"]], [1, 1]);
}

#[cfg(feature = "python")]
#[test]
fn python_files_and_archives_are_sent_but_none_leaves_its_folder() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /in", b"x");
    cluster.feed("put - /stored", b"stored\n");
    cluster.write_local("data/inner", "packed\n");
    shell(
        &cluster,
        "tar czf a.tgz data; python3 -m zipfile -c a.zip data; cd data; tar cPf ../bad.tar ../a.zip",
    );
    shell(&cluster, "cp a.tgz a.tar.gz");
    cluster.fails("run wordcount --local a.tar.gz out", "it is tar data");
    cluster.write_local("main.py", "import helper");
    cluster.write_local("helper.py", "print('helped')");
    assert_eq!(
        result(&cluster, "-files main.py,helper.py", &["-mapper", "python3 main.py"]).0,
        "helped\t\n"
    );
    let options = "-archives a.tgz#t,a.zip -files hdfs:///stored#s -reducer NONE";
    assert_eq!(
        result(&cluster, options, &["-mapper", "cat t/data/inner a.zip/data/inner s"]).0,
        "packed\t\npacked\t\nstored\t\n"
    );
    failed(
        stream(&cluster, &format!("{ONE_ATTEMPT} -archives bad.tar"), &[]),
        "outside its folder",
    );
}

#[cfg(feature = "python")]
#[test]
fn python_runs_from_a_virtualenv_with_a_compiled_module() {
    let tools = tempfile::tempdir().unwrap();
    let venv = tools.path().display();
    let cluster = Cluster::start(1, &format!("[tasktracker]\nreadable = ['{venv}']"));
    // A compiled module that only this virtualenv has.
    cluster.write_local("answer.c", "int answer(void) { return 42; }");
    shell(
        &cluster,
        &format!(
            "/usr/bin/python3 -m venv --without-pip {venv}; cc -shared -fPIC answer.c -o {venv}/lib/answer.so"
        ),
    );
    cluster.feed("put - /in", b"x");
    let python = format!(
        "{venv}/bin/python -c 'import ctypes, sys; print(ctypes.CDLL(sys.prefix + \"/lib/answer.so\").answer())'"
    );
    assert_eq!(result(&cluster, "", &["-mapper", &python]).0, "42\t\n");
}

#[cfg(feature = "root")]
#[test]
fn a_task_has_a_tmp_of_its_own_which_opens_nothing_else() {
    let cluster = Cluster::start(1, "");
    cluster.feed("put - /in", b"x");
    cluster.write_local("side", "kept\n");
    let (name, key) = (
        format!("/tmp/task-{}", std::process::id()),
        cluster.folder("dn1").join("credentials.pem"),
    );
    assert!(key.exists());
    let script = format!(
        "sh -c 'echo own >{name} && cp {name} /dev/shm/f && ! (echo changed >side) && ! cat {} && cat /dev/shm/f side'",
        key.display()
    );
    succeeded(stream(&cluster, "-files side", &["-mapper", &script]));
    assert_eq!(cluster.ok("cat /out/part-00000"), "kept\t\nown\t\n");
    assert!(!std::path::Path::new(&name).exists());
}

#[test]
fn a_task_can_touch_neither_keys_nor_replicas() {
    // In /tmp they would be out of its sight as well.
    let cluster = Cluster::unstarted_in("/var/tmp".as_ref(), "");
    cluster.ok("cluster start --datanodes 1");
    cluster.feed("put - /in", b"x");
    if !minihdfs_mapreduce::tasktracker::can_confine() {
        return eprintln!("this kernel cannot confine tasks");
    }
    let key = cluster.folder("dn1").join(minihdfs_proto::security::Credentials::FILE);
    for file in [&key, &cluster.replica_files("dn1")[0]].map(|file| file.display()) {
        for attempt in ["cat", "rm", "chmod 0", "truncate -s 0"] {
            let message = failed(
                stream(&cluster, ONE_ATTEMPT, &["-mapper", &format!("{attempt} {file}")]),
                "exit status: 1",
            );
            assert!(
                message.contains("Permission denied") || message.contains("not permitted"),
                "{message}"
            );
        }
    }
    failed(
        stream(
            &cluster,
            ONE_ATTEMPT,
            &["-mapper", &format!("sh -c 'kill -0 {}'", cluster.pids()["dn1"].as_raw_nonzero())],
        ),
        "not permitted",
    );
}
