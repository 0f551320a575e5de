//! Telling readers where blocks are.

use minihdfs_proto::heartbeat::Order;
use minihdfs_proto::namenode::{Locate, LocatedBlock, Locations, SuspectReplica};
use minihdfs_proto::security::{BlockAccess, Identity};
use minihdfs_proto::{BlockId, Result};
use rand::seq::SliceRandom;

use super::NameNode;
use crate::state::Actor;

const LOCATIONS_PAGE: usize = 1000;

impl NameNode {
    pub(crate) fn locate(
        &mut self,
        caller: &Identity,
        Locate { file, range }: &Locate,
    ) -> Result<Locations> {
        let file = self.state.find_readable(&Actor::of(caller)?, file)?;
        let key = self.state.founding()?.token_key;
        let inode = &self.state.tree[file];
        let mut located = |block: BlockId, offset, length, is_open, nodes| {
            let mut nodes = self.nodes.addresses(block, nodes);
            // Spreads the readers of one block over its replicas.
            nodes.shuffle(&mut self.rng);
            let damaged = self.nodes.addresses(block, self.blocks.flawed(block));
            LocatedBlock {
                token: key.issue(block, BlockAccess::Read, self.now),
                offset,
                length,
                is_open,
                nodes,
                damaged,
            }
        };

        let extents = inode.extents(inode.block_at(range.start));
        let overlapping =
            extents.take_while(|&(_, offset, _)| offset < range.end && !range.is_empty());
        let mut blocks: Vec<_> = overlapping
            .take(LOCATIONS_PAGE)
            .map(|(block, offset, length)| {
                located(block, offset, length, false, self.blocks.holders(block))
            })
            .collect();
        let open = self.state.tables.open_files.get(&file).and_then(|open| open.readable_block());
        if let Some(open) =
            open.filter(|open| open.offset < range.end && blocks.len() < LOCATIONS_PAGE)
        {
            blocks.push(located(
                open.id,
                open.offset,
                open.synced,
                true,
                open.pipeline.as_slice().into(),
            ));
        }
        Ok(Locations { status: self.state.status(file), version: self.state.version(file), blocks })
    }

    pub(crate) fn suspect_replica(
        &mut self,
        SuspectReplica { token, node }: &SuspectReplica,
    ) -> Result<()> {
        self.state.founding()?.token_key.check(token, BlockAccess::Read, self.now)?;
        let holders = self.blocks.holders(token.block);
        if let Some(node) = self.nodes.named(node).filter(|node| holders.contains(node)) {
            self.nodes.order(node, Order::Verify(token.block));
        }
        Ok(())
    }
}
