//! One pane: a program, its screen, and its state.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::attention::Attention;
use super::dialogs::Dialogs;
use super::launch::{LastTurn, Recipe, program_name};
use super::screens::Pacing;
use super::steering::Keyboard;
use super::survey::Survey;
use crate::config::Config;
use crate::grant::Origin;
use crate::protocol::{PaneId, PaneInfo};
use crate::pty::reading::{self, Reading};
use crate::pty::terminal::{Size, Terminal};
use crate::pty::{Agent, Process, Pty, Tracker};
use crate::state::State;

pub enum Life {
    Running(Pty),
    Exited(i32),
}

pub struct Pane {
    pub recipe: Recipe,
    pub pid: u32,
    /// The coding CLI that it was started as.
    launched_agent: Option<&'static Agent>,
    started_at: Timestamp,
    pub started: Instant,
    pub life: Life,
    /// A file that was made for this pane. The two go together, when its program ends.
    pub scratch_file: Option<PathBuf>,
    /// lisa opened it for one file. It closes when the editor ends well, and is never brought back.
    pub is_editor: bool,
    /// Its program was ended to be started again.
    pub is_restarting: bool,
    pub terminal: Terminal,
    pub tracker: Tracker,
    /// The process group of a coding CLI that was started by hand, in a shell.
    pub reporter: Option<i32>,
    state: State,
    reason: String,
    since: Timestamp,
    /// How often each state was entered, so that a waiter sees one that lasted no time.
    visits: BTreeMap<State, u64>,

    pub attention: Attention,
    pub dialogs: Dialogs,
    pub keyboard: Keyboard,
    pub pacing: Pacing,
    pub survey: Survey,
    /// Signalled on any change, for those who wait on the pane.
    pub changed: watch::Sender<()>,
    /// Cancelling it ends the program.
    pub closed: CancellationToken,
    /// Cancelled once the program is gone.
    pub ended: CancellationToken,
}

impl Drop for Pane {
    fn drop(&mut self) {
        self.closed.cancel();
        self.scratch_file.iter().for_each(|file| _ = std::fs::remove_file(file));
    }
}

impl Pane {
    pub fn start(mut recipe: Recipe, size: Size, config: &Config, notes: Option<&str>) -> Result<(Self, Process)> {
        let (spawn, agent) = recipe.spawn(config, notes)?;
        let terminal = Terminal::new(size, config.settings.scrollback);
        let (pty, process) = Pty::start(&spawn, terminal.size()).map_err(|error| match agent {
            Some(agent) if spawn.cwd.is_dir() => anyhow::anyhow!("{error:#} (`{}` installs it)", agent.install),
            _ => error,
        })?;
        let (now, tracker) = (config.caller.clock().now(), Tracker::default());
        let (state, reason) = tracker.verdict(Instant::now());
        if recipe.last_turn == Some(LastTurn::Running) {
            recipe.last_turn = Some(LastTurn::CutOff);
        }
        let pane = Self {
            recipe,
            pid: process.pid,
            launched_agent: agent,
            started_at: now,
            started: Instant::now(),
            life: Life::Running(pty),
            scratch_file: None,
            is_editor: false,
            is_restarting: false,
            terminal,
            tracker,
            reporter: None,
            state,
            reason,
            since: now,
            visits: BTreeMap::new(),
            attention: Attention::default(),
            dialogs: Dialogs::default(),
            keyboard: Keyboard::default(),
            pacing: Pacing::default(),
            survey: Survey::new(&spawn.env),
            changed: watch::Sender::default(),
            closed: CancellationToken::new(),
            ended: CancellationToken::new(),
        };
        Ok((pane, process))
    }

    pub fn id(&self) -> PaneId {
        self.recipe.id
    }

    pub fn name(&self) -> &str {
        &self.recipe.name
    }

    pub fn info(&self) -> PaneInfo {
        PaneInfo {
            id: self.id(),
            name: self.name().into(),
            pid: self.pid,
            agent: self.agent().map_or_else(|| program_name(&self.recipe.command), |agent| agent.name.clone()),
            takes_turns: self.takes_turns(),
            cwd: self.recipe.cwd.clone(),
            state: self.state,
            reason: self.reason.clone(),
            unseen: self.attention.unseen,
            queued: self.keyboard.messages(),
            checkout: self.survey.checkout.clone(),
            conversation: self.recipe.conversation.as_ref().map(|conversation| conversation.id.clone()),
            since: self.since,
            started_at: self.started_at,
            exit_code: if let Life::Exited(code) = self.life { Some(code) } else { None },
        }
    }

    /// The coding CLI that it was started as, or that now reports from inside it.
    pub fn agent(&self) -> Option<&'static Agent> {
        self.launched_agent.or_else(|| Agent::named(self.tracker.app()?.split('-').next()?))
    }

    pub fn note_reporter(&mut self) {
        let is_by_hand = self.launched_agent.is_none() && self.agent().is_some();
        self.reporter = self.pty().ok().filter(|_| is_by_hand).and_then(Pty::foreground);
    }

    /// The agent's process group, if the shell has the keyboard again. What the agent said last then counts no more.
    pub fn absent_agent(&self) -> Option<i32> {
        self.reporter.filter(|leader| self.pty().is_ok_and(|pty| pty.foreground() != Some(*leader)))
    }

    /// Whether its program takes turns, and so says when it may be typed to.
    pub fn takes_turns(&self) -> bool {
        self.launched_agent.is_some() || self.recipe.chat.is_some() || self.tracker.is_reporting()
    }

    /// Whether what runs in it acts for an agent, not for the person.
    pub fn is_an_agents(&self) -> bool {
        self.recipe.started_by == Origin::Agent || self.takes_turns()
    }

    /// What its live screen shows, never the scrolled view.
    pub fn read(&self) -> Reading {
        let terminal = &self.terminal;
        let read = |agent: &Agent| {
            reading::read(&agent.name, &terminal.screen_rows(), terminal.shows_cursor(), terminal.title())
        };
        self.agent().filter(|_| self.absent_agent().is_none()).map(read).unwrap_or_default()
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn visits(&self, state: State) -> u64 {
        self.visits.get(&state).copied().unwrap_or_default()
    }

    pub fn pty(&self) -> Result<&Pty> {
        let running = if let Life::Running(pty) = &self.life { Some(pty) } else { None };
        running.with_context(|| format!("the program in {} has exited", self.name()))
    }

    /// Returns whether the state or its reason is new.
    pub fn enter(&mut self, state: State, reason: String, now: impl FnOnce() -> Timestamp) -> bool {
        let is_new = state != self.state || reason != self.reason;
        if state != self.state {
            self.since = now();
            *self.visits.entry(state).or_default() += 1;
            self.recipe.last_turn = match (state, self.recipe.last_turn) {
                (State::Working, _) => Some(LastTurn::Running),
                (State::Waiting, _) => Some(LastTurn::Finished),
                (State::Idle, Some(LastTurn::Running)) | (State::Error, _) => None,
                // The agent has left its shell.
                (State::Unknown, _) if !self.takes_turns() => None,
                (_, same) => same,
            };
        }
        (self.state, self.reason) = (state, reason);
        is_new
    }

    pub fn resize(&mut self, size: Size) {
        if size != self.terminal.size() {
            self.terminal.resize(size);
            self.attention.resized = Some(Instant::now());
            self.pty().into_iter().for_each(|pty| pty.resize(self.terminal.size()));
        }
    }
}
