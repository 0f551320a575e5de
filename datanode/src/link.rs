//! Keeping in touch with the NameNode.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use minihdfs_proto::heartbeat::{
    BlockReport, HEARTBEAT, Heartbeat, Process, REPORT_PAGE, Register, Registered, ReplicaEvents,
};
use minihdfs_proto::{BlockId, Clock, Error, Remedy, Result, Session};
use tokio::task::JoinSet;

use crate::node::Trust;
use crate::{DataNode, orders};

/// Events wait this long for others to share a call with.
const EVENT_GATHERING: Duration = Duration::from_millis(10);

/// Registers again whenever a session ends. Returns the error that shuts this node out.
pub async fn run(node: &Arc<DataNode>) -> Error {
    let process = Process { pid: std::process::id(), nonce: rand::random() };
    let mut newest_term = 0;
    let mut last_complaint = None;
    tokio::spawn(keep_memory(node.clone()));
    loop {
        let mut work = JoinSet::new();
        let error = match register(node, process).await {
            Ok(session) => {
                last_complaint = None;
                let Err(error) = tokio::try_join!(
                    report(node, session),
                    obey(node, session, &mut newest_term, &mut work)
                );
                error
            }
            Err(error @ Error::Denied(_)) => return error,
            Err(error) => error,
        };
        // The next block report must not list what an order of this session is about to delete.
        while work.join_next().await.is_some() {}
        if error != Error::Unregistered
            && last_complaint.replace(error.clone()).as_ref() != Some(&error)
        {
            tracing::warn!("out of touch with the NameNode: {error}");
        }
        let is_passing = error == Error::Unregistered || error.remedy() == Remedy::Retry;
        tokio::time::sleep(if is_passing { HEARTBEAT / 20 } else { HEARTBEAT }).await;
    }
}

async fn register(node: &DataNode, process: Process) -> Result<Session> {
    let host_name = || rustix::system::uname().nodename().to_string_lossy().into();
    let registration = Register {
        addresses: node
            .endpoints()
            .iter()
            .map(|endpoint| endpoint.address())
            .collect::<Result<_>>()?,
        local_socket: node.local_socket,
        rack: node.settings.rack.clone(),
        machine: node.settings.machine.clone().unwrap_or_else(host_name),
        process,
        history: node.memory.lock().history,
        load: node.load(),
    };
    let Registered { session, token_key, now, revocations } =
        node.namenodes.call_once(&registration).await?;
    *node.trust.lock() = Some(Trust { token_key, clock: Clock::set_to(now), revocations });
    Ok(session)
}

/// One call at a time, so that the NameNode hears of each replica's changes in order.
async fn report(node: &DataNode, session: Session) -> Result<Infallible> {
    node.store.take_events();
    let mut next = Some(0);
    while let Some(from) = next.map(BlockId) {
        let replicas = node.store.replicas(from, REPORT_PAGE);
        let through = replicas.get(REPORT_PAGE - 1).map_or(BlockId(u64::MAX), |last| last.block);
        node.namenodes.call_once(&BlockReport { session, from, through, replicas }).await?;
        next = through.0.checked_add(1);
    }
    loop {
        node.store.has_events.notified().await;
        tokio::time::sleep(EVENT_GATHERING).await;
        for events in node.store.take_events().chunks(REPORT_PAGE) {
            node.namenodes.call_once(&ReplicaEvents { session, events: events.to_vec() }).await?;
        }
    }
}

async fn obey(
    node: &Arc<DataNode>,
    session: Session,
    newest_term: &mut u64,
    work: &mut JoinSet<()>,
) -> Result<Infallible> {
    let mut received = 0;
    let mut copies = JoinSet::new();
    loop {
        let revocations_version =
            node.trust.lock().as_ref().map_or(0, |trust| trust.revocations.version());
        let heartbeat = Heartbeat { session, received, revocations_version, load: node.load() };
        let reply = node.namenodes.call_once(&heartbeat).await?;
        // A NameNode that was restored, and has said so, counts its terms afresh.
        if reply.term < *newest_term && !reply.is_other_history {
            return Err(Error::NotLeader);
        }
        *newest_term = reply.term;
        if let Some(trust) = &mut *node.trust.lock() {
            trust.clock = Clock::set_to(reply.now);
            trust.revocations =
                reply.revocations.unwrap_or_else(|| std::mem::take(&mut trust.revocations));
        }
        if let Some(history) = reply.history {
            node.memory.lock().history = Some(history);
        }
        received += reply.orders.len() as u64;
        orders::start(node, reply.orders, work, &mut copies);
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
