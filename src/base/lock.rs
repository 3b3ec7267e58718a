//! Locks between processes. The kernel releases them when their holder dies.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::files::temporary_sibling;

/// A locked file or folder.
pub struct Lock(File);

impl Lock {
    /// Waits for the lock on an existing file or folder.
    pub fn wait(path: &Path) -> Result<Self> {
        let locked = File::open(path).and_then(|file| file.lock().map(|()| Self(file)));
        locked.with_context(|| format!("cannot lock {}", path.display()))
    }

    /// `None` if somebody else holds it.
    pub fn try_on(file: File) -> std::io::Result<Option<Self>> {
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is between fork and exec shares the descriptor.
        _ = self.0.unlock();
    }
}

/// One that has ended is not, though nothing may ever collect it, as in a container without an init.
pub fn is_alive(pid: i32) -> bool {
    use rustix::process::{Pid, test_kill_process};
    pid > 0
        && Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
        && super::ancestry::stat_field(pid, 0).is_none_or(|state| state != "Z")
}

#[derive(Serialize, Deserialize)]
struct Holder {
    pid: i32,
    ts: i64,
}

/// A lock that is a file with its holder's pid, as LISA v0.24 takes them. It is stolen once it is stale.
pub struct PidLock(PathBuf);

impl PidLock {
    pub fn take(path: PathBuf, stale_after_ms: i64, patience: Duration) -> Result<Self> {
        let began = Instant::now();
        loop {
            if let Some(lock) = Self::try_take(path.clone(), stale_after_ms)? {
                return Ok(lock);
            }
            ensure!(began.elapsed() < patience, "cannot take {}: another program holds it; try again", path.display());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// `None` if somebody else holds it.
    pub fn try_take(path: PathBuf, stale_after_ms: i64) -> Result<Option<Self>> {
        // The other program judges a lock's age by the real time, so the injected clock is not used.
        let now = Clock::System.now().as_millisecond();
        let is_live = |holder: Holder| is_alive(holder.pid) && now.saturating_sub(holder.ts) < stale_after_ms;
        if fs::read(&path).is_ok_and(|bytes| !serde_json::from_slice(&bytes).is_ok_and(is_live)) {
            _ = fs::remove_file(&path);
        }
        let (finished, holder) = (temporary_sibling(&path), Holder { pid: std::process::id().cast_signed(), ts: now });
        let linked = fs::write(&finished, serde_json::to_vec(&holder)?).and_then(|()| fs::hard_link(&finished, &path));
        _ = fs::remove_file(&finished);
        match linked {
            Ok(()) => Ok(Some(Self(path))),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot take {}", path.display())),
        }
    }
}

impl Drop for PidLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    use crate::base::spawn::Spawn;

    #[test]
    fn a_process_that_has_ended_is_not_alive_before_it_is_collected() {
        let cat = Spawn { program: "/bin/cat".into(), args: Vec::new(), cwd: "/".into(), env: Default::default() };
        let mut child = cat.command().unwrap().stdin(std::process::Stdio::piped()).spawn().unwrap();
        assert!(super::is_alive(child.id().cast_signed()));
        child.stdin.take();
        waitid(WaitId::Pid(Pid::from_child(&child)), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        assert!(!super::is_alive(child.id().cast_signed()));
        child.wait().unwrap();
    }
}
