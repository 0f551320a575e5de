//! The lists of users and nodes.

use minihdfs_proto::admin::{Account, AdminEdit, Service};
use minihdfs_proto::security::{Principal, check_account_name};
use minihdfs_proto::{Error, Name, Result};

use super::accounts::SYSTEM_USER_ID;
use super::{NodeId, State};
use crate::tree::Ino;
use minihdfs_proto::security::SYSTEM_USER;

const MAX_NODES: usize = 10_000;

impl State {
    pub(super) fn administer(&mut self, edit: AdminEdit) -> Result<()> {
        match edit {
            AdminEdit::SetUser { name, account } => self.set_user(name, account),
            AdminEdit::SetService { node, service } => self.set_service(&node, service),
            AdminEdit::Revoke(principal) => self.revoke(principal),
        }
    }

    fn set_user(&mut self, name: Name, account: Account) -> Result<()> {
        if name == SYSTEM_USER && !account.is_admin {
            return Err(Error::Invalid(format!("only an administrator can be called {name}")));
        }
        account.groups.iter().try_for_each(|group| check_account_name(group))?;
        let owner = self.tables.accounts.intern(&name)?;
        let homes = match self.tree.child(Ino::ROOT, "user") {
            Some(homes) => homes,
            None => self.add_folder(Ino::ROOT, "user", SYSTEM_USER_ID, 0o755),
        };
        if self.tree[homes].is_folder() && self.tree.child(homes, &name).is_none() {
            self.add_folder(homes, &name, owner, 0o700);
        }
        let accounts = &mut self.tables.accounts;
        let is_admin = account.is_admin;
        // The role is in the certificate, so taking it away means ending the certificate.
        if accounts.users.insert(name.clone(), account).is_some_and(|old| old.is_admin && !is_admin)
        {
            accounts.revocations.revoke(Principal::User(name));
        }
        Ok(())
    }

    fn revoke(&mut self, principal: Principal) -> Result<()> {
        match &principal {
            Principal::Node(name) => self.set_service(name, Service::Removed)?,
            Principal::NameNode(_) => {
                return Err(Error::Invalid("use `hdfs admin remove-namenode`".to_owned()));
            }
            Principal::Invitation(_) => {}
            Principal::User(name) => {
                let unknown = || Error::Invalid(format!("there is no user {name}"));
                self.tables.accounts.users.remove(name).ok_or_else(unknown)?;
            }
        }
        self.tables.accounts.revocations.revoke(principal);
        Ok(())
    }

    fn set_service(&mut self, name: &str, service: Service) -> Result<()> {
        let unknown =
            || Error::Invalid(format!("there is no DataNode {name}; see `hdfs admin report`"));
        let node = self.node_id(name).ok_or_else(unknown)?;
        self.tables.nodes[usize::from(node.0)].1 = service;
        Ok(())
    }

    /// Finds a node that has not been removed.
    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        let is_it =
            |(known, service): &(Name, Service)| known == name && *service != Service::Removed;
        self.tables.nodes.iter().position(is_it).map(|index| NodeId(index as u16))
    }

    pub(super) fn add_node(&mut self, name: Name) -> Result<()> {
        if self.node_id(&name).is_none() {
            if self.tables.nodes.len() == MAX_NODES {
                return Err(Error::Invalid(format!("a cluster can have {MAX_NODES} DataNodes")));
            }
            self.tables.nodes.push((name, Service::Active));
        }
        Ok(())
    }
}
