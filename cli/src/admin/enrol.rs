//! Making the homes of new clusters, users and nodes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use minihdfs_client::{Client, Home, Member, Name};
use minihdfs_proto::admin::{Account, AdminEdit, GetReport, IssueCredentials, ListUsers};
use minihdfs_proto::durable;
use minihdfs_proto::security::{Authority, Credentials, Identity, Role, check_account_name};

use super::{administer, role_of};

/// The name that whoever creates a cluster has in it.
pub fn own_name() -> String {
    whoami::fallible::username()
        .ok()
        .filter(|name| check_account_name(name).is_ok())
        .unwrap_or("admin".to_owned())
}

/// A cluster's first administrator gets credentials before there is a NameNode to make an account.
pub async fn ensure_own_account(client: &Client) -> Result<()> {
    if client.namenodes().call(&ListUsers).await?.iter().any(|(name, _)| name == client.user()) {
        return Ok(());
    }
    let account = Account { is_admin: true, groups: Vec::new() };
    administer(client, AdminEdit::SetUser { name: client.user().into(), account }).await
}

pub fn init(home: &Home, address: &str, folder: &Path) -> Result<()> {
    let member = Member { name: "nn1".into(), ..address.parse()? };
    let namenode = Home::at(folder)?;
    ensure!(
        namenode.folder() != home.folder(),
        "the NameNode needs a folder other than your HDFS_HOME"
    );
    require_vacant(&namenode)?;
    require_vacant(home)?;
    let (authority, addresses) = (Authority::generate()?, [member]);
    furnish(&namenode, &addresses, &authority.issue(&Identity::new("nn1", Role::NameNode))?)?;
    authority.save(namenode.folder())?;
    furnish(home, &addresses, &authority.issue(&Identity::new(&own_name(), Role::Admin))?)?;
    eprintln!("Start the NameNode with: HDFS_HOME={} hdfs namenode", namenode.folder().display());
    eprintln!("Then add each DataNode with: hdfs admin add-node NAME DIR");
    Ok(())
}

pub async fn add_user(home: &Home, name: Name, folder: &Path, account: Account) -> Result<()> {
    let (client, theirs, role) =
        (Client::connect(home).await?, Home::at(folder)?, role_of(&account));
    require_vacant(&theirs)?;
    administer(&client, AdminEdit::SetUser { name: name.clone(), account }).await?;
    let credentials =
        client.namenodes().call(&IssueCredentials { name: name.clone(), role }).await?;
    furnish(&theirs, &client.namenodes().members().await?, &credentials)?;
    eprintln!(
        "Give {} to {name}, and keep no copy: it holds their key. They set HDFS_HOME to it.",
        folder.display()
    );
    Ok(())
}

pub async fn set_groups(client: &Client, name: Name, groups: Vec<Name>) -> Result<()> {
    let users = client.namenodes().call(&ListUsers).await?;
    let (_, account) = users
        .into_iter()
        .find(|(known, _)| *known == name)
        .with_context(|| format!("there is no user {name}"))?;
    administer(client, AdminEdit::SetUser { name, account: Account { groups, ..account } }).await
}

pub async fn add_node(home: &Home, name: Name, folder: &Path) -> Result<()> {
    let (client, its) = (Client::connect(home).await?, Home::at(folder)?);
    require_vacant(&its)?;
    ensure_own_account(&client).await?;
    let nodes = client.namenodes().call(&GetReport).await?.nodes;
    ensure!(
        !nodes.iter().any(|node| node.name == name && node.is_live),
        "a live node is called {name} already"
    );
    let credentials =
        client.namenodes().call(&IssueCredentials { name, role: Role::DataNode }).await?;
    furnish(&its, &client.namenodes().members().await?, &credentials)?;
    eprintln!(
        "Move {} to the node's machine, set HDFS_HOME to it, and run: hdfs datanode",
        folder.display()
    );
    Ok(())
}

pub(super) fn require_vacant(home: &Home) -> Result<()> {
    let credentials = home.folder().join(Credentials::FILE);
    ensure!(
        !credentials.exists(),
        "{} exists already; choose another folder, or remove it",
        credentials.display()
    );
    Ok(())
}

fn furnish(home: &Home, namenodes: &[Member], credentials: &Credentials) -> Result<()> {
    configure(home, namenodes)?;
    Ok(credentials.save(home.folder())?)
}

/// A configuration that is there already is left as it is.
pub(super) fn configure(home: &Home, namenodes: &[Member]) -> Result<()> {
    durable::create_folder(home.folder())?;
    if !home.config_file().exists() {
        let list: Vec<_> = namenodes.iter().map(Member::to_string).collect();
        let text = format!("namenodes = {}\n", serde_json::to_string(&list)?);
        durable::write(&home.config_file(), text.as_bytes())?;
    }
    Ok(())
}
