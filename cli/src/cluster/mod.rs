//! A cluster on this machine: the same processes as on many, on loopback, with their folders in
//! `HDFS_HOME/cluster`.

mod layout;
mod start;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use layout::{LocalCluster, Node};
use minihdfs_client::{Client, Home, Name};
use minihdfs_proto::admin::GetReport;
use minihdfs_proto::security::Role;
use rustix::process::Signal;
use serde_json::json;
pub use start::add_namenodes;

use crate::terminal::{say, table};

const POLL: Duration = Duration::from_millis(5);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a local cluster, or start those of its processes that are down
    Start {
        /// How many DataNodes to have [default: 3, or as many as before]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=100))]
        datanodes: Option<u16>,
        /// How many NameNodes to have. Three go on when one fails [default: 1, or as many as before]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=7))]
        namenodes: Option<u8>,
        /// Until the cluster is stopped, let clients of WebHDFS and hdfs:// state a user name instead of
        /// showing a token. Anyone on this machine, a task too, can then act as any ordinary user
        #[arg(long)]
        trust_usernames: bool,
    },
    /// Show its processes
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Stop its processes. The data stays
    Stop,
}

pub async fn run(home: &Home, command: Command) -> Result<()> {
    let cluster = LocalCluster::of(home);
    match command {
        Command::Start { datanodes, namenodes, trust_usernames } => {
            start::start(&cluster, datanodes, namenodes, trust_usernames).await
        }
        Command::Status { json } => status(&cluster, json).await,
        Command::Stop => {
            let _lock = cluster.require().and_then(|()| cluster.lock())?;
            stop(&cluster.nodes()).await?;
            eprintln!("The cluster is stopped. Its data stays in {}.", cluster.folder().display());
            Ok(())
        }
    }
}

async fn status(cluster: &LocalCluster, as_json: bool) -> Result<()> {
    cluster.require()?;
    let nodes = cluster.nodes();
    let pid = |node: &Node| node.pid().map(|pid| pid.as_raw_pid());
    let leader = leader(cluster, &nodes).await;
    let leads = |node: &Node| node.role == Role::NameNode && leader.as_deref() == Some(&node.name);
    let running = nodes.iter().find(|node| node.role == Role::NameNode && pid(node).is_some());
    let front = nodes.iter().find(|node| leads(node)).or(running).or(nodes.first());
    if as_json {
        let describe = |node: &Node| {
            let mut fields = json!({"name": node.name, "role": node.command(), "pid": pid(node), "dir": node.folder.to_string_lossy()});
            fields["web"] = node.web().into();
            if node.role == Role::NameNode {
                fields["leader"] = leads(node).into();
                fields["hdfs"] = node.hdfs().into();
            }
            fields
        };
        return Ok(say!(
            "{}",
            json!({"web": front.and_then(Node::web), "hdfs": front.and_then(Node::hdfs), "nodes": nodes.iter().map(describe).collect::<Vec<_>>()})
        )?);
    }
    let mut rows = vec![["NAME", "ROLE", "PID", "WEB", "FOLDER"].map(String::from).to_vec()];
    rows.extend(nodes.iter().map(|node| {
        let pid = pid(node).map_or("down".to_owned(), |pid| pid.to_string());
        let role = format!("{}{}", node.command(), if leads(node) { ", leader" } else { "" });
        vec![
            node.name.clone(),
            role,
            pid,
            node.web().unwrap_or_default(),
            node.folder.display().to_string(),
        ]
    }));
    Ok(say!("{}", table(&rows).trim_end())?)
}

/// The NameNode that leads, if one says so within a moment.
async fn leader(cluster: &LocalCluster, nodes: &[Node]) -> Option<Name> {
    nodes.iter().find(|node| node.role == Role::NameNode && node.pid().is_some())?;
    let ask = async {
        let client = Client::connect(&cluster.home).await.ok()?;
        let namenodes = client.namenodes().call_once(&GetReport).await.ok()?.namenodes;
        namenodes.into_iter().find(|it| it.is_leader).map(|it| it.member.name)
    };
    tokio::time::timeout(Duration::from_millis(500), ask).await.ok()?
}

/// Asks the nodes to stop at once, and kills those that do not. Either way nothing acknowledged is lost.
pub async fn stop(nodes: &[Node]) -> Result<()> {
    for signal in [Signal::INT, Signal::KILL] {
        // It fails only if the process has just ended.
        nodes
            .iter()
            .filter_map(Node::pid)
            .for_each(|pid| _ = rustix::process::kill_process(pid, signal));
        let deadline = Instant::now() + Duration::from_secs(5);
        while nodes.iter().any(|node| node.pid().is_some()) && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
    }
    let stuck: Vec<_> =
        nodes.iter().filter(|node| node.pid().is_some()).map(|node| node.name.as_str()).collect();
    ensure!(stuck.is_empty(), "cannot stop {}", stuck.join(", "));
    Ok(())
}
