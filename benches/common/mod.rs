//! What the benchmarks of time and memory measure with.

#![allow(dead_code, reason = "no benchmark uses all of it")]

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

/// Those of all its threads, and none once it has ended.
pub fn children(pid: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().map(String::from).collect()
}

/// `None` once it has ended.
pub fn pss_mib(pid: &str) -> Option<f64> {
    rollup_mib(pid, "\nPss:")
}

/// The part that is no file's, which the system cannot take back.
pub fn anonymous_mib(pid: &str) -> Option<f64> {
    rollup_mib(pid, "\nPss_Anon:")
}

fn rollup_mib(pid: &str, label: &str) -> Option<f64> {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    Some(rollup.split_once(label)?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// What the threads of some processes have had so far: by thread, nanoseconds on a core and times that it got one.
pub struct Effort(HashMap<PathBuf, (f64, f64)>);

impl Effort {
    pub fn of(processes: &[String]) -> Self {
        let threads = processes.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap()).flatten();
        let counts = |thread: fs::DirEntry| {
            let written = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            let fields: Vec<f64> = written.split_whitespace().flat_map(str::parse).collect();
            Some((thread.path(), (fields[0], fields[2])))
        };
        Self(threads.filter_map(counts).collect())
    }

    /// Milliseconds on a core, and wake-ups.
    pub fn since(&self, before: &Self) -> (f64, f64) {
        self.0.iter().fold((0.0, 0.0), |(ms, runs), (thread, new)| {
            let old = before.0.get(thread).copied().unwrap_or_default();
            (ms + (new.0 - old.0) / 1e6, runs + new.1 - old.1)
        })
    }
}
