//! The ways into minihdfs other than its own protocol.
//!
//! Every server answers `/health` and `/metrics`. Beside each NameNode there are also the web `pages`,
//! `webhdfs` and Hadoop's `rpc`, and beside each DataNode Hadoop's `data` port. All reach files and
//! jobs through a client, in the name of the user whose token the `gate` has checked.

mod data;
mod gate;
mod hadoop;
mod http;
mod monitor;
mod pages;
mod ports;
mod rpc;
mod settings;
mod token;
mod transfer;
mod webhdfs;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use gate::Gate;
use http::HttpServer;
use minihdfs_client::Client;
use minihdfs_proto::rpc::Router;
use minihdfs_proto::security::Signer;
use minihdfs_proto::{Result, calls};
pub use monitor::{Metrics, Monitored};
use ports::Bound;
pub use ports::{Port, announced};
use serde::{Deserialize, Serialize};
pub use settings::Settings;
pub use token::{TokenText, token_file};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const USUAL_WEB: u16 = 9870;
const USUAL_DATANODE_WEB: u16 = 9864;
const USUAL_DATA: u16 = 9866;

calls! {
    140: GetAddresses -> Addresses;
}

/// Asks a NameNode where its gateway is.
#[derive(Serialize, Deserialize)]
pub struct GetAddresses;

#[derive(Clone, Serialize, Deserialize)]
pub struct Addresses {
    /// Such as `http://127.0.0.1:9870`.
    pub web: String,
    /// Such as `hdfs://127.0.0.1:8020`.
    pub hdfs: String,
}

/// The node that a gateway runs on.
pub struct Site<'a> {
    pub folder: &'a Path,
    /// By which other machines know it.
    pub host: &'a str,
    pub settings: &'a Settings,
}

/// Its ports are bound when it is made. It runs on the runtime that `serve` is called in.
pub struct Gateway {
    http: HttpServer,
    /// For Hadoop's RPC beside a NameNode, and for its data beside a DataNode.
    hadoop: Bound,
    trusted: Vec<ipnet::IpNet>,
    connections: Connections,
}

/// The connections that are being served, and the signal for them to finish.
#[derive(Clone, Default)]
struct Connections {
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Gateway {
    /// Unless it is configured, `hdfs://` takes the number of the NameNode's UDP `port`, so that the
    /// cluster has one address.
    pub fn beside_namenode(site: &Site, port: u16) -> Result<Self> {
        Self::new(
            site,
            Bound::new(site, Port::Web, USUAL_WEB)?,
            Bound::new(site, Port::Hdfs, port)?,
        )
    }

    pub fn beside_datanode(site: &Site) -> Result<Self> {
        let web = Bound::new(site, Port::DataNodeWeb, USUAL_DATANODE_WEB)?;
        Self::new(site, web, Bound::new(site, Port::Data, USUAL_DATA)?)
    }

    fn new(site: &Site, web: Bound, hadoop: Bound) -> Result<Self> {
        Ok(Self {
            http: HttpServer::new(site, web)?,
            hadoop,
            trusted: site.settings.trust_usernames.clone(),
            connections: Connections::default(),
        })
    }

    pub fn addresses(&self) -> Addresses {
        Addresses { web: self.http.url.clone(), hdfs: self.hadoop.url.clone() }
    }

    pub fn hadoop_port(&self) -> SocketAddr {
        self.hadoop.address
    }

    pub fn add_routes(&self, router: &mut Router) {
        router.unary(&Arc::new(self.addresses()), |addresses, _, GetAddresses| async move {
            Ok(Addresses::clone(&addresses))
        });
    }

    /// `client` must have a NameNode's credentials.
    pub fn serve_namenode(
        &self,
        node: Arc<dyn Monitored>,
        client: Client,
        signer: Signer,
    ) -> Result<()> {
        let gate = Arc::new(Gate {
            client,
            signer,
            trusted: self.trusted.clone(),
            directory: Default::default(),
            openings: Default::default(),
            is_secure: self.http.is_secure(),
            port: self.http.port(),
        });
        let routes = monitor::routes(node)
            .merge(pages::routes(gate.clone()))
            .merge(webhdfs::routes(gate.clone()));
        let stopping = self.connections.stopping.clone();
        self.connections.accept(self.hadoop.listener()?, move |socket, peer| {
            let (input, out) = socket.into_split();
            rpc::serve(gate.clone(), input, out, peer.ip(), stopping.clone())
        });
        self.http.serve(routes, &self.connections)
    }

    /// `client` must have a DataNode's credentials.
    pub fn serve_datanode(&self, node: Arc<dyn Monitored>, client: Client) -> Result<()> {
        self.connections.accept(self.hadoop.listener()?, move |socket, _| {
            let (input, out) = socket.into_split();
            data::serve(client.clone(), input, out)
        });
        self.http.serve(monitor::routes(node), &self.connections)
    }

    /// Takes no more connections, and returns when the requests under way have been answered.
    pub async fn drain(&self) {
        self.connections.stopping.cancel();
        self.connections.tasks.close();
        self.connections.tasks.wait().await;
    }
}
