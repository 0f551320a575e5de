//! Creating and starting a local cluster. Each step can be cut short and done again.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use minihdfs_client::Client;
use minihdfs_proto::admin::{ClusterReport, GetReport};
use minihdfs_proto::security::{Authority, Credentials, Identity, Role};
use minihdfs_proto::{Error, Remedy, durable};

use super::{LocalCluster, Node, POLL};
use crate::admin::{ensure_own_account, own_name};

const DEFAULT_DATANODES: u16 = 3;
const USUAL_PORT: u16 = 8020;
/// Below the ports that the kernel hands out by itself, so that they stay free between starts.
const OTHER_PORTS: std::ops::Range<u16> = 10_000..30_000;
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_LOG_BYTES: u64 = 16 << 20;

pub async fn start(cluster: &LocalCluster, datanodes: Option<u16>) -> Result<()> {
    let config = cluster.home.config()?;
    let is_another =
        config.namenode_names().iter().any(|name| name.parse().ok() != cluster.address());
    let home = cluster.home.folder().display();
    ensure!(
        !is_another,
        "{home} is set up for the cluster at {}; choose another HDFS_HOME",
        config.namenode_names().join(", ")
    );
    let _lock = cluster.lock()?;
    create(cluster, datanodes)?;

    // Another cluster can take the port between the check that it is free and the NameNode's start.
    let mut tries = 0..3;
    let (client, report) = loop {
        if cluster.namenode().pid().is_none() && !cluster.address().is_some_and(is_free) {
            super::stop(&cluster.nodes()).await?;
            durable::write(
                &cluster.home.local_address_file(),
                format!("{}\n", free_address()?).as_bytes(),
            )?;
        }
        match launch(cluster).await {
            Err(error)
                if error.to_string().contains("cannot listen on UDP") && tries.next().is_some() => {
            }
            launched => break launched?,
        }
    };
    ensure_own_account(&client).await.unwrap_or_else(|error| eprintln!("warning: {error:#}"));
    report.problems.iter().for_each(|problem| eprintln!("warning: {problem}"));
    let live = report.nodes.iter().filter(|node| node.is_live).count();
    eprintln!(
        "The cluster is up: 1 NameNode and {live} DataNode{}, in {}.",
        if live == 1 { "" } else { "s" },
        cluster.folder().display()
    );
    client.close().await;
    Ok(())
}

/// Makes whichever folders and credentials are missing.
fn create(cluster: &LocalCluster, datanodes: Option<u16>) -> Result<()> {
    let mut numbers = cluster.datanode_numbers();
    let is_new = cluster.address().is_none();
    let wanted = datanodes.unwrap_or(if is_new { DEFAULT_DATANODES } else { 0 });
    ensure!(
        datanodes.is_none() || usize::from(wanted) >= numbers.len(),
        "the cluster has {} DataNodes; to retire one, see `hdfs admin decommission --help`",
        numbers.len()
    );
    while numbers.len() < wanted.into() {
        let is_unused = |number: &u16| {
            !numbers.contains(number)
                && !cluster.datanode(*number).folder.with_extension("removed").exists()
        };
        numbers.push((1..u16::MAX).find(is_unused).context("no name is left for a DataNode")?);
    }

    let namenode = cluster.namenode();
    if !cluster.folder().join(Authority::FILE).exists() {
        let kept = namenode.folder.join(Authority::FILE).exists();
        if kept { Authority::load(&namenode.folder) } else { Authority::generate() }?
            .save(&cluster.folder())?;
    }
    let authority = Authority::load(&cluster.folder())?;
    for node in
        numbers.into_iter().map(|number| cluster.datanode(number)).chain([cluster.namenode()])
    {
        equip(&node.folder, &authority, Identity::new(&node.name, node.role))?;
    }
    if !namenode.folder.join(Authority::FILE).exists() {
        authority.save(&namenode.folder)?;
    }
    equip(cluster.home.folder(), &authority, Identity::new(&own_name(), Role::Admin))
}

/// Gives a folder good credentials: for the identity that it has, or else for `identity`.
fn equip(folder: &Path, authority: &Authority, identity: Identity) -> Result<()> {
    durable::create_folder(folder)?;
    let identity = match Credentials::load(folder) {
        Ok(credentials) if authority.issued(&credentials) && !credentials.due_for_renewal() => {
            return Ok(());
        }
        Ok(credentials) => credentials.identity().clone(),
        Err(_) => identity,
    };
    Ok(authority.issue(&identity)?.save(folder)?)
}

fn is_free(address: SocketAddr) -> bool {
    UdpSocket::bind(address).is_ok()
}

fn free_address() -> Result<SocketAddr> {
    let ports =
        std::iter::once(USUAL_PORT).chain((0..100).map(|_| rand::random_range(OTHER_PORTS)));
    ports
        .map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .find(|&address| is_free(address))
        .context("no UDP port on loopback is free")
}

/// Starts the nodes that are down, and waits until the NameNode has heard from each DataNode.
async fn launch(cluster: &LocalCluster) -> Result<(Client, ClusterReport)> {
    let nodes = cluster.nodes();
    let down = nodes.iter().filter(|node| node.pid().is_none());
    let mut started = down
        .map(|node| Ok((node, spawn(cluster, node, nodes.len() - 1)?)))
        .collect::<Result<Vec<_>>>()?;
    let client = Client::new(
        &cluster.home.config()?.namenodes()?,
        &Credentials::load(cluster.home.folder())?,
    )?;
    let deadline = Instant::now() + PATIENCE;
    let mut last_error = None;
    while Instant::now() < deadline {
        let answer =
            tokio::time::timeout(20 * POLL, client.namenodes().call_once(&GetReport)).await;
        for (node, child) in &mut started {
            if child.try_wait()?.is_some() {
                bail!("{} did not start: {}", node.name, last_line(&node.log()));
            }
        }
        match answer {
            Ok(Ok(report)) if nodes.iter().all(|node| is_up(node, &report)) => {
                return Ok((client, report));
            }
            // If the port has just been taken, the NameNode's exit shows that in a moment.
            Ok(Err(error))
                if error.remedy() == Remedy::GiveUp
                    && !matches!(error, Error::Untrusted { .. }) =>
            {
                bail!(error)
            }
            Ok(answer) => last_error = answer.err(),
            Err(_) => {}
        }
        tokio::time::sleep(POLL).await;
    }
    let cause =
        last_error.map_or("a DataNode does not report".to_owned(), |error| error.to_string());
    bail!(
        "the cluster is not up after {} s: {cause}; see the logs in {}",
        PATIENCE.as_secs(),
        cluster.folder().display()
    )
}

fn is_up(node: &Node, report: &ClusterReport) -> bool {
    let pid = node.pid().map(|pid| pid.as_raw_pid().cast_unsigned());
    node.role == Role::NameNode
        || report
            .nodes
            .iter()
            .any(|known| known.name == node.name && known.is_live && known.pid == pid)
}

fn spawn(cluster: &LocalCluster, node: &Node, datanodes: usize) -> Result<Child> {
    if node.log().metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        std::fs::rename(node.log(), node.log().with_extension("old"))?;
    }
    let log = File::options()
        .create(true)
        .append(true)
        .open(node.log())
        .with_context(|| node.log().display().to_string())?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(node.command()).arg("--dir").arg(&node.folder);
    if node.role == Role::DataNode {
        command.args(["--nodes-on-machine", &datanodes.to_string()]);
    }
    command
        .env("HDFS_HOME", cluster.home.folder())
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log);
    // In a group of its own, it does not get the Ctrl-C of this terminal.
    command.process_group(0).spawn().with_context(|| format!("cannot start {}", node.name))
}

fn last_line(log: &Path) -> String {
    let text = std::fs::read_to_string(log).unwrap_or_default();
    text.lines().next_back().map_or_else(|| format!("see {}", log.display()), str::to_owned)
}
