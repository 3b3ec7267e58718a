//! Keeping one commitment: waiting for each step's time, and doing it once.

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;
use tokio_util::sync::CancellationToken;

use super::checking::complaint;
use super::dispatching::pane_for;
use super::launch::LastTurn;
use super::pane::Pane;
use super::{Handle, Worker};
use crate::base::input::{Code, Input, Key};
use crate::config::{Caller, Config};
use crate::orchestrator::commitments::{Commitment, Stage, Subject};
use crate::orchestrator::inspection::Place;
use crate::orchestrator::steps::{Happening, Step, What, When};
use crate::protocol::{CheckStatus, NEWS, PaneId, PaneMessage, Row, Seat};
use crate::state::State;

/// The vendor's clock is not ours.
const AFTER_RESET: SignedDuration = SignedDuration::from_mins(1);
/// For a limit that names no time.
const USUAL_LIMIT: SignedDuration = SignedDuration::from_hours(1);

pub struct Keeper {
    pub worker: Handle,
    pub id: i64,
    pub cancel: CancellationToken,
}

impl Worker {
    fn row_of(&self, subject: &Subject) -> Option<&Row> {
        self.lookout.roster.rows.iter().find(|row| row.key() == subject.key)
    }

    /// `None` for one that may come back.
    fn present(&self, name: &str, subject: &Subject) -> Result<Option<Row>> {
        let row = self.row_of(subject);
        let Some(id) = subject.pane else { return Ok(row.cloned()) };
        let Some(pane) = self.panes.with_id(id) else {
            ensure!(self.layout.lost.iter().any(|recipe| recipe.id == id), "the pane of {name} was closed");
            return Ok(None);
        };
        let row = row.filter(|_| !pane.is_restarting);
        ensure!(!row.is_some_and(|row| subject.has_left(row)), "the agent in {name} has left");
        Ok(row.cloned())
    }

    /// Says why a commitment has to wait, unless that was said last.
    fn note_hitch(&mut self, id: i64, why: String) -> Result<()> {
        if self.promises.0.get(&id).is_some_and(|open| open.commitment.hitch.as_ref() != Some(&why)) {
            self.change_commitment(id, |it| it.hitch = Some(why.clone()))?;
            self.announce(format!("Commitment {id} has to wait: {why}."));
        }
        Ok(())
    }
}

impl Keeper {
    pub async fn run(self, is_resumed: bool) {
        let kept = self.cancel.run_until_cancelled(self.keep(is_resumed)).await;
        self.worker.with(|worker| {
            // The panes of a worker that stops are not closed for good.
            if let Some(Err(error)) = kept.filter(|_| !self.cancel.is_cancelled()) {
                worker.fail_commitment(self.id, format!("{error:#}"));
            }
            worker.stop_if_left();
        });
    }

    fn get(&self) -> Result<Commitment> {
        self.worker
            .with(|worker| worker.promises.0.get(&self.id).map(|open| open.commitment.clone()))
            .context("it has ended")
    }

    fn change(&self, change: impl FnOnce(&mut Commitment)) -> Result<()> {
        self.worker.with(|worker| worker.change_commitment(self.id, change))
    }

    fn subject(&self, name: &str) -> Result<Subject> {
        self.get()?.subjects.remove(name).with_context(|| format!("{name} was never started"))
    }

    fn config(&self) -> Result<Config> {
        let caller = self.get()?.caller;
        self.worker.with(|worker| {
            let env = worker.promises.0.get(&self.id).and_then(|open| open.env.clone());
            Config::load(&worker.home, &Caller { env: env.unwrap_or(worker.own_caller.env.clone()), ..caller })
        })
    }

    async fn keep(&self, is_resumed: bool) -> Result<()> {
        if is_resumed {
            self.resume().await?;
        }
        while let Ok(Commitment { steps, done, stage, .. }) = self.get() {
            let step = steps.get(done).context("it has no more steps")?;
            let take_step = async {
                if !matches!(stage, Stage::Due | Stage::Started(_)) {
                    self.wait_for(&step.when).await?;
                    self.change(|it| (it.stage, it.hitch) = (Stage::Due, None))?;
                }
                self.act(step).await
            };
            tokio::select! {
                biased;
                gone = self.fail_without_its_agents() => gone?,
                taken = take_step => taken?,
            }
            self.change(Commitment::finish_step)?;
            if done + 1 == steps.len() && step.what != What::Tell {
                self.worker.with(|worker| worker.announce(format!("{NEWS}Commitment {} is kept: {step}", self.id)));
            }
        }
        Ok(())
    }

    /// Returns only with an error, as soon as this step or a later one has lost its agent.
    async fn fail_without_its_agents(&self) -> Result<()> {
        let check = |worker: &mut Worker| {
            let it = &worker.promises.0.get(&self.id).context("it has ended")?.commitment;
            for (name, subject) in it.needed_panes().into_keys().filter_map(|name| it.subjects.get_key_value(name)) {
                worker.present(name, subject)?;
            }
            Ok(None)
        };
        self.worker.once(check).await
    }

    /// Brings back the panes that it counts on, and reports a step that the last worker's end cut short.
    async fn resume(&self) -> Result<()> {
        self.worker.returned().await;
        let commitment = self.get()?;
        let untasked = if let Stage::Started(pane) = commitment.stage { Some(pane) } else { None };
        let panes: Vec<_> = commitment.needed_panes().into_values().chain(untasked).collect();
        let lost: Vec<_> = self.worker.with(|worker| {
            worker
                .layout
                .lost
                .iter()
                .filter(|recipe| panes.contains(&recipe.id))
                .map(|recipe| recipe.name.clone())
                .collect()
        });
        let restored = self.worker.restore_named(&lost, self.config()?, false).await?;
        self.worker.look().await?;
        self.worker.with(|worker| {
            restored.failures.into_iter().try_for_each(|failure| worker.note_hitch(self.id, failure))?;
            match (commitment.stage, commitment.step()) {
                (Stage::Acting, Some(step)) => {
                    let id = self.id;
                    worker.announce(format!("lisa ended during this step of commitment {id}, which is not repeated. See whether it happened: {step}"));
                    worker.change_commitment(self.id, Commitment::finish_step)
                }
                _ => Ok(()),
            }
        })
    }

    async fn wait_for(&self, when: &When) -> Result<()> {
        let (name, happening) = match when {
            When::Now => return Ok(()),
            When::At(time) => {
                self.worker.sleep_until(Some(*time)).await;
                return Ok(());
            }
            When::Agent(name, happening) => (name, *happening),
        };
        let subject = self.subject(name)?;
        match (happening, self.get()?.stage) {
            (Happening::Finishes, _) => self.turn_over(name, &subject).await,
            (Happening::Passes | Happening::Fails, _) => self.verdict(name, &subject, happening).await,
            (_, Stage::Limited { until }) => Box::pin(self.wait_for(&When::At(until))).await,
            (Happening::HitsLimit | Happening::Resets, _) => {
                let limited = |worker: &mut Worker| {
                    let row = worker.present(name, &subject)?;
                    ensure!(
                        row.as_ref().is_none_or(|row| row.state != State::Done || row.limit.is_some()),
                        "{name} has ended without hitting its limit"
                    );
                    Ok(row.and_then(|row| row.limit).map(|limit| (limit, worker.clock.now())))
                };
                let (limit, now) = self.worker.once(limited).await?;
                if happening == Happening::Resets {
                    let until = limit.resets_at.unwrap_or(now + USUAL_LIMIT).checked_add(AFTER_RESET)?;
                    self.change(|it| it.stage = Stage::Limited { until })?;
                    self.worker.sleep_until(Some(until)).await;
                }
                Ok(())
            }
        }
    }

    async fn turn_over(&self, name: &str, subject: &Subject) -> Result<()> {
        let is_over = |worker: &mut Worker| {
            let was = worker.promises.0.get(&self.id).context("it has ended")?.commitment.stage;
            if was == Stage::TurnOver && worker.row_of(subject).is_none() {
                return Ok(Some(()));
            }
            let last_turn = subject.pane.and_then(|id| worker.panes.with_id(id)?.recipe.last_turn);
            let is_at_rest = |row: &Row| row.state == State::Idle && row.queued == 0 && row.limit.is_none();
            let stage = match worker.present(name, subject)? {
                Some(row) if row.seat == Seat::Headless && row.state == State::Error => {
                    bail!("{name} did not finish: {}", row.reason)
                }
                Some(Row { exit_code: Some(code), .. }) if code != 0 => {
                    bail!("{name} did not finish: its program exited with code {code}")
                }
                Some(row) if row.has_finished() => Stage::TurnOver,
                Some(row) if is_at_rest(&row) && last_turn == Some(LastTurn::Finished) => Stage::TurnOver,
                Some(row) if row.queued == 0 && last_turn == Some(LastTurn::CutOff) => {
                    // So that its next turn is a change, and clears the hitch.
                    if was != Stage::Waiting {
                        worker.change_commitment(self.id, |it| it.stage = Stage::Waiting)?;
                    }
                    let why = format!("{name} was cut off in its turn; tell it to go on");
                    return worker.note_hitch(self.id, why).map(|()| None);
                }
                // A resumed agent can open a dialog, or take a moment to say what it is doing.
                Some(row) if row.state == State::Working || row.queued > 0 => Stage::InTurn,
                Some(row) if row.state == State::Error || row.limit.is_some() => {
                    let what = if row.limit.is_some() { "hit its limit" } else { "met an error" };
                    return worker.note_hitch(self.id, format!("{name} has {what}")).map(|()| None);
                }
                _ => was,
            };
            if stage != was {
                worker.change_commitment(self.id, |it| (it.stage, it.hitch) = (stage, None))?;
            }
            Ok((stage == Stage::TurnOver).then_some(()))
        };
        self.worker.once(is_over).await
    }

    async fn verdict(&self, name: &str, subject: &Subject, wanted: Happening) -> Result<()> {
        let dir = subject.cwd.clone().context("it has no directory")?;
        let turn = |worker: &mut Worker| match subject.pane {
            Some(pane) => worker.panes.get(pane).ok().map(|pane| (pane.visits(State::Working), None)),
            None => worker.row_of(subject).map(|row| (0, Some(row.since))),
        };
        loop {
            self.turn_over(name, subject).await?;
            let (config, before) = self.worker.with(|worker| (worker.config_for(subject.pane), turn(worker)));
            let is_anothers = self.worker.with(|worker| worker.author_of(&dir)).is_some_and(|key| key != subject.key);
            let checked = self.worker.check(config, dir.clone(), false).await;
            if self
                .worker
                .with(|worker| turn(worker) != before || worker.row_of(subject).is_some_and(|row| row.queued > 0))
            {
                continue;
            }
            let Commitment { sent_back, retries, .. } = self.get()?;
            let hitch = match (checked, wanted) {
                (Err(error), _) => {
                    self.worker.with(|worker| worker.ask_trust(dir.clone(), false));
                    Some(format!("{error:#}"))
                }
                (Ok(None), _) => Some(format!("{} has no checks any more", dir.display())),
                (Ok(Some(report)), _) => match (report.status, wanted, subject.pane) {
                    (CheckStatus::Failed, Happening::Fails, _) if is_anothers => None,
                    (CheckStatus::Failed, ..) if is_anothers => {
                        Some(format!("the checks fail since another agent worked where {name} did: {}", report.reason))
                    }
                    (CheckStatus::Passed, Happening::Passes, _) | (CheckStatus::Failed, Happening::Fails, _) => {
                        return Ok(());
                    }
                    (CheckStatus::Failed, _, Some(pane)) if sent_back < retries && self.takes_messages(pane) => {
                        let count = |it: &mut Commitment| (it.sent_back, it.stage) = (it.sent_back + 1, Stage::Waiting);
                        match self.say(pane, complaint(&report), count).await {
                            Ok(()) => continue,
                            Err(error) => Some(format!("its failed checks did not reach {name}: {error:#}")),
                        }
                    }
                    (CheckStatus::Passed, ..) => None,
                    (CheckStatus::Failed, ..) => Some(format!("the checks fail for {name}: {}", report.reason)),
                    (status, ..) => Some(format!(
                        "the checks for {name} {}: {}",
                        if status == CheckStatus::Stale { "are stale" } else { "could not run" },
                        report.reason
                    )),
                },
            };
            ensure!(!self.cancel.is_cancelled(), "it has ended");
            self.worker.with(|worker| hitch.map_or(Ok(()), |why| worker.note_hitch(self.id, why)))?;

            // Until another turn, an edit, or trust could give another verdict.
            let outlook = |worker: &mut Worker| {
                let place = worker.place_of(Some(&dir));
                let known = place.map(|it| {
                    (Place::is_checked(it), it.report.as_ref().map(|report| (report.status, report.tree.clone())))
                });
                (turn(worker), known)
            };
            self.worker.inspect().await?;
            let (_, known) = self.worker.with(outlook);
            let was = (before, known);
            self.worker.once(|worker| Ok((outlook(worker) != was).then_some(()))).await?;
        }
    }

    fn takes_messages(&self, pane: PaneId) -> bool {
        self.worker.with(|worker| worker.panes.get(pane).is_ok_and(|pane| pane.takes_turns() && pane.pty().is_ok()))
    }

    /// `record` is stored just before Enter is pressed. A draft dies with its pane, so until then nothing has happened.
    async fn say(
        &self,
        pane: PaneId,
        message: PaneMessage,
        record: impl FnOnce(&mut Commitment) + 'static,
    ) -> Result<()> {
        let (worker, id) = (self.worker.clone(), self.id);
        self.worker.deliver(pane, message, move || worker.with(|worker| worker.change_commitment(id, record))).await
    }

    async fn act(&self, step: &Step) -> Result<()> {
        let begin = |it: &mut Commitment| it.stage = Stage::Acting;
        let message = || PaneMessage { text: step.text.clone(), as_is: false };
        match &step.what {
            What::Tell => {
                self.change(begin)?;
                self.worker.with(|worker| worker.announce(format!("{NEWS}{}", step.text)));
                Ok(())
            }
            What::Send(name) => loop {
                let subject = self.subject(name)?;
                let row = self.worker.once(|worker| worker.present(name, &subject)).await?;
                // claude goes on by itself when its limit resets.
                let has_gone_on = matches!(row.state, State::Working | State::Blocked | State::Waiting);
                let pane =
                    row.pane.filter(|_| !has_gone_on || step.when != When::Agent(name.clone(), Happening::Resets));
                let Some(pane) = pane else { return Ok(()) };
                let said = self.say(pane, message(), begin).await;
                let is_anew = |pane: &Pane| pane.is_restarting || Some(pane.pid) != row.pid;
                let was_restarted = self.worker.with(|worker| worker.panes.with_id(pane).is_some_and(is_anew));
                if !was_restarted || self.get()?.stage == Stage::Acting {
                    return said;
                }
            },
            What::Start(agent) => match self.start(agent, step).await? {
                Some(pane) => self.say(pane, message(), begin).await,
                None => Ok(()),
            },
        }
    }

    /// Returns the pane, if the task has yet to be typed there.
    async fn start(&self, agent: &str, step: &Step) -> Result<Option<PaneId>> {
        let (commitment, config) = (self.get()?, self.config()?);
        if let Stage::Started(pane) = commitment.stage
            && self.worker.with(|worker| commitment.subjects.get(agent).is_some_and(|it| worker.row_of(it).is_some()))
        {
            return Ok(Some(pane));
        }
        let awaited = commitment.awaited().and_then(|(subject, _)| subject.cwd.clone());
        // Left alone, claude would go on when its limit resets, beside whoever has taken over.
        if let Some((Subject { pane: Some(pane), .. }, Happening::HitsLimit)) = commitment.awaited() {
            let escape = |pane: &mut Pane| {
                (pane.state() == State::Error).then(|| pane.press(&Input::Key(Key::plain(Code::Esc))))
            };
            self.worker.with(|worker| worker.panes.get(*pane).ok().and_then(escape));
        }
        let dir = awaited.unwrap_or(commitment.caller.cwd.clone());
        let launch = pane_for(agent, &step.text, &dir, &config)?;
        let start = |worker: &mut Worker| {
            if let Some(other) = worker.occupant(&dir) {
                return worker
                    .note_hitch(self.id, format!("{other} is working where {agent} is to start"))
                    .map(|()| None);
            }
            let recipe = worker.recipe_for(commitment.origin, &launch, &config)?;
            let (pane, typed) = (recipe.id, launch.task.is_some());
            worker.use_up_id(pane);
            worker.change_commitment(self.id, |it| {
                (it.stage, it.hitch) = (if typed { Stage::Started(pane) } else { Stage::Acting }, None);
                it.subjects.insert(
                    agent.into(),
                    Subject { key: pane.into(), pane: Some(pane), cwd: Some(recipe.cwd.clone()), agent: None },
                );
            })?;
            worker.start_pane(recipe, None, &config).map(|_| Some(typed.then_some(pane)))
        };
        self.worker.once(start).await
    }
}
