//! A real NameNode with millions of one-block files. Its three DataNodes are played here: they
//! register and report, and hold no bytes.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use minihdfs_client::{Client, Home};
use minihdfs_proto::admin::{GetReport, IssueCredentials, fetch_backup};
use minihdfs_proto::heartbeat::*;
use minihdfs_proto::namenode::{Change, Edit, Stamp};
use minihdfs_proto::rpc::NameNodes;
use minihdfs_proto::security::Role;
use minihdfs_proto::{BlockId, ClientId, Session};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::timed;

const LENGTH: u64 = 1000;
const HUGE_FOLDER: usize = 1_100_000;

pub async fn run(files: usize, hdfs: &Path, folder: &Path) -> Result<()> {
    let start =
        || Command::new(hdfs).arg("namenode").env("HDFS_HOME", folder).kill_on_drop(true).spawn();
    let mut server = start()?;
    let client = await_answer().await?;
    let mut nodes = Vec::new();
    for name in ["dn1", "dn2", "dn3"] {
        let credentials = client
            .namenodes()
            .call(&IssueCredentials { name: name.into(), role: Role::DataNode })
            .await?;
        nodes.push(NameNodes::new(&client.namenodes().known(), &credentials)?);
    }
    let mut heartbeats = join(&nodes, &[]).await?;
    let mut blocks = timed("fill", fill(&client, files)).await?;
    blocks.sort_unstable();
    println!("bytes-per-file-grown {}", resident_bytes(&server)? / files as f64);

    server.kill().await?;
    heartbeats.shutdown().await;
    server = start()?;
    let client = timed("restart", await_answer()).await?;
    let _heartbeats =
        longest_call("block-reports", &client, timed("block-reports", join(&nodes, &blocks)))
            .await?;
    println!("bytes-per-file-restarted {}", resident_bytes(&server)? / files as f64);
    longest_call("checkpoint", &client, async {
        Ok(fetch_backup(client.namenodes(), &folder.join("backup")).await?)
    })
    .await?;
    let delete = async {
        client.delete_tree("/0").await?;
        while client.namenodes().call(&GetReport).await?.blocks
            > files.saturating_sub(HUGE_FOLDER) as u64
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    };
    longest_call("delete", &client, delete).await
}

async fn await_answer() -> Result<Client> {
    loop {
        let client = Client::connect(&Home::from_env()?).await?;
        if let Ok(Ok(_)) = tokio::time::timeout(Duration::from_millis(50), client.stat("/")).await {
            return Ok(client);
        }
    }
}

/// Registers the nodes, reports `blocks` for each, and keeps their heartbeats going.
async fn join(nodes: &[NameNodes], blocks: &[BlockId]) -> Result<JoinSet<Result<()>>> {
    let heartbeats = RefCell::new(JoinSet::new());
    let join_one = async |node: &NameNodes| {
        let disk = DiskUsage {
            folder: String::new(),
            capacity: 1 << 50,
            used: 0,
            available: 1 << 50,
            failure: None,
        };
        let load = Load { disks: vec![disk], ..Load::default() };
        let (addresses, process) = (vec![node.endpoint().address()?], Process { pid: 0, nonce: 0 });
        let (rack, machine) = Default::default();
        let session = node
            .call(&Register {
                addresses,
                local_socket: None,
                software: minihdfs_proto::software::Software::this(),
                rack,
                machine,
                gateway: None,
                process,
                history: None,
                load: load.clone(),
            })
            .await?
            .session;
        heartbeats.borrow_mut().spawn(beat(node.clone(), session, load));
        let mut from = BlockId(0);
        for page in blocks.chunks(REPORT_PAGE).chain([&[][..]]) {
            let replicas = page
                .iter()
                .map(|&block| Replica { block, length: LENGTH, condition: Condition::Salvaged })
                .collect();
            let through = page.last().copied().unwrap_or(BlockId(u64::MAX));
            node.call(&BlockReport { session, from, through, replicas }).await?;
            from = BlockId(through.0.saturating_add(1));
        }
        Ok::<_, anyhow::Error>(())
    };
    try_join_all(nodes.iter().map(join_one)).await?;
    Ok(heartbeats.into_inner())
}

async fn beat(node: NameNodes, session: Session, load: Load) -> Result<()> {
    let mut heartbeat = Heartbeat {
        session,
        received: 0,
        term: None,
        members: Vec::new(),
        history: None,
        revocations_version: 0,
        load,
    };
    loop {
        if let Some(reply) = node.call(&heartbeat).await? {
            heartbeat.received += reply.orders.len() as u64;
            (heartbeat.term, heartbeat.members) = (Some(reply.term), reply.members);
        }
    }
}

/// The first folder gets 1.1 million files, and the others a thousand each.
async fn fill(client: &Client, files: usize) -> Result<Vec<BlockId>> {
    let options = minihdfs_client::CreateOptions { parents: true, ..client.create_options() };
    let create = async |number: usize| {
        let path = format!(
            "/{}/part-r-{number:08}.txt",
            if number < HUGE_FOLDER { 0 } else { number / 1000 }
        )
        .parse()?;
        // One of a thousand clients, none of which has two changes in flight.
        let stamp = |step| Stamp {
            client: ClientId(number as u64 % 1000),
            number: 2 * number as u64 + step,
            oldest_pending: 2 * number as u64,
        };
        let opened = client
            .namenodes()
            .call(&Change {
                stamp: stamp(0),
                edit: Edit::Create { path, options, hints: Default::default(), lease: None },
            })
            .await?;
        let opened = opened.context("no file was opened")?;
        let edit = Edit::Complete { lease: opened.lease, written: LENGTH, modified: None };
        client.namenodes().call(&Change { stamp: stamp(1), edit }).await?;
        Ok::<_, anyhow::Error>(opened.block.context("no block was opened")?.token.block)
    };
    stream::iter(0..files).map(create).buffered(800).try_collect().await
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
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    };
    let (result, ()) =
        tokio::try_join!(async { work.await.inspect(|_| is_done.set(true)) }, probe)?;
    println!("longest-call-{name} {}", longest.get().as_secs_f64());
    Ok(result)
}

fn resident_bytes(server: &Child) -> Result<f64> {
    let status = std::fs::read_to_string(format!(
        "/proc/{}/status",
        server.id().context("the NameNode has exited")?
    ))?;
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok()
    });
    Ok(kib.context("no VmRSS")? * 1024.0)
}
