//! Users' tokens in the form of Hadoop's delegation tokens, so that one serves every client.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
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
