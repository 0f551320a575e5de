//! The same answers as Hadoop.

use std::fs;

use serde_json::Value;

use crate::harness::*;

#[test]
fn wordcount_writes_what_hadoop_writes() {
    let cluster = Cluster::start(3, "");
    succeeded(cluster.command("put").arg(testdata("wordcount")).arg("/cases").output().unwrap());
    let cases: Vec<_> =
        fs::read_dir(testdata("wordcount")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(cases.len(), 34);
    for (folder, is_local) in cases.iter().flat_map(|folder| [(folder, false), (folder, true)]) {
        let (name, case) =
            (folder.file_name().unwrap().to_str().unwrap(), read_json(&folder.join("case.json")));
        let mut command = cluster.command(&format!(
            "run wordcount --json --reducers {} {}",
            case["reducers"],
            if is_local { "--local" } else { "" }
        ));
        command.args(
            case["properties"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| format!("-D{name}={}", value.as_str().unwrap())),
        );
        let base = if is_local { folder.display().to_string() } else { format!("/cases/{name}") };
        command.args(
            case["inputs"]
                .as_array()
                .unwrap()
                .iter()
                .map(|input| format!("{base}/{}", input.as_str().unwrap())),
        );
        let output = format!("{name}-{is_local}");
        let status: Value =
            serde_json::from_slice(&succeeded(command.arg(&output).output().unwrap())).unwrap();

        assert_eq!(status["counters"]["TOTAL_LAUNCHED_MAPS"], case["splits"], "{name}");
        for (counter, count) in case["counters"].as_object().unwrap() {
            assert_eq!(&status["counters"][counter], count, "{name}: {counter}");
        }
        if !is_local {
            cluster.ok(&format!("get {output}"));
        }
        let (output, expected) = (cluster.work.join(output), files_below(&folder.join("expected")));
        assert_eq!(files_below(&output).len(), expected.len() + 1, "{name}");
        assert_eq!(fs::read(output.join("_SUCCESS")).unwrap(), b"");
        for part in expected {
            assert!(
                fs::read(output.join(part.file_name().unwrap())).unwrap()
                    == fs::read(&part).unwrap(),
                "{}",
                part.display()
            );
        }
    }
}

/// Whether `found` is `expected` with its placeholders filled in.
fn matches(expected: &str, found: &str) -> bool {
    let (start, placeholder) = match ["<DATE> <TIME>", "<COMMAND-LIST>", "<GENERIC-OPTIONS>"]
        .iter()
        .filter_map(|name| Some((expected.find(name)?, name)))
        .min()
    {
        Some(first) => first,
        None => return expected == found,
    };
    let Some(rest) = found.strip_prefix(&expected[..start]) else { return false };
    let lengths = if placeholder.contains("DATE") { 16..=16 } else { 1..=rest.len() };
    lengths.into_iter().any(|length| {
        rest.get(length..).is_some_and(|rest| matches(&expected[start + placeholder.len()..], rest))
    })
}

#[test]
fn the_shell_prints_what_hadoops_prints() {
    let (cluster, oracle) = (Cluster::start(1, ""), read_json(&testdata("fsshell.json")));
    cluster.ok("admin add-user alice alice-home");
    let alice = cluster.at("alice-home");
    let properties =
        "[properties]\ndfs.replication = 1\ndfs.blocksize = '128m'\nfs.trash.interval = 0\n";
    let config = alice.home.join("config.toml");
    fs::write(&config, fs::read_to_string(&config).unwrap() + properties).unwrap();
    for (name, bytes) in oracle["local_files"].as_object().unwrap() {
        alice.write_local(name, hex::decode(bytes.as_str().unwrap()).unwrap());
    }

    let steps = oracle["steps"].as_array().unwrap();
    assert_eq!(steps.len(), 200);
    for step in steps {
        let mut command = alice.command("dfs");
        command.args(step["argv"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        let mut process = Process::spawn(command);
        process.write(step["stdin"].as_str().unwrap_or_default().as_bytes());
        let output = process.finish();
        assert_eq!(output.status.code().unwrap(), step["exit"], "{}: {output:?}", step["argv"]);
        for (stream, found) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
            let expected =
                step[stream].as_str().unwrap().replace("<FS>", "").replace("<HOME>", "/user/alice");
            let found = String::from_utf8_lossy(found);
            let is_compared = stream == "stdout" || step["compare_stderr"] != false;
            assert!(
                !is_compared || matches(&expected, &found),
                "{}\nexpected {expected:?}\n   found {found:?}",
                step["argv"]
            );
        }
        for (name, text) in step["local_files_written"].as_object().into_iter().flatten() {
            assert_eq!(
                &fs::read_to_string(alice.work.join(name)).unwrap(),
                text,
                "{}",
                step["argv"]
            );
        }
    }
}
