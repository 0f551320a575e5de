use super::arena::Arena;
use super::inode::Ino;

const MAX_RUN: usize = 1024;

/// A folder's entries in the order of their names, at four bytes each. They are kept in short
/// runs, none of them empty, so that an insertion into a huge folder moves little.
#[derive(Default)]
pub struct Children {
    runs: Vec<Vec<Ino>>,
}

impl Children {
    pub fn from_unsorted(mut entries: Vec<Ino>, arena: &Arena) -> Self {
        entries.sort_unstable_by_key(|&ino| arena[ino].name());
        Self { runs: entries.chunks(MAX_RUN).map(<[Ino]>::to_vec).collect() }
    }

    pub fn count(&self) -> usize {
        self.runs.iter().map(Vec::len).sum()
    }

    pub fn last(&self) -> Option<Ino> {
        self.runs.last()?.last().copied()
    }

    pub fn get(&self, name: &str, arena: &Arena) -> Option<Ino> {
        let (run, place) = self.search(name, arena);
        place.ok().map(|place| self.runs[run][place])
    }

    /// The entries whose names sort after `name`.
    pub fn after(&self, name: &str, arena: &Arena) -> impl Iterator<Item = Ino> + use<'_> {
        let (run, place) = self.search(name, arena);
        let skipped = place.map_or_else(|gap| gap, |found| found + 1);
        self.runs[run..].iter().flatten().skip(skipped).copied()
    }

    /// The name must not be taken.
    pub fn insert(&mut self, ino: Ino, arena: &Arena) {
        let (run, Ok(place) | Err(place)) = self.search(arena[ino].name(), arena);
        let Some(entries) = self.runs.get_mut(run) else {
            self.runs = vec![vec![ino]];
            return;
        };
        if entries.len() < MAX_RUN {
            entries.insert(place, ino);
        } else {
            let upper = entries.split_off(MAX_RUN / 2);
            entries.shrink_to_fit();
            self.runs.insert(run + 1, upper);
            self.insert(ino, arena);
        }
    }

    pub fn remove(&mut self, name: &str, arena: &Arena) {
        if let (run, Ok(place)) = self.search(name, arena) {
            self.runs[run].remove(place);
            if self.runs[run].is_empty() {
                self.runs.remove(run);
            }
        }
    }

    /// The run that `name` belongs in, and its place there.
    fn search(&self, name: &str, arena: &Arena) -> (usize, Result<usize, usize>) {
        let run = self.runs.partition_point(|run| arena[run[0]].name() <= name).saturating_sub(1);
        let entries = self.runs.get(run).map_or(&[][..], Vec::as_slice);
        (run, entries.binary_search_by(|&ino| arena[ino].name().cmp(name)))
    }
}
