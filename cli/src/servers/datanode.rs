//! A DataNode with its TaskTracker.

use std::sync::Arc;

use anyhow::Result;
use minihdfs_client::{Client, Home, Name};
use minihdfs_datanode::DataNode;
use minihdfs_gateway::Gateway;
use minihdfs_mapreduce::tasktracker::{Site, TaskTracker};
use minihdfs_proto::address::host_of;
use minihdfs_proto::rpc::{Router, spawn_runtime};
use minihdfs_proto::security::Role;
use tokio::time::{Instant, timeout_at};

use super::monitor::DataNodeMonitor;
use super::{Common, Start};
use crate::doctor;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hdfs datanode --dir /srv/datanode --join INVITATION")]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    /// The name to join under, if the invitation has none [default: the host name]
    #[arg(long, requires = "join")]
    name: Option<Name>,
    /// Set up again the configured disks that have been replaced by empty ones
    #[arg(long)]
    new_disks: bool,
    /// How many DataNodes share this machine's cores and memory
    #[arg(long, default_value_t = 1, value_name = "N")]
    nodes_on_machine: u32,
}

pub async fn run(user_home: &Home, arguments: Arguments) -> Result<()> {
    let Arguments { common, name, new_disks, nodes_on_machine } = arguments;
    let Start { seat, home, settings } = common.start(user_home, Role::DataNode, name).await?;
    let (credentials, folder) = (seat.credentials(), &seat.folder);
    let (name, namenodes) = (credentials.identity().name.clone(), home.dial(&credentials)?);
    let (rack, drain_for) = (settings.datanode.rack.clone(), settings.datanode.drain_for.0);

    let node =
        DataNode::open(folder, &credentials, namenodes.clone(), settings.datanode, new_disks)
            .await?;
    let address = node.addresses().borrow()[0];
    let site = Site {
        name: name.clone(),
        rack,
        addresses: node.addresses(),
        disks: node.disks(),
        private: vec![user_home.folder().to_owned(), folder.clone()],
        nodes_on_machine,
    };
    let tasktracker = TaskTracker::new(site, namenodes.clone(), settings.tasktracker);
    let mut router = Router::default();
    node.add_routes(&mut router);
    tasktracker.add_routes(&mut router);
    doctor::add_routes(&seat, &node.endpoints()[0], &mut router);
    let router = Arc::new(router);
    node.endpoints().iter().for_each(|endpoint| endpoint.serve(router.clone()));

    let gateway = Gateway::beside_datanode(&minihdfs_gateway::Site {
        folder,
        host: host_of(&address.to_string()),
        settings: &settings.gateway,
    })?;
    node.set_gateway(gateway.hadoop_port());
    let monitor = DataNodeMonitor {
        seat: seat.clone(),
        node: node.clone(),
        tasktracker: tasktracker.clone(),
        namenodes: namenodes.clone(),
    };
    // The gateway has a thread and a socket of its own, so that heartbeats never wait behind its bytes.
    let outer = {
        let runtime = spawn_runtime("gateway")?;
        let _entered = runtime.enter();
        let client = Client::over(home.dial(&credentials)?, &name)?.near(name.clone());
        gateway.serve_datanode(Arc::new(monitor), client.clone())?;
        client.namenodes().endpoint().clone()
    };
    tracing::info!(
        "{name} is reached at UDP {address}, with metrics at {}",
        gateway.addresses().web
    );

    let tasks = tokio::spawn(tasktracker.clone().run());
    let drain = async {
        // Tasks come first, since they may be reading from here.
        let now = Instant::now();
        let _ = timeout_at(now + drain_for / 2, tasktracker.drain()).await;
        let _ = timeout_at(now + drain_for, node.drain()).await;
    };
    let endpoints = [node.endpoints(), &[outer]].concat();
    let ended = seat.serve(&namenodes, &endpoints, node.clone().run(), drain).await;
    tasks.abort();
    let _ = tasks.await;
    tasktracker.remove_scratch();
    ended
}
