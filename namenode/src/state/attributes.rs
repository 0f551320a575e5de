//! Changing modes, owners, times, replication and quotas.

use minihdfs_proto::namenode::{Attribute, Quota, REPLICATIONS, Usage};
use minihdfs_proto::{DfsPath, Error, Name, Result};

use super::access::WRITE;
use super::{Actor, BlockChange, State};
use crate::tree::Ino;

impl State {
    pub(super) fn set(
        &mut self,
        actor: &Actor,
        path: &DfsPath,
        attribute: Attribute,
    ) -> Result<()> {
        let ino = self.find(actor, path)?;
        match attribute {
            Attribute::Mode(mode) => {
                self.require_owner(actor, ino)?;
                self.tree.update(ino, |inode| inode.mode = mode & 0o1777);
            }
            Attribute::Owner { user, group } => self.set_owner(actor, ino, user, group)?,
            Attribute::Times { modified, accessed } => {
                self.require_owner(actor, ino).or_else(|_| self.require(actor, ino, WRITE))?;
                self.tree.update(ino, |inode| {
                    inode.modified = modified.unwrap_or(inode.modified);
                    inode.accessed = accessed.unwrap_or(inode.accessed);
                });
            }
            Attribute::Replication(replication) => {
                self.set_replication(actor, path, replication)?
            }
            Attribute::NameQuota(limit) => self.quota_to_set(actor, ino)?.names = limit,
            Attribute::SpaceQuota(limit) => self.quota_to_set(actor, ino)?.space = limit,
        }
        Ok(())
    }

    fn set_owner(
        &mut self,
        actor: &Actor,
        ino: Ino,
        user: Option<Name>,
        group: Option<Name>,
    ) -> Result<()> {
        self.require_owner(actor, ino)?;
        let accounts = &mut self.tables.accounts;
        if !actor.is_superuser {
            if user.as_ref().is_some_and(|user| *user != actor.name) {
                return Err(Error::Denied("only an administrator may give a file away".to_owned()));
            }
            let is_allowed = |group: &Name| {
                accounts.is_member(&actor.name, group)
                    || group == accounts.name(self.tree[ino].group)
            };
            if let Some(group) = group.as_ref().filter(|group| !is_allowed(group)) {
                return Err(Error::Denied(format!("{} is not in group {group}", actor.name)));
            }
        }
        let owner = user.map(|user| accounts.intern(&user)).transpose()?;
        let group = group.map(|group| accounts.intern(&group)).transpose()?;
        self.tree.update(ino, |inode| {
            inode.owner = owner.unwrap_or(inode.owner);
            inode.group = group.unwrap_or(inode.group);
        });
        Ok(())
    }

    fn set_replication(&mut self, actor: &Actor, path: &DfsPath, replication: u8) -> Result<()> {
        check_replication(replication)?;
        let file = self.find_file(actor, path, WRITE)?;
        let inode = &self.tree[file];
        let space = inode.length() * u64::from(replication.saturating_sub(inode.replication));
        self.require_room(file, Usage { space, ..Usage::default() }, &[])?;
        let changes = inode
            .blocks
            .iter()
            .map(|block| BlockChange::Replication { block: block.id, replication });
        self.block_changes.extend(changes);
        self.tree.update(file, |inode| inode.replication = replication);
        Ok(())
    }

    fn quota_to_set(&mut self, actor: &Actor, folder: Ino) -> Result<&mut Quota> {
        if !actor.is_superuser {
            return Err(Error::Denied("only an administrator may set a quota".to_owned()));
        } else if !self.tree[folder].is_folder() {
            return Err(Error::NotAFolder(self.tree.path(folder)));
        }
        Ok(self.tables.quotas.entry(folder).or_default())
    }
}

pub(super) fn check_replication(replication: u8) -> Result<()> {
    if REPLICATIONS.contains(&replication) {
        return Ok(());
    }
    Err(Error::Invalid(format!("the replication must be 1 to {}", REPLICATIONS.end())))
}
