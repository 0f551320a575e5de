use std::ops::{Index, IndexMut};
use std::sync::Arc;

use minihdfs_proto::Name;

use super::inode::{Ino, Inode, Kind};

const PAGE_INODES: usize = 1024;

pub type Page = Arc<Vec<Inode>>;

/// All inodes, in pages that are copied on write. A clone costs a pointer per page, which is how a
/// checkpoint is written while clients go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arena {
    pub pages: Vec<Page>,
    pub first_free: Ino,
}

impl Arena {
    pub fn new() -> Self {
        Self { pages: Vec::new(), first_free: Ino::NONE }
    }

    pub fn slots(&self) -> usize {
        self.pages.last().map_or(0, |last| (self.pages.len() - 1) * PAGE_INODES + last.len())
    }

    pub fn get(&self, ino: Ino) -> Option<&Inode> {
        let slot = ino.0 as usize;
        let inode = self.pages.get(slot / PAGE_INODES)?.get(slot % PAGE_INODES)?;
        (inode.kind != Kind::Free).then_some(inode)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Ino, &Inode)> {
        let slots = (0..).map(Ino).zip(self.pages.iter().flat_map(|page| page.iter()));
        slots.filter(|(_, inode)| inode.kind != Kind::Free)
    }

    pub fn insert(&mut self, inode: Inode) -> Ino {
        if let Some(ino) = self.first_free.some() {
            self.first_free = self[ino].parent;
            self[ino] = Inode { generation: self[ino].generation, ..inode };
            return ino;
        }
        let slot = self.slots();
        if slot.is_multiple_of(PAGE_INODES) {
            self.pages.push(Arc::new(Vec::with_capacity(PAGE_INODES)));
        }
        Arc::make_mut(&mut self.pages[slot / PAGE_INODES]).push(inode);
        Ino(slot as u32)
    }

    pub fn remove(&mut self, ino: Ino) {
        let next_free = std::mem::replace(&mut self.first_free, ino);
        let inode = &mut self[ino];
        inode.kind = Kind::Free;
        inode.parent = next_free;
        inode.generation = inode.generation.wrapping_add(1);
        inode.name = Name::default();
        inode.blocks = Default::default();
    }
}

impl Index<Ino> for Arena {
    type Output = Inode;

    fn index(&self, ino: Ino) -> &Inode {
        &self.pages[ino.0 as usize / PAGE_INODES][ino.0 as usize % PAGE_INODES]
    }
}

impl IndexMut<Ino> for Arena {
    fn index_mut(&mut self, ino: Ino) -> &mut Inode {
        let page = Arc::make_mut(&mut self.pages[ino.0 as usize / PAGE_INODES]);
        &mut page[ino.0 as usize % PAGE_INODES]
    }
}
