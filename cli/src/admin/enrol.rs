//! Making the homes of new clusters, users and nodes.

use std::net::ToSocketAddrs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use minihdfs_client::{Client, Home, Member, Name};
use minihdfs_proto::admin::{
    Account, AdminEdit, Admission, GetReport, IssueCredentials, ListUsers,
};
use minihdfs_proto::security::{Authority, Credentials, Identity, Role, check_account_name};
use minihdfs_proto::{Error, durable};

use super::{administer, role_of};

/// The name that whoever creates a cluster has in it.
pub fn own_name() -> String {
    whoami::fallible::username()
        .ok()
        .filter(|name| check_account_name(name).is_ok())
        .unwrap_or("admin".to_owned())
}

/// A cluster's first administrator gets credentials before there is a NameNode to make an account.
/// Returns the users.
pub async fn ensure_own_account(client: &Client) -> Result<Vec<(Name, Account)>> {
    let mut users = client.namenodes().call(&ListUsers).await?;
    if users.iter().all(|(name, _)| name != client.user()) {
        let (name, account) =
            (Name::from(client.user()), Account { is_admin: true, groups: Vec::new() });
        users.push((name.clone(), account.clone()));
        administer(client, AdminEdit::SetUser { name, account }).await?;
    }
    Ok(users)
}

/// Makes the folder of a new cluster's first NameNode, and the home of its first administrator.
pub fn found(namenode: &Home, administrator: &Home, address: &Member) -> Result<()> {
    ensure!(
        namenode.folder() != administrator.folder(),
        "the NameNode needs a folder other than your HDFS_HOME; name one with --dir"
    );
    require_vacant(namenode)?;
    require_vacant(administrator)?;
    let found = address.address.to_socket_addrs().ok().and_then(|mut all| all.next());
    ensure!(
        found.is_some_and(|it| !it.ip().is_unspecified()),
        "{address} must be an address at which other machines reach this one, and its host must be known here"
    );
    let (authority, me) =
        (Authority::generate()?, Member { name: "nn1".into(), ..address.clone() });
    let (members, own) = ([me], Identity::new(&own_name(), Role::Admin));
    configure(namenode, &members)?;
    furnish(administrator, &members, &authority.issue(&own)?)?;
    let credentials = authority.issue(&Identity::new("nn1", Role::NameNode))?;
    equip(namenode.folder(), &Admission { credentials, authority_pem: Some(authority.to_pem()) })
}

pub fn init(home: &Home, address: &Member, folder: &Path) -> Result<()> {
    let namenode = Home::at(folder)?;
    found(&namenode, home, address)?;
    eprintln!("Start the NameNode with: hdfs namenode --dir {}", namenode.folder().display());
    eprintln!("Then add DataNodes with: hdfs admin invite datanode");
    Ok(())
}

/// The credentials come last, since they mark a folder as ready.
pub fn equip(folder: &Path, Admission { credentials, authority_pem }: &Admission) -> Result<()> {
    durable::create_folder(folder)?;
    authority_pem.iter().try_for_each(|pem| Authority::from_pem(pem)?.save(folder))?;
    Ok(credentials.save(folder)?)
}

/// A user who exists keeps the administrator's role, and the groups unless others are `asked` for.
pub fn account_for(name: &str, asked: Account, users: Vec<(Name, Account)>) -> Account {
    let Some((_, known)) = users.into_iter().find(|(known, _)| known == name) else { return asked };
    let groups = if asked.groups.is_empty() { known.groups } else { asked.groups };
    Account { is_admin: asked.is_admin || known.is_admin, groups }
}

pub async fn add_user(home: &Home, name: Name, folder: &Path, asked: Account) -> Result<()> {
    let (client, theirs) = (Client::connect(home).await?, Home::at(folder)?);
    require_vacant(&theirs)?;
    let account = account_for(&name, asked, client.namenodes().call(&ListUsers).await?);
    let role = role_of(&account);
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

pub fn require_vacant(home: &Home) -> Result<()> {
    let credentials = home.folder().join(Credentials::FILE);
    ensure!(
        !credentials.exists(),
        "{} exists already, and is the key of a user or node; choose another folder, or set HDFS_HOME to one",
        credentials.display()
    );
    Ok(())
}

fn furnish(home: &Home, namenodes: &[Member], credentials: &Credentials) -> Result<()> {
    configure(home, namenodes)?;
    Ok(credentials.save(home.folder())?)
}

/// A configuration that lists one of these NameNodes is left as it is. To one that lists none at all,
/// they are added.
pub fn configure(home: &Home, namenodes: &[Member]) -> Result<()> {
    durable::create_folder(home.folder())?;
    let list: Vec<_> = namenodes.iter().map(Member::to_string).collect();
    let line = format!("namenodes = {}", serde_json::to_string(&list)?);
    match home.config()?.namenodes() {
        Err(Error::NoCluster(_)) => {
            let text = format!("{line}\n{}", home.config_text()?);
            durable::write(&home.config_file(), text.as_bytes())?;
        }
        listed => ensure!(
            listed?.iter().any(|old| namenodes.iter().any(|new| new.address == old.address)),
            "{} is for another cluster; choose another folder, or have it say: {line}",
            home.config_file().display()
        ),
    }
    Ok(())
}
