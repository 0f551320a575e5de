//! Changing modes, owners, times, replication and length.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use minihdfs_client::{Attribute, Entry, Error, Name, Timestamp};
use minihdfs_proto::admin::{GetReport, NodeReport, Service};

use super::arguments::{Usage, usage};
use super::{Arguments, Shell, no_parent};

pub async fn chmod(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let text = &arguments.words[0];
    let malformed = || usage(format!("chmod : mode '{text}' does not match the expected pattern."));
    changed_mode(text, 0, false).ok_or_else(malformed)?;
    let change = async |Entry { path, status, .. }: &Entry| {
        let mode = changed_mode(text, status.mode, status.is_folder).ok_or_else(malformed)?;
        Ok(shell.client.set(path, Attribute::Mode(mode)).await?)
    };
    shell
        .for_each_ahead(&arguments.words[1..], arguments.has("R"), change, async |_, ()| Ok(()))
        .await
}

/// Applies an octal mode, or clauses such as `u+x,go=r`.
fn changed_mode(text: &str, mut mode: u16, is_folder: bool) -> Option<u16> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return u16::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o1777 && text.len() >= 3);
    }
    let is_searchable = is_folder || mode & 0o111 != 0;
    for clause in text.split(',') {
        let (classes, rest) = clause.split_at(clause.find(['+', '-', '='])?);
        let mask = |letters: &str, bits_of: &dyn Fn(char) -> Option<u16>| {
            letters.chars().try_fold(0, |all, letter| Some(all | bits_of(letter)?))
        };
        let classes = mask(if classes.is_empty() { "a" } else { classes }, &|class| {
            Some([0o700, 0o70, 0o1007, 0o1777]["ugoa".find(class)?])
        })?;
        let searching = if is_searchable { 0o111 } else { 0 };
        let rights = classes
            & mask(&rest[1..], &|right| {
                Some([0o444, 0o222, 0o111, searching, 0o1000]["rwxXt".find(right)?])
            })?;
        mode = match &rest[..1] {
            "+" => mode | rights,
            "-" => mode & !rights,
            _ => mode & !classes | rights,
        };
    }
    Some(mode)
}

pub async fn chown(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let (user, group) = arguments.words[0].split_once(':').unwrap_or((&arguments.words[0], ""));
    set_owner(shell, arguments, user, group).await
}

pub async fn chgrp(shell: &Shell, arguments: &Arguments) -> Result<()> {
    set_owner(shell, arguments, "", &arguments.words[0]).await
}

async fn set_owner(shell: &Shell, arguments: &Arguments, user: &str, group: &str) -> Result<()> {
    let [user, group] =
        [user, group].map(|name| Some(Name::from(name)).filter(|name| !name.is_empty()));
    if user.is_none() && group.is_none() {
        return Err(usage(format!("'{}' does not specify owner or group.", arguments.words[0])));
    }
    let owner = Attribute::Owner { user, group };
    let change = async |entry: &Entry| match shell.client.set(&entry.path, owner.clone()).await {
        Err(denial @ Error::Denied(_)) => {
            bail!("changing ownership of `{}': {denial}", entry.shown)
        }
        changed => Ok(changed?),
    };
    shell
        .for_each_ahead(&arguments.words[1..], arguments.has("R"), change, async |_, ()| Ok(()))
        .await
}

pub async fn setrep(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let replication = match arguments.words[0].parse::<u64>() {
        Ok(count @ 1..=32) => count as u8,
        Ok(33..) => return Err(usage("replication must be <= 32")),
        _ => return Err(usage("replication must be >= 1")),
    };
    let changed = RefCell::new(Vec::new());
    let set = async |entry: &Entry| {
        if !entry.status.is_folder {
            shell.client.set(&entry.path, Attribute::Replication(replication)).await?;
        }
        Ok(())
    };
    let tell = async |entry: &Entry, ()| {
        if !entry.status.is_folder {
            shell.line(format!("Replication {replication} set: {}", entry.shown))?;
            changed.borrow_mut().extend(arguments.has("w").then(|| entry.clone()));
        }
        Ok(())
    };
    shell.for_each_ahead(&arguments.words[1..], true, set, tell).await?;
    for entry in changed.into_inner() {
        shell.flush()?;
        if shell.carry_on(await_replicas(shell, &entry, replication.into()).await)?.is_some() {
            shell.line(format!("Waiting for {} ... done", entry.shown))?;
        }
    }
    Ok(())
}

/// As for the NameNode, a replica on a node in maintenance may count, and one on a leaving node not.
async fn await_replicas(shell: &Shell, file: &Entry, wanted: usize) -> Result<()> {
    loop {
        let (blocks, report) = tokio::try_join!(
            shell.client.get_file_block_locations(&file.path, 0, u64::MAX),
            shell.client.namenodes().call(&GetReport)
        )?;
        let usable = report.nodes.iter().filter(|it| it.is_live && it.service == Service::Active);
        let usable: Vec<_> = usable.map(|node| &node.name).collect();
        let copies = |hosts: &[Name]| hosts.iter().filter(|host| usable.contains(host)).count();
        let resting = |hosts: &[Name]| {
            let rests = |it: &&NodeReport| matches!(it.service, Service::Maintenance { .. });
            report.nodes.iter().filter(rests).filter(|node| hosts.contains(&node.name)).count()
        };
        let is_right = |hosts| (copies(hosts)..=copies(hosts) + resting(hosts)).contains(&wanted);
        if file.status.is_open || blocks.iter().all(|block| is_right(&block.hosts)) {
            return Ok(());
        }
        ensure!(
            usable.len() >= wanted,
            "only {} DataNodes are in service; the other replicas follow when more are",
            usable.len()
        );
        ensure!(
            blocks.iter().all(|block| !block.hosts.is_empty()),
            "`{}' has a block with no replica; see `hdfs fsck`",
            file.shown
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub async fn touch(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let parse = |text| {
        let time = jiff::civil::DateTime::strptime("%Y%m%d:%H%M%S", text)
            .and_then(|time| jiff::tz::TimeZone::system().to_timestamp(time));
        time.map(|time| Timestamp(time.as_millisecond())).map_err(|_| usage(format!("Unable to parse the specified timestamp {text}. The expected format is yyyyMMdd:HHmmss")))
    };
    let time = arguments.value("t").map_or(Ok(Timestamp::now()), parse)?;
    let both = arguments.has("a") == arguments.has("m");
    let times = Attribute::Times {
        modified: (both || arguments.has("m")).then_some(time),
        accessed: (both || arguments.has("a")).then_some(time),
    };
    for_each_or_new(shell, arguments, async |entry| {
        Ok(shell.client.set(&entry.path, times.clone()).await?)
    })
    .await
}

pub async fn touchz(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let check = async |Entry { path, shown, status }: &Entry| {
        ensure!(!status.is_folder, Error::IsAFolder(path.clone()));
        ensure!(status.length == 0, "`{shown}': Not a zero-length file");
        Ok(shell
            .client
            .set(path, Attribute::Times { modified: Some(Timestamp::now()), accessed: None })
            .await?)
    };
    for_each_or_new(shell, arguments, check).await
}

/// Makes an empty file for each word that matches nothing, unless `-c` says not to.
async fn for_each_or_new(
    shell: &Shell,
    arguments: &Arguments,
    step: impl AsyncFn(&Entry) -> Result<()>,
) -> Result<()> {
    for word in &arguments.words {
        let ensure_exists = async {
            let exists = !shell.client.glob(word).await?.is_empty();
            if exists || arguments.has("c") {
                return Ok(exists);
            }
            match shell.client.create(word).await {
                Err(Error::NotFound(_)) => Err(no_parent(word, shell.client.resolve(word)?)),
                created => Ok(created?.close().await.map(|()| true)?),
            }
        };
        if shell.carry_on(ensure_exists.await)? == Some(true) {
            shell.for_each(std::slice::from_ref(word), false, &step).await?;
        }
    }
    Ok(())
}

pub async fn truncate(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let text = &arguments.words[0];
    let hint = Some("Illegal length, a non-negative integer expected");
    let length: u64 =
        text.parse().map_err(|_| Usage { problem: format!("For input string: {text:?}"), hint })?;
    let truncate_one = async |Entry { path, shown, status }: &Entry| match shell
        .client
        .truncate(path, length)
        .await
    {
        Err(Error::Invalid(too_long)) if length > status.length => Err(usage(too_long)),
        truncated => truncated
            .map_err(Into::into)
            .and_then(|()| shell.line(format!("Truncated {shown} to length: {length}"))),
    };
    shell.for_each(&arguments.words[1..], false, truncate_one).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_change_as_chmod_changes_them() {
        assert_eq!(changed_mode("g+rw,o=", 0o604, false), Some(0o660));
        assert_eq!(changed_mode("a+X", 0o644, false), Some(0o644));
        assert_eq!(changed_mode("a+X", 0o644, true), Some(0o755));
        assert_eq!(changed_mode("+t,u-w", 0o777, true), Some(0o1577));
        assert_eq!(changed_mode("0750", 0, false), Some(0o750));
        for malformed in ["999", "7", "4755", "u", "z+r", "u+q", "é+é"] {
            assert_eq!(changed_mode(malformed, 0, false), None, "{malformed}");
        }
    }
}
