//! A project's checks: which they are, and what they came to on a checkout's exact tree.

pub mod detect;
mod edits;
mod litter;
mod runner;
pub mod verdict;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::edits::{Edits, MOST_RETRIES};
use self::litter::{Change, Streaks};
use self::runner::{Reach, Runner};
use crate::base::blocking;
use crate::config::Config;
use crate::git::{self, Trial};
use crate::grant::Grant;
use crate::protocol::{CheckReport, CheckStatus};
use crate::store::Store;
use crate::trust;

/// A checkout's last run.
#[derive(Serialize, Deserialize)]
struct Record {
    report: CheckReport,
    commands: Vec<String>,
    streaks: Streaks,
}

fn key(top: &Path) -> String {
    format!("checked:{}", top.display())
}

pub fn edits(config: &Config, dir: &Path) -> Result<Edits> {
    Edits::load(&Store::open_or_empty(&config.home)?, dir)
}

/// The person's list, or else what is detected. Outside a checkout there are none.
pub fn commands(config: &Config, dir: &Path) -> Result<Vec<String>> {
    Ok(edits(config, dir)?.commands(dir))
}

/// How often a failure goes back to the agent.
pub fn retries(config: &Config, dir: &Path) -> Result<u32> {
    Ok(edits(config, dir)?.retries.min(MOST_RETRIES))
}

/// All that trusting the repository of `dir` would let run, a line each.
pub fn would_run(config: &Config, dir: &Path) -> Result<Vec<String>> {
    let edits = edits(config, dir)?;
    let checks = edits.commands(dir).into_iter().map(|line| format!("check: {line}"));
    let setup = edits.setup.iter().map(|line| format!("set-up of a worktree: {line}"));
    let declared = crate::extensions::of_project(config, dir)?
        .into_iter()
        .map(|run| format!("{}, {}: {}", run.file, run.name, run.command));
    Ok(checks.chain(setup).chain(declared).collect())
}

/// The checkout's stored report, which is stale if its tree or the commands have changed since.
pub fn last(config: &Config, dir: &Path) -> Result<Option<CheckReport>> {
    let (store, Some(top)) = (Store::open_or_empty(&config.home)?, git::top(dir)) else { return Ok(None) };
    let Some(Record { report, commands, .. }) = store.get(&key(&top))? else { return Ok(None) };
    Ok(Some(if commands != Edits::load(&store, &top)?.commands(&top) {
        stale(report, "the checks have changed since they ran")
    } else if report.tree != git::snapshot(&top)? {
        stale(report, "the files have changed since the checks ran")
    } else {
        report
    }))
}

fn stale(report: CheckReport, why: &str) -> CheckReport {
    CheckReport { status: CheckStatus::Stale, reason: why.into(), ..report }
}

/// Drops the report of a checkout that is gone.
pub(super) fn forget(store: &Store, top: &Path) -> Result<()> {
    store.remove(&key(top))
}

/// `None` if there are no checks. Unless `again`, a verdict on this tree by these commands is not sought twice.
pub async fn run(config: &Config, dir: &Path, again: bool) -> Result<Option<CheckReport>> {
    let Some(runner) = plan(config, dir).await? else { return Ok(None) };
    check(runner, if again { Memory::Replace } else { Memory::Reuse }).await.map(Some)
}

/// For a tool: within a run's own sandbox, and only the commands that contain one of `only`, if it has any.
pub async fn run_within(config: &Config, dir: &Path, grant: &Grant, only: &[String]) -> Result<Option<CheckReport>> {
    let Some(whole) = plan(config, dir).await? else { return Ok(None) };
    let mut runner = Runner { reach: whole.reach.clone().within(grant), ..whole.clone() };
    runner.commands.retain(|line| only.is_empty() || only.iter().any(|word| line.contains(word)));
    ensure!(!runner.commands.is_empty(), "No check matches that. There are: {}", whole.commands.join("; "));
    let is_whole = runner.commands == whole.commands && runner.reach == whole.reach;
    check(runner, if is_whole { Memory::Replace } else { Memory::Leave }).await.map(Some)
}

/// What a run does with the checkout's stored report.
#[derive(Clone, Copy, PartialEq)]
enum Memory {
    Reuse,
    Replace,
    /// A part of the checks, or a narrower sandbox, does not speak for the checkout.
    Leave,
}

async fn plan(config: &Config, dir: &Path) -> Result<Option<Runner>> {
    let (config, dir) = (config.clone(), PathBuf::from(dir));
    blocking(move || {
        let store = Store::open_or_empty(&config.home)?;
        let edits = Edits::load(&store, &dir)?;
        let commands = edits.commands(&dir);
        let Some(top) = git::top(&dir).filter(|_| !commands.is_empty()) else { return Ok(None) };
        trust::require(&config, &top, "its checks")?;
        Ok(Some(Runner { reach: Reach::of(&config, &top), config, top, commands, time_limit: edits.time_limit() }))
    })
    .await
}

async fn check(runner: Runner, memory: Memory) -> Result<CheckReport> {
    let _checkout = runner::hold_checkout(&runner.config.home, &runner.top).await?;
    let (config, top) = (runner.config.clone(), runner.top.clone());
    let (store, known, earlier) = blocking(move || {
        let store = Store::open(&config.home)?;
        let known = if memory == Memory::Reuse { last(&config, &top)? } else { None };
        let earlier = store.get::<Record>(&key(&top))?;
        Ok((store, known, earlier))
    })
    .await?;
    if let Some(known) = known.filter(|report| matches!(report.status, CheckStatus::Passed | CheckStatus::Failed)) {
        return Ok(known);
    }

    let _slot = runner::hold_slot(&runner.config.home).await?;
    let mut streaks = earlier.map(|record| record.streaks).unwrap_or_default();
    let (mut report, mut change) = watched(&runner, &mut streaks).await?;
    if change == Change::Unclear {
        (report, change) = watched(&runner, &mut streaks).await?;
    }
    if change != Change::Litter {
        report = stale(report, "the files changed while the checks ran");
    }
    if memory != Memory::Leave {
        let record = Record { report: report.clone(), commands: runner.commands, streaks };
        blocking(move || store.set(&key(&runner.top), &record)).await?;
    }
    Ok(report)
}

/// One run, and what changed in the checkout meanwhile. Litter is taken into the tree that the report is about.
async fn watched(runner: &Runner, streaks: &mut Streaks) -> Result<(CheckReport, Change)> {
    let top = runner.top.clone();
    let (before, trial) = blocking(move || Trial::open(&top).and_then(|trial| Ok((trial.tree()?, trial)))).await?;
    let mut report = runner.run(before.to_string()).await?;
    let (after, touched) =
        blocking(move || trial.tree().and_then(|after| Ok((after, trial.touched(before, after)?)))).await?;
    let change = streaks.judge(&touched);
    if change == Change::Litter {
        report.tree = after.to_string();
    }
    Ok((report, change))
}
