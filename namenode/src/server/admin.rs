//! The calls of operators.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use minihdfs_proto::admin::{
    Backup, BackupHeader, Balance, ConfirmHistory, Fsck, GetReport, IssueCredentials, ListUsers,
};
use minihdfs_proto::rpc::{Router, Stream};
use minihdfs_proto::security::{Credentials, Identity, Role};
use minihdfs_proto::{Error, Result};
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::Server;

pub fn add_routes(server: &Arc<Server>, router: &mut Router) {
    router.unary(server, |server, caller, GetReport| async move {
        let mut report =
            server.read(&caller, "report", |namenode| Ok(namenode.cluster_report())).await?;
        if !server.has_room.load(Relaxed) {
            report.problems.push(server.out_of_room().to_string());
        }
        Ok(report)
    });
    router.unary(server, |server, caller, call: Fsck| async move {
        server.read(&caller, "fsck", |namenode| namenode.fsck(&caller, &call)).await
    });
    router.unary(server, |server, caller, ListUsers| async move {
        server.audit.refusal(&caller, "list users", caller.require_admin())?;
        let users =
            |namenode: &mut crate::NameNode| Ok(namenode.state().tables.accounts.users.clone());
        Ok(server.read(&caller, "list users", users).await?.into_iter().collect())
    });
    router.unary(server, |server, caller, call: Balance| async move {
        server.audit.refusal(&caller, "balance", caller.require_admin())?;
        server.read(&caller, "balance", |namenode| Ok(namenode.balance(&call))).await
    });
    router.unary(server, |server, caller, ConfirmHistory| async move {
        let allowed = caller.require_admin();
        server.audit.record(&caller, "confirm history", json!(null), allowed.as_ref().err());
        allowed.map(|()| server.with(|namenode| namenode.confirm_history()))
    });
    router.unary(server, issue_credentials);
    router
        .streaming(server, |server, caller, Backup, stream| backup(server, caller, stream).boxed());
}

async fn issue_credentials(
    server: Arc<Server>,
    caller: Identity,
    call: IssueCredentials,
) -> Result<Credentials> {
    let issued = caller.require_admin().and_then(|()| {
        let mut identity = Identity::new(&call.name, call.role);
        let namenode = server.namenode.lock();
        identity.generation =
            namenode.state().tables.accounts.revocations.generation(&identity.principal());
        server.authority.issue(&identity)
    });
    server.audit.record(
        &caller,
        "issue credentials",
        json!([call.name, call.role]),
        issued.as_ref().err(),
    );
    issued
}

async fn backup(server: &Server, caller: Identity, stream: &mut Stream) -> Result<()> {
    let mut authority_pem = None;
    if caller.role != Role::DataNode {
        let allowed = caller.require_admin();
        server.audit.record(&caller, "backup", json!(null), allowed.as_ref().err());
        allowed?;
        if !server.has_room.load(Relaxed) {
            return Err(server.out_of_room());
        }
        server.journal.checkpoint().await?;
        authority_pem = Some(server.authority.to_pem());
    }
    let mut file = tokio::fs::File::from_std(server.journal.open_checkpoint()?);
    let checkpoint_bytes = file.metadata().await.map_err(Error::disk(&server.folder))?.len();
    stream.sender.reply(Ok(BackupHeader { authority_pem, checkpoint_bytes })).await?;
    loop {
        let mut piece = Vec::with_capacity(256 << 10);
        // After the header only raw bytes may follow. The receiver sees that too few came.
        if !matches!(file.read_buf(&mut piece).await, Ok(1..)) {
            return Ok(());
        }
        stream.sender.send_bytes(&mut [piece.into()]).await?;
    }
}
