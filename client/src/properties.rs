//! Settings by Hadoop's names, as given with `-D name=value`.

use std::ops::RangeInclusive;

use minihdfs_proto::{Error, Result};
use serde::{Deserialize, Serialize};

/// A setting's name, then its older spellings.
#[derive(Clone, Copy, Debug)]
pub struct Property(pub &'static [&'static str]);

/// The size of a new file's blocks.
pub const BLOCK_SIZE: Property = Property(&["dfs.blocksize", "dfs.block.size"]);
/// How many replicas a new file has.
pub const REPLICATION: Property = Property(&["dfs.replication"]);
/// Whether a reader on a DataNode's machine reads replicas' files directly.
pub(crate) const SHORT_CIRCUIT: Property = Property(&["dfs.client.read.shortcircuit"]);
/// For how many minutes `rm` keeps what it removes; 0 for not at all.
pub(crate) const TRASH_INTERVAL: Property = Property(&["fs.trash.interval"]);
/// The permission bits that new files and folders lack, in octal.
pub(crate) const UMASK: Property = Property(&["fs.permissions.umask-mode", "dfs.umaskmode"]);

/// The properties that the file system knows.
pub const FILE_SYSTEM: &[Property] =
    &[BLOCK_SIZE, REPLICATION, SHORT_CIRCUIT, TRASH_INTERVAL, UMASK];

/// Names with values. The last value that was set counts, under whichever spelling.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Properties(Vec<(String, String)>);

impl Properties {
    /// Sets a property, known or not.
    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.0.push((name.into(), value.to_string()));
    }

    /// Sets a property from `name=value`.
    pub fn define(&mut self, definition: &str) -> Result<()> {
        let malformed = || Error::Invalid(format!("-D {definition}: expected name=value"));
        let (name, value) = definition.split_once('=').ok_or_else(malformed)?;
        self.set(name.trim(), value);
        Ok(())
    }

    /// All names and values, in the order that they were set.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The value as it was given.
    pub fn text(&self, property: Property) -> Option<&str> {
        self.iter().rfind(|(name, _)| property.0.contains(name)).map(|(_, value)| value)
    }

    /// The value as `parse` reads it. `expected` completes the message for one that it cannot read.
    pub fn get<T>(
        &self,
        property: Property,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some((name, value)) = self.iter().rfind(|(name, _)| property.0.contains(name)) else {
            return Ok(None);
        };
        let invalid = || Error::Invalid(format!("{name} is {value:?}, but must be {expected}"));
        parse(value.trim()).map(Some).ok_or_else(invalid)
    }

    /// A whole number, which may have a suffix as in `64k` or `1g`.
    pub fn number(&self, property: Property, allowed: RangeInclusive<u64>) -> Result<Option<u64>> {
        let expected = match *allowed.end() {
            u64::MAX => format!("a whole number, at least {}", allowed.start()),
            end => format!("a whole number from {} to {end}", allowed.start()),
        };
        self.get(property, &expected, |text| {
            parse_size(text).filter(|number| allowed.contains(number))
        })
    }

    /// A number from 0 to 1.
    pub fn fraction(&self, property: Property) -> Result<Option<f64>> {
        self.get(property, "a number from 0 to 1", |text| {
            text.parse().ok().filter(|part| (0.0..=1.0).contains(part))
        })
    }

    /// `true` or `false`, in any letter case.
    pub fn flag(&self, property: Property) -> Result<Option<bool>> {
        self.get(property, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    /// A warning for each name that is not among `known`, but nearly.
    pub fn near_misses(&self, known: &[&[Property]]) -> Vec<String> {
        let spellings = || known.iter().copied().flatten().flat_map(|property| property.0);
        let warn = |(name, _): (&str, &str)| {
            let distance = |spelling: &&&str| {
                strsim::damerau_levenshtein(&name.to_lowercase(), &spelling.to_lowercase())
            };
            let nearest =
                spellings().min_by_key(distance).filter(|nearest| distance(nearest) <= 2)?;
            (name != *nearest)
                .then(|| format!("{name} is not a known property; did you mean {nearest}?"))
        };
        self.iter().filter(|(name, _)| name.len() < 100).filter_map(warn).collect()
    }
}

/// Reads a number with an optional suffix. As in Hadoop, `1k` is 1,024.
pub fn parse_size(text: &str) -> Option<u64> {
    let (digits, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let suffix = suffix.trim().to_ascii_lowercase();
    let prefix = suffix.strip_suffix("ib").or(suffix.strip_suffix('b')).unwrap_or(&suffix);
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|known| *known == prefix)?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

impl FromIterator<(String, String)> for Properties {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Extend<(String, String)> for Properties {
    fn extend<I: IntoIterator<Item = (String, String)>>(&mut self, pairs: I) {
        self.0.extend(pairs);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn defined(definitions: &[&str]) -> Properties {
        let mut properties = Properties::default();
        definitions.iter().for_each(|definition| properties.define(definition).unwrap());
        properties
    }

    #[test]
    fn the_last_spelling_counts_and_sizes_take_suffixes() {
        let properties = defined(&["dfs.blocksize=1m", "dfs.block.size=2K"]);
        assert_eq!(properties.number(BLOCK_SIZE, 0..=u64::MAX), Ok(Some(2048)));
        assert_eq!(parse_size("64MiB"), Some(64 << 20));
        for bad in ["", "m", "-1", "1.5m", "1x", "99999999999e"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_bad_value_is_refused_by_name() {
        let error = defined(&["dfs.replication=0"]).number(REPLICATION, 1..=32).unwrap_err();
        assert_eq!(
            error.to_string(),
            r#"dfs.replication is "0", but must be a whole number from 1 to 32"#
        );
    }

    #[test]
    fn only_near_misses_are_warned_of() {
        let properties =
            defined(&["dfs.replicaton=2", "dfs.blockSize=1m", "dfs.replication=2", "my.own=1"]);
        let warnings = properties.near_misses(&[FILE_SYSTEM]);
        assert_eq!(warnings.len(), 2);
        assert!(warnings[0].ends_with("did you mean dfs.replication?"));
    }
}
