//! The calls of DataNodes.

use std::sync::Arc;

use minihdfs_proto::Result;
use minihdfs_proto::heartbeat::{
    BlockReport, HEARTBEAT, Heartbeat, Orders, Register, Registered, ReplicaEvents,
};
use minihdfs_proto::rpc::Router;
use minihdfs_proto::security::Identity;
use tokio::time::{Instant, sleep_until, timeout_at};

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
async fn heartbeat(
    server: Arc<Server>,
    node: Identity,
    heartbeat: Heartbeat,
) -> Result<Option<Orders>> {
    node.require_datanode()?;
    let (doorbell, due) = (server.doorbell(&node.name), Instant::now() + HEARTBEAT);
    let mut reply = server.with(|namenode| namenode.heartbeat(&node.name, &heartbeat))?;
    let is_news = |it: &Orders| {
        !it.orders.is_empty()
            || Some(it.term) != heartbeat.term
            || server.members() != heartbeat.members
    };
    while !reply.as_ref().is_some_and(is_news) && Instant::now() < due {
        let _ = timeout_at(due, doorbell.notified()).await;
        reply = server.with(|namenode| namenode.orders(&node.name, &heartbeat))?;
    }
    if reply.is_some() && server.confirm_leadership().await.is_err() {
        sleep_until(due).await;
        return Ok(None);
    }
    Ok(reply.map(|orders| Orders { members: server.members(), ..orders }))
}
