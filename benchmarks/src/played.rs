//! A DataNode that is only played. It makes a real one's calls over a socket of its own, but throws
//! away the bytes that it is given, and sleeps in place of running tasks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use minihdfs_client::Client;
use minihdfs_mapreduce::protocol::*;
use minihdfs_proto::admin::IssueCredentials;
use minihdfs_proto::datanode::{AfterPacket, Packet, WriteBlock};
use minihdfs_proto::heartbeat::*;
use minihdfs_proto::namenode::DEFAULT_BLOCK_SIZE;
use minihdfs_proto::rpc::{NameNodes, Peer, Router, ServerName, Stream};
use minihdfs_proto::security::Role;
use minihdfs_proto::software::Software;
use minihdfs_proto::{BlockId, Name, Session, chunk};

pub const MAP_SLOTS: u32 = 4;
pub const MAP_TIME: Duration = Duration::from_secs(1);
const NODES_PER_RACK: usize = 25;

#[derive(Clone)]
pub struct PlayedNode {
    name: Name,
    rack: Name,
    namenodes: NameNodes,
}

impl PlayedNode {
    pub async fn new(admin: &Client, number: usize) -> Result<Self> {
        let name = Name::from(number.to_string());
        let issue = IssueCredentials { name: name.clone(), role: Role::DataNode };
        let credentials = admin.namenodes().call(&issue).await?;
        let namenodes = NameNodes::new(&admin.namenodes().known(), &credentials)?;
        let mut router = Router::default();
        router.streaming(&Arc::new(()), |_, _, _: WriteBlock, stream| swallow(stream).boxed());
        namenodes.endpoint().serve(Arc::new(router));
        Ok(Self { name, rack: format!("rack{}", number / NODES_PER_RACK).into(), namenodes })
    }

    /// Registers, and reports `blocks`, which are sorted. Returns what keeps the node alive.
    pub async fn join(
        &self,
        blocks: &[BlockId],
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let registration = Register {
            addresses: vec![self.namenodes.endpoint().address()?],
            local_socket: None,
            software: Software::this(),
            rack: self.rack.clone(),
            machine: self.name.clone(),
            gateway: None,
            process: Process { pid: 0, nonce: 0 },
            history: None,
            load: load(),
        };
        let session = self.namenodes.call(&registration).await?.session;
        let (mut from, length, condition) = (BlockId(0), DEFAULT_BLOCK_SIZE, Condition::Salvaged);
        for page in blocks.chunks(REPORT_PAGE).chain([&[][..]]) {
            let replicas = page.iter().map(|&block| Replica { block, length, condition }).collect();
            let through = page.last().copied().unwrap_or(BlockId(u64::MAX));
            self.namenodes.call(&BlockReport { session, from, through, replicas }).await?;
            from = BlockId(through.0.saturating_add(1));
        }
        let node = self.clone();
        Ok(async move { tokio::try_join!(node.beat(session), node.track_tasks()).map(drop) })
    }

    async fn beat(&self, session: Session) -> Result<()> {
        let mut heartbeat = Heartbeat {
            session,
            received: 0,
            term: None,
            members: Vec::new(),
            history: None,
            revocations_version: 0,
            load: load(),
        };
        loop {
            if let Some(reply) = self.namenodes.call(&heartbeat).await? {
                heartbeat.received += reply.orders.len() as u64;
                (heartbeat.term, heartbeat.members) = (Some(reply.term), reply.members);
            }
        }
    }

    async fn track_tasks(&self) -> Result<()> {
        let address = self.namenodes.endpoint().address()?;
        let about = TrackerInfo {
            peer: Peer { name: ServerName::DataNode(self.name.clone()), address },
            rack: self.rack.clone(),
            slots: [MAP_SLOTS, 1],
            slot_memory: 4 << 30,
            machine_memory: 64 << 30,
            confines_tasks: true,
            platform: platform(),
        };
        let registration = RegisterTracker { about, jobs: Vec::new(), attempts: Vec::new() };
        let session = self.namenodes.call(&registration).await?;
        let (mut received, mut open) = (0, None);
        loop {
            for order in self.namenodes.call(&PollOrders { session, received }).await? {
                received += 1;
                match (order, &open) {
                    (TrackerOrder::Open(job), _) => open = Some(job),
                    (TrackerOrder::Run(task), Some(job)) => {
                        tokio::spawn(self.clone().run(session, job.clone(), task.attempt));
                    }
                    _ => {}
                }
            }
        }
    }

    /// A reducer learns where every map's output is, and fetches none.
    async fn run(self, session: Session, job: Arc<JobLaunch>, attempt: AttemptId) -> Result<()> {
        let mut success = Success::default();
        if attempt.task.kind == TaskKind::Map {
            tokio::time::sleep(MAP_TIME).await;
        } else {
            let jobtracker = NameNodes::new(&self.namenodes.known(), &job.credentials)?;
            let (mut from, mut known) = (Bookmark::default(), 0);
            while known < job.spec.maps as usize {
                let (outputs, next) =
                    jobtracker.call(&AwaitMapOutputs { job: job.id, from }).await?;
                (from, known) = (next, known + outputs.len());
                let digests = outputs.iter().map(|it| (it.attempt.task.index, it.digest));
                success.product.digest = digests.fold(success.product.digest, Product::digest_with);
            }
        }
        let events = vec![(attempt, AttemptEvent::Ended(Ok(success)))];
        Ok(self.namenodes.call(&ReportAttempts { session, events }).await?)
    }
}

fn load() -> Load {
    let (capacity, available) = (1 << 50, 1 << 50);
    let disk = DiskUsage { folder: String::new(), capacity, used: 0, available, failure: None };
    Load { disks: vec![disk], ..Load::default() }
}

/// Acknowledges a block, so that the JobTracker can save its records.
async fn swallow(stream: &mut Stream) -> minihdfs_proto::Result<()> {
    let mut end = 0;
    loop {
        let Packet { length, then } = stream.receiver.receive_patiently(16).await?;
        stream.receiver.receive_bytes(chunk::stored_size(end..end + u64::from(length))).await?;
        end += u64::from(length);
        stream.sender.reply(Ok(end)).await?;
        if then == AfterPacket::Seal {
            return Ok(());
        }
    }
}
