//! `-reducer aggregate`, for keys of the form `FUNCTION:id`.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use crate::Field;
use crate::prelude::*;

pub(super) enum Aggregate {
    Long(i64, fn(i64, i64) -> Option<i64>),
    DoubleSum(f64),
    Text(Option<Vec<u8>>, fn(Vec<u8>, Vec<u8>) -> Vec<u8>),
    Unique(BTreeSet<Vec<u8>>),
    Histogram(BTreeMap<Vec<u8>, i64>),
}

impl Aggregate {
    /// The function that `key` names, and the id.
    pub fn of_key(key: &[u8]) -> Result<(Self, &[u8])> {
        let colon = memchr::memchr(b':', key);
        let aggregate = match &key[..colon.unwrap_or(0)] {
            b"LongValueSum" => Self::Long(0, i64::checked_add),
            b"LongValueMax" => Self::Long(i64::MIN, |a, b| Some(a.max(b))),
            b"LongValueMin" => Self::Long(i64::MAX, |a, b| Some(a.min(b))),
            b"DoubleValueSum" => Self::DoubleSum(0.0),
            b"StringValueMax" => Self::Text(None, Ord::max),
            b"StringValueMin" => Self::Text(None, Ord::min),
            b"UniqValueCount" => Self::Unique(BTreeSet::new()),
            b"ValueHistogram" => Self::Histogram(BTreeMap::new()),
            _ => bail!(
                "the key {:.100?} does not start with a function, as in LongValueSum:id",
                String::from_utf8_lossy(key)
            ),
        };
        Ok((aggregate, &key[colon.map_or(0, |colon| colon + 1)..]))
    }

    pub fn add(&mut self, value: &[u8]) -> Result<()> {
        match self {
            Self::Long(total, merge) => {
                *total = merge(*total, number(value)?).context("a sum does not fit in 64 bits")?
            }
            Self::DoubleSum(sum) => *sum += number::<f64>(value)?,
            Self::Text(best, choose) => {
                *best = best.take().into_iter().chain([value.to_vec()]).reduce(*choose)
            }
            Self::Unique(seen) => _ = seen.insert(value.to_vec()),
            Self::Histogram(counts) => {
                let (value, count) = match memchr::memrchr(b'\t', value) {
                    Some(tab) => (&value[..tab], number(&value[tab + 1..])?),
                    None => (value, 1),
                };
                let total = counts.entry(value.to_vec()).or_default();
                *total = total.saturating_add(count);
            }
        }
        Ok(())
    }

    /// Fewer values that stand for all those added.
    pub fn partial(self) -> Vec<Vec<u8>> {
        match self {
            Self::Unique(seen) => seen.into_iter().collect(),
            Self::Histogram(counts) => counts.into_iter().map(text).collect(),
            other => vec![other.result()],
        }
    }

    pub fn result(self) -> Vec<u8> {
        match self {
            Self::Long(total, _) => text(total),
            Self::DoubleSum(sum) => text(sum),
            Self::Text(best, _) => best.unwrap_or_default(),
            Self::Unique(seen) => text(seen.len()),
            Self::Histogram(counts) => {
                let mut counts: Vec<_> = counts.into_values().collect();
                counts.sort_unstable();
                let (Some(min), Some(max)) = (counts.first(), counts.last()) else {
                    return text(0);
                };
                let mean_of = |of: &dyn Fn(f64) -> f64| {
                    counts.iter().map(|&count| of(count as f64)).sum::<f64>() / counts.len() as f64
                };
                let mean = mean_of(&|count| count);
                let deviation = mean_of(&|count| (count - mean).powi(2)).sqrt();
                text(((counts.len(), min, counts[counts.len() / 2]), (max, mean, deviation)))
            }
        }
    }
}

fn number<N: FromStr>(value: &[u8]) -> Result<N> {
    let value = String::from_utf8_lossy(value);
    value
        .trim()
        .parse()
        .ok()
        .with_context(|| format!("{value:.100?} is not the kind of number that its function takes"))
}

fn text(field: impl Field) -> Vec<u8> {
    let mut text = Vec::new();
    field.write_text(&mut text);
    text
}
