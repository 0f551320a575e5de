use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{BlockId, DfsPath, Name};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Errors cross the wire as data. The message guides a person; [`Error::remedy`] guides a retry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    #[error("`{0}': No such file or directory")]
    NotFound(DfsPath),
    #[error("`{0}': File exists")]
    Exists(DfsPath),
    #[error("`{0}': Is not a directory")]
    NotAFolder(DfsPath),
    #[error("`{0}': Is a directory")]
    IsAFolder(DfsPath),
    #[error("`{0}': Directory is not empty")]
    NotEmpty(DfsPath),
    #[error("Permission denied: {0}")]
    Denied(String),
    #[error("{0}")]
    Invalid(String),
    #[error("`{folder}': the quota of {limit} would be exceeded; delete files or ask for more")]
    QuotaExceeded { folder: DfsPath, limit: String },
    #[error(
        "`{path}' is being written by {holder}; try again once it is closed, or its writer has been gone for some seconds"
    )]
    LeaseHeld { path: DfsPath, holder: Name },
    #[error("the file was deleted, replaced or taken over while it was being written")]
    LeaseLost,
    #[error("the file was deleted, replaced or truncated while it was being read")]
    FileChanged,
    #[error("`{path}' cannot be read at byte {offset}: {cause}; `hdfs fsck` lists such files")]
    Unreadable { path: DfsPath, offset: u64, cause: String },
    #[error("{0}")]
    NotReady(String),
    #[error("there is no job {0}; see `hdfs job list`")]
    NoJob(String),
    #[error("this NameNode is not the leader")]
    NotLeader,
    #[error("{0}")]
    Leaderless(String),
    #[error("the node is not registered")]
    Unregistered,
    #[error("{peer} is unreachable: {cause}")]
    Unreachable { peer: String, cause: String },
    #[error("no secure connection with {peer}: {cause}")]
    Untrusted { peer: String, cause: String },
    #[error("{0}; start one with `hdfs cluster start`, or set HDFS_HOME to another cluster's home")]
    NoCluster(String),
    #[error("malformed message: {0}")]
    Malformed(String),
    #[error("the token does not allow this on {0}, or has expired")]
    BadToken(BlockId),
    #[error("no replica of {0} is here")]
    NoReplica(BlockId),
    #[error("{block} fails its checksum at byte {offset}")]
    Damaged { block: BlockId, offset: u64 },
    #[error("{0} takes no more writes")]
    Fenced(BlockId),
    #[error("{node}: {cause}")]
    Pipeline { node: Name, cause: String },
    #[error("{path}: {cause}")]
    Disk { path: String, cause: String },
}

/// What the caller should do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The same call may succeed in a moment.
    Retry,
    /// Repeating the call would change nothing.
    GiveUp,
}

impl Error {
    pub fn remedy(&self) -> Remedy {
        match self {
            Self::NotReady(_)
            | Self::NotLeader
            | Self::Leaderless(_)
            | Self::Unreachable { .. } => Remedy::Retry,
            _ => Remedy::GiveUp,
        }
    }

    /// Puts a pipeline's failure down to `node`, unless a later node has been named already.
    pub fn blaming(self, node: &Name) -> Self {
        match self {
            Self::Pipeline { .. } => self,
            _ => Self::Pipeline { node: node.clone(), cause: self.to_string() },
        }
    }

    /// For `map_err`: names the local file that an I/O error is about.
    pub fn disk(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Disk { path: path.display().to_string(), cause: cause.to_string() }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::NotFound(_) => io::ErrorKind::NotFound,
            Error::Exists(_) => io::ErrorKind::AlreadyExists,
            Error::Denied(_) => io::ErrorKind::PermissionDenied,
            Error::QuotaExceeded { .. } => io::ErrorKind::QuotaExceeded,
            Error::Invalid(_) => io::ErrorKind::InvalidInput,
            _ => io::ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}
