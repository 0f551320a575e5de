//! A user's own types as keys and values.

use minihdfs_proto::codec;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Datum, Field, Key, Scratch};
use crate::Result;

/// A value of any serde type. In text output it is JSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Serde<T>(pub T);

/// A key of a serde type, which sorts as `#[derive(Ord)]` would: field by field, and variants in the
/// order that they are declared. It cannot hold maps. In text output it is JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ordered<T>(pub T);

/// An encoding that does not show where it ends is stored as bytes, which do.
macro_rules! wrapper {
    ($wrapper:ident, |$value:ident| $encode:expr, |$bytes:ident| $decode:expr) => {
        impl<T: Serialize + DeserializeOwned + Clone + Default + Send + 'static> Datum
            for $wrapper<T>
        {
            type View<'a> = Self;

            fn encode($wrapper($value): &Self, is_last: bool, out: &mut Vec<u8>) -> Result<()> {
                Vec::encode(&$encode.as_slice(), is_last, out)
            }

            fn decode<'a>(
                bytes: &mut &'a [u8],
                is_last: bool,
                scratch: &'a Scratch,
            ) -> Result<Self> {
                let $bytes = Vec::decode(bytes, is_last, scratch)?;
                Ok(Self($decode))
            }

            fn own(view: Self) -> Self {
                view
            }

            fn view(&self) -> Self {
                self.clone()
            }
        }

        impl<T: Serialize> Field for $wrapper<T> {
            fn write_text(&self, out: &mut Vec<u8>) {
                // Only a mistake in the job's types gets here, such as a map with tuples for keys.
                if let Err(error) = serde_json::to_writer(out, &self.0) {
                    panic!("{} cannot be written as JSON: {error}", std::any::type_name::<T>());
                }
            }
        }
    };
}

wrapper!(Serde, |value| codec::try_encode(value)?, |bytes| codec::decode(bytes)?);
wrapper!(Ordered, |key| memcomparable::to_vec(key)?, |bytes| memcomparable::from_slice(bytes)?);

impl<T: Serialize + DeserializeOwned + Clone + Default + Send + 'static> Key for Ordered<T> {
    /// A key that cannot be encoded fails when it is emitted.
    fn hash(Ordered(key): &Self) -> i32 {
        xxhash_rust::xxh3::xxh3_64(&memcomparable::to_vec(key).unwrap_or_default()) as i32
    }
}
