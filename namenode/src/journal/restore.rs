//! Starting a group of one from a backup, or from what a survivor holds.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use minihdfs_proto::durable::{self, FolderLock};
use minihdfs_proto::group::Member;
use minihdfs_proto::security::{Identity, Role};
use minihdfs_proto::{Error, Result, Timestamp};
use openraft::{EntryPayload, Membership, StoredMembership};

use super::groups::Groups;
use super::{CHECKPOINT, LOG, MemberId, SnapshotMeta, checkpoint};
use crate::state::{Image, State};

const REPLAY_STEP: u64 = 10_000;

/// What a restore has done.
pub struct Restored {
    /// Where the folder's earlier state is.
    pub aside: Option<PathBuf>,
    /// All earlier NameNodes have been revoked, so it needs new credentials for this.
    pub identity: Identity,
}

/// Makes the NameNode of `folder`, which must not be running, the only one. It starts from `backup`
/// or, without one, from all that its own journal holds.
pub fn restore(folder: &Path, me: &Member, backup: Option<&Path>) -> Result<Restored> {
    durable::create_folder(folder)?;
    let _lock = FolderLock::acquire(folder)?;
    let (meta, mut image) = backup.map_or_else(|| replay(folder), checkpoint::read)?;
    let revocations = &mut image.tables.accounts.revocations;
    revocations.revoke_all_namenodes(Timestamp::now());
    let mut identity = Identity::new(&me.name, Role::NameNode);
    identity.generation = revocations.generation(&identity.principal());

    let aside = folder.join(format!("before-restore-{}", Timestamp::now().0));
    for name in [LOG, CHECKPOINT].into_iter().filter(|name| folder.join(name).exists()) {
        durable::create_folder(&aside)?;
        fs::rename(folder.join(name), aside.join(name)).map_err(Error::disk(folder))?;
    }
    found_on(folder, me, meta, image)?;
    Ok(Restored { aside: aside.exists().then_some(aside), identity })
}

/// Makes a checkpoint and an empty journal for a group of `me` alone.
pub(super) fn found_on(
    folder: &Path,
    me: &Member,
    mut meta: SnapshotMeta,
    image: Image,
) -> Result<()> {
    let id = MemberId(rand::random());
    let alone = Membership::new(vec![[id].into()], BTreeMap::from([(id, me.clone())]));
    let alone = alone.map_err(|error| Error::Invalid(error.to_string()))?;
    meta.last_membership = StoredMembership::new(meta.last_log_id, alone);
    checkpoint::write(&folder.join(CHECKPOINT), &meta, image)?;
    Groups::create(&folder.join(LOG), id, meta.last_log_id).map_err(Error::disk(folder))
}

/// Applies even the entries that are not known to be committed, since the others may have done so.
fn replay(folder: &Path) -> Result<(SnapshotMeta, Image)> {
    let path = folder.join(LOG);
    let (meta, image) = super::read_checkpoint(folder)?;
    let (mut meta, mut state) = (meta.unwrap_or_default(), State::new(image));
    let groups = super::open_log(folder, meta.last_log_id)?;
    loop {
        let next = meta.last_log_id.map_or(0, |last| last.index + 1);
        let entries = groups.read(next..next + REPLAY_STEP).map_err(Error::disk(&path))?;
        if entries.is_empty() {
            break;
        }
        for entry in entries {
            meta.last_log_id = Some(entry.log_id);
            if let EntryPayload::Normal(entry) = entry.payload {
                let _ = state.apply(entry);
            }
            state.block_changes.clear();
        }
    }
    let empty = || Error::Invalid(format!("{} has never been part of a cluster", folder.display()));
    state.tables.founding.map(|_| (meta, state.image())).ok_or_else(empty)
}
