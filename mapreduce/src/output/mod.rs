//! What a task writes for the job's output.

mod part;
mod sequence;
mod text;

use std::collections::BTreeMap;

use anyhow::ensure;
use minihdfs_client::Properties;
pub use part::{Part, PartFile};
pub use sequence::SequenceOutput;
pub use text::{RawOutput, TextOutput};

use crate::properties::LAZY_OUTPUT;
use crate::protocol::AttemptId;
use crate::{Field, Job, Result, Task};

const MAIN: &str = "part";
const MAX_NAMED_OUTPUTS: usize = 100;

/// Writes records into one part of the output.
///
/// The engine commits the files that are made through [`Part`]. A format that writes elsewhere, such
/// as to a database, can take part in the commit through the steps below. Each may be repeated.
pub trait OutputFormat: Sized {
    /// Whether the steps are run. That costs a job two more tasks.
    const HAS_STEPS: bool = false;

    /// Refuses bad settings when the job is submitted.
    fn check(_properties: &Properties) -> Result<()> {
        Ok(())
    }

    /// Starts one file of one task.
    fn create(part: Part) -> Result<Self>;

    /// Adds a record.
    fn write<K: Field, V: Field>(&mut self, key: K, value: V) -> Result<()>;

    /// Ends the file. It is not called after an error.
    fn close(self, task: &Task) -> Result<()>;

    /// Runs before any map.
    fn set_up_job(_task: &Task) -> Result<()> {
        Ok(())
    }

    /// Runs at the start of each attempt.
    fn set_up_task(_task: &Task) -> Result<()> {
        Ok(())
    }

    /// Runs in an attempt that has failed, unless its process is gone.
    fn abort_task(_task: &Task) -> Result<()> {
        Ok(())
    }

    /// Runs when all tasks are done, for the one attempt of each that counts. If it is repeated, it
    /// is for the same attempts.
    fn commit_task(_task: &Task, _winner: AttemptId) -> Result<()> {
        Ok(())
    }

    /// Runs after those, and before the output folder appears.
    fn commit_job(_task: &Task) -> Result<()> {
        Ok(())
    }

    /// Runs instead, or if that fails, when the job has failed or been killed.
    fn abort_job(_task: &Task) -> Result<()> {
        Ok(())
    }
}

/// Where a reducer, or a map of a job without reducers, writes.
pub struct Output<'t, J: Job> {
    task: &'t Task,
    main: Option<J::Output>,
    named: BTreeMap<String, J::Output>,
    records: u64,
}

impl<'t, J: Job> Output<'t, J> {
    pub(crate) fn new(task: &'t Task) -> Self {
        Self { task, main: None, named: BTreeMap::new(), records: 0 }
    }

    /// Makes the task's part file even if no record comes, unless the job asks for lazy output.
    pub(crate) fn start(&mut self) -> Result<()> {
        if self.task.properties().flag(LAZY_OUTPUT)? == Some(true) {
            Ok(())
        } else {
            self.create_main().map(drop)
        }
    }

    #[inline(never)]
    fn create_main(&mut self) -> Result<&mut J::Output> {
        Ok(self.main.insert(J::Output::create(Part::new(self.task, MAIN))?))
    }

    /// The attempt that is running: its counters, properties and files.
    pub fn task(&self) -> &'t Task {
        self.task
    }

    /// Writes a record into the task's part file.
    #[inline]
    pub fn write(&mut self, key: impl Field, value: impl Field) -> Result<()> {
        self.records += 1;
        match &mut self.main {
            Some(main) => main.write(key, value),
            None => self.create_main()?.write(key, value),
        }
    }

    /// A further file of this task's, such as `errors-r-00000` for `errors`. It is made when first asked for.
    pub fn named(&mut self, name: &str) -> Result<&mut J::Output> {
        if !self.named.contains_key(name) {
            let is_plain =
                (1..=100).contains(&name.len()) && !name.contains(['/', '\0']) && name != MAIN;
            ensure!(
                is_plain,
                "{name:?} cannot name an output: use up to 100 bytes with no slash, and not `{MAIN}`"
            );
            ensure!(
                self.named.len() < MAX_NAMED_OUTPUTS,
                "a task can have {MAX_NAMED_OUTPUTS} named outputs"
            );
            self.named.insert(name.to_owned(), J::Output::create(Part::new(self.task, name))?);
        }
        Ok(self.named.get_mut(name).expect("it was just inserted"))
    }

    /// Returns how many records the part file holds.
    pub(crate) fn close(self) -> Result<u64> {
        self.main
            .into_iter()
            .chain(self.named.into_values())
            .try_for_each(|output| output.close(self.task))?;
        Ok(self.records)
    }
}
