//! Who belongs to the group.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use minihdfs_proto::group::{Member, MemberReport};
use minihdfs_proto::{Error, Result};
use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, Instant};

use super::{Journal, MemberId};

/// A member that has not answered the leader for this long is reported as silent.
const SILENT: Duration = Duration::from_secs(2);
/// A new member gets its vote when it lacks fewer entries than this.
const CAUGHT_UP: u64 = 1000;
const HAND_OVER: Duration = Duration::from_secs(2);

impl Journal {
    pub fn id(&self) -> MemberId {
        *self.raft.node_id()
    }

    /// Only the leader knows which of them are live, and how far behind.
    pub fn members(&self) -> BTreeMap<MemberId, MemberReport> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let (membership, end) = (&metrics.membership_config, metrics.last_log_index.unwrap_or(0));
        let report = |(&id, member): (&MemberId, &Member)| {
            let heard = metrics.heartbeat.as_ref().and_then(|all| *all.get(&id)?);
            let held = metrics.replication.as_ref().and_then(|all| *all.get(&id)?);
            let report = MemberReport {
                member: member.clone(),
                is_leader: metrics.current_leader == Some(id),
                votes: membership.voter_ids().any(|voter| voter == id),
                is_live: id == self.id() || heard.is_some_and(|at| at.elapsed() < SILENT),
                behind: end.saturating_sub(held.map_or(0, |last| last.index)),
            };
            (id, report)
        };
        membership.nodes().map(report).collect()
    }

    /// Brings a NameNode a step nearer to voting, in the place of any other of its name. Answers
    /// `NotReady` until it does.
    pub async fn admit_member(&self, id: MemberId, member: Member) -> Result<()> {
        let members = self.members();
        let mut namesakes = members.clone();
        namesakes.retain(|&other, report| other != id && report.member.name == member.name);
        let wait = |reason: &str| Err(Error::NotReady(format!("{} {reason}", member.name)));
        if namesakes.values().any(|report| report.is_live) {
            return wait("is the name of a live NameNode");
        }
        let Some(report) = members.get(&id).filter(|report| report.member == member) else {
            self.change(ChangeMembers::SetNodes([(id, member.clone())].into())).await?;
            return wait("is being added");
        };
        let is_joint = {
            let metrics = self.raft.metrics();
            let membership = metrics.borrow_watched().membership_config.clone();
            membership.membership().get_joint_config().len() > 1
        };
        if report.votes && namesakes.is_empty() && !is_joint {
            return Ok(());
        } else if !report.is_live || report.behind >= CAUGHT_UP {
            return wait("is catching up, or cannot be reached at its address");
        }
        let mut changes = vec![ChangeMembers::AddVoterIds([id].into())];
        changes.extend(removal(namesakes.into_keys().collect()));
        self.change(ChangeMembers::Batch(changes)).await
    }

    /// It is no error if there is none of that name.
    pub async fn remove_member(&self, name: &str) -> Result<()> {
        let (leaving, staying): (BTreeMap<_, _>, BTreeMap<_, _>) =
            self.members().into_iter().partition(|(_, report)| report.member.name == name);
        let voters = staying.values().filter(|report| report.votes);
        if leaving.is_empty() {
            return Ok(());
        } else if 2 * voters.clone().filter(|report| report.is_live).count() <= voters.count() {
            return Err(Error::Invalid(format!(
                "without {name}, no majority of the NameNodes would be live; see `hdfs admin report`"
            )));
        } else if leaving.contains_key(&self.id()) {
            self.hand_over().await;
            return Err(Error::NotLeader);
        }
        self.change(ChangeMembers::Batch(removal(leaving.into_keys().collect()).into())).await
    }

    /// If this member leads, has another take over, which is quicker than being missed.
    pub async fn hand_over(&self) {
        let others = self.members().into_iter().filter(|(id, _)| *id != self.id());
        let able = others.filter(|(_, report)| report.votes && report.is_live);
        if let Some((heir, _)) = able.min_by_key(|(_, report)| report.behind)
            && self.raft.trigger().transfer_leader(heir).await.is_ok()
        {
            let _ = self.raft.wait(Some(HAND_OVER)).current_leader(heir, "hand-over").await;
        }
    }

    async fn change(&self, change: ChangeMembers<MemberId, Member>) -> Result<()> {
        let changed = self.raft.change_membership(change, false).await;
        changed.map(drop).map_err(|error| match error.forward_to_leader() {
            Some(_) => Error::NotLeader,
            None => Error::NotReady(error.to_string()),
        })
    }
}

fn removal(ids: BTreeSet<MemberId>) -> [ChangeMembers<MemberId, Member>; 2] {
    [ChangeMembers::RemoveVoters(ids.clone()), ChangeMembers::RemoveNodes(ids)]
}
