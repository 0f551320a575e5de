//! The calls of DataNodes.

use std::sync::Arc;

use minihdfs_proto::Result;
use minihdfs_proto::heartbeat::{
    BlockReport, HEARTBEAT, Heartbeat, Orders, Register, Registered, ReplicaEvents,
};
use minihdfs_proto::rpc::Router;
use minihdfs_proto::security::Identity;
use tokio::time::{Instant, timeout_at};

use super::Server;

pub fn add_routes(server: &Arc<Server>, router: &mut Router) {
    router.unary(server, register);
    router.unary(server, heartbeat);
    router.unary(server, |server, node, report: BlockReport| async move {
        node.require_datanode()?;
        server.with(|namenode| namenode.block_report(&node.name, report))
    });
    router.unary(server, |server, node, events: ReplicaEvents| async move {
        node.require_datanode()?;
        server.with(|namenode| namenode.replica_events(&node.name, events))
    });
}

async fn register(
    server: Arc<Server>,
    node: Identity,
    registration: Register,
) -> Result<Registered> {
    server.audit.refusal(&node, "register", node.require_datanode())?;
    if let Some(entry) = server.with(|namenode| namenode.enrolment(&node.name)) {
        server.commit(entry).await?;
    }
    server.with(|namenode| namenode.register(&node.name, registration))
}

/// Holds the heartbeat until there is an order, or the next one is due.
async fn heartbeat(server: Arc<Server>, node: Identity, heartbeat: Heartbeat) -> Result<Orders> {
    node.require_datanode()?;
    let (doorbell, due) = (server.doorbell(&node.name), Instant::now() + HEARTBEAT);
    let mut reply = server.with(|namenode| namenode.heartbeat(&node.name, &heartbeat))?;
    while reply.orders.is_empty() && Instant::now() < due {
        let _ = timeout_at(due, doorbell.notified()).await;
        reply = server.with(|namenode| namenode.orders(&node.name, &heartbeat))?;
    }
    Ok(reply)
}
