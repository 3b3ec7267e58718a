//! "Done" is checked: running a project's checks when a turn ends, and what follows from their report.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use anyhow::Result;

use super::{Handle, Worker};
use crate::base::blocking;
use crate::config::Config;
use crate::orchestrator::checks;
use crate::orchestrator::inspection::Place;
use crate::orchestrator::roster::title;
use crate::ports::{Detail, Proposal};
use crate::protocol::{CheckReport, CheckStatus, Decision, Event, Item, PaneId, PaneMessage, Row};
use crate::state::State;
use crate::trust::{self, Trust};

#[derive(Default)]
pub struct Checking {
    /// By directory. Each run there holds the other end.
    running: HashMap<PathBuf, Weak<()>>,
    /// The repositories that the person has been asked to trust, and whether the question is still open.
    asked: HashMap<PathBuf, bool>,
}

impl Checking {
    pub fn is_running(&self) -> bool {
        self.running.values().any(|runs| runs.strong_count() > 0)
    }
}

/// What an agent is told of its failed checks.
pub fn complaint(report: &CheckReport) -> PaneMessage {
    let text = format!(
        "The project's checks fail on your work: {}. Mend the cause, and do not weaken a test. The output ends:\n\n{}",
        report.reason,
        crate::base::text::harmless(report.output.trim())
    );
    PaneMessage { text, as_is: false }
}

fn author_key(dir: &Path) -> String {
    format!("author:{}", crate::git::project_root(dir).display())
}

impl Worker {
    /// The agent that last began or ended a turn in a checkout answers for its files.
    pub(super) fn note_author(&mut self, row: &Row) {
        row.cwd.iter().for_each(|dir| _ = self.keep(&author_key(dir), &row.key()));
    }

    /// The key of that agent's row.
    pub(super) fn author_of(&self, dir: &Path) -> Option<String> {
        self.store.get(&author_key(dir)).ok().flatten()
    }

    pub(super) fn place_of(&self, dir: Option<&Path>) -> Option<&Place> {
        self.lookout.inspection.places.get(dir?)
    }

    /// Also where no inspection has yet found whether there are any checks, as in a new worktree.
    pub(super) fn may_be_being_checked(&self, row: &Row) -> bool {
        row.cwd.as_ref().and_then(|cwd| self.checking.running.get(cwd)).is_some_and(|runs| runs.strong_count() > 0)
    }

    pub(super) fn is_being_checked(&self, row: &Row) -> bool {
        self.may_be_being_checked(row) && self.place_of(row.cwd.as_deref()).is_some_and(Place::is_checked)
    }

    /// Whether the end of this pane's turn is kept from the person, because a failure would go back to it first.
    pub(super) fn hold_news_of(&mut self, id: PaneId) -> bool {
        let Ok(cwd) = self.panes.get(id).map(|pane| pane.recipe.cwd.clone()) else { return false };
        let goes_back =
            |place: &Place| place.is_checked() && (place.retries > 0 || self.promises.tries_left(id).is_some());
        let holds = self.place_of(Some(&cwd)).is_some_and(goes_back);
        self.panes.get(id).into_iter().for_each(|pane| pane.attention.is_held |= holds);
        holds
    }

    /// With the environment that its agent has, as far as that is known.
    pub(super) fn config_for(&mut self, pane: Option<PaneId>) -> Config {
        let mut config = self.own_config();
        if let Some(pane) = pane.and_then(|id| self.panes.get(id).ok()) {
            config.caller.env.clone_from(&pane.survey.env);
        }
        config
    }

    fn begin_checking(&mut self, dir: &Path) -> Rc<()> {
        self.checking.running.retain(|_, runs| runs.strong_count() > 0);
        let run = self.checking.running.get(dir).and_then(Weak::upgrade).unwrap_or_default();
        self.checking.running.insert(dir.into(), Rc::downgrade(&run));
        run
    }

    pub(super) fn check_after_turn(&mut self, row: Row) {
        let is_unchecked = row.dispatch.as_ref().is_some_and(|id| self.dispatcher.is_unchecked(id));
        let Some(dir) = row.cwd.clone().filter(|_| !is_unchecked) else { return };
        let pane = row.pane;
        let turns = move |worker: &mut Self| Some(worker.panes.get(pane?).ok()?.visits(State::Working));
        let config = row.dispatch.as_ref().and_then(|id| self.dispatcher.config_of(id));
        let config = config.unwrap_or_else(|| self.config_for(row.pane));
        let (worker, stopping, turn) = (self.handle(), self.stopping.clone(), turns(self));
        // From now on, so that the last turn's verdict is never shown for this one.
        let run = self.begin_checking(&dir);
        self.lasting.spawn_local(async move {
            let checked = stopping.run_until_cancelled(worker.check(config, dir, false)).await;
            drop(run);
            worker.with(|worker| {
                // An untrusted repository is no error here.
                if let Some(checked) = checked.filter(|_| turns(worker) == turn) {
                    worker.follow_report(&row, checked.ok().flatten());
                }
                worker.refresh_roster();
                worker.stop_if_left();
            });
        });
    }

    fn follow_report(&mut self, row: &Row, report: Option<CheckReport>) {
        let failure = report.filter(|report| report.status == CheckStatus::Failed);
        let Some(id) = row.pane else {
            if failure.is_some() {
                self.clients.broadcast(&Event::Alert(format!("the checks fail for {}", title(row))));
            }
            return;
        };
        let promised = self.promises.tries_left(id);
        let retries = self.place_of(row.cwd.as_deref()).map_or(0, |place| place.retries);
        let Ok(pane) = self.panes.get(id) else { return };
        let (was_held, sent_back) =
            (std::mem::take(&mut pane.attention.is_held), std::mem::take(&mut pane.attention.sent_back));
        match failure {
            None if was_held => self.call_for_attention(id, "has finished"),
            None => {}
            // The commitment sends it back.
            Some(_) if promised.is_some_and(|left| left > 0) => {}
            Some(report) if promised.is_none() && sent_back < retries => {
                pane.attention.sent_back = sent_back + 1;
                _ = self.queue_message(id, complaint(&report));
            }
            Some(_) => {
                pane.attention.unseen = false;
                self.call_for_attention(id, "has finished, and the checks fail");
            }
        }
    }

    /// Once for each repository, unless `again`.
    pub(super) fn ask_trust(&mut self, dir: PathBuf, again: bool) {
        let project = trust::project_of(&dir);
        if self.checking.asked.get(&project).is_some_and(|is_open| *is_open || !again) {
            return;
        }
        self.checking.asked.insert(project.clone(), true);
        let (worker, config) = (self.handle(), self.own_config());
        tokio::task::spawn_local(async move {
            let asked = worker.put_trust_to_person(config, dir, &project).await;
            worker.with(|worker| {
                worker.checking.asked.insert(project, false);
                asked
                    .err()
                    .into_iter()
                    .for_each(|error| worker.clients.broadcast(&Event::Trouble(format!("{error:#}"))));
                worker.lookout.inspect_soon();
            });
        });
    }
}

impl Handle {
    /// Runs the checks unless they have run on this tree, and brings the roster up to date.
    pub(super) async fn check(&self, config: Config, dir: PathBuf, again: bool) -> Result<Option<CheckReport>> {
        let run = self.with(|worker| worker.begin_checking(&dir));
        self.with(Worker::refresh_roster);
        let checked = checks::run(&config, &dir, again).await;
        if matches!(checked, Ok(Some(_))) {
            self.inspect().await?;
        }
        drop(run);
        self.with(Worker::refresh_roster);
        checked
    }

    async fn put_trust_to_person(&self, config: Config, dir: PathBuf, project: &Path) -> Result<()> {
        let is_trusted = |worker: &mut Worker| Trust(&worker.store).covers(project);
        anyhow::ensure!(!self.with(is_trusted)?, "{} is trusted already.", config.caller.short_path(project));
        let summary = format!("Trust {}, and let it run", config.caller.short_path(project));
        let lines = blocking(move || checks::would_run(&config, &dir)).await?;
        let detail = Detail::Text(if lines.is_empty() { "nothing so far".into() } else { lines.join("\n") });
        let item = self.with(|worker| worker.her_item(Proposal { summary, detail }, project.into(), None));
        tokio::select! {
            decision = self.put_to_person(Item { source: "lisa".into(), ..item }, None) => match decision {
                Decision::Allow => self.with(|worker| Trust(&worker.store).grant(project, worker.clock.now())),
                _ => Ok(()),
            },
            // By `lisa trust`, meanwhile.
            trusted = self.once(|worker| Ok(is_trusted(worker)?.then_some(()))) => trusted,
        }
    }
}
