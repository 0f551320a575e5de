//! Creating and starting a local cluster. Each step can be cut short and done again.

use std::fs::File;
use std::net::UdpSocket;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use minihdfs_client::{Client, Member, Name};
use minihdfs_proto::address::ports_to_try;
use minihdfs_proto::admin::{ClusterReport, GetReport};
use minihdfs_proto::group::EquipNameNode;
use minihdfs_proto::security::{Authority, Credentials, Identity, Role};
use minihdfs_proto::{Error, Remedy, durable};

use super::{LocalCluster, Node, POLL};
use crate::admin::{self, ensure_own_account, own_name};
use crate::config::ServerSettings;

const DEFAULT_DATANODES: u16 = 3;
const FOUNDER: &str = "nn1";
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn start(
    cluster: &LocalCluster,
    datanodes: Option<u16>,
    namenodes: Option<u8>,
    trust_usernames: bool,
) -> Result<()> {
    ServerSettings::of(&cluster.home)?;
    let configured = cluster.home.config()?.namenodes().unwrap_or_default();
    let addresses = |members: &[Member]| -> Vec<_> {
        members.iter().map(|member| member.address.clone()).collect()
    };
    ensure!(
        addresses(&configured) == addresses(&cluster.members()),
        "{} is set up for the cluster at {}; choose another HDFS_HOME",
        cluster.home.folder().display(),
        addresses(&configured).join(", ")
    );
    let _lock = cluster.lock()?;
    let wanted = namenodes.map_or(cluster.members().len(), usize::from);
    ensure!(
        wanted >= cluster.members().len(),
        "the cluster has {} NameNodes; to retire one, see `hdfs admin remove-namenode --help`",
        cluster.members().len()
    );
    create(cluster, datanodes)?;
    settle_trust(cluster, trust_usernames).await?;
    let (client, mut report) = bring_up(cluster).await?;
    let members = cluster.members();
    let names = (1..).map(|number| Name::from(format!("nn{number}")));
    let unused = names.filter(|name| members.iter().all(|member| member.name != *name));
    let lost =
        members.iter().map(|it| it.name.clone()).filter(|it| !cluster.namenode(it).is_equipped());
    let newcomers: Vec<_> = lost.chain(unused.take(wanted.saturating_sub(members.len()))).collect();
    if !newcomers.is_empty() {
        report = add_namenodes(cluster, &client, &newcomers).await?;
    }
    if let Err(error) = ensure_own_account(&client).await {
        eprintln!("warning: {error:#}");
    }
    report.problems.iter().for_each(|problem| eprintln!("warning: {problem}"));
    let counted = |count, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    eprintln!(
        "The cluster is up: {} and {}, in {}.",
        counted(report.namenodes.len(), "NameNode"),
        counted(report.nodes.iter().filter(|node| node.is_live).count(), "DataNode"),
        cluster.folder().display()
    );
    if cluster.trust_mark().exists() {
        eprintln!("Until it is stopped, anyone on this machine can act as any ordinary user.");
    }
    eprintln!("For its web pages, run: hdfs ui");
    client.close().await;
    Ok(())
}

/// Trust lasts for as long as any node runs, so that starting one that has died does not end it.
async fn settle_trust(cluster: &LocalCluster, is_wanted: bool) -> Result<()> {
    let (mark, mut nodes) = (cluster.trust_mark(), cluster.nodes());
    if is_wanted && !mark.exists() {
        nodes.retain(|node| node.role == Role::NameNode);
        super::stop(&nodes).await?;
        durable::write(&mark, b"")?;
    } else if !is_wanted && mark.exists() && nodes.iter().all(|node| node.pid().is_none()) {
        std::fs::remove_file(&mark).with_context(|| mark.display().to_string())?;
    }
    Ok(())
}

/// Starts new NameNodes, each in the place of any silent one of its name. The caller holds the lock.
pub async fn add_namenodes(
    cluster: &LocalCluster,
    client: &Client,
    names: &[Name],
) -> Result<ClusterReport> {
    for name in names {
        ensure!(
            name.strip_prefix("nn").is_some_and(|number| number.parse::<u16>().is_ok()),
            "a local cluster's NameNodes are called nn1, nn2 and so on, not {name}"
        );
        let equipment = client.namenodes().call(&EquipNameNode(name.clone())).await?;
        let mut members = cluster.members();
        cluster.retire(cluster.namenode(name)).await?;
        admin::equip(&cluster.namenode(name).folder, &equipment)?;
        if members.iter().all(|member| member.name != *name) {
            members.push(Member { name: name.clone(), address: free_address(&members)? });
        }
        cluster.set_members(&members)?;
    }
    let (client, report) = bring_up(cluster).await?;
    client.close().await;
    Ok(report)
}

async fn bring_up(cluster: &LocalCluster) -> Result<(Client, ClusterReport)> {
    // Another cluster can take a port between the check that it is free and the NameNode's start.
    let mut tries = 0..3;
    loop {
        claim_ports(cluster).await?;
        match launch(cluster).await {
            Err(error)
                if error.to_string().contains("cannot listen on UDP") && tries.next().is_some() => {
            }
            launched => return launched,
        }
    }
}

/// Gives another port to each NameNode that is down and has lost its own.
async fn claim_ports(cluster: &LocalCluster) -> Result<()> {
    let mut members = cluster.members();
    if members.is_empty() {
        members.push(Member { name: FOUNDER.into(), address: free_address(&[])? });
    }
    for index in 0..members.len() {
        let Member { name, address } = &members[index];
        if cluster.namenode(name).pid().is_none() && !is_free(address) {
            members[index].address = free_address(&members)?;
        }
    }
    if members != cluster.members() {
        // Those that run may be needed for a majority, and have read the old list.
        let has_moved = cluster.members().iter().any(|old| !members.contains(old));
        super::stop(&if has_moved { cluster.nodes() } else { Vec::new() }).await?;
        cluster.set_members(&members)?;
    }
    Ok(())
}

/// Makes whichever folders and credentials are missing.
fn create(cluster: &LocalCluster, datanodes: Option<u16>) -> Result<()> {
    let mut numbers = cluster.datanode_numbers();
    let is_new = !cluster.exists();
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

    let mut namenodes: Vec<_> =
        cluster.members().iter().map(|member| cluster.namenode(&member.name)).collect();
    // One of several that has lost its folder is replaced later, as the others must agree.
    namenodes.retain(|node| node.is_equipped() || cluster.members().len() == 1);
    namenodes.extend(is_new.then(|| cluster.namenode(FOUNDER)));
    if !cluster.folder().join(Authority::FILE).exists() {
        let keeper = namenodes.iter().find(|node| node.folder.join(Authority::FILE).exists());
        keeper
            .map_or_else(Authority::generate, |node| Authority::load(&node.folder))?
            .save(&cluster.folder())?;
    }
    let authority = Authority::load(&cluster.folder())?;
    for node in numbers.into_iter().map(|number| cluster.datanode(number)).chain(namenodes) {
        equip(&node.folder, &authority, Identity::new(&node.name, node.role))?;
        if node.role == Role::NameNode && !node.folder.join(Authority::FILE).exists() {
            authority.save(&node.folder)?;
        }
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

fn is_free(address: &str) -> bool {
    UdpSocket::bind(address).is_ok()
}

/// A usual port would go to the next cluster that starts while this NameNode is down.
fn free_address(taken: &[Member]) -> Result<String> {
    ports_to_try()
        .map(|port| format!("127.0.0.1:{port}"))
        .find(|address| taken.iter().all(|it| it.address != *address) && is_free(address))
        .context("no UDP port on loopback is free")
}

/// Starts the nodes that are down, and waits until the leader has heard from each.
async fn launch(cluster: &LocalCluster) -> Result<(Client, ClusterReport)> {
    let (nodes, lost): (Vec<_>, Vec<_>) = cluster.nodes().into_iter().partition(Node::is_equipped);
    ensure!(
        2 * lost.len() < cluster.members().len(),
        "most NameNodes have lost their folders; see `hdfs admin go-alone --help`"
    );
    let down = nodes.iter().filter(|node| node.pid().is_none());
    let mut started = down
        .map(|node| Ok((node, spawn(cluster, node, cluster.datanode_numbers().len())?)))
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
    let cause = last_error.map_or("a node does not report".to_owned(), |error| error.to_string());
    bail!(
        "the cluster is not up after {} s: {cause}; see the logs in {}",
        PATIENCE.as_secs(),
        cluster.folder().display()
    )
}

fn is_up(node: &Node, report: &ClusterReport) -> bool {
    let pid = node.pid().map(|pid| pid.as_raw_pid().cast_unsigned());
    match node.role {
        Role::NameNode => {
            let mut named = report.namenodes.iter().filter(|it| it.member.name == node.name);
            named.next().is_some_and(|it| it.is_live && it.votes) && named.next().is_none()
        }
        _ => report.nodes.iter().any(|it| it.name == node.name && it.is_live && it.pid == pid),
    }
}

fn spawn(cluster: &LocalCluster, node: &Node, datanodes: usize) -> Result<Child> {
    let log = File::options()
        .create(true)
        .append(true)
        .open(node.log())
        .with_context(|| node.log().display().to_string())?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(node.command()).arg("--dir").arg(&node.folder).arg("--log").arg(node.log());
    if node.role == Role::DataNode {
        command.args(["--nodes-on-machine", &datanodes.to_string()]);
    } else if cluster.trust_mark().exists() {
        command.arg("--trust-usernames");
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
