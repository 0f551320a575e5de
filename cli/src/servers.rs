//! The two kinds of server process.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use minihdfs_client::{Client, Home, Member};
use minihdfs_datanode::DataNode;
use minihdfs_mapreduce::jobtracker::{Host, JobTracker};
use minihdfs_mapreduce::tasktracker::{self, Site, TaskTracker};
use minihdfs_proto::durable::FolderLock;
use minihdfs_proto::namenode::RenewCredentials;
use minihdfs_proto::rpc::{Endpoint, NameNodes, Router};
use minihdfs_proto::security::{Authority, Credentials, Role};
use rustix::fs::FlockOperation;
use rustix::process::{Flock, FlockType, Pid, Resource};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

const LOCK_FILE: &str = "running";
const HOUR: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[command(after_help = "`hdfs admin init` makes the folder that this needs.")]
pub struct NameNodeArguments {
    /// The folder with this node's credentials and data [default: HDFS_HOME]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The address to listen on [default: its own in `namenodes` in the configuration]
    #[arg(long)]
    listen: Option<SocketAddr>,
}

#[derive(clap::Args)]
#[command(after_help = "`hdfs admin add-node` makes the folder that this needs.")]
pub struct DataNodeArguments {
    /// The folder with this node's credentials and data [default: HDFS_HOME]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Set up again the configured disks that have been replaced by empty ones
    #[arg(long)]
    new_disks: bool,
    /// How many DataNodes share this machine's cores and memory
    #[arg(long, default_value_t = 1, value_name = "N")]
    nodes_on_machine: u32,
}

pub async fn namenode(home: &Home, arguments: NameNodeArguments) -> Result<()> {
    let (config, seat) = (home.config()?, Seat::take(home, arguments.dir, Role::NameNode)?);
    let (settings, jobtracker_settings) = (config.namenode()?, config.jobtracker()?);
    let authority = Arc::new(Authority::load(&seat.folder)?);
    let mut credentials = seat.credentials.clone();
    if credentials.due_for_renewal() {
        credentials = authority.issue(credentials.identity())?;
        credentials.save(&seat.folder)?;
    }
    let identity = credentials.identity().clone();
    let (me, known) = (own_entry(home, &identity.name)?, home.namenodes()?);
    let listen = arguments.listen.map_or_else(|| look_up(&me.address), Ok)?;
    let endpoint = Endpoint::bind(listen, &credentials)?;
    let client = Client::over(home.dial(&credentials)?, &identity.name)?
        .with_properties(&config.properties())?;

    let place = minihdfs_namenode::Seat {
        folder: seat.folder.clone(),
        me: me.clone(),
        known,
        endpoint: endpoint.clone(),
    };
    let server = minihdfs_namenode::Server::open(place, authority.clone(), settings).await?;
    let host = Host {
        member: Member { address: from_this_machine(listen).to_string(), ..me },
        identity,
        authority,
        leadership: server.leadership(),
        properties: config.properties(),
    };
    let jobtracker = JobTracker::new(host, jobtracker_settings);
    let mut router = Router::default();
    server.add_routes(&mut router);
    jobtracker.add_routes(&mut router);
    endpoint.serve(Arc::new(router));
    tokio::spawn(empty_trash(client.clone(), server.leadership()));
    tracing::info!("the NameNode listens on {listen}");
    let work = async {
        tokio::select! {
            error = server.run(client.namenodes()) => error,
            error = jobtracker.run() => error,
        }
    };
    seat.serve(client.namenodes(), &[endpoint], work, server.hand_over()).await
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

fn look_up(address: &str) -> Result<SocketAddr> {
    let found = address.to_socket_addrs().map(|mut all| all.next());
    found.ok().flatten().with_context(|| format!("the host of {address} is unknown"))
}

fn from_this_machine(listen: SocketAddr) -> SocketAddr {
    match listen.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, listen.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, listen.port()).into(),
        _ => listen,
    }
}

pub async fn datanode(home: &Home, arguments: DataNodeArguments) -> Result<()> {
    let (config, seat) = (home.config()?, Seat::take(home, arguments.dir, Role::DataNode)?);
    let settings: minihdfs_datanode::Settings = config.datanode()?;
    let tracker_settings: tasktracker::Settings = config.tasktracker()?;
    let (name, rack) = (seat.credentials.identity().name.clone(), settings.rack.clone());
    let namenodes = home.dial(&seat.credentials)?;

    let node = DataNode::open(
        &seat.folder,
        &seat.credentials,
        namenodes.clone(),
        settings,
        arguments.new_disks,
    )?;
    let address = node.endpoints()[0].address()?;
    let private = vec![home.folder().to_owned(), seat.folder.clone()];
    let site = Site {
        name: name.clone(),
        rack,
        address,
        disks: node.disks(),
        private,
        nodes_on_machine: arguments.nodes_on_machine,
    };
    let tasktracker = TaskTracker::new(site, namenodes.clone(), tracker_settings);
    let mut router = Router::default();
    node.add_routes(&mut router);
    tasktracker.add_routes(&mut router);
    let router = Arc::new(router);
    node.endpoints().iter().for_each(|endpoint| endpoint.serve(router.clone()));
    tracing::info!("{name} listens on {address}");

    let tasks = tokio::spawn(tasktracker.clone().run());
    let ended = seat.serve(&namenodes, node.endpoints(), node.clone().run(), async {}).await;
    tasks.abort();
    let _ = tasks.await;
    tasktracker.remove_scratch();
    ended
}

/// A server's hold on its folder.
struct Seat {
    folder: PathBuf,
    credentials: Credentials,
    _locks: (FolderLock, File),
}

impl Seat {
    fn take(home: &Home, folder: Option<PathBuf>, role: Role) -> Result<Self> {
        let filter = Targets::new().with_target("minihdfs", LevelFilter::INFO);
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr))
            .with(filter)
            .init();
        let mut descriptors = rustix::process::getrlimit(Resource::Nofile);
        descriptors.current = descriptors.maximum;
        // With the usual 1,024 a node still works, for fewer clients.
        let _ = rustix::process::setrlimit(Resource::Nofile, descriptors);

        let folder = std::path::absolute(folder.as_deref().unwrap_or(home.folder()))?;
        let made_by =
            if role == Role::NameNode { "hdfs admin init" } else { "hdfs admin add-node" };
        let wrong_folder = || {
            format!("{} is not a {role:?}'s folder, such as `{made_by}` makes", folder.display())
        };
        let credentials = Credentials::load(&folder).with_context(wrong_folder)?;
        anyhow::ensure!(credentials.identity().role == role, wrong_folder());
        let folder_lock = FolderLock::acquire(&folder)?;
        let file =
            File::create(folder.join(LOCK_FILE)).with_context(|| folder.display().to_string())?;
        rustix::fs::fcntl_lock(&file, FlockOperation::LockExclusive)?;
        Ok(Self { folder, credentials, _locks: (folder_lock, file) })
    }

    /// Runs until the server fails, is told to stop, or has its folder deleted. When it is told, it
    /// goes on until `drain` is done.
    async fn serve(
        &self,
        namenodes: &NameNodes,
        endpoints: &[Endpoint],
        server: impl Future<Output = minihdfs_proto::Error>,
        drain: impl Future<Output = ()>,
    ) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stopped = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            drain.await
        };
        let ended = tokio::select! {
            error = server => Err(anyhow!(error)),
            never = self.keep_credentials_fresh(namenodes, endpoints) => never,
            deleted = self.watch_folder() => deleted,
            () = stopped => Ok(()),
        };
        for endpoint in endpoints.iter().chain([namenodes.endpoint()]) {
            endpoint.close().await;
        }
        ended
    }

    async fn watch_folder(&self) -> Result<()> {
        while self.folder.try_exists().unwrap_or(true) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        bail!("{} has been deleted", self.folder.display())
    }

    async fn keep_credentials_fresh(
        &self,
        namenodes: &NameNodes,
        endpoints: &[Endpoint],
    ) -> Result<()> {
        let mut credentials = self.credentials.clone();
        loop {
            let renew = async || {
                let renewed = namenodes.call(&RenewCredentials).await?;
                endpoints
                    .iter()
                    .chain([namenodes.endpoint()])
                    .try_for_each(|endpoint| endpoint.set_credentials(&renewed))?;
                renewed.save(&self.folder).map(|()| renewed)
            };
            if credentials.due_for_renewal() {
                match renew().await {
                    Ok(renewed) => credentials = renewed,
                    Err(error) => tracing::warn!("cannot renew this node's credentials: {error}"),
                }
            }
            tokio::time::sleep(HOUR).await;
        }
    }
}

/// The server that is running on `folder`, as the kernel knows it.
pub fn running_in(folder: &Path) -> Option<Pid> {
    let file = File::open(folder.join(LOCK_FILE)).ok()?;
    rustix::process::fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??.pid
}

async fn empty_trash(client: Client, mut leadership: watch::Receiver<Option<u64>>) {
    // With the trash off here, what users put there with their own setting is left alone.
    while !client.trash_interval().is_zero() && leadership.wait_for(Option::is_some).await.is_ok() {
        for home in client.list("/user").await.unwrap_or_default() {
            if let Err(error) = client.expunge(format!("/user/{}", home.name)).await {
                tracing::warn!("cannot empty the trash of {}: {error}", home.name);
            }
        }
        tokio::time::sleep(HOUR.min(client.trash_interval())).await;
    }
}
