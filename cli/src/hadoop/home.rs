//! `hdfs hadoop-home`: a folder that passes for an installation of Hadoop.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use minihdfs_client::{Client, Home, NAME_SERVICE};

use crate::terminal::say;
use crate::web::gateways;

const MARK: &str =
    "<!-- Written by `hdfs hadoop-home`, which replaces it when it is run again. -->";
const FAILOVER: &str = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";

#[derive(clap::Args)]
#[command(
    after_help = "It prints the variables to set. Run it again when NameNodes come or go.\n\n\
    Example:\n  eval \"$(hdfs hadoop-home ~/hadoop)\""
)]
pub struct Arguments {
    folder: PathBuf,
}

pub async fn run(home: &Home, Arguments { folder }: Arguments) -> Result<()> {
    let (client, folder) = (Client::connect(home).await?, std::path::absolute(folder)?);
    let core = [("fs.defaultFS".to_owned(), format!("hdfs://{NAME_SERVICE}"))];
    let files = [
        ("etc/hadoop/core-site.xml", xml(&core)),
        ("etc/hadoop/hdfs-site.xml", xml(&hdfs_site(&client).await?)),
        // Some programs only look for it.
        ("share/hadoop/tools/lib/hadoop-streaming.jar", MARK.to_owned()),
    ];
    let files = files.map(|(name, text)| (folder.join(name), text));
    let links = super::NAMES.map(|name| folder.join("bin").join(name));
    let is_foreign = |file: &&PathBuf| {
        file.exists() && !fs::read_to_string(file).is_ok_and(|text| text.contains(MARK))
    };
    let mut foreign = (files.iter().map(|(file, _)| file).filter(is_foreign))
        .chain(links.iter().filter(|link| link.exists() && !link.is_symlink()));
    if let Some(file) = foreign.next() {
        anyhow::bail!("{} is not from this command; choose another folder", file.display());
    }

    for (file, text) in &files {
        place(file, || fs::write(file, text))?;
    }
    let program = std::env::current_exe()?;
    for link in &links {
        place(link, || std::os::unix::fs::symlink(&program, link))?;
    }
    let folder = folder.to_str().context("the folder's path is not UTF-8")?.replace('\'', r"'\''");
    say!("export HADOOP_HOME='{folder}'")?;
    say!(r#"export HADOOP_CONF_DIR="$HADOOP_HOME/etc/hadoop" PATH="$HADOOP_HOME/bin:$PATH""#)?;
    Ok(())
}

fn place(file: &Path, make: impl FnOnce() -> std::io::Result<()>) -> Result<()> {
    let _ = fs::remove_file(file);
    let made = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make());
    made.with_context(|| file.display().to_string())
}

async fn hdfs_site(client: &Client) -> Result<Vec<(String, String)>> {
    let (gateways, options) = (gateways(client).await?, client.create_options());
    ensure!(!gateways.is_empty(), "no NameNode answers");
    let names: Vec<_> = gateways.iter().map(|(name, _)| name.as_str()).collect();
    let mut properties = vec![
        ("dfs.blocksize".to_owned(), options.block_size.to_string()),
        ("dfs.replication".to_owned(), options.replication.to_string()),
        ("dfs.nameservices".to_owned(), NAME_SERVICE.to_owned()),
        (format!("dfs.ha.namenodes.{NAME_SERVICE}"), names.join(",")),
        (format!("dfs.client.failover.proxy.provider.{NAME_SERVICE}"), FAILOVER.to_owned()),
    ];
    for (name, addresses) in &gateways {
        let urls = [&addresses.hdfs, &addresses.web].map(|url| url.split_once("://"));
        for (scheme, address) in urls.into_iter().flatten() {
            let port = if scheme == "hdfs" { "rpc" } else { scheme };
            let key = format!("dfs.namenode.{port}-address.{NAME_SERVICE}.{name}");
            properties.push((key, address.to_owned()));
        }
    }
    Ok(properties)
}

/// Names of nodes and addresses hold nothing that XML would have escaped.
fn xml(properties: &[(String, String)]) -> String {
    let line = |(name, value): &(String, String)| {
        format!("  <property><name>{name}</name><value>{value}</value></property>\n")
    };
    let lines: String = properties.iter().map(line).collect();
    format!("<?xml version=\"1.0\"?>\n{MARK}\n<configuration>\n{lines}</configuration>\n")
}
