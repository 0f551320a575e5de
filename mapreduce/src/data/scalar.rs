//! Bytes, text and numbers as keys and values.

use anyhow::Context;

use super::{Datum, Key, Scratch};
use crate::Result;

const CUT_SHORT: &str = "a record is cut short";

/// Inside a tuple, bytes end with `00 00`, and a zero among them becomes `00 01`.
impl Datum for Vec<u8> {
    type View<'a> = &'a [u8];

    #[inline]
    fn encode(bytes: &&[u8], is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        let mut rest = *bytes;
        while !is_last && let Some(zero) = memchr::memchr(0, rest) {
            out.extend_from_slice(&rest[..=zero]);
            out.push(1);
            rest = &rest[zero + 1..];
        }
        out.extend_from_slice(rest);
        if !is_last {
            out.extend_from_slice(&[0, 0]);
        }
        Ok(())
    }

    #[inline]
    fn decode<'a>(bytes: &mut &'a [u8], is_last: bool, scratch: &'a Scratch) -> Result<&'a [u8]> {
        if is_last {
            return Ok(std::mem::take(bytes));
        }
        let end = memchr::memchr_iter(0, bytes)
            .find(|&zero| bytes.get(zero + 1) == Some(&0))
            .context(CUT_SHORT)?;
        let escaped = &bytes[..end];
        *bytes = &bytes[end + 2..];
        if !escaped.contains(&0) {
            return Ok(escaped);
        }
        let is_kept = |&place: &usize| place == 0 || escaped[place - 1] != 0;
        let plain: Vec<u8> = (0..end).filter(is_kept).map(|place| escaped[place]).collect();
        Ok(scratch.alloc_slice_copy(&plain))
    }

    #[inline]
    fn as_encoded<'a>(bytes: &'a &[u8]) -> Option<&'a [u8]> {
        Some(bytes)
    }

    fn own(bytes: &[u8]) -> Self {
        bytes.to_vec()
    }

    fn view(&self) -> &[u8] {
        self
    }
}

impl Key for Vec<u8> {
    /// `31 * hash + byte` over signed bytes, from 1.
    #[inline]
    fn hash(bytes: &&[u8]) -> i32 {
        let step =
            |hash: i32, &byte: &u8| hash.wrapping_mul(31).wrapping_add(byte.cast_signed().into());
        // Four bytes at a time, so that each multiplication need not wait for the one before.
        let (fours, rest) = bytes.as_chunks::<4>();
        let hash = fours.iter().fold(1i32, |hash, four| {
            hash.wrapping_mul(31 * 31 * 31 * 31).wrapping_add(four.iter().fold(0, step))
        });
        rest.iter().fold(hash, step)
    }
}

impl Datum for String {
    type View<'a> = &'a str;

    #[inline]
    fn encode(text: &&str, is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        Vec::encode(&text.as_bytes(), is_last, out)
    }

    #[inline]
    fn decode<'a>(bytes: &mut &'a [u8], is_last: bool, scratch: &'a Scratch) -> Result<&'a str> {
        Ok(str::from_utf8(Vec::decode(bytes, is_last, scratch)?)?)
    }

    #[inline]
    fn as_encoded<'a>(text: &'a &str) -> Option<&'a [u8]> {
        Some(text.as_bytes())
    }

    fn own(text: &str) -> Self {
        text.to_owned()
    }

    fn view(&self) -> &str {
        self
    }
}

impl Key for String {
    #[inline]
    fn hash(text: &&str) -> i32 {
        <Vec<u8> as Key>::hash(&text.as_bytes())
    }
}

/// A type that is its own view, with how to encode, decode and hash it.
macro_rules! scalar {
    ($type:ty, |$value:ident, $out:ident| $encode:expr, |$bytes:ident| $decode:expr, $hash:expr) => {
        impl Datum for $type {
            type View<'a> = Self;

            #[inline]
            fn encode(&$value: &Self, _: bool, $out: &mut Vec<u8>) -> Result<()> {
                let () = $encode;
                Ok(())
            }

            #[inline]
            fn decode($bytes: &mut &[u8], _: bool, _: &Scratch) -> Result<Self> {
                Ok($decode)
            }

            #[inline]
            fn own(value: Self) -> Self {
                value
            }

            #[inline]
            fn view(&self) -> Self {
                *self
            }
        }

        impl Key for $type {
            #[inline]
            fn hash(&$value: &Self) -> i32 {
                $hash
            }
        }
    };
}

const SIGN: u64 = 1 << 63;

scalar!(u64, |n, out| put_unsigned(n, out), |bytes| take_unsigned(bytes)?, n as i32);
scalar!(u32, |n, out| put_unsigned(n.into(), out), |bytes| take_unsigned(bytes)? as u32, n as i32);
scalar!(u8, |n, out| out.push(n), |bytes| u8::from_be_bytes(take(bytes)?), n.into());
scalar!(bool, |flag, out| out.push(flag.into()), |bytes| take(bytes)? != [0], i32::from(!flag));
scalar!(
    i64,
    |n, out| out.extend((n ^ i64::MIN).to_be_bytes()),
    |bytes| i64::from_be_bytes(take(bytes)?) ^ i64::MIN,
    n as i32
);
scalar!(
    i32,
    |n, out| out.extend((n ^ i32::MIN).to_be_bytes()),
    |bytes| i32::from_be_bytes(take(bytes)?) ^ i32::MIN,
    n
);
scalar!(f64, |x, out| put_float(x, out), |bytes| take_float(bytes)?, hash_float(x));
scalar!(
    f32,
    |x, out| put_float(x.into(), out),
    |bytes| take_float(bytes)? as f32,
    hash_float(x.into())
);
scalar!((), |_unit, _out| (), |_bytes| (), 0);

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (&taken, rest) = bytes.split_first_chunk().context(CUT_SHORT)?;
    *bytes = rest;
    Ok(taken)
}

/// A number below this is one byte. Any other is a byte that gives its length, then its bytes.
const ONE_BYTE: u8 = 248;

#[inline]
fn put_unsigned(number: u64, out: &mut Vec<u8>) {
    if number < ONE_BYTE.into() {
        return out.push(number as u8);
    }
    let unused = number.leading_zeros() as u8 / 8;
    out.push(u8::MAX - unused);
    out.extend_from_slice(&number.to_be_bytes()[unused.into()..]);
}

#[inline]
fn take_unsigned(bytes: &mut &[u8]) -> Result<u64> {
    let [first] = take(bytes)?;
    if first < ONE_BYTE {
        return Ok(first.into());
    }
    let digits = bytes.split_off(..usize::from(first - ONE_BYTE) + 1).context(CUT_SHORT)?;
    Ok(digits.iter().fold(0, |number, &digit| number << 8 | u64::from(digit)))
}

/// Sorts as `f64::total_cmp` does.
#[inline]
fn put_float(number: f64, out: &mut Vec<u8>) {
    let bits = number.to_bits();
    out.extend(if bits & SIGN == 0 { bits | SIGN } else { !bits }.to_be_bytes());
}

#[inline]
fn take_float(bytes: &mut &[u8]) -> Result<f64> {
    let bits = u64::from_be_bytes(take(bytes)?);
    Ok(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }))
}

/// The low bits of round numbers are all zero, so the whole is mixed.
fn hash_float(number: f64) -> i32 {
    xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()) as i32
}
