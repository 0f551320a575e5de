//! Working on one file from several processes in turn, as gateways do for a client that is elsewhere.
//!
//! For writing, the file is opened under a lease id that they all know. Each then [resumes](Client::resume) it,
//! which shuts out whoever wrote before.

use std::ops::Range;

use minihdfs_proto::namenode::{
    Edit, FileRef, FileVersion, InspectLease, Lease, Opened, PlacementHints, Recover, RenewLeases,
};
use minihdfs_proto::{ClientId, DfsPath, Error, FileId, LeaseId, Result};

use crate::{Client, CreateOptions, FileReader, FileStatus, FileWriter};

/// For messages about a file whose path is not known.
fn path_by_id(file: FileId) -> Result<DfsPath> {
    format!("/.reserved/.inodes/{}", file.0).parse()
}

impl Client {
    /// The same connection, for one change. All clients with the same `call` count as trying that
    /// change again, so it is applied once.
    pub fn as_call(&self, call: Option<ClientId>) -> Self {
        let mut client = self.clone();
        client.call = call;
        client
    }

    /// Opens a file that was located before, [focused](FileReader::focus) on `range`.
    pub async fn reopen(&self, version: FileVersion, range: Range<u64>) -> Result<FileReader> {
        let (path, file) = (path_by_id(version.file)?, FileRef::Seen(version));
        let mut reader = FileReader::open(self.clone(), path, file, range.clone()).await?;
        reader.focus(range);
        Ok(reader)
    }

    /// Creates a file, and leaves it open under `lease`.
    pub async fn create_under(
        &self,
        path: impl AsRef<str>,
        options: CreateOptions,
        lease: LeaseId,
    ) -> Result<FileStatus> {
        let (path, hints) = (self.resolve(path)?, PlacementHints::default());
        Ok(self
            .open_for_writing(Edit::Create { path, options, hints, lease: Some(lease) })
            .await?
            .status)
    }

    /// Opens a file for appending under `lease`.
    pub async fn append_under(&self, path: impl AsRef<str>, lease: LeaseId) -> Result<FileStatus> {
        let edit = Edit::Append { path: self.resolve(path)?, lease: Some(lease) };
        Ok(self.open_for_writing(edit).await?.status)
    }

    /// A writer whose [`position`](FileWriter::position) is past all that earlier ones have flushed.
    /// If it is dropped or [paused](FileWriter::pause), the file stays open.
    pub async fn resume(&self, lease: Lease) -> Result<FileWriter> {
        let opened = self.open_for_writing(Edit::Resume(lease)).await?;
        let position = match opened.has_open_block {
            true => {
                self.namenodes().call(&Recover { lease: opened.lease, acknowledged: None }).await?
            }
            false => opened.position,
        };
        Ok(FileWriter::start(
            self.clone(),
            path_by_id(lease.file)?,
            Opened { position, block: None, ..opened },
        ))
    }

    /// Fails if the file could not be resumed, or has no room to grow.
    pub async fn inspect(&self, lease: Lease) -> Result<Opened> {
        self.namenodes().call(&InspectLease(lease)).await
    }

    /// The lease as it is now, and where the next writer will go on.
    pub async fn end_of(&self, lease: Lease) -> Result<(Lease, u64)> {
        let Opened { lease, position, has_open_block, .. } = self.inspect(lease).await?;
        Ok((lease, if has_open_block { self.resume(lease).await?.position() } else { position }))
    }

    /// Closes a file with all that its writers have flushed.
    pub async fn complete(&self, lease: Lease) -> Result<()> {
        match self
            .edit(Edit::Complete { lease: lease.any_turn(), written: 0, modified: None })
            .await
        {
            Err(Error::LeaseLost) => self.as_call(None).resume(lease).await?.close().await,
            completed => completed,
        }
    }

    /// Keeps all files that are open under `lease` from being closed for their writer's silence.
    pub async fn renew(&self, lease: LeaseId) -> Result<()> {
        self.namenodes().call(&RenewLeases(lease)).await
    }

    /// Takes a file from its writer at once, if it has one. It closes a moment later.
    pub async fn take_over(&self, path: impl AsRef<str>) -> Result<()> {
        self.edit(Edit::TakeOver { path: self.resolve(path)? }).await
    }
}
