//! Turning a client's change into an entry, and the entry's outcome into a reply.

use minihdfs_proto::admin::{Account, AdminEdit, Service};
use minihdfs_proto::namenode::{
    Change, DEFAULT_BLOCK_SIZE, Edit, Lease, Opened, PlacementHints, WritableBlock,
};
use minihdfs_proto::security::{BlockAccess, Identity, LENT_FOR_A_BLOCK, Principal};
use minihdfs_proto::{DfsPath, Error, LeaseId, Result};
use rand::RngExt;

use super::{NameNode, placement};
use crate::state::{Actor, Entry, NodeId, Op, Settled};

impl NameNode {
    /// Settles what the entry needs besides the change itself. Permissions are checked when it is
    /// applied, against the state of that moment.
    pub fn plan(&mut self, caller: &Identity, change: Change) -> Result<Entry> {
        let actor = Actor::of(caller)?;
        if caller.lent_for.as_deref() == Some(LENT_FOR_A_BLOCK) && !change.edit.is_under_lease() {
            return Err(Error::Denied("a block token does not allow this".to_owned()));
        } else if let Edit::Admin(edit) = &change.edit {
            caller.require_admin()?;
            if let AdminEdit::Revoke(Principal::User(name))
            | AdminEdit::SetUser { name, account: Account { is_admin: false, .. } } = edit
                && *name == caller.name
            {
                return Err(Error::Invalid(
                    "that would lock you out; have another administrator do it".to_owned(),
                ));
            }
        }
        let is_retry = self.state.tables.retries.earlier_outcome(change.stamp).is_some();
        let pipeline = if is_retry { Vec::new() } else { self.prepare(&actor, &change.edit)? };
        let lease = match change.edit {
            Edit::Create { lease: Some(given), .. } | Edit::Append { lease: Some(given), .. } => {
                given
            }
            _ => LeaseId::usual(self.rng.random()),
        };
        let settled = Settled { lease, pipeline };
        Ok(self.entry(Op::Change { actor, change, settled }))
    }

    /// Holds back an edit that must wait, and finds a pipeline for one that opens a block.
    fn prepare(&mut self, actor: &Actor, edit: &Edit) -> Result<Vec<NodeId>> {
        match edit {
            Edit::Create { options, hints, lease: None, .. } => {
                // The file may stay empty, so a lack of nodes is not an error yet.
                return Ok(self
                    .pipeline(options.replication, options.block_size, hints, &[])
                    .unwrap_or_default());
            }
            Edit::AddBlock { lease, hints, .. } => {
                self.renew_lease(*lease)?;
                let (file, open) = self.state.leased(*lease)?;
                let inode = &self.state.tree[file];
                let continues_a_block =
                    open.block.is_none() && !inode.length().is_multiple_of(inode.block_size.into());
                let last = inode.blocks.last().filter(|_| continues_a_block);
                let holders = last.map(|block| self.blocks.holders(block.id)).unwrap_or_default();
                return self.pipeline(inode.replication, inode.block_size.into(), hints, &holders);
            }
            Edit::Sync { lease, .. }
            | Edit::EndBlock { lease, .. }
            | Edit::Complete { lease, .. } => self.require_copies(*lease)?,
            Edit::Append { path, .. }
            | Edit::Truncate { path, .. }
            | Edit::Concat { target: path, .. } => {
                self.contest(actor, path)?;
            }
            _ => {}
        }
        Ok(Vec::new())
    }

    /// How many nodes must have a block on disk before it is acknowledged. Silent nodes count as
    /// part of the cluster, so a write waits for them rather than settle for one copy.
    fn copies_needed(&self, replication: u8) -> usize {
        let active = self.nodes.members().filter(|(_, node)| node.service == Service::Active);
        active.take(2).count().min(replication.into()).max(1)
    }

    fn pipeline(
        &mut self,
        replication: u8,
        block_size: u64,
        hints: &PlacementHints,
        holders: &[NodeId],
    ) -> Result<Vec<NodeId>> {
        let (needed, count) = (self.copies_needed(replication), usize::from(replication));
        let (nodes, room) = (&self.nodes, block_size.min(DEFAULT_BLOCK_SIZE));
        let near = hints.near.as_ref().and_then(|name| nodes.named(name));
        let preferred: Vec<_> = near.into_iter().chain(holders.iter().copied()).collect();
        let suits = |id| nodes[id].accepts(room) && !hints.avoid.contains(&nodes[id].name);
        if let Some(found) =
            placement::quick_pipeline(nodes, suits, &preferred, count, &mut self.rng)
        {
            return Ok(found);
        }
        let members = nodes.members().map(|(id, _)| id);
        let mut candidates: Vec<_> = members.clone().filter(|&id| suits(id)).collect();
        if candidates.len() < needed {
            candidates = members.filter(|&id| nodes[id].accepts(room)).collect();
        }
        if candidates.len() < needed {
            return Err(self.too_few_nodes(needed, room));
        }
        Ok(placement::pipeline(nodes, &candidates, &preferred, count, &mut self.rng))
    }

    fn too_few_nodes(&self, needed: usize, room: u64) -> Error {
        let unusable = self.nodes.members().filter(|(_, node)| !node.accepts(room));
        let reasons: Vec<_> =
            unusable.take(5).map(|(_, node)| super::cluster_report::why_unusable(node)).collect();
        let reasons =
            if reasons.is_empty() { "none has joined".to_owned() } else { reasons.join("; ") };
        Error::NotReady(format!(
            "a write needs {needed} DataNodes with room: {reasons}; see `hdfs admin report`"
        ))
    }

    fn require_copies(&mut self, lease: Lease) -> Result<()> {
        self.renew_lease(lease)?;
        let (file, open) = self.state.leased(lease)?;
        let needed = self.copies_needed(self.state.tree[file].replication);
        match open.thin_blocks.iter().find(|&&block| self.blocks.holders(block).len() < needed) {
            Some(block) => Err(Error::NotReady(format!(
                "{block} is on too few DataNodes; see `hdfs admin report`"
            ))),
            None => Ok(()),
        }
    }

    /// Takes a file from a writer that has gone quiet.
    fn contest(&mut self, actor: &Actor, path: &DfsPath) -> Result<()> {
        let Some((file, open)) = self.state.contested(actor, path) else { return Ok(()) };
        if let Some(lease) = open.lease_on(file)
            && !self.leases.take_over(lease, self.now, &self.settings)
        {
            return Ok(());
        }
        Err(Error::NotReady(format!(
            "`{path}' is being recovered from its last writer; see `hdfs fsck`"
        )))
    }

    /// The reply to a change that left a file open.
    pub fn opened(&self, lease: Lease) -> Result<Opened> {
        let (file, open) = self.state.leased(lease)?;
        let key = self.state.founding()?.token_key;
        let block = open.block.as_ref().and_then(|block| {
            let pipeline = block.pipeline.iter().map(|&node| self.nodes[node].address(block.id));
            Some(WritableBlock {
                token: key.issue(block.id, BlockAccess::Write, self.now),
                offset: block.offset,
                capacity: block.capacity,
                // All of it or nothing, since the writer's acknowledgement will stand for all.
                pipeline: pipeline.collect::<Option<_>>()?,
            })
        });
        Ok(Opened {
            lease,
            version: self.state.version(file),
            position: self.state.position(file, open),
            status: self.state.status(file),
            has_open_block: open.block.is_some(),
            block,
        })
    }
}
