//! The calls of file system clients.

use std::sync::Arc;

use minihdfs_proto::namenode::{
    Change, CheckAccess, Edit, InspectLease, List, Locate, Opened, Recover, RenewCredentials,
    RenewLease, RenewLeases, Stat, Summarize, SuspectReplica,
};
use minihdfs_proto::rpc::Router;
use minihdfs_proto::security::{Credentials, Identity};
use minihdfs_proto::{Error, Result};

use super::Server;
use super::audit;

pub fn add_routes(server: &Arc<Server>, router: &mut Router) {
    router.unary(server, |server, caller, Stat(path)| async move {
        server.read(&caller, "stat", |namenode| namenode.stat(&caller, &path)).await
    });
    router.unary(server, |server, caller, List { path, after }| async move {
        server.read(&caller, "list", |namenode| namenode.list(&caller, &path, &after)).await
    });
    router.unary(server, |server, caller, call: Locate| async move {
        server.read(&caller, "read", |namenode| namenode.locate(&caller, &call)).await
    });
    router.unary(server, |server, caller, Summarize(path)| async move {
        server.read(&caller, "summarize", |namenode| namenode.summarize(&caller, &path)).await
    });
    router.unary(server, |server, caller, CheckAccess { path, access }| async move {
        server
            .read(&caller, "access", |namenode| namenode.check_access(&caller, &path, access))
            .await
    });
    router.unary(server, |server, caller, RenewLease(lease)| async move {
        server.read(&caller, "renew", |namenode| namenode.renew_lease(lease)).await
    });
    router.unary(server, |server, caller, InspectLease(lease)| async move {
        server.read(&caller, "renew", |namenode| namenode.inspect_lease(lease)).await
    });
    router.unary(server, |server, caller, RenewLeases(id)| async move {
        server
            .read(&caller, "renew", |namenode| {
                namenode.renew_leases(id);
                Ok(())
            })
            .await
    });
    router.unary(server, |server, caller, call: Recover| async move {
        let position = server.read(&caller, "recover", |namenode| namenode.recover(&call)).await;
        server.tick_now.notify_one();
        position
    });
    router.unary(server, |server, _, call: SuspectReplica| async move {
        server.as_leader(|namenode| namenode.suspect_replica(&call))
    });
    router.unary(server, change);
    router.unary(server, renew_credentials);
}

async fn change(server: Arc<Server>, caller: Identity, change: Change) -> Result<Option<Opened>> {
    let description = audit::describe(&change.edit);
    let wakes_leader =
        matches!(change.edit, Edit::Abandon { .. } | Edit::TakeOver { .. } | Edit::Admin(_));
    let mut outcome = match server.as_leader(|namenode| namenode.plan(&caller, change)) {
        Ok(entry) => server.commit(entry).await,
        // A leader that has been deposed must not refuse on the strength of what it knew.
        Err(error) => server.confirm_leadership().await.and(Err(error)),
    };
    if let Some((action, target)) =
        description.or(outcome.is_err().then_some(("write", serde_json::Value::Null)))
    {
        outcome = server.audit.outcome(&caller, action, target, outcome);
    }
    if wakes_leader {
        server.tick_now.notify_one();
    }
    outcome?.map(|lease| server.as_leader(|namenode| namenode.opened(lease))).transpose()
}

async fn renew_credentials(
    server: Arc<Server>,
    caller: Identity,
    _: RenewCredentials,
) -> Result<Credentials> {
    let renewed = match caller.lent_for {
        None => server.confirm_leadership().await.and_then(|()| server.authority.issue(&caller)),
        Some(_) => Err(Error::Denied("a lent credential cannot be renewed".to_owned())),
    };
    server.audit.outcome(&caller, "renew credentials", ().into(), renewed)
}
