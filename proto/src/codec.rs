//! Values to bytes and back. The only module that knows about bincode.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most memory that the lengths inside one value may claim.
const MAX_DECODED_BYTES: usize = 256 << 20;
const CONFIG: Configuration<LittleEndian, Varint, Limit<MAX_DECODED_BYTES>> =
    bincode::config::standard().with_limit();

/// Encodes one of our own types, none of which can fail to serialize.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    try_encode(value).expect("our types have an infallible Serialize")
}

/// How many bytes [`encode`] would give.
pub fn size<T: Serialize>(value: &T) -> usize {
    bincode::serde::encode_into_std_write(value, &mut std::io::sink(), CONFIG).unwrap_or(0)
}

/// Encodes a value that may come from a user's `Serialize`.
pub fn try_encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(value, CONFIG)
        .map_err(|error| Error::Invalid(format!("cannot encode a value: {error}")))
}

/// Decodes a value that fills `bytes` exactly.
#[inline]
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    match bincode::serde::borrow_decode_from_slice(bytes, CONFIG) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok(_) => Err(Error::Malformed("bytes follow the value".to_owned())),
        Err(error) => Err(Error::Malformed(error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_padded_input_is_refused() {
        let mut bytes = encode(&("name", 7u64));
        assert_eq!(decode(&bytes), Ok(("name", 7u64)));
        assert!(decode::<(&str, u64)>(&bytes[..3]).is_err());
        bytes.push(0);
        assert!(decode::<(&str, u64)>(&bytes).is_err());
    }

    #[test]
    fn a_huge_claimed_length_is_refused_without_allocating_it() {
        let claim = encode(&(1u64 << 50));
        assert!(decode::<String>(&claim).is_err());
        assert!(decode::<Vec<u64>>(&claim).is_err());
    }
}
