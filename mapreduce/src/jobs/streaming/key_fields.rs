//! Partitioning and sorting by parts of a key, with options like those of `sort -k`.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::Datum;
use crate::prelude::*;

#[derive(Default, Serialize, Deserialize)]
struct Fields {
    separator: Vec<u8>,
    spans: Vec<Span>,
}

/// `-kF[.C][,F[.C]][nr]`. Fields and bytes count from 1, and 0 stands for the end.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Span {
    start: (usize, usize),
    end: (usize, usize),
    is_numeric: bool,
    is_reversed: bool,
}

impl Fields {
    fn parse(options: &str, separator: &str) -> Result<Self> {
        static OPTION: LazyLock<Regex> = LazyLock::new(|| {
            let span = r"k\s*([1-9]\d*)(?:\.([1-9]\d*))?[nr]*(?:,([1-9]\d*)(?:\.(\d+))?[nr]*)?";
            Regex::new(&format!(r"^-(?:{span}|[nr]+)(?:\s+|$)")).expect("the pattern is valid")
        });
        let mut whole = Span { start: (1, 1), end: (0, 0), is_numeric: false, is_reversed: false };
        let (mut spans, mut rest) = (Vec::new(), options.trim());
        while !rest.is_empty() {
            let option = OPTION
                .captures(rest)
                .with_context(|| format!("{rest:?} is not an option such as -k1,1 or -k2,2nr"))?;
            let number = |group, default| {
                option
                    .get(group)
                    .map_or(Ok(default), |digits| digits.as_str().parse::<u32>())
                    .map(|number| number as usize)
            };
            let (is_numeric, is_reversed) = (option[0].contains('n'), option[0].contains('r'));
            if option.get(1).is_some() {
                spans.push(Span {
                    start: (number(1, 1)?, number(2, 1)?),
                    end: (number(3, 0)?, number(4, 0)?),
                    is_numeric,
                    is_reversed,
                });
            } else {
                whole.is_numeric |= is_numeric;
                whole.is_reversed |= is_reversed;
            }
            rest = &rest[option[0].len()..];
        }
        for span in spans.iter_mut().filter(|span| !span.is_numeric && !span.is_reversed) {
            (span.is_numeric, span.is_reversed) = (whole.is_numeric, whole.is_reversed);
        }
        spans.extend((spans.is_empty() && !options.trim().is_empty()).then_some(whole));
        Ok(Self { separator: separator.into(), spans })
    }

    /// `None` if the key ends before the span starts.
    fn cut<'k>(&self, key: &'k [u8], span: &Span) -> Option<&'k [u8]> {
        let separators = || memchr::memmem::find_iter(key, &self.separator);
        let start_of = |field: usize| {
            if field == 1 {
                Some(0)
            } else {
                separators().nth(field - 2).map(|at| at + self.separator.len())
            }
        };
        let start =
            Some(start_of(span.start.0)? + span.start.1 - 1).filter(|&start| start < key.len())?;
        let end = match span.end {
            (0, _) => None,
            (field, 0) => separators().nth(field - 1),
            (field, bytes) => start_of(field).map(|start| start + bytes),
        };
        Some(&key[start..end.unwrap_or(key.len()).clamp(start, key.len())])
    }
}

/// Hadoop's `KeyFieldBasedPartitioner`.
#[derive(Serialize, Deserialize)]
pub(super) struct Partitioner(Fields);

impl Partitioner {
    pub fn new(options: &str, separator: &str) -> Result<Self> {
        Fields::parse(options, separator).map(Self)
    }

    pub fn hash(&self, key: &[u8]) -> i32 {
        let step = |hash: i32, unit: i32| hash.wrapping_mul(31).wrapping_add(unit);
        if self.0.spans.is_empty() {
            return String::from_utf8_lossy(key).encode_utf16().map(i32::from).fold(0, step);
        }
        let bytes = self.0.spans.iter().filter_map(|span| self.0.cut(key, span)).flatten();
        bytes.map(|byte| byte.cast_signed().into()).fold(0, step)
    }
}

/// Hadoop's `KeyFieldBasedComparator`, as an encoding that sorts so: the spans, the key, and the key's
/// length. Without spans, a key is its own encoding.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Comparator {
    fields: Fields,
    #[serde(skip)]
    encoded: Vec<u8>,
}

impl Comparator {
    pub fn new(options: &str, separator: &str) -> Result<Self> {
        Ok(Self { fields: Fields::parse(options, separator)?, encoded: Vec::new() })
    }

    #[inline]
    pub fn encode<'a>(&'a mut self, key: &'a [u8]) -> Result<&'a [u8]> {
        if self.fields.spans.is_empty() {
            return Ok(key);
        }
        let out = &mut self.encoded;
        out.clear();
        for span in &self.fields.spans {
            let start = out.len();
            match self.fields.cut(key, span) {
                None if span.is_numeric => out.push(0),
                Some(number) if span.is_numeric => encode_decimal(number, out)?,
                text => Vec::<u8>::encode(&text.unwrap_or_default(), false, out)?,
            }
            if span.is_reversed {
                invert(&mut out[start..]);
            }
        }
        out.extend_from_slice(key);
        out.extend_from_slice(&(key.len() as u32).to_be_bytes());
        Ok(out)
    }

    #[inline]
    pub fn decode<'a>(&self, encoded: &'a [u8]) -> &'a [u8] {
        match encoded.split_last_chunk().filter(|_| !self.fields.spans.is_empty()) {
            Some((rest, &length)) => {
                &rest[rest.len().saturating_sub(u32::from_be_bytes(length) as usize)..]
            }
            None => encoded,
        }
    }
}

/// Digit by digit, so that no length of number loses precision. What is no number counts as zero.
fn encode_decimal(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
    fn digits(text: &[u8]) -> (&[u8], &[u8]) {
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
    }
    let text = text.trim_ascii_start();
    let (whole, rest) = digits(text.strip_prefix(b"-").unwrap_or(text));
    let (fraction, _) = digits(rest.strip_prefix(b".").unwrap_or_default());
    let whole = &whole[whole.iter().take_while(|&&digit| digit == b'0').count()..];
    let fraction =
        &fraction[..fraction.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)];
    let is_negative = text.starts_with(b"-") && !(whole.is_empty() && fraction.is_empty());
    out.push(if is_negative { 1 } else { 2 });
    let start = out.len();
    <(u32, Vec<u8>, Vec<u8>)>::encode(&(whole.len() as u32, whole, fraction), false, out)?;
    if is_negative {
        invert(&mut out[start..]);
    }
    Ok(())
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}
