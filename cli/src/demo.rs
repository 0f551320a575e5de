//! A tour of the main commands, each run as a user would type it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use minihdfs_client::{Client, Home};
use minihdfs_proto::admin::GetReport;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::{self, LocalCluster};
use crate::terminal::{printable, say};

const BUNDLED_TEXT: &str = include_str!("demo.txt");
const TOP_WORDS: usize = 10;

pub async fn run(files: Vec<PathBuf>) -> Result<()> {
    for file in &files {
        file.metadata().with_context(|| format!("`{}'", file.display()))?;
    }
    let folder = tempfile::Builder::new().prefix("minihdfs-demo-").tempdir()?;
    let cluster = LocalCluster::of(&Home::at(folder.path())?);
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let toured = tokio::select! {
        toured = tour(&cluster, files) => toured,
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("interrupted")),
    };
    cluster::stop(&cluster.nodes()).await?;
    folder.close()?;
    toured?;
    Ok(say!("\nThe cluster is gone again. For one that stays: hdfs cluster start")?)
}

async fn tour(cluster: &LocalCluster, mut files: Vec<PathBuf>) -> Result<()> {
    let home = cluster.home.folder();
    let mut put: Vec<&OsStr> = vec!["put".as_ref()];
    if files.is_empty() {
        files.push(home.join("lighthouse.txt"));
        std::fs::write(&files[0], BUNDLED_TEXT)?;
        // Blocks of the usual 64 MiB would leave nothing to see.
        put.extend(["-D", "dfs.blocksize=512"].map(OsStr::new));
    }
    put.extend(files.iter().map(|file| file.as_os_str()).chain(["/demo".as_ref()]));

    hdfs(home, &["cluster", "start"]).await?;
    hdfs(home, &["mkdir", "/demo"]).await?;
    hdfs(home, &put).await?;
    hdfs(home, &["ls", "/demo"]).await?;
    let client = Client::connect(&cluster.home).await?;
    if let Some(file) = client.list("/demo").await?.iter().find(|entry| !entry.is_folder) {
        hdfs(home, &["locate", &format!("/demo/{}", file.name)]).await?;
    }
    lose_a_node(cluster, &client).await?;
    let mut wordcount = vec!["run", "wordcount", "--reducers", "2"];
    if files.iter().any(|file| file.is_dir()) {
        wordcount.extend(["-D", "mapreduce.input.fileinputformat.input.dir.recursive=true"]);
    }
    wordcount.extend(["/demo", "/counts"]);
    hdfs(home, &wordcount).await?;
    top_words(home).await
}

async fn lose_a_node(cluster: &LocalCluster, client: &Client) -> Result<()> {
    let node = cluster.datanode(2);
    let pid = node.pid().context("a DataNode has stopped by itself")?;
    say!(
        "\n$ kill -9 {}    # {}, which holds a replica of every block",
        pid.as_raw_pid(),
        node.name
    )?;
    rustix::process::kill_process(pid, Signal::KILL)?;
    while client.namenodes().call(&GetReport).await?.nodes.iter().all(|node| node.is_live) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(say!("The NameNode has noticed. The other replicas carry on.")?)
}

async fn top_words(home: &Path) -> Result<()> {
    say!("\n$ hdfs cat '/counts/part-*' | sort -k2,2nr | head")?;
    let mut cat = command(home, &["cat", "/counts/part-*"])?.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(cat.stdout.take().context("cat has no output")?).split(b'\n');
    let mut top = BinaryHeap::new();
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        let (word, count) = line.rsplit_once('\t').context("a line has no count")?;
        top.push((Reverse(count.parse::<u64>()?), word.to_owned()));
        if top.len() > TOP_WORDS {
            top.pop();
        }
    }
    ensure!(cat.wait().await?.success(), "`hdfs cat` failed");
    Ok(top
        .into_sorted_vec()
        .iter()
        .try_for_each(|(Reverse(count), word)| say!("{}\t{count}", printable(word)))?)
}

async fn hdfs(home: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<()> {
    let words: Vec<_> = arguments.iter().map(|word| word.as_ref().to_string_lossy()).collect();
    say!("\n$ hdfs {}", words.join(" "))?;
    ensure!(command(home, arguments)?.status().await?.success(), "`hdfs {}` failed", words[0]);
    Ok(())
}

fn command(home: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments).env("HDFS_HOME", home).kill_on_drop(true);
    Ok(command)
}
