//! Commands that report on files without reading them.

use anyhow::Result;
use minihdfs_client::{Entry, Error, Summary, Usage};
use minihdfs_proto::admin::GetReport;
use minihdfs_proto::heartbeat::DiskUsage;

use super::arguments::usage;
use super::listing::permissions;
use super::{Arguments, Shell};
use crate::terminal::table;

pub async fn locate(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let entries = shell.expand(&arguments.words).await?;
    for entry in &entries {
        let blocks = shell.client.get_file_block_locations(&entry.path, 0, u64::MAX).await?;
        if arguments.has("-json") {
            shell.line(serde_json::to_string(&blocks)?)?;
            continue;
        } else if entries.len() > 1 {
            shell.line(format!("{}:", entry.shown))?;
        }
        let mut rows = vec![["OFFSET", "LENGTH", "HOSTS"].map(String::from).to_vec()];
        rows.extend(blocks.into_iter().map(|mut block| {
            block.hosts.sort();
            let hosts = if block.hosts.is_empty() {
                "none is live".to_owned()
            } else {
                block.hosts.join(" ")
            };
            vec![block.offset.to_string(), block.length.to_string(), hosts]
        }));
        shell.print(&table(&rows))?;
    }
    Ok(())
}

pub async fn du(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let header = ["SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"];
    let mut rows = Vec::from_iter(arguments.has("v").then(|| header.map(String::from).to_vec()));
    for entry in shell.expand(&arguments.words_or(".")).await? {
        let is_opened = entry.status.is_folder && !arguments.has("s");
        let parts = if is_opened {
            shell.carry_on(shell.children(&entry).await)?.unwrap_or_default()
        } else {
            vec![entry]
        };
        for Entry { path, shown, status } in parts {
            let sizes = match status.is_folder {
                true => shell
                    .client
                    .summarize(&path)
                    .await
                    .map(|summary| (summary.usage.bytes, summary.usage.space)),
                false => Ok((status.length, status.length * u64::from(status.replication))),
            };
            let sizes = shell.carry_on(sizes.map_err(Into::into))?;
            rows.extend(
                sizes.map(|(bytes, space)| {
                    vec![arguments.size(bytes), arguments.size(space), shown]
                }),
            );
        }
    }
    shell.print(&table(&rows))
}

pub async fn count(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let print = |[names, names_left, space, space_left, folders, files, bytes, path]: [&str; 8]| {
        let quotas = format!("{names:>12} {names_left:>15} {space:>15} {space_left:>15} ");
        let counts = format!("{folders:>12} {files:>12} {bytes:>18} ");
        let quotas = if arguments.has("q") || arguments.has("u") { &quotas } else { "" };
        shell.line([quotas, if arguments.has("u") { "" } else { &counts }, path].concat())
    };
    if arguments.has("v") {
        print([
            "QUOTA",
            "REM_QUOTA",
            "SPACE_QUOTA",
            "REM_SPACE_QUOTA",
            "DIR_COUNT",
            "FILE_COUNT",
            "CONTENT_SIZE",
            "PATHNAME",
        ])?;
    }
    let limit_and_rest = |limit: Option<u64>, used: u64| match limit {
        None => ["none".to_owned(), "inf".to_owned()],
        Some(limit) => [
            arguments.size(limit),
            format!(
                "{}{}",
                if used > limit { "-" } else { "" },
                arguments.size(limit.abs_diff(used))
            ),
        ],
    };
    let count_one = async |entry: &Entry| {
        let Summary { usage: Usage { folders, files, bytes, space }, quota } =
            shell.client.summarize(&entry.path).await?;
        let ([names, names_left], [space, space_left]) =
            (limit_and_rest(quota.names, folders + files), limit_and_rest(quota.space, space));
        let [folders, files, bytes] = [folders, files, bytes].map(|count| arguments.size(count));
        print([&names, &names_left, &space, &space_left, &folders, &files, &bytes, &entry.shown])
    };
    shell.for_each(&arguments.words_or("."), false, count_one).await
}

pub async fn df(shell: &Shell, arguments: &Arguments) -> Result<()> {
    shell.expand(&arguments.words).await?;
    let report = shell.client.namenodes().call(&GetReport).await?;
    let disks = || report.nodes.iter().filter(|node| node.is_live).flat_map(|node| &node.disks);
    let total = |measure: fn(&DiskUsage) -> u64| disks().map(measure).sum::<u64>();
    let (size, used) = (total(|disk| disk.capacity), total(|disk| disk.used));
    let row = vec![
        "hdfs:///".to_owned(),
        arguments.size(size),
        arguments.size(used),
        arguments.size(total(|disk| disk.available)),
        format!("{:.0}%", 100.0 * used as f64 / size.max(1) as f64),
    ];
    shell.print(&table(&[
        ["Filesystem", "Size", "Used", "Available", "Use%"].map(String::from).to_vec(),
        row,
    ]))
}

pub async fn stat(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let (format, paths) = match arguments.words.split_first() {
        Some((format, paths)) if format.contains('%') && !paths.is_empty() => {
            (format.as_str(), paths)
        }
        _ => ("%y", &arguments.words[..]),
    };
    let stat_one = async |Entry { status, .. }: &Entry| {
        let (mut line, mut letters) = (String::new(), format.chars());
        while let Some(letter) = letters.next() {
            line += &match (letter == '%').then(|| letters.next()).flatten() {
                None => letter.to_string(),
                Some('a') => format!("{:o}", status.mode),
                Some('A') => permissions(status.mode),
                Some('b') => status.length.to_string(),
                Some('F') => if status.is_folder { "directory" } else { "regular file" }.to_owned(),
                Some('g') => status.group.to_string(),
                Some('n') => status.name.to_string(),
                Some('o') => status.block_size.to_string(),
                Some('r') => status.replication.to_string(),
                Some('u') => status.owner.to_string(),
                Some('x') => status.accessed.to_jiff().strftime("%Y-%m-%d %H:%M:%S").to_string(),
                Some('X') => status.accessed.0.to_string(),
                Some('y') => status.modified.to_jiff().strftime("%Y-%m-%d %H:%M:%S").to_string(),
                Some('Y') => status.modified.0.to_string(),
                Some(other) => other.to_string(),
            };
        }
        shell.line(line)
    };
    shell.for_each(paths, false, stat_one).await
}

pub async fn test(shell: &Shell, arguments: &Arguments) -> Result<()> {
    let test = match ["d", "e", "f", "s", "w", "r", "z"]
        .into_iter()
        .filter(|flag| arguments.has(flag))
        .collect::<Vec<_>>()[..]
    {
        [] => return Err(usage("No test flag given")),
        [test] => test,
        _ => return Err(usage("Only one test flag is allowed")),
    };
    let entries = shell.client.glob(&arguments.words[0]).await?;
    let mut holds = !entries.is_empty();
    for Entry { path, status, .. } in entries {
        holds &= match test {
            "d" | "f" => status.is_folder == (test == "d"),
            "s" | "z" => (status.length == 0) == (test == "z"),
            "r" | "w" => {
                match shell.client.check_access(path, if test == "r" { 4 } else { 2 }).await {
                    Err(Error::Denied(_)) => false,
                    allowed => allowed.map(|()| true)?,
                }
            }
            _ => true,
        };
    }
    shell.has_failed.set(!holds);
    Ok(())
}
