use std::collections::BTreeMap;

use minihdfs_proto::admin::Account;
use minihdfs_proto::security::{Revocations, SYSTEM_USER, check_account_name};
use minihdfs_proto::{Error, Name, Result};
use serde::{Deserialize, Serialize};

use crate::tree::AccountId;

pub const SYSTEM_USER_ID: AccountId = AccountId(0);
pub const SYSTEM_GROUP_ID: AccountId = AccountId(1);

/// Users, their groups, and the numbers by which inodes refer to both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accounts {
    names: Vec<Name>,
    ids: BTreeMap<Name, AccountId>,
    pub users: BTreeMap<Name, Account>,
    pub revocations: Revocations,
}

impl Accounts {
    pub fn new() -> Self {
        let names = vec![Name::from(SYSTEM_USER), Name::from("supergroup")];
        let ids = names.iter().cloned().zip([SYSTEM_USER_ID, SYSTEM_GROUP_ID]).collect();
        Self { names, ids, users: BTreeMap::new(), revocations: Revocations::default() }
    }

    pub fn name(&self, id: AccountId) -> &Name {
        &self.names[usize::from(id.0)]
    }

    pub fn intern(&mut self, name: &Name) -> Result<AccountId> {
        if let Some(&id) = self.ids.get(name) {
            return Ok(id);
        }
        check_account_name(name)?;
        let full = |_| Error::Invalid("a cluster can have 65,536 user and group names".to_owned());
        let id = AccountId(self.names.len().try_into().map_err(full)?);
        self.names.push(name.clone());
        self.ids.insert(name.clone(), id);
        Ok(id)
    }

    pub fn is_member(&self, user: &str, group: &Name) -> bool {
        self.users.get(user).is_some_and(|account| account.groups.contains(group))
    }
}
