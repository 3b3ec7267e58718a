//! `lisa checks`. It needs no worker.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::{Context, block_on, output, usage};
use crate::base::text;
use crate::config::Config;
use crate::git;
use crate::orchestrator::checks::{self, Edits, MOST_RETRIES};
use crate::protocol::{CheckStatus, FailureKind};
use crate::store::Store;
use crate::trust::{Trust, project_of};

#[derive(clap::Args)]
pub struct Args {
    /// Any folder of the checkout [default: this one]
    dir: Option<PathBuf>,
    /// Run them even if these files have been checked
    #[arg(long, conflicts_with_all = ["show", "Changes"])]
    again: bool,
    /// Show them and their last result, and run nothing
    #[arg(long)]
    show: bool,
    #[command(flatten)]
    changes: Changes,
}

#[derive(clap::Args, Default, PartialEq)]
struct Changes {
    /// Make this shell line the project's check; repeat it for several, or give '' for none
    #[arg(long, value_name = "LINE")]
    set: Vec<String>,
    /// Go back to the detected checks
    #[arg(long, conflicts_with = "set")]
    detect: bool,
    /// How often a failure goes back to the agent before you hear of it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MOST_RETRIES)))]
    retries: Option<u32>,
    /// The shell line that prepares each new worktree, or '' for none
    #[arg(long, value_name = "LINE")]
    setup: Option<String>,
    /// How long one command may take
    #[arg(long, value_name = "SECS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
}

pub fn run(context: &Context, args: Args, json: bool) -> Result<()> {
    let (config, dir) = (context.config()?, context.caller.path(args.dir.unwrap_or_default()));
    if !dir.is_dir() {
        return Err(usage(format_args!("{} is not a folder; quote a command that has spaces", dir.display())));
    }
    git::open(&dir)?;
    let has_changes = args.changes != Changes::default();
    if has_changes {
        change(context, &dir, args.changes)?;
    }
    if has_changes || args.show { show(&config, &dir, json) } else { check(&config, &dir, args.again, json) }
}

fn change(context: &Context, dir: &Path, changes: Changes) -> Result<()> {
    context.require_person("change a project's checks")?;
    context.home.create()?;
    let store = Store::open(&context.home)?;
    let (mut edits, is_line) = (Edits::load(&store, dir)?, |line: &String| !line.trim().is_empty());
    if changes.detect || !changes.set.is_empty() {
        edits.commands = (!changes.detect).then(|| changes.set.into_iter().filter(is_line).collect());
    }
    edits.setup = changes.setup.or(edits.setup).filter(is_line);
    edits.retries = changes.retries.unwrap_or(edits.retries);
    edits.timeout = changes.timeout.or(edits.timeout);
    edits.save(&store, dir)
}

fn show(config: &Config, dir: &Path, json: bool) -> Result<()> {
    let store = Store::open_or_empty(&config.home)?;
    let (edits, is_trusted, last) = (Edits::load(&store, dir)?, Trust(&store).covers(dir)?, checks::last(config, dir)?);
    let (commands, is_detected, seconds) =
        (edits.commands(dir), edits.commands.is_none(), edits.time_limit().as_secs());
    if json {
        return output::json(&json!({
            "project": project_of(dir), "trusted": is_trusted, "commands": commands, "detected": is_detected,
            "setup": edits.setup, "retries": edits.retries, "timeout": seconds, "last": last,
        }));
    }
    let none = commands.is_empty().then(|| "none".to_owned());
    let checks = commands.into_iter().chain(none).map(|line| (if is_detected { "detected" } else { "check" }, line));
    let rest = [
        ("set-up", edits.setup.unwrap_or("none".into())),
        ("retries", edits.retries.to_string()),
        ("timeout", format!("{seconds} s")),
        ("trusted", if is_trusted { "yes" } else { "no; nothing runs before `lisa trust`" }.into()),
        ("last run", last.map_or("none".into(), |last| format!("{}: {}", last.status, last.reason))),
    ];
    output::table(checks.chain(rest).map(|(name, value)| [name.into(), value]), "")
}

fn check(config: &Config, dir: &Path, again: bool, json: bool) -> Result<()> {
    // They run in a session of their own, which the terminal's signals do not reach.
    let report = block_on(async {
        let (mut interrupt, mut end) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut hang_up = signal(SignalKind::hangup())?;
        tokio::select! {
            report = checks::run(config, dir, again) => return report,
            _ = interrupt.recv() => {}
            _ = end.recv() => {}
            _ = hang_up.recv() => {}
        }
        Err(FailureKind::Cancelled.because("the checks were cancelled"))
    })??;
    let report = report.context("this project has no checks; `lisa checks --set 'COMMAND'` gives it one")?;
    if json {
        output::json(&report)?;
    } else {
        if !report.output.trim().is_empty() {
            output::note(report.output.trim_end());
        }
        output::line(format_args!("{}: {} ({:.1} s)", report.status, text::one_line(&report.reason), report.seconds))?;
    }
    ensure!(report.status == CheckStatus::Passed, "the checks did not pass");
    Ok(())
}
