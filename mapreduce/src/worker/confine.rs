//! Confining a task to what it may touch: the system's programs, the folders that the operator has
//! listed, and its job's scratch space.
//!
//! Landlock limits which files it opens and which processes it signals or inspects. A seccomp filter
//! closes what Landlock leaves open to a process of the node's own user: changing a file's mode, owner
//! or times by its path, changing another process's limits, and leaving the process group by which
//! the tracker ends it.

use std::ffi::OsString;
use std::path::PathBuf;

pub use imp::{is_available, this_process, try_own_tmp};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/proc",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
];

/// The node's `PATH` without the folders that tasks may not read, at which a shell would stop.
pub fn search_path(readable: &[PathBuf]) -> OsString {
    let allowed: Vec<_> =
        SYSTEM.iter().map(PathBuf::from).chain(readable.iter().cloned()).collect();
    let path = std::env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
    let usable = std::env::split_paths(&path)
        .filter(|folder| !is_available() || allowed.iter().any(|top| folder.starts_with(top)));
    std::env::join_paths(usable).unwrap_or_default()
}

#[cfg(target_os = "linux")]
mod imp {
    use std::collections::BTreeMap;
    use std::path::{Path, PathBuf};

    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
        Scope, path_beneath_rules,
    };
    use rustix::thread::{CapabilitySet, CapabilitySets};
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    use super::SYSTEM;
    use crate::Result;
    use crate::worker::{Startup, own_tmp};

    const NEWEST: ABI = ABI::V9;
    /// Not all of `/etc`, which has secrets that a node running as root could read.
    const IN_ETC: &[&str] = &[
        "alternatives",
        "fonts",
        "group",
        "hosts",
        "java",
        "ld.so",
        "locale",
        "localtime",
        "mime.types",
        "nsswitch.conf",
        "os-release",
        "passwd",
        "perl",
        "python",
        "resolv.conf",
        "ssl/certs",
        "timezone",
    ];
    const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];

    /// Whether this kernel can confine tasks.
    pub fn is_available() -> bool {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        strict
            .handle_access(AccessFs::from_all(ABI::V6))
            .and_then(|rules| rules.scope(Scope::Signal)?.create())
            .is_ok()
    }

    /// The process is of no further use.
    pub fn try_own_tmp() -> bool {
        is_available() && own_tmp::make(&[], &[]).is_ok()
    }

    /// Must be called while the process has one thread. It does as much as the kernel allows.
    pub fn this_process(startup: &Startup) -> Result<()> {
        let private: Vec<_> =
            startup.private.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let mut readable = startup.granted.clone();
        let listed = SYSTEM
            .iter()
            .map(PathBuf::from)
            .chain(in_etc())
            .chain(startup.readable.iter().cloned());
        listed
            .filter_map(|path| path.canonicalize().ok())
            .for_each(|path| all_but(&path, &private, &mut readable));

        let mut writable = startup.writable.clone();
        if startup.has_own_tmp {
            writable.extend(
                own_tmp::make(&readable, &startup.writable)?.into_iter().map(PathBuf::from),
            );
        }

        let devices = AccessFs::MakeChar | AccessFs::MakeBlock;
        Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::Signal)?
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(
                DEVICES,
                AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
            ))?
            .add_rules(path_beneath_rules(writable, AccessFs::from_all(NEWEST) & !devices))?
            .restrict_self()?;
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        // A task is handed descriptors of replicas. These calls are ignored rather than refused,
        // since every program that copies a file makes them.
        let ignored =
            [libc::SYS_fchmod, libc::SYS_fchown, libc::SYS_fsetxattr, libc::SYS_fremovexattr];
        answer(ignored.map(|call| (call, Vec::new())).into(), 0)?;
        answer(refused_calls()?, libc::EPERM)
    }

    /// Entries such as `python` stand for `python3.11` too.
    fn in_etc() -> impl Iterator<Item = PathBuf> {
        let entries = std::fs::read_dir("/etc").into_iter().flatten().flatten();
        let is_versioned =
            |name: &str| ["java", "ld.so", "python"].iter().any(|start| name.starts_with(start));
        let versioned =
            entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_versioned));
        IN_ETC
            .iter()
            .map(|name| Path::new("/etc").join(name))
            .chain(versioned.map(|entry| entry.path()))
    }

    /// Landlock can only allow, so a folder with something private in it is allowed entry by entry.
    fn all_but(path: &Path, private: &[PathBuf], allowed: &mut Vec<PathBuf>) {
        if private.iter().any(|secret| path.starts_with(secret)) {
        } else if private.iter().any(|secret| secret.starts_with(path)) {
            let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
            entries
                .filter(|entry| !entry.path().is_symlink())
                .for_each(|entry| all_but(&entry.path(), private, allowed));
        } else {
            allowed.push(path.to_owned());
        }
    }

    /// System calls, each with the cases that are meant, or none for all.
    type Calls = BTreeMap<i64, Vec<SeccompRule>>;

    fn answer(calls: Calls, errno: i32) -> Result<()> {
        let (answer, architecture) =
            (SeccompAction::Errno(errno.cast_unsigned()), std::env::consts::ARCH.try_into()?);
        let program: BpfProgram =
            SeccompFilter::new(calls, SeccompAction::Allow, answer, architecture)?.try_into()?;
        Ok(seccompiler::apply_filter(&program)?)
    }

    fn refused_calls() -> Result<Calls> {
        // These have one number on every architecture, and are too new for `libc` to name on all.
        const FCHMODAT2: i64 = 452;
        const SETXATTRAT: i64 = 463;
        const REMOVEXATTRAT: i64 = 466;
        const FILE_SETATTR: i64 = 469;
        let always = [
            libc::SYS_fchmodat,
            FCHMODAT2,
            libc::SYS_fchownat,
            libc::SYS_setxattr,
            libc::SYS_lsetxattr,
            SETXATTRAT,
            libc::SYS_removexattr,
            libc::SYS_lremovexattr,
            REMOVEXATTRAT,
            FILE_SETATTR,
            libc::SYS_setsid,
            libc::SYS_setpgid,
            libc::SYS_io_uring_setup,
            libc::SYS_ioprio_set,
        ];
        #[cfg(target_arch = "x86_64")]
        let older = [
            libc::SYS_chmod,
            libc::SYS_chown,
            libc::SYS_lchown,
            libc::SYS_utime,
            libc::SYS_utimes,
            libc::SYS_futimesat,
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let older = [];
        // The argument names a path or another process, unless it is zero.
        let unless_zero = [
            (libc::SYS_utimensat, 1),
            (libc::SYS_prlimit64, 0),
            (libc::SYS_setpriority, 0),
            (libc::SYS_setpriority, 1),
            (libc::SYS_sched_setaffinity, 0),
            (libc::SYS_sched_setscheduler, 0),
            (libc::SYS_sched_setattr, 0),
        ];
        let mut denied: Calls =
            always.into_iter().chain(older).map(|call| (call, Vec::new())).collect();
        for (call, argument) in unless_zero {
            let is_set =
                SeccompCondition::new(argument, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
            denied.entry(call).or_default().push(SeccompRule::new(vec![is_set])?);
        }
        Ok(denied)
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    pub fn is_available() -> bool {
        false
    }

    pub fn try_own_tmp() -> bool {
        false
    }

    pub fn this_process(_: &crate::worker::Startup) -> crate::Result<()> {
        Ok(())
    }
}
