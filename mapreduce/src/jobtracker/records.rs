//! The JobTracker's own files, which no user can read or write: one for each running job, to take it
//! up in a later term, and one for each finished job.

use minihdfs_client::{Client, CreateOptions, Error, FileStatus, Result};
use minihdfs_proto::security::Identity;
use minihdfs_proto::{Timestamp, codec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

use crate::protocol::{JobDetails, JobId, Submit};

pub(crate) const SYSTEM_FOLDER: &str = "/system";
const FORMAT: &[u8] = b"minihdfs job 1\n";

pub trait Record: Serialize + DeserializeOwned {
    const FOLDER: &str;
}

#[derive(Serialize, Deserialize)]
pub struct Running {
    pub submitter: Identity,
    pub submitted: Timestamp,
    /// The term of the JobTracker that took it.
    pub term: u64,
    pub submit: Submit,
    /// By this the output shows whether it is this job's.
    pub output_identity: u64,
}

impl Record for Running {
    const FOLDER: &str = "running";
}

impl Record for JobDetails {
    const FOLDER: &str = "finished";
}

pub struct Records(pub Client);

fn path<R: Record>(job: JobId) -> String {
    format!("{SYSTEM_FOLDER}/jobs/{}/{job}", R::FOLDER)
}

impl Records {
    pub async fn save<R: Record>(&self, job: JobId, record: &R) -> Result<()> {
        let options = CreateOptions { mode: 0o600, overwrite: true, ..self.0.create_options() };
        let mut file = match self.0.create_with(path::<R>(job), options).await {
            Err(Error::NotFound(_)) => {
                self.0.mkdir_with(format!("{SYSTEM_FOLDER}/jobs"), 0o700, true).await?;
                self.0
                    .create_with(path::<R>(job), CreateOptions { parents: true, ..options })
                    .await?
            }
            created => created?,
        };
        file.write_bytes([FORMAT, &codec::encode(record)].concat().into()).await?;
        file.close().await
    }

    pub async fn load<R: Record>(&self, job: JobId) -> Result<R> {
        let (path, mut bytes) = (path::<R>(job), Vec::new());
        self.0
            .open(&path)
            .await?
            .read_to_end(&mut bytes)
            .await
            .map_err(|error| Error::NotReady(error.to_string()))?;
        let body = bytes
            .strip_prefix(FORMAT)
            .ok_or_else(|| Error::Invalid(format!("`{path}' needs a newer hdfs")))?;
        codec::decode(body)
    }

    pub async fn has<R: Record>(&self, job: JobId) -> Result<bool> {
        Ok(self.0.try_stat(path::<R>(job)).await?.is_some())
    }

    pub async fn delete<R: Record>(&self, job: JobId) -> Result<()> {
        match self.0.delete(path::<R>(job)).await {
            Err(Error::NotFound(_)) => Ok(()),
            deleted => deleted,
        }
    }

    /// Oldest first.
    pub async fn list<R: Record>(&self) -> Result<Vec<(JobId, FileStatus)>> {
        let files = match self.0.list(format!("{SYSTEM_FOLDER}/jobs/{}", R::FOLDER)).await {
            Err(Error::NotFound(_)) => Vec::new(),
            listed => listed?,
        };
        let mut jobs: Vec<(JobId, _)> =
            files.into_iter().filter_map(|file| Some((file.name.parse().ok()?, file))).collect();
        jobs.sort_by_key(|(job, _)| *job);
        Ok(jobs)
    }
}
