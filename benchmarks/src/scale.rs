//! A real NameNode and JobTracker, with played DataNodes, millions of blocks and a huge job.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use minihdfs_client::{Client, CreateOptions, Home};
use minihdfs_proto::admin::{GetReport, fetch_backup};
use minihdfs_proto::namenode::{Change, DEFAULT_BLOCK_SIZE, Edit, Opened, Stamp};
use minihdfs_proto::{BlockId, ClientId};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::played::{MAP_SLOTS, MAP_TIME, PlayedNode};
use crate::{AT_ONCE, timed};

const WRITERS: usize = 800;
const BLOCKS_PER_LARGE_FILE: usize = 1000;
const REDUCERS: usize = 100;

#[derive(clap::Args)]
pub struct Scale {
    nodes: usize,
    /// Of one block each. Half of them are in one folder.
    small_files: usize,
    /// Of a thousand blocks each. The job reads the first hundred.
    large_files: usize,
    hdfs: PathBuf,
    /// The NameNode's folder
    namenode: PathBuf,
}

/// The blocks of each node.
type Holdings = Vec<Vec<BlockId>>;

impl Scale {
    pub async fn run(&self) -> Result<()> {
        let mut server = self.start_namenode()?;
        let client = await_answer().await?;
        let nodes = stream::iter(0..self.nodes).map(|number| PlayedNode::new(&client, number));
        let nodes: Vec<_> = nodes.buffered(AT_ONCE).try_collect().await?;
        let holdings = vec![Vec::new(); self.nodes];
        let mut alive = join(&nodes, &holdings).await?;
        let holdings = RefCell::new(holdings);
        let before = cpu_seconds(&server)?;
        sleep(Duration::from_secs(5)).await;
        println!("idle-share {}", (cpu_seconds(&server)? - before) / 5.0);

        self.fill(&client, &server, &holdings).await?;
        let ideal = MAP_TIME * self.maps() as u32 / (self.nodes as u32 * MAP_SLOTS);
        println!("job-ideal {}", ideal.as_secs_f64());
        longest_call("job", &client, timed("job", self.run_job(&client))).await?;
        ensure!(alive.try_join_next().is_none(), "the NameNode has dropped a node");

        server.kill().await?;
        alive.shutdown().await;
        let mut holdings = holdings.take();
        holdings.iter_mut().for_each(|blocks| blocks.sort_unstable());
        server = self.start_namenode()?;
        let client = timed("restart", await_answer()).await?;
        let reports = timed("reports", join(&nodes, &holdings));
        let _alive = longest_call("reports", &client, reports).await?;
        println!("bytes-restarted {}", resident_bytes(&server)?);
        let backup = self.namenode.join("backup");
        let checkpoint = async { Ok(fetch_backup(client.namenodes(), &backup).await?) };
        longest_call("checkpoint", &client, timed("checkpoint", checkpoint)).await?;
        longest_call("delete", &client, timed("delete", self.delete_huge_folder(&client))).await
    }

    fn start_namenode(&self) -> Result<Child> {
        let mut command = Command::new(&self.hdfs);
        Ok(command.arg("namenode").env("HDFS_HOME", &self.namenode).kill_on_drop(true).spawn()?)
    }

    fn maps(&self) -> usize {
        self.large_files.min(100) * BLOCKS_PER_LARGE_FILE
    }

    async fn fill(
        &self,
        client: &Client,
        server: &Child,
        holdings: &RefCell<Holdings>,
    ) -> Result<()> {
        let empty = resident_bytes(server)?;
        let small = |number: usize| {
            let folder = if number < self.small_files / 2 { 0 } else { 1 + number / 1000 };
            format!("/small/{folder}/part-r-{number:08}.txt")
        };
        timed("fill-small", create_all(client, self.small_files, 1, small, holdings)).await?;
        let with_small = resident_bytes(server)?;
        println!("bytes-per-file {}", (with_small - empty) / self.small_files as f64);

        let large = |number: usize| format!("/large/{}/{number}", number / 100);
        let fill = create_all(client, self.large_files, BLOCKS_PER_LARGE_FILE, large, holdings);
        timed("fill-large", fill).await?;
        let blocks = (self.large_files * BLOCKS_PER_LARGE_FILE) as f64;
        println!("bytes-per-block {}", (resident_bytes(server)? - with_small) / blocks);
        Ok(())
    }

    /// Its status cannot be asked for at the end, since the nodes lose the JobTracker's records.
    async fn run_job(&self, client: &Client) -> Result<()> {
        let mut command = Command::new(&self.hdfs);
        command.args(["run", "wordcount", "--detach", "--reducers", &REDUCERS.to_string()]);
        let submitted = command.args(["/large/0", "/out"]).stdout(Stdio::null()).status().await?;
        ensure!(submitted.success(), "the job was refused");
        while client.try_stat("/out/_SUCCESS").await?.is_none() {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    async fn delete_huge_folder(&self, client: &Client) -> Result<()> {
        let blocks = async || anyhow::Ok(client.namenodes().call(&GetReport).await?.blocks);
        let left = blocks().await? - self.small_files as u64 / 2;
        client.delete_tree("/small/0").await?;
        while blocks().await? > left {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}

async fn await_answer() -> Result<Client> {
    loop {
        let client = Client::connect(&Home::from_env()?).await?;
        if let Ok(Ok(_)) = tokio::time::timeout(Duration::from_millis(50), client.stat("/")).await {
            return Ok(client);
        }
    }
}

/// The nodes stay alive for as long as the result is kept.
async fn join(nodes: &[PlayedNode], holdings: &Holdings) -> Result<JoinSet<Result<()>>> {
    let joins = stream::iter(nodes).zip(stream::iter(holdings)).map(|(node, held)| node.join(held));
    let mut alive = JoinSet::new();
    let keep = |node| std::future::ready(Ok(_ = alive.spawn(node)));
    joins.buffer_unordered(AT_ONCE).try_for_each(keep).await?;
    Ok(alive)
}

/// Makes the NameNode's calls for writing `count` files of so many `blocks`, and sends no bytes.
async fn create_all(
    client: &Client,
    count: usize,
    blocks: usize,
    path: impl Fn(usize) -> String,
    holdings: &RefCell<Holdings>,
) -> Result<()> {
    let options = CreateOptions { parents: true, ..client.create_options() };
    let note = |opened: Option<Opened>| {
        let opened = opened.context("no file was opened")?;
        let block = opened.block.context("no block was opened")?;
        for node in block.pipeline {
            holdings.borrow_mut()[node.name.parse::<usize>()?].push(block.token.block);
        }
        anyhow::Ok(opened.lease)
    };
    let writer = async |first: usize| {
        let (id, mut number, written) = (ClientId(rand::random()), 0, DEFAULT_BLOCK_SIZE);
        let mut change = async |edit| {
            number += 1;
            let stamp = Stamp { client: id, number, oldest_pending: number };
            client.namenodes().call(&Change { stamp, edit }).await
        };
        for file in (first..count).step_by(WRITERS) {
            let (path, hints) = (path(file).parse()?, Default::default());
            let lease = note(change(Edit::Create { path, options, hints, lease: None }).await?)?;
            for _ in 1..blocks {
                note(change(Edit::AddBlock { lease, written, hints: Default::default() }).await?)?;
            }
            change(Edit::Complete { lease, written, modified: None }).await?;
        }
        Ok(())
    };
    try_join_all((0..WRITERS).map(writer)).await.map(drop)
}

/// Prints how long the slowest of a steady stream of reads and changes took during `work`.
async fn longest_call<T>(
    name: &str,
    client: &Client,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (longest, is_done) = (Cell::new(Duration::ZERO), Cell::new(false));
    let probe = async {
        while !is_done.get() {
            let started = Instant::now();
            client.mkdirs("/tmp").await?;
            let changed = Instant::now();
            client.stat("/tmp").await?;
            longest.set(longest.get().max(changed - started).max(changed.elapsed()));
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    };
    let (result, ()) =
        tokio::try_join!(async { work.await.inspect(|_| is_done.set(true)) }, probe)?;
    println!("longest-call-{name} {}", longest.get().as_secs_f64());
    Ok(result)
}

/// The sum of some numbered fields of a file in the process's `/proc` folder.
fn figure(server: &Child, file: &str, fields: std::ops::Range<usize>) -> Result<f64> {
    let pid = server.id().context("the NameNode has exited")?;
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}"))?;
    let fields = text.split_whitespace().take(fields.end).skip(fields.start);
    Ok(fields.map(str::parse::<f64>).sum::<Result<_, _>>()?)
}

fn resident_bytes(server: &Child) -> Result<f64> {
    Ok(figure(server, "statm", 1..2)? * rustix::param::page_size() as f64)
}

fn cpu_seconds(server: &Child) -> Result<f64> {
    Ok(figure(server, "stat", 13..15)? / rustix::param::clock_ticks_per_second() as f64)
}
