//! Finding the NameNode that leads, by asking all of them at once.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::{Endpoint, Peer};
use crate::group::{FindLeader, Member, Standing};
use crate::{Error, Remedy, Result, durable};

/// How long one search lasts.
pub const SEARCH: Duration = Duration::from_secs(2);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);

pub struct Finder {
    pub endpoint: Endpoint,
    configured: Vec<Member>,
    /// As the last leader has listed them.
    pub members: Mutex<Vec<Member>>,
    /// Whether NameNodes that are heard of are asked too.
    follows_hints: bool,
    pub memory_file: OnceLock<PathBuf>,
    pub contact: Mutex<Contact>,
}

/// The most that has ever been heard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contact {
    Nobody,
    Follower,
    Leader,
}

impl Finder {
    pub fn new(endpoint: Endpoint, configured: &[Member], follows_hints: bool) -> Self {
        Self {
            endpoint,
            configured: configured.to_vec(),
            members: Mutex::default(),
            follows_hints,
            memory_file: OnceLock::new(),
            contact: Mutex::new(Contact::Nobody),
        }
    }

    /// Every NameNode that is worth asking.
    pub fn known(&self) -> Vec<Member> {
        let mut known = if self.follows_hints { self.members.lock().clone() } else { Vec::new() };
        for member in &self.configured {
            if !known.iter().any(|other| other.address == member.address) {
                known.push(member.clone());
            }
        }
        known
    }

    /// The leader and its term, if one with a term after `after_term` answers in time.
    pub async fn search(&self, after_term: u64) -> Result<(Peer, u64)> {
        let deadline = Instant::now() + SEARCH;
        let (mut unasked, mut asking) = (self.known(), FuturesUnordered::new());
        // By address; `None` for one that has not answered yet.
        let mut answers: BTreeMap<String, (Member, Option<Error>)> = BTreeMap::new();
        loop {
            for member in unasked.drain(..) {
                let address = member.address.clone();
                if !answers.contains_key(&address) {
                    asking.push(self.ask(address.clone(), after_term, Duration::ZERO, false));
                }
                let (known, _) = answers.entry(address).or_default();
                *known = member;
            }
            let Ok(Some((address, answer))) = timeout_at(deadline, asking.next()).await else {
                return Err(why_not(answers.into_values().collect()));
            };
            let error = match answer {
                Ok((peer, Standing { term: Some(term), members })) => {
                    self.note(Contact::Leader);
                    self.learn(members);
                    return Ok((peer, term));
                }
                Ok((_, Standing { members, .. })) => {
                    self.note(Contact::Follower);
                    unasked.extend(members.into_iter().filter(|_| self.follows_hints));
                    Error::NotLeader
                }
                Err(error @ Error::Denied(_)) => return Err(error),
                Err(error) => error,
            };
            if error.remedy() == Remedy::Retry {
                let pause =
                    if error == Error::NotLeader { Duration::ZERO } else { PAUSE_AFTER_ERROR };
                asking.push(self.ask(address.clone(), after_term, pause, true));
            }
            answers.entry(address).or_default().1 = Some(error);
        }
    }

    async fn ask(
        &self,
        address: String,
        after_term: u64,
        pause: Duration,
        is_patient: bool,
    ) -> (String, Result<(Peer, Standing)>) {
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        let answer = async {
            let peer = self.endpoint.namenode_at(&address).await?;
            let standing =
                self.endpoint.call(&peer, &FindLeader { after_term, is_patient }).await?;
            Ok((peer, standing))
        };
        let answer = answer.await;
        (address, answer)
    }

    fn note(&self, contact: Contact) {
        let mut most = self.contact.lock();
        *most = contact.max(*most);
    }

    pub fn learn(&self, members: Vec<Member>) {
        let addresses = |list: &[Member]| {
            let mut addresses: Vec<_> = list.iter().map(|member| member.address.clone()).collect();
            addresses.sort();
            addresses
        };
        let before = std::mem::replace(&mut *self.members.lock(), members.clone());
        if before != members
            && addresses(&self.configured) != addresses(&members)
            && let Some(file) = self.memory_file.get()
        {
            let text: String = members.iter().map(|member| format!("{member}\n")).collect();
            if std::fs::read_to_string(file).ok().as_ref() != Some(&text) {
                // A home that cannot be written still has its configuration.
                let _ = durable::write(file, text.as_bytes());
            }
        }
    }
}

fn why_not(answers: Vec<(Member, Option<Error>)>) -> Error {
    let is_silent = |error: &Option<Error>| matches!(error, None | Some(Error::Unreachable { .. }));
    let lost = answers.iter().filter(|(_, error)| *error != Some(Error::NotLeader));
    let names = lost.map(|(member, _)| member.to_string()).collect::<Vec<_>>().join(", ");
    let mut errors = answers.iter().map(|(_, error)| error);
    if errors.clone().all(is_silent) {
        let peer = format!("the NameNode {names}");
        let peer = if answers.len() == 1 { peer } else { format!("every NameNode ({names})") };
        let cause = match &answers[..] {
            [(_, Some(Error::Unreachable { cause, .. }))] => cause.clone(),
            _ => "it does not answer".to_owned(),
        };
        return Error::Unreachable { peer, cause };
    }
    let has_follower = errors.clone().any(|error| *error == Some(Error::NotLeader));
    match errors.find(|error| !is_silent(error)) {
        Some(Some(refusal)) if !has_follower => refusal.clone(),
        _ if names.is_empty() => Error::Leaderless(
            "no NameNode leads yet; if that lasts, they cannot reach each other".to_owned(),
        ),
        _ => Error::Leaderless(format!(
            "no majority of the NameNodes is in touch; unreachable: {names}. Start them again or, if they are lost, see `hdfs admin go-alone --help`"
        )),
    }
}
