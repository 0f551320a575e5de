//! The jobs that come with `hdfs`, other than WordCount and Streaming.

use crate::harness::*;

#[test]
fn terasort_sorts_what_teragen_makes_and_teravalidate_can_tell() {
    let cluster = Cluster::start(2, "");
    let generated = cluster.json("run teragen --json -D dfs.blocksize=1m 50000 /rows");
    cluster.fails("run teravalidate /rows /report", "comes after");
    cluster.ok("run terasort --reducers 4 /rows /sorted");
    cluster.ok("run teravalidate /sorted /report");
    let checksum = generated["counters"]["teragen.CHECKSUM"].as_i64().unwrap();
    assert_eq!(cluster.ok("cat /report/part-r-00000"), format!("checksum\t{checksum:x}\n"));

    let rows = cluster.bytes("cat /rows/part-*");
    let mut rows: Vec<_> = rows.chunks(100).collect();
    rows.sort();
    assert!(cluster.bytes("cat /sorted/part-*") == rows.concat());
    let sizes = cluster.ok("stat %b /sorted/part-*");
    assert!(
        sizes.lines().all(|size| (1_000_000..1_500_000).contains(&size.parse::<u32>().unwrap())),
        "{sizes}"
    );
    cluster.ok("mv /sorted/part-r-00000 /sorted/part-r-00009");
    cluster.fails("run teravalidate /sorted /second-report", "part-r-00009");
}

#[test]
fn grep_sort_join_and_secondary_sort() {
    let cluster = Cluster::start(1, "");
    let run = |words: &str| {
        cluster.ok(&format!("run {words} --overwrite"));
        cluster.ok("cat /out/part-*")
    };
    cluster.feed("put - /log", b"error disk\nok\nerror net, error disk\nok\n");
    assert_eq!(run(r"grep /log /out error\s(\w+) 1"), "2\tdisk\n1\tnet\n");
    assert_eq!(run("grep /log /out absent"), "");
    cluster.fails("run grep --reducers 0 /log /none ok", "needs a reducer");
    cluster.fails("run join --reducers 0 /log /log /none", "needs a reducer");
    assert_eq!(run("sort /log /out"), "error disk\nerror net, error disk\nok\nok\n");
    assert!(!cluster.ok("ls /").contains("counts"));
    cluster.fails("run sort --overwrite /out /out", "would replace the input");

    cluster.fails("run grep --overwrite /out/part-r-00000 /out ok", "would replace the input");
    cluster.ok("mkdir /kept");
    cluster.ok("touchz /kept/file");
    cluster.fails("run sort -Dfs.trash.interval=0 --overwrite /log /kept", "not a job's output");
    cluster.write_local("kept/text", "words");
    cluster.write_local("other", "words");
    cluster.fails("run sort --local --overwrite kept/text ../work/kept", "would replace the input");
    cluster.fails("run sort --local --overwrite other kept", "not a job's output");
    cluster.fails("run sort --local --overwrite kept other", "exists already");

    cluster.feed("put - /left[1]", b"1\tann\n2\tbob\n3\tcy\n");
    cluster.feed("put - /right", b"2\tpen\n1\tink\n4\tcup\n");
    assert_eq!(run("join /left[1] /right /out"), "1\tann\tink\n2\tbob\tpen\n");
    assert_eq!(run("join /right /right /out").lines().count(), 3);

    cluster.feed("put - /pairs", b"2 10\n-1 5\n2 9\n2 -3\n");
    let rule = "-".repeat(48);
    assert_eq!(
        run("secondarysort /pairs /out"),
        format!("{rule}\n-1\t5\n{rule}\n2\t-3\n2\t9\n2\t10\n")
    );
}
