//! Making, moving and deleting names.

use std::collections::BTreeSet;

use minihdfs_proto::namenode::TRASH;
use minihdfs_proto::namenode::Usage;
use minihdfs_proto::{DfsPath, Error, Result};

use super::access::{READ, WRITE, Walk};
use super::{Actor, BlockChange, State};
use crate::tree::{AccountId, Block, Ino, Inode, Kind};

/// How many inodes and blocks one entry frees, so that a huge delete stalls nobody.
const RECLAIM_STEP: usize = 4096;

impl State {
    pub(super) fn mkdir(
        &mut self,
        actor: &Actor,
        path: &DfsPath,
        mode: u16,
        parents: bool,
    ) -> Result<()> {
        let walk = self.walk(actor, path)?;
        match walk.missing {
            0 if !self.tree[walk.deepest].is_folder() => Err(Error::NotAFolder(path.clone())),
            0 if parents => Ok(()),
            0 => Err(Error::Exists(path.clone())),
            _ => {
                let folder = self.make_way(actor, path, walk, parents)?;
                let owner = self.tables.accounts.intern(&actor.name)?;
                self.add_folder(folder, path.name(), owner, mode);
                Ok(())
            }
        }
    }

    /// Checks that the missing `path` may be made, makes its parents, and returns the last of them.
    pub(super) fn make_way(
        &mut self,
        actor: &Actor,
        path: &DfsPath,
        walk: Walk,
        parents: bool,
    ) -> Result<Ino> {
        self.require_folder_for(path, &walk, parents)?;
        self.require(actor, walk.deepest, WRITE)?;
        let added = Usage { folders: walk.missing as u64, ..Usage::default() };
        self.require_room(walk.deepest, added, &[])?;
        let owner = self.tables.accounts.intern(&actor.name)?;
        let names = path.names().skip(walk.depth).take(walk.missing - 1);
        Ok(names.fold(walk.deepest, |folder, name| self.add_folder(folder, name, owner, 0o755)))
    }

    fn require_folder_for(&self, path: &DfsPath, walk: &Walk, parents: bool) -> Result<()> {
        if !self.tree[walk.deepest].is_folder() {
            Err(Error::NotAFolder(path.prefix(walk.depth)))
        } else if walk.missing > 1 && !parents {
            Err(Error::NotFound(path.prefix(walk.depth + walk.missing - 1)))
        } else {
            Ok(())
        }
    }

    pub(super) fn add_folder(
        &mut self,
        parent: Ino,
        name: &str,
        owner: AccountId,
        mode: u16,
    ) -> Ino {
        let inode = Inode::new(Kind::Folder, owner, self.tree[parent].group, mode, self.now);
        let folder = self.tree.insert(inode);
        self.link(folder, parent, name);
        folder
    }

    pub(super) fn link(&mut self, ino: Ino, folder: Ino, name: &str) {
        self.tree.link(ino, folder, name);
        self.touch(folder);
    }

    fn unlink(&mut self, ino: Ino) {
        if let Some(folder) = self.tree.parent(ino) {
            self.tree.unlink(ino);
            self.touch(folder);
        }
    }

    pub(super) fn touch(&mut self, ino: Ino) {
        self.tree.update(ino, |inode| inode.modified = self.now);
    }

    pub(super) fn rename(
        &mut self,
        actor: &Actor,
        from: &DfsPath,
        to: &DfsPath,
        replace: bool,
    ) -> Result<()> {
        let source = self.find(actor, from)?;
        self.require_unlink(actor, source)?;
        // The trash is emptied with the superuser's rights.
        if to.as_str().split('/').any(|name| name == TRASH) {
            self.require_emptying(actor, source)?;
        }
        let walk = self.walk(actor, to)?;
        let replaced = (walk.missing == 0).then_some(walk.deepest);
        if replaced.is_some() && !replace {
            return Err(Error::Exists(to.clone()));
        } else if from == to {
            return Ok(());
        } else if to.starts_with(from) {
            return Err(Error::Invalid(format!("`{from}' to `{to}': is a subdirectory of itself")));
        }
        let folder = match replaced {
            Some(old) => match (self.tree[source].is_folder(), self.tree[old].is_folder()) {
                (true, false) => return Err(Error::NotAFolder(to.clone())),
                (false, true) => return Err(Error::IsAFolder(to.clone())),
                _ if self.tree.last_child(old).is_some() => {
                    return Err(Error::NotEmpty(to.clone()));
                }
                _ => self.require_unlink(actor, old)?,
            },
            None => self.require_folder_for(to, &walk, false).map(|()| walk.deepest)?,
        };
        self.require(actor, folder, WRITE)?;
        let leaving: Vec<_> = replaced.into_iter().chain([source]).collect();
        self.require_room(folder, self.tree.usage(source), &leaving)?;
        if let Some(old) = replaced {
            self.discard(old);
        }
        self.unlink(source);
        self.link(source, folder, to.name());
        Ok(())
    }

    pub(super) fn displace(
        &mut self,
        actor: &Actor,
        from: &DfsPath,
        to: &DfsPath,
        aside: &DfsPath,
    ) -> Result<()> {
        let old = self.find(actor, to)?;
        let folder = self.require_unlink(actor, old)?;
        self.rename(actor, to, aside, false)?;
        self.rename(actor, from, to, false).inspect_err(|_| {
            self.unlink(old);
            self.link(old, folder, to.name());
        })
    }

    pub(super) fn delete(&mut self, actor: &Actor, path: &DfsPath, recursive: bool) -> Result<()> {
        let ino = self.find(actor, path)?;
        self.require_unlink(actor, ino)?;
        if !recursive && self.tree.last_child(ino).is_some() {
            return Err(Error::NotEmpty(path.clone()));
        }
        self.require_emptying(actor, ino)?;
        self.discard(ino);
        Ok(())
    }

    /// Moves the blocks of `sources` to the end of `target`, and deletes the sources.
    pub(super) fn concat(
        &mut self,
        actor: &Actor,
        target: &DfsPath,
        sources: &[DfsPath],
    ) -> Result<()> {
        let file = self.find_closed_file(actor, target, WRITE)?;
        let mut seen = BTreeSet::from([file]);
        let mut parts = Vec::new();
        for source in sources {
            let part = self.find_closed_file(actor, source, READ)?;
            self.require_unlink(actor, part)?;
            if !seen.insert(part) {
                return Err(Error::Invalid(format!("`{source}' is named twice")));
            }
            parts.push(part);
        }
        let replication = self.tree[file].replication;
        let bytes: u64 = parts.iter().map(|&part| self.tree[part].length()).sum();
        let added = Usage { space: bytes * u64::from(replication), ..Usage::default() };
        self.require_room(file, added, &parts)?;
        for part in parts {
            let blocks = self.tree.update(part, |inode| std::mem::take(&mut inode.blocks));
            self.discard(part);
            let changes = blocks
                .iter()
                .map(|block| BlockChange::Replication { block: block.id, replication });
            self.block_changes.extend(changes);
            self.tree.update(file, |inode| {
                let base = inode.length();
                inode
                    .blocks
                    .extend(blocks.iter().map(|&block| Block { end: base + block.end, ..block }));
            });
        }
        self.touch(file);
        Ok(())
    }

    /// Takes `ino` out of the namespace at once. Freeing all that it holds may take more entries.
    pub(super) fn discard(&mut self, ino: Ino) {
        self.unlink(ino);
        self.tables.doomed.push(ino);
        self.reclaim();
    }

    pub fn has_unreclaimed(&self) -> bool {
        !self.tables.doomed.is_empty()
    }

    pub(super) fn reclaim(&mut self) {
        for _ in 0..RECLAIM_STEP {
            let Some(&ino) = self.tables.doomed.last() else { return };
            if let Some(child) = self.tree.last_child(ino) {
                self.tree.unlink(child);
                self.tables.doomed.push(child);
            } else if let Some(open) = self.tables.open_files.remove(&ino) {
                self.block_changes.extend(open.block.map(|block| BlockChange::Dropped(block.id)));
            } else if let Some(block) = self.tree.update(ino, |inode| inode.blocks.pop()) {
                self.block_changes.push(BlockChange::Dropped(block.id));
            } else {
                self.tables.doomed.pop();
                self.tables.quotas.remove(&ino);
                self.tree.remove(ino);
            }
        }
    }
}
