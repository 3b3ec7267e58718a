//! One list from panes, headless runs and sightings, in which each agent stands once.

use std::path::Path;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::advisor::{self, Memory};
use super::clis::Cli;
use super::dispatches::{self, Dispatch};
use super::inspection::Inspection;
use super::ours::Ours;
use crate::base::ancestry;
use crate::config::Config;
use crate::git::project_root;
use crate::observe::{Observers, Sighting};
use crate::protocol::{PaneInfo, Roster, Row, RunStatus, Seat, Workflow};
use crate::state::State;
use crate::store::Store;

/// How long a headless run stays listed after its end.
const WINDOW: SignedDuration = SignedDuration::from_mins(30);

/// What the files say of the agents that are in no pane.
#[derive(Default)]
pub struct Sights {
    /// Each with the processes that it runs under.
    pub sightings: Vec<(Sighting, Vec<i32>)>,
    pub dispatches: Vec<Dispatch>,
    pub problems: Vec<String>,
    /// When they would say something else although none has changed.
    pub next_change: Option<Timestamp>,
}

impl Sights {
    pub fn take(observers: &mut Observers, config: &Config, now: Timestamp) -> Self {
        let forebears = |pid: u32| ancestry::lineage(pid.cast_signed()).collect::<Vec<_>>();
        let traced = |one: Sighting| (one.pid.map(forebears).unwrap_or_default(), one);
        let sightings = observers.look(now).into_iter().map(traced).map(|(pids, one)| (one, pids)).collect();
        let mut problems = observers.problems();
        let mut dispatches = dispatches::list(&config.home, now).unwrap_or_else(|error| {
            problems.push(format!("{error:#}"));
            Vec::new()
        });
        let leaves = |dispatch: &Dispatch| dispatch.end.as_ref().and_then(|end| end.ended_at.checked_add(WINDOW).ok());
        dispatches.retain(|dispatch| leaves(dispatch).is_none_or(|time| time > now));
        let next_change = dispatches.iter().filter_map(leaves).chain(observers.next_change()).min();
        Self { sightings, dispatches, problems, next_change }
    }

    /// Unsorted, and without checks.
    pub fn rows(&self, panes: &[PaneInfo], more: &[Sighting]) -> Vec<Row> {
        let mut others: Vec<_> = self.sightings.iter().collect();
        others.sort_by_key(|(one, _)| one.updated);
        let of_panes = panes.iter().map(|pane| (of_pane(pane), pane.started_at));
        let mut hosts: Vec<_> = of_panes.chain(self.dispatches.iter().map(|it| (of_run(it), it.started()))).collect();
        // Those that know their conversation choose first.
        hosts.sort_by_key(|(row, _)| row.id == row.key());
        let mut rows = Vec::new();
        for (mut row, started) in hosts {
            let is_its_own = |(one, under): &mut &(Sighting, Vec<i32>)| {
                let is_running = row.exit_code.is_none() && row.state != State::Done;
                let is_under = is_running && row.pid.is_some_and(|pid| under.contains(&pid.cast_signed()));
                let is_meanwhile = one.updated >= started && (is_running || one.updated <= row.since);
                let is_alike = one.agent == row.agent && one.cwd == row.cwd && is_meanwhile;
                one.id == row.id || is_under || (is_alike && one.pid.is_none() && row.id == row.key())
            };
            let own: Vec<_> = others.extract_if(.., is_its_own).map(|(one, _)| one).collect();
            let is_current = |one: &&&Sighting| one.id == row.id || (row.id == row.key() && one.agent == row.agent);
            if let Some(one) = own.iter().rfind(is_current) {
                row.absorb(one);
            }
            rows.push(row);
        }
        // Such as those of a comparison that was cleared away.
        rows.retain(|row| row.pane.is_some() || row.is_busy() || row.cwd.as_ref().is_some_and(|cwd| cwd.exists()));
        rows.extend(others.into_iter().map(|(one, _)| one).chain(more).map(of_sighting));
        rows
    }
}

impl Row {
    fn absorb(&mut self, one: &Sighting) {
        if self.state == State::Unknown {
            (self.state, self.reason, self.since) = (one.state, one.reason.clone(), one.updated);
        }
        (self.id, self.activity) = (one.id.clone(), one.activity.clone());
        self.limit = one.limit.filter(|_| self.state != State::Working);
    }
}

fn folder_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into()
}

/// What the three seats have in common.
fn row(seat: Seat, agent: &str, id: String, cwd: Option<&Path>, state: State, since: Timestamp) -> Row {
    Row {
        agent: agent.into(),
        id,
        name: agent.into(),
        seat,
        pane: None,
        dispatch: None,
        run: None,
        pid: None,
        is_agent: cwd.is_some(),
        project: cwd.map(folder_name).unwrap_or_default(),
        cwd: cwd.map(Path::to_path_buf),
        state,
        reason: String::new(),
        since,
        unseen: false,
        queued: 0,
        exit_code: None,
        checkout: None,
        checks: None,
        checks_reason: None,
        limit: None,
        activity: None,
    }
}

fn of_pane(pane: &PaneInfo) -> Row {
    let id = pane.conversation.clone().unwrap_or_else(|| pane.id.to_string());
    let plain = row(Seat::Pane, &pane.agent, id, Some(&pane.cwd), pane.state, pane.since);
    Row {
        name: pane.name.clone(),
        pane: Some(pane.id),
        pid: Some(pane.pid),
        is_agent: pane.takes_turns || Cli::named(&pane.agent).is_ok(),
        project: pane.checkout.as_ref().map_or(plain.project.clone(), |checkout| checkout.repository.clone()),
        reason: pane.reason.clone(),
        unseen: pane.unseen,
        queued: pane.queued,
        exit_code: pane.exit_code,
        checkout: pane.checkout.clone(),
        ..plain
    }
}

fn of_run(run: &Dispatch) -> Row {
    let (end, status) = (run.end.as_ref(), run.status());
    let state = match status {
        RunStatus::Running => State::Working,
        RunStatus::Succeeded => State::Done,
        RunStatus::Refused | RunStatus::Failed | RunStatus::Cancelled | RunStatus::Lost => State::Error,
    };
    let id = end.and_then(|end| end.conversation.clone()).unwrap_or(run.id.clone());
    Row {
        dispatch: Some(run.id.clone()),
        run: Some(status),
        pid: Some(run.pid),
        reason: format!("the headless run {}{status}", if end.is_none() { "is " } else { "" }),
        exit_code: end.and_then(|end| end.exit_code),
        ..row(Seat::Headless, &run.agent, id, Some(&run.cwd), state, end.map_or(run.started(), |end| end.ended_at))
    }
}

/// It is no agent: those that it starts have rows of their own, and it runs their checks itself.
pub fn of_workflow(Workflow { name, cwd, doing }: Workflow, id: String, now: Timestamp) -> Row {
    let plain = row(Seat::Elsewhere, "workflow", id, Some(&cwd), State::Working, now);
    Row { name, is_agent: false, reason: doing, ..plain }
}

fn of_sighting(one: &Sighting) -> Row {
    let plain = row(Seat::Elsewhere, &one.agent, one.id.clone(), one.cwd.as_deref(), one.state, one.updated);
    Row {
        name: if one.cwd.is_some() { plain.name.clone() } else { one.id.rsplit('/').next().unwrap_or_default().into() },
        pid: one.pid,
        project: one.project.clone(),
        reason: one.reason.clone(),
        limit: one.limit,
        activity: one.activity.clone(),
        ..plain
    }
}

/// Adds the checks, the order and the cards.
pub fn complete(mut rows: Vec<Row>, seen: &Inspection, memory: &Memory, problems: &[String], now: Timestamp) -> Roster {
    for row in rows.iter_mut().filter(|row| row.is_agent) {
        let place = row.cwd.as_ref().and_then(|cwd| seen.places.get(cwd));
        let report = place.and_then(|place| place.report.as_ref());
        if let Some(place) = place.filter(|_| row.pane.is_none()) {
            row.project = folder_name(&place.project);
        }
        row.checks = row.checks.or(report.map(|report| report.status));
        row.checks_reason =
            report.filter(|report| Some(report.status) == row.checks).map(|report| report.reason.clone());
    }
    rows.sort_by_key(Row::urgency);
    let cards = memory.sift(advisor::cards(&rows, seen, now), now);
    Roster { rows, cards, problems: problems.to_vec() }
}

/// The roster where no worker runs, with `more` from the network.
pub fn without_worker(
    config: &Config,
    observers: &mut Observers,
    more: impl FnOnce(&Observers) -> Result<Vec<Sighting>>,
) -> Roster {
    let now = config.caller.clock().now();
    let mut sights = Sights::take(observers, config, now);
    let more = more(observers).map_err(|error| sights.problems.push(format!("{error:#}"))).unwrap_or_default();
    let mut rows = sights.rows(&[], &more);
    match Store::open_or_empty(&config.home) {
        Ok(store) => Ours::load(&store).drop_ended(&mut rows),
        Err(error) => sights.problems.push(format!("{error:#}")),
    }
    let seen = Inspection::of(config, &rows);
    complete(rows, &seen, &Memory::load(&config.home), &sights.problems, now)
}

/// A pane's name or id comes first, then the start of an id, then an agent's name if only one has it.
pub fn find<'a>(rows: &'a [Row], given: &str) -> Result<&'a Row> {
    let ways: [&dyn Fn(&Row) -> bool; 3] = [
        &|row| row.key() == given || row.id == given || (row.seat == Seat::Pane && row.name == given),
        &|row| given.len() >= 4 && (row.id.starts_with(given) || row.key().starts_with(given)),
        &|row| row.name == given || row.agent == given,
    ];
    for way in ways {
        match rows.iter().filter(|row| way(row)).collect::<Vec<_>>()[..] {
            [] => {}
            [row] => return Ok(row),
            ref many => {
                let names: Vec<_> = many.iter().map(|row| handle(row)).collect();
                bail!("`{given}` could be any of {}; name one of those", names.join(", "))
            }
        }
    }
    bail!("there is no agent `{given}`; `lisa agents` lists them")
}

/// By which [`find`] finds it.
pub fn handle(row: &Row) -> String {
    if row.seat == Seat::Pane { row.name.clone() } else { row.key() }
}

/// As a sentence names it.
pub fn title(row: &Row) -> String {
    if row.seat == Seat::Pane || !row.is_agent { row.name.clone() } else { format!("{} in {}", row.name, row.project) }
}

/// The agent that is at work in the same checkout.
pub fn occupant<'a>(rows: &'a [Row], dir: &Path, now: Timestamp) -> Option<&'a Row> {
    // One that was killed in its turn leaves no sign but its silence.
    let may_be_gone = |row: &&Row| row.pid.is_none() && advisor::stuck_at(row).is_some_and(|time| time <= now);
    let root = std::cell::LazyCell::new(|| project_root(dir));
    rows.iter()
        .filter(|row| !may_be_gone(row))
        .find(|row| row.is_busy() && row.cwd.as_ref().is_some_and(|cwd| project_root(cwd) == *root))
}
