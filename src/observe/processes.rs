//! What the system tells about other processes, without touching them.
//!
//! No lock is ever tried: a codex that met our try would take its conversation to be open elsewhere.

use std::path::PathBuf;

use jiff::Timestamp;

/// The files that a process has locked, each with that process if it can be told.
#[cfg(not(target_os = "macos"))]
pub fn held(files: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = (PathBuf, Option<u32>)> {
    use std::os::unix::fs::MetadataExt;

    // The table comes in pieces, and one reading skips a line if any lock is released between two of them.
    let read = || std::fs::read_to_string("/proc/locks").unwrap_or_default();
    let table = std::cell::LazyCell::new(move || read() + &read());
    files.filter_map(move |file| {
        // Not the device too: on btrfs the table and `stat` give different numbers for it.
        let inode = format!(":{}", file.metadata().ok()?.ino());
        let pid = table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, "WRITE", pid, place, ..] if place.ends_with(&inode) => Some(pid),
            _ => None,
        })?;
        Some((file, pid.parse().ok().filter(|&pid| pid > 0)))
    })
}

/// macOS lists no locks, but it tells who has a file open, and codex keeps a lock open only to hold it.
#[cfg(target_os = "macos")]
pub fn held(files: impl Iterator<Item = PathBuf>) -> impl Iterator<Item = (PathBuf, Option<u32>)> {
    use std::ffi::{CString, c_char, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    const ALL_PIDS: u32 = 1;
    const EXCLUDE_WATCHERS: u32 = 2;
    unsafe extern "C" {
        fn proc_listpidspath(
            kind: u32,
            of: u32,
            path: *const c_char,
            flags: u32,
            to: *mut c_void,
            size: c_int,
        ) -> c_int;
    }

    files.filter_map(|file| {
        let path = CString::new(file.as_os_str().as_bytes()).ok()?;
        let mut pids = [0_u32; 16];
        let size = size_of_val(&pids) as c_int;
        // SAFETY: the path ends in a zero byte, and the call writes at most `size` bytes.
        let written =
            unsafe { proc_listpidspath(ALL_PIDS, 0, path.as_ptr(), EXCLUDE_WATCHERS, pids.as_mut_ptr().cast(), size) };
        (written > 0).then_some((file, Some(pids[0])))
    })
}

/// Whether `pid` is still the process that noted its start, in clock `ticks` since boot and by the clock.
#[cfg(not(target_os = "macos"))]
pub fn still_runs(pid: u32, ticks: Option<&str>, _noted: Timestamp) -> bool {
    use crate::base::{ancestry::stat_field, lock::is_alive};
    let pid = pid.cast_signed();
    is_alive(pid) && ticks.is_none_or(|ticks| stat_field(pid, 19).is_some_and(|start| start == ticks))
}

#[cfg(target_os = "macos")]
pub fn still_runs(pid: u32, _ticks: Option<&str>, noted: Timestamp) -> bool {
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: the struct is plain data, and the call writes at most `size` bytes into it.
    unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        libc::proc_pidinfo(pid.cast_signed(), libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size) == size
            && info.pbi_start_tvsec.cast_signed() <= noted.as_second()
    }
}

/// Whether a process that describes its place so, as in `linux:<machine>:pid:[4026531836]`, sees the pids that we do.
pub fn shares_pids_with(domain: &str) -> bool {
    std::fs::read_link("/proc/self/ns/pid").map_or(true, |ours| domain.ends_with(&*ours.to_string_lossy()))
}

/// Its thread ends when it is dropped.
pub struct ExitWatch {
    _stop: std::io::PipeWriter,
}

/// Calls `on_exit` whenever one of `pids` ends. `None` if the system cannot tell.
#[cfg(target_os = "linux")]
pub fn watch_exits(pids: &[u32], on_exit: impl Fn() + Send + 'static) -> Option<ExitWatch> {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::io::Errno;
    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    let opened = pids.iter().filter_map(|&pid| Pid::from_raw(pid.try_into().ok()?));
    let opened = opened.map(|pid| pidfd_open(pid, PidfdFlags::empty())).filter(|it| !matches!(it, Err(Errno::SRCH)));
    let processes = opened.collect::<Result<Vec<_>, _>>().ok()?;
    let has_missed_one = processes.len() < pids.len();
    let (stopped, stop) = std::io::pipe().ok()?;
    let wait = move || {
        let mut waits = vec![PollFd::new(&stopped, PollFlags::IN)];
        waits.extend(processes.iter().map(|process| PollFd::new(process, PollFlags::IN)));
        if has_missed_one {
            on_exit();
        }
        while rustix::io::retry_on_intr(|| poll(&mut waits, None)).is_ok() && waits[0].revents().is_empty() {
            waits.retain(|wait| wait.revents().is_empty());
            on_exit();
        }
    };
    std::thread::Builder::new().name("agent-exits".into()).spawn(wait).ok()?;
    Some(ExitWatch { _stop: stop })
}

#[cfg(not(target_os = "linux"))]
pub fn watch_exits(_pids: &[u32], _on_exit: impl Fn() + Send + 'static) -> Option<ExitWatch> {
    None
}
