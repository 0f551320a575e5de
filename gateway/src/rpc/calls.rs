//! The calls of Hadoop's `ClientProtocol`.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use minihdfs_client::{Attribute, Client, DfsPath, FileStatus};
use minihdfs_proto::ClientId;
use minihdfs_proto::admin::GetReport;
use prost::Message;

use super::messages::*;
use super::take;
use crate::gate::{Caller, Gate};
use crate::hadoop::{Exception, Outcome, checksum, files, view};

/// Parts of the names of calls about what minihdfs does not have.
const LACKING: [&str; 16] = [
    "listOpenFiles",
    "listCorruptFileBlocks",
    "getDatanode",
    "BatchedListing",
    "refreshNodes",
    "saveNamespace",
    "Snapshot",
    "Acl",
    "XAttr",
    "ErasureCoding",
    "StoragePolic",
    "Cache",
    "Symlink",
    "LinkTarget",
    "EncryptionZone",
    "DelegationToken",
];

/// A page of a listing with locations ends when it has this many.
const LISTED_BLOCKS: u64 = 10_000;

pub struct Call<'a> {
    pub gate: &'a Gate,
    pub caller: &'a Caller,
    pub header: &'a RequestHeader,
    pub arguments: Bytes,
}

pub type Reply = Outcome<Vec<u8>>;

/// A reply that has one message, as its first field.
pub fn holding(message: &impl Message) -> Vec<u8> {
    let mut reply = Vec::new();
    prost::encoding::message::encode(1, message, &mut reply);
    reply
}

pub fn flag(flag: bool) -> Vec<u8> {
    Flag { flag }.encode_to_vec()
}

fn nothing(_: ()) -> Vec<u8> {
    Vec::new()
}

pub fn status(file: &FileStatus, name: String) -> Status {
    Status {
        kind: if file.is_folder { 1 } else { 2 },
        name,
        length: file.length,
        mode: Number { number: file.mode.into() },
        owner: file.owner.to_string(),
        group: file.group.to_string(),
        modified: file.modified.0,
        accessed: file.accessed.0,
        replication: file.replication.into(),
        block_size: file.block_size,
        blocks: None,
        id: file.id.0,
        children: file.children,
    }
}

impl Number {
    pub fn mode(&self) -> u16 {
        (self.number & 0o1777) as u16
    }
}

impl Call<'_> {
    pub fn arguments<M: Message + Default>(&self) -> Outcome<M> {
        take(&mut self.arguments.clone())
    }

    /// The client for this call's change number `step`. If Hadoop's client repeats the call, here
    /// or at another NameNode, the change is not made twice.
    pub fn once(&self, step: u8) -> Client {
        let call = (
            &self.caller.identity.name,
            &self.header.client,
            self.header.call,
            step,
            &self.arguments[..],
        );
        let is_numbered = !self.header.client.is_empty();
        self.caller.client.as_call(is_numbered.then(|| ClientId(self.gate.signer.derive(&call))))
    }

    fn path(&self) -> Outcome<DfsPath> {
        Ok(self.arguments::<Text>()?.text.parse()?)
    }

    pub async fn answer(&self, method: &str) -> Reply {
        self.caller.require_service().await?;
        match method {
            "create" => self.create().await,
            "append" => self.append().await,
            "addBlock" => self.add_block().await,
            "updateBlockForPipeline" => self.update_block().await,
            "complete" => self.complete().await,
            "renewLease" => self.renew_lease().await,
            // The gateways on DataNodes have done all that these stand for, and checked the lease.
            "abandonBlock" | "updatePipeline" | "fsync" => Ok(Vec::new()),
            // Every read is up to date, and replicas are checked against their own hashes.
            "msync" | "reportBadBlocks" => Ok(Vec::new()),
            _ => match self.query(method).await? {
                Some(reply) => Ok(reply),
                None => self.change(method).await,
            },
        }
    }

    async fn query(&self, method: &str) -> Outcome<Option<Vec<u8>>> {
        let client = &self.caller.client;
        Ok(Some(match method {
            "getFileInfo" | "getFileLinkInfo" | "getLocatedFileInfo" => {
                let path = self.path()?;
                let Some(file) = client.try_stat(&path).await? else { return Ok(Some(Vec::new())) };
                holding(&self.describe(&path, file, method == "getLocatedFileInfo", false).await?)
            }
            "getListing" => self.list().await?,
            "getBlockLocations" => {
                let PathAndNumbers { path, first, second } = self.arguments()?;
                let (offset, length) = (first.cast_unsigned(), second.cast_unsigned());
                let range = offset..offset.saturating_add(length);
                holding(&view::readable(self.gate, self.caller, &path.parse()?, range).await?)
            }
            "getServerDefaults" => holding(&Defaults {
                block_size: client.create_options().block_size,
                checksum_bytes: checksum::CHUNK as u32,
                packet_bytes: 64 << 10,
                replication: client.create_options().replication.into(),
                buffer_bytes: 64 << 10,
                encrypts: false,
                trash_minutes: client.trash_interval().as_secs() / 60,
                checksum_kind: checksum::CRC32C,
            }),
            "getContentSummary" | "getQuotaUsage" => {
                let minihdfs_client::Summary { usage, quota } =
                    client.summarize(self.path()?).await?;
                let minihdfs_client::Usage { folders, files, bytes, space } = usage;
                let (name_quota, space_quota) =
                    (files::quota(quota.names), files::quota(quota.space));
                match method {
                    "getQuotaUsage" => holding(&QuotaUsage {
                        names: files + folders,
                        name_quota,
                        space,
                        space_quota,
                    }),
                    _ => {
                        holding(&Summary { bytes, files, folders, name_quota, space, space_quota })
                    }
                }
            }
            "getFsStats" => {
                let report = client.namenodes().call(&GetReport).await?;
                let ((used, left), under_replicated) = (report.space(), report.under_replicated);
                Space {
                    capacity: used + left,
                    used,
                    left,
                    under_replicated,
                    corrupt: 0,
                    missing: report.unreadable,
                }
                .encode_to_vec()
            }
            "getPreferredBlockSize" => {
                Number { number: client.stat(self.path()?).await?.block_size }.encode_to_vec()
            }
            "isFileClosed" => flag(files::is_closed(client, &self.path()?).await?),
            "checkAccess" => {
                let PathAndNumber { path, number } = self.arguments()?;
                nothing(client.check_access(path.parse::<DfsPath>()?, number as u16 & 7).await?)
            }
            "getAclStatus" => {
                let Status { owner, group, mode, .. } =
                    status(&client.stat(self.path()?).await?, String::new());
                holding(&Acl { owner, group, sticky: mode.number & 0o1000 != 0, mode })
            }
            "getXAttrs" if !self.arguments::<GetAttributes>()?.names.is_empty() => {
                return Err(files::no_attribute());
            }
            "getEnclosingRoot" => Text { text: "/".to_owned() }.encode_to_vec(),
            "getXAttrs" | "listXAttrs" | "getErasureCodingPolicy" => {
                client.stat(self.path()?).await.map(|_| Vec::new())?
            }
            "getEZForPath"
            | "getSnapshottableDirListing"
            | "getErasureCodingPolicies"
            | "getDelegationToken" => Vec::new(),
            // Each NameNode's gateway serves for as long as it reaches the leader.
            "getHAServiceState" => Number { number: 1 }.encode_to_vec(),
            "setSafeMode" if self.arguments::<Number>()?.number == 2 => {
                return Err(Exception::unsupported("Safe mode"));
            }
            "setSafeMode" => flag(false),
            _ => return Ok(None),
        }))
    }

    async fn change(&self, method: &str) -> Reply {
        let client = &self.once(0);
        let set = async |attribute| Ok(nothing(client.set(self.path()?, attribute).await?));
        match method {
            "mkdirs" => {
                let PathAndMode { path, mode, parents } = self.arguments()?;
                files::mkdirs(client, &path.parse()?, mode.mode(), parents)
                    .await
                    .map(|()| flag(true))
            }
            "delete" => {
                let PathAndFlag { path, flag: recursive } = self.arguments()?;
                files::delete(client, &path.parse()?, recursive).await.map(flag)
            }
            "rename" | "rename2" => {
                let Rename { from, to, replace } = self.arguments()?;
                let (from, to) = (&from.parse()?, &to.parse()?);
                match method {
                    "rename" => files::rename([client, &self.once(1)], from, to).await.map(flag),
                    _ => files::rename_strictly(client, from, to, replace).await.map(nothing),
                }
            }
            "concat" => {
                let Concat { target, sources } = self.arguments()?;
                let sources = sources.iter().map(|it| it.parse()).collect::<Result<Vec<_>, _>>()?;
                files::concat(client, &target.parse()?, &sources).await.map(nothing)
            }
            "truncate" => {
                let length = self.arguments::<PathAndNumber>()?.number;
                let truncated = self.caller.client.truncate(self.path()?, length).await;
                truncated.map(|()| flag(true)).map_err(files::argument_error)
            }
            "recoverLease" => files::recover_lease(client, &self.path()?).await.map(flag),
            "setPermission" => {
                set(Attribute::Mode(self.arguments::<PathAndMode>()?.mode.mode())).await
            }
            "setOwner" => {
                let PathAndNames { first, second, .. } = self.arguments()?;
                set(files::owner(&first, &second)).await
            }
            "setTimes" => {
                let PathAndNumbers { first, second, .. } = self.arguments()?;
                set(files::times(first, second)).await
            }
            "setReplication" => {
                let replication = self.arguments::<PathAndNumber>()?.number;
                files::set_replication(client, &self.path()?, replication).await.map(flag)
            }
            "setQuota" => match self.arguments()? {
                SetQuota { storage_type: Some(_), .. } => {
                    Err(Exception::unsupported("A quota by storage type"))
                }
                SetQuota { names, space, .. } => {
                    files::set_quota(&self.caller.client, &self.path()?, names, space)
                        .await
                        .map(nothing)
                }
            },
            _ if LACKING.iter().any(|part| method.contains(part)) => {
                Err(Exception::unsupported(method))
            }
            _ => Err(Exception::new(Exception::NO_SUCH_METHOD, format!("Unknown method {method}"))),
        }
    }

    async fn describe(
        &self,
        path: &DfsPath,
        file: FileStatus,
        locate: bool,
        is_entry: bool,
    ) -> Outcome<Status> {
        let mut status =
            status(&file, if is_entry { files::name_for_java(&file.name) } else { String::new() });
        if locate && !file.is_folder {
            let path = if is_entry { path.join(&file.name)? } else { path.clone() };
            status.blocks = match view::readable(self.gate, self.caller, &path, 0..u64::MAX).await {
                // Who may list a file need not be allowed to read it, and it may be gone by now.
                Err(it)
                    if is_entry
                        && [Exception::DENIED, Exception::NOT_FOUND].contains(&it.class) =>
                {
                    Some(Default::default())
                }
                blocks => Some(blocks?),
            };
        }
        Ok(status)
    }

    async fn list(&self) -> Reply {
        let GetListing { path, after, locate } = self.arguments()?;
        let path = &path.parse()?;
        let (mut entries, has_more) = match files::list(&self.caller.client, path, &after).await {
            Err(error) if error.class == Exception::NOT_FOUND => return Ok(Vec::new()),
            listed => listed?,
        };
        let mut blocks = 0;
        let is_past_budget = |file: &FileStatus| {
            let before = blocks;
            blocks += file.length / file.block_size.max(1);
            locate && before > LISTED_BLOCKS
        };
        let cut = entries.iter().position(is_past_budget);
        let has_more = has_more || cut.is_some();
        entries.truncate(cut.unwrap_or(usize::MAX));
        let described = stream::iter(entries).map(|file| self.describe(path, file, locate, true));
        Ok(holding(&Listing {
            entries: described.buffered(32).try_collect().await?,
            remaining: has_more.into(),
        }))
    }
}
