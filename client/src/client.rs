use std::sync::Arc;

use minihdfs_proto::group::Member;
use minihdfs_proto::namenode::{
    Attribute, BLOCK_SIZES, Change, CheckAccess, CreateOptions, Edit, FileRef, FileStatus, List,
    Locate, Opened, PlacementHints, REPLICATIONS, RenewCredentials, Stamp, Stat, Summarize,
    Summary,
};
use minihdfs_proto::rpc::{Acting, NameNodes};
use minihdfs_proto::security::{Credentials, Identity, UserToken};
use minihdfs_proto::{ClientId, DfsPath, Error, Name, Result};
use tokio::sync::Semaphore;

use crate::read::Shunned;
use crate::stamps::Stamps;
use crate::{FileReader, FileWriter, Home, Properties, properties};

/// Well below the number of outcomes that the NameNode keeps for a client.
const CHANGES_IN_FLIGHT: usize = 512;

/// What every cluster is called in the URIs and configuration of Hadoop's clients.
pub const NAME_SERVICE: &str = "minihdfs";

/// A connection to a cluster. Clones share it.
#[derive(Clone)]
pub struct Client {
    namenodes: NameNodes,
    user: Name,
    pub(crate) near: Option<Name>,
    /// Set if all its changes count as tries of one.
    pub(crate) call: Option<ClientId>,
    pub(crate) defaults: Defaults,
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    stamps: Stamps,
    changes: Semaphore,
    pub shunned: Shunned,
}

#[derive(Clone, Copy)]
pub(crate) struct Defaults {
    create: CreateOptions,
    folder_mode: u16,
    pub short_circuit: bool,
    pub trash_minutes: u64,
}

/// Where one block of a file is.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct BlockLocation {
    /// Where the block starts in the file.
    pub offset: u64,
    /// Its size in bytes.
    pub length: u64,
    /// The live DataNodes that hold it.
    pub hosts: Vec<Name>,
}

impl Properties {
    /// Refuses values of the file system's properties that it could not use.
    pub fn check(&self) -> Result<()> {
        Defaults::from(self).map(drop)
    }
}

impl Defaults {
    fn from(properties: &Properties) -> Result<Self> {
        let octal = |text: &str| u16::from_str_radix(text, 8).ok().filter(|&mask| mask <= 0o777);
        let umask =
            properties.get(properties::UMASK, "an octal mask such as 022", octal)?.unwrap_or(0o022);
        let replications = u64::from(*REPLICATIONS.start())..=u64::from(*REPLICATIONS.end());
        let usual = CreateOptions::default();
        let create = CreateOptions {
            block_size: properties
                .number(properties::BLOCK_SIZE, BLOCK_SIZES)?
                .unwrap_or(usual.block_size),
            replication: properties
                .number(properties::REPLICATION, replications)?
                .map_or(usual.replication, |n| n as u8),
            mode: 0o666 & !umask,
            ..usual
        };
        Ok(Self {
            create,
            folder_mode: 0o777 & !umask,
            short_circuit: properties.flag(properties::SHORT_CIRCUIT)?.unwrap_or(true),
            trash_minutes: properties
                .number(properties::TRASH_INTERVAL, 0..=u32::MAX.into())?
                .unwrap_or(24 * 60),
        })
    }
}

impl Client {
    /// Connects as the user of `home`, with its configured properties. Credentials that are past
    /// half their life are renewed.
    pub async fn connect(home: &Home) -> Result<Self> {
        // Without a cluster there are no credentials either, and that is not what to complain of.
        let properties = home.config().and_then(|it| it.namenodes().map(|_| it.properties()))?;
        let credentials = Credentials::load(home.folder())?;
        let client = Self::over(home.dial(&credentials)?, &credentials.identity().name)?
            .with_properties(&properties)?;
        if credentials.due_for_renewal()
            && let Err(error) = client.namenodes.call(&RenewCredentials).await?.save(home.folder())
        {
            tracing::warn!("cannot keep renewed credentials: {error}");
        }
        Ok(client)
    }

    /// Makes a client with default properties. It must be called inside a tokio runtime, and makes
    /// contact at its first call.
    pub fn new(namenodes: &[Member], credentials: &Credentials) -> Result<Self> {
        Self::over(NameNodes::new(namenodes, credentials)?, &credentials.identity().name)
    }

    /// Likewise, over a connection that has the credentials of `user`.
    pub fn over(namenodes: NameNodes, user: &str) -> Result<Self> {
        let shared = Shared {
            stamps: Stamps::new(),
            changes: Semaphore::new(CHANGES_IN_FLIGHT),
            shunned: Shunned::default(),
        };
        Ok(Self {
            namenodes,
            user: user.into(),
            near: None,
            call: None,
            defaults: Defaults::from(&Properties::default())?,
            shared: Arc::new(shared),
        })
    }

    /// The same connection, with the [file system's properties](properties::FILE_SYSTEM) as given.
    pub fn with_properties(&self, properties: &Properties) -> Result<Self> {
        Ok(Self { defaults: Defaults::from(properties)?, ..self.clone() })
    }

    /// The same connection, for a program on the DataNode `node`, which then comes first for reads
    /// and writes.
    pub fn near(&self, node: Name) -> Self {
        Self { near: Some(node), ..self.clone() }
    }

    /// The same connection, with another user's rights. Only a NameNode's credentials allow this.
    pub fn on_behalf_of(&self, identity: Identity) -> Self {
        Self {
            user: identity.name.clone(),
            namenodes: self.namenodes.acting(Acting::For(identity)),
            ..self.clone()
        }
    }

    /// The same connection, with the rights of a block token. Only a DataNode's credentials allow this.
    pub fn bearing(&self, token: UserToken) -> Self {
        Self { namenodes: self.namenodes.acting(Acting::Bearing(token)), ..self.clone() }
    }

    /// For calls that have no method here, such as an administrator's.
    pub fn namenodes(&self) -> &NameNodes {
        &self.namenodes
    }

    /// The user whose rights this client has.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The absolute form of a path, which may be relative, or a URI of this cluster.
    pub fn resolve(&self, path: impl AsRef<str>) -> Result<DfsPath> {
        let path = path.as_ref();
        let is_scheme = |text: &str| {
            text.starts_with(char::is_alphabetic)
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let Some((scheme, rest)) =
            path.split_once("://").filter(|(scheme, _)| is_scheme(scheme) && *scheme != "file")
        else {
            return match path {
                "" => Err(Error::Invalid("a path cannot be empty".to_owned())),
                _ if path.starts_with("file:/") => Err(Error::Invalid(format!(
                    "`{path}' is a local file; copy it in with `hdfs put`"
                ))),
                _ => DfsPath::root().join("user")?.join(&self.user)?.join(path),
            };
        };
        let (host, absolute) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let is_here = |member: &Member| member.address == host.replace("localhost:", "127.0.0.1:");
        if !["hdfs", "webhdfs", "swebhdfs"].contains(&scheme.to_lowercase().as_str()) {
            Err(Error::Invalid(format!(
                "`{path}' is in another kind of file system, which minihdfs cannot reach"
            )))
        } else if ["", NAME_SERVICE].contains(&host) || self.namenodes.known().iter().any(is_here) {
            DfsPath::root().join(absolute)
        } else {
            Err(Error::Invalid(format!(
                "`{path}' names a host that is not this cluster's; HDFS_HOME chooses the cluster"
            )))
        }
    }

    /// What is known about a file or folder.
    pub async fn stat(&self, path: impl AsRef<str>) -> Result<FileStatus> {
        self.namenodes.call(&Stat(self.resolve(path)?)).await
    }

    /// Like [`stat`](Self::stat), with `None` for a path that does not exist.
    pub async fn try_stat(&self, path: impl AsRef<str>) -> Result<Option<FileStatus>> {
        match self.stat(path).await {
            Err(Error::NotFound(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// A folder's entries, in the order of their names.
    pub async fn list(&self, folder: impl AsRef<str>) -> Result<Vec<FileStatus>> {
        let (mut entries, mut has_more) = self.list_page(&folder, "").await?;
        while let Some(last) = entries.last().filter(|_| has_more) {
            let page;
            (page, has_more) = self.list_page(&folder, &last.name).await?;
            entries.extend(page);
        }
        Ok(entries)
    }

    /// The next entries of a folder whose names sort after `after`, and whether more follow.
    pub async fn list_page(
        &self,
        folder: impl AsRef<str>,
        after: &str,
    ) -> Result<(Vec<FileStatus>, bool)> {
        let listing =
            self.namenodes.call(&List { path: self.resolve(folder)?, after: after.into() }).await?;
        Ok((listing.entries, listing.has_more))
    }

    /// How much a path holds, and its quotas. It takes no longer for a large tree.
    pub async fn summarize(&self, path: impl AsRef<str>) -> Result<Summary> {
        self.namenodes.call(&Summarize(self.resolve(path)?)).await
    }

    /// Succeeds if this user has `access` to the path: the sum of 4 to read, 2 to write, 1 to search.
    pub async fn check_access(&self, path: impl AsRef<str>, access: u16) -> Result<()> {
        self.namenodes.call(&CheckAccess { path: self.resolve(path)?, access }).await
    }

    /// The blocks that overlap `length` bytes from `offset`, with the nodes that hold them.
    pub async fn get_file_block_locations(
        &self,
        path: impl AsRef<str>,
        offset: u64,
        length: u64,
    ) -> Result<Vec<BlockLocation>> {
        let mut call = Locate {
            file: FileRef::Path(self.resolve(path)?),
            range: offset..offset.saturating_add(length),
        };
        let mut locations = Vec::new();
        loop {
            let page = self.namenodes.call(&call).await?;
            let next =
                page.blocks.last().filter(|last| !last.is_open).map_or(u64::MAX, |last| last.end());
            locations.extend(page.blocks.into_iter().map(|block| BlockLocation {
                offset: block.offset,
                length: block.length,
                hosts: block.nodes.into_iter().map(|node| node.name).collect(),
            }));
            if next >= call.range.end.min(page.status.length) {
                return Ok(locations);
            }
            call = Locate { file: FileRef::Seen(page.version), range: next..call.range.end };
        }
    }

    /// Makes a folder in an existing one.
    pub async fn mkdir(&self, path: impl AsRef<str>) -> Result<()> {
        self.mkdir_with(path, self.defaults.folder_mode, false).await
    }

    /// Makes a folder and its missing parents. It is no error if the folder exists.
    pub async fn mkdirs(&self, path: impl AsRef<str>) -> Result<()> {
        self.mkdir_with(path, self.defaults.folder_mode, true).await
    }

    /// Makes a folder with the given mode, and with `parents` as [`mkdirs`](Self::mkdirs) does.
    pub async fn mkdir_with(&self, path: impl AsRef<str>, mode: u16, parents: bool) -> Result<()> {
        self.edit(Edit::Mkdir { path: self.resolve(path)?, mode, parents }).await
    }

    /// Moves a file or folder in one step. It fails if `to` exists.
    pub async fn rename(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<()> {
        self.edit(Edit::Rename { from: self.resolve(from)?, to: self.resolve(to)?, replace: false })
            .await
    }

    /// Like [`rename`](Self::rename), but a file replaces a file, and a folder an empty folder.
    pub async fn replace(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<()> {
        self.edit(Edit::Rename { from: self.resolve(from)?, to: self.resolve(to)?, replace: true })
            .await
    }

    /// Deletes a file or an empty folder for good.
    pub async fn delete(&self, path: impl AsRef<str>) -> Result<()> {
        self.edit(Edit::Delete { path: self.resolve(path)?, recursive: false }).await
    }

    /// Deletes a path and all below it for good, in one step.
    pub async fn delete_tree(&self, path: impl AsRef<str>) -> Result<()> {
        self.edit(Edit::Delete { path: self.resolve(path)?, recursive: true }).await
    }

    /// Changes a mode, owner, time, replication or quota.
    pub async fn set(&self, path: impl AsRef<str>, attribute: Attribute) -> Result<()> {
        self.edit(Edit::Set { path: self.resolve(path)?, attribute }).await
    }

    /// Moves the bytes of `sources` to the end of `target` in one step, without copying them.
    pub async fn concat(&self, target: impl AsRef<str>, sources: &[impl AsRef<str>]) -> Result<()> {
        let sources = sources.iter().map(|source| self.resolve(source)).collect::<Result<_>>()?;
        self.edit(Edit::Concat { target: self.resolve(target)?, sources }).await
    }

    /// Shortens a file in one step.
    pub async fn truncate(&self, path: impl AsRef<str>, length: u64) -> Result<()> {
        let path = self.resolve(path)?;
        match self.change(Edit::Truncate { path: path.clone(), length }).await? {
            Some(opened) => FileWriter::finish_truncation(self.clone(), path, opened).await,
            None => Ok(()),
        }
    }

    /// Opens a file for reading, as long as it is now.
    pub async fn open(&self, path: impl AsRef<str>) -> Result<FileReader> {
        let path = self.resolve(path)?;
        FileReader::open(self.clone(), path.clone(), FileRef::Path(path), 0..u64::MAX).await
    }

    /// The options that [`create`](Self::create) uses.
    pub fn create_options(&self) -> CreateOptions {
        self.defaults.create
    }

    /// Starts a new file, which appears when it is closed.
    pub async fn create(&self, path: impl AsRef<str>) -> Result<FileWriter> {
        self.create_with(path, self.defaults.create).await
    }

    /// Starts a new file with the given options.
    pub async fn create_with(
        &self,
        path: impl AsRef<str>,
        options: CreateOptions,
    ) -> Result<FileWriter> {
        let (path, hints) =
            (self.resolve(path)?, PlacementHints { near: self.near.clone(), avoid: Vec::new() });
        let opened = self
            .open_for_writing(Edit::Create { path: path.clone(), options, hints, lease: None })
            .await?;
        Ok(FileWriter::start(self.clone(), path, opened))
    }

    /// Opens a file for writing at its end. A writer that has been silent for ten seconds loses it.
    pub async fn append(&self, path: impl AsRef<str>) -> Result<FileWriter> {
        let path = self.resolve(path)?;
        let opened =
            self.open_for_writing(Edit::Append { path: path.clone(), lease: None }).await?;
        Ok(FileWriter::start(self.clone(), path, opened))
    }

    /// Tells the servers that this client and its clones are gone. Without it, they notice later.
    pub async fn close(self) {
        self.namenodes.endpoint().close().await;
    }

    /// Applies any edit that leaves no file open.
    pub async fn edit(&self, edit: Edit) -> Result<()> {
        self.change(edit).await.map(drop)
    }

    pub(crate) async fn open_for_writing(&self, edit: Edit) -> Result<Opened> {
        self.change(edit).await?.ok_or_else(|| Error::Malformed("no file was opened".to_owned()))
    }

    async fn change(&self, edit: Edit) -> Result<Option<Opened>> {
        let _turn = self.shared.changes.acquire().await;
        let mut retries = self.namenodes.retries();
        // Kept from the first try that may have been applied. A change that was only told to wait
        // takes a new number, so that the NameNode need not remember all that finish meanwhile.
        let mut in_doubt = None;
        loop {
            let was_in_doubt = in_doubt.is_some();
            let ticket = in_doubt.take().unwrap_or_else(|| self.shared.stamps.take());
            let stamp = match self.call {
                Some(client) => Stamp { client, number: 0, oldest_pending: 0 },
                None => ticket.stamp(),
            };
            let error = match self.namenodes.call_once(&Change { stamp, edit: edit.clone() }).await
            {
                Err(error) => error,
                reply => return reply,
            };
            in_doubt = (was_in_doubt
                || !matches!(error, Error::NotReady(_) | Error::Leaderless(_)))
            .then_some(ticket);
            retries.after(error).await?;
        }
    }
}
