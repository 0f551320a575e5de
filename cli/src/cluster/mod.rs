//! A cluster on this machine: the same processes as on many, on loopback, with their folders in
//! `HDFS_HOME/cluster`.

mod layout;
mod start;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use layout::{LocalCluster, Node};
use minihdfs_client::Home;
use minihdfs_proto::security::Role;
use rustix::process::Signal;
use serde_json::json;

use crate::terminal::{say, table};

const POLL: Duration = Duration::from_millis(5);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a local cluster, or start those of its processes that are down
    Start {
        /// How many DataNodes to have [default: 3, or as many as before]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=100))]
        datanodes: Option<u16>,
        /// How many NameNodes to have; only one is supported
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=1))]
        namenodes: u8,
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
        Command::Start { datanodes, .. } => start::start(&cluster, datanodes).await,
        Command::Status { json } => status(&cluster, json),
        Command::Stop => {
            let _lock = cluster.require().and_then(|()| cluster.lock())?;
            stop(&cluster.nodes()).await?;
            eprintln!("The cluster is stopped. Its data stays in {}.", cluster.folder().display());
            Ok(())
        }
    }
}

fn status(cluster: &LocalCluster, as_json: bool) -> Result<()> {
    cluster.require()?;
    let nodes = cluster.nodes();
    let pid = |node: &Node| node.pid().map(|pid| pid.as_raw_pid());
    if as_json {
        let describe = |node: &Node| {
            let mut fields = json!({"name": node.name, "role": node.command(), "pid": pid(node), "dir": node.folder.to_string_lossy()});
            if node.role == Role::NameNode {
                fields["leader"] = pid(node).is_some().into();
            }
            fields
        };
        return Ok(say!(
            "{}",
            json!({"address": cluster.address(), "nodes": nodes.iter().map(describe).collect::<Vec<_>>()})
        )?);
    }
    let mut rows = vec![["NAME", "ROLE", "PID", "FOLDER"].map(String::from).to_vec()];
    rows.extend(nodes.iter().map(|node| {
        let pid = pid(node).map_or("down".to_owned(), |pid| pid.to_string());
        vec![node.name.clone(), node.command().to_owned(), pid, node.folder.display().to_string()]
    }));
    Ok(say!("{}", table(&rows).trim_end())?)
}

/// Asks the nodes to stop, and kills those that do not. Either way nothing acknowledged is lost.
pub async fn stop(nodes: &[Node]) -> Result<()> {
    for signal in [Signal::TERM, Signal::KILL] {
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
