//! Saving and restoring the NameNode's metadata and the cluster's authority.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use minihdfs_client::{Client, Home, Member};
use minihdfs_namenode::Restored;
use minihdfs_proto::admin::{GetReport, fetch_backup};
use minihdfs_proto::group::FindLeader;
use minihdfs_proto::rpc::NameNodes;
use minihdfs_proto::security::{Authority, Credentials, Identity, Role};
use minihdfs_proto::{Error, durable};

use crate::cluster::LocalCluster;
use crate::servers::own_entry;

const CHECKPOINT: &str = "checkpoint";

pub const RESTORE_HELP: &str = "\
Changes made after the backup are lost. It holds no file's bytes, so a file that has since been
deleted, replaced, truncated or appended to may be unreadable. Users and nodes that were revoked
since must be revoked again. Up to three DataNodes keep a recent checkpoint in the file
`namenode-checkpoint` in their folders; use the newest. What the NameNode's folder held is moved
aside, not deleted. It becomes the only NameNode: stop the others first, and add new ones afterwards.

Example:
  hdfs cluster stop
  hdfs admin restore ./backup
  hdfs cluster start
  hdfs fsck                    # read what it says
  hdfs admin confirm-history";

pub const GO_ALONE_HELP: &str = "\
Choose the survivor that was in touch the longest. The last changes may have been only on the lost
NameNodes; then DataNodes notice, and delete nothing until `hdfs admin confirm-history`. The others
are shut out for good. While a majority is left, use `hdfs admin add-namenode` instead.

Example, with the survivor stopped:
  hdfs admin go-alone --dir /srv/nn3 --others-are-lost
  HDFS_HOME=/srv/nn3 hdfs namenode &
  hdfs fsck
  hdfs admin add-namenode nn1@one.example.org:8020 nn2@two.example.org:8020";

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

pub async fn restore(home: &Home, backup: &Path, folder: Option<PathBuf>) -> Result<()> {
    let target = Target::find(home, folder)?;
    let Target { folder, credentials: earlier, local, .. } = &target;
    let places =
        [Some(backup.to_owned()), Some(folder.clone()), local.as_ref().map(LocalCluster::folder)];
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
    target.require_others_down().await?;
    target.make_sole(Some(&checkpoint), &authority).await?;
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

pub async fn go_alone(home: &Home, folder: Option<PathBuf>, others_are_lost: bool) -> Result<()> {
    let is_clear = folder.is_some() || LocalCluster::of(home).members().len() < 2;
    ensure!(is_clear, "name the survivor's folder with --dir; `hdfs cluster status` lists them");
    let target = Target::find(home, folder)?;
    let authority = Authority::load(&target.folder)?;
    target.require_others_down().await?;
    ensure!(
        others_are_lost,
        "this shuts out the other NameNodes for good, and may lose the last changes; if they cannot be started again, add --others-are-lost"
    );
    target.make_sole(None, &authority).await?;
    eprintln!(
        "{} is now the only NameNode. Start it, check with `hdfs fsck`, and add others with `hdfs admin add-namenode`.",
        target.me.name
    );
    Ok(())
}

/// The NameNode that is to start afresh.
struct Target {
    folder: PathBuf,
    me: Member,
    /// The other NameNodes that it knows of.
    others: Vec<Member>,
    credentials: Option<Credentials>,
    /// The local cluster, if it is part of one.
    local: Option<LocalCluster>,
}

impl Target {
    fn find(home: &Home, folder: Option<PathBuf>) -> Result<Self> {
        let cluster = LocalCluster::of(home);
        let first = cluster.members().first().map(|member| cluster.namenode(&member.name).folder);
        let folder = std::path::absolute(folder.or(first).unwrap_or(home.folder().to_owned()))?;
        let credentials = Credentials::load(&folder).ok();
        let identity = credentials.as_ref().map(Credentials::identity);
        ensure!(
            identity.is_none_or(|identity| identity.role == Role::NameNode),
            "{} is not a NameNode's folder; name one with --dir",
            folder.display()
        );
        let is_there = |member: &Member| cluster.namenode(&member.name).folder == folder;
        if let Some(me) = cluster.members().into_iter().find(is_there) {
            let others = cluster.members().into_iter().filter(|it| *it != me).collect();
            return Ok(Self { folder, me, others, credentials, local: Some(cluster) });
        }
        // A folder that is new takes the place of the first NameNode that this user knows.
        let its = Some(Home::at(&folder)?).filter(|its| its.config_file().exists());
        let config = its.as_ref().unwrap_or(home);
        let mut others = config.namenodes()?;
        let named = Some(others[0].name.as_str()).filter(|name| !name.is_empty());
        let me = own_entry(config, identity.map_or(named.unwrap_or("nn1"), |it| &it.name))?;
        others.retain(|other| other.name != me.name && other.address != me.address);
        Ok(Self { folder, me, others, credentials, local: None })
    }

    async fn require_others_down(&self) -> Result<()> {
        let Some(credentials) = &self.credentials else { return Ok(()) };
        let answers = async |member: &Member| {
            let Ok(only) = NameNodes::new(std::slice::from_ref(member), credentials) else {
                return false;
            };
            let Ok(peer) = only.endpoint().namenode_at(&member.address).await else { return false };
            let call = FindLeader { after_term: u64::MAX, is_patient: false };
            matches!(only.endpoint().call(&peer, &call).await, Ok(_) | Err(Error::Denied(_)))
        };
        let answered = futures::future::join_all(self.others.iter().map(answers)).await;
        match self.others.iter().zip(answered).find(|(_, answered)| *answered) {
            Some((other, _)) => bail!(
                "the NameNode {other} is running. If most of them can run, start those and use `hdfs admin add-namenode`; otherwise stop it first"
            ),
            None => Ok(()),
        }
    }

    async fn make_sole(&self, checkpoint: Option<&Path>, authority: &Authority) -> Result<()> {
        let Restored { aside, identity } =
            minihdfs_namenode::restore(&self.folder, &self.me, checkpoint)?;
        aside
            .iter()
            .for_each(|it| eprintln!("The NameNode's earlier state is in {}.", it.display()));
        authority.save(&self.folder)?;
        authority.issue(&identity)?.save(&self.folder)?;
        let Some(cluster) = &self.local else {
            return super::enrol::configure(
                &Home::at(&self.folder)?,
                std::slice::from_ref(&self.me),
            );
        };
        for other in &self.others {
            cluster.retire(cluster.namenode(&other.name)).await?;
        }
        Ok(())
    }
}
