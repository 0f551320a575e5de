//! A local cluster in a temporary folder, which is stopped when it is dropped.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use minihdfs_client::{Client, Home};
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};
use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::TempDir;

pub const HDFS: &str = env!("CARGO_BIN_EXE_hdfs-under-test");
pub const TEST_JOB: &str = env!("CARGO_BIN_EXE_test-job");
pub const MIB: usize = 1 << 20;
pub const OVER_QUIC: &str = "-Ddfs.client.read.shortcircuit=false";
/// A configuration that does not wait as long as a real cluster would.
pub const HASTY: &str = r#"
[namenode]
urgent_repair_after = "3s"
repair_after = "4s"
lease_takeover_after = "5s"
lease_expires_after = "6s"
"#;

/// Runs commands with one `HDFS_HOME`. A command is its words, separated by single spaces.
#[derive(Clone)]
pub struct User {
    pub home: PathBuf,
    /// The current folder.
    pub work: PathBuf,
    pub environment: Vec<(&'static str, String)>,
}

pub struct Cluster {
    admin: User,
    _folder: TempDir,
}

impl std::ops::Deref for Cluster {
    type Target = User;

    fn deref(&self) -> &User {
        &self.admin
    }
}

impl User {
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(HDFS);
        command
            .args(words.split(' ').filter(|word| !word.is_empty()))
            .current_dir(&self.work)
            .stdin(Stdio::null());
        command
            .env("HDFS_HOME", &self.home)
            .env("TZ", "UTC")
            .env("RUST_BACKTRACE", "0")
            .envs(self.environment.clone());
        command
    }

    pub fn run(&self, words: &str) -> Output {
        self.command(words).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn bytes(&self, words: &str) -> Vec<u8> {
        succeeded(self.run(words))
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        String::from_utf8(self.bytes(words)).unwrap()
    }

    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_slice(&self.run(words).stdout)
            .unwrap_or_else(|_| panic!("{words}: {:?}", self.run(words)))
    }

    /// The standard error of a command that must exit with 1, and say `expected`.
    #[track_caller]
    pub fn fails(&self, words: &str, expected: &str) -> String {
        failed(self.run(words), expected)
    }

    pub fn spawn(&self, words: &str) -> Process {
        Process::spawn(self.command(words))
    }

    /// Runs a command that must succeed with `input` on its standard input.
    #[track_caller]
    pub fn feed(&self, words: &str, input: &[u8]) {
        let mut process = self.spawn(words);
        process.write(input);
        succeeded(process.finish());
    }

    pub fn write_local(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.work.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub async fn client(&self) -> Client {
        Client::connect(&Home::at(&self.home).unwrap()).await.unwrap()
    }

    /// Another user, or a node, with the home of that name in the current folder.
    pub fn at(&self, folder: &str) -> User {
        User { home: self.work.join(folder), ..self.clone() }
    }
}

impl Cluster {
    /// With its folders, but no process.
    pub fn unstarted(config: &str) -> Self {
        Self::unstarted_in(&std::env::temp_dir(), config)
    }

    pub fn unstarted_in(parent: &Path, config: &str) -> Self {
        let folder = TempDir::with_prefix_in("minihdfs-test-", parent).unwrap();
        let admin = User {
            home: folder.path().join("home"),
            work: folder.path().join("work"),
            environment: Vec::new(),
        };
        [&admin.home, &admin.work].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        fs::write(admin.home.join("config.toml"), config).unwrap();
        Self { admin, _folder: folder }
    }

    pub fn start(datanodes: usize, config: &str) -> Self {
        let cluster = Self::unstarted(config);
        cluster.ok(&format!("cluster start --datanodes {datanodes}"));
        cluster
    }

    pub fn folder(&self, node: &str) -> PathBuf {
        self.home.join("cluster").join(node)
    }

    /// The nodes that are running.
    pub fn pids(&self) -> BTreeMap<String, Pid> {
        let status: Value =
            serde_json::from_slice(&self.run("cluster status --json").stdout).unwrap_or_default();
        let running = |node: &Value| {
            Some((node["name"].as_str()?.to_owned(), Pid::from_raw(node["pid"].as_i64()? as i32)?))
        };
        status["nodes"].as_array().into_iter().flatten().filter_map(running).collect()
    }

    pub fn signal(&self, node: &str, signal: Signal) {
        rustix::process::kill_process(self.pids()[node], signal).unwrap();
    }

    /// Kills the nodes together, and returns when they are gone.
    pub fn kill(&self, nodes: &[impl AsRef<str>]) {
        let pids = self.pids();
        nodes.iter().for_each(|node| {
            rustix::process::kill_process(pids[node.as_ref()], Signal::KILL).unwrap()
        });
        wait_until("the nodes are gone", || {
            !self.pids().keys().any(|running| nodes.iter().any(|node| node.as_ref() == running))
        });
    }

    pub fn kill_all(&self) {
        self.kill(&self.pids().into_keys().collect::<Vec<_>>());
    }

    /// The hosts of each block, sorted.
    pub fn hosts(&self, path: &str) -> Vec<Vec<String>> {
        let blocks = self.json(&format!("locate --json {path}"));
        let mut hosts: Vec<Vec<String>> = blocks
            .as_array()
            .unwrap()
            .iter()
            .map(|block| serde_json::from_value(block["hosts"].clone()).unwrap())
            .collect();
        hosts.iter_mut().for_each(|hosts| hosts.sort());
        hosts
    }

    /// Waits until each block has `count` hosts, none of which is in `dead`.
    pub fn await_copies(&self, path: &str, count: usize, dead: &[impl AsRef<str>]) {
        let is_whole = |hosts: &Vec<String>| {
            hosts.len() == count
                && !dead.iter().any(|dead| hosts.iter().any(|host| host == dead.as_ref()))
        };
        wait_until("each block has its copies", || self.hosts(path).iter().all(is_whole));
    }

    /// A field of each node in the administrator's report.
    pub fn report(&self, field: &str) -> BTreeMap<String, Value> {
        let report = self.json("admin report --json");
        report["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|node| (node["name"].as_str().unwrap().to_owned(), node[field].clone()))
            .collect()
    }

    pub fn await_problem(&self, words: &str) {
        wait_until(words, || {
            self.json("admin report --json")["problems"].to_string().contains(words)
        });
    }

    pub fn bytes_served(&self) -> u64 {
        self.report("bytes_served").values().filter_map(Value::as_u64).sum()
    }

    /// The files of a node's replicas, or with `""` of all nodes', in the order of their blocks.
    pub fn replica_files(&self, node: &str) -> Vec<PathBuf> {
        let is_replica = |path: &PathBuf| {
            path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("replicas"))
        };
        let mut files: Vec<_> =
            files_below(&self.folder(node)).into_iter().filter(is_replica).collect();
        files.sort_by_key(|path| path.file_name().map(ToOwned::to_owned));
        files
    }

    /// The nodes that are being written to.
    pub fn writing_nodes(&self) -> Vec<String> {
        let is_writing = |node: &String| {
            self.replica_files(node)
                .iter()
                .any(|file| file.extension().is_some_and(|suffix| suffix == "open"))
        };
        self.pids().into_keys().filter(is_writing).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.pids()
            .into_values()
            .for_each(|pid| _ = rustix::process::kill_process(pid, Signal::KILL));
        self.run("cluster stop");
        if std::thread::panicking() {
            for log in files_below(&self.home).iter().filter(|file| file.ends_with("log")) {
                eprintln!("{}:\n{}", log.display(), fs::read_to_string(log).unwrap_or_default());
            }
        }
    }
}

/// A command that is running. It is killed if it is dropped.
pub struct Process(Option<Child>);

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        Self(Some(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        ))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    /// If the command has failed, its exit shows that.
    pub fn write(&mut self, input: &[u8]) {
        let _ = self.child().stdin.as_mut().unwrap().write_all(input);
    }

    pub fn signal(&mut self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(self.child()), signal).unwrap();
    }

    /// Closes its input, and waits for it.
    pub fn finish(mut self) -> Output {
        self.0.take().unwrap().wait_with_output().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> Vec<u8> {
    assert!(
        output.status.success(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

#[track_caller]
pub fn failed(output: Output, expected: &str) -> String {
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(
        output.status.code() == Some(1) && errors.contains(expected),
        "expected {expected:?}, but {}: {errors}",
        output.status
    );
    errors
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until: {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .flat_map(
            |path| {
                if path.is_dir() && !path.is_symlink() { files_below(&path) } else { vec![path] }
            },
        )
        .collect()
}

pub fn flip_byte(file: &Path, position: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[position] ^= 0x40;
    fs::write(file, bytes).unwrap();
}

pub fn random_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(length as u64).fill_bytes(&mut bytes);
    bytes
}

pub fn random_text(lines: usize) -> String {
    let mut rng = StdRng::seed_from_u64(lines as u64);
    (0..lines)
        .map(|_| {
            format!(
                "w{} x{}\ty{}\n",
                rng.random_range(0..50),
                rng.random_range(0..5000),
                rng.random_range(0..lines)
            )
        })
        .collect()
}

/// The lines that WordCount should write, in order.
pub fn word_counts(text: &str) -> Vec<String> {
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    text.split_ascii_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    sorted_lines(
        &counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect::<String>(),
    )
}

pub fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn testdata(name: &str) -> PathBuf {
    repository("testdata/hadoop").join(name)
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}
