//! Checking the files of a subtree, a page at a time.

use minihdfs_proto::admin::{Fsck, FsckPage, Health};
use minihdfs_proto::security::Identity;
use minihdfs_proto::{Name, Result};

use super::NameNode;
use crate::state::{Actor, READ, SEARCH};
use crate::tree::Ino;

/// How many inodes and blocks one page covers.
const FSCK_PAGE: u64 = 5000;

impl NameNode {
    pub fn fsck(&self, caller: &Identity, Fsck { path, after }: &Fsck) -> Result<FsckPage> {
        let (actor, tree) = (Actor::of(caller)?, &self.state.tree);
        let top = self.state.find(&actor, path)?;
        let active_nodes = self.nodes.count_active();
        let mut page = FsckPage::default();
        let check = |page: &mut FsckPage, file| {
            let health = self.file_health(file, active_nodes);
            if health.under_replicated + health.corrupt + health.missing > 0 {
                page.ailing.push((tree.path(file).to_string(), health));
            }
            page.health += health;
            health.blocks
        };
        if !tree[top].is_folder() {
            check(&mut page, top);
            return Ok(page);
        }
        let may_enter = |folder| self.state.require(&actor, folder, READ | SEARCH);
        may_enter(top)?;

        // The folders being walked, each with the name of the last entry that was visited in it.
        let mut trail: Vec<(Ino, Name)> = Vec::new();
        let mut folder = Some(top);
        for name in after {
            let Some(current) = folder else { break };
            trail.push((current, name.clone()));
            folder = tree
                .child(current, name)
                .filter(|&child| tree[child].is_folder() && may_enter(child).is_ok());
        }
        if trail.is_empty() {
            trail.push((top, Name::default()));
        }
        let mut work = 0;
        while let Some((folder, visited)) = trail.last_mut() {
            if work >= FSCK_PAGE {
                page.next = Some(trail.into_iter().map(|(_, name)| name).collect());
                break;
            }
            work += 1;
            let Some(child) = tree.children_after(*folder, visited).next() else {
                trail.pop();
                continue;
            };
            *visited = tree[child].name().into();
            if !tree[child].is_folder() {
                work += check(&mut page, child);
            } else if may_enter(child).is_ok() {
                trail.push((child, Name::default()));
            } else {
                page.health.skipped_folders += 1;
            }
        }
        Ok(page)
    }

    fn file_health(&self, file: Ino, active_nodes: usize) -> Health {
        let mut health = Health { files: 1, ..Health::default() };
        for block in &self.state.tree[file].blocks {
            let Some(sealed) = self.blocks.get(block.id) else { continue };
            let readable = self.census(block.id, sealed).readable;
            health.blocks += 1;
            let Some(&first) = readable.first() else {
                let is_corrupt =
                    self.blocks.flawed(block.id).any(|node| self.nodes[node].is_live());
                *if is_corrupt { &mut health.corrupt } else { &mut health.missing } += 1;
                continue;
            };
            health.under_replicated +=
                u64::from(readable.len() < active_nodes.min(sealed.replication.into()));
            let is_together = readable
                .iter()
                .all(|&node| self.nodes[node].machine() == self.nodes[first].machine());
            health.on_one_machine += u64::from(readable.len() > 1 && is_together);
        }
        let open = self.state.tables.open_files.get(&file).and_then(|open| open.readable_block());
        if let Some(open) = open {
            health.blocks += 1;
            health.missing +=
                u64::from(!open.pipeline.iter().any(|&node| self.nodes[node].is_live()));
        }
        health
    }
}
