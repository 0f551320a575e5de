//! Changing which NameNodes there are.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use minihdfs_client::{Client, Home, Member, Name};
use minihdfs_proto::group::{EquipNameNode, MemberReport, RemoveNameNode};

use super::enrol::{configure, equip, require_vacant};
use crate::cluster::{self, LocalCluster};

pub const ADD_HELP: &str = "\
On a local cluster this starts them too. Otherwise it makes a folder for each, to be moved to its
machine; there `hdfs namenode` catches up and joins by itself.

Examples:
  hdfs admin add-namenode nn2 nn3
  hdfs admin add-namenode nn2@two.example.org:8020 nn3@three.example.org:8020";

pub async fn add(home: &Home, words: &[String], into: &Path) -> Result<()> {
    let (client, local) = (Client::connect(home).await?, LocalCluster::of(home));
    if local.exists() {
        let (_lock, names) = (local.lock()?, words.iter().map(Name::from).collect::<Vec<_>>());
        let report = cluster::add_namenodes(&local, &client, &names).await?;
        eprint!("{}", table(&report.namenodes));
        return Ok(());
    }
    let mut members = client.namenodes().members().await?;
    let mut newcomers = Vec::new();
    for word in words {
        let member = match word.contains('@') {
            true => Some(word.parse::<Member>()?).filter(|member| !member.name.is_empty()),
            false => members.iter().find(|member| member.name == word).cloned(),
        };
        let member = member.with_context(|| format!("{word:?} is not NAME@HOST:PORT"))?;
        members.retain(|other| other.name != member.name);
        let is_free = members.iter().all(|other| other.address != member.address);
        ensure!(is_free, "another NameNode has the address {}", member.address);
        let its = Home::at(into.join(&member.name))?;
        require_vacant(&its)?;
        newcomers.push((member.name.clone(), its));
        members.push(member);
    }
    for (name, its) in newcomers {
        let equipment = client.namenodes().call(&EquipNameNode(name)).await?;
        configure(&its, &members)?;
        equip(its.folder(), &equipment)?;
        eprintln!(
            "Move {} to its machine, set HDFS_HOME to it, and run `hdfs namenode`. It holds the key to the whole cluster.",
            its.folder().display()
        );
    }
    Ok(())
}

pub async fn remove(home: &Home, name: Name) -> Result<()> {
    let (client, local) = (Client::connect(home).await?, LocalCluster::of(home));
    let is_named = |members: Vec<Member>| members.iter().any(|member| member.name == name);
    let is_local = is_named(local.members());
    ensure!(
        is_local || is_named(client.namenodes().members().await?),
        "there is no NameNode {name}; see `hdfs admin report`"
    );
    client.namenodes().call(&RemoveNameNode(name.clone())).await?;
    if is_local {
        let _lock = local.lock()?;
        let aside = local.retire(local.namenode(&name)).await?;
        eprintln!("Its files are in {}, and can be deleted.", aside.display());
    }
    Ok(())
}

pub fn table(namenodes: &[MemberReport]) -> String {
    let mut rows = vec![["NAMENODE", "STATE", "ADDRESS"].map(String::from).to_vec()];
    rows.extend(namenodes.iter().map(|report| {
        vec![report.member.name.to_string(), report.state(), report.member.address.clone()]
    }));
    crate::terminal::table(&rows)
}
