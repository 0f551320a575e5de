//! What servers write about themselves. When all is well, that is a few lines at the start.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use documented::DocumentedFields;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use serde::{Deserialize, Serialize};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

const FILE_BYTES: usize = 16 << 20;
const OLD_FILES: usize = 2;

/// The `[log]` table of the configuration file.
#[derive(Default, DocumentedFields, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `text`, or `json` for one object on each line.
    format: Format,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Text,
    Json,
}

pub fn start(settings: &Settings, file: Option<PathBuf>) -> Result<()> {
    // The library would panic, or say nothing.
    if let Some(file) = &file {
        let opened = File::options().create(true).append(true).open(file);
        opened.with_context(|| format!("cannot log to {}", file.display()))?;
    }
    let rotating = |path| {
        let (old, limit) = (AppendCount::new(OLD_FILES), ContentLimit::BytesSurpassed(FILE_BYTES));
        BoxMakeWriter::new(Mutex::new(FileRotate::new(path, old, limit, Compression::None, None)))
    };
    let writer = file.map_or_else(|| BoxMakeWriter::new(std::io::stderr), rotating);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(writer);
    let lines = match settings.format {
        Format::Text => lines.boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    let ours = Targets::new().with_target("minihdfs", LevelFilter::INFO);
    tracing_subscriber::registry().with(lines).with(ours).init();
    Ok(())
}
