//! Finding out who is calling.

use std::net::IpAddr;

use ipnet::IpNet;
use minihdfs_client::Client;
use minihdfs_proto::security::{
    Identity, LENT_FOR_A_TOKEN, Purpose, Role, SYSTEM_USER, Signer, UserToken, check_account_name,
};
use minihdfs_proto::{Error, Result, Timestamp};

use crate::TokenText;
use crate::hadoop::view::Directory;
use crate::hadoop::{Exception, Outcome};

const WAYS_IN: &str = "this cluster does not go by stated user names. Show a token from `hdfs admin token`, \
    or have the NameNodes started with --trust-usernames";

pub struct Gate {
    /// With a NameNode's rights, so it is never used as it is.
    pub(crate) client: Client,
    pub signer: Signer,
    /// Where callers may state their names.
    pub trusted: Vec<IpNet>,
    pub directory: Directory,
    pub openings: crate::webhdfs::Openings,
    /// Of the web pages.
    pub is_secure: bool,
    pub port: u16,
}

pub struct Caller {
    pub identity: Identity,
    /// With the caller's rights. The NameNode checks on each call that they have not been revoked.
    pub client: Client,
    pub expires: Timestamp,
    pub address: IpAddr,
}

impl Gate {
    pub fn admit(&self, token: &str, purpose: Purpose, address: IpAddr) -> Result<Caller> {
        let malformed = || Error::Denied("that is not a token from `hdfs admin token`".to_owned());
        self.check(&UserToken::from_text(token).ok_or_else(malformed)?, purpose, address)
    }

    pub fn check(&self, token: &UserToken, purpose: Purpose, address: IpAddr) -> Result<Caller> {
        Ok(self.caller(self.signer.check(token, purpose)?, token.claims.expires, address))
    }

    /// Takes a caller's word for its name, where that is allowed. It is never an administrator.
    pub fn believe(&self, name: &str, address: IpAddr) -> Result<Caller> {
        if !self.trusted.iter().any(|network| network.contains(&address.to_canonical())) {
            return Err(Error::Denied(WAYS_IN.to_owned()));
        } else if name.is_empty() {
            return Err(Error::Denied(
                "state a user name, as with user.name=, or show a token".to_owned(),
            ));
        } else if name == SYSTEM_USER {
            return Err(Error::Denied(format!(
                "{name} owns the root, and needs a token; state another name"
            )));
        }
        check_account_name(name)?;
        let (generation, lent_for) = (u32::MAX, Some(LENT_FOR_A_TOKEN.to_owned()));
        let identity = Identity { generation, lent_for, ..Identity::new(name, Role::User) };
        Ok(self.caller(identity, Timestamp(i64::MAX), address))
    }

    fn caller(&self, identity: Identity, expires: Timestamp, address: IpAddr) -> Caller {
        let client = self.client.on_behalf_of(identity.clone());
        Caller { identity, client, expires, address: address.to_canonical() }
    }
}

impl Caller {
    /// A connection may outlast its token. And a gateway that is cut off says so at once, so that its
    /// clients try another.
    pub async fn require_service(&self) -> Outcome<()> {
        if self.expires <= Timestamp::now() {
            return Err(Exception::new(Exception::INVALID_TOKEN, "the token has expired"));
        }
        Ok(self.client.namenodes().require_leader().await?)
    }
}

/// The token in an `Authorization: Bearer` header.
pub fn bearer(headers: &axum::http::HeaderMap) -> Option<&str> {
    let value = headers.get(axum::http::header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}
