//! Following paths, and what permissions and quotas allow.

use minihdfs_proto::namenode::Usage;
use minihdfs_proto::{DfsPath, Error, Result};

use super::{Actor, State};
use crate::tree::Ino;

pub const READ: u16 = 4;
pub const WRITE: u16 = 2;
pub const SEARCH: u16 = 1;
const STICKY: u16 = 0o1000;

/// How far a path exists.
pub struct Walk {
    pub deepest: Ino,
    /// How many of the path's names were found.
    pub depth: usize,
    /// How many were not.
    pub missing: usize,
}

impl State {
    pub(super) fn walk(&self, actor: &Actor, path: &DfsPath) -> Result<Walk> {
        let mut walk = Walk { deepest: Ino::ROOT, depth: 0, missing: path.names().count() };
        for name in path.names() {
            if !self.tree[walk.deepest].is_folder() {
                break;
            }
            self.require(actor, walk.deepest, SEARCH)?;
            let Some(child) = self.tree.child(walk.deepest, name) else { break };
            walk = Walk { deepest: child, depth: walk.depth + 1, missing: walk.missing - 1 };
        }
        Ok(walk)
    }

    pub fn find(&self, actor: &Actor, path: &DfsPath) -> Result<Ino> {
        let walk = self.walk(actor, path)?;
        if walk.missing == 0 { Ok(walk.deepest) } else { Err(Error::NotFound(path.clone())) }
    }

    pub fn find_file(&self, actor: &Actor, path: &DfsPath, access: u16) -> Result<Ino> {
        let file = self.find(actor, path)?;
        if self.tree[file].is_folder() {
            return Err(Error::IsAFolder(path.clone()));
        }
        self.require(actor, file, access)?;
        Ok(file)
    }

    pub fn require(&self, actor: &Actor, ino: Ino, access: u16) -> Result<()> {
        let (inode, accounts) = (&self.tree[ino], &self.tables.accounts);
        let granted = if actor.is_superuser {
            0o7
        } else if self.owns(actor, ino) {
            inode.mode >> 6
        } else if accounts.is_member(&actor.name, accounts.name(inode.group)) {
            inode.mode >> 3
        } else {
            inode.mode
        };
        let verb = match access & !granted & 0o7 {
            0 => return Ok(()),
            lacking if lacking & WRITE != 0 => "write to",
            lacking if lacking & READ != 0 => "read",
            _ => "search",
        };
        Err(self.denied(actor, verb, ino))
    }

    /// Checks the way to an inode that was not reached by a path.
    pub fn require_way_to(&self, actor: &Actor, ino: Ino) -> Result<()> {
        self.tree.lineage(ino).skip(1).try_for_each(|folder| self.require(actor, folder, SEARCH))
    }

    pub(super) fn require_owner(&self, actor: &Actor, ino: Ino) -> Result<()> {
        if actor.is_superuser || self.owns(actor, ino) {
            return Ok(());
        }
        Err(self.denied(actor, "act as the owner of", ino))
    }

    /// Checks that `ino` may be taken out of its folder, and returns that folder.
    pub(super) fn require_unlink(&self, actor: &Actor, ino: Ino) -> Result<Ino> {
        let is_root = || Error::Invalid("`/' cannot be moved, replaced or deleted".to_owned());
        let folder = self.tree.parent(ino).ok_or_else(is_root)?;
        self.require(actor, folder, WRITE)?;
        if self.tree[folder].mode & STICKY != 0 && !self.owns(actor, folder) {
            self.require_owner(actor, ino)?;
        }
        Ok(folder)
    }

    /// Checks that all below `top` may be deleted.
    pub(super) fn require_emptying(&self, actor: &Actor, top: Ino) -> Result<()> {
        let mut folders = if actor.is_superuser { Vec::new() } else { vec![top] };
        while let Some(folder) = folders.pop() {
            if self.tree.last_child(folder).is_none() {
                continue;
            }
            self.require(actor, folder, READ | WRITE | SEARCH)?;
            let is_sticky = self.tree[folder].mode & STICKY != 0;
            // A folder of files alone, however many, needs no closer look.
            if is_sticky || self.tree.usage(folder).folders > 1 {
                for child in self.tree.children_after(folder, "") {
                    if is_sticky {
                        self.require_unlink(actor, child)?;
                    }
                    folders.extend(self.tree[child].is_folder().then_some(child));
                }
            }
        }
        Ok(())
    }

    fn owns(&self, actor: &Actor, ino: Ino) -> bool {
        *self.tables.accounts.name(self.tree[ino].owner) == actor.name
    }

    fn denied(&self, actor: &Actor, verb: &str, ino: Ino) -> Error {
        let (inode, accounts) = (&self.tree[ino], &self.tables.accounts);
        Error::Denied(format!(
            "{} may not {verb} `{}' (owner {}, group {}, mode {:o})",
            actor.name,
            self.tree.path(ino),
            accounts.name(inode.owner),
            accounts.name(inode.group),
            inode.mode,
        ))
    }

    /// Checks the quotas of `folder` and above for `added`, once `leaving` is out of its place.
    pub(super) fn require_room(&self, folder: Ino, added: Usage, leaving: &[Ino]) -> Result<()> {
        let names = |usage: Usage| usage.files + usage.folders;
        for ancestor in self.tree.lineage(folder) {
            let Some(quota) = self.tables.quotas.get(&ancestor) else { continue };
            let is_inside = |ino: &&Ino| self.tree.lineage(**ino).any(|above| above == ancestor);
            let exceeds = |limit: &u64, measure: &dyn Fn(Usage) -> u64| {
                let freed =
                    leaving.iter().filter(is_inside).map(|&ino| measure(self.tree.usage(ino)));
                let growth = measure(added).saturating_sub(freed.sum());
                growth > 0 && measure(self.tree.usage(ancestor)).saturating_add(growth) > *limit
            };
            let limit = if let Some(limit) = quota.names.filter(|limit| exceeds(limit, &names)) {
                format!("{limit} names")
            } else if let Some(limit) =
                quota.space.filter(|limit| exceeds(limit, &|usage| usage.space))
            {
                format!("{limit} bytes, counting every replica,")
            } else {
                continue;
            };
            return Err(Error::QuotaExceeded { folder: self.tree.path(ancestor), limit });
        }
        Ok(())
    }
}
