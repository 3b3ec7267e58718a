//! One ticket's way to its pull requests. Each stage is stored before it begins, and can begin again.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::Run;
use super::agent::{self, Agent, Ending};
use super::brief::Brief;
use super::checkouts::{Checkouts, Place};
use super::log::Log;
use super::settings::{Settings, Source};
use super::trackers::{Column, Ticket};
use crate::base::{random_hex, text};
use crate::config::Config;
use crate::orchestrator::checks;
use crate::protocol::{CheckReport, CheckStatus};
use crate::store::Store;
use crate::workflows::pulls::Draft;

/// A comment on Trello can have 16,384 characters.
const REPLY_BYTES: usize = 8 << 10;
/// A file that the checks rewrite takes this many runs to be known as theirs.
const MOST_CHECK_RUNS: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub ticket: Ticket,
    pub source: Source,
    /// The config's text, because the ticket's branch may not have that file.
    pub config: String,
    /// It is in the brief and in the comment, by which both are found again.
    stamp: String,
    checkouts: Checkouts,
    /// How often failed checks have gone back to the agent.
    round: u32,
    stage: Stage,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Taking,
    Working { failure: Option<CheckReport> },
    Checking { description: String },
    Publishing { description: String },
    Closing { pulls: Vec<String>, setback: Option<Setback> },
}

#[derive(Clone, Serialize, Deserialize)]
struct Setback {
    /// In our own words, for a tracker may be public. The causes are in the log.
    why: String,
    /// The agent's, if it changed nothing.
    reply: Option<String>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub key: String,
    pub title: String,
    pub url: String,
    pub done: bool,
    /// Why it was put back.
    pub reason: Option<String>,
    pub pulls: Vec<String>,
    pub branch: String,
    pub log: std::path::PathBuf,
}

fn key(root: &Path) -> String {
    format!("ticket:{}", root.display())
}

fn shortened(reply: &str) -> String {
    text::without_middle(reply, REPLY_BYTES, |_| "[…]".into())
}

fn set_back(log: &Log, error: &anyhow::Error, pulls: Vec<String>) -> Stage {
    log.note(format_args!("{error:#}"));
    Stage::Closing { pulls, setback: Some(Setback { why: error.to_string(), reply: None }) }
}

impl Attempt {
    pub fn new(config: &Config, settings: &Settings, ticket: Ticket) -> Result<Self> {
        let (checkouts, source) = (Checkouts::plan(config, settings, &ticket)?, settings.source);
        let (config, stamp) = (settings.text.clone(), random_hex(4));
        Ok(Self { ticket, source, config, stamp, checkouts, round: 0, stage: Stage::Taking })
    }

    /// The one that a run for the config at `root` did not see to its end.
    pub fn unfinished(config: &Config, root: &Path) -> Result<Option<Self>> {
        Ok(Store::open_or_empty(&config.home)?.get(&key(root))?.flatten())
    }

    fn store(config: &Config, root: &Path, attempt: Option<&Self>) -> Result<()> {
        Store::open(&config.home)?.set(&key(root), &attempt)
    }

    fn mark(&self) -> String {
        format!("{}-{}", self.stamp, self.round)
    }

    fn title(&self) -> String {
        let Ticket { key, title, .. } = &self.ticket;
        let title = text::one_line(title);
        // Only Linear's keys mean something on GitHub.
        if self.source == Source::Linear || title.is_empty() { format!("{key}: {title}") } else { title }
    }

    fn commit(&self, config: &Config) -> Result<()> {
        let message = format!("{}\n\n{}", text::fit(&self.title(), 200), text::one_line(&self.ticket.url));
        self.checkouts.commit(config, &message).context("the work could not be committed")
    }

    /// Keeps its work and forgets it, with no word to the tracker.
    pub fn abandon(self, config: &Config, root: &Path) -> Result<()> {
        agent::end(config, &self.mark())?;
        if matches!(self.stage, Stage::Working { .. }) {
            self.commit(config)?;
        }
        self.checkouts.leave(config, true)?;
        Self::store(config, root, None)
    }

    /// After an error it stays stored, for the next run.
    pub fn pursue(mut self, run: &Run, mut is_resumed: bool) -> Result<Outcome> {
        let Run { config, settings, presence, .. } = run;
        let log = Log::open(settings, &self.ticket.key, &self.stamp, config.caller.clock(), presence)?;
        presence.say(format_args!("{}: {}", self.ticket.key, text::one_line(&self.ticket.title)));
        loop {
            Self::store(config, &settings.root, Some(&self))?;
            self.stage = match self.stage.clone() {
                Stage::Taking => self.take(run, &log)?,
                Stage::Working { failure } => self.work(run, &log, failure.as_ref(), is_resumed)?,
                Stage::Checking { description } => self.check(run, &log, description)?,
                Stage::Publishing { description } => self.publish(run, &log, &description)?,
                Stage::Closing { pulls, setback } => {
                    self.close(run, &log, &pulls, setback.as_ref(), is_resumed)?;
                    Self::store(config, &settings.root, None)?;
                    let (Ticket { key, title, url, .. }, reason) = (self.ticket, setback.map(|setback| setback.why));
                    let (branch, log) = (self.checkouts.branch, log.path);
                    return Ok(Outcome { key, title, url, done: reason.is_none(), reason, pulls, branch, log });
                }
            };
            is_resumed = false;
        }
    }

    fn take(&self, run: &Run, log: &Log) -> Result<Stage> {
        log.step(format_args!("in progress, on the branch {}", self.checkouts.branch));
        run.tracker.shift(&self.ticket, Column::InProgress)?;
        match self.checkouts.enter(&run.keyless) {
            Ok(remarks) => remarks.iter().for_each(|remark| log.note(remark)),
            // That is no fault of the ticket's, and would befall the next one too.
            Err(error) => {
                self.checkouts.leave(run.config, true)?;
                run.tracker.shift(&self.ticket, Column::Waiting)?;
                Self::store(run.config, &run.settings.root, None)?;
                return Err(
                    error.context(format!("{} is put back, for its branch cannot be checked out", self.ticket.key))
                );
            }
        }
        Ok(Stage::Working { failure: None })
    }

    fn work(&self, run: &Run, log: &Log, failure: Option<&CheckReport>, is_resumed: bool) -> Result<Stage> {
        let (Self { ticket, checkouts, .. }, mark) = (self, &self.mark());
        let agent = Agent { run, log, dir: &checkouts.dir, mark };
        let ending = match agent.rejoin()? {
            Some(ending) => ending,
            None => {
                let story = &run.tracker.story(ticket)?;
                let has_earlier_work = is_resumed || !checkouts.changed(run.config)?.is_empty();
                let brief = Brief { mark, ticket, story, checkouts, has_earlier_work, failure };
                match run.stop.check().and(checkouts.require_entered()).and_then(|()| brief.text()) {
                    Ok(brief) => agent.start(brief, is_resumed)?,
                    Err(error) => Ending::Failed(error),
                }
            }
        };
        let (reply, was_refused) = match (self.commit(run.config).and(checkouts.require_entered()), ending) {
            (_, Ending::Failed(error)) | (Err(error), _) => return Ok(set_back(log, &error, Vec::new())),
            (Ok(()), Ending::Finished { reply, was_refused }) => (reply, was_refused),
        };
        let reply = shortened(&text::harmless(&reply));
        if checkouts.changed(run.config)?.is_empty() {
            let why = format!("{} changed nothing", run.provider.name());
            let why = if was_refused { format!("{why}, and was refused a permission") } else { why };
            return Ok(Stage::Closing { pulls: Vec::new(), setback: Some(Setback { why, reply: Some(reply) }) });
        }
        let refusal = if was_refused { " It was refused a permission on the way." } else { "" };
        let description = format!("{}\n\n{reply}\n\n---\nWritten by {}.{refusal}", ticket.link, run.provider.name());
        Ok(Stage::Checking { description })
    }

    fn check(&mut self, run: &Run, log: &Log, mut description: String) -> Result<Stage> {
        let Run { config, keyless, .. } = run;
        let sweep = || self.checkouts.sweep(config).map(|remarks| remarks.iter().for_each(|remark| log.note(remark)));
        for place in self.checkouts.changed(config)? {
            let name = &place.name;
            log.step(format_args!("checking {name}"));
            // Before too, for a run that was killed has not swept.
            let report = sweep().and(self.checkouts.require_entered()).and_then(|()| verdict(run, place));
            sweep()?;
            let line = match report {
                Err(error) => return Ok(set_back(log, &error, Vec::new())),
                Ok(None) => format!("{name} has no checks."),
                Ok(Some(report)) if report.status == CheckStatus::Failed => {
                    log.note(&report.output);
                    if self.round >= checks::retries(keyless, &place.top)? {
                        return Ok(set_back(log, &anyhow!("the checks fail in {name}: {}", report.reason), Vec::new()));
                    }
                    self.round += 1;
                    return Ok(Stage::Working { failure: Some(report) });
                }
                Ok(Some(report)) if report.status == CheckStatus::Passed => format!("In {name}, {}.", report.reason),
                Ok(Some(report)) => format!("The checks of {name} could not run: {}.", report.reason),
            };
            log.note(&line);
            write!(description, " {line}")?;
        }
        Ok(match run.stop.check() {
            Ok(()) => Stage::Publishing { description },
            Err(error) => set_back(log, &error, Vec::new()),
        })
    }

    fn publish(&self, run: &Run, log: &Log, body: &str) -> Result<Stage> {
        let (draft, mut pulls) =
            (Draft { branch: &self.checkouts.branch, into: None, title: &self.title(), body }, Vec::new());
        for Place { name, top, .. } in self.checkouts.changed(run.config)? {
            log.step(format_args!("opening a pull request in {name}"));
            match run.link.patiently(|| run.via.open(run.config, top, &draft)) {
                Ok(address) => pulls.push(address),
                Err(error) => {
                    return Ok(set_back(log, &error.context(format!("no pull request opened in {name}")), pulls));
                }
            }
        }
        pulls.iter().for_each(|address| log.note(address));
        Ok(Stage::Closing { pulls, setback: None })
    }

    fn close(&self, run: &Run, log: &Log, pulls: &[String], setback: Option<&Setback>, is_resumed: bool) -> Result<()> {
        let (Self { ticket, checkouts, stamp, .. }, Run { config, tracker, .. }) = (self, run);
        if let Err(error) = checkouts.leave(config, setback.is_some()) {
            log.note(format_args!("Not all was cleared away: {error:#}"));
        }
        let mut words = match setback {
            None => vec![format!("lisa opened {}.", text::count(pulls.len(), "pull request"))],
            Some(Setback { why, reply }) => {
                let kept = format!("The work so far is kept on the local branch `{}`.", checkouts.branch);
                let kept = (!checkouts.changed(config)?.is_empty()).then_some(kept).inspect(|kept| log.note(kept));
                let reply = reply.as_ref().filter(|it| !it.is_empty());
                let reply = reply.map(|it| shortened(&format!("> {}", it.replace('\n', "\n> "))));
                [Some(format!("lisa put this back: {why}.")), reply, kept].into_iter().flatten().collect()
            }
        };
        words.extend(pulls.iter().cloned().chain([format!("(attempt {stamp})")]));
        if !(is_resumed && tracker.story(ticket)?.comments.iter().any(|(_, words)| words.contains(stamp))) {
            tracker.comment(ticket, &words.join("\n\n"))?;
        }
        tracker.shift(ticket, if setback.is_some() { Column::Waiting } else { Column::Done })?;
        log.step(if setback.is_some() { "put back" } else { "done" });
        Ok(())
    }
}

/// `None` if there are no checks.
fn verdict(run: &Run, place: &Place) -> Result<Option<CheckReport>> {
    for _ in 0..MOST_CHECK_RUNS {
        let report = run.stop.during(checks::run(&run.keyless, &place.dir, false))?;
        let report = report.with_context(|| format!("the checks of {} did not start", place.name))?;
        if report.as_ref().is_none_or(|report| report.status != CheckStatus::Stale) {
            return Ok(report);
        }
    }
    bail!("the files of {} keep changing while its checks run", place.name)
}
