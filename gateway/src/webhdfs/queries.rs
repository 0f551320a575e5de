//! The operations that change nothing.

use axum::Json;
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, USER_AGENT};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use minihdfs_client::{Error, FileStatus, Summary};
use minihdfs_proto::admin::GetReport;
use serde_json::{Value, json};

use super::{Request, invalid};
use crate::hadoop::messages::{Located, Node};
use crate::hadoop::{Outcome, checksum, files, view};

fn status(file: &FileStatus, name: &str) -> Value {
    json!({
        "pathSuffix": name,
        "type": if file.is_folder { "DIRECTORY" } else { "FILE" },
        "length": file.length,
        "owner": file.owner,
        "group": file.group,
        "permission": format!("{:o}", file.mode),
        "accessTime": file.accessed.0,
        "modificationTime": file.modified.0,
        "blockSize": file.block_size,
        "replication": file.replication,
        "fileId": file.id.0,
        "childrenNum": file.children,
        "storagePolicy": 0,
    })
}

fn entry(file: &FileStatus, is_for_java: bool) -> Value {
    status(
        file,
        &if is_for_java { files::name_for_java(&file.name) } else { file.name.to_string() },
    )
}

fn location(block: &Located) -> Value {
    let each = |of: &dyn Fn(&Node) -> String| block.nodes.iter().map(of).collect::<Vec<_>>();
    let address = |node: &Node| format!("{}:{}", node.id.ip, node.id.data_port);
    json!({
        "offset": block.offset,
        "length": block.block.length,
        "corrupt": block.is_corrupt,
        "hosts": each(&|node| node.id.host.clone()),
        "names": each(&address),
        "topologyPaths": each(&|node| format!("{}/{}", node.rack.as_deref().unwrap_or_default(), address(node))),
        "cachedHosts": [],
        "storageTypes": each(&|_| "DISK".to_owned()),
    })
}

/// The older form, without the token, which is of use only over `hdfs://`.
fn located_block(Located { block, offset, nodes, .. }: &Located) -> Value {
    let node = |Node { id, rack }: &Node| {
        json!({
            "ipAddr": id.ip, "hostName": id.host, "storageID": id.uuid, "networkLocation": rack,
            "xferPort": id.data_port, "infoPort": id.info_port, "ipcPort": id.ipc_port,
        })
    };
    json!({
        "block": {"blockPoolId": block.pool, "blockId": block.id, "numBytes": block.length, "generationStamp": block.generation},
        "startOffset": offset,
        "isCorrupt": false,
        "locations": nodes.iter().map(node).collect::<Vec<_>>(),
    })
}

impl Request<'_> {
    fn is_from_java(&self) -> bool {
        self.parts
            .headers
            .get(USER_AGENT)
            .is_some_and(|agent| agent.as_bytes().starts_with(b"Java"))
    }

    pub(super) async fn query(&self, operation: &str) -> Outcome<Option<Response>> {
        let (client, path) = (self.client(), &self.path);
        let reply = match operation {
            "GETFILESTATUS" | "GETFILELINKSTATUS" => {
                json!({"FileStatus": status(&client.stat(path).await?, "")})
            }
            "LISTSTATUS" => return self.list_all().await.map(Some),
            "LISTSTATUS_BATCH" => {
                let (entries, has_more) = files::list(
                    client,
                    path,
                    self.parameters.text("startafter").unwrap_or_default(),
                )
                .await?;
                let entries: Vec<_> =
                    entries.iter().map(|file| entry(file, self.is_from_java())).collect();
                let page = json!({"FileStatuses": {"FileStatus": entries}});
                json!({"DirectoryListing": {"partialListing": page, "remainingEntries": u8::from(has_more)}})
            }
            "GETCONTENTSUMMARY" | "GETQUOTAUSAGE" => {
                let Summary { usage, quota } = client.summarize(path).await?;
                let fields = json!({
                    "length": usage.bytes, "fileCount": usage.files, "directoryCount": usage.folders,
                    "fileAndDirectoryCount": usage.files + usage.folders, "spaceConsumed": usage.space,
                    "quota": files::quota(quota.names), "spaceQuota": files::quota(quota.space), "typeQuota": {},
                });
                json!({(if operation == "GETQUOTAUSAGE" { "QuotaUsage" } else { "ContentSummary" }): fields})
            }
            "GETSTATUS" => {
                let (used, left) = client.namenodes().call(&GetReport).await?.space();
                json!({"FsStatus": {"capacity": used + left, "used": used, "remaining": left}})
            }
            "GETHOMEDIRECTORY" => json!({"Path": client.resolve(".")?}),
            "GETTRASHROOT" => json!({"Path": client.trash()?}),
            "GETTRASHROOTS" if self.parameters.flag("allusers")? == Some(true) => {
                return Err(crate::hadoop::Exception::unsupported("Listing all users' trash"));
            }
            "GETTRASHROOTS" => {
                let trash = client.trash()?;
                let own = client
                    .try_stat(&trash)
                    .await?
                    .map(|it| json!({"path": trash, "isDirectory": true, "owner": it.owner}));
                json!({"Paths": Vec::from_iter(own)})
            }
            "GETFILEBLOCKLOCATIONS" | "GET_BLOCK_LOCATIONS" => self.locate(operation).await?,
            "GETSERVERDEFAULTS" => json!({"FsServerDefaults": {
                "blockSize": client.create_options().block_size, "replication": client.create_options().replication,
                "bytesPerChecksum": checksum::CHUNK, "checksumType": checksum::CRC32C,
                "writePacketSize": 64 << 10, "fileBufferSize": 64 << 10, "encryptDataTransfer": false,
                "trashInterval": client.trash_interval().as_secs() / 60,
            }}),
            "CHECKACCESS" => {
                let wanted: String = self.parameters.required("fsaction")?;
                let spellings = ["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"];
                let access = spellings
                    .iter()
                    .position(|it| *it == wanted)
                    .ok_or_else(|| invalid("fsaction", &wanted))?;
                return Ok(Some(client.check_access(path, access as u16).await?.into_response()));
            }
            "GETACLSTATUS" => {
                let FileStatus { owner, group, mode, .. } = client.stat(path).await?;
                let (sticky, mode) = (mode & 0o1000 != 0, format!("{mode:o}"));
                json!({"AclStatus": {"owner": owner, "group": group, "stickyBit": sticky, "permission": mode, "entries": []}})
            }
            "GETXATTRS" if self.parameters.text("xattr.name").is_some() => {
                return Err(files::no_attribute());
            }
            "GETXATTRS" => client.stat(path).await.map(|_| json!({"XAttrs": []}))?,
            "LISTXATTRS" => client.stat(path).await.map(|_| json!({"XAttrNames": "[]"}))?,
            "GETSNAPSHOTTABLEDIRECTORYLIST" => json!({"SnapshottableDirectoryList": []}),
            // Tokens come only from a certificate.
            "GETDELEGATIONTOKEN" => json!({"Token": null}),
            _ => return Ok(None),
        };
        Ok(Some(Json(reply).into_response()))
    }

    async fn locate(&self, operation: &str) -> Outcome<Value> {
        let offset: u64 = self.parameters.get("offset")?.unwrap_or(0);
        let range =
            offset..offset.saturating_add(self.parameters.get("length")?.unwrap_or(u64::MAX));
        let found = view::readable(self.gate, &self.caller, &self.path, range).await?;
        let each = |form: fn(&Located) -> Value| found.blocks.iter().map(form).collect::<Vec<_>>();
        Ok(match operation {
            "GETFILEBLOCKLOCATIONS" => json!({"BlockLocations": {"BlockLocation": each(location)}}),
            _ => json!({"LocatedBlocks": {
                "fileLength": found.length, "isUnderConstruction": found.is_open, "isLastBlockComplete": true,
                "lastLocatedBlock": found.last.as_ref().map(located_block), "locatedBlocks": each(located_block),
            }}),
        })
    }

    /// It is sent a page at a time, however large the folder.
    async fn list_all(&self) -> Outcome<Response> {
        let (client, path, is_for_java) =
            (self.client().clone(), self.path.clone(), self.is_from_java());
        let text = move |entries: &[FileStatus]| {
            entries
                .iter()
                .map(|file| entry(file, is_for_java).to_string())
                .collect::<Vec<_>>()
                .join(",")
        };
        let next = |entries: &[FileStatus], has_more: bool| {
            entries.last().filter(|_| has_more).map(|it| it.name.clone())
        };
        let (first, has_more) = files::list(&client, &path, "").await?;
        let later = stream::try_unfold(next(&first, has_more), move |after| {
            let (client, path) = (client.clone(), path.clone());
            async move {
                let Some(after) = after else { return Ok::<_, Error>(None) };
                let (entries, has_more) = client.list_page(&path, &after).await?;
                Ok((!entries.is_empty())
                    .then(|| (format!(",{}", text(&entries)), next(&entries, has_more))))
            }
        });
        let head = format!(r#"{{"FileStatuses":{{"FileStatus":[{}"#, text(&first));
        let body =
            stream::iter([Ok(head)]).chain(later).chain(stream::iter([Ok("]}}".to_owned())]));
        Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(body)).into_response())
    }
}
