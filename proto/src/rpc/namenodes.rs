use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::finder::{Contact, Finder, SEARCH};
use super::stream::unreachable;
use super::{Acting, Call, Endpoint, Peer, Receiver};
use crate::group::Member;
use crate::security::Credentials;
use crate::{Error, Remedy, Result};

/// How long a call is retried once a leader has been heard from.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long to wait for a first leader among NameNodes that answer.
const FIRST_ELECTION: Duration = Duration::from_secs(10);
/// While a call takes longer than this, the others are asked whether one of them has taken over.
const SUSPICIOUS: Duration = Duration::from_millis(250);
/// The leader is sought again this often, which is how callers hear of new members.
const REFRESH: Duration = Duration::from_secs(3);

/// Calls whichever NameNode leads, and rides out a restart or a failover.
#[derive(Clone)]
pub struct NameNodes {
    endpoint: Endpoint,
    finder: Arc<Finder>,
    search: Arc<Mutex<Option<Search>>>,
}

type Search = Shared<BoxFuture<'static, Result<Arc<Leader>>>>;

struct Leader {
    peer: Peer,
    found: Instant,
    /// Ends when another leads. It is sought only while some call waits for it.
    successor: Shared<BoxFuture<'static, ()>>,
}

impl NameNodes {
    /// `members` need only include one NameNode that is running; it names the others.
    pub fn new(members: &[Member], credentials: &Credentials) -> Result<Self> {
        let first = members.iter().find_map(|member| member.address.to_socket_addrs().ok()?.next());
        let first = first.ok_or_else(|| match members.first() {
            Some(member) => Error::Invalid(format!("the host of the NameNode {member} is unknown")),
            None => Error::NoCluster("no NameNode is known".to_owned()),
        })?;
        let is_local = members.iter().all(Member::is_loopback);
        Ok(Self::over(Endpoint::for_calling(first, is_local, credentials)?, members, true))
    }

    /// Calls `member` while it leads, and never another.
    pub fn only(member: &Member, endpoint: Endpoint) -> Self {
        Self::over(endpoint, std::slice::from_ref(member), false)
    }

    fn over(endpoint: Endpoint, members: &[Member], follows_hints: bool) -> Self {
        let finder = Arc::new(Finder::new(endpoint.clone(), members, follows_hints));
        Self { endpoint, finder, search: Arc::default() }
    }

    /// Has the members written to `file`, one on a line, when they are not the ones that were given.
    pub fn remember_in(&self, file: PathBuf) {
        let _ = self.finder.memory_file.set(file);
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The NameNodes that were given, and those that have been heard of.
    pub fn known(&self) -> Vec<Member> {
        self.finder.known()
    }

    /// The members, as the leader has listed them in the last few seconds.
    pub async fn members(&self) -> Result<Vec<Member>> {
        self.leader().await?;
        Ok(self.finder.members.lock().clone())
    }

    /// Fails within two seconds if no leader can be reached.
    pub async fn require_leader(&self) -> Result<()> {
        self.leader().await.map(drop)
    }

    /// Takes a list of the members that the leader has given in some other way.
    pub fn learn(&self, members: Vec<Member>) {
        self.finder.learn(members);
    }

    pub fn acting(&self, acting: Acting) -> Self {
        Self { endpoint: self.endpoint.acting(acting), ..self.clone() }
    }

    /// Makes a call that is safe to repeat, and repeats it while that may help.
    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        self.call_within(call, PATIENCE).await
    }

    /// Like [`call`](Self::call), but no try starts after `patience` is over.
    pub async fn call_within<C: Call>(&self, call: &C, patience: Duration) -> Result<C::Reply> {
        let mut retries = Retries { backoff: Backoff::new(patience), ..self.retries() };
        loop {
            match self.call_once(call).await {
                Err(error) => retries.after(error).await?,
                reply => return reply,
            }
        }
    }

    /// Like [`call`](Self::call), for a reply that more follows.
    pub async fn call_and_listen<C: Call>(&self, call: &C) -> Result<(C::Reply, Receiver)> {
        let mut retries = self.retries();
        let open = |peer| async move {
            let mut receiver = self.endpoint.open(&peer, call).await?.receiver;
            Ok((receiver.reply().await?, receiver))
        };
        loop {
            match self.at_leader(open).await {
                Err(error) => retries.after(error).await?,
                reply => return reply,
            }
        }
    }

    pub fn retries(&self) -> Retries<'_> {
        Retries { finder: &self.finder, started: Instant::now(), backoff: Backoff::new(PATIENCE) }
    }

    pub async fn call_once<C: Call>(&self, call: &C) -> Result<C::Reply> {
        self.at_leader(|peer| async move { self.endpoint.call(&peer, call).await }).await
    }

    async fn at_leader<T, F>(&self, exchange: impl FnOnce(Peer) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let leader = self.leader().await?;
        let superseded = async {
            tokio::time::sleep(SUSPICIOUS).await;
            leader.successor.clone().await;
        };
        let result = tokio::select! {
            biased;
            result = exchange(leader.peer.clone()) => result,
            () = superseded => Err(unreachable(&leader.peer.to_string(), "another has taken over")),
        };
        if matches!(result, Err(Error::Unreachable { .. } | Error::NotLeader)) {
            // Of many calls that fail together, only the first starts a search.
            self.search.lock().take_if(|search| {
                matches!(search.peek(), Some(Ok(current)) if Arc::ptr_eq(current, &leader))
            });
        }
        result
    }

    fn leader(&self) -> Search {
        let mut search = self.search.lock();
        search.take_if(|search| match search.peek() {
            Some(Ok(leader)) => leader.found.elapsed() > REFRESH,
            Some(Err(_)) => true,
            None => false,
        });
        let start = || {
            let started = find(self.finder.clone()).boxed().shared();
            // Finishes even if the caller gives up, so that no later one gets a stale outcome.
            self.endpoint.runtime().spawn(started.clone());
            started
        };
        search.get_or_insert_with(start).clone()
    }
}

async fn find(finder: Arc<Finder>) -> Result<Arc<Leader>> {
    let (peer, term) = finder.search(0).await?;
    let successor = async move {
        if finder.known().len() == 1 {
            return std::future::pending().await;
        }
        while finder.search(term).await.is_err() {
            tokio::time::sleep(SUSPICIOUS / 5).await;
        }
    };
    Ok(Arc::new(Leader { peer, found: Instant::now(), successor: successor.boxed().shared() }))
}

/// Decides whether a failed call to the NameNodes is made again.
pub struct Retries<'a> {
    finder: &'a Finder,
    started: Instant,
    backoff: Backoff,
}

impl Retries<'_> {
    /// Waits until the next try is due, or returns the error to give up with.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        let (contact, waited) = (*self.finder.contact.lock(), self.started.elapsed());
        match (contact, error) {
            (_, error) if error.remedy() == Remedy::GiveUp => Err(error),
            (Contact::Nobody, Error::Unreachable { peer, .. }) if waited >= SEARCH / 2 => {
                if self.finder.known().iter().all(Member::is_loopback) {
                    return Err(Error::NoCluster(format!("{peer} does not answer")));
                }
                let cause = "start it, or list one that runs under `namenodes` in config.toml; see also `hdfs doctor`";
                Err(Error::Unreachable { peer, cause: cause.to_owned() })
            }
            (Contact::Follower, error) if waited >= FIRST_ELECTION - SEARCH / 2 => Err(error),
            (_, error) => self.backoff.pause(error).await,
        }
    }
}

/// Growing pauses between tries, up to a deadline.
pub struct Backoff {
    pause: Duration,
    deadline: Instant,
}

impl Backoff {
    const LONGEST_PAUSE: Duration = Duration::from_millis(250);

    pub fn new(patience: Duration) -> Self {
        Self { pause: Duration::from_millis(2), deadline: Instant::now() + patience }
    }

    /// Waits before the next try, or gives `error` back if time is up.
    pub async fn pause(&mut self, error: Error) -> Result<()> {
        if Instant::now() >= self.deadline {
            return Err(error);
        }
        tokio::time::sleep(self.pause.mul_f32(rand::random_range(0.5..1.0))).await;
        self.pause = Self::LONGEST_PAUSE.min(self.pause * 2);
        Ok(())
    }
}
