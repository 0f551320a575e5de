//! Keeping the runs that a reducer fetches within its memory budget.

use std::io::Write;
use std::sync::Arc;

use minihdfs_proto::sys::huge_vec;
use parking_lot::Mutex;

use super::merge::{Merge, merge_to_spill};
use super::run::Run;
use super::spill::SpillFile;
use crate::{Result, Task};

/// Merges runs with the job's combiner.
type Merger = fn(Vec<Run>, &Task) -> Result<SpillFile>;

/// Several threads may add to it at once.
pub struct Gatherer<'a> {
    task: &'a Task,
    merger: Merger,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    in_memory: Vec<(u32, Run)>,
    /// Of those runs, and of the ones that are being fetched into memory.
    memory_bytes: usize,
    /// By generation: how many merges on disk they have been through.
    on_disk: Vec<Vec<Run>>,
}

impl<'a> Gatherer<'a> {
    pub(super) fn new<J: crate::Job>(task: &'a Task) -> Self {
        let merger: Merger =
            |mut runs, task| merge_to_spill(1, |_| Ok(std::mem::take(&mut runs)), J::COMBINE, task);
        Self { task, merger, held: Mutex::default() }
    }

    pub fn task(&self) -> &'a Task {
        self.task
    }

    /// Takes the output of `map`, which has `size` bytes. `read` appends as many as it is asked for.
    ///
    /// The inner error is the source's fault: `read` failed, or gave damaged bytes.
    pub fn fetch(
        &self,
        map: u32,
        size: u64,
        mut read: impl FnMut(&mut Vec<u8>, usize) -> Result<()>,
    ) -> Result<Result<()>> {
        const STEP: u64 = 1 << 20;
        let is_in_memory = self.reserve(size)?;
        let mut file = if is_in_memory {
            None
        } else {
            Some(tempfile::tempfile_in(self.task.any_scratch()?)?)
        };
        let mut bytes = huge_vec(if is_in_memory { size } else { STEP } as usize);
        let mut fetched = Ok(());
        for start in (0..size).step_by(STEP as usize) {
            self.task.keep_alive();
            fetched = read(&mut bytes, STEP.min(size - start) as usize);
            if fetched.is_err() {
                break;
            } else if let Some(file) = &mut file {
                file.write_all(&bytes)?;
                bytes.clear();
            }
        }
        let run = file
            .map_or_else(|| Run::Memory(bytes.into()), |file| Run::File(Arc::new(file), 0..size));
        let fetched = fetched.and_then(|()| run.clone().check());
        self.task.tally("REDUCE_SHUFFLE_BYTES", if fetched.is_ok() { size } else { 0 });
        match (&fetched, is_in_memory) {
            (Ok(()), true) => self.held.lock().in_memory.push((map, run)),
            (Ok(()), false) => self.keep_on_disk(&mut self.held.lock(), run)?,
            (Err(_), true) => self.held.lock().memory_bytes -= size as usize,
            (Err(_), false) => {}
        }
        Ok(fetched)
    }

    /// Takes a run that is on this machine's disk already.
    pub fn add_file(&self, run: Run) -> Result<()> {
        self.task.tally("REDUCE_SHUFFLE_BYTES", run.size());
        self.keep_on_disk(&mut self.held.lock(), run)
    }

    /// Sets memory aside for a run, unless the run should go straight to disk.
    fn reserve(&self, size: u64) -> Result<bool> {
        let tuning = &self.task.tuning;
        if size > tuning.segment_bytes as u64 {
            return Ok(false);
        }
        let mut held = self.held.lock();
        let are_too_many =
            tuning.merge_threshold > 0 && held.in_memory.len() >= tuning.merge_threshold;
        if (held.memory_bytes + size as usize > tuning.shuffle_merge_bytes || are_too_many)
            && !held.in_memory.is_empty()
        {
            let runs: Vec<_> = held.in_memory.drain(..).map(|(_, run)| run).collect();
            held.memory_bytes -= runs.iter().map(Run::size).sum::<u64>() as usize;
            let merged = self.merge(runs)?;
            self.keep_on_disk(&mut held, merged)?;
        }
        let fits = held.memory_bytes + size as usize <= tuning.shuffle_bytes;
        held.memory_bytes += if fits { size as usize } else { 0 };
        Ok(fits)
    }

    /// Merges runs of one generation when there are enough, so that few files are open and each byte
    /// is rewritten only a logarithmic number of times.
    fn keep_on_disk(&self, held: &mut Held, mut run: Run) -> Result<()> {
        for generation in 0.. {
            held.on_disk.resize_with(held.on_disk.len().max(generation + 1), Vec::new);
            let peers = &mut held.on_disk[generation];
            if peers.len() < self.task.tuning.merge_factor {
                peers.push(run);
                break;
            }
            run = self.merge(std::mem::replace(peers, vec![run]))?;
        }
        Ok(())
    }

    fn merge(&self, runs: Vec<Run>) -> Result<Run> {
        // The open file outlives its name.
        Ok((self.merger)(runs, self.task)?.open(1)?.run(0)?)
    }

    /// The last merge, which is streamed into `reduce`.
    pub(super) fn finish(self) -> Result<Merge> {
        let Held { mut in_memory, on_disk, .. } = self.held.into_inner();
        // The order of arrival varies; that of the maps does not.
        in_memory.sort_by_key(|(map, _)| *map);
        Merge::new(
            on_disk
                .into_iter()
                .flatten()
                .chain(in_memory.into_iter().map(|(_, run)| run))
                .collect(),
        )
    }
}
