//! Saving and restoring the NameNode's metadata and the cluster's authority.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use minihdfs_client::{Client, Home};
use minihdfs_proto::admin::{GetReport, fetch_backup};
use minihdfs_proto::durable;
use minihdfs_proto::security::{Authority, Credentials, Identity, Role};

use crate::cluster::LocalCluster;

const CHECKPOINT: &str = "checkpoint";

pub const RESTORE_HELP: &str = "\
Changes made after the backup are lost. It holds no file's bytes, so a file that has since been
deleted, replaced, truncated or appended to may be unreadable. Users and nodes that were revoked
since must be revoked again. Up to three DataNodes keep a recent checkpoint in the file
`namenode-checkpoint` in their folders; use the newest. What the NameNode's folder held is moved
aside, not deleted.

Example:
  hdfs cluster stop
  hdfs admin restore ./backup
  hdfs cluster start
  hdfs fsck                    # read what it says
  hdfs admin confirm-history";

pub async fn save(client: &Client, folder: &Path) -> Result<()> {
    let is_namenode = folder.join(Credentials::FILE).exists();
    ensure!(!is_namenode, "{} is a node's or a user's folder; choose another", folder.display());
    durable::create_folder(folder)?;
    let is_in_doubt = client.namenodes().call(&GetReport).await?.is_in_doubt;
    ensure!(
        !is_in_doubt,
        "DataNodes remember a newer NameNode, so this state is not saved; see `hdfs fsck`"
    );
    let (fresh, checkpoint) = (folder.join("checkpoint.new"), folder.join(CHECKPOINT));
    let pem = fetch_backup(client.namenodes(), &fresh)
        .await?
        .context("the NameNode sent no authority")?;
    if folder.join(Authority::FILE).exists() && Authority::load(folder)?.to_pem() != pem {
        std::fs::remove_file(fresh)?;
        bail!("{} holds the backup of another cluster; choose another folder", folder.display());
    }
    Authority::from_pem(&pem)?.save(folder)?;
    if checkpoint.exists() {
        std::fs::rename(&checkpoint, folder.join("checkpoint.previous"))?;
    }
    std::fs::rename(fresh, checkpoint)?;
    durable::sync_folder(folder)?;
    eprintln!(
        "The backup is in {}. Keep it secret: it holds the key to the whole cluster.",
        folder.display()
    );
    Ok(())
}

pub fn restore(home: &Home, backup: &Path, folder: Option<PathBuf>) -> Result<()> {
    let local = Some(LocalCluster::of(home))
        .filter(|cluster| folder.is_none() && cluster.address().is_some());
    let folder = folder
        .or(local.as_ref().map(|cluster| cluster.namenode().folder))
        .unwrap_or(home.folder().to_owned());
    let earlier = Credentials::load(&folder).ok();
    let is_others =
        earlier.as_ref().is_some_and(|credentials| credentials.identity().role != Role::NameNode);
    ensure!(!is_others, "{} is not a NameNode's folder; name one with --dir", folder.display());

    let places =
        [Some(backup.to_owned()), Some(folder.clone()), local.map(|cluster| cluster.folder())];
    let kept = places.into_iter().flatten().find(|place| place.join(Authority::FILE).exists());
    let authority = kept.as_deref().map_or_else(Authority::generate, Authority::load)?;
    let is_same_cluster =
        earlier.as_ref().is_none_or(|credentials| kept.is_none() || authority.issued(credentials));
    ensure!(is_same_cluster, "the backup is of another cluster than {}", folder.display());

    ensure!(
        !backup.join("journal").exists(),
        "{} holds a journal, which a restore would leave out. Move `journal` and `checkpoint` into {} by hand, or name the checkpoint file to restore that alone",
        backup.display(),
        folder.display()
    );
    let checkpoint = if backup.is_dir() { backup.join(CHECKPOINT) } else { backup.to_owned() };
    if let Some(aside) = minihdfs_namenode::restore(&folder, &checkpoint)? {
        eprintln!("The NameNode's earlier state is in {}.", aside.display());
    }
    authority.save(&folder)?;
    authority.issue(&Identity::new("nn1", Role::NameNode))?.save(&folder)?;
    if kept.is_none() {
        let own = folder.join("admin");
        durable::create_folder(&own)?;
        authority.issue(&Identity::new(&super::own_name(), Role::Admin))?.save(&own)?;
        eprintln!(
            "The cluster's authority was lost, so it has a new one. Your new credentials are in {}. \
             Every node and user needs new ones too, from `hdfs admin add-node` and `add-user`.",
            own.display()
        );
    }
    eprintln!(
        "Start the NameNode, check with `hdfs fsck`, revoke again whoever was revoked since the backup, and then run `hdfs admin confirm-history`."
    );
    Ok(())
}
