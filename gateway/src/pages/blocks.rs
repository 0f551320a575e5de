//! The picture of a file's blocks: a row for each node, and a column for each block.

use std::collections::BTreeSet;

use minihdfs_client::{FileStatus, Name};
use minihdfs_proto::namenode::LocatedBlock;

use super::show;

const BLOCKS_SHOWN: usize = 64;

pub struct Picture {
    pub rows: Vec<Row>,
    pub columns: usize,
    /// The offset of the first block that is left out.
    pub next: Option<u64>,
}

pub struct Row {
    pub node: Name,
    pub rack: Name,
    pub cells: Vec<Cell>,
}

pub struct Cell {
    /// `held`, `open`, `damaged`, `missing`, or empty.
    pub class: &'static str,
    pub title: String,
}

impl Picture {
    pub fn of(blocks: &[LocatedBlock], status: &FileStatus) -> Self {
        let blocks = &blocks[..blocks.len().min(BLOCKS_SHOWN)];
        let nodes = blocks.iter().flat_map(|block| block.nodes.iter().chain(&block.damaged));
        let nodes: BTreeSet<_> =
            nodes.map(|node| (&node.rack, node.name.len(), &node.name)).collect();
        let row = |node: &str, rack: &str, class: &dyn Fn(&LocatedBlock) -> &'static str| {
            let cell = |block: &LocatedBlock| Cell {
                class: class(block),
                title: format!(
                    "{} from byte {}",
                    show::size(block.length),
                    show::count(block.offset)
                ),
            };
            Row { node: node.into(), rack: rack.into(), cells: blocks.iter().map(cell).collect() }
        };
        let mut rows = Vec::new();
        for (rack, _, name) in nodes {
            rows.push(row(
                name,
                rack,
                &|block| match block.nodes.iter().any(|it| it.name == name) {
                    true if block.is_open => "open",
                    true => "held",
                    false if block.damaged.iter().any(|it| it.name == name) => "damaged",
                    false => "",
                },
            ));
        }
        if blocks.iter().any(|block| block.nodes.is_empty()) {
            rows.push(row("No good copy", "", &|it| {
                if it.nodes.is_empty() { "missing" } else { "" }
            }));
        }
        let next = blocks.last().map(LocatedBlock::end).filter(|&end| end < status.length);
        Self { rows, columns: blocks.len(), next }
    }
}
