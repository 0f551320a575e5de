//! Keys and values that are made of others.

use std::cmp::Reverse;

use super::{Datum, Field, Key, Scratch};
use crate::Result;

macro_rules! tuple {
    ($($part:ident $index:tt),+; $last:tt) => {
        impl<$($part: Datum),+> Datum for ($($part,)+) {
            type View<'a> = ($($part::View<'a>,)+);

            #[inline]
            fn encode(view: &Self::View<'_>, is_last: bool, out: &mut Vec<u8>) -> Result<()> {
                $($part::encode(&view.$index, is_last && $index == $last, out)?;)+
                Ok(())
            }

            #[inline]
            fn decode<'a>(bytes: &mut &'a [u8], is_last: bool, scratch: &'a Scratch) -> Result<Self::View<'a>> {
                Ok(($($part::decode(bytes, is_last && $index == $last, scratch)?,)+))
            }

            #[inline]
            fn own(view: Self::View<'_>) -> Self {
                ($($part::own(view.$index),)+)
            }

            #[inline]
            fn view(&self) -> Self::View<'_> {
                ($(self.$index.view(),)+)
            }
        }

        impl<$($part: Key),+> Key for ($($part,)+) {
            #[inline]
            fn hash(view: &Self::View<'_>) -> i32 {
                [$($part::hash(&view.$index)),+].into_iter().fold(0, |hash: i32, part| hash.wrapping_mul(31).wrapping_add(part))
            }
        }

        /// The parts, with tabs between them.
        impl<$($part: Field),+> Field for ($($part,)+) {
            #[inline]
            fn write_text(&self, out: &mut Vec<u8>) {
                $(
                    self.$index.write_text(out);
                    if $index != $last {
                        out.push(b'\t');
                    }
                )+
            }
        }
    };
}

tuple!(A 0, B 1; 1);
tuple!(A 0, B 1, C 2; 2);
tuple!(A 0, B 1, C 2, D 3; 3);

/// Sorts from largest to smallest.
impl<D: Datum> Datum for Reverse<D> {
    type View<'a> = Reverse<D::View<'a>>;

    #[inline]
    fn encode(Reverse(view): &Self::View<'_>, _: bool, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        // Even last it must show its end, or a prefix would still come first.
        D::encode(view, false, out)?;
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        Ok(())
    }

    #[inline]
    fn decode<'a>(bytes: &mut &'a [u8], _: bool, scratch: &'a Scratch) -> Result<Self::View<'a>> {
        let mut inverted: &[u8] = scratch.alloc_slice_fill_iter(bytes.iter().map(|byte| !byte));
        let view = D::decode(&mut inverted, false, scratch)?;
        *bytes = &bytes[bytes.len() - inverted.len()..];
        Ok(Reverse(view))
    }

    fn own(Reverse(view): Self::View<'_>) -> Self {
        Reverse(D::own(view))
    }

    fn view(&self) -> Self::View<'_> {
        Reverse(self.0.view())
    }
}

impl<K: Key> Key for Reverse<K> {
    fn hash(Reverse(view): &Self::View<'_>) -> i32 {
        K::hash(view)
    }
}

impl<F: Field> Field for Reverse<F> {
    fn write_text(&self, out: &mut Vec<u8>) {
        self.0.write_text(out);
    }
}

/// A key for a secondary sort. Records are partitioned and grouped by the first part, and within a
/// group they come in the order of the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Then<Group, Order>(pub Group, pub Order);

impl<G: Datum, O: Datum> Datum for Then<G, O> {
    type View<'a> = Then<G::View<'a>, O::View<'a>>;

    #[inline]
    fn encode(Then(group, order): &Self::View<'_>, is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        G::encode(group, false, out)?;
        O::encode(order, is_last, out)
    }

    #[inline]
    fn decode<'a>(
        bytes: &mut &'a [u8],
        is_last: bool,
        scratch: &'a Scratch,
    ) -> Result<Self::View<'a>> {
        Ok(Then(G::decode(bytes, false, scratch)?, O::decode(bytes, is_last, scratch)?))
    }

    fn own(Then(group, order): Self::View<'_>) -> Self {
        Then(G::own(group), O::own(order))
    }

    fn view(&self) -> Self::View<'_> {
        Then(self.0.view(), self.1.view())
    }
}

impl<G: Key, O: Key> Key for Then<G, O> {
    #[inline]
    fn hash(Then(group, _): &Self::View<'_>) -> i32 {
        G::hash(group)
    }

    #[inline]
    fn group<'a>(encoded: &'a [u8], scratch: &Scratch) -> Result<Option<&'a [u8]>> {
        let mut rest = encoded;
        G::decode(&mut rest, false, scratch)?;
        Ok(Some(&encoded[..encoded.len() - rest.len()]))
    }
}

impl<G: Field, O: Field> Field for Then<G, O> {
    fn write_text(&self, out: &mut Vec<u8>) {
        (&self.0, &self.1).write_text(out);
    }
}
