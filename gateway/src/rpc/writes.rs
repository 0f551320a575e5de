//! The calls that open, extend and close a file. Its bytes go through DataNodes' gateways.

use minihdfs_client::{CreateOptions, DfsPath, FileStatus};
use minihdfs_proto::namenode::Lease;
use minihdfs_proto::{FileId, LeaseId};
use prost::Message;

use super::calls::{Call, Reply, flag, holding, status};
use super::messages::{
    AddBlock, Appending, Complete, Create, PathAndName, Status, Text, UpdateBlock,
};
use crate::hadoop::messages::Block;
use crate::hadoop::view::Place;
use crate::hadoop::{Exception, Outcome, files, view};

const OVERWRITE: u32 = 2;

/// A writer that is told of more replicas than it has nodes stops to ask for another. Each gateway
/// writes all replicas, so one is all that it needs.
fn for_a_writer(file: &FileStatus) -> Status {
    Status { replication: 1, ..status(file, String::new()) }
}

impl Call<'_> {
    /// Only this user's client of that name arrives at it.
    fn lease(&self, client: &str) -> LeaseId {
        LeaseId::slow(self.gate.signer.derive(&(&self.caller.identity.name, client)))
    }

    /// A client's streams share its name, so the last block that one had tells which is calling.
    async fn lease_on(
        &self,
        path: &str,
        id: u64,
        client: &str,
        last: Option<Block>,
    ) -> Outcome<Lease> {
        // Old clients send no id.
        let file = if id == 0 {
            self.caller.client.stat(path.parse::<DfsPath>()?).await?.id
        } else {
            FileId(id)
        };
        let opening =
            last.map_or(Ok(Lease::ANY_OPENING), |block| block.place().map(|it| it.opening))?;
        Ok(Lease { file, id: self.lease(client), opening, turn: Lease::ANY_TURN })
    }

    pub(super) async fn create(&self) -> Reply {
        let Create { path, mode, client, flags, parents, replication, block_size, erasure_code } =
            self.arguments()?;
        if erasure_code.is_some_and(|policy| policy != "replication") {
            return Err(Exception::unsupported("Erasure coding"));
        }
        let options = CreateOptions {
            overwrite: flags & OVERWRITE != 0,
            parents,
            atomic: false,
            ..files::create_options(mode.mode(), replication, block_size)
        };
        let created =
            self.once(0).create_under(path.parse::<DfsPath>()?, options, self.lease(&client)).await;
        Ok(holding(&for_a_writer(&created.map_err(files::creation_error)?)))
    }

    /// It names no last block, so the client starts a new one, as minihdfs does.
    pub(super) async fn append(&self) -> Reply {
        let PathAndName { path, name } = self.arguments()?;
        let file = self.once(0).append_under(path.parse::<DfsPath>()?, self.lease(&name)).await?;
        Ok(Appending { last: None, status: for_a_writer(&file) }.encode_to_vec())
    }

    pub(super) async fn add_block(&self) -> Reply {
        let AddBlock { path, client, last, excluded, file } = self.arguments()?;
        let lease = self.lease_on(&path, file, &client, last).await?;
        let (lease, offset) = self.caller.client.end_of(lease).await?;
        Ok(holding(&view::writable(self.gate, self.caller, lease, offset, &excluded).await?))
    }

    /// Nothing changes until the client writes again, since some ask after every block. The data
    /// port cannot say why a write has failed, so this is where Java learns it.
    pub(super) async fn update_block(&self) -> Reply {
        let UpdateBlock { block, client } = self.arguments()?;
        let Place { file, offset, .. } = block.place()?;
        let lease = self.lease_on("", file.0, &client, Some(block.clone())).await?;
        let lease = self.caller.client.inspect(lease).await?.lease;
        let mut located = view::writable(self.gate, self.caller, lease, offset, &[]).await?;
        (located.block.generation, located.block.length) =
            (block.generation.saturating_add(1), block.length);
        Ok(holding(&located))
    }

    pub(super) async fn complete(&self) -> Reply {
        let Complete { path, client, last, file } = self.arguments()?;
        self.once(0).complete(self.lease_on(&path, file, &client, last).await?).await?;
        Ok(flag(true))
    }

    pub(super) async fn renew_lease(&self) -> Reply {
        self.caller.client.renew(self.lease(&self.arguments::<Text>()?.text)).await?;
        Ok(Vec::new())
    }
}
