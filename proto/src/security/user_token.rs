use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Identity, Role, TokenKey};
use crate::{Error, Name, Result, Timestamp};

/// What [`Identity::lent_for`] says of a caller who has shown a token.
pub const LENT_FOR_A_TOKEN: &str = "a token";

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
}
