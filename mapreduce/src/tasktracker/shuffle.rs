//! Serving map outputs to the reducers of their job.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use minihdfs_proto::chunk::read_at;
use minihdfs_proto::rpc::{Router, Sender};
use minihdfs_proto::security::Identity;
use minihdfs_proto::{Error, Result};
use rustix::fs::{Mode, OFlags};
use tokio::task::spawn_blocking;

use super::{TaskTracker, require_task_of};
use crate::engine::Spill;
use crate::protocol::{AttemptId, FetchOutputs};

const STEP: u64 = 1 << 20;

impl TaskTracker {
    pub fn add_routes(self: &Arc<Self>, router: &mut Router) {
        router.streaming(self, |tracker, caller, call: FetchOutputs, stream| {
            tracker.serve(caller, call, &mut stream.sender).boxed()
        });
    }

    async fn serve(
        &self,
        caller: Identity,
        FetchOutputs { maps, partition }: FetchOutputs,
        reducer: &mut Sender,
    ) -> Result<()> {
        for map in maps {
            require_task_of(&caller, map.job)?;
            let lost = |cause: io::Error| {
                Error::Invalid(format!("{} has no output of {map}: {cause}", self.site.name))
            };
            let job = self
                .jobs
                .lock()
                .get(&map.job)
                .cloned()
                .ok_or(lost(io::ErrorKind::NotFound.into()))?;
            let (scratch, reducers) = (job.scratch(), job.launch.spec.reducers);
            let opened = spawn_blocking(move || {
                let (file, range) = open_output(&scratch, map, reducers)?.extent(partition)?;
                let first =
                    read_at(&file, range.start, STEP.min(range.end - range.start) as usize)?;
                Ok((file, range, first))
            });
            let (file, range, first) =
                opened.await.map_err(io::Error::from).flatten().map_err(lost)?;
            reducer.reply(Ok(range.end - range.start)).await?;
            reducer.send_bytes_patiently(first.into()).await?;
            for start in range.clone().step_by(STEP as usize).skip(1) {
                let (file, length) = (file.clone(), STEP.min(range.end - start) as usize);
                // Only raw bytes may follow now. The reducer sees the stream cut short.
                let Ok(Ok(bytes)) = spawn_blocking(move || read_at(&file, start, length)).await
                else {
                    return Ok(());
                };
                reducer.send_bytes_patiently(bytes.into()).await?;
            }
        }
        Ok(())
    }
}

/// The folders are the task's to write, so a link that it left there must not be followed.
pub(crate) fn open_output(scratch: &[PathBuf], map: AttemptId, reducers: u32) -> io::Result<Spill> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut found = scratch.iter().filter_map(|folder| {
        rustix::fs::open(folder.join(map.to_string()), flags, Mode::empty()).ok()
    });
    Spill::new(File::from(found.next().ok_or(io::ErrorKind::NotFound)?), reducers)
}
