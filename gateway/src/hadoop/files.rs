//! The calls whose rules in Hadoop differ from the client library's.

use std::time::Duration;

use minihdfs_client::{Attribute, Client, CreateOptions, DfsPath, Error, FileStatus, Timestamp};

use super::{Exception, Outcome};

/// How many entries a listing has at a time.
pub const PAGE: usize = 1000;
/// A file that has been taken from its writer is waited for this long.
const CLOSING: Duration = Duration::from_secs(3);

/// What Java can take for an entry of a folder. It would read `a:b` as a URI, and fail the listing.
pub fn name_for_java(name: &str) -> String {
    if name.contains(':') { format!("./{name}") } else { name.to_owned() }
}

/// The entries after `after`, and whether more follow. A file lists as itself, with no name.
pub async fn list(
    client: &Client,
    path: &DfsPath,
    after: &str,
) -> Outcome<(Vec<FileStatus>, bool)> {
    match client.list_page(path, after.strip_prefix("./").unwrap_or(after)).await {
        Ok((mut entries, has_more)) => {
            let has_more = has_more || entries.len() > PAGE;
            entries.truncate(PAGE);
            Ok((entries, has_more))
        }
        Err(Error::NotAFolder(_)) => {
            Ok((vec![FileStatus { name: "".into(), ..client.stat(path).await? }], false))
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn mkdirs(client: &Client, path: &DfsPath, mode: u16, parents: bool) -> Outcome<()> {
    match client.mkdir_with(path, mode, parents).await {
        Err(Error::NotAFolder(file)) if file == *path => {
            Err(Exception::new(Exception::EXISTS, format!("Path is not a directory: {path}")))
        }
        // It is a folder, or the error would be the one above.
        Err(Error::Exists(_)) => Ok(()),
        made => Ok(made?),
    }
}

/// Returns false if there is nothing to delete, or for the root.
pub async fn delete(client: &Client, path: &DfsPath, recursive: bool) -> Outcome<bool> {
    if path.parent().is_none() {
        let is_refused = !recursive && !client.list_page(path, "").await?.0.is_empty();
        return if is_refused { Err(Error::NotEmpty(path.clone()).into()) } else { Ok(false) };
    }
    match if recursive { client.delete_tree(path).await } else { client.delete(path).await } {
        Err(Error::NotFound(_)) => Ok(false),
        deleted => Ok(deleted.map(|()| true)?),
    }
}

/// The older rename: it moves into a folder that exists, and most failures are just false.
/// `clients` make its first and its second try.
pub async fn rename(clients: [&Client; 2], from: &DfsPath, to: &DfsPath) -> Outcome<bool> {
    let mut renamed = clients[0].rename(from, to).await;
    if let Err(Error::Exists(_)) = renamed {
        let is_folder = clients[0].stat(to).await?.is_folder;
        let target = if is_folder { to.join(from.name())? } else { to.clone() };
        if target == *from {
            return Ok(true);
        } else if is_folder {
            renamed = clients[1].rename(from, target).await;
        }
    }
    match renamed {
        Err(Error::NotFound(_) | Error::Exists(_) | Error::Invalid(_)) => Ok(false),
        renamed => Ok(renamed.map(|()| true)?),
    }
}

pub async fn rename_strictly(
    client: &Client,
    from: &DfsPath,
    to: &DfsPath,
    replace: bool,
) -> Outcome<()> {
    match if replace { client.replace(from, to).await } else { client.rename(from, to).await } {
        Err(error @ Error::IsAFolder(_)) => Err(Exception::new(Exception::IO, error)),
        renamed => Ok(renamed?),
    }
}

pub fn create_options(mode: u16, replication: u64, block_size: u64) -> CreateOptions {
    let replication = replication.try_into().unwrap_or(u8::MAX);
    CreateOptions { mode, replication, block_size, ..CreateOptions::default() }
}

/// A folder in the way of a new file counts as existing, not as a missing file.
pub fn creation_error(error: Error) -> Exception {
    match error {
        Error::IsAFolder(path) => {
            Exception::new(Exception::EXISTS, format!("{path} already exists as a directory"))
        }
        other => other.into(),
    }
}

/// For the calls whose refusals are about their arguments.
pub fn argument_error(error: Error) -> Exception {
    match error {
        Error::Invalid(problem) => Exception::new(Exception::BAD_ARGUMENT, problem),
        other => other.into(),
    }
}

pub async fn concat(client: &Client, target: &DfsPath, sources: &[DfsPath]) -> Outcome<()> {
    if sources.is_empty() {
        return Err(Exception::new(Exception::ILLEGAL_ARGUMENT, "No sources given"));
    }
    client.concat(target, sources).await.map_err(argument_error)
}

/// Returns false for a folder, or a path that does not exist.
pub async fn set_replication(client: &Client, path: &DfsPath, replication: u64) -> Outcome<bool> {
    let replication = Attribute::Replication(replication.try_into().unwrap_or(u8::MAX));
    match client.set(path, replication).await {
        Err(Error::NotFound(_) | Error::IsAFolder(_)) => Ok(false),
        set => Ok(set.map(|()| true)?),
    }
}

/// An empty name leaves that part as it is.
pub fn owner(user: &str, group: &str) -> Attribute {
    let given = |name: &str| (!name.is_empty()).then(|| name.into());
    Attribute::Owner { user: given(user), group: given(group) }
}

/// -1 leaves that time as it is.
pub fn times(modified: i64, accessed: i64) -> Attribute {
    let given = |time| (time != -1).then_some(Timestamp(time));
    Attribute::Times { modified: given(modified), accessed: given(accessed) }
}

/// The largest number leaves that quota as it is, and -1 lifts it.
pub async fn set_quota(client: &Client, path: &DfsPath, names: i64, space: i64) -> Outcome<()> {
    if names.min(space) < -1 {
        return Err(Exception::new(
            Exception::ILLEGAL_ARGUMENT,
            "a quota cannot be negative; -1 lifts it",
        ));
    }
    let quotas = [(names, Attribute::NameQuota as fn(_) -> _), (space, Attribute::SpaceQuota)];
    for (limit, quota) in quotas.into_iter().filter(|(limit, _)| *limit != i64::MAX) {
        client.set(path, quota(limit.try_into().ok())).await?;
    }
    Ok(())
}

pub fn no_attribute() -> Exception {
    Exception::new(Exception::IO, "At least one of the attributes provided was not found.")
}

pub fn quota(limit: Option<u64>) -> i64 {
    limit.map_or(-1, |limit| limit.try_into().unwrap_or(i64::MAX))
}

pub async fn is_closed(client: &Client, path: &DfsPath) -> Outcome<bool> {
    match client.stat(path).await? {
        folder if folder.is_folder => Err(Error::IsAFolder(path.clone()).into()),
        file => Ok(!file.is_open),
    }
}

/// Returns whether the file is closed by now.
pub async fn recover_lease(client: &Client, path: &DfsPath) -> Outcome<bool> {
    client.take_over(path).await?;
    let deadline = tokio::time::Instant::now() + CLOSING;
    while !is_closed(client, path).await? {
        if tokio::time::Instant::now() > deadline {
            return Ok(false);
        }
        tokio::time::sleep(CLOSING / 100).await;
    }
    Ok(true)
}
