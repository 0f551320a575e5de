//! The server's side of DIGEST-MD5 (RFC 2831), by which a client shows that it holds a token without
//! sending the secret part. It only authenticates: what follows is not encrypted.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use minihdfs_proto::security::{Signer, UserToken};

pub const REALM: &str = "default";

pub struct Challenge {
    nonce: String,
}

impl Challenge {
    pub fn new() -> Self {
        Self { nonce: STANDARD.encode(rand::random::<[u8; 30]>()) }
    }

    pub fn text(&self) -> String {
        let nonce = &self.nonce;
        format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#)
    }

    /// The token that the response proves, and the server's own proof.
    pub fn check(&self, response: &[u8], signer: &Signer) -> Option<(UserToken, String)> {
        // No value that counts here can hold a comma.
        let pairs = str::from_utf8(response).ok()?.split(',').filter_map(|it| it.split_once('='));
        let fields: HashMap<_, _> =
            pairs.map(|(name, it)| (name.trim(), it.trim_matches('"'))).collect();
        let [user, client_nonce, count, uri, proof] =
            ["username", "cnonce", "nc", "digest-uri", "response"].map(|name| fields.get(name));
        let (user, client_nonce, count, uri, nonce) =
            (user?, client_nonce?, count?, uri?, &self.nonce);
        let token = signer.sign(crate::token::claims(&STANDARD.decode(user).ok()?)?);

        let secret = Md5::digest(format!("{user}:{REALM}:{}", STANDARD.encode(token.signature)));
        let session =
            hex_md5([&secret[..], format!(":{nonce}:{client_nonce}").as_bytes()].concat());
        let digest = |method| {
            let request = hex_md5(format!("{method}:{uri}"));
            hex_md5(format!("{session}:{nonce}:{count}:{client_nonce}:auth:{request}"))
        };
        // `blake3::Hash` compares in constant time.
        (blake3::hash(proof?.as_bytes()) == blake3::hash(digest("AUTHENTICATE").as_bytes()))
            .then(|| (token, format!("rspauth={}", digest(""))))
    }
}

fn hex_md5(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Md5::digest(bytes))
}
