//! Hadoop's patterns: `*`, `?`, `[a-z]`, `[^a]`, `{a,b}`, and `\` before a literal character.

use futures::{StreamExt, TryStreamExt, stream};
use minihdfs_proto::namenode::FileStatus;
use minihdfs_proto::{DfsPath, Error, Result};

use crate::Client;

const WILDCARDS: [char; 4] = ['*', '?', '[', '\\'];
const MAX_ALTERNATIVES: usize = 10_000;
const CONCURRENT_CALLS: usize = 32;

/// A file or folder that was found.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its absolute path.
    pub path: DfsPath,
    /// Its path in the form that it was asked for, so relative if the pattern was.
    pub shown: String,
    /// What is known about it.
    pub status: FileStatus,
}

impl Entry {
    /// The entry for something that was listed in this folder.
    pub fn child(&self, status: FileStatus) -> Result<Entry> {
        Ok(Entry {
            path: self.path.join(&status.name)?,
            shown: join(&self.shown, &status.name),
            status,
        })
    }
}

fn join(folder: &str, name: &str) -> String {
    match folder {
        "" | "." => name.to_owned(),
        _ if folder.ends_with('/') => format!("{folder}{name}"),
        _ => format!("{folder}/{name}"),
    }
}

/// A pattern for one name.
#[derive(Clone, Debug)]
pub struct NamePattern(Vec<glob::Pattern>);

impl NamePattern {
    /// A pattern that is malformed, such as `a[`, matches only itself.
    pub fn new(pattern: &str) -> Result<Self> {
        let compile = |pattern: &String| {
            let compiled = glob::Pattern::new(&translate(pattern));
            compiled.or_else(|_| glob::Pattern::new(&glob::Pattern::escape(pattern))).ok()
        };
        Ok(Self(expand_braces(pattern)?.iter().filter_map(compile).collect()))
    }

    /// The patterns without braces that a pattern for a whole path stands for.
    pub fn alternatives(pattern: &str) -> Result<Vec<String>> {
        expand_braces(pattern)
    }

    /// Whether a pattern without braces can match anything but itself.
    pub fn has_wildcard(pattern: &str) -> bool {
        pattern.contains(WILDCARDS)
    }

    /// Whether all of `name` matches.
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

/// Into the dialect of the `glob` crate, which negates with `!`, has no `\`, and reserves `**`.
fn translate(pattern: &str) -> String {
    let mut translated = String::new();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => translated
                .push_str(&glob::Pattern::escape(&chars.next().unwrap_or('\\').to_string())),
            '^' if translated.ends_with('[') => translated.push('!'),
            '*' if translated.ends_with('*') => {}
            _ => translated.push(c),
        }
    }
    translated
}

/// Braces may hold slashes, so they are expanded before a pattern is cut into names.
fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let (mut pending, mut expanded) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = pending.pop() {
        let Some(marks) = first_braces(&pattern) else {
            expanded.push(pattern);
            continue;
        };
        let (head, tail) = (&pattern[..marks[0]], &pattern[marks[marks.len() - 1] + 1..]);
        pending.extend(
            marks
                .windows(2)
                .rev()
                .map(|pair| [head, &pattern[pair[0] + 1..pair[1]], tail].concat()),
        );
        if pending.len() + expanded.len() > MAX_ALTERNATIVES {
            return Err(Error::Invalid(format!(
                "a pattern can have {MAX_ALTERNATIVES} alternatives"
            )));
        }
    }
    Ok(expanded)
}

/// The positions of the first `{`, its commas and its `}`.
fn first_braces(pattern: &str) -> Option<Vec<usize>> {
    let (mut marks, mut depth) = (Vec::new(), 0);
    let mut chars = pattern.char_indices();
    while let Some((position, c)) = chars.next() {
        match (c, depth) {
            ('\\', _) => drop(chars.next()),
            ('{', 0) | (',' | '}', 1) => marks.push(position),
            _ => {}
        }
        match (c, depth) {
            ('{', _) => depth += 1,
            ('}', 1) => return Some(marks),
            ('}', 2..) => depth -= 1,
            _ => {}
        }
    }
    None
}

impl Client {
    /// All that matches `pattern`, in the order of their paths. If nothing does, the pattern is
    /// tried as a plain path, so `a[1].txt` finds a file of that name. It is an error if it could
    /// mean either.
    pub async fn glob(&self, pattern: &str) -> Result<Vec<Entry>> {
        if NamePattern::has_wildcard(pattern) || pattern.contains('{') {
            let alternatives = stream::iter(expand_braces(pattern)?);
            let found = alternatives
                .map(|pattern| self.glob_without_braces(pattern))
                .buffered(CONCURRENT_CALLS);
            let mut entries: Vec<_> = found.try_concat().await?;
            entries.sort_by(|a, b| a.path.cmp(&b.path));
            entries.dedup_by(|a, b| a.path == b.path);
            if !entries.is_empty() {
                if let Ok(Some(named)) = self.entry(pattern).await
                    && entries.iter().all(|entry| entry.path != named.path)
                {
                    return Err(Error::Invalid(format!(
                        "`{pattern}' is a name, and as a pattern it matches `{}'; for the name, put \\ before each of []{{}}*?",
                        entries[0].shown
                    )));
                }
                return Ok(entries);
            }
        }
        Ok(self.entry(pattern).await?.into_iter().collect())
    }

    /// The entry at a plain path, if there is one.
    pub async fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let shown = match path.trim_end_matches('/') {
            "" | "hdfs:" => path,
            trimmed => trimmed,
        };
        let path = self.resolve(path)?;
        Ok(self.try_stat(&path).await?.map(|status| Entry {
            path,
            shown: shown.to_owned(),
            status,
        }))
    }

    async fn glob_without_braces(&self, pattern: String) -> Result<Vec<Entry>> {
        let first_wildcard = pattern.find(WILDCARDS).unwrap_or(pattern.len());
        let (start, rest) =
            pattern.split_at(pattern[..first_wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let mut entries: Vec<_> =
            self.entry(if start.is_empty() { "." } else { start }).await?.into_iter().collect();
        for name in rest.split('/').filter(|name| !name.is_empty()) {
            entries.retain(|entry| entry.status.is_folder);
            let found = stream::iter(entries)
                .map(|folder| self.matches_in(folder, name))
                .buffered(CONCURRENT_CALLS);
            entries = found.try_concat().await?;
        }
        Ok(entries)
    }

    async fn matches_in(&self, folder: Entry, name: &str) -> Result<Vec<Entry>> {
        if !NamePattern::has_wildcard(name) {
            return Ok(self.entry(&join(&folder.shown, name)).await?.into_iter().collect());
        }
        let pattern = NamePattern::new(name)?;
        let listed = self.list(&folder.path).await?.into_iter();
        listed
            .filter(|status| pattern.matches(&status.name))
            .map(|status| folder.child(status))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_nest_and_may_hold_slashes() {
        assert_eq!(expand_braces("x{a/b,c{1,2},}y").unwrap(), ["xa/by", "xc1y", "xc2y", "xy"]);
        assert_eq!(expand_braces(r"\{a,b}{c").unwrap(), [r"\{a,b}{c"]);
        assert!(expand_braces(&"{a,b}".repeat(40)).is_err());
    }

    #[test]
    fn names_match_by_characters() {
        let matches = |pattern, name| NamePattern::new(pattern).unwrap().matches(name);
        assert!(matches("?.txt", "ä.txt"));
        assert!(matches("b[^1].**", "b2.txt") && !matches("b[^1].*", "b1.txt"));
        assert!(matches(r"a\*", "a*") && !matches(r"a\*", "ab"));
        assert!(matches("a[", "a["));
    }
}
