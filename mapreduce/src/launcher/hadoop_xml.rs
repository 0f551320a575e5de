//! Hadoop's XML files of properties, as given with `-conf`.

use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs::UTF_8;
use minihdfs_client::Properties;

use crate::Result;

const MAX_VALUE_BYTES: usize = 1 << 20;

pub fn load_into(properties: &mut Properties, file: &Path) -> Result<()> {
    let mut load = || {
        let bytes = std::fs::read(file)?;
        let text = UTF_8.decode(&bytes).0;
        let document = roxmltree::Document::parse(&text)?;
        let root = document.root_element();
        ensure!(root.has_tag_name("configuration"), "it is not a <configuration>");
        for property in root.children().filter(|child| child.has_tag_name("property")) {
            let field = |name| property.children().find(|child| child.has_tag_name(name))?.text();
            let name = field("name").context("a <property> has no <name>")?;
            let value = expand(field("value").unwrap_or_default(), properties)?;
            properties.set(name.trim(), value);
        }
        Ok(())
    };
    load().with_context(|| format!("`{}'", file.display()))
}

/// Replaces each `${NAME}` of a property that has been set before.
fn expand(value: &str, earlier: &Properties) -> Result<String> {
    let mut value = value.to_owned();
    if !value.contains("${") {
        return Ok(value);
    }
    for (name, replacement) in earlier.iter().rev() {
        let reference = format!("${{{name}}}");
        let added = value.matches(&reference).count().saturating_mul(replacement.len());
        ensure!(added <= MAX_VALUE_BYTES, "{reference} makes a value of more than 1 MiB");
        value = value.replace(&reference, replacement);
    }
    Ok(value)
}
