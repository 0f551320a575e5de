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
        Self::read(home).map_err(point_to_table)
    }

    fn read(home: &Home) -> Result<Self> {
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
        let Self { namenode, datanode, jobtracker, properties, .. } = self;
        let silences = [
            ("[namenode]: silent_after", namenode.silent_after),
            ("[namenode]: repair_after", namenode.repair_after),
            ("[jobtracker]: silent_after", jobtracker.silent_after),
            ("[jobtracker]: lost_after", jobtracker.lost_after),
        ];
        let too_short = silences.into_iter().find(|(_, silence)| silence.0 < 2 * HEARTBEAT);
        let too_short =
            too_short.map(|(name, _)| format!("{name} must be two heartbeats, 2s, or more"));
        let is_unspecified =
            |host: &String| host.starts_with("0.0.0.0") || host.starts_with("[::]");
        let senseless = [
            ("[namenode]: checkpoint_every cannot be 0", namenode.checkpoint_every.0.is_zero()),
            ("[datanode]: scan_every cannot be 0", datanode.scan_every.0.is_zero()),
            ("[datanode]: copy_rate cannot be 0", datanode.copy_rate.0 == 0),
            ("[datanode]: rack cannot be empty", datanode.rack.is_empty()),
            (
                "[datanode]: advertise must be an address that others can call",
                datanode.advertise.iter().any(is_unspecified),
            ),
        ];
        let senseless =
            senseless.into_iter().find(|(_, holds)| *holds).map(|(what, _)| what.to_owned());
        let known = [properties::ALL, minihdfs_client::properties::FILE_SYSTEM];
        let misspelt = properties.near_misses(&known).into_iter().next();
        let impossible = properties.check().and(properties::check(properties)).err();
        too_short.or(senseless).or(misspelt).or(impossible.map(|error| error.to_string()))
    }
}

/// A right key in the wrong table is no misspelling.
fn point_to_table(error: anyhow::Error) -> anyhow::Error {
    let tables = [
        ("namenode", minihdfs_namenode::Settings::FIELD_NAMES),
        ("datanode", minihdfs_datanode::Settings::FIELD_NAMES),
        ("jobtracker", jobtracker::Settings::FIELD_NAMES),
        ("tasktracker", tasktracker::Settings::FIELD_NAMES),
        ("gateway", minihdfs_gateway::Settings::FIELD_NAMES),
        ("log", logs::Settings::FIELD_NAMES),
    ];
    let text = error.to_string();
    let Some((problem, _)) = text.split_once("; did you mean") else { return error };
    let has_key =
        |keys: &[&str]| keys.iter().any(|key| problem.ends_with(&format!("field `{key}`")));
    match tables.iter().find(|(_, keys)| has_key(keys)) {
        Some((table, _)) => anyhow::anyhow!("{problem}; it belongs under [{table}]"),
        None => error,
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
