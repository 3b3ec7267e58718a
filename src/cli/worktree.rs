//! `lisa worktree`. It needs no worker, and asks one that runs where its panes are.

use std::io::IsTerminal;

use anyhow::{Context as _, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{Context, output, usage};
use crate::base::{ancestry, text};
use crate::config::Config;
use crate::git::{self, Conflict};
use crate::orchestrator::checks;
use crate::orchestrator::worktrees::{self, Standing, Worktree};
use crate::protocol::{self, CheckStatus, FailureKind};

const NONE: &str = "This repository has no worktree of lisa's. `lisa worktree new` makes one.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a worktree of this repository, and print its path
    New { name: Option<String> },
    /// List this repository's worktrees, with their checks and conflicts
    List,
    /// Squash a worktree into the branch that it was made from
    Merge {
        /// Which [default: the one that you are in, or the only one]
        name: Option<String>,
        /// Commit its uncommitted changes first
        #[arg(long)]
        commit: bool,
        /// The commit's message [default: made of its commits']
        #[arg(short, long)]
        message: Option<String>,
    },
    /// Remove those that hold no unmerged or uncommitted work, and no pane
    Clean,
    /// Remove one, on the same terms
    Remove { name: String },
}

pub fn run(context: &Context, command: Command, json: bool) -> Result<()> {
    let config = context.config()?;
    match command {
        Command::New { name } => {
            let (worktree, remarks) = worktrees::open(&config, &config.caller.cwd, name.as_deref())?;
            remarks.iter().for_each(output::note);
            if json { output::json(&worktree) } else { output::line(worktree.path.display()) }
        }
        Command::List => list(&config, &tenants(context)?, json),
        Command::Merge { name, commit, message } => {
            let worktree = choose(&config, name.as_deref())?;
            let commits = commit || offer_to_commit(&worktree)?;
            let line = worktrees::merge(&config, &worktree.path, commits, message.as_deref())?;
            if json { output::json(&json!({"name": worktree.name, "result": line})) } else { output::line(line) }
        }
        Command::Clean => clean(&config, &tenants(context)?, json),
        Command::Remove { name } => {
            remove(&config, &choose(&config, Some(&name))?, &tenants(context)?)?;
            if json { output::json(&json!({"removed": [name]})) } else { output::line(format_args!("Removed {name}.")) }
        }
    }
}

fn choose(config: &Config, name: Option<&str>) -> Result<Worktree> {
    let (all, here) = (worktrees::list(config, &config.caller.cwd)?, git::project_root(&config.caller.cwd));
    ensure!(!all.is_empty(), NONE);
    let fits = |one: &&Worktree| name.map_or(one.path == here || all.len() == 1, |name| one.name == name);
    let names = all.iter().map(|one| one.name.as_str()).collect::<Vec<_>>().join(", ");
    match (all.iter().find(fits), name) {
        (Some(found), _) => Ok(found.clone()),
        (None, Some(name)) => bail!("there is no worktree `{name}`; there are {names}"),
        (None, None) => Err(usage(format_args!("name one of the worktrees: {names}"))),
    }
}

fn offer_to_commit(worktree: &Worktree) -> Result<bool> {
    let dirty = git::uncommitted(&worktree.path)?.len();
    if dirty == 0 || !std::io::stdin().is_terminal() {
        return Ok(false);
    }
    let (name, files) = (&worktree.name, text::count(dirty, "file"));
    let agrees = output::confirm(format_args!("{name} has uncommitted changes in {files}. Commit them, and merge?"))?;
    if agrees { Ok(true) } else { Err(FailureKind::Cancelled.because("nothing was merged")) }
}

/// Every pane that runs, and every agent that is at work elsewhere.
fn tenants(context: &Context) -> Result<Vec<protocol::Row>> {
    let is_there = |row: &protocol::Row| row.is_busy() || (row.pane.is_some() && row.exit_code.is_none());
    Ok(context.roster()?.0.rows.into_iter().filter(is_there).collect())
}

/// Those that began in it, or have gone there since.
fn tenants_of<'a>(worktree: &Worktree, all: &'a [protocol::Row]) -> impl Iterator<Item = &'a protocol::Row> {
    all.iter().filter(|row| {
        let dirs = [row.cwd.as_ref().and_then(|cwd| cwd.canonicalize().ok()), row.pid.and_then(ancestry::directory)];
        dirs.iter().flatten().any(|dir| dir.starts_with(&worktree.path))
    })
}

fn remove(config: &Config, worktree: &Worktree, tenants: &[protocol::Row]) -> Result<()> {
    match tenants_of(worktree, tenants).next() {
        Some(protocol::Row { name, pane: Some(_), .. }) => {
            bail!("the pane {name} is working in {}; `lisa pane kill {name}` ends it", worktree.name)
        }
        Some(row) => bail!("{} is working in {}; wait until it has finished", row.name, worktree.name),
        None => worktrees::remove(config, &worktree.path),
    }
}

fn clean(config: &Config, tenants: &[protocol::Row], json: bool) -> Result<()> {
    let (mut removed, mut kept) = (Vec::new(), Vec::new());
    for worktree in worktrees::list(config, &config.caller.cwd)? {
        match remove(config, &worktree, tenants) {
            Ok(()) => removed.push(worktree.name),
            Err(why) => {
                output::note(format_args!("Kept: {why:#}"));
                kept.push(json!({"name": worktree.name, "reason": format!("{why:#}")}));
            }
        }
    }
    if json {
        return output::json(&json!({"removed": removed, "kept": kept}));
    }
    output::table(removed.iter().map(|name| [format!("Removed {name}.")]), "Nothing was removed.")
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    worktree: Worktree,
    #[serde(flatten)]
    standing: Standing,
    checks: Option<CheckStatus>,
    panes: Vec<String>,
    conflicts: Vec<Collision>,
}

#[derive(Serialize)]
struct Collision {
    /// The other worktree's name.
    with: String,
    #[serde(flatten)]
    conflict: Conflict,
}

impl Row {
    fn has_work(&self) -> bool {
        self.standing.dirty > 0 || !self.standing.merged
    }

    fn cells(&self) -> [String; 5] {
        let Standing { into, dirty, ahead, merged } = &self.standing;
        let state =
            [(*dirty > 0).then(|| format!("{dirty} dirty")), (!merged).then(|| format!("{ahead} ahead of {into}"))];
        let state = match self.has_work() {
            true => state.into_iter().flatten().collect::<Vec<_>>().join(", "),
            false if git::head(&self.worktree.path).is_ok_and(|head| head == self.worktree.base) => "unchanged".into(),
            false => format!("merged into {into}"),
        };
        let conflicts = self.conflicts.iter().map(|one| format!("conflicts with {} in {}", one.with, one.conflict));
        let remarks = self.panes.iter().map(|pane| format!("pane {pane}")).chain(conflicts);
        let checks = self.checks.map(|status| format!("checks {status}")).unwrap_or_default();
        let Worktree { name, branch, .. } = self.worktree.clone();
        [name, branch, state, checks, remarks.collect::<Vec<_>>().join("; ")]
    }
}

fn list(config: &Config, tenants: &[protocol::Row], json: bool) -> Result<()> {
    let row = |worktree: Worktree| {
        let standing = worktrees::standing(config, &worktree.path).with_context(|| worktree.name.clone())?;
        let checks = checks::last(config, &worktree.path)?.map(|report| report.status);
        let panes =
            tenants_of(&worktree, tenants).filter(|row| row.pane.is_some()).map(|row| row.name.clone()).collect();
        Ok(Row { standing, checks, panes, conflicts: Vec::new(), worktree })
    };
    let mut rows = worktrees::list(config, &config.caller.cwd)?.into_iter().map(row).collect::<Result<Vec<_>>>()?;
    let live: Vec<_> = rows.iter().filter(|row| row.has_work()).map(|row| row.worktree.clone()).collect();
    for row in rows.iter_mut().filter(|row| row.has_work()) {
        for other in live.iter().filter(|other| **other != row.worktree) {
            let conflicts = git::conflicts(&row.worktree.path, &other.path)?;
            row.conflicts
                .extend(conflicts.into_iter().map(|conflict| Collision { with: other.name.clone(), conflict }));
        }
    }
    if json { output::json(&rows) } else { output::table(rows.iter().map(Row::cells), NONE) }
}
