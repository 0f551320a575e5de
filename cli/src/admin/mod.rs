//! `hdfs admin`.

mod backup;
mod enrol;
mod namenodes;
mod nodes;

use std::path::PathBuf;

use anyhow::Result;
pub use enrol::{
    account_for, configure, ensure_own_account, equip, found, own_name, require_vacant,
};
use jiff::SignedDuration;
use minihdfs_client::{Attribute, Client, Home, Member, Name};
use minihdfs_proto::Timestamp;
use minihdfs_proto::admin::{Account, AdminEdit, ConfirmHistory, ListUsers, Service};
use minihdfs_proto::namenode::Edit;
use minihdfs_proto::security::{Principal, Role};

use crate::terminal::{say, table};
use crate::{join, web};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the nodes, and what is wrong with what to do about it
    Report {
        #[arg(long)]
        json: bool,
    },
    /// Create a cluster for several machines, with you as its administrator
    #[command(
        after_help = "Example:\n  hdfs admin init master.example.org:8020 /srv/namenode\n  hdfs namenode --dir /srv/namenode"
    )]
    Init {
        /// The host and UDP port at which the NameNode will be reached
        #[arg(value_name = "HOST:PORT")]
        address: Member,
        /// The folder to make for the NameNode
        dir: PathBuf,
    },
    /// Let another machine join, as a DataNode, a NameNode or a user
    Invite(join::InviteArguments),
    /// Print a token for HTTP and hdfs://
    Token(web::TokenArguments),
    /// Add a user, and make DIR a ready HDFS_HOME for them
    #[command(
        after_help = "A user who exists keeps the role, and the groups unless others are given.\n\nExample:\n  hdfs admin add-user alice ./alice --groups staff,research"
    )]
    AddUser {
        name: Name,
        dir: PathBuf,
        #[arg(long, value_delimiter = ',')]
        groups: Vec<Name>,
        /// Make the user an administrator
        #[arg(long)]
        admin: bool,
    },
    /// Set the groups that a user is in
    SetGroups { name: Name, groups: Vec<Name> },
    /// List the users
    Users,
    /// End all of a user's credentials. Their files stay
    RevokeUser { name: Name },
    /// Make DIR a ready HDFS_HOME for a new DataNode
    AddNode { name: Name, dir: PathBuf },
    /// Add NameNodes, or replace lost ones, while the cluster runs
    #[command(after_help = namenodes::ADD_HELP)]
    AddNamenode {
        /// The name of a silent NameNode makes this its replacement
        #[arg(required = true, value_name = "NAME[@HOST:PORT]")]
        namenodes: Vec<String>,
        /// Where to make their folders
        #[arg(long, default_value = ".")]
        into: PathBuf,
    },
    /// Take a NameNode out of the cluster, and end its credentials
    RemoveNamenode { name: Name },
    /// Make a stopped NameNode the only one, when most of the others are lost for good
    #[command(after_help = backup::GO_ALONE_HELP)]
    GoAlone {
        /// The survivor's folder [default: HDFS_HOME]
        #[arg(long)]
        dir: Option<PathBuf>,
        /// Say that the other NameNodes will never run again
        #[arg(long)]
        others_are_lost: bool,
    },
    /// Copy a node's replicas elsewhere, and wait until it can be removed
    #[command(after_help = "Example:\n  hdfs admin decommission dn4 && hdfs admin remove-node dn4")]
    Decommission { name: Name },
    /// Let a node be down for a while without repair, and wait until it can be stopped
    Maintenance {
        name: Name,
        /// How long, such as 30m or 4h
        #[arg(long = "for", default_value = "1h")]
        duration: SignedDuration,
    },
    /// End a node's maintenance or decommissioning
    Recommission { name: Name },
    /// Take a node out of the cluster, and end its credentials
    RemoveNode {
        name: Name,
        /// Do so although it is live and blocks may depend on it
        #[arg(long)]
        force: bool,
    },
    /// Move replicas from fuller to emptier nodes, and wait until they are even
    Balance {
        /// How far from its fair share a node may stay, in percent
        #[arg(long, default_value_t = 5)]
        tolerance: u8,
    },
    /// Limit what a folder may hold. `hdfs count -q` shows the limits
    #[command(after_help = "Example:\n  hdfs admin quota /user/alice --names 100000 --space 3t")]
    #[command(group(clap::ArgGroup::new("limits").required(true).multiple(true)))]
    Quota {
        path: String,
        /// Files and folders, or `none`
        #[arg(long, group = "limits", value_parser = limit)]
        names: Option<Limit>,
        /// Bytes, counting every replica, or `none`
        #[arg(long, group = "limits", value_parser = limit)]
        space: Option<Limit>,
    },
    /// Save the NameNode's metadata and the cluster's authority in DIR, while it runs
    Backup { dir: PathBuf },
    /// Make a stopped NameNode start from a backup, or from a DataNode's copy of its checkpoint
    #[command(after_help = backup::RESTORE_HELP)]
    Restore {
        /// A folder from `hdfs admin backup`, or a checkpoint file
        backup: PathBuf,
        /// The NameNode's folder [default: the local cluster's, or else HDFS_HOME]
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Go on from this NameNode's state, though DataNodes remember a newer or other one
    ConfirmHistory,
}

#[derive(Clone)]
pub struct Limit(Option<u64>);

fn limit(text: &str) -> Result<Limit, &'static str> {
    let number = minihdfs_client::properties::parse_size(text);
    if number.is_some() || text.eq_ignore_ascii_case("none") {
        Ok(Limit(number))
    } else {
        Err("expected a number such as 500 or 10g, or `none`")
    }
}

pub async fn run(home: &Home, command: Command) -> Result<()> {
    let connect = async || Client::connect(home).await;
    match command {
        Command::Init { address, dir } => enrol::init(home, &address, &dir)?,
        Command::Restore { backup, dir } => backup::restore(home, &backup, dir).await?,
        Command::GoAlone { dir, others_are_lost } => {
            backup::go_alone(home, dir, others_are_lost).await?
        }
        Command::AddNamenode { namenodes, into } => namenodes::add(home, &namenodes, &into).await?,
        Command::RemoveNamenode { name } => namenodes::remove(home, name).await?,
        Command::Backup { dir } => backup::save(&connect().await?, &dir).await?,
        Command::Report { json } => nodes::report(&connect().await?, json).await?,
        Command::AddUser { name, dir, groups, admin } => {
            enrol::add_user(home, name, &dir, Account { is_admin: admin, groups }).await?
        }
        Command::SetGroups { name, groups } => {
            enrol::set_groups(&connect().await?, name, groups).await?
        }
        Command::Invite(arguments) => join::invite(&connect().await?, arguments).await?,
        Command::Token(arguments) => web::token(&connect().await?, arguments).await?,
        Command::Users => users(&connect().await?).await?,
        Command::RevokeUser { name } => {
            administer(&connect().await?, AdminEdit::Revoke(Principal::User(name))).await?
        }
        Command::AddNode { name, dir } => enrol::add_node(home, name, &dir).await?,
        Command::Decommission { name } => {
            nodes::take_out(&connect().await?, name, Service::Decommissioning).await?
        }
        Command::Maintenance { name, duration } => {
            let until =
                Timestamp(jiff::Timestamp::now().checked_add(duration.abs())?.as_millisecond());
            nodes::take_out(&connect().await?, name, Service::Maintenance { until }).await?;
        }
        Command::Recommission { name } => {
            administer(
                &connect().await?,
                AdminEdit::SetService { node: name, service: Service::Active },
            )
            .await?
        }
        Command::RemoveNode { name, force } => nodes::remove(home, name, force).await?,
        Command::Balance { tolerance } => nodes::balance(&connect().await?, tolerance).await?,
        Command::Quota { path, names, space } => {
            let client = connect().await?;
            let names = names.map(|Limit(limit)| Attribute::NameQuota(limit));
            for quota in
                names.into_iter().chain(space.map(|Limit(limit)| Attribute::SpaceQuota(limit)))
            {
                client.set(&path, quota).await?;
            }
        }
        Command::ConfirmHistory => connect().await?.namenodes().call(&ConfirmHistory).await?,
    }
    Ok(())
}

pub async fn administer(client: &Client, edit: AdminEdit) -> Result<()> {
    Ok(client.edit(Edit::Admin(edit)).await?)
}

async fn users(client: &Client) -> Result<()> {
    let mut rows = vec![["USER", "ROLE", "GROUPS"].map(String::from).to_vec()];
    for (name, account) in client.namenodes().call(&ListUsers).await? {
        rows.push(vec![
            name.into(),
            format!("{:?}", role_of(&account)).to_lowercase(),
            account.groups.join(","),
        ]);
    }
    Ok(say!("{}", table(&rows).trim_end())?)
}

fn role_of(account: &Account) -> Role {
    if account.is_admin { Role::Admin } else { Role::User }
}
