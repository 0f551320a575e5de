use minihdfs_proto::namenode::Usage;
use minihdfs_proto::{BlockId, Name, Timestamp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A slot in the arena. Slots are reused; a `FileId` adds the slot's generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ino(pub u32);

impl Ino {
    pub const ROOT: Ino = Ino(0);
    pub const NONE: Ino = Ino(u32::MAX);

    pub fn some(self) -> Option<Ino> {
        (self != Self::NONE).then_some(self)
    }
}

/// The index of a user's or group's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountId(pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Free,
    Folder,
    File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub id: BlockId,
    /// The offset in the file at which the block ends.
    pub end: u64,
}

/// A file or folder. With a name of up to 24 bytes and one block, it owns no other memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inode {
    pub(super) name: Name,
    /// `NONE` for what has no name yet or no more. In a free slot, the next free slot.
    pub(super) parent: Ino,
    pub(super) generation: u32,
    pub(super) kind: Kind,
    pub owner: AccountId,
    pub group: AccountId,
    pub mode: u16,
    pub modified: Timestamp,
    pub accessed: Timestamp,
    pub replication: u8,
    pub block_size: u32,
    pub truncations: u32,
    pub blocks: SmallVec<[Block; 1]>,
}

const _: () = assert!(size_of::<Inode>() <= 88, "the memory per file rests on this");

impl Inode {
    pub fn new(kind: Kind, owner: AccountId, group: AccountId, mode: u16, now: Timestamp) -> Self {
        Self {
            name: Name::default(),
            parent: Ino::NONE,
            generation: 0,
            kind,
            owner,
            group,
            mode: mode & 0o1777,
            modified: now,
            accessed: now,
            replication: 0,
            block_size: 0,
            truncations: 0,
            blocks: SmallVec::new(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    /// The length of the sealed blocks.
    pub fn length(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.end)
    }

    /// The index of the block that holds `offset`; the number of blocks if none does.
    pub fn block_at(&self, offset: u64) -> usize {
        self.blocks.partition_point(|block| block.end <= offset)
    }

    pub fn block_start(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(0, |previous| self.blocks[previous].end)
    }

    /// The id, offset and length of each block from the one at `first` on.
    pub fn extents(&self, first: usize) -> impl Iterator<Item = (BlockId, u64, u64)> {
        (first..self.blocks.len()).map(|index| {
            let (block, start) = (self.blocks[index], self.block_start(index));
            (block.id, start, block.end - start)
        })
    }

    /// What this inode alone counts for.
    pub(super) fn own_usage(&self) -> Usage {
        Usage {
            folders: u64::from(self.kind == Kind::Folder),
            files: u64::from(self.kind == Kind::File),
            bytes: self.length(),
            space: self.length() * u64::from(self.replication),
        }
    }
}
