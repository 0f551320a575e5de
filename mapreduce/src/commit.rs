//! Making a job's output appear whole, or not at all.
//!
//! Attempts write into a private folder beside the output, each under names of its own. When all tasks
//! are done, the files of the attempts that count move into a folder there, which one rename then
//! makes the output. What other attempts wrote is deleted with the rest.

use std::io;

use crate::JobError;
use crate::protocol::{AttemptId, JobSpec};
use crate::storage::Storage;

pub struct Staging<'a> {
    storage: &'a dyn Storage,
    spec: &'a JobSpec,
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

    /// The start of the path of each file that `attempt` writes.
    pub fn prefix(&self, run: u32, attempt: AttemptId) -> String {
        format!("{}/{run:08x}-{}_{}-", self.folder(), attempt.task, attempt.number)
    }

    /// Returns the identity that the output will have.
    pub fn set_up(&self) -> io::Result<u64> {
        self.storage.mkdirs(&self.folder(), true)?;
        self.storage.mkdirs(&self.draft(), false)?;
        Ok(self.storage.stat(&self.draft())?.ok_or(io::ErrorKind::NotFound)?.identity)
    }

    /// Whether a commit got as far as the last rename.
    pub fn is_committed(&self, identity: u64) -> io::Result<bool> {
        Ok(self.storage.stat(&self.spec.output)?.is_some_and(|output| output.identity == identity))
    }

    pub fn commit(&self, run: u32, winners: &[(AttemptId, Vec<String>)]) -> Result<(), JobError> {
        let (draft, output) = (self.draft(), &self.spec.output);
        let files = winners
            .iter()
            .flat_map(|(attempt, names)| names.iter().map(move |name| (*attempt, name)));
        let moves: Vec<_> = files
            .map(|(attempt, name)| (self.prefix(run, attempt) + name, format!("{draft}/{name}")))
            .collect();
        self.storage.rename_all(&moves)?;
        self.storage.create(&format!("{draft}/_SUCCESS"))?.close()?;
        if self.spec.overwrite && self.storage.stat(output)?.is_some() {
            return Ok(self.storage.supersede(output, &draft)?);
        }
        self.storage.rename_all(&[(draft, output.clone())]).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => JobError::OutputExists(output.clone()),
            _ => error.into(),
        })
    }

    pub fn clean_up(&self) -> io::Result<()> {
        self.storage.delete_tree(&self.folder())
    }
}
