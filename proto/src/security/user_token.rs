use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Identity, Role, TokenKey};
use crate::namenode::{Change, FileVersion, Lease, Locate, Recover, RenewLease, SuspectReplica};
use crate::rpc::Call;
use crate::{Error, Name, Result, Timestamp};

/// What [`Identity::lent_for`] says of a caller who has shown a token.
pub const LENT_FOR_A_TOKEN: &str = "a token";
/// Likewise for a block token. Its bearer can change only files whose leases it knows.
pub const LENT_FOR_A_BLOCK: &str = "a block";

/// Stands for a user where there are no certificates: over HTTP and `hdfs://`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserToken {
    pub claims: Claims,
    pub signature: [u8; blake3::OUT_LEN],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    pub user: Name,
    pub is_admin: bool,
    /// As in [`Identity`], so revoking the user ends it.
    pub generation: u32,
    pub purpose: Purpose,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Access,
    /// It is good only for a browser's session, since a link is soon in histories and chats.
    SignIn,
    /// For Hadoop's data port.
    Block(Grant),
}

/// What the bearer of a token for Hadoop's data port may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    Read { version: FileVersion, offset: u64, length: u64 },
    Write { lease: Lease, offset: u64 },
}

impl Grant {
    /// Where its block starts in the file.
    pub fn offset(self) -> u64 {
        let (Self::Read { offset, .. } | Self::Write { offset, .. }) = self;
        offset
    }

    fn allows(self, call: u16) -> bool {
        // An append reads the file's tail.
        [Locate::ID, SuspectReplica::ID].contains(&call)
            || matches!(self, Self::Write { .. })
                && [Change::ID, Recover::ID, RenewLease::ID].contains(&call)
    }
}

impl Claims {
    pub fn new(user: &Identity, purpose: Purpose, lifetime: Duration) -> Self {
        let lifetime = lifetime.as_millis().try_into().unwrap_or(i64::MAX);
        Self {
            user: user.name.clone(),
            is_admin: user.role == Role::Admin,
            generation: user.generation,
            purpose,
            expires: Timestamp(Timestamp::now().0.saturating_add(lifetime)),
        }
    }

    /// It is lent, so it can make no credentials and no further tokens.
    pub fn identity(&self) -> Identity {
        Identity {
            name: self.user.clone(),
            role: if self.is_admin { Role::Admin } else { Role::User },
            generation: self.generation,
            lent_for: Some(LENT_FOR_A_TOKEN.to_owned()),
        }
    }
}

/// Signs and checks users' tokens. Only NameNodes have it.
#[derive(Clone, Copy, Debug)]
pub struct Signer(pub(super) TokenKey);

impl Signer {
    pub fn sign(&self, claims: Claims) -> UserToken {
        let signature = blake3::keyed_hash(&self.0.0, &crate::codec::encode(&claims)).into();
        UserToken { claims, signature }
    }

    pub fn check(&self, token: &UserToken, purpose: Purpose) -> Result<Identity> {
        let UserToken { claims, signature } = token;
        // `blake3::Hash` compares in constant time.
        let expected = blake3::Hash::from(self.sign(claims.clone()).signature);
        if expected != *signature || claims.purpose != purpose {
            return Err(Error::Denied("the token is not good for this cluster".to_owned()));
        } else if claims.expires <= Timestamp::now() {
            return Err(Error::Denied(format!(
                "the token expired at {}",
                claims.expires.to_jiff()
            )));
        }
        Ok(claims.identity())
    }

    pub(crate) fn check_for_call(&self, token: &UserToken, call: u16) -> Result<Identity> {
        match token.claims.purpose {
            purpose @ Purpose::Block(grant) if grant.allows(call) => {
                let lent_for = Some(LENT_FOR_A_BLOCK.to_owned());
                Ok(Identity { lent_for, ..self.check(token, purpose)? })
            }
            _ => Err(Error::Denied("a block token does not allow this".to_owned())),
        }
    }

    /// A number that every NameNode finds for `facts`, and nobody else can.
    pub fn derive(&self, facts: &impl Serialize) -> u64 {
        let (mut hasher, mut number) =
            (blake3::Hasher::new_derive_key("minihdfs derived ids"), [0; 8]);
        hasher
            .update(&self.0.0)
            .update(&crate::codec::encode(facts))
            .finalize_xof()
            .fill(&mut number);
        u64::from_le_bytes(number)
    }
}
