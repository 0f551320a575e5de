//! Invitations, and joining a cluster with one.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use minihdfs_client::{Client, Home, Member, Name};
use minihdfs_proto::admin::{Account, AdminEdit, Invite, Invitee, Redeem};
use minihdfs_proto::rpc::NameNodes;
use minihdfs_proto::security::{Credentials, Role};
use minihdfs_proto::{Interval, Timestamp, codec};
use serde::{Deserialize, Serialize};

use crate::admin::{account_for, administer, configure, ensure_own_account, equip, require_vacant};
use crate::terminal::say;

const PREFIX: &str = "minihdfs1-";

#[derive(clap::Args)]
#[command(after_help = "It prints the command to run on the other machine. Keep that secret.\n\n\
    Examples:\n  hdfs admin invite datanode\n  hdfs admin invite namenode nn2@two.example.org:8020\n  hdfs admin invite user alice --groups staff")]
pub struct InviteArguments {
    #[command(subcommand)]
    guest: Guest,
    /// How long it is good for, up to 7d
    #[arg(long = "for", default_value = "1h", global = true)]
    lifetime: Interval,
}

#[derive(clap::Subcommand)]
enum Guest {
    /// Without a name, any number of machines can use it, each under its host name
    Datanode { name: Option<Name> },
    /// The name of a silent NameNode makes this its replacement
    Namenode {
        #[arg(value_name = "NAME@HOST:PORT")]
        member: Member,
    },
    /// A new user, or another machine for one who exists
    User {
        name: Name,
        #[arg(long, value_delimiter = ',')]
        groups: Vec<Name>,
        /// Make the user an administrator
        #[arg(long)]
        admin: bool,
    },
    /// End an invitation before its time
    Cancel { invitation: String },
}

#[derive(clap::Args)]
pub struct JoinArguments {
    /// From `hdfs admin invite`
    invitation: String,
    /// For a DataNode whose invitation has none [default: the host name]
    #[arg(long)]
    name: Option<Name>,
}

#[derive(Serialize, Deserialize)]
struct Invitation {
    namenodes: Vec<Member>,
    role: Role,
    expires: Timestamp,
    credentials: [Vec<u8>; 3],
}

pub async fn invite(
    client: &Client,
    InviteArguments { guest, lifetime }: InviteArguments,
) -> Result<()> {
    let accounts = ensure_own_account(client).await?;
    let mut namenodes = client.namenodes().members().await?;
    let mut enrolment = None;
    let (invitee, role, command) = match guest {
        Guest::Cancel { invitation } => {
            return administer(
                client,
                AdminEdit::Revoke(decode(&invitation)?.0.identity().principal()),
            )
            .await;
        }
        Guest::Datanode { name } => (Invitee::DataNode(name), Role::DataNode, "datanode --join"),
        Guest::Namenode { member } => {
            ensure!(!member.name.is_empty(), "{member} has no name; write NAME@{member}");
            namenodes.retain(|other| other.name != member.name);
            let is_free = namenodes.iter().all(|other| other.address != member.address);
            ensure!(is_free, "another NameNode has the address {}", member.address);
            namenodes.push(member.clone());
            (Invitee::NameNode(member.name), Role::NameNode, "namenode --join")
        }
        Guest::User { name, groups, admin } => {
            let account = account_for(&name, Account { is_admin: admin, groups }, accounts);
            let is_admin = account.is_admin;
            enrolment = Some(AdminEdit::SetUser { name: name.clone(), account });
            (Invitee::User { name, is_admin }, Role::User, "join")
        }
    };
    let credentials = client.namenodes().call(&Invite { invitee, lifetime: lifetime.0 }).await?;
    if let Some(edit) = enrolment {
        administer(client, edit).await?;
    }
    let expires = credentials.expires();
    let invitation = Invitation { namenodes, role, expires, credentials: credentials.to_der() };
    eprintln!("Run this on the other machine, before {}:", expires.local());
    Ok(say!(
        "{} {command} {PREFIX}{}",
        crate::program_name(),
        URL_SAFE_NO_PAD.encode(codec::encode(&invitation))
    )?)
}

pub async fn run(home: &Home, JoinArguments { invitation, name }: JoinArguments) -> Result<()> {
    let identity = join(home, &invitation, name, None).await?.identity().clone();
    let next = match identity.role {
        Role::NameNode => "Start it with: hdfs namenode",
        Role::DataNode => "Start it with: hdfs datanode",
        _ => "Try: hdfs ls /",
    };
    eprintln!("{} is now the home of {}. {next}", home.folder().display(), identity.principal());
    Ok(())
}

/// Makes `home` that of whoever is invited, who must have the role that is `expected`.
pub async fn join(
    home: &Home,
    text: &str,
    name: Option<Name>,
    expected: Option<Role>,
) -> Result<Credentials> {
    let (guest, Invitation { namenodes, role, expires, .. }) = decode(text)?;
    ensure!(expected.is_none_or(|it| it == role), "the invitation is for a {role:?}");
    ensure!(Timestamp::now() < expires, "the invitation expired at {}", expires.local());
    require_vacant(home)?;
    // An invitation may be good only once, so this must not fail after it has been used.
    configure(home, &namenodes)?;
    let admission = NameNodes::new(&namenodes, &guest)?
        .call(&Redeem(name.clone().unwrap_or_else(host_label)))
        .await?;
    equip(home.folder(), &admission)?;
    let given = &admission.credentials.identity().name;
    if name.is_some_and(|name| name != given) {
        eprintln!("warning: the invitation is for {given}, so --name has no effect");
    }
    Ok(admission.credentials)
}

fn decode(text: &str) -> Result<(Credentials, Invitation)> {
    let parse = || {
        let bytes = URL_SAFE_NO_PAD.decode(text.trim().strip_prefix(PREFIX)?).ok()?;
        let invitation: Invitation = codec::decode(&bytes).ok()?;
        Some((Credentials::from_der(&invitation.credentials).ok()?, invitation))
    };
    parse().context("that is not a whole invitation from `hdfs admin invite`")
}

fn host_label() -> Name {
    let host = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    host.split('.').next().unwrap_or_default().replace('_', "-").into()
}
