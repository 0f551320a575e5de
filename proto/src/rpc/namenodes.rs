use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{Call, Endpoint, Peer, ServerName, Stream};
use crate::security::{Credentials, Identity};
use crate::{Error, Remedy, Result};

/// How long a call is retried once the cluster has been heard from.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long to look for a cluster that has never answered.
const FIRST_CONTACT: Duration = Duration::from_secs(2);

/// Calls whichever NameNode leads, and rides out a restart.
#[derive(Clone)]
pub struct NameNodes {
    endpoint: Endpoint,
    group: Arc<Group>,
}

struct Group {
    addresses: Vec<SocketAddr>,
    current: AtomicUsize,
    has_answered: AtomicBool,
}

impl NameNodes {
    pub fn new(addresses: &[SocketAddr], credentials: &Credentials) -> Result<Self> {
        let first = addresses.first().ok_or(Error::NoCluster("no NameNode is known".to_owned()))?;
        let group =
            Group { addresses: addresses.to_vec(), current: 0.into(), has_answered: false.into() };
        Ok(Self { endpoint: Endpoint::for_calling(*first, credentials)?, group: Arc::new(group) })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.group.addresses
    }

    pub fn on_behalf_of(&self, identity: Identity) -> Self {
        Self { endpoint: self.endpoint.on_behalf_of(identity), group: self.group.clone() }
    }

    /// Makes a call that is safe to repeat, and repeats it while that may help.
    pub async fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        let mut retries = self.retries();
        loop {
            match self.call_once(call).await {
                Err(error) => retries.after(error).await?,
                reply => return reply,
            }
        }
    }

    pub fn retries(&self) -> Retries<'_> {
        Retries { namenodes: self, started: Instant::now(), backoff: Backoff::new(PATIENCE) }
    }

    pub async fn call_once<C: Call>(&self, call: &C) -> Result<C::Reply> {
        let tried = self.group.current.load(Relaxed);
        let result = self.endpoint.call(&self.current(), call).await;
        if !matches!(result, Err(Error::Unreachable { .. })) {
            self.group.has_answered.store(true, Relaxed);
        }
        if matches!(result, Err(Error::Unreachable { .. } | Error::NotLeader)) {
            // Of many calls that fail together, only the first moves on.
            let _ = self.group.current.compare_exchange(tried, tried + 1, Relaxed, Relaxed);
        }
        result
    }

    pub async fn open<C: Call>(&self, call: &C) -> Result<Stream> {
        self.endpoint.open(&self.current(), call).await
    }

    fn current(&self) -> Peer {
        let Group { addresses, current, .. } = &*self.group;
        let address = addresses[current.load(Relaxed) % addresses.len()];
        Peer { name: ServerName::NameNode, address }
    }
}

/// Decides whether a failed call to the NameNodes is made again.
pub struct Retries<'a> {
    namenodes: &'a NameNodes,
    started: Instant,
    backoff: Backoff,
}

impl Retries<'_> {
    /// Waits until the next try is due, or returns the error to give up with.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        if error.remedy() == Remedy::GiveUp {
            return Err(error);
        }
        let Group { addresses, has_answered, .. } = &*self.namenodes.group;
        if !has_answered.load(Relaxed)
            && self.started.elapsed() >= FIRST_CONTACT * addresses.len() as u32
        {
            return Err(Error::NoCluster(format!("{} does not answer", self.namenodes.current())));
        }
        self.backoff.pause(error).await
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
