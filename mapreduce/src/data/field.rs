use std::io::Write;

/// Something that a job can write to its output.
pub trait Field {
    /// True for `()`, which takes no place in a line: not even a separator.
    const IS_NOTHING: bool = false;

    fn write_text(&self, out: &mut Vec<u8>);
}

impl<F: Field + ?Sized> Field for &F {
    const IS_NOTHING: bool = F::IS_NOTHING;

    #[inline]
    fn write_text(&self, out: &mut Vec<u8>) {
        F::write_text(self, out);
    }
}

impl Field for () {
    const IS_NOTHING: bool = true;

    fn write_text(&self, _: &mut Vec<u8>) {}
}

macro_rules! fields {
    ($($type:ty),+: |$value:ident, $out:ident| $write:expr) => {$(
        impl Field for $type {
            #[inline]
            fn write_text(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $write;
            }
        }
    )+};
}

fields!([u8], Vec<u8>, str, String: |text, out| out.extend_from_slice(text.as_ref()));
fields!(u8, u32, u64, usize, i32, i64: |number, out| out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()));
// `Debug` keeps the `.0` of a whole number, as Hadoop does. Writing to a `Vec` cannot fail.
fields!(f32, f64, bool: |value, out| _ = write!(out, "{value:?}"));
