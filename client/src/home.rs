use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use minihdfs_proto::group::Member;
use minihdfs_proto::rpc::NameNodes;
use minihdfs_proto::security::Credentials;
use minihdfs_proto::{Error, Result, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Properties;

/// The folder with the configuration and the credentials of one user or node.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// The configuration file. Servers read their own tables from it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    namenodes: Vec<String>,
    properties: toml::Table,
    namenode: toml::Table,
    datanode: toml::Table,
    jobtracker: toml::Table,
    tasktracker: toml::Table,
    gateway: toml::Table,
    log: toml::Table,
    #[serde(skip)]
    path: PathBuf,
}

impl Home {
    /// `HDFS_HOME`, or else `minihdfs` in the platform's folder for a user's data.
    pub fn from_env() -> Result<Self> {
        if let Some(folder) = std::env::var_os("HDFS_HOME").filter(|folder| !folder.is_empty()) {
            return Self::at(folder);
        }
        let unknown = |_| Error::Invalid("there is no home folder; set HDFS_HOME".to_owned());
        Self::at(
            etcetera::base_strategy::choose_native_strategy()
                .map_err(unknown)?
                .data_dir()
                .join("minihdfs"),
        )
    }

    /// The home in `folder`, which need not exist yet.
    pub fn at(folder: impl AsRef<Path>) -> Result<Self> {
        std::path::absolute(&folder).map(Self).map_err(Error::disk(folder.as_ref()))
    }

    /// Its absolute path.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where the configuration is, if there is any.
    pub fn config_file(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    /// Where a local cluster lists its NameNodes, with the addresses that they have taken.
    pub fn local_address_file(&self) -> PathBuf {
        self.0.join("cluster/address")
    }

    /// Where the NameNodes are noted, if they turn out not to be the configured ones.
    fn remembered_file(&self) -> PathBuf {
        self.0.join("namenodes")
    }

    /// The configured NameNodes, and those that have been heard of since.
    pub fn namenodes(&self) -> Result<Vec<Member>> {
        let mut members = self.config()?.namenodes()?;
        // It is only a hint, and is written anew at the next contact.
        let remembered = read_text(&self.remembered_file()).ok().flatten().unwrap_or_default();
        for member in remembered.lines().filter_map(|line| line.parse::<Member>().ok()) {
            match members.iter_mut().find(|known| known.address == member.address) {
                Some(known) if known.name.is_empty() => *known = member,
                Some(_) => {}
                None => members.push(member),
            }
        }
        Ok(members)
    }

    /// Calls this home's NameNodes with `credentials`. It must be called inside a tokio runtime.
    pub fn dial(&self, credentials: &Credentials) -> Result<NameNodes> {
        if credentials.expires() < Timestamp::now() {
            return Err(Error::Invalid(format!(
                "the credentials in {} expired at {}; an administrator makes new ones with `hdfs admin add-user` or `add-node`, and `hdfs cluster start` renews a local cluster's",
                self.0.display(),
                credentials.expires().local()
            )));
        }
        let namenodes = NameNodes::new(&self.namenodes()?, credentials)?;
        namenodes.remember_in(self.remembered_file());
        Ok(namenodes)
    }

    /// The configuration as it is written; empty if there is no file.
    pub fn config_text(&self) -> Result<String> {
        Ok(read_text(&self.config_file())?.unwrap_or_default())
    }

    /// Reads the configuration. Without a file, every setting has its default.
    pub fn config(&self) -> Result<Config> {
        let (path, text) = (self.config_file(), self.config_text()?);
        let mut config: Config = toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(1, |span| 1 + text[..span.start].matches('\n').count());
            Error::Invalid(format!("{}, line {line}: {}", path.display(), explain(error.message())))
        })?;
        if config.namenodes.is_empty() {
            let local = read_text(&self.local_address_file())?.unwrap_or_default();
            config.namenodes.extend(local.lines().map(str::to_owned));
        }
        Ok(Config { path, ..config })
    }
}

/// Adds the nearest right word to serde's "unknown field `a`, expected one of `b`, `c`".
fn explain(message: &str) -> String {
    let mut quoted = message.lines().next().unwrap_or_default().split('`').skip(1).step_by(2);
    let wrong = quoted.next().filter(|_| message.starts_with("unknown "));
    let nearest = wrong.and_then(|wrong| {
        quoted.min_by_key(|right| strsim::damerau_levenshtein(&wrong.to_lowercase(), right))
    });
    match (message.split_once(", expected"), nearest) {
        (Some((what, _)), Some(nearest)) => {
            format!("{what}; did you mean `{nearest}`? `hdfs config` lists all settings")
        }
        _ => message.to_owned(),
    }
}

fn read_text(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::disk(path)(error)),
    }
}

impl Config {
    /// The NameNodes that it lists.
    pub fn namenodes(&self) -> Result<Vec<Member>> {
        if self.namenodes.is_empty() {
            let home = self.path.parent().unwrap_or(&self.path);
            return Err(Error::NoCluster(format!("{} knows of no cluster", home.display())));
        }
        let parse = |text: &String| {
            text.parse().map_err(|error| self.invalid(format!("in `namenodes`, {error}")))
        };
        self.namenodes.iter().map(parse).collect()
    }

    /// The `[properties]` table: defaults for what `-D` can set.
    pub fn properties(&self) -> Properties {
        // An unquoted `dfs.replication` is a nested table to TOML.
        fn flatten(prefix: &str, table: &toml::Table, into: &mut BTreeMap<String, String>) {
            for (name, value) in table {
                match value {
                    toml::Value::Table(inner) => flatten(&format!("{prefix}{name}."), inner, into),
                    toml::Value::String(text) => {
                        drop(into.insert(format!("{prefix}{name}"), text.clone()))
                    }
                    other => drop(into.insert(format!("{prefix}{name}"), other.to_string())),
                }
            }
        }
        let mut flat = BTreeMap::new();
        flatten("", &self.properties, &mut flat);
        flat.into_iter().collect()
    }

    /// One of the servers' tables, such as `namenode`.
    pub fn table<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let table = match name {
            "namenode" => &self.namenode,
            "datanode" => &self.datanode,
            "jobtracker" => &self.jobtracker,
            "tasktracker" => &self.tasktracker,
            "gateway" => &self.gateway,
            "log" => &self.log,
            _ => return Err(self.invalid(format!("there is no table [{name}]"))),
        };
        let one_line =
            |error: toml::de::Error| explain(&error.to_string()).trim().replace('\n', " ");
        let parsed = table.clone().try_into();
        parsed.map_err(|error| self.invalid(format!("[{name}]: {}", one_line(error))))
    }

    /// The error for a `problem` with this file.
    pub fn invalid(&self, problem: String) -> Error {
        Error::Invalid(format!("{}: {problem}", self.path.display()))
    }
}
