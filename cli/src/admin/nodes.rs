//! Looking after DataNodes.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use minihdfs_client::{Client, Home, Name};
use minihdfs_proto::admin::{AdminEdit, Balance, GetReport, NodeReport, Service};
use minihdfs_proto::security::{Principal, Role};

use super::administer;
use crate::cluster::{LocalCluster, Node};
use crate::terminal::{human, printable, say, table};

const POLL: Duration = Duration::from_millis(250);
/// With no copy under way for this many polls, none is coming.
const STALLED_POLLS: u32 = 160;

pub async fn report(client: &Client, as_json: bool) -> Result<()> {
    let report = client.namenodes().call(&GetReport).await?;
    if as_json {
        return Ok(say!("{}", serde_json::to_string(&report)?)?);
    }
    say!("{}", super::namenodes::table(&report.namenodes))?;
    let mut rows = vec![
        ["DATANODE", "STATE", "ADDRESS", "RACK", "REPLICAS", "USED", "FREE", "VERSION"]
            .map(String::from)
            .to_vec(),
    ];
    rows.extend(report.nodes.iter().map(|node| {
        vec![
            node.name.to_string(),
            node.state(),
            node.address.map_or("-".to_owned(), |address| address.to_string()),
            printable(&node.rack).into_owned(),
            node.replicas.to_string(),
            human(node.space().0),
            human(node.space().1),
            node.software.as_ref().map_or("-".into(), |it| printable(&it.to_string()).into_owned()),
        ]
    }));
    say!("{}\n{} blocks, {} being repaired.", table(&rows), report.blocks, report.repairing)?;
    Ok(report.problems.iter().try_for_each(|problem| say!("{}", printable(problem)))?)
}

/// The node, and how many blocks are being repaired.
async fn look_up(client: &Client, name: &str) -> Result<(NodeReport, u64)> {
    let report = client.namenodes().call(&GetReport).await?;
    let node = report.nodes.into_iter().find(|node| node.name == name);
    Ok((
        node.with_context(|| format!("there is no DataNode {name}; see `hdfs admin report`"))?,
        report.repairing,
    ))
}

pub async fn take_out(client: &Client, name: Name, service: Service) -> Result<()> {
    administer(client, AdminEdit::SetService { node: name.clone(), service }).await?;
    let spinner = ProgressBar::new_spinner();
    let mut idle_polls = 0;
    while idle_polls < STALLED_POLLS {
        tokio::time::sleep(POLL).await;
        let (node, repairing) = look_up(client, &name).await?;
        if node.can_stop && node.service == service {
            spinner.finish_and_clear();
            eprintln!("No block depends on {name} now. It can be stopped.");
            return Ok(());
        }
        idle_polls = if repairing == 0 { idle_polls + 1 } else { 0 };
        spinner.set_message(format!("{repairing} blocks to copy"));
    }
    spinner.finish_and_clear();
    bail!(
        "{name} is still needed: the other nodes are too few or too full for its blocks, or a file is being written to it. \
         Add a node or lower the replication and run this again, or undo it with `hdfs admin recommission {name}`"
    )
}

pub async fn remove(home: &Home, name: Name, force: bool) -> Result<()> {
    let client = Client::connect(home).await?;
    let (node, _) = look_up(&client, &name).await?;
    let is_dispensable = node.service == Service::Decommissioning && node.can_stop;
    ensure!(
        is_dispensable || !node.is_live || force,
        "blocks may depend on {name}; first run `hdfs admin decommission {name}`, or add --force"
    );
    if !is_dispensable
        && !force
        && let [(path, _), ..] = &crate::fsck::scan(&client, "/").await?.1[..]
    {
        bail!(
            "{name} may hold the only copy of `{path}' and more (see `hdfs fsck`); start it again or, if it is lost, add --force"
        );
    }
    administer(&client, AdminEdit::Revoke(Principal::Node(name.clone()))).await?;

    // A local cluster would otherwise try to start it again. The name keeps its number taken.
    let cluster = LocalCluster::of(home);
    let is_it = |node: &Node| node.name == name && node.role == Role::DataNode;
    if let Some(local) = cluster.nodes().into_iter().find(is_it) {
        let aside = cluster.retire(local).await?;
        eprintln!(
            "Its files are in {}. They can be deleted if `hdfs fsck` finds nothing missing.",
            aside.display()
        );
    }
    Ok(())
}

pub async fn balance(client: &Client, tolerance: u8) -> Result<()> {
    let spinner = ProgressBar::new_spinner();
    loop {
        let progress = client.namenodes().call(&Balance { tolerance }).await?;
        if progress.is_done {
            spinner.finish_and_clear();
            return report(client, false).await;
        }
        spinner.set_message(format!("{} bytes to move at most", human(progress.excess_bytes)));
        tokio::time::sleep(POLL).await;
    }
}
