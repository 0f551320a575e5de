//! The JobTracker beside each NameNode. It is at work only while that NameNode leads.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use minihdfs_client::{Client, Member, Properties};
use minihdfs_proto::rpc::{Endpoint, NameNodes};
use minihdfs_proto::security::{Authority, Identity};
use minihdfs_proto::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Incumbent;
use crate::jobtracker::Settings;
use crate::protocol::JobState;

/// For credentials that are never stored, and must outlast any term.
const LIFETIME: Duration = Duration::from_secs(20 * 365 * 24 * 3600);

/// The NameNode that a JobTracker runs beside.
pub struct Host {
    /// With an address at which this process can reach it.
    pub member: Member,
    /// What to make calls from.
    pub source: IpAddr,
    /// Where its web pages are, such as `http://127.0.0.1:9870`.
    pub web: String,
    pub identity: Identity,
    pub authority: Arc<Authority>,
    /// The term in which it leads, whenever it does.
    pub leadership: watch::Receiver<Option<u64>>,
    /// The file system's properties, for the JobTracker's own files.
    pub properties: Properties,
}

pub struct JobTracker {
    host: Host,
    settings: Settings,
    /// Set once the jobs of earlier terms have been taken up.
    incumbent: Mutex<Option<Arc<Incumbent>>>,
}

/// How many jobs there are, and how many have ended in each way in this term.
pub struct Census {
    pub running: usize,
    pub ended: HashMap<JobState, u64>,
}

impl JobTracker {
    pub fn new(host: Host, settings: Settings) -> Arc<Self> {
        Arc::new(Self { host, settings, incumbent: Mutex::default() })
    }

    /// Serves one term after another. It returns only if one cannot begin.
    pub async fn run(&self) -> Error {
        let mut leadership = self.host.leadership.clone();
        loop {
            let Ok(Some(term)) = leadership.wait_for(Option::is_some).await.map(|term| *term)
            else {
                return Error::NotLeader;
            };
            let incumbent = match self.appoint(term) {
                Ok(incumbent) => incumbent,
                Err(error) => return error,
            };
            let serve = async {
                incumbent.recover().await;
                *self.incumbent.lock() = Some(incumbent.clone());
                incumbent.keep_time().await
            };
            tokio::select! {
                _ = leadership.changed() => {}
                () = serve => {}
            }
            self.incumbent.lock().take();
            incumbent.dismiss().await;
            leadership.mark_changed();
        }
    }

    /// Its client calls no other NameNode, so it cannot meddle with a successor's jobs.
    fn appoint(&self, term: u64) -> Result<Arc<Incumbent>> {
        let Host { member, source, web, identity, authority, properties, .. } = &self.host;
        let credentials = authority.issue_for(identity, LIFETIME)?;
        let namenode = NameNodes::only(member, Endpoint::bind((*source, 0).into(), &credentials)?);
        let client = Client::over(namenode, &identity.name)?.with_properties(properties)?;
        Ok(Incumbent::new(term, web.clone(), client, authority.clone(), self.settings.clone()))
    }

    /// `None` unless it is at work.
    pub fn census(&self) -> Option<Census> {
        let incumbent = self.incumbent().ok()?;
        let running = incumbent.scheduler.lock().jobs().count();
        Some(Census { running, ended: incumbent.ended.lock().clone() })
    }

    pub(super) fn leads(&self) -> bool {
        self.host.leadership.borrow().is_some()
    }

    pub(super) fn incumbent(&self) -> Result<Arc<Incumbent>> {
        let term = self.host.leadership.borrow().ok_or(Error::NotLeader)?;
        let incumbent = self.incumbent.lock().clone().filter(|incumbent| incumbent.term == term);
        incumbent.ok_or_else(|| Error::NotReady("the JobTracker is taking up earlier jobs".into()))
    }

    /// Has the incumbent answer a call, unless its term ends first.
    pub(super) async fn ask<T, F>(
        self: Arc<Self>,
        answer: impl FnOnce(Arc<Incumbent>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let incumbent = self.incumbent()?;
        let dismissal = incumbent.dismissal.clone();
        dismissal.run_until_cancelled(answer(incumbent)).await.unwrap_or(Err(Error::NotLeader))
    }
}
