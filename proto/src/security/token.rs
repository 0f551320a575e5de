use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{BlockId, Error, Result, Tick};

const LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockAccess {
    Read,
    Write,
}

/// The NameNode's word that the bearer may read or write one block, for a few minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockToken {
    pub block: BlockId,
    expires: Tick,
    signature: [u8; blake3::OUT_LEN],
}

/// Signs tokens on the NameNode and checks them on DataNodes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenKey(pub [u8; blake3::KEY_LEN]);

impl TokenKey {
    pub fn issue(&self, block: BlockId, access: BlockAccess, now: Tick) -> BlockToken {
        let expires = now + LIFETIME;
        BlockToken { block, expires, signature: self.sign(block, access, expires).into() }
    }

    /// `now` is by the NameNode's clock.
    pub fn check(&self, token: &BlockToken, access: BlockAccess, now: Tick) -> Result<()> {
        // `blake3::Hash` compares in constant time.
        if self.sign(token.block, access, token.expires) == token.signature && now < token.expires {
            return Ok(());
        }
        Err(Error::BadToken(token.block))
    }

    fn sign(&self, block: BlockId, access: BlockAccess, expires: Tick) -> blake3::Hash {
        let fields = [block.0, access as u64, expires.0].map(u64::to_le_bytes);
        blake3::keyed_hash(&self.0, fields.as_flattened())
    }
}

impl fmt::Debug for TokenKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenKey")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_good_for_one_block_one_access_and_a_while() {
        let (key, now) = (TokenKey([1; 32]), Tick(1000));
        let token = key.issue(BlockId(5), BlockAccess::Read, now);
        assert_eq!(key.check(&token, BlockAccess::Read, now), Ok(()));
        assert!(key.check(&token, BlockAccess::Write, now).is_err());
        assert!(key.check(&token, BlockAccess::Read, now + LIFETIME).is_err());
        assert!(TokenKey([2; 32]).check(&token, BlockAccess::Read, now).is_err());
        let other_block = BlockToken { block: BlockId(6), ..token };
        assert!(key.check(&other_block, BlockAccess::Read, now).is_err());
        let extended = BlockToken { expires: Tick(u64::MAX), ..token };
        assert!(key.check(&extended, BlockAccess::Read, now).is_err());
    }
}
