//! A job's program and side files: stored once by their hashes, and installed where tasks run.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use minihdfs_client::{Attribute, Client, CreateOptions, Error, Timestamp};

use crate::Result;
use crate::input::Codec;
use crate::protocol::{ArchiveKind, Resource, SideFile};
use crate::storage::{ClusterStorage, Storage};

/// In the user's home folder.
const FOLDER: &str = ".job-files";
/// Every node fetches them at once.
const REPLICATION: u8 = 10;
const KEPT_UNUSED_MS: i64 = 30 * 24 * 3600 * 1000;
const MAX_UNPACKED_BYTES: u64 = 20 << 30;
const MAX_UNPACKED_FILES: usize = 1_000_000;

/// Makes `sources` available to a job's tasks. Each comes with whether it is an archive.
pub fn side_files(client: Option<&Client>, sources: &[(String, bool)]) -> Result<Vec<SideFile>> {
    let mut names = BTreeSet::new();
    let prepare = |(source, is_archive): &(String, bool)| {
        let (path, name) = source
            .rsplit_once('#')
            .unwrap_or((source, source.rsplit('/').next().unwrap_or_default()));
        ensure!(
            !["", ".", ".."].contains(&name) && !name.contains('/'),
            "`{source}': {name:?} cannot name a side file"
        );
        ensure!(
            names.insert(name.to_owned()),
            "two side files are called {name}; rename one with `#`"
        );
        let archive = is_archive.then(|| archive_kind(path)).transpose()?;
        let local = Path::new(path.strip_prefix("file://").unwrap_or(path));
        ensure!(!local.is_dir(), "`{path}' is a folder; pack it, and use -archives");
        let resource = match client {
            Some(client) if path.starts_with("hdfs://") => {
                let file = ClusterStorage::new(client.clone()).open(path)?;
                Resource { path: file.info().path.clone(), hash: hash(file)?, archive }
            }
            Some(client) => store(client, local, archive)?,
            None => Resource { path: local.display().to_string(), hash: [0; 32], archive },
        };
        Ok(SideFile { name: name.to_owned(), resource })
    };
    sources.iter().map(prepare).collect()
}

fn archive_kind(path: &str) -> Result<ArchiveKind> {
    let ends_with = |suffixes: &[&str]| {
        suffixes.iter().any(|suffix| path.to_ascii_lowercase().ends_with(suffix))
    };
    let kinds = [
        (&[".zip", ".jar"][..], ArchiveKind::Zip),
        (&[".tar"], ArchiveKind::Tar),
        (&[".tar.gz", ".tgz"], ArchiveKind::TarGzip),
    ];
    let kind = kinds.into_iter().find(|(suffixes, _)| ends_with(suffixes));
    kind.map(|(_, kind)| kind)
        .with_context(|| format!("`{path}' is not a .zip, .jar, .tar, .tar.gz or .tgz"))
}

pub fn hash(file: impl Read) -> std::io::Result<[u8; 32]> {
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().into())
}

/// Stores a local file unless the user has stored the same bytes before.
pub fn store(client: &Client, local: &Path, archive: Option<ArchiveKind>) -> Result<Resource> {
    let open = || File::open(local).with_context(|| format!("`{}'", local.display()));
    let hash = hash(open()?)?;
    let path = client.resolve(format!("{FOLDER}/{}", blake3::Hash::from(hash)))?.to_string();
    let store = async {
        match client
            .set(&path, Attribute::Times { modified: None, accessed: Some(Timestamp::now()) })
            .await
        {
            Err(Error::NotFound(_)) => {}
            marked_as_used => return Ok(marked_as_used?),
        }
        let options = CreateOptions {
            replication: REPLICATION,
            mode: 0o600,
            parents: true,
            overwrite: true,
            ..Default::default()
        };
        let (mut source, mut file) = (open()?, client.create_with(&path, options).await?);
        let (mut piece, mut stored) = (Vec::new(), blake3::Hasher::new());
        while source.by_ref().take(1 << 20).read_to_end(&mut piece)? > 0 {
            stored.update(&piece);
            file.write_bytes(std::mem::take(&mut piece).into()).await?;
        }
        ensure!(stored.finalize() == hash, "`{}' changed while it was being read", local.display());
        file.close().await?;
        for unused in client
            .list(FOLDER)
            .await?
            .iter()
            .filter(|file| Timestamp::now().0 - file.accessed.0 > KEPT_UNUSED_MS)
        {
            // Another submitter may have been quicker.
            let _ = client.delete(format!("{FOLDER}/{}", unused.name)).await;
        }
        Ok(())
    };
    client.namenodes().endpoint().runtime().block_on(store)?;
    Ok(Resource { path, hash, archive })
}

/// Makes `target` an executable copy of `source`, or a folder with its contents. Returns its size.
pub fn install(source: &Path, archive: Option<ArchiveKind>, target: &Path) -> Result<u64> {
    let mut file = File::open(source).with_context(|| format!("`{}'", source.display()))?;
    let Some(kind) = archive else {
        let size = std::io::copy(&mut file, &mut File::create_new(target)?)?;
        fs::set_permissions(target, PermissionsExt::from_mode(0o500))?;
        return Ok(size);
    };
    fs::create_dir(target)?;
    let (mut bytes, mut files) = (0u64, 0);
    let mut admit = |size: u64| {
        (bytes, files) = (bytes.saturating_add(size), files + 1);
        ensure!(
            bytes <= MAX_UNPACKED_BYTES && files <= MAX_UNPACKED_FILES,
            "an archive can hold 20 GiB in a million files"
        );
        Ok(())
    };
    if kind == ArchiveKind::Zip {
        let mut zip = zip::ZipArchive::new(file)?;
        for index in 0..zip.len() {
            // The sizes that it states are not relied on.
            let entry = zip.by_index(index)?;
            ensure!(
                entry.enclosed_name().is_some(),
                "its entry number {index} leads outside its folder"
            );
            admit(std::io::copy(&mut entry.take(MAX_UNPACKED_BYTES + 1), &mut std::io::sink())?)?;
        }
        zip.extract(target)?;
    } else {
        let stream =
            if kind == ArchiveKind::Tar { Box::new(file) } else { Codec::Gzip.decoder(file)? };
        for entry in tar::Archive::new(stream).entries()? {
            let mut entry = entry?;
            admit(entry.size())?;
            if !entry.unpack_in(target)? {
                bail!("its entry {:?} leads outside its folder", entry.path()?);
            }
        }
    }
    Ok(bytes)
}
