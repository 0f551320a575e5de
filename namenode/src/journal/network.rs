//! Raft's messages between the members, over QUIC.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use futures::FutureExt;
use minihdfs_proto::group::Member;
use minihdfs_proto::rpc::{Call, Endpoint, Peer, Router, Stream};
use minihdfs_proto::security::{Identity, Role};
use minihdfs_proto::{Error, Result, calls};
use openraft::alias::SnapshotOf;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendError, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2, Snapshot};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Journal, LogEntry, LogId, MemberId, SnapshotMeta, Types, Vote};

type Append = To<AppendEntriesRequest<Types>>;
type Ballot = To<(VoteRequest<Types>, Round)>;
type HandOver = To<TransferLeaderRequest<Types>>;
/// The checkpoint's bytes follow, as many as it says.
type Install = To<(Vote, SnapshotMeta, u64)>;

calls! {
    60: Append -> Result<Option<LogId>, StreamAppendError<Types>>, limit = 32 << 20;
    61: Ballot -> VoteResponse<Types>;
    62: HandOver -> TransferLeaderResponse<Types>;
    63: Install -> SnapshotResponse<Types>;
}

/// A message for one member. Another that has taken its address, or lost its journal, must not answer.
#[derive(Serialize, Deserialize)]
struct To<T>(MemberId, T);

#[derive(Serialize, Deserialize)]
enum Round {
    /// Changes nothing, so a member that is cut off cannot depose a healthy leader.
    Trial,
    Binding,
}

#[derive(Clone)]
pub struct Network(Arc<Shared>);

struct Shared {
    endpoint: Endpoint,
    /// These addresses are tried when the journaled ones fail, so that all members can move at once.
    configured: Vec<Member>,
    routes: Mutex<HashMap<MemberId, Route>>,
    /// Set when another member says that this one's credentials have ended.
    expulsion: watch::Sender<Option<Error>>,
}

#[derive(Default)]
struct Route {
    peer: Option<Peer>,
    failures: usize,
}

impl Network {
    pub fn new(endpoint: Endpoint, configured: Vec<Member>) -> Self {
        let (routes, expulsion) = Default::default();
        Self(Arc::new(Shared { endpoint, configured, routes, expulsion }))
    }

    pub async fn expulsion(&self) -> Error {
        let mut expulsion = self.0.expulsion.subscribe();
        let error = expulsion.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        error.unwrap_or(Error::NotLeader)
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, id: MemberId, member: &Member) -> Link {
        Link { network: self.0.clone(), id, member: member.clone() }
    }
}

pub struct Link {
    network: Arc<Shared>,
    id: MemberId,
    member: Member,
}

impl Link {
    async fn peer(&self) -> Result<Peer> {
        let failures = match self.network.routes.lock().entry(self.id).or_default() {
            Route { peer: Some(peer), .. } => return Ok(peer.clone()),
            Route { failures, .. } => *failures,
        };
        let configured = self.network.configured.iter().filter(|it| it.name == self.member.name);
        let mut candidates = std::iter::once(&self.member).chain(configured.clone()).cycle();
        let member = candidates.nth(failures % (1 + configured.count())).unwrap_or(&self.member);
        let peer = self.network.endpoint.namenode_at(&member.address).await?;
        self.network.routes.lock().entry(self.id).or_default().peer = Some(peer.clone());
        Ok(peer)
    }

    /// After a failure, the next exchange tries another of the member's addresses.
    async fn exchange<T>(&self, run: impl AsyncFnOnce(Endpoint, Peer) -> Result<T>) -> Result<T> {
        let Shared { endpoint, routes, expulsion, .. } = &*self.network;
        let failures_before = routes.lock().entry(self.id).or_default().failures;
        let result = async { run(endpoint.clone(), self.peer().await?).await }.await;
        match &result {
            Err(error @ Error::Denied(_)) => drop(expulsion.send_replace(Some(error.clone()))),
            Err(Error::Invalid(_)) | Ok(_) => {}
            Err(_) => {
                let mut routes = routes.lock();
                let route = routes.entry(self.id).or_default();
                if route.failures == failures_before {
                    *route = Route { peer: None, failures: failures_before + 1 };
                }
            }
        }
        result
    }

    /// It runs apart from Raft, so that a failure is noted even if Raft has stopped waiting.
    async fn call<T: Send + Sync + 'static>(&self, message: T) -> Result<<To<T> as Call>::Reply>
    where
        To<T>: Call,
    {
        let link = Self { network: self.network.clone(), id: self.id, member: self.member.clone() };
        let call = To(self.id, message);
        let send = async move |endpoint: Endpoint, peer: Peer| endpoint.call(&peer, &call).await;
        tokio::spawn(async move { link.exchange(send).await })
            .await
            .map_err(|_| Error::NotLeader)?
    }
}

fn unreachable<E: From<Unreachable<Types>>>(error: Error) -> E {
    Unreachable::new(&error).into()
}

type Reply<T> = std::result::Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = File;

    async fn append_entries(
        &mut self,
        mut request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Reply<AppendResult<Types>> {
        // Raft sends the rest next.
        let mut room = <Append as Call>::MAX_BYTES / 2;
        let fits = |entry: &&LogEntry| {
            room = room.saturating_sub(minihdfs_proto::codec::size(entry));
            room > 0
        };
        let fitting = request.entries.iter().take_while(fits).count();
        request.entries.truncate(fitting);
        self.call(request).await.map(|reply| reply.map_err(Into::into)).map_err(unreachable)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Reply<VoteResponse<Types>> {
        self.call((request, Round::Binding)).await.map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Reply<VoteResponse<Types>> {
        self.call((request, Round::Trial)).await.map_err(unreachable)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Reply<TransferLeaderResponse<Types>> {
        self.call(request).await.map_err(unreachable)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        Snapshot { meta, snapshot }: SnapshotOf<Types, File>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> std::result::Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let length = snapshot.metadata().map_err(|error| Unreachable::new(&error))?.len();
        let call: Install = To(self.id, (vote, meta, length));
        let send = async move |endpoint: Endpoint, peer| {
            let Stream { mut sender, mut receiver } = endpoint.open(&peer, &call).await?;
            if let Err(error) = sender.send_file(snapshot).await {
                return Err(receiver.refusal_or(error).await);
            }
            receiver.receive_patiently(1 << 20).await?
        };
        tokio::select! {
            sent = self.exchange(send) => sent.map_err(unreachable),
            closed = cancel => Err(closed.into()),
        }
    }
}

impl Journal {
    pub fn add_routes(self: &Arc<Self>, router: &mut Router) {
        router.unary(self, |journal, caller, call: Append| async move {
            let reply = journal.raft.append_entries(journal.admit(&caller, call)?).await;
            Ok(reply.map_err(stopped)?.map_err(Into::into))
        });
        router.unary(self, |journal, caller, call: Ballot| async move {
            match journal.admit(&caller, call)? {
                (request, Round::Trial) => journal.raft.pre_vote(request).await.map_err(stopped),
                (request, Round::Binding) => journal.raft.vote(request).await.map_err(stopped),
            }
        });
        router.unary(self, |journal, caller, call: HandOver| async move {
            let request = journal.admit(&caller, call)?;
            journal.raft.handle_transfer_leader(request).await.map_err(stopped)
        });
        router.streaming(self, |journal, caller, call: Install, stream| {
            journal.install(caller, call, stream).boxed()
        });
    }

    fn admit<T>(&self, caller: &Identity, To(id, message): To<T>) -> Result<T> {
        caller.require_role(Role::NameNode)?;
        if id != self.id() {
            return Err(Error::NotReady("another NameNode has this address now".to_owned()));
        }
        Ok(message)
    }

    async fn install(&self, caller: Identity, call: Install, stream: &mut Stream) -> Result<()> {
        let (vote, meta, length) = self.admit(&caller, call)?;
        let file = tempfile::tempfile_in(&self.folder).map_err(Error::disk(&self.folder))?;
        let snapshot = stream.receiver.receive_file(file, length).await?;
        let installed = self.raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await;
        stream.sender.reply(installed.map_err(stopped)).await
    }
}

fn stopped(cause: impl ToString) -> Error {
    Error::NotReady(cause.to_string())
}
