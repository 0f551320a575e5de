//! Hadoop's variable-length integers, and byte strings that start with one.

use std::io::{self, Read};

pub fn put(out: &mut Vec<u8>, number: i64) {
    if (-112..=127).contains(&number) {
        return out.push(number as u8);
    }
    let (magnitude, mark) = if number < 0 { (!number, 0x80) } else { (number, 0x88) };
    let unused = magnitude.leading_zeros() as u8 / 8;
    out.push(mark + unused);
    out.extend(&magnitude.to_be_bytes()[unused.into()..]);
}

pub fn read(input: &mut impl Read) -> io::Result<i64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes[..1])?;
    let mark = std::mem::take(&mut bytes[0]);
    if !(0x80..0x90).contains(&mark) {
        return Ok(mark.cast_signed().into());
    }
    input.read_exact(&mut bytes[usize::from(mark % 8)..])?;
    Ok(if mark < 0x88 { !i64::from_be_bytes(bytes) } else { i64::from_be_bytes(bytes) })
}

pub fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as i64);
    out.extend(bytes);
}

pub fn take_sized<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = read(input).ok()?.try_into().ok()?;
    input.split_off(..length)
}

#[test]
fn numbers_have_hadoops_bytes() {
    let cases: [(i64, &[u8]); 5] = [
        (127, &[0x7f]),
        (-112, &[0x90]),
        (128, &[0x8f, 0x80]),
        (-113, &[0x87, 0x70]),
        (256, &[0x8e, 1, 0]),
    ];
    for (number, expected) in cases {
        let mut bytes = Vec::new();
        put(&mut bytes, number);
        assert_eq!((&bytes[..], read(&mut &bytes[..]).unwrap()), (expected, number));
    }
}
