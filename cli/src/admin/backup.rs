//! Saving and restoring the NameNode's metadata and the cluster's authority.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use minihdfs_client::{Client, Home};
use minihdfs_proto::admin::fetch_backup;
use minihdfs_proto::durable;
use minihdfs_proto::security::{Authority, Credentials, Identity, Role};

use crate::cluster::LocalCluster;

const CHECKPOINT: &str = "checkpoint";

pub const RESTORE_HELP: &str = "\
Changes made after the backup are lost. Up to three DataNodes keep a recent checkpoint in the file
`namenode-checkpoint` in their folders; use the newest. What the NameNode's folder held is moved
aside, not deleted.

Example:
  hdfs cluster stop
  hdfs admin restore ./backup
  hdfs cluster start
  hdfs fsck && hdfs admin confirm-history";

pub async fn save(client: &Client, folder: &Path) -> Result<()> {
    let is_namenode = folder.join(Credentials::FILE).exists();
    ensure!(!is_namenode, "{} is a node's or a user's folder; choose another", folder.display());
    durable::create_folder(folder)?;
    let authority = fetch_backup(client.namenodes(), &folder.join(CHECKPOINT)).await?;
    Authority::from_pem(&authority.context("the NameNode sent no authority")?)?.save(folder)?;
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
        "Start the NameNode, check with `hdfs fsck`, and then run `hdfs admin confirm-history`."
    );
    Ok(())
}
