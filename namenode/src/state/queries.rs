//! Reading the namespace.

use minihdfs_proto::namenode::{FileRef, FileStatus, FileVersion, Listing, Summary};
use minihdfs_proto::{DfsPath, Error, Result};

use super::access::{READ, SEARCH};
use super::{Actor, State};
use crate::tree::Ino;

const LISTING_PAGE: usize = 2000;

impl State {
    pub fn status(&self, ino: Ino) -> FileStatus {
        let (inode, accounts) = (&self.tree[ino], &self.tables.accounts);
        let open = self.tables.open_files.get(&ino);
        let synced = open.and_then(|open| open.readable_block()).map_or(0, |block| block.synced);
        FileStatus {
            id: self.tree.id(ino),
            name: inode.name().into(),
            is_folder: inode.is_folder(),
            length: inode.length() + synced,
            replication: inode.replication,
            block_size: inode.block_size.into(),
            owner: accounts.name(inode.owner).clone(),
            group: accounts.name(inode.group).clone(),
            mode: inode.mode,
            modified: inode.modified,
            accessed: inode.accessed,
            is_open: open.is_some(),
            children: if inode.is_folder() { self.tree.child_count(ino) as u32 } else { 0 },
        }
    }

    pub fn version(&self, file: Ino) -> FileVersion {
        FileVersion { file: self.tree.id(file), truncations: self.tree[file].truncations }
    }

    pub fn list(&self, actor: &Actor, path: &DfsPath, after: &str) -> Result<Listing> {
        let folder = self.find(actor, path)?;
        if !self.tree[folder].is_folder() {
            return Err(Error::NotAFolder(path.clone()));
        }
        self.require(actor, folder, READ | SEARCH)?;
        let mut children = self.tree.children_after(folder, after);
        let entries = children.by_ref().take(LISTING_PAGE).map(|ino| self.status(ino)).collect();
        Ok(Listing { entries, has_more: children.next().is_some() })
    }

    pub fn summarize(&self, actor: &Actor, path: &DfsPath) -> Result<Summary> {
        let ino = self.find(actor, path)?;
        let is_folder = |&ino: &Ino| self.tree[ino].is_folder();
        let mut folders: Vec<_> =
            Some(ino).filter(|_| !actor.is_superuser).into_iter().filter(is_folder).collect();
        while let Some(folder) = folders.pop() {
            self.require(actor, folder, READ | SEARCH)?;
            if self.tree.usage(folder).folders > 1 {
                folders.extend(self.tree.children_after(folder, "").filter(is_folder));
            }
        }
        let quota = self.tables.quotas.get(&ino).copied().unwrap_or_default();
        Ok(Summary { usage: self.tree.usage(ino), quota })
    }

    pub fn find_readable(&self, actor: &Actor, file: &FileRef) -> Result<Ino> {
        let seen = match file {
            FileRef::Path(path) => return self.find_file(actor, path, READ),
            FileRef::Seen(version) => *version,
        };
        let is_same = |&file: &Ino| {
            !self.tree[file].is_folder()
                && self.tree.is_reachable(file)
                && self.version(file) == seen
        };
        let file = self.tree.find_id(seen.file).filter(is_same).ok_or(Error::FileChanged)?;
        // Ids can be guessed, so the error must not name what lies in another's folder.
        let allowed =
            self.require_way_to(actor, file).and_then(|()| self.require(actor, file, READ));
        allowed
            .map_err(|_| Error::Denied(format!("{} may no longer read this file", actor.name)))?;
        Ok(file)
    }
}
