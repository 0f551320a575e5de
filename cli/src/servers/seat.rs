//! What both kinds of server have: a locked folder, credentials that are kept fresh, and an end.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use minihdfs_proto::durable::FolderLock;
use minihdfs_proto::namenode::RenewCredentials;
use minihdfs_proto::rpc::{Endpoint, NameNodes};
use minihdfs_proto::security::{Credentials, Role};
use rustix::fs::FlockOperation;
use rustix::process::{Flock, FlockType, Pid, Resource};
use tokio::signal::unix::{SignalKind, signal};

const LOCK_FILE: &str = "running";
const RENEWAL_CHECK: Duration = Duration::from_secs(3600);

pub struct Seat {
    pub folder: PathBuf,
    credentials: Mutex<Credentials>,
    _locks: (FolderLock, File),
}

impl Seat {
    pub fn take(folder: &Path, role: Role) -> Result<Arc<Self>> {
        let mut descriptors = rustix::process::getrlimit(Resource::Nofile);
        descriptors.current = descriptors.maximum;
        // With the usual 1,024 a node still works, for fewer clients.
        let _ = rustix::process::setrlimit(Resource::Nofile, descriptors);

        let makers = if role == Role::NameNode { "--create or --join" } else { "--join" };
        let wrong_folder =
            || format!("{} is not a {role:?}'s folder, such as {makers} makes", folder.display());
        let credentials = Credentials::load(folder).with_context(wrong_folder)?;
        ensure!(credentials.identity().role == role, wrong_folder());
        let folder_lock = FolderLock::acquire(folder)?;
        let file =
            File::create(folder.join(LOCK_FILE)).with_context(|| folder.display().to_string())?;
        rustix::fs::fcntl_lock(&file, FlockOperation::LockExclusive)?;
        let (folder, credentials) = (folder.to_owned(), credentials.into());
        Ok(Arc::new(Self { folder, credentials, _locks: (folder_lock, file) }))
    }

    pub fn credentials(&self) -> Credentials {
        self.credentials.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn renew(&self, credentials: Credentials) -> minihdfs_proto::Result<()> {
        credentials.save(&self.folder)?;
        *self.credentials.lock().unwrap_or_else(PoisonError::into_inner) = credentials;
        Ok(())
    }

    /// Runs until the server fails, is told to stop, or has its folder deleted. After SIGTERM it goes
    /// on until `drain` is done, or another signal comes.
    pub async fn serve(
        &self,
        namenodes: &NameNodes,
        endpoints: &[Endpoint],
        server: impl Future<Output = minihdfs_proto::Error>,
        drain: impl Future<Output = ()>,
    ) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let drained = async {
            terminate.recv().await;
            tracing::info!("stopping");
            tokio::select! {
                () = drain => {}
                _ = terminate.recv() => {}
            }
        };
        let endpoints: Vec<_> = endpoints.iter().chain([namenodes.endpoint()]).collect();
        let ended = tokio::select! {
            error = server => Err(anyhow!(error)),
            never = self.keep_credentials_fresh(namenodes, &endpoints) => never,
            deleted = self.watch_folder() => deleted,
            () = drained => Ok(()),
            _ = interrupt.recv() => Ok(()),
        };
        if let Err(error) = &ended {
            tracing::error!("{error:#}");
        }
        for endpoint in endpoints {
            endpoint.close().await;
        }
        ended
    }

    async fn watch_folder(&self) -> Result<()> {
        while self.folder.try_exists().unwrap_or(true) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        bail!("{} has been deleted", self.folder.display())
    }

    async fn keep_credentials_fresh(
        &self,
        namenodes: &NameNodes,
        endpoints: &[&Endpoint],
    ) -> Result<()> {
        let renew = async || {
            let renewed = namenodes.call(&RenewCredentials).await?;
            endpoints.iter().try_for_each(|endpoint| endpoint.set_credentials(&renewed))?;
            self.renew(renewed)
        };
        loop {
            if self.credentials().due_for_renewal()
                && let Err(error) = renew().await
            {
                tracing::warn!("cannot renew this node's credentials: {error}");
            }
            tokio::time::sleep(RENEWAL_CHECK).await;
        }
    }
}

/// The server that is running on `folder`, as the kernel knows it.
pub fn running_in(folder: &Path) -> Option<Pid> {
    let file = File::open(folder.join(LOCK_FILE)).ok()?;
    rustix::process::fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??.pid
}
