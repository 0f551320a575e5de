//! Where a copy or a move goes.

use anyhow::{Result, bail};

use super::place::{Location, Place};
use super::{Shell, no_parent, not_found};

/// The last argument of a copy or a move.
pub struct Destination {
    place: Place,
    pub is_folder: bool,
}

impl Destination {
    /// The first copy of a folder to a new name becomes that name, so a second must not go inside it.
    pub async fn aim_at_earlier_copy(&mut self, shell: &Shell, folder: &Place) -> Result<()> {
        if !self.is_folder {
            return Ok(());
        }
        let inside = self.place.join(folder.name())?;
        let has_namesake = folder.join(folder.name())?.facts(&shell.client).await?.is_some();
        let is_inside = inside.facts(&shell.client).await?.is_some();
        if self.place.name() == folder.name() && (has_namesake || !is_inside) {
            self.is_folder = false;
        } else if !is_inside {
            let (from, to) = (&folder.shown, &self.place.shown);
            bail!(
                "`{to}' may be the copy or the folder for it; give `{from}/*' as the source, or `{}' as the target",
                inside.shown
            );
        }
        Ok(())
    }

    /// Where a source of that name goes.
    pub fn for_source(&self, name: &str) -> Result<Place> {
        if self.is_folder { self.place.join(name) } else { Ok(self.place.clone()) }
    }
}

/// Checks that `place` can take that many sources. With none, there is nothing to check or do.
pub async fn destination(
    shell: &Shell,
    place: Place,
    sources: usize,
    may_exist: bool,
) -> Result<Option<Destination>> {
    let shown = &place.shown;
    let is_folder = match place.facts(&shell.client).await? {
        _ if sources == 0 => return Ok(None),
        Some(facts) if facts.is_folder => true,
        Some(facts) if facts.is_stream => false,
        Some(_) if sources > 1 => bail!("`{shown}': Is not a directory"),
        Some(_) if !may_exist => bail!("`{shown}': File exists"),
        Some(_) => false,
        None if sources > 1 => return Err(not_found(shown)),
        None => {
            let (parent, absolute) = match &place.location {
                Location::Local(path) => {
                    let absolute = std::path::absolute(path)?;
                    (
                        Location::Local(absolute.parent().unwrap_or(&absolute).to_owned()),
                        absolute.display().to_string(),
                    )
                }
                _ => (place.join("..")?.location, place.remote_path()?.to_string()),
            };
            if (Place { location: parent, shown: shown.clone() })
                .facts(&shell.client)
                .await?
                .is_none()
            {
                return Err(no_parent(shown, absolute));
            }
            false
        }
    };
    Ok(Some(Destination { place, is_folder }))
}
