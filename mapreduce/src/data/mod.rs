//! Keys and values. The engine only ever compares their bytes, so a key's encoding sorts as the key does.

mod compound;
mod field;
mod scalar;
mod serde;
#[cfg(test)]
mod tests;

pub use self::serde::{Ordered, Serde};
pub use compound::Then;
pub use field::Field;

use crate::Result;

/// The form in which a job emits and receives a `D`: `&[u8]` for `Vec<u8>`, `&str` for `String`, a
/// number for itself, and a tuple of such for a tuple. So no record needs an allocation.
pub type View<'a, D> = <D as Datum>::View<'a>;

/// Memory that a view may borrow if it cannot point into the encoded bytes.
pub type Scratch = bumpalo::Bump;

/// A type that can be a value.
pub trait Datum: Default + Send + Sized + 'static {
    /// What a job emits and receives: see [`View`].
    type View<'a>: Field;

    /// Appends the encoding. Unless it `is_last`, it must show where it ends.
    fn encode(view: &Self::View<'_>, is_last: bool, out: &mut Vec<u8>) -> Result<()>;

    /// Takes one encoding from the front of `bytes`.
    fn decode<'a>(
        bytes: &mut &'a [u8],
        is_last: bool,
        scratch: &'a Scratch,
    ) -> Result<Self::View<'a>>;

    /// The last encoding, if the view holds it already. That spares a copy.
    #[inline]
    fn as_encoded<'a>(_view: &'a Self::View<'_>) -> Option<&'a [u8]> {
        None
    }

    /// A copy that borrows nothing.
    fn own(view: Self::View<'_>) -> Self;

    /// The reverse of [`own`](Self::own).
    fn view(&self) -> Self::View<'_>;
}

/// A type that can be a key. For an order of your own, implement it with an encoding that sorts so.
pub trait Key: Datum {
    /// Equal to Hadoop's for text and integers, so that keys land in the same part files.
    fn hash(view: &Self::View<'_>) -> i32;

    /// All keys whose encodings start with these bytes go to one call of `reduce`. With `None`, only
    /// equal keys do.
    #[inline]
    fn group<'a>(_encoded: &'a [u8], _scratch: &Scratch) -> Result<Option<&'a [u8]>> {
        Ok(None)
    }
}

/// The reducer that Hadoop chooses for a key with this hash.
#[inline]
pub fn partition_of_hash(hash: i32, reducers: u32) -> u32 {
    (hash & i32::MAX).cast_unsigned() % reducers
}

/// Decodes a whole key or value.
#[inline]
pub(crate) fn decode<'a, D: Datum>(
    mut bytes: &'a [u8],
    scratch: &'a Scratch,
) -> Result<D::View<'a>> {
    D::decode(&mut bytes, true, scratch)
}

/// The encoding of a whole key or value, which is put in `buffer` unless the view holds it.
#[inline(always)]
pub(crate) fn encode<'a, D: Datum>(
    view: &'a D::View<'_>,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8]> {
    if let Some(bytes) = D::as_encoded(view) {
        return Ok(bytes);
    }
    buffer.clear();
    D::encode(view, true, buffer)?;
    Ok(buffer)
}
