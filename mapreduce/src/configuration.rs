//! Hadoop's XML files of properties, as given with `-conf`.

use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs::UTF_8;
use minihdfs_client::Properties;

use crate::Result;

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
            properties.set(name.trim(), field("value").unwrap_or_default());
        }
        Ok(())
    };
    load().with_context(|| format!("`{}'", file.display()))
}
