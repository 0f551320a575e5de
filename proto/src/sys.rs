//! The calls that only Linux has. Elsewhere each does less, or nothing.

pub use imp::*;

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod imp {
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixStream};
    use std::path::PathBuf;

    /// Starts writing a range to disk, so that the sync that follows has little left to do.
    pub fn start_writeback(file: &File, offset: u64, length: u64) {
        let flags = libc::SYNC_FILE_RANGE_WRITE;
        // The C function of this name is replaced for sled's sake, hence the raw call.
        // SAFETY: the call takes integers only, and `file` keeps the descriptor open.
        unsafe {
            libc::syscall(libc::SYS_sync_file_range, file.as_raw_fd(), offset, length, flags)
        };
    }

    /// If that is refused, the pipe is only slower.
    pub fn enlarge_pipe(end: impl std::os::fd::AsFd, bytes: usize) {
        let _ = rustix::pipe::fcntl_setpipe_size(end, bytes);
    }

    /// An empty vector whose memory, if large, is backed by huge pages.
    pub fn huge_vec<T>(capacity: usize) -> Vec<T> {
        const HUGE_PAGE: usize = 2 << 20;
        let mut vec = Vec::<T>::with_capacity(capacity);
        let start = vec.as_mut_ptr().cast::<u8>();
        let skip = start.align_offset(HUGE_PAGE);
        let length = (capacity * size_of::<T>()).saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
        if length > 0 {
            // SAFETY: the range lies inside the allocation, and this advice changes no contents.
            unsafe { libc::madvise(start.add(skip).cast(), length, libc::MADV_HUGEPAGE) };
        }
        vec
    }

    /// Gives freed memory back to the system, which the C library does not do for all of it by itself.
    pub fn release_memory() {
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
        unsafe {
            libc::malloc_trim(0);
        }
    }

    /// This process's executable, even if its file has been replaced since.
    pub fn own_executable() -> io::Result<PathBuf> {
        Ok("/proc/self/exe".into())
    }

    pub fn total_memory() -> Option<u64> {
        let system = rustix::system::sysinfo();
        Some(system.totalram as u64 * u64::from(system.mem_unit))
    }

    /// The memory that a process and its descendants hold, without the files that they have mapped.
    pub fn memory_of_tree(pid: u32) -> u64 {
        let numbers = |path: PathBuf| -> Vec<u64> {
            let text = fs::read_to_string(path).unwrap_or_default();
            text.split_whitespace().filter_map(|number| number.parse().ok()).collect()
        };
        let (mut pending, mut pages) = (vec![u64::from(pid)], 0);
        while let Some(pid) = pending.pop() {
            if let [_, resident, of_files, ..] = numbers(format!("/proc/{pid}/statm").into())[..] {
                pages += resident.saturating_sub(of_files);
            }
            let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
            pending.extend(threads.flat_map(|thread| numbers(thread.path().join("children"))));
        }
        pages * rustix::param::page_size() as u64
    }

    /// The address of a socket that has no file and ends with its process.
    pub fn local_socket(name: &str) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(name)
    }

    /// The user id of the process at the other end.
    pub fn peer_user(socket: &UnixStream) -> io::Result<u32> {
        Ok(rustix::net::sockopt::socket_peercred(socket)?.uid.as_raw())
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::fs::File;
    use std::io;
    use std::os::unix::net::{SocketAddr, UnixStream};

    pub fn start_writeback(_: &File, _offset: u64, _length: u64) {}

    pub fn enlarge_pipe(_: impl std::os::fd::AsFd, _bytes: usize) {}

    pub fn huge_vec<T>(capacity: usize) -> Vec<T> {
        Vec::with_capacity(capacity)
    }

    pub fn own_executable() -> io::Result<std::path::PathBuf> {
        std::env::current_exe()
    }

    pub fn release_memory() {}

    pub fn total_memory() -> Option<u64> {
        None
    }

    pub fn memory_of_tree(_pid: u32) -> u64 {
        0
    }

    pub fn local_socket(_name: &str) -> io::Result<SocketAddr> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn peer_user(_: &UnixStream) -> io::Result<u32> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
