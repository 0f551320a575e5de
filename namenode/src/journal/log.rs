//! Raft's log storage: the newest entries in memory, and one thread that commits them in groups.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, mpsc};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::groups::Groups;
use super::{LogEntry, LogId, Types, Vote};

/// How many entries that are already on disk stay in memory as well.
const CACHED_ENTRIES: usize = 2048;
/// The most entries that Raft is handed at once when it asks for as many as is convenient.
const READ_STEP: u64 = 1024;

#[derive(Clone)]
pub struct Log {
    groups: Groups,
    recent: Arc<Mutex<Recent>>,
    writer: mpsc::Sender<Write>,
}

struct Recent {
    /// Consecutive, up to the last entry. All that are not yet on disk are here.
    entries: VecDeque<LogEntry>,
    purged: Option<LogId>,
}

type Step = dyn FnOnce(&Groups) -> io::Result<()> + Send;

enum Write {
    Append(Vec<LogEntry>, IOFlushed<Types>),
    Other(Box<Step>, oneshot::Sender<io::Result<()>>),
}

impl Log {
    pub fn new(groups: Groups) -> io::Result<Self> {
        let recent =
            Arc::new(Mutex::new(Recent { entries: VecDeque::new(), purged: groups.purged()? }));
        let (writer, writes) = mpsc::channel();
        let log = Self { groups: groups.clone(), recent: recent.clone(), writer };
        std::thread::Builder::new()
            .name("journal".to_owned())
            .spawn(move || write_all(&groups, &recent, &writes))?;
        Ok(log)
    }

    /// Runs `step` on the writer's thread, after all earlier writes.
    async fn write(
        &self,
        step: impl FnOnce(&Groups) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let (done, result) = oneshot::channel();
        self.writer.send(Write::Other(Box::new(step), done)).map_err(stopped)?;
        result.await.map_err(stopped)?
    }
}

fn stopped<E>(_: E) -> io::Error {
    io::Error::other("the journal's writer has stopped")
}

fn write_all(groups: &Groups, recent: &Mutex<Recent>, writes: &mpsc::Receiver<Write>) {
    let mut may_sweep = false;
    while let Ok(first) = writes.recv() {
        let mut pending = std::iter::once(first).chain(writes.try_iter()).collect::<VecDeque<_>>();
        while let Some(write) = pending.pop_front() {
            match write {
                Write::Other(step, done) => {
                    let _ = done.send(step(groups));
                    may_sweep = true;
                }
                Write::Append(mut entries, callback) => {
                    let mut callbacks = vec![callback];
                    while let Some(Write::Append(more, callback)) =
                        pending.pop_front_if(|next| matches!(next, Write::Append(..)))
                    {
                        entries.extend(more);
                        callbacks.push(callback);
                    }
                    if !commit(groups, recent, &entries, callbacks) {
                        // Writing on would leave a hole in the log.
                        return;
                    }
                }
            }
        }
        // If this fails, so will the next append, and that is reported.
        may_sweep = may_sweep && groups.sweep().unwrap_or(false);
    }
}

fn commit(
    groups: &Groups,
    recent: &Mutex<Recent>,
    entries: &[LogEntry],
    callbacks: Vec<IOFlushed<Types>>,
) -> bool {
    let result = groups.append(entries);
    if let (Ok(()), Some(last)) = (&result, entries.last()) {
        let cached = &mut recent.lock().entries;
        while cached.len() > CACHED_ENTRIES && cached[0].log_id.index <= last.log_id.index {
            cached.pop_front();
        }
    }
    for callback in callbacks {
        callback.io_completed(
            result
                .as_ref()
                .copied()
                .map_err(|error| io::Error::new(error.kind(), error.to_string())),
        );
    }
    result.is_ok()
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<LogEntry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let (start, end) = half_open(&range);
        let (on_disk, in_memory) = {
            let recent = self.recent.lock();
            let start = start.max(recent.purged.map_or(0, |purged| purged.index + 1));
            let first_cached = recent.entries.front().map_or(u64::MAX, |entry| entry.log_id.index);
            let cached = recent.entries.iter().skip(start.saturating_sub(first_cached) as usize);
            let wanted = cached.take_while(|entry| entry.log_id.index < end);
            (start..end.min(first_cached), wanted.cloned().collect::<Vec<_>>())
        };
        let mut entries = self.groups.read(on_disk)?;
        entries.extend(in_memory);
        Ok(entries)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<LogEntry>> {
        self.try_get_log_entries(start..end.min(start + READ_STEP)).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        self.groups.vote()
    }
}

fn half_open(range: &impl RangeBounds<u64>) -> (u64, u64) {
    let start = match range.start_bound() {
        Bound::Included(&index) => index,
        Bound::Excluded(&index) => index.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&index) => index.saturating_add(1),
        Bound::Excluded(&index) => index,
        Bound::Unbounded => u64::MAX,
    };
    (start, end)
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let recent = self.recent.lock();
        let last = match recent.entries.back() {
            Some(entry) => Some(entry.log_id),
            None => self.groups.last()?,
        };
        let last_log_id = last.into_iter().chain(recent.purged).max_by_key(|id| id.index);
        Ok(LogState { last_purged_log_id: recent.purged, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, &vote: &Vote) -> io::Result<()> {
        self.write(move |groups| groups.save_vote(&vote)).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = LogEntry> + Send,
    {
        let entries: Vec<_> = entries.into_iter().collect();
        self.recent.lock().entries.extend(entries.iter().cloned());
        self.writer.send(Write::Append(entries, callback)).map_err(stopped)
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let first_removed = last.map_or(0, |last| last.index + 1);
        self.write(move |groups| groups.truncate(first_removed)).await?;
        self.recent.lock().entries.retain(|entry| entry.log_id.index < first_removed);
        Ok(())
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        // Not waited for: Raft would stand still meanwhile, and on a busy disk be taken for dead.
        let step = Box::new(move |groups: &Groups| groups.mark_purged(&last));
        self.writer.send(Write::Other(step, oneshot::channel().0)).map_err(stopped)?;
        let mut recent = self.recent.lock();
        recent.purged = Some(last);
        recent.entries.retain(|entry| entry.log_id.index > last.index);
        Ok(())
    }
}
