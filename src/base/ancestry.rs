//! Where another process comes from.

/// The process, its parent, and so on up to, but without, the first process of the system.
pub fn lineage(pid: i32) -> impl Iterator<Item = i32> {
    std::iter::successors(Some(pid), |&pid| parent(pid)).take_while(|&pid| pid > 1).take(128)
}

/// The leader of the process's session. It still tells where a process came from after its parent has gone.
pub fn session(pid: i32) -> Option<i32> {
    // Not rustix's call, which panics on the 0 that stands for a leader outside this container.
    // SAFETY: the call takes and returns plain numbers.
    Some(unsafe { libc::getsid(pid) }).filter(|&leader| leader > 0)
}

/// A field of the process's `stat`, counted from the state, which follows its name. Only Linux tells.
pub fn stat_field(pid: i32, index: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(index).map(String::from)
}

#[cfg(not(target_os = "macos"))]
fn parent(pid: i32) -> Option<i32> {
    stat_field(pid, 1)?.parse().ok()
}

#[cfg(target_os = "macos")]
fn parent(pid: i32) -> Option<i32> {
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: the struct is plain data, and the call writes at most `size` bytes into it.
    unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        (libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size) == size)
            .then_some(info.pbi_ppid as i32)
    }
}

/// Whether the process was started with this variable. Only Linux tells.
pub fn was_started_with(pid: i32, variable: &str) -> bool {
    let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment
        .split(|&byte| byte == 0)
        .any(|entry| entry.strip_prefix(variable.as_bytes()).is_some_and(|rest| rest.starts_with(b"=")))
}

/// The process's directory now. Only Linux tells.
pub fn directory(pid: u32) -> Option<std::path::PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/cwd")).ok().filter(|dir| dir.is_dir() && dir.to_str().is_some())
}
