//! A NameNode with its JobTracker and its gateway.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use minihdfs_client::{Client, Home, Member};
use minihdfs_gateway::{Gateway, Site};
use minihdfs_mapreduce::jobtracker::{Host, JobTracker};
use minihdfs_namenode::Server;
use minihdfs_proto::address::host_of;
use minihdfs_proto::rpc::{Endpoint, Router, spawn_runtime};
use minihdfs_proto::security::{Authority, Role};
use tokio::sync::watch;

use super::monitor::NameNodeMonitor;
use super::{Common, GATEWAY_DRAIN, Start, is_set_up};
use crate::{admin, doctor};

const TRASH_CHECK: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hdfs namenode --dir /srv/namenode --create one.example.org:8020"
)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    /// If the folder is not set up yet, create a cluster that is reached at this UDP address.
    /// HDFS_HOME becomes the home of its administrator
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "join")]
    create: Option<Member>,
    /// The address to listen on [default: the port of its own entry in `namenodes`, on all addresses]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Let callers in these networks use WebHDFS and hdfs:// with no token. Anyone there, a task too,
    /// can then act as any ordinary user [default: loopback]
    #[arg(long, value_name = "NETWORK,...", value_delimiter = ',', num_args = 0..=1, default_missing_values = ["127.0.0.0/8", "::1/128"])]
    trust_usernames: Vec<ipnet::IpNet>,
}

pub async fn run(home: &Home, arguments: Arguments) -> Result<()> {
    let Arguments { common, create, listen, trust_usernames } = arguments;
    let own = common.own_home(home)?;
    if let Some(address) = create.filter(|_| !is_set_up(&own)) {
        crate::config::ServerSettings::of(&own)?;
        admin::found(&own, home, &address)?;
        eprintln!("The cluster is created. To add DataNodes, run: hdfs admin invite datanode");
    }
    let Start { seat, home, mut settings } = common.start(home, Role::NameNode, None).await?;
    settings.gateway.trust_usernames.extend(trust_usernames);
    let (authority, identity) =
        (Arc::new(Authority::load(&seat.folder)?), seat.credentials().identity().clone());
    if seat.credentials().due_for_renewal() {
        seat.renew(authority.issue(&identity)?)?;
    }
    let me = own_entry(&home, &identity.name)?;
    // The gateway has a thread and a connection of its own, so that Raft never waits behind it.
    let outer = spawn_runtime("gateway")?;
    let client = {
        let _entered = outer.enter();
        Client::over(home.dial(&seat.credentials())?, &identity.name)?
            .with_properties(&settings.properties)?
    };
    let namenodes = client.namenodes().clone();
    let listen = match listen {
        Some(address) => address,
        None => usual_address(&me, namenodes.endpoint()).await?,
    };
    let endpoint = Endpoint::bind(listen, &seat.credentials())?;
    let host = host_of(&me.address);
    let gateway = Gateway::beside_namenode(
        &Site { folder: &seat.folder, host, settings: &settings.gateway },
        listen.port(),
    )?;

    let place = minihdfs_namenode::Site {
        folder: seat.folder.clone(),
        me: me.clone(),
        known: home.namenodes()?,
        endpoint: endpoint.clone(),
    };
    let server = Server::open(place, authority.clone(), settings.namenode).await?;
    let host = Host {
        member: Member { address: from_this_machine(listen).to_string(), ..me },
        source: namenodes.endpoint().address()?.ip(),
        web: gateway.addresses().web,
        identity,
        authority: authority.clone(),
        leadership: server.leadership(),
        properties: settings.properties,
    };
    let jobtracker = JobTracker::new(host, settings.jobtracker);
    let mut router = Router::default();
    server.add_routes(&mut router);
    jobtracker.add_routes(&mut router);
    gateway.add_routes(&mut router);
    doctor::add_routes(&seat, &endpoint, &mut router);
    endpoint.serve(Arc::new(router));
    let monitor = NameNodeMonitor {
        seat: seat.clone(),
        server: server.clone(),
        jobtracker: jobtracker.clone(),
        namenodes: namenodes.clone(),
    };
    {
        let _entered = outer.enter();
        gateway.serve_namenode(Arc::new(monitor), client.clone(), authority.signer())?;
        tokio::spawn(empty_trash(client, server.leadership()));
    }
    tracing::info!(
        "the NameNode listens on UDP {listen}, with pages at {}",
        gateway.addresses().web
    );

    let work = async {
        tokio::select! {
            error = server.run(&namenodes) => error,
            error = jobtracker.run() => error,
        }
    };
    let drain = async {
        server.hand_over().await;
        let _ = tokio::time::timeout(GATEWAY_DRAIN, gateway.drain()).await;
    };
    seat.serve(&namenodes, &[endpoint], work, drain).await
}

/// The NameNode called `name`, as the configuration of `home` has it.
pub fn own_entry(home: &Home, name: &str) -> Result<Member> {
    let configured = home.config()?.namenodes()?;
    let own = match &configured[..] {
        [only] if only.name.is_empty() => Some(only),
        all => all.iter().find(|member| member.name == name),
    };
    let file = home.config_file();
    let own = own.with_context(|| {
        format!("`namenodes` in {} does not list this one as {name}@HOST:PORT", file.display())
    })?;
    Ok(Member { name: name.into(), address: own.address.clone() })
}

/// Its own address may belong to a NAT, change, or be loopback only to itself.
async fn usual_address(me: &Member, endpoint: &Endpoint) -> Result<SocketAddr> {
    let own = endpoint.namenode_at(&me.address).await?.address;
    Ok(if me.is_loopback() { own } else { (endpoint.address()?.ip(), own.port()).into() })
}

fn from_this_machine(listen: SocketAddr) -> SocketAddr {
    match listen.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, listen.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, listen.port()).into(),
        _ => listen,
    }
}

async fn empty_trash(client: Client, mut leadership: watch::Receiver<Option<u64>>) {
    // With the trash off here, what users put there with their own setting is left alone.
    while !client.trash_interval().is_zero() && leadership.wait_for(Option::is_some).await.is_ok() {
        for home in client.list("/user").await.unwrap_or_default() {
            if let Err(error) = client.expunge(format!("/user/{}", home.name)).await {
                tracing::warn!("cannot empty the trash of {}: {error}", home.name);
            }
        }
        tokio::time::sleep(TRASH_CHECK.min(client.trash_interval())).await;
    }
}
