//! The servers' settings, and their reference, which is made from the code that reads them.

use anyhow::Result;
use documented::DocumentedFields;
use minihdfs_client::{Home, Properties};
use minihdfs_mapreduce::{jobtracker, properties, tasktracker};
use minihdfs_proto::heartbeat::HEARTBEAT;
use serde::Serialize;

use crate::servers::logs;

/// Every server checks all tables, so a file that many share is refused by the first to read it.
pub struct ServerSettings {
    pub properties: Properties,
    pub namenode: minihdfs_namenode::Settings,
    pub datanode: minihdfs_datanode::Settings,
    pub jobtracker: jobtracker::Settings,
    pub tasktracker: tasktracker::Settings,
    pub gateway: minihdfs_gateway::Settings,
    pub log: logs::Settings,
}

impl ServerSettings {
    pub fn of(home: &Home) -> Result<Self> {
        let config = home.config()?;
        let settings = Self {
            properties: config.properties(),
            namenode: config.table("namenode")?,
            datanode: config.table("datanode")?,
            jobtracker: config.table("jobtracker")?,
            tasktracker: config.table("tasktracker")?,
            gateway: config.table("gateway")?,
            log: config.table("log")?,
        };
        settings.problem().map_or(Ok(settings), |problem| Err(config.invalid(problem).into()))
    }

    fn problem(&self) -> Option<String> {
        let Self { namenode, jobtracker, properties, .. } = self;
        let silences = [
            ("[namenode]: silent_after", namenode.silent_after),
            ("[namenode]: repair_after", namenode.repair_after),
            ("[jobtracker]: silent_after", jobtracker.silent_after),
            ("[jobtracker]: lost_after", jobtracker.lost_after),
        ];
        let too_short = silences.into_iter().find(|(_, silence)| silence.0 < 2 * HEARTBEAT);
        let too_short =
            too_short.map(|(name, _)| format!("{name} must be two heartbeats, 2s, or more"));
        let known = [properties::ALL, minihdfs_client::properties::FILE_SYSTEM];
        let misspelt = properties.near_misses(&known).into_iter().next();
        let impossible = properties.check().and(properties::check(properties)).err();
        too_short.or(misspelt).or(impossible.map(|error| error.to_string()))
    }
}

const HEAD: &str = r#"# The NameNodes, each as "NAME@HOST:PORT". Only NameNodes need the "NAME@".
# By default, those of the local cluster.
# namenodes = ["nn1@one.example.org:8020"]

[properties]
# Defaults for -D NAME=VALUE, such as:
# "dfs.replication" = 2
"#;

/// A configuration file with every setting explained, and commented out at its default.
pub fn reference() -> Result<String> {
    Ok([
        HEAD.to_owned(),
        table::<minihdfs_namenode::Settings>("namenode")?,
        table::<minihdfs_datanode::Settings>("datanode")?,
        table::<jobtracker::Settings>("jobtracker")?,
        table::<tasktracker::Settings>("tasktracker")?,
        table::<minihdfs_gateway::Settings>("gateway")?,
        table::<logs::Settings>("log")?,
    ]
    .join("\n"))
}

fn table<T: Default + DocumentedFields + Serialize>(name: &str) -> Result<String> {
    let defaults = toml::Table::try_from(T::default())?;
    let setting = |(key, about): (&&str, &&str)| {
        let default = defaults.get(*key).map_or("...".to_owned(), toml::Value::to_string);
        format!("# {}\n# {key} = {default}\n", about.replace('\n', "\n# "))
    };
    let settings: Vec<_> = T::FIELD_NAMES.iter().zip(T::FIELD_DOCS).map(setting).collect();
    Ok(format!("[{name}]\n{}", settings.join("\n")))
}
