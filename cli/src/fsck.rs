//! `hdfs fsck`.

use std::process::ExitCode;

use anyhow::Result;
use minihdfs_client::{Client, Home};
use minihdfs_proto::admin::{ClusterReport, Fsck, GetReport, Health};

use crate::terminal::{printable, say};

/// Files that merely lack a copy are many after a node's loss, and are mended without help.
const MAX_UNDER_REPLICATED_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 1 if a block is missing or has no good copy, or if DataNodes remember a newer NameNode.\n\nExample:\n  hdfs fsck /books"
)]
pub struct Arguments {
    #[arg(default_value = "/")]
    path: String,
    #[arg(long)]
    json: bool,
}

type Ailing = Vec<(String, Health)>;

/// The totals below `path`, the files that cannot be read, and some that lack a copy.
pub async fn scan(client: &Client, path: &str) -> Result<(Health, Ailing, Ailing)> {
    let mut call = Fsck { path: client.resolve(path)?, after: Vec::new() };
    let (mut total, mut unreadable, mut thin) = (Health::default(), Vec::new(), Vec::new());
    loop {
        let page = client.namenodes().call(&call).await?;
        total += page.health;
        for (path, health) in page.ailing {
            if health.missing + health.corrupt > 0 {
                unreadable.push((path, health));
            } else if thin.len() < MAX_UNDER_REPLICATED_SHOWN {
                thin.push((path, health));
            }
        }
        let Some(next) = page.next else { break };
        call.after = next;
    }
    Ok((total, unreadable, thin))
}

pub async fn run(home: &Home, Arguments { path, json }: Arguments) -> Result<ExitCode> {
    let client = Client::connect(home).await?;
    let (total, unreadable, thin) = scan(&client, &path).await?;
    let ClusterReport { problems, is_in_doubt, .. } = client.namenodes().call(&GetReport).await?;
    client.close().await;

    if json {
        let mut fields = serde_json::to_value(total)?;
        fields["unreadable_files"] = unreadable.iter().map(|(path, _)| path.as_str()).collect();
        fields["problems"] = problems.into();
        say!("{fields}")?;
    } else {
        unreadable
            .iter()
            .chain(&thin)
            .try_for_each(|(path, health)| say!("{}: {}", printable(path), ailments(health)))?;
        say!("{} files, {} blocks: {}", total.files, total.blocks, ailments(&total))?;
        advice(&total).into_iter().chain(problems).try_for_each(|line| say!("{line}"))?;
    }
    Ok(if unreadable.is_empty() && !is_in_doubt { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn ailments(health: &Health) -> String {
    let counts = [
        (health.missing, "missing"),
        (health.corrupt, "corrupt"),
        (health.under_replicated, "under-replicated"),
    ];
    let found: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    if found.is_empty() { "healthy".to_owned() } else { found.join(", ") }
}

fn advice(total: &Health) -> Vec<String> {
    let lines = [
        (
            total.missing,
            "blocks are on no live node. Start the nodes that are down; if those are lost, remove the files or store them again.",
        ),
        (
            total.corrupt,
            "blocks have only damaged replicas. They are pieced together if that is possible; if this stays, store the files again.",
        ),
        (
            total.under_replicated,
            "blocks lack a copy. Repair makes it by itself, once the node stays away and another has room.",
        ),
        (
            total.on_one_machine,
            "blocks have all their replicas on one machine, and would be lost with it.",
        ),
        (total.skipped_folders, "folders were not checked, since you may not read them."),
    ];
    lines
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, text)| format!("{count} {text}"))
        .collect()
}
