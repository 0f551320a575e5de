//! Keeping in touch with every NameNode, and obeying the one that leads.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use minihdfs_proto::heartbeat::{
    BlockReport, HEARTBEAT, Heartbeat, Orders, Process, REPORT_PAGE, Register, Registered,
    ReplicaEvent, ReplicaEvents,
};
use minihdfs_proto::rpc::{Call, Peer};
use minihdfs_proto::software::Software;
use minihdfs_proto::{BlockId, Clock, Error, Remedy, Result, Session};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};

use crate::node::Trust;
use crate::{DataNode, orders};

/// Events wait this long for others to share a call with.
const EVENT_GATHERING: Duration = Duration::from_millis(10);

/// What the links to all NameNodes share.
struct Links {
    node: Arc<DataNode>,
    process: Process,
    duty: Mutex<Duty>,
    members_changed: Notify,
}

#[derive(Default)]
struct Duty {
    newest_term: u64,
    /// Deletions and fences, which go on whatever becomes of the leader that ordered them.
    work: JoinSet<()>,
}

/// Keeps a link to each member of the group. Returns the error that shuts this node out.
pub async fn run(node: &Arc<DataNode>) -> Error {
    let process = Process { pid: std::process::id(), nonce: rand::random() };
    let (duty, members_changed) = Default::default();
    let links = Arc::new(Links { node: node.clone(), process, duty, members_changed });
    tokio::spawn(keep_memory(node.clone()));
    let (mut running, mut by_address) = (JoinSet::new(), HashMap::<String, AbortHandle>::new());
    let mut last_complaint = None;
    loop {
        match node.namenodes.members().await {
            Ok(members) => {
                last_complaint = None;
                let is_member = |address: &String| members.iter().any(|it| it.address == *address);
                by_address.extract_if(|address, _| !is_member(address)).for_each(|it| it.1.abort());
                for member in members {
                    let keep = links.clone().keep(member.address.clone());
                    by_address.entry(member.address).or_insert_with(|| running.spawn(keep));
                }
            }
            Err(error @ Error::Denied(_)) => return error,
            Err(error) => {
                if last_complaint.replace(error.clone()).is_none() {
                    tracing::warn!("out of touch with the NameNodes: {error}");
                }
            }
        }
        tokio::select! {
            Some(Ok(refusal)) = running.join_next() => return refusal,
            () = links.members_changed.notified() => {}
            () = tokio::time::sleep(if last_complaint.is_some() { HEARTBEAT / 10 } else { HEARTBEAT }) => {}
        }
    }
}

impl Links {
    /// Registers with one NameNode again whenever a session ends.
    async fn keep(self: Arc<Self>, address: String) -> Error {
        let mut last_complaint = None;
        loop {
            let Err(error) = self.attend(&address).await;
            match error {
                Error::Denied(_) => return error,
                // The leader's report names NameNodes that are silent.
                Error::Unregistered | Error::NotLeader | Error::Unreachable { .. } => {}
                _ if last_complaint.replace(error.clone()).as_ref() == Some(&error) => {}
                _ => tracing::warn!("out of touch with the NameNode at {address}: {error}"),
            }
            let is_passing = error == Error::Unregistered || error.remedy() == Remedy::Retry;
            tokio::time::sleep(if is_passing { HEARTBEAT / 20 } else { HEARTBEAT }).await;
        }
    }

    async fn attend(&self, address: &str) -> Result<Infallible> {
        let peer = self.node.namenodes.endpoint().namenode_at(address).await?;
        let mut addresses = self.node.addresses();
        let session = self.register(&peer).await?;
        tokio::select! {
            // A report must be listening for events before an order can cause one.
            biased;
            ended = self.report(&peer, session) => ended,
            ended = self.beat(&peer, session) => ended,
            _ = addresses.changed() => Err(Error::Unregistered),
        }
    }

    async fn call<C: Call>(&self, peer: &Peer, call: &C) -> Result<C::Reply> {
        self.node.namenodes.endpoint().call(peer, call).await
    }

    async fn register(&self, peer: &Peer) -> Result<Session> {
        let node = &self.node;
        let host_name = || rustix::system::uname().nodename().to_string_lossy().into();
        let registration = Register {
            addresses: node.addresses().borrow().clone(),
            software: Software::this(),
            local_socket: node.local_socket,
            gateway: node.gateway(),
            rack: node.settings.rack.clone(),
            machine: node.settings.machine.clone().unwrap_or_else(host_name),
            process: self.process,
            history: node.memory.lock().history,
            load: node.load(),
        };
        let Registered { session, token_key, now, revocations } =
            self.call(peer, &registration).await?;
        // Any NameNode's word will do until the leader's comes.
        node.trust.lock().get_or_insert(Trust {
            token_key,
            clock: Clock::set_to(now),
            revocations,
        });
        Ok(session)
    }

    /// One call at a time, so that the NameNode hears of each replica's changes in order.
    async fn report(&self, peer: &Peer, session: Session) -> Result<Infallible> {
        let mut news = self.node.store.listen();
        let mut next = Some(0);
        while let Some(from) = next.map(BlockId) {
            let replicas = self.node.store.replicas(from, REPORT_PAGE);
            let through =
                replicas.get(REPORT_PAGE - 1).map_or(BlockId(u64::MAX), |last| last.block);
            self.call(peer, &BlockReport { session, from, through, replicas }).await?;
            next = through.0.checked_add(1);
        }
        loop {
            let mut events = vec![news.recv().await.ok_or(Error::Unregistered)?];
            if news.len() < REPORT_PAGE {
                tokio::time::sleep(EVENT_GATHERING).await;
            }
            events.extend(std::iter::from_fn(|| news.try_recv().ok()).take(REPORT_PAGE - 1));
            self.call(peer, &ReplicaEvents { session, events }).await?;
        }
    }

    async fn beat(&self, peer: &Peer, session: Session) -> Result<Infallible> {
        let (node, mut received, mut term) = (&self.node, 0, None);
        let (mut copies, mut members) = (JoinSet::new(), Vec::new());
        loop {
            let revocations_version =
                node.trust.lock().as_ref().map_or(0, |trust| trust.revocations.version());
            let (history, load) = (node.memory.lock().history, node.load());
            let heartbeat = Heartbeat {
                session,
                received,
                term,
                history,
                members: members.clone(),
                revocations_version,
                load,
            };
            let Some(reply) = self.call(peer, &heartbeat).await? else { continue };
            let mut duty = self.duty.lock();
            // A NameNode that was restored, and has said so, counts its terms afresh.
            if reply.term < duty.newest_term && !reply.is_other_history {
                return Err(Error::NotLeader);
            }
            duty.newest_term = reply.term;
            if term.replace(reply.term) != term {
                let (earlier, node) = (std::mem::take(&mut duty.work), node.clone());
                let pledge = ReplicaEvent::Obeys { session, term: reply.term };
                duty.work.spawn(async move {
                    earlier.join_all().await;
                    node.store.announce(pledge);
                });
            }
            if members != reply.members {
                members = reply.members.clone();
                node.namenodes.learn(members.clone());
                self.members_changed.notify_one();
            }
            received += reply.orders.len() as u64;
            self.obey(reply, &mut duty.work, &mut copies);
        }
    }

    fn obey(&self, reply: Orders, work: &mut JoinSet<()>, copies: &mut JoinSet<()>) {
        if let Some(trust) = &mut *self.node.trust.lock() {
            (trust.token_key, trust.clock) = (reply.token_key, Clock::set_to(reply.now));
            trust.revocations =
                reply.revocations.unwrap_or_else(|| std::mem::take(&mut trust.revocations));
        }
        if let Some(history) = reply.history {
            self.node.memory.lock().history = Some(history);
        }
        orders::start(&self.node, reply.orders, work, copies);
        while work.try_join_next().or_else(|| copies.try_join_next()).is_some() {}
    }
}

/// Saves the history when it has moved on, apart from the heartbeats, which a slow disk must not delay.
async fn keep_memory(node: Arc<DataNode>) {
    let mut saved = node.memory.lock().history;
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let (memory, folder) = (node.memory.lock().clone(), node.folder.clone());
        let history = memory.history;
        // On a full disk this fails, and is tried again.
        if history != saved
            && matches!(tokio::task::spawn_blocking(move || memory.save(&folder)).await, Ok(Ok(())))
        {
            saved = history;
        }
    }
}
