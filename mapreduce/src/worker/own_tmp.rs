//! Giving a task process a `/tmp` and a `/dev/shm` of its own, since many programs insist on them.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, unshare};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::mount::{MountFlags, mount, mount_bind, mount_remount};
use rustix::process::{getegid, geteuid};

/// They are in memory, so large files belong in `TMPDIR`.
const OPTIONS: &std::ffi::CStr = c"size=256m";
const FOLDERS: [&str; 2] = ["/tmp", "/dev/shm"];

/// Covers the folders, except for the paths in them that the task may use, and returns those that it
/// has covered. Some systems let this fail half way, so it is first tried in a process of its own.
pub fn make(readable: &[PathBuf], writable: &[PathBuf]) -> io::Result<Vec<&'static Path>> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;

    let paths = readable.iter().map(|it| (it, false)).chain(writable.iter().map(|it| (it, true)));
    let mut folders = FOLDERS.map(Path::new).to_vec();
    folders.retain(|it| it.is_dir() && !paths.clone().any(|(path, _)| it.starts_with(path)));
    let mut kept = Vec::new();
    for (path, is_writable) in paths {
        let Ok(real) = path.canonicalize() else { continue };
        let other_name = (real != *path).then(|| path.clone());
        for name in [real].into_iter().chain(other_name) {
            if folders.iter().any(|folder| name.starts_with(folder)) {
                let held = rustix::fs::open(&name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                kept.push((name, File::from(held), is_writable));
            }
        }
    }
    for folder in &folders {
        mount("tmpfs", *folder, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, OPTIONS)?;
    }
    kept.sort_by(|a, b| a.0.cmp(&b.0));
    kept.iter().try_for_each(|(name, held, is_writable)| restore(name, held, *is_writable))?;
    Ok(folders)
}

fn restore(name: &Path, held: &File, is_writable: bool) -> io::Result<()> {
    if held.metadata()?.is_dir() {
        fs::create_dir_all(name)?;
    } else if !name.exists() {
        name.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create(name)?;
    }
    mount_bind(format!("/proc/self/fd/{}", held.as_raw_fd()), name)?;
    if is_writable {
        return Ok(());
    }
    // Landlock lets the task write anywhere below the folder. The flags that are set must stay.
    let locked = StatVfsMountFlags::NOSUID | StatVfsMountFlags::NODEV | StatVfsMountFlags::NOEXEC;
    let flags =
        MountFlags::from_bits_retain((rustix::fs::statvfs(name)?.f_flag & locked).bits() as u32);
    Ok(mount_remount(name, flags | MountFlags::BIND | MountFlags::RDONLY, "")?)
}
