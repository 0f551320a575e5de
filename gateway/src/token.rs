//! Users' tokens in the form of Hadoop's delegation tokens, so that one serves every client.

use std::net::ToSocketAddrs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use minihdfs_client::NAME_SERVICE;
use minihdfs_mapreduce::sequence::vint::{self, put_sized, take_sized};
use minihdfs_proto::Timestamp;
use minihdfs_proto::security::{Claims, Purpose, UserToken};

pub const KIND: &str = "HDFS_DELEGATION_TOKEN";

/// Hadoop's layout. Its sequence number is the user's generation, and its key id the two flags.
pub fn identifier(claims: &Claims) -> Vec<u8> {
    let mut bytes = vec![0];
    for text in [claims.user.as_str(), "", ""] {
        put_sized(&mut bytes, text.as_bytes());
    }
    let flags = i64::from(claims.is_admin) + 2 * i64::from(claims.purpose == Purpose::SignIn);
    for number in [0, claims.expires.0, claims.generation.cast_signed().into(), flags] {
        vint::put(&mut bytes, number);
    }
    bytes
}

pub fn claims(identifier: &[u8]) -> Option<Claims> {
    let rest = &mut identifier.strip_prefix(&[0])?;
    let [user, _, _] = [(); 3].map(|()| take_sized(rest));
    let [_, expires, generation, flags] = [(); 4].map(|()| vint::read(rest).ok());
    Some(Claims {
        user: str::from_utf8(user?).ok()?.into(),
        is_admin: flags? & 1 != 0,
        generation: i32::try_from(generation?).ok()?.cast_unsigned(),
        purpose: if flags? & 2 == 0 { Purpose::Access } else { Purpose::SignIn },
        expires: Timestamp(expires?),
    })
}

fn put_token(bytes: &mut Vec<u8>, token: &UserToken, kind: &str, service: &str) {
    for field in
        [&identifier(&token.claims), &token.signature[..], kind.as_bytes(), service.as_bytes()]
    {
        put_sized(bytes, field);
    }
}

/// What `HADOOP_TOKEN_FILE_LOCATION` names. A client looks a token up by its kind and by the address
/// that it calls, so there is an entry for each of `urls`, and for the name service.
pub fn token_file(token: &UserToken, urls: &[String]) -> Vec<u8> {
    let mut entries = vec![(KIND, format!("ha-hdfs:{NAME_SERVICE}"))];
    for (scheme, address) in urls.iter().filter_map(|url| url.split_once("://")) {
        let (kind, scheme) = match scheme {
            "http" => ("WEBHDFS delegation", "webhdfs"),
            "https" => ("SWEBHDFS delegation", "swebhdfs"),
            _ => (KIND, scheme),
        };
        let numeric = address.to_socket_addrs().into_iter().flatten().map(|it| it.to_string());
        let services = numeric.chain([address.to_owned(), format!("ha-{scheme}:{NAME_SERVICE}")]);
        entries.extend(services.map(|service| (kind, service)));
    }
    entries.sort();
    entries.dedup();
    let mut bytes = b"HDTS\0".to_vec();
    vint::put(&mut bytes, entries.len() as i64);
    for (kind, service) in entries {
        put_sized(&mut bytes, service.as_bytes());
        put_token(&mut bytes, token, kind, &service);
    }
    // No secret keys follow.
    bytes.push(0);
    bytes
}

/// A token as people and URLs carry it.
pub trait TokenText: Sized {
    fn to_text(&self) -> String;
    fn from_text(text: &str) -> Option<Self>;
}

impl TokenText for UserToken {
    fn to_text(&self) -> String {
        let mut bytes = Vec::new();
        put_token(&mut bytes, self, KIND, "");
        URL_SAFE_NO_PAD.encode(bytes)
    }

    fn from_text(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text.trim().trim_end_matches('=')).ok()?;
        let rest = &mut &bytes[..];
        Some(Self {
            claims: claims(take_sized(rest)?)?,
            signature: take_sized(rest)?.try_into().ok()?,
        })
    }
}
