//! One turn of hers, from its message to its last reply.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::approver::Asking;
use super::extras::Occasion;
use super::runner::{Part, Runner};
use super::spending::{Meter, Spender};
use super::turns::Audience;
use super::{Handle, Worker, granting};
use crate::agent::{Ending, Progress, Shrink};
use crate::base::{blocking, mention};
use crate::commands;
use crate::config::{AgentProfile, Caller, Config};
use crate::grant::{Grant, Origin, Reach};
use crate::jobs::{Ended, Scope};
use crate::llm::Endpoint;
use crate::message::{Block, Message, Record, Role};
use crate::mind::Mind;
use crate::orchestrator::notes::Notes;
use crate::ports::{Detail, Proposal};
use crate::prompt::{self, Instructions};
use crate::protocol::{Change, Chat, Entry, FailureKind, Manner, Outcome};
use crate::senses::desktop;
use crate::sessions::{Beginning, Writer};
use crate::soul::Soul;
use crate::tools::{self, Setting};

const MOST_IMAGES: usize = 10;

/// What a turn is for.
pub enum Errand {
    Say {
        text: String,
        manner: Manner,
    },
    /// To take the reports of her jobs.
    Wake,
    Shrink(Shrink),
}

impl Errand {
    pub fn say(text: String, manner: Manner) -> Result<Self> {
        if text.trim().is_empty() && manner != Manner::Audit {
            return Err(FailureKind::Usage.because("the message is empty"));
        }
        Ok(Self::Say { text, manner })
    }

    /// As the person would ask for it in the cockpit.
    pub fn as_typed(&self) -> String {
        match self {
            Self::Say { text, manner } => manner.as_typed(text),
            Self::Shrink(Shrink::Prune) => "/prune".into(),
            Self::Shrink(Shrink::Summarise { focus }) => format!("/compact {focus}"),
            Self::Wake => String::new(),
        }
    }
}

pub struct Turn {
    pub worker: Handle,
    pub id: String,
    /// With the profile's model.
    pub config: Config,
    pub profile: AgentProfile,
    /// As its client gave it.
    pub caller: Caller,
    pub endpoint: Endpoint,
    /// Its grant, but for the tools.
    pub bounds: Grant,
    pub audience: Audience,
    pub interrupt: CancellationToken,
    /// Rung when a message comes during the turn.
    pub arrived: Rc<Notify>,
}

/// What the person says to a plan.
enum Judgement {
    Accepted,
    Refused,
    /// They wrote something instead, which she plans on with.
    Amended,
}

impl Turn {
    /// `None` if it was interrupted.
    pub async fn run(&self, errand: Errand) -> Result<Option<Outcome>> {
        let (config, is_managed) = (self.config.clone(), matches!(self.audience, Audience::Managed { .. }));
        let surroundings = move || match config.caller.is_bare {
            _ if is_managed => Ok((Instructions::read(&config), None)),
            true => Ok((Instructions::default(), None)),
            false => {
                let instructions =
                    if config.caller.is_remote { Instructions::default() } else { Instructions::read(&config) };
                Ok((instructions, Some(Mind::of(&config)).filter(|mind| mind.soul.is_born())))
            }
        };
        let (instructions, mind) = blocking(surroundings).await?;
        let own = prompt::own_instructions(&self.profile);
        let notes = |worker: &mut Worker| Notes(&worker.store).briefing(&self.bounds.directory);
        let own = own
            + &if is_managed {
                self.worker.with(notes)?.map(|notes| format!("\n{notes}")).unwrap_or_default()
            } else {
                String::new()
            };
        let meter =
            Meter::new(self.worker.clone(), self.config.clone(), Some(self.id.clone()), Spender::Person).await?;
        let asking =
            Asking::InTurn { conversation: self.id.clone(), origin: self.bounds.origin, audience: self.audience };
        let mut log = self.open_log().await?;
        let occasion = match self.bounds.reach {
            Reach::Local => Occasion::Desk { conversation: &self.id },
            reach => Occasion::Chat { conversation: &self.id, reach },
        };
        let Some(extras) = self.interrupt.run_until_cancelled(self.worker.extras(&self.config, occasion)).await else {
            return Ok(None);
        };
        let (endpoint, text) = (self.endpoint.clone(), instructions.text + &own);
        let runner = Runner::new(&self.worker, &self.config, endpoint, meter, asking, text, extras?)?;

        let files = self.worker.with(|worker| worker.chats.memory(&self.id).files.clone());
        files.begin_turn();
        let tools = runner.tools(files, self.scope(), Setting::Desk);
        let grant = granting::grant_for(&self.config, &self.bounds, &tools, &self.profile, mind.is_some())?;
        let grant = if is_managed { granting::for_managed(&grant, &tools) } else { grant };
        if !log.records().iter().any(|record| record.message.role == Role::User) {
            instructions.warnings.into_iter().for_each(|warning| self.note(warning));
        }

        let prompt = || {
            let (mind, config, instructions) = (mind.clone(), self.config.clone(), runner.instructions.clone());
            let grant = grant.clone();
            let make = move || match is_managed {
                true => Ok(prompt::managed(&config.caller, &grant, &instructions)),
                false => Ok(prompt::conversation(mind.as_ref(), &config, &grant, &instructions)),
            };
            blocking(make).boxed_local()
        };
        let arrivals = || {
            let records = self.worker.with(|worker| worker.take_arrivals(&self.id));
            records
                .iter()
                .filter(|record| record.notice.is_none())
                .for_each(|record| runner.approver.hear(&record.message.text()));
            records
        };
        let part = Part {
            endpoint: &self.endpoint,
            purpose: "chat",
            grant: &grant,
            tools: &tools,
            prompt: &prompt,
            arrivals: &arrivals,
            progress: &|progress| self.worker.with(|worker| worker.progress(&self.id, progress)),
            interrupt: &self.interrupt,
        };

        // What an agent says to her is not the person's, and teaches her nothing about them.
        let reflects = mind.is_some() && self.bounds.origin == Origin::Person && self.config.reflects()?;
        let plan_reflection = |is_over| match reflects {
            true => self.worker.with(|worker| worker.plan_reflection(&self.id, &self.config, is_over)),
            false => Ok(()),
        };
        plan_reflection(false)?;
        let hears_news = !self.config.caller.leaves_no_log && !matches!(errand, Errand::Shrink(_));
        let soul = mind.as_ref().filter(|_| hears_news).map(|mind| &mind.soul);
        let ending =
            self.with_news(soul, &mut log, async |log| self.carry_out(errand, &runner, &part, log).await).await;
        _ = plan_reflection(
            self.audience != Audience::Cockpit || self.worker.with(|worker| !worker.chats.has_tab(&self.id)),
        );
        Ok((ending? == Ending::Finished).then(|| Outcome { blocked: runner.approver.was_blocked() }))
    }

    /// Tells her of changes to her soul that were not hers. They count as told once she has answered.
    async fn with_news(
        &self,
        soul: Option<&Soul>,
        log: &mut Writer,
        turn: impl AsyncFnOnce(&mut Writer) -> Result<Ending>,
    ) -> Result<Ending> {
        let Some(soul) = soul.cloned() else { return turn(log).await };
        let reader = soul.clone();
        let news = blocking(move || reader.news()).await.unwrap_or_else(|error| {
            self.note(format!("Her soul could not be checked for outside edits: {error:#}"));
            None
        });
        let Some(news) = news else { return turn(log).await };
        let notice = Record::notice(&news.headline, &news.text);
        if !log
            .records()
            .iter()
            .rev()
            .take_while(|record| record.message.role == Role::User)
            .any(|record| *record == notice)
        {
            self.note(&news.headline);
            log.push(notice)?;
        }
        let told_at = log.records().len();
        let ending = turn(log).await;
        if log.records()[told_at..].iter().any(|record| record.message.role == Role::Assistant) {
            _ = blocking(move || soul.told(&news)).await;
        }
        ending
    }

    async fn carry_out(&self, errand: Errand, runner: &Runner, part: &Part<'_>, log: &mut Writer) -> Result<Ending> {
        Ok(match errand {
            Errand::Shrink(how) => {
                let shrunk = self.interrupt.run_until_cancelled(runner.run(part).shrink(log, &how)).await;
                shrunk.transpose()?.map_or(Ending::Interrupted, |()| Ending::Finished)
            }
            Errand::Wake => self.converse(runner, part, log, Vec::new()).await?,
            Errand::Say { text, manner } => {
                let text = if manner == Manner::Audit {
                    format!("Audit this repository. {text}").trim_end().into()
                } else {
                    text
                };
                runner.approver.hear(&text);
                let Some(said) = self.interrupt.run_until_cancelled(self.begin(text, runner, part, log)).await else {
                    return Ok(Ending::Interrupted);
                };
                let said = said?;
                match manner {
                    Manner::Now | Manner::Later => self.converse(runner, part, log, said).await?,
                    Manner::Plan | Manner::Audit => self.plan(runner, part, log, said, manner).await?,
                }
            }
        })
    }

    /// The message and, if it is a command, what it stands for.
    async fn begin(&self, text: String, runner: &Runner, part: &Part<'_>, log: &mut Writer) -> Result<Vec<Record>> {
        let (hooks, is_new) = (runner.hooks(), log.records().iter().all(|record| record.message.role == Role::User));
        hooks.log.replace(log.path().filter(|_| log.records().iter().all(|it| it.private.is_empty())).map(Into::into));
        if self.worker.with(|worker| worker.hooking.begun.insert(self.id.clone(), hooks.clone())).is_none() {
            runner.run(part).start(log, if is_new { "startup" } else { "resume" }).await?;
        }
        let meaning = self.worker.expand(&text, runner, part.grant, &self.id).await?;
        if let (Some((name, _)), None, Origin::Person) = (commands::split(&text), &meaning, self.bounds.origin) {
            (runner.run(part).progress)(Progress::Note(&format!(
                "/{name} is no command here, so she gets it as text. `lisa doctor` names any that cannot be read."
            )));
        }
        Ok(std::iter::once(self.with_images(text).await?.into()).chain(meaning).collect())
    }

    /// The images that the person mentions go with their words. An agent's message opens no file.
    async fn with_images(&self, text: String) -> Result<Message> {
        let paths = mention::images(&text).filter(|_| self.bounds.origin == Origin::Person);
        let is_held = |path: &Path| desktop::is_held(&self.config.home, path);
        let paths =
            Vec::from_iter(paths.map(|path| self.config.caller.path(path)).filter(|it| it.is_file() || is_held(it)));
        ensure!(
            paths.iter().all(|path| path.is_file()),
            "that capture is gone; take it out of the message, or make another"
        );
        ensure!(paths.len() <= MOST_IMAGES, "a message can have {MOST_IMAGES} images");
        let mut message = Message::of_text(Role::User, text);
        for path in paths {
            let is_held = is_held(&path);
            let read = move || {
                let image = tools::image_at(&path).with_context(|| format!("cannot attach {}", path.display()));
                image.inspect(|_| _ = is_held.then(|| std::fs::remove_file(&path)))
            };
            message.content.push(Block::Image { source: blocking(read).await? });
        }
        Ok(message)
    }

    fn scope(&self) -> Scope {
        let (worker, id, caller, origin) =
            (self.worker.clone(), self.id.clone(), self.caller.clone(), self.bounds.origin);
        let wakes = self.audience == Audience::Cockpit;
        let on_end = move |ended: Ended| {
            worker.with(|worker| {
                worker.job_ended(ended, true);
                if wakes {
                    worker.wake(&id, &caller, origin);
                }
                worker.stop_if_unneeded();
            });
        };
        Scope::new(self.worker.with(|worker| worker.jobs.clone()), self.id.clone(), on_end)
    }

    async fn open_log(&self) -> Result<Writer> {
        let sessions = self.worker.with(|worker| worker.chats.sessions.clone());
        let sessions = if self.config.caller.leaves_no_log { sessions.unkept() } else { sessions };
        let (id, cwd, model) = (self.id.clone(), self.config.caller.cwd.clone(), self.endpoint.model.clone());
        let sandbox =
            Some(self.bounds.sandbox).filter(|own| self.config.saved_sandbox().is_ok_and(|saved| *own > saved));
        let log = blocking(move || sessions.write(&id, Beginning { cwd, model, sandbox })).await;
        let log = log.context("nothing was sent, because it could not be logged")?;
        self.worker.with(|worker| {
            worker.refresh_soul();
            worker.chats.open.entry(self.id.clone()).or_insert_with(|| {
                let mut chat = Chat::from_log(self.id.clone(), log.log());
                chat.apply(Change::Busy(true));
                chat
            });
        });
        Ok(log)
    }

    fn note(&self, note: impl Into<String>) {
        self.worker.with(|worker| worker.change_chat(&self.id, Change::Add(Entry::Note(note.into()))));
    }

    async fn converse(&self, runner: &Runner, part: &Part<'_>, log: &mut Writer, said: Vec<Record>) -> Result<Ending> {
        match self.audience {
            Audience::Cockpit => runner.run(part).turn(log, said).await,
            Audience::OneShot { .. } | Audience::Managed { .. } => {
                self.converse_to_the_end(runner, part, log, said).await
            }
        }
    }

    async fn converse_to_the_end(
        &self,
        runner: &Runner,
        part: &Part<'_>,
        log: &mut Writer,
        said: Vec<Record>,
    ) -> Result<Ending> {
        let has_reports = || self.worker.with(|worker| !worker.chats.memory(&self.id).reports.is_empty());
        runner.run_to_the_end(part, log, said, self.scope().newer_only(), has_reports).await
    }

    async fn plan(
        &self,
        runner: &Runner,
        part: &Part<'_>,
        log: &mut Writer,
        mut said: Vec<Record>,
        manner: Manner,
    ) -> Result<Ending> {
        let (brief, question) = match manner {
            Manner::Audit => (prompt::AUDIT, "Mend what the audit found"),
            _ => (prompt::PLAN, "Carry out the plan"),
        };
        let prompt = || {
            let add_brief =
                move |prompt: prompt::Prompt| prompt::Prompt { now: format!("{}\n{brief}", prompt.now), ..prompt };
            (part.prompt)().map(move |prompt| prompt.map(add_brief)).boxed_local()
        };
        let planning = Part { grant: &granting::read_only(part.grant, part.tools), prompt: &prompt, ..*part };
        loop {
            if self.converse_to_the_end(runner, &planning, log, std::mem::take(&mut said)).await? == Ending::Interrupted
            {
                return Ok(Ending::Interrupted);
            }
            let (shown, text) = match self.interrupt.run_until_cancelled(self.judgement(runner, question)).await {
                None => return Ok(Ending::Interrupted),
                Some(Judgement::Amended) => continue,
                Some(Judgement::Refused) => {
                    let shown = "Not accepted. Nothing was changed.";
                    self.note(shown);
                    log.push(Record::notice(
                        shown,
                        "The person did not accept that. Do not carry it out unless they ask.",
                    ))?;
                    return Ok(Ending::Finished);
                }
                Some(Judgement::Accepted) => {
                    ("Accepted.", format!("The person accepts, and you have your tools again. {question}."))
                }
            };
            self.note(shown);
            return self.converse(runner, part, log, vec![Record::notice(shown, &text)]).await;
        }
    }

    async fn judgement(&self, runner: &Runner, question: &str) -> Judgement {
        let amended = async {
            while !self.worker.with(|worker| worker.is_being_steered(&self.id)) {
                self.arrived.notified().await;
            }
        };
        let detail = Detail::Text("As in her last message. Or write what should be different.".into());
        tokio::select! {
            biased;
            () = amended => Judgement::Amended,
            is_accepted = runner.approver.confirm(Proposal { summary: question.into(), detail }) => {
                if is_accepted { Judgement::Accepted } else { Judgement::Refused }
            }
        }
    }
}
