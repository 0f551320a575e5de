//! Files and folders as a data structure, with no notion of permissions or writers.
//!
//! Invariant: each folder's index lists exactly the inodes whose parent it is, and its usage is the
//! sum over all that lies below it. Both are derived from the arena, which alone is checkpointed.

mod arena;
mod children;
mod inode;

use std::collections::HashMap;
use std::ops::Index;

pub use arena::{Arena, Page};
use children::Children;
pub use inode::{AccountId, Block, Ino, Inode, Kind};
use minihdfs_proto::namenode::Usage;
use minihdfs_proto::{DfsPath, FileId};

pub struct Tree {
    arena: Arena,
    /// Only of folders that have had entries.
    folders: HashMap<Ino, Folder>,
}

#[derive(Default)]
struct Folder {
    children: Children,
    below: Usage,
}

impl Tree {
    pub fn new(arena: Arena) -> Self {
        let mut entries: HashMap<Ino, Vec<Ino>> = HashMap::new();
        for (ino, inode) in arena.iter().filter(|(_, inode)| inode.parent != Ino::NONE) {
            entries.entry(inode.parent).or_default().push(ino);
        }
        let mut tree = Self { arena, folders: HashMap::with_capacity(entries.len()) };
        for (folder, entries) in entries {
            let usages = entries.iter().map(|&ino| tree[ino].own_usage());
            let direct =
                usages.fold(Usage::default(), |sum, usage| combine(sum, usage, u64::wrapping_add));
            tree.account(folder, direct, u64::wrapping_add);
            tree.folders.entry(folder).or_default().children =
                Children::from_unsorted(entries, &tree.arena);
        }
        tree
    }

    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    pub fn id(&self, ino: Ino) -> FileId {
        FileId(u64::from(self[ino].generation) << 32 | u64::from(ino.0))
    }

    pub fn find_id(&self, id: FileId) -> Option<Ino> {
        let ino = Ino(id.0 as u32);
        (self.arena.get(ino).is_some() && self.id(ino) == id).then_some(ino)
    }

    pub fn child(&self, folder: Ino, name: &str) -> Option<Ino> {
        self.folders.get(&folder)?.children.get(name, &self.arena)
    }

    /// The entries whose names sort after `name`; all of them for `""`.
    pub fn children_after(&self, folder: Ino, name: &str) -> impl Iterator<Item = Ino> + use<'_> {
        let children =
            self.folders.get(&folder).map(|folder| folder.children.after(name, &self.arena));
        children.into_iter().flatten()
    }

    pub fn child_count(&self, folder: Ino) -> usize {
        self.folders.get(&folder).map_or(0, |folder| folder.children.count())
    }

    pub fn last_child(&self, folder: Ino) -> Option<Ino> {
        self.folders.get(&folder)?.children.last()
    }

    pub fn parent(&self, ino: Ino) -> Option<Ino> {
        self[ino].parent.some()
    }

    /// `ino`, its parent, and so on.
    pub fn lineage(&self, ino: Ino) -> impl Iterator<Item = Ino> {
        std::iter::successors(Some(ino), |&ino| self.parent(ino))
    }

    /// Whether a path leads to it.
    pub fn is_reachable(&self, ino: Ino) -> bool {
        self.lineage(ino).last() == Some(Ino::ROOT)
    }

    /// For messages. Renames can push an inode deeper than a path may be; it is then cut short.
    pub fn path(&self, ino: Ino) -> DfsPath {
        let names: Vec<_> = self.lineage(ino).map(|ino| self[ino].name()).collect();
        names.iter().rev().fold(DfsPath::root(), |path, name| path.join(name).unwrap_or(path))
    }

    /// What `ino` holds, itself included.
    pub fn usage(&self, ino: Ino) -> Usage {
        let below = self.folders.get(&ino).map(|folder| folder.below).unwrap_or_default();
        combine(below, self[ino].own_usage(), u64::wrapping_add)
    }

    /// Adds an inode that has no name yet.
    pub fn insert(&mut self, inode: Inode) -> Ino {
        self.arena.insert(inode)
    }

    /// Frees an inode that has no name and no entries.
    pub fn remove(&mut self, ino: Ino) {
        self.folders.remove(&ino);
        self.arena.remove(ino);
    }

    /// Gives a nameless inode a name that is free in `folder`.
    pub fn link(&mut self, ino: Ino, folder: Ino, name: &str) {
        self.arena[ino].name = name.into();
        self.arena[ino].parent = folder;
        self.folders.entry(folder).or_default().children.insert(ino, &self.arena);
        self.account(folder, self.usage(ino), u64::wrapping_add);
    }

    pub fn unlink(&mut self, ino: Ino) {
        let Some(parent) = self.parent(ino) else { return };
        self.account(parent, self.usage(ino), u64::wrapping_sub);
        if let Some(folder) = self.folders.get_mut(&parent) {
            folder.children.remove(self.arena[ino].name(), &self.arena);
        }
        self.arena[ino].parent = Ino::NONE;
    }

    pub fn update<T>(&mut self, ino: Ino, change: impl FnOnce(&mut Inode) -> T) -> T {
        let before = self[ino].own_usage();
        let result = change(&mut self.arena[ino]);
        let growth = combine(self[ino].own_usage(), before, u64::wrapping_sub);
        if growth != Usage::default() {
            self.account(self[ino].parent, growth, u64::wrapping_add);
        }
        result
    }

    /// Applies `usage` to `folder` and every folder above it.
    fn account(&mut self, mut folder: Ino, usage: Usage, op: fn(u64, u64) -> u64) {
        while folder != Ino::NONE {
            let below = &mut self.folders.entry(folder).or_default().below;
            *below = combine(*below, usage, op);
            folder = self.arena[folder].parent;
        }
    }
}

fn combine(a: Usage, b: Usage, op: fn(u64, u64) -> u64) -> Usage {
    Usage {
        folders: op(a.folders, b.folders),
        files: op(a.files, b.files),
        bytes: op(a.bytes, b.bytes),
        space: op(a.space, b.space),
    }
}

impl Index<Ino> for Tree {
    type Output = Inode;

    fn index(&self, ino: Ino) -> &Inode {
        &self.arena[ino]
    }
}
