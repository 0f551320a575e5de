//! The values that a SequenceFile holds.

use std::io::{Read, Write};

use anyhow::Context;

use crate::{Field, Result};

const PACKAGE: &str = "org.apache.hadoop.io.";

/// The Java class of a file's keys or values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// `NullWritable`
    Null,
    /// `Text`
    Text,
    /// `BytesWritable`
    Bytes,
    /// `BooleanWritable`
    Boolean,
    /// `IntWritable`
    Int,
    /// `LongWritable`
    Long,
    /// `FloatWritable`
    Float,
    /// `DoubleWritable`
    Double,
}

const NAMES: [(Class, &str); 8] = [
    (Class::Null, "NullWritable"),
    (Class::Text, "Text"),
    (Class::Bytes, "BytesWritable"),
    (Class::Boolean, "BooleanWritable"),
    (Class::Int, "IntWritable"),
    (Class::Long, "LongWritable"),
    (Class::Float, "FloatWritable"),
    (Class::Double, "DoubleWritable"),
];

impl Class {
    pub(super) fn named(name: &str) -> Result<Self> {
        let known = NAMES.iter().find(|(_, short)| name.strip_prefix(PACKAGE) == Some(short));
        known
            .map(|&(class, _)| class)
            .with_context(|| format!("it holds {name:?}, which only Java can read"))
    }

    /// With its package.
    pub fn java_name(self) -> String {
        format!("{PACKAGE}{}", NAMES[self as usize].1)
    }

    pub(super) fn decode(self, mut bytes: &[u8]) -> Result<Writable<'_>> {
        Ok(match self {
            Self::Null => Writable::Null,
            Self::Text => read_length(&mut bytes).map(|_| Writable::Text(bytes))?,
            Self::Bytes => Writable::Bytes(bytes.get(4..).context("a value is cut short")?),
            Self::Boolean => Writable::Boolean(bytes != [0]),
            Self::Int => Writable::Int(i32::from_be_bytes(bytes.try_into()?)),
            Self::Long => Writable::Long(i64::from_be_bytes(bytes.try_into()?)),
            Self::Float => Writable::Float(f32::from_be_bytes(bytes.try_into()?)),
            Self::Double => Writable::Double(f64::from_be_bytes(bytes.try_into()?)),
        })
    }
}

/// A key or value of a SequenceFile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writable<'a> {
    /// `NullWritable`
    Null,
    /// `Text`
    Text(&'a [u8]),
    /// `BytesWritable`
    Bytes(&'a [u8]),
    /// `BooleanWritable`
    Boolean(bool),
    /// `IntWritable`
    Int(i32),
    /// `LongWritable`
    Long(i64),
    /// `FloatWritable`
    Float(f32),
    /// `DoubleWritable`
    Double(f64),
}

impl Writable<'_> {
    /// The class that stores it.
    pub fn class(&self) -> Class {
        match self {
            Self::Null => Class::Null,
            Self::Text(_) => Class::Text,
            Self::Bytes(_) => Class::Bytes,
            Self::Boolean(_) => Class::Boolean,
            Self::Int(_) => Class::Int,
            Self::Long(_) => Class::Long,
            Self::Float(_) => Class::Float,
            Self::Double(_) => Class::Double,
        }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Null => {}
            Self::Text(text) => {
                put_length(text.len(), out);
                out.extend_from_slice(text);
            }
            Self::Bytes(bytes) => {
                out.extend((bytes.len() as u32).to_be_bytes().iter().chain(bytes))
            }
            Self::Boolean(flag) => out.push(flag.into()),
            Self::Int(number) => out.extend(number.to_be_bytes()),
            Self::Long(number) => out.extend(number.to_be_bytes()),
            Self::Float(number) => out.extend(number.to_be_bytes()),
            Self::Double(number) => out.extend(number.to_be_bytes()),
        }
    }
}

pub(super) fn put_length(length: usize, out: &mut Vec<u8>) {
    super::vint::put(out, length as i64);
}

/// As Java prints it.
impl Field for Writable<'_> {
    fn writable(&self) -> Option<Writable<'_>> {
        Some(*self)
    }

    fn write_text(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => "(null)".write_text(out),
            Self::Text(text) => text.write_text(out),
            Self::Bytes(bytes) => {
                for (place, byte) in bytes.iter().enumerate() {
                    let _ = write!(out, "{}{byte:02x}", if place == 0 { "" } else { " " });
                }
            }
            Self::Boolean(flag) => flag.write_text(out),
            Self::Int(number) => number.write_text(out),
            Self::Long(number) => number.write_text(out),
            Self::Float(number) => number.write_text(out),
            Self::Double(number) => number.write_text(out),
        }
    }
}

/// Reads Hadoop's variable-length integer, which here is never negative.
pub(super) fn read_length(input: &mut impl Read) -> Result<usize> {
    let length = u32::try_from(super::vint::read(input)?);
    Ok(length.map_err(|_| anyhow::anyhow!("a length is negative or too large"))? as usize)
}
