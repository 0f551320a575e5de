//! Leading, following, and the calls about the group itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use minihdfs_proto::admin::{Admission, ClusterReport};
use minihdfs_proto::group::{EquipNameNode, FindLeader, Member, RemoveNameNode, Standing};
use minihdfs_proto::rpc::{NameNodes, Router};
use minihdfs_proto::security::{Identity, Principal, Role};
use minihdfs_proto::{Error, Name, Result, calls};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::Server;
use crate::NameNode;
use crate::journal::MemberId;

const SECOND: Duration = Duration::from_secs(1);
/// A leader gives up after this many checks in a row that no majority has answered.
const LONELY_CHECKS: u32 = 2;

calls! {
    53: Join -> ();
}

/// Makes the caller a voting member at this address. Every NameNode asks when it starts.
#[derive(Serialize, Deserialize)]
struct Join(MemberId, String);

pub fn add_routes(server: &Arc<Server>, router: &mut Router) {
    router.unary(server, find_leader);
    router.unary(server, |server, caller, Join(id, address)| async move {
        server.audit.refusal(&caller, "join", caller.require_role(Role::NameNode))?;
        server.confirm_leadership().await?;
        let admitted = server.journal.admit_member(id, Member { name: caller.name, address }).await;
        server.wake_nodes();
        admitted
    });
    router.unary(server, |server, caller, EquipNameNode(name)| async move {
        let equip = async {
            caller.require_admin()?;
            server.confirm_leadership().await?;
            server.require_replaceable(&name)?;
            server.equip_namenode(&name).await
        };
        server.audit.outcome(&caller, "equip NameNode", json!(name), equip.await)
    });
    router.unary(server, |server, caller, RemoveNameNode(name)| async move {
        let remove = async {
            caller.require_admin()?;
            server.confirm_leadership().await?;
            server.journal.remove_member(&name).await?;
            server.revoke_namenode(&name).await
        };
        server.audit.outcome(&caller, "remove NameNode", json!(name), remove.await)
    });
}

async fn find_leader(server: Arc<Server>, _: Identity, call: FindLeader) -> Result<Standing> {
    let is_wanted = |term: &Option<u64>| term.is_some_and(|term| term > call.after_term);
    if call.is_patient {
        let _ = timeout(SECOND, server.leadership().wait_for(is_wanted)).await;
    }
    let mut term = *server.leadership.borrow();
    if !is_wanted(&term) {
        term = None;
    } else if server.confirm_leadership().await.is_err() {
        // The caller asks again at once.
        sleep(SECOND / 50).await;
        term = None;
    }
    Ok(Standing { term, members: server.members() })
}

impl Server {
    /// Leads whenever Raft elects this member, for as long as a majority answers.
    pub(super) async fn keep_leading<T>(&self) -> T {
        loop {
            let election = self.journal.await_election().await;
            tokio::select! {
                () = self.journal.await_deposition(election) => {}
                () = self.lead() => {}
            }
            if self.leadership.send_replace(None).is_some() {
                tracing::info!("{} no longer leads", self.me.name);
                self.with(NameNode::step_down);
            }
        }
    }

    async fn lead(&self) {
        // Raft takes no entry until a majority has answered the new leader; votes do not count.
        let _ = self.journal.confirm_leadership().await;
        let first = self.with(NameNode::begin_term);
        let _ = self.journal.commit(first).await;
        let Some(term) = self.with(NameNode::take_lead) else { return sleep(SECOND / 50).await };
        tracing::info!("{} leads, in term {term}", self.me.name);
        self.leadership.send_replace(Some(term));
        self.wake_nodes();
        minihdfs_proto::sys::release_memory();
        let mut unanswered = 0;
        while unanswered < LONELY_CHECKS {
            sleep(SECOND).await;
            unanswered = if self.confirm_leadership().await.is_ok() { 0 } else { unanswered + 1 };
        }
    }

    /// Joins the group, and keeps `namenodes` told who is in it. Returns if this member is shut out.
    pub(super) async fn keep_membership(&self, namenodes: &NameNodes) -> Error {
        let join = Join(self.journal.id(), self.me.address.clone());
        let mut has_joined = false;
        loop {
            let outcome = match has_joined {
                false => namenodes.call(&join).await,
                true => namenodes.members().await.map(drop),
            };
            match outcome {
                Ok(()) => has_joined = true,
                Err(error @ Error::Denied(_)) => return error,
                Err(error) if !has_joined => tracing::warn!("cannot join the NameNodes: {error}"),
                Err(_) => {}
            }
            sleep(SECOND).await;
        }
    }

    pub(super) fn members(&self) -> Vec<Member> {
        let members = self.journal.members().into_iter();
        members
            .map(|(id, it)| if id == self.journal.id() { self.me.clone() } else { it.member })
            .collect()
    }

    fn wake_nodes(&self) {
        self.doorbells.lock().values().for_each(|doorbell| doorbell.notify_one());
    }

    pub(super) fn require_replaceable(&self, name: &Name) -> Result<()> {
        let members = self.journal.members();
        if members.values().any(|report| report.member.name == *name && report.is_live) {
            return Err(Error::Invalid(format!("a live NameNode is called {name} already")));
        }
        Principal::NameNode(name.clone()).check_name()
    }

    pub(super) async fn equip_namenode(&self, name: &Name) -> Result<Admission> {
        self.revoke_namenode(name).await?;
        let credentials = self.issue(name, Role::NameNode)?;
        Ok(Admission { credentials, authority_pem: Some(self.authority.to_pem()) })
    }

    /// What this NameNode knows by itself: all about the cluster if it leads, and otherwise nothing.
    pub fn report(&self) -> Option<ClusterReport> {
        let mut report = self.as_leader(|namenode| Ok(namenode.cluster_report())).ok()?;
        self.report_on_group(&mut report);
        if !self.has_room.load(Relaxed) {
            report.problems.push(self.out_of_room().to_string());
        }
        Some(report)
    }

    async fn revoke_namenode(&self, name: &Name) -> Result<()> {
        self.commit(self.with(|namenode| namenode.expulsion(Principal::NameNode(name.clone()))))
            .await
            .map(drop)
    }

    fn report_on_group(&self, report: &mut ClusterReport) {
        report.namenodes = self.journal.members().into_values().collect();
        report.namenodes.sort_by(|a, b| a.member.name.cmp(&b.member.name));
        for silent in report.namenodes.iter().filter(|it| !it.is_live) {
            let Member { name, address } = &silent.member;
            report.problems.push(format!(
                "The NameNode {name} at {address} is silent. Start it again or, if it is lost, replace it with `hdfs admin add-namenode {name}`."
            ));
        }
        if report.namenodes.len() == 2 {
            let advice = "With two NameNodes, the loss of either stops the cluster. Add a third with `hdfs admin add-namenode`.";
            report.problems.push(advice.to_owned());
        }
    }
}
