//! Hadoop's commands, and bad input on its ports. Its real clients are in `clients/`.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::harness::*;

fn hadoop(cluster: &Cluster, words: &str) -> std::process::Output {
    let mut words = words.split(' ');
    let mut command = Command::new(cluster.work.join("h/bin").join(words.next().unwrap()));
    command.args(words).env("HDFS_HOME", &cluster.home).output().unwrap()
}

#[test]
fn it_answers_to_hadoops_names() {
    let cluster = Cluster::start(1, "");
    (0..2).for_each(|_| assert!(cluster.ok("hadoop-home h").starts_with("export HADOOP_HOME=")));
    cluster.feed("put - /in", b"b\na\n");
    assert!(succeeded(hadoop(&cluster, "hadoop version")).starts_with(b"Hadoop 3.5.0\n"));
    failed(hadoop(&cluster, "hadoop jar mine.jar Main"), "Java jobs do not run");

    let job = "-mapper cat -reducer cat -input /in -output hdfs://minihdfs/out";
    let log = hadoop(&cluster, &format!("hadoop jar hadoop-streaming.jar {job}")).stderr;
    let log = String::from_utf8(log).unwrap();
    assert!(log.contains(" INFO mapreduce.Job:  map 100% reduce 100%\n"), "{log}");
    assert_eq!(succeeded(hadoop(&cluster, "hadoop fs -cat /out/part-00000")), b"a\t\nb\t\n");
    assert_eq!(hadoop(&cluster, &format!("mapred streaming {job}")).status.code(), Some(4));
    let failing = hadoop(&cluster, "mapred streaming -mapper false -input /in -output /other");
    failed(failing, "_3, Status : FAILED");

    cluster.write_local("real/etc/hadoop/core-site.xml", "<configuration/>");
    cluster.fails("hadoop-home real", "core-site.xml is not from this command");
}

/// A field of a protocol buffer, for lengths under 128.
fn field(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag << 3 | 2][..], &sized(bytes)].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

fn frame(call: u8, messages: &[&[u8]]) -> Vec<u8> {
    let header = [&[0x18, call][..], &field(4, b"client")].concat();
    let body: Vec<_> = [&header[..]].iter().chain(messages).flat_map(|it| sized(it)).collect();
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

fn conversation(method: &str, arguments: &[u8]) -> Vec<u8> {
    let context = frame(5, &[&field(2, &field(1, b"guest"))]);
    let call = frame(2, &[&field(1, method.as_bytes()), arguments]);
    [b"hrpc\x09\0\0", &context[..], &call].concat()
}

fn exchange(address: &str, request: &[u8]) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let _ = socket.write_all(request).and_then(|()| socket.shutdown(Shutdown::Write));
    let mut reply = Vec::new();
    if let Err(error) = socket.read_to_end(&mut reply) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&reply).into_owned()
}

#[test]
fn malformed_frames_are_refused_and_harm_nothing() {
    let cluster = Cluster::unstarted("");
    cluster.ok("cluster start --datanodes 1 --trust-usernames");
    cluster.feed("put - /tmp/f", b"contents");
    let port = |node, scheme: &str| {
        let ports = std::fs::read_to_string(cluster.folder(node).join("ports")).unwrap();
        ports.lines().find_map(|line| line.split_once(scheme)).unwrap().1.to_owned()
    };
    let (rpc, data, web) = (port("nn1", "hdfs://"), port("dn1", "tcp://"), port("nn1", "http://"));

    let path = field(1, b"/tmp/f");
    let locate = conversation("getBlockLocations", &[&path[..], &[0x10, 0, 0x18, 9]].concat());
    assert!(exchange(&rpc, &locate).contains("HDFS_BLOCK_TOKEN"));
    assert!(exchange(&rpc, b"hrpc\x09\0\0\x7f\xff\xff\xff").contains("too big"));
    assert!(exchange(&rpc, &conversation("setAcl", &path)).contains("UnsupportedOperation"));
    let token =
        [field(1, b"\x01a\x00\x00\x02\x00\x01\x00\x00\x08\x00"), field(2, &[7; 32])].concat();
    let head = field(1, &field(1, &[field(1, &field(1, b"pool")), field(2, &token)].concat()));
    let [read, write] = [81, 80].map(|it| [&[0, 28, it][..], &sized(&head)].concat());
    assert!(exchange(&data, &read).contains("token is not good"));

    let create = [&field(1, b"/tmp/g")[..], &field(3, b"me"), &[0x30, 1, 0x38, 0x80, 8]].concat();
    let response = br#"username="AAFh",cnonce="c",nc=00000001,digest-uri="/default",response=00"#;
    let sasl = [&b"hrpc\x09\0\xdf"[..], &frame(65, &[&[]]), &frame(65, &[&field(3, response)])];
    let get = b"GET /webhdfs/v1/tmp/f?op=OPEN&user.name=a&offset=1&length=2&datanode=true HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let samples = [
        (&rpc, locate),
        (&rpc, conversation("create", &create)),
        (&rpc, sasl.concat()),
        (&data, read),
        (&data, write),
        (&web, get.to_vec()),
    ];
    let rounds = std::env::var("ROUNDS").map_or(300, |text| text.parse().unwrap());
    let mut random = StdRng::seed_from_u64(1);
    for (address, sample) in samples.iter().cycle().take(rounds * samples.len()) {
        let mut request = sample.clone();
        for _ in 0..random.random_range(1..4) {
            request[random.random_range(0..sample.len())] = random.random();
        }
        exchange(address, &request);
    }
    assert_eq!(cluster.ok("cat /tmp/f"), "contents");
    for node in ["nn1", "dn1"] {
        let log = std::fs::read_to_string(cluster.folder(node).join("log")).unwrap();
        assert!(!log.contains("panicked"), "{log}");
    }
}
