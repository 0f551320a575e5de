//! The calls of operators.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use minihdfs_proto::admin::{
    Backup, BackupHeader, Balance, ConfirmHistory, Fsck, GetReport, IssueCredentials, ListUsers,
};
use minihdfs_proto::rpc::{Router, Stream};
use minihdfs_proto::security::{Identity, Role};
use minihdfs_proto::{Error, Result};
use serde_json::json;

use super::Server;

pub fn add_routes(server: &Arc<Server>, router: &mut Router) {
    router.unary(server, |server, _, GetReport| async move {
        server.confirm_leadership().await?;
        server.report().ok_or(Error::NotLeader)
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
        let confirm = async {
            caller.require_admin()?;
            server.confirm_leadership().await?;
            server.as_leader(|namenode| {
                namenode.confirm_history();
                Ok(())
            })
        };
        server.audit.outcome(&caller, "confirm history", json!(null), confirm.await)
    });
    router.unary(server, |server, caller, IssueCredentials { name, role }| async move {
        let issue = async {
            caller.require_admin()?;
            server.confirm_leadership().await?;
            server.issue(&name, role)
        };
        server.audit.outcome(&caller, "issue credentials", json!([name, role]), issue.await)
    });
    router
        .streaming(server, |server, caller, Backup, stream| backup(server, caller, stream).boxed());
}

async fn backup(server: &Server, caller: Identity, stream: &mut Stream) -> Result<()> {
    server.confirm_leadership().await?;
    let mut authority_pem = None;
    if caller.role != Role::DataNode {
        server.audit.outcome(&caller, "backup", json!(null), caller.require_admin())?;
        if !server.has_room.load(Relaxed) {
            return Err(server.out_of_room());
        }
        server.journal.checkpoint().await?;
        authority_pem = Some(server.authority.to_pem());
    }
    let file = server.journal.open_checkpoint()?;
    let checkpoint_bytes = file.metadata().map_err(Error::disk(&server.folder))?.len();
    stream.sender.reply(Ok(BackupHeader { authority_pem, checkpoint_bytes })).await?;
    stream.sender.send_file(file).await
}
