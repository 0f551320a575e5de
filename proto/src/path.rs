use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 8000;

/// An absolute path in the cluster, with no `.`, `..` or empty names.
///
/// ```
/// # use minihdfs_proto::DfsPath;
/// let books: DfsPath = "/data//books/".parse()?;
/// assert_eq!(books.join("../films/a.mp4")?.as_str(), "/data/films/a.mp4");
/// # Ok::<(), minihdfs_proto::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DfsPath(String);

impl DfsPath {
    pub fn root() -> Self {
        Self("/".to_owned())
    }

    /// Follows `path` from here. An absolute `path` starts again from the root.
    pub fn join(&self, path: &str) -> Result<Self> {
        let base = if path.starts_with('/') { "" } else { self.0.trim_end_matches('/') };
        let mut joined = base.to_owned();
        for name in path.split('/') {
            match name {
                "" | "." => {}
                ".." => joined.truncate(joined.rfind('/').unwrap_or(0)),
                _ if name.len() > MAX_NAME_BYTES => {
                    return Err(invalid(name, "a name can have at most 255 bytes"));
                }
                _ if name.contains('\0') => return Err(invalid(name, "a name cannot hold NUL")),
                _ => joined.extend(["/", name]),
            }
        }
        match joined.len() {
            0 => Ok(Self::root()),
            1..=MAX_PATH_BYTES => Ok(Self(joined)),
            _ => Err(invalid(&joined, "a path can have at most 8000 bytes")),
        }
    }

    /// The names from the root down.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    /// The last name; empty for the root.
    pub fn name(&self) -> &str {
        self.names().next_back().unwrap_or_default()
    }

    /// The folder that holds this path; `None` for the root.
    pub fn parent(&self) -> Option<Self> {
        let (parent, name) = self.0.rsplit_once('/')?;
        let parent = if parent.is_empty() { "/" } else { parent };
        (!name.is_empty()).then(|| Self(parent.to_owned()))
    }

    /// The path of the first `depth` names.
    pub fn prefix(&self, depth: usize) -> Self {
        Self(format!("/{}", self.names().take(depth).collect::<Vec<_>>().join("/")))
    }

    /// Whether this is `folder` or lies below it.
    pub fn starts_with(&self, folder: &DfsPath) -> bool {
        let mut names = self.names();
        folder.names().all(|name| names.next() == Some(name))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn invalid(text: &str, rule: &str) -> Error {
    let start: String = text.chars().take(40).collect();
    Error::Invalid(format!("{start:?}: {rule}"))
}

impl FromStr for DfsPath {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self> {
        if !path.starts_with('/') {
            return Err(invalid(path, "an absolute path starts with /"));
        }
        Self::root().join(path)
    }
}

impl TryFrom<String> for DfsPath {
    type Error = Error;

    fn try_from(path: String) -> Result<Self> {
        path.parse()
    }
}

impl AsRef<str> for DfsPath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for DfsPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> DfsPath {
        text.parse().unwrap()
    }

    #[test]
    fn paths_are_normalized() {
        assert_eq!(path("//a/./b/../c/").as_str(), "/a/c");
        assert_eq!(path("/../..").as_str(), "/");
        assert_eq!(path("/a").join("/b:c").unwrap().as_str(), "/b:c");
    }

    #[test]
    fn parents_and_prefixes() {
        assert_eq!(path("/a/b").parent(), Some(path("/a")));
        assert_eq!(path("/a").parent(), Some(path("/")));
        assert_eq!(path("/").parent(), None);
        assert_eq!(path("/a/b/c").prefix(2), path("/a/b"));
        assert!(path("/a/b").starts_with(&path("/a")));
        assert!(!path("/ab").starts_with(&path("/a")));
    }

    #[test]
    fn limits_are_in_bytes_and_hold_on_the_wire() {
        assert!(DfsPath::root().join(&"x".repeat(255)).is_ok());
        assert!(DfsPath::root().join(&"é".repeat(128)).is_err());
        assert!(DfsPath::root().join(&"a/".repeat(4001)).is_err());
        let relative = crate::codec::encode(&"a/b");
        assert!(crate::codec::decode::<DfsPath>(&relative).is_err());
    }
}
