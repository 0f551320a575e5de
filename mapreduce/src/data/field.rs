use std::io::Write;

use crate::sequence::Writable;

/// Something that a job can write to its output.
pub trait Field {
    /// True for `()`, which takes no place in a line: not even a separator.
    const IS_NOTHING: bool = false;

    /// Appends its form in a text file.
    fn write_text(&self, out: &mut Vec<u8>);

    /// Its form in a SequenceFile. With `None`, it is stored as its text.
    fn writable(&self) -> Option<Writable<'_>> {
        None
    }
}

impl<F: Field + ?Sized> Field for &F {
    const IS_NOTHING: bool = F::IS_NOTHING;

    #[inline]
    fn write_text(&self, out: &mut Vec<u8>) {
        F::write_text(self, out);
    }

    fn writable(&self) -> Option<Writable<'_>> {
        F::writable(self)
    }
}

impl Field for () {
    const IS_NOTHING: bool = true;

    fn write_text(&self, _: &mut Vec<u8>) {}

    fn writable(&self) -> Option<Writable<'_>> {
        Some(Writable::Null)
    }
}

macro_rules! fields {
    ($($($type:ty),+: $write:ident, |$value:ident| $writable:expr;)*) => {$($(
        impl Field for $type {
            #[inline]
            fn write_text(&self, out: &mut Vec<u8>) {
                $write(self, out);
            }

            fn writable(&self) -> Option<Writable<'_>> {
                let $value = self;
                Some($writable)
            }
        }
    )+)*};
}

fields! {
    [u8], Vec<u8>: write_bytes, |bytes| Writable::Bytes(bytes);
    str, String: write_bytes, |text| Writable::Text(text.as_bytes());
    u8, i32: write_integer, |number| Writable::Int(*number as _);
    u32, i64: write_integer, |number| Writable::Long(*number as _);
    u64, usize: write_integer, |number| Writable::Long(*number as i64);
    f32: write_debug, |number| Writable::Float(*number);
    f64: write_debug, |number| Writable::Double(*number);
    bool: write_debug, |flag| Writable::Boolean(*flag);
}

#[inline]
fn write_bytes(bytes: &(impl AsRef<[u8]> + ?Sized), out: &mut Vec<u8>) {
    out.extend_from_slice(bytes.as_ref());
}

#[inline]
fn write_integer(number: &impl itoa::Integer, out: &mut Vec<u8>) {
    match itoa::Buffer::new().format(*number).as_bytes() {
        &[digit] => out.push(digit),
        digits => out.extend_from_slice(digits),
    }
}

/// It keeps the `.0` of a whole number, as Hadoop does.
fn write_debug(value: &impl std::fmt::Debug, out: &mut Vec<u8>) {
    let _ = write!(out, "{value:?}");
}
