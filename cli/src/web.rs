//! `hdfs ui` and `hdfs admin token`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use minihdfs_client::{Client, Home, Member, Name};
use minihdfs_gateway::{Addresses, GetAddresses, TokenText, token_file};
use minihdfs_proto::address::host_of;
use minihdfs_proto::admin::{GetReport, IssueToken};
use minihdfs_proto::security::Purpose;
use minihdfs_proto::{Interval, durable};

use crate::terminal::say;

const LINK_LIFETIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(after_help = "Any user can get their own. Revoking a user ends all of theirs.\n\n\
    Example:\n  curl -H \"Authorization: Bearer $(hdfs admin token)\" http://127.0.0.1:9870/jobs")]
pub struct TokenArguments {
    /// [default: you]
    user: Option<Name>,
    /// How long it is good for, up to 366d
    #[arg(long = "for", default_value = "7d")]
    lifetime: Interval,
    /// Write it to this file instead, for HADOOP_TOKEN_FILE_LOCATION
    #[arg(long)]
    file: Option<PathBuf>,
}

pub async fn token(
    client: &Client,
    TokenArguments { user, lifetime, file }: TokenArguments,
) -> Result<()> {
    let call = IssueToken { user, purpose: Purpose::Access, lifetime: lifetime.0 };
    let token = client.namenodes().call(&call).await?;
    let Some(file) = file else { return Ok(say!("{}", token.to_text())?) };
    let urls: Vec<_> =
        gateways(client).await?.into_iter().flat_map(|(_, it)| [it.hdfs, it.web]).collect();
    Ok(durable::write(&std::path::absolute(file)?, &token_file(&token, &urls))?)
}

/// Each NameNode's name and addresses. One that does not answer is left out, with a warning.
pub async fn gateways(client: &Client) -> Result<Vec<(Name, Addresses)>> {
    let (endpoint, mut found) = (client.namenodes().endpoint(), Vec::new());
    for Member { name, address } in client.namenodes().members().await? {
        let ask =
            async { endpoint.call(&endpoint.namenode_at(&address).await?, &GetAddresses).await };
        match ask.await {
            Ok(addresses) => found.push((name, addresses)),
            Err(error) => eprintln!("warning: {name} is left out: {error}"),
        }
    }
    Ok(found)
}

pub async fn ui(home: &Home) -> Result<()> {
    let client = Client::connect(home).await?;
    let call = IssueToken { user: None, purpose: Purpose::SignIn, lifetime: LINK_LIFETIME };
    let token = client.namenodes().call(&call).await?;
    let web = client.namenodes().call(&GetAddresses).await?.web;
    eprintln!("This link signs you in as {}. It is good for ten minutes.", client.user());
    if let Some(address) = web.strip_prefix("http://")
        && !client.namenodes().known().iter().all(Member::is_loopback)
    {
        let namenodes = client.namenodes().call(&GetReport).await?.namenodes;
        let leader = namenodes.iter().find(|it| it.is_leader);
        let host = leader.map_or("HOST", |it| host_of(&it.member.address));
        eprintln!(
            "The pages are on the leading NameNode's loopback. From elsewhere, first run `ssh -L {address}:{address} {host}`, or set `web` under [gateway] there."
        );
    }
    Ok(say!("{web}/sign-in?token={}", token.to_text())?)
}
