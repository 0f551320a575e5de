//! Making a job's output appear whole, or not at all.
//!
//! Attempts write into a private folder beside the output, each under names of its own. When all tasks
//! are done, the files of the attempts that count move into a folder there, which one rename then
//! makes the output. What other attempts wrote is deleted with the rest.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use minihdfs_proto::codec;

use crate::JobError;
use crate::protocol::{AttemptId, JobSpec};
use crate::storage::Storage;

/// The empty file that marks a finished output.
pub const SUCCESS: &str = "_SUCCESS";

#[derive(PartialEq, Eq)]
pub enum Stage {
    Draft,
    /// The output format's abort step has begun.
    Aborted,
    Committed,
    Gone,
}

pub struct Staging<'a> {
    storage: &'a dyn Storage,
    spec: &'a JobSpec,
}

/// Where the attempt with this prefix keeps the file that is to have the path `name` in the output.
pub fn staged(prefix: &str, name: &str) -> String {
    format!("{prefix}{}", &blake3::hash(name.as_bytes()).to_hex()[..16])
}

impl<'a> Staging<'a> {
    pub fn of(spec: &'a JobSpec, storage: &'a dyn Storage) -> Self {
        Self { storage, spec }
    }

    fn parent(&self) -> &str {
        self.spec.output.rsplit_once('/').map_or("", |(parent, _)| parent)
    }

    fn folder(&self) -> String {
        format!("{}/_temporary.{:016x}", self.parent(), self.spec.nonce)
    }

    fn draft(&self) -> String {
        format!("{}/output", self.folder())
    }

    /// What later JobTrackers need to know is noted beside the draft.
    fn mark(&self, name: &str) -> String {
        format!("{}/{name}", self.folder())
    }

    /// From now on the job cannot succeed, whichever JobTracker goes on with it.
    pub fn note_abort(&self) -> io::Result<()> {
        self.storage.mkdirs(&self.mark("aborted"), true)
    }

    /// The winners that the first commit step was given, though a later JobTracker may have others.
    pub fn first_winners(&self, winners: &[AttemptId]) -> Result<Vec<AttemptId>, JobError> {
        let (path, mut bytes) = (self.mark("winners"), Vec::new());
        if self.storage.stat(&path)?.is_none() {
            let mut file = self.storage.create(&path)?;
            file.write_vec(codec::encode(winners))?;
            file.close()?;
        }
        self.storage.open(&path)?.read_to_end(&mut bytes)?;
        Ok(codec::decode(&bytes)?)
    }

    /// The start of the path of each file that `attempt` writes.
    pub fn prefix(&self, attempt: AttemptId) -> String {
        format!("{}/{attempt}-", self.folder())
    }

    /// Returns the identity that the output will have.
    pub fn set_up(&self) -> io::Result<u64> {
        self.storage.mkdirs(&self.folder(), true)?;
        self.storage.mkdirs(&self.draft(), false)?;
        Ok(self.storage.stat(&self.draft())?.ok_or(io::ErrorKind::NotFound)?.identity)
    }

    /// Where the folder that [`set_up`](Self::set_up) made is now.
    pub fn stage(&self, identity: u64) -> io::Result<Stage> {
        let is_at = |path: &str| {
            Ok::<_, io::Error>(self.storage.stat(path)?.is_some_and(|it| it.identity == identity))
        };
        Ok(match (is_at(&self.draft())?, is_at(&self.spec.output)?) {
            (_, true) => Stage::Committed,
            (true, false) if self.storage.stat(&self.mark("aborted"))?.is_some() => Stage::Aborted,
            (true, false) => Stage::Draft,
            (false, false) => Stage::Gone,
        })
    }

    /// It may follow a commit that was cut short, even one with other winners.
    pub fn commit(&self, winners: &[(AttemptId, Vec<String>)]) -> Result<(), JobError> {
        let (draft, output) = (self.draft(), &self.spec.output);
        let mut writers = BTreeMap::new();
        for (attempt, names) in winners {
            for name in names {
                if let Some(other) = writers.insert(name, *attempt) {
                    return Err(JobError::Clash(name.clone(), other.task, attempt.task));
                }
            }
        }
        let mut moves: Vec<_> = writers
            .iter()
            .map(|(name, &attempt)| {
                (staged(&self.prefix(attempt), name), format!("{draft}/{name}"))
            })
            .collect();
        self.skip_what_was_moved(&mut moves)?;
        let folders: BTreeSet<_> =
            writers.keys().filter_map(|name| name.rsplit_once('/')).map(|it| it.0).collect();
        folders
            .iter()
            .try_for_each(|folder| self.storage.mkdirs(&format!("{draft}/{folder}"), false))?;
        self.storage.rename_all(&moves)?;
        self.storage.create(&format!("{draft}/{SUCCESS}"))?.close()?;
        if self.spec.overwrite && self.storage.stat(output)?.is_some() {
            return Ok(self.storage.supersede(output, &draft)?);
        }
        self.storage.rename_all(&[(draft, output.clone())]).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => JobError::OutputExists(output.clone()),
            _ => error.into(),
        })
    }

    /// Keeps what an earlier commit has moved for the same winners, and deletes the rest of the draft.
    fn skip_what_was_moved(&self, moves: &mut Vec<(String, String)>) -> io::Result<()> {
        let mut strays = self.files_below(&self.draft())?;
        if strays.is_empty() {
            return Ok(());
        }
        let (unmoved, replaced) = (self.files_below(&self.folder())?, self.mark("replaced"));
        let count = moves.len();
        moves.retain(|(from, to)| unmoved.contains(from) || !strays.remove(to));
        // A file's name says whose it is only as long as none has taken another's place.
        if moves.len() < count && self.storage.stat(&replaced)?.is_some() {
            return Err(io::Error::other(
                "failovers have cut the commit short twice; run it again",
            ));
        } else if moves.iter().any(|(_, to)| strays.contains(to)) {
            self.storage.mkdirs(&replaced, true)?;
        }
        strays.iter().try_for_each(|stray| self.storage.delete_tree(stray))
    }

    fn files_below(&self, folder: &str) -> io::Result<BTreeSet<String>> {
        let mut paths = BTreeSet::new();
        for entry in self.storage.list(folder)? {
            paths.extend(if entry.is_folder {
                self.files_below(&entry.path)?
            } else {
                [entry.path].into()
            });
        }
        Ok(paths)
    }

    pub fn clean_up(&self) -> io::Result<()> {
        self.storage.delete_tree(&self.folder())
    }
}
