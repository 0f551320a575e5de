//! Finding out who is calling.

use minihdfs_client::Client;
use minihdfs_proto::security::{Identity, Purpose, Signer, UserToken};
use minihdfs_proto::{Error, Result};

use crate::TokenText;
use crate::http::HttpServer;

pub struct Gate {
    /// With a NameNode's rights, so it is never used as it is.
    client: Client,
    pub signer: Signer,
    pub is_secure: bool,
    pub port: u16,
}

pub struct Caller {
    pub identity: Identity,
    /// With the caller's rights. The NameNode checks on each call that they have not been revoked.
    pub client: Client,
}

impl Gate {
    pub fn new(client: Client, signer: Signer, http: &HttpServer) -> Self {
        Self { client, signer, is_secure: http.is_secure(), port: http.port() }
    }

    pub fn admit(&self, token: &str, purpose: Purpose) -> Result<Caller> {
        let malformed = || Error::Denied("that is not a token from `hdfs admin token`".to_owned());
        let token = UserToken::from_text(token).ok_or_else(malformed)?;
        let identity = self.signer.check(&token, purpose)?;
        Ok(Caller { client: self.client.on_behalf_of(identity.clone()), identity })
    }
}

/// The token in an `Authorization: Bearer` header.
pub fn bearer(headers: &axum::http::HeaderMap) -> Option<&str> {
    let value = headers.get(axum::http::header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}
