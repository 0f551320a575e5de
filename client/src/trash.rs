//! The trash, laid out as Hadoop's: what a user removes moves to `.Trash/Current` in their home
//! folder, under its full path. Now and then `Current` is renamed to the time, and such folders
//! are deleted once they are old enough.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, civil};
use minihdfs_proto::namenode::{Edit, TRASH};
use minihdfs_proto::{DfsPath, Error, Result, Timestamp};

use crate::Client;

const CURRENT: &str = "Current";
/// In UTC.
const CHECKPOINT_FORMAT: &str = "%y%m%d%H%M%S";

impl Client {
    /// This user's trash.
    pub fn trash(&self) -> Result<DfsPath> {
        self.resolve(TRASH)
    }

    /// Moves a path to the trash, and returns where it now is. If the trash is turned off, or the
    /// path is in it already, it is deleted for good.
    pub async fn discard(&self, path: impl AsRef<str>) -> Result<Option<DfsPath>> {
        self.discard_for(self.resolve(path)?, None).await
    }

    /// Like [`discard`](Self::discard), and `successor` takes the path in the same step.
    pub async fn supersede(&self, path: impl AsRef<str>, successor: impl AsRef<str>) -> Result<()> {
        self.discard_for(self.resolve(path)?, Some(&self.resolve(successor)?)).await.map(drop)
    }

    /// Whether [`discard`](Self::discard) would keep `path` in the trash.
    pub fn has_trash_for(&self, path: &DfsPath) -> Result<bool> {
        Ok(self.defaults.trash_minutes > 0 && !path.starts_with(&self.trash()?))
    }

    async fn discard_for(
        &self,
        path: DfsPath,
        successor: Option<&DfsPath>,
    ) -> Result<Option<DfsPath>> {
        let trash = self.trash()?;
        if !self.has_trash_for(&path)? {
            let Some(from) = successor.cloned() else {
                return self.delete_tree(path).await.map(|()| None);
            };
            let aside = from.join(&format!("../_old.{:016x}", rand::random::<u64>()))?;
            self.edit(Edit::Displace { from, to: path, aside: aside.clone() }).await?;
            return self.delete_tree(aside).await.map(|()| None);
        } else if trash.starts_with(&path) {
            return Err(Error::Invalid(format!(
                "`{path}' holds the trash; to delete it for good, use -skipTrash"
            )));
        }
        let current = trash.join(CURRENT)?;
        match self.move_below(&path, &current, successor).await {
            // The name is taken by something removed earlier, or `Current` was renamed just now.
            Err(Error::Exists(_) | Error::NotAFolder(_) | Error::NotFound(_)) => {
                let unique = format!("{}-{:04x}", Timestamp::now().0, rand::random::<u16>());
                self.move_below(&path, &current.join(&unique)?, successor).await
            }
            Err(error @ Error::QuotaExceeded { .. }) => Err(Error::Invalid(format!(
                "the trash has no room ({error}); to delete for good, use -skipTrash"
            ))),
            moved => moved,
        }
    }

    async fn move_below(
        &self,
        path: &DfsPath,
        folder: &DfsPath,
        successor: Option<&DfsPath>,
    ) -> Result<Option<DfsPath>> {
        let target = folder.join(path.as_str().trim_start_matches('/'))?;
        self.mkdir_with(self.trash()?, 0o700, true).await?;
        self.mkdirs(target.join("..")?).await?;
        match successor.cloned() {
            Some(from) => {
                self.edit(Edit::Displace { from, to: path.clone(), aside: target.clone() }).await?
            }
            None => self.rename(path, &target).await?,
        }
        Ok(Some(target))
    }

    /// Deletes what has been in the trash of the home folder `home` for longer than
    /// `fs.trash.interval`, and starts that time for what was removed since the last call.
    pub async fn expunge(&self, home: impl AsRef<str>) -> Result<()> {
        let trash = self.resolve(home)?.join(TRASH)?;
        let entries = match self.list(&trash).await {
            Err(Error::NotFound(_) | Error::NotAFolder(_)) => return Ok(()),
            listed => listed?,
        };
        let now = jiff::Timestamp::now();
        let kept_for = SignedDuration::from_mins(self.defaults.trash_minutes as i64);
        for entry in entries {
            let path = trash.join(&entry.name)?;
            let made = civil::DateTime::strptime(CHECKPOINT_FORMAT, &entry.name)
                .and_then(|time| TimeZone::UTC.to_timestamp(time));
            if made.is_ok_and(|made| now.duration_since(made) > kept_for) {
                self.delete_tree(path).await?;
            } else if entry.name == CURRENT {
                match self
                    .rename(path, trash.join(&now.strftime(CHECKPOINT_FORMAT).to_string())?)
                    .await
                {
                    // It was called in this same second. The next call will do.
                    Err(Error::Exists(_)) => {}
                    renamed => renamed?,
                }
            }
        }
        Ok(())
    }

    /// For how long the trash keeps things; zero if it is turned off.
    pub fn trash_interval(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.defaults.trash_minutes * 60)
    }
}
