//! The tasks of one kind that wait for a slot, by the nodes that they would like.

use std::collections::{BTreeMap, BTreeSet};

use minihdfs_proto::Name;

/// Lower indexes come first, since the largest maps have them.
#[derive(Default)]
pub struct Waiting {
    /// Each with the nodes that it waits for. One with none takes any node.
    tasks: BTreeMap<u32, Vec<Name>>,
    by_node: BTreeMap<Name, BTreeSet<u32>>,
    homeless: BTreeSet<u32>,
}

impl Waiting {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn insert(&mut self, task: u32, nodes: &[Name]) {
        self.remove(task);
        self.homeless.extend(nodes.is_empty().then_some(task));
        nodes
            .iter()
            .for_each(|node| _ = self.by_node.entry(node.clone()).or_default().insert(task));
        self.tasks.insert(task, nodes.to_vec());
    }

    pub fn remove(&mut self, task: u32) {
        self.homeless.remove(&task);
        for node in self.tasks.remove(&task).unwrap_or_default() {
            self.by_node.entry(node).and_modify(|tasks| _ = tasks.remove(&task));
        }
    }

    pub fn for_node(&self, node: &Name) -> impl Iterator<Item = u32> + use<'_> {
        self.by_node.get(node).into_iter().flatten().copied()
    }

    pub fn homeless(&self) -> impl Iterator<Item = u32> {
        self.homeless.iter().copied()
    }

    pub fn all(&self) -> impl Iterator<Item = u32> {
        self.tasks.keys().copied()
    }
}
