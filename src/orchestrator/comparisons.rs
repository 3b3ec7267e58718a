//! `comparisons.json`: one task, raced by several agents in worktrees of their own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::dispatches::Dispatch;
use super::{HomeFile, Unknown, checks, from_millis, worktrees};
use crate::base::lock::is_alive;
use crate::base::{random_hex, text};
use crate::config::{Config, Home};
use crate::git::{self, Changes};
use crate::protocol::{Rival, RunStatus, Standings};

pub const MOST_AGENTS: usize = 4;

#[derive(Default, Serialize, Deserialize)]
struct File {
    #[serde(default)]
    jobs: Vec<Comparison>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl HomeFile for File {
    const NAME: &str = "comparisons.json";
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub id: String,
    pub task: String,
    pub repository: PathBuf,
    created_at: i64,
    pub entries: Vec<Entry>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// `base` and `run` are not v0.24's.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub agent: String,
    pub worktree: PathBuf,
    branch: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch_error: Option<String>,
    base: Option<String>,
    run: Option<Dispatch>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Entry {
    fn status(&self) -> RunStatus {
        match (&self.run, &self.launch_error) {
            (Some(run), _) => run.status(),
            (_, Some(_)) => RunStatus::Failed,
            _ if self.pid.is_some_and(|pid| is_alive(pid.cast_signed())) => RunStatus::Running,
            _ => RunStatus::Lost,
        }
    }
}

impl Comparison {
    /// Makes the worktrees, and returns remarks for the person too. An agent that is named twice gets a number.
    pub fn prepare(config: &Config, dir: &Path, task: &str, agents: &[String]) -> Result<(Self, Vec<String>)> {
        let (id, created_at) = (random_hex(3), config.caller.clock().now().as_millisecond());
        let repository = git::project_root(dir);
        let mut new =
            Self { id, task: task.into(), repository, created_at, entries: Vec::new(), unknown: Unknown::new() };
        let mut remarks = Vec::new();
        for (at, agent) in agents.iter().enumerate() {
            let earlier = agents[..at].iter().filter(|other| *other == agent).count();
            let agent = if earlier == 0 { agent.clone() } else { format!("{agent}-{}", earlier + 1) };
            let (path, branch) =
                (config.home.join("compare").join(&new.id).join(&agent), format!("lisa-compare/{}-{agent}", new.id));
            let (made, said) = worktrees::make(config, dir, path, &branch).inspect_err(|_| _ = new.shelve(config))?;
            remarks.extend(said.into_iter().filter(|remark| !remarks.contains(remark)).collect::<Vec<_>>());
            new.entries.push(Entry { agent, worktree: made.path, branch, base: Some(made.base), ..Entry::default() });
        }
        let entered = File::change(&config.home, |file| {
            file.jobs.push(new.clone());
            Ok(())
        });
        entered.inspect_err(|_| _ = new.shelve(config)).map(|()| (new, remarks))
    }

    /// Without an id, the latest.
    pub fn find(config: &Config, id: Option<&str>) -> Result<Self> {
        let mut found = list(&config.home)?.into_iter().rfind(|job| id.is_none_or(|id| job.id == id));
        let runs = found.iter_mut().flat_map(|job| &mut job.entries).flat_map(|entry| &mut entry.run);
        runs.for_each(|run| run.settle(config.caller.clock().now()));
        found.with_context(|| match id {
            Some(id) => format!("there is no comparison `{id}`; `lisa compare list` shows those that there are"),
            None => "there is no comparison; `lisa compare start TASK` or /compare TASK starts one".into(),
        })
    }

    pub fn standings(&self, config: &Config) -> Standings {
        let (created, now) = (from_millis(self.created_at), config.caller.clock().now());
        let standing = |entry: &Entry| {
            let changes = match &entry.base {
                Some(base) => git::difference(&entry.worktree, base),
                None => Changes::at(&entry.worktree, created),
            };
            let (status, end) = (entry.status(), entry.run.as_ref().and_then(|run| run.end.as_ref()));
            let until = end.map(|end| end.ended_at).or((status == RunStatus::Running).then_some(now));
            Rival {
                agent: entry.agent.clone(),
                worktree: entry.worktree.clone(),
                branch: entry.branch.clone(),
                status,
                problem: entry.launch_error.clone().or(changes.as_ref().err().map(|error| format!("{error:#}"))),
                seconds: until.map(|until| {
                    until.duration_since(entry.run.as_ref().map_or(created, Dispatch::started)).as_secs().max(0) as u64
                }),
                tokens: end.and_then(|end| end.tokens),
                checks: checks::last(config, &entry.worktree).ok().flatten().map(|report| report.status),
                changes: changes.ok(),
            }
        };
        let entries = self.entries.iter().map(standing).collect();
        Standings { id: self.id.clone(), task: self.task.clone(), repository: self.repository.clone(), entries }
    }

    /// Merges an agent's work, and returns a line about that.
    pub fn take(&self, config: &Config, agent: &str) -> Result<String> {
        let names = || self.entries.iter().map(|entry| entry.agent.as_str()).collect::<Vec<_>>().join(" or ");
        let entry = self.entries.iter().find(|entry| entry.agent == agent);
        let entry = entry.with_context(|| format!("`{agent}` is not in this comparison; take {}", names()))?;
        ensure!(entry.status() != RunStatus::Running, "{agent} is still working; wait, or cancel it first");
        let subject = text::one_line(self.task.lines().next().unwrap_or_default());
        worktrees::merge(config, &entry.worktree, true, Some(&text::fit(&subject, 72)))
    }

    /// Returns a line for each branch that keeps unmerged work.
    fn shelve(&self, config: &Config) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.worktree.exists()) {
            let kept = worktrees::shelve(config, &entry.worktree)?;
            lines.extend(kept.map(|branch| format!("The work of {} stays on the branch {branch}.", entry.agent)));
        }
        _ = std::fs::remove_dir(config.home.join("compare").join(&self.id));
        Ok(lines)
    }

    /// Its runs must have ended.
    pub fn clear(&self, config: &Config) -> Result<Vec<String>> {
        let lines = self.shelve(config)?;
        File::change(&config.home, |file| {
            file.jobs.retain(|job| job.id != self.id);
            Ok(lines)
        })
    }
}

/// The oldest first.
pub fn list(home: &Home) -> Result<Vec<Comparison>> {
    Ok(File::read(home)?.jobs)
}

/// Enters how the run in that worktree began, failed to, or ended. It does nothing for another directory.
pub fn note_run(home: &Home, worktree: &Path, run: Result<&Dispatch, String>) -> Result<()> {
    let is_its_own = |entry: &Entry| entry.worktree == worktree;
    if !list(home)?.iter().any(|job| job.entries.iter().any(is_its_own)) {
        return Ok(());
    }
    File::change(home, |file| {
        let entry = file.jobs.iter_mut().flat_map(|job| &mut job.entries).find(|entry| is_its_own(entry));
        match (entry, run) {
            (Some(entry), Ok(run)) => (entry.pid, entry.run) = (Some(run.pid), Some(run.clone())),
            (Some(entry), Err(why)) => entry.launch_error = Some(why),
            (None, _) => {}
        }
        Ok(())
    })
}
