//! Carrying out actions and commands.

use anyhow::Result;
use ratatui::layout::Direction;

use super::action::{Action, Scene};
use super::app::{App, Awaited, scene};
use super::canvas::Targets;
use super::highlight::Highlighter;
use super::layout::{self, Tile};
use super::overlays::birth::Birth;
use super::overlays::board::Board;
use super::overlays::confirm::Confirm;
use super::overlays::help;
use super::overlays::inbox::InboxView;
use super::overlays::launcher::{Launcher, parse_command};
use super::overlays::picker::Picker;
use super::overlays::question::Question;
use super::overlays::review::ReviewView;
use super::overlays::scrollback::{Entered, Scrollback};
use super::overlays::search::SearchView;
use super::overlays::setup::Setup;
use super::theme::{AUTO_THEME, Theme};
use super::{Leaving, chatting, delegating, work};
use crate::base::input::Input;
use crate::base::text;
use crate::commands::Command;
use crate::config::{Caller, Config, Effort, Setting};
use crate::consent::Signal;
use crate::grant::Origin;
use crate::jobs::Kind;
use crate::protocol::{
    AutonomyRequest, ChatRequest, Decision, HistoryRequest, InboxRequest, JobRequest, Launch, Layout, Manner,
    McpRequest, MindRequest, PaneInfo, PaneRequest, RecoveryRequest, Request, SearchRequest, SetupRequest, TabRequest,
    UsageRequest,
};
use crate::state::State;

/// What a command comes to.
pub(super) enum Step {
    Actions(Vec<Action>),
    Set(fn(&mut App)),
    /// Takes this in, if the person consents.
    Sense(Signal),
    Change(fn(&mut App) -> Result<()>),
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self::Actions(vec![action])
    }
}

impl App {
    pub(super) fn perform(&mut self, actions: Vec<Action>) -> Result<()> {
        for action in actions {
            self.damage.everything = true;
            if let Action::Open(_) | Action::Close = action {
                // The second half of a double click can come before the next frame, and was aimed at the old one.
                self.targets = Targets::default();
            }
            match action {
                Action::Run(command, argument) => self.run(command, &argument)?,
                Action::Focus(tile) => self.move_focus(tile)?,
                Action::Arrange(layout) => {
                    if std::mem::replace(&mut self.shape.layout, layout) == layout {
                        self.shape.shares.clear();
                    }
                    self.zoomed = false;
                    // From the chat, a grid would not be seen.
                    let pane = self.last_pane.or(self.mirror.panes.first().map(|pane| pane.id));
                    pane.filter(|_| layout == Layout::Grid)
                        .map(|pane| self.move_focus(Tile::Pane(pane)))
                        .transpose()?;
                }
                Action::Open(overlay) => {
                    self.opened_overlays += 1;
                    self.overlays.push((self.opened_overlays, overlay));
                }
                Action::Close => _ = self.overlays.pop(),
                Action::Tell(request) => {
                    if let Request::Inbox(InboxRequest::Decide { item, .. }) = &request {
                        self.chat.cards.expect_to_lose(item);
                    }
                    self.client.tell(request)?;
                }
                Action::Ask(request) => {
                    let serial = self.overlays.last().map_or(0, |(serial, _)| *serial);
                    self.awaited.retain(|_, awaited| !matches!(awaited, Awaited::Overlay(older) if *older == serial));
                    self.ask(request, Awaited::Overlay(serial))?;
                }
                Action::Say(text, manner) if self.is_opening() => self.typed_ahead.push((text, manner)),
                Action::Say(text, manner) => self.ask(
                    ChatRequest::Say { text: text.clone(), manner },
                    Awaited::Said(self.mirror.chat.id.clone(), text, manner),
                )?,
                Action::Launch(request) => self.ask(request, Awaited::Launched)?,
                Action::Copy(copied) => {
                    self.notice = Some(format!("Copied {}.", text::count(copied.chars().count(), "character")));
                    self.clipboard.copy(copied, &self.config.caller)?;
                }
                Action::Draft(text) => self.chat.composer.set(&text),
                Action::Suggest(text) => {
                    // What was being written is an arrow key away.
                    let composer = &mut self.chat.composer;
                    composer.history.extend((!composer.is_empty()).then(|| composer.message()));
                    composer.set(&text);
                }
                Action::Fetch(request, awaited) => self.ask(request, awaited)?,
                Action::Mention(path) => self.chat.composer.mention(&path),
                Action::LoadEarlier => {
                    self.ask(ChatRequest::Earlier { before: self.mirror.chat.earlier }, Awaited::Earlier)?
                }
                Action::Introduce(caller) => {
                    self.config.caller = *caller;
                    self.client.tell(Request::Introduce {
                        caller: self.config.caller.clone().into(),
                        origin: Origin::Person,
                    })?;
                    self.ask(SetupRequest::Check, Awaited::Readiness)?;
                }
                Action::SetReadiness(readiness) => self.mirror.readiness = readiness,
                Action::Set(setting, value) => match self.save_setting(setting, value) {
                    Ok(()) => self.perform(vec![self.without_flag(setting.name)])?,
                    Err(error) => self.notice = Some(format!("{error:#}")),
                },
                Action::Complain(complaint) => self.notice = Some(complaint),
            }
        }
        let scene: &Scene = scene!(self);
        let answered =
            self.overlays.last_mut().and_then(|(serial, top)| Some(top.answered(self.replies.remove(serial)?, scene)));
        answered.map_or(Ok(()), |actions| self.perform(actions))
    }

    pub(super) fn ask(&mut self, request: impl Into<Request>, awaited: Awaited) -> Result<()> {
        self.awaited.insert(self.client.ask(request)?, awaited);
        Ok(())
    }

    /// A variable in `config.env` would keep the change from counting, so it goes.
    fn save_setting(&mut self, setting: &Setting, value: Option<toml_edit::Value>) -> Result<()> {
        setting.save(&self.config.home, value)?;
        if let Some(name) = setting.variable.filter(|name| self.config.saved_var(name).is_some()) {
            Config::save(&self.config.home, &[(name, "")])?;
        }
        self.reload_config()
    }

    /// What was just saved is meant to count here too.
    fn without_flag(&self, setting: &str) -> Action {
        let mut caller = self.config.caller.clone();
        caller.drop_flag(setting);
        Action::Introduce(caller.into())
    }

    pub(super) fn move_focus(&mut self, tile: Tile) -> Result<()> {
        let left = std::mem::replace(&mut self.focus, tile);
        self.overlays.retain(|(_, overlay)| overlay.pane().is_none_or(|pane| Tile::Pane(pane) == tile));
        self.damage.everything = true;
        for (tile, gained) in [(left, false), (tile, true)].into_iter().filter(|_| left != tile) {
            match tile {
                Tile::Pane(pane) => {
                    self.last_pane = Some(pane);
                    self.client.tell(PaneRequest::Input { pane, input: Input::Focus(gained) })?;
                }
                Tile::Roster => self.roster.choose(self.mirror.roster.rows.first()),
                Tile::Chat => {}
            }
        }
        Ok(())
    }

    fn resize(&mut self, direction: Direction, by: i32) {
        if !self.arrangement.grow(self.focus, direction, by, &mut self.shape) {
            (self.notice, self.resizing) = (Some("This tile has no neighbour that way.".into()), false);
        }
    }

    pub(super) fn open_scrollback(&mut self, entered: Entered) -> Result<()> {
        if let Some((_, open)) = self.overlays.last_mut().filter(|(_, overlay)| overlay.pane().is_some()) {
            open.take_keys();
            return Ok(());
        }
        let view = self.focused_pane().and_then(|pane| {
            let inside = layout::inside(self.arrangement.area_of(self.focus)?);
            Some(Action::open(Scrollback::new(pane.id, self.mirror.screens.get(&pane.id)?, inside, entered)))
        });
        self.perform(vec![view.unwrap_or_else(|| Action::Complain("Go to a pane first.".into()))])
    }

    pub(super) fn run(&mut self, command: Command, argument: &str) -> Result<()> {
        self.damage.everything = true;
        let step = self.step_for(command, argument).unwrap_or_else(|complaint| Action::Complain(complaint).into());
        match step {
            Step::Actions(actions) => self.perform(actions),
            Step::Sense(signal) => self.sense(command, signal),
            Step::Change(change) => change(self),
            Step::Set(set) => {
                set(self);
                Ok(())
            }
        }
    }

    fn step_for(&self, command: Command, argument: &str) -> Result<Step, String> {
        let scene = scene!(self);
        let tell = |request: PaneRequest| Action::Tell(request.into());
        let answer = |decision| match self.overlays.iter().all(|(_, overlay)| overlay.pane().is_some()) {
            true => self.chat.cards.answer_next(decision, &self.mirror),
            false => Err("Close this first, so that you can see what is asked.".into()),
        };
        Ok(match command {
            Command::NewPane if argument.is_empty() => Action::open(Launcher::new(scene)),
            Command::NewPane => Action::Launch(
                PaneRequest::New(Launch { command: parse_command(argument)?, ..Launch::default() }).into(),
            ),
            Command::Go => Action::Focus(Tile::Pane(self.pane_for(argument)?.id)),
            Command::Next => Action::Focus(self.neighbour(1)),
            Command::Previous => Action::Focus(self.neighbour(-1)),
            Command::Chat => Action::Focus(Tile::Chat),
            Command::Agents => Action::Focus(Tile::Roster),
            Command::Jump => Action::Focus(self.longest_waiting().ok_or("Nobody else is waiting for you.")?),
            Command::Zoom => return Ok(Step::Set(|app| app.zoomed ^= true)),
            Command::Layout if argument.is_empty() => {
                Action::open(Picker::one_of("layouts", command, self.shape.layout))
            }
            Command::Layout => Action::Arrange(
                clap::ValueEnum::from_str(argument, true)
                    .map_err(|_| "The layouts are split, rows, columns, grid and tabs.")?,
            ),
            Command::Side => return Ok(Step::Set(|app| app.shape.hides_side ^= true)),
            Command::Narrower => return Ok(Step::Set(|app| app.resize(Direction::Horizontal, -4))),
            Command::Wider => return Ok(Step::Set(|app| app.resize(Direction::Horizontal, 4))),
            Command::Shorter => return Ok(Step::Set(|app| app.resize(Direction::Vertical, -2))),
            Command::Taller => return Ok(Step::Set(|app| app.resize(Direction::Vertical, 2))),
            Command::Review => {
                let is_of_chat = argument.is_empty() && !matches!(self.focus, Tile::Pane(_));
                let pane = (!is_of_chat).then(|| self.pane_for(argument)).transpose()?;
                return Ok(Step::Actions(ReviewView::open(pane, scene, Highlighter::new(self.waker.clone()))));
            }
            Command::Theme if argument.is_empty() => Action::open(Picker::themes(scene)),
            Command::Theme => {
                let setting = Setting::named("theme").ok_or("There is no such setting.")?;
                let checked = || Theme::load(Some(&self.config.home), argument, None);
                let value = (argument != AUTO_THEME)
                    .then(|| checked().and_then(|_| setting.parse(argument, &self.config.home)));
                Action::Set(setting, value.transpose().map_err(|error| format!("{error:#}"))?)
            }
            Command::Group => return Ok(Step::Set(|app| app.roster.is_grouped ^= true)),
            Command::Scrollback => return Ok(Step::Change(|app| app.open_scrollback(Entered::ByKey))),
            Command::EditHistory => {
                let pane = self.pane_for("")?.id;
                Action::Fetch(Request::History { pane, request: HistoryRequest::Edit }, Awaited::Editor(pane))
            }
            Command::Rename if argument.is_empty() => Action::open(Question::new(command, &self.pane_for("")?.name)),
            Command::Rename => {
                tell(PaneRequest::Rename { pane: self.pane_for("")?.id.to_string(), name: argument.into() })
            }
            Command::MoveUp | Command::MoveDown => {
                let id = self.pane_for("")?.id;
                let number = self.mirror.number(id);
                tell(PaneRequest::Move {
                    pane: id.to_string(),
                    to: if command == Command::MoveUp { number.saturating_sub(2) } else { number },
                })
            }
            Command::Restart => self.end_pane(argument, "restart the pane", |pane| PaneRequest::Restart { pane })?,
            Command::ClosePane => self.end_pane(argument, "close the pane", |pane| PaneRequest::Kill { pane })?,
            Command::Adopt if argument.is_empty() => {
                Action::Fetch(RecoveryRequest::Conversations { profile: None }.into(), Awaited::Conversations)
            }
            Command::Adopt => Action::Launch(RecoveryRequest::Adopt { id: argument.into(), profile: None }.into()),
            Command::Restore => Action::Fetch(RecoveryRequest::Lost.into(), Awaited::LostPanes),
            Command::Advice => Action::open(Board::advice()),
            Command::Dispatch => return Ok(delegating::dispatch(scene, argument)),
            Command::Cancel => return Ok(delegating::cancel(argument)),
            Command::Checks => return delegating::checks(scene, argument),
            Command::Trust => return delegating::trust(scene, argument),
            Command::Race => return Ok(delegating::race(scene, argument)),
            Command::Comparison => return Ok(delegating::comparison(argument)),
            Command::Promise => return Ok(delegating::promise(scene, argument)),
            Command::Commitments => return delegating::commitments(argument),
            Command::Correct => return Ok(delegating::correct(scene, argument)),
            Command::Note => return delegating::note(scene, argument),
            Command::Notes => return delegating::notes(scene, argument),
            Command::Inbox => Action::open(InboxView::new(self.mirror.next_decision())),
            Command::Approve => answer(Decision::Allow)?,
            Command::Always => answer(Decision::Always)?,
            Command::Deny => answer(Decision::Deny)?,
            Command::Answer => self.chat.cards.write_answer(argument, &self.mirror)?,
            Command::Rules if argument.is_empty() => Action::Fetch(InboxRequest::Rules.into(), Awaited::Rules),
            Command::Rules => {
                let id = argument.parse().map_err(|_| "A rule's id is a number; /rules lists them.")?;
                let question = format!("Remove rule {id}? Its command will be asked about again.");
                Action::open(Confirm::new("remove the rule", question, InboxRequest::RemoveRule { id }))
            }
            Command::Decisions => Action::Fetch(InboxRequest::Log { limit: 200 }.into(), Awaited::Decisions),
            Command::Interrupt => Action::Tell(ChatRequest::Interrupt.into()),
            Command::Undo => Action::Tell(ChatRequest::Undo.into()),
            Command::Later => work::say(command, argument, Manner::Later),
            Command::Plan => work::say(command, argument, Manner::Plan),
            Command::Audit => Action::Say(argument.into(), Manner::Audit),
            Command::Background if argument.is_empty() => Action::Tell(JobRequest::SendToBackground.into()),
            Command::Background => {
                Action::Fetch(JobRequest::Start { command: argument.into() }.into(), Awaited::JobStarted)
            }
            Command::Jobs => return work::jobs(scene, None),
            Command::SubAgents => return work::jobs(scene, Some(Kind::SubAgent)),
            Command::Prune => Action::Fetch(ChatRequest::Prune.into(), Awaited::Errand),
            Command::Compact => Action::Fetch(ChatRequest::Compact { focus: argument.into() }.into(), Awaited::Errand),
            Command::Status => Action::Fetch(UsageRequest::Conversation.into(), Awaited::Status),
            Command::Usage => return work::usage(argument),
            Command::Autonomy => match argument {
                "" => Action::Fetch(AutonomyRequest::Agenda.into(), Awaited::Agenda),
                "pause" => Action::Fetch(AutonomyRequest::Pause.into(), Awaited::Switched),
                "resume" => Action::Fetch(AutonomyRequest::Resume.into(), Awaited::Switched),
                _ => return Err("After /autonomy, write pause, resume or nothing.".into()),
            },
            Command::Profile => return work::profile(scene, argument),
            Command::Memory => Action::Fetch(MindRequest::Memory.into(), Awaited::Memory),
            Command::Remember | Command::Forget if argument.is_empty() => Action::open(Question::new(command, "")),
            Command::Remember => work::remember(argument),
            Command::Forget => {
                let request = MindRequest::Matching { fragment: argument.into() };
                Action::Fetch(request.into(), Awaited::Matching(argument.into()))
            }
            Command::Dream => return Ok(work::muse(MindRequest::Dream, "She is tidying her memory…")),
            Command::Reflect => return Ok(work::muse(MindRequest::Reflect, "She is reflecting…")),
            Command::Skills => return Ok(work::skills(argument)),
            Command::Servers => {
                let request = match argument.split_whitespace().collect::<Vec<_>>()[..] {
                    [] => McpRequest::List,
                    ["reload"] => McpRequest::Reload { name: None },
                    ["reload", name] => McpRequest::Reload { name: Some(name.into()) },
                    _ => return Err("After /mcp, write reload or nothing. `lisa mcp` adds and changes servers.".into()),
                };
                Action::Fetch(request.into(), Awaited::Servers)
            }
            Command::NewChat => Action::Fetch(ChatRequest::Open { conversation: None }.into(), Awaited::Opened),
            Command::NewTab => return Ok(chatting::tab(TabRequest::New { dir: argument.into() })),
            Command::NextTab => return chatting::neighbouring_tab(scene, 1),
            Command::PreviousTab => return chatting::neighbouring_tab(scene, -1),
            Command::CloseTab => return Ok(chatting::tab(TabRequest::Close)),
            Command::Send => chatting::send(scene, argument)?,
            Command::Copy => chatting::copy(scene, argument)?,
            Command::History => Action::open(Picker::history(&self.chat.composer.history)),
            Command::Unfold => return Ok(Step::Set(|app| app.chat.transcript.toggle_all())),
            Command::Pin => return Ok(Step::Set(|app| app.chat.transcript.pins_prompt ^= true)),
            Command::Compose => Action::Launch(ChatRequest::EditDraft(self.chat.composer.message()).into()),
            Command::Attach if argument.is_empty() => return Ok(Step::Sense(Signal::Clipboard)),
            Command::Screenshot => return Ok(Step::Sense(Signal::Screen)),
            Command::Selection => return Ok(Step::Sense(Signal::Selection)),
            Command::Voice => return Ok(Step::Sense(Signal::Voice)),
            Command::Speak => return Ok(Step::Set(App::toggle_speech)),
            Command::Attach => Action::Mention(argument.into()),
            Command::Sessions if argument.is_empty() => Action::Fetch(ChatRequest::List.into(), Awaited::Sessions),
            Command::Sessions => {
                let request = SearchRequest::Resume { given: argument.into() };
                Action::Fetch(request.into(), Awaited::Resumed(argument.into()))
            }
            Command::Search => return Ok(Step::Actions(SearchView::open(argument))),
            Command::Soul if self.mirror.soul.is_some() => Action::Fetch(MindRequest::Soul.into(), Awaited::Soul),
            Command::Soul if self.mirror.readiness.model.is_some() => Action::open(Birth::new()),
            Command::Soul | Command::Setup => {
                return Ok(Step::Change(|app| {
                    // The files may have been edited since the cockpit opened.
                    app.ask(SetupRequest::Check, Awaited::Readiness)?;
                    app.perform(vec![Action::open(Setup::new())])
                }));
            }
            Command::Model if argument.is_empty() => {
                Action::open(Question::new(command, self.mirror.readiness.model.as_deref().unwrap_or_default()))
            }
            Command::Model => {
                Action::Introduce(Caller { model: Some(argument.into()), ..self.config.caller.clone() }.into())
            }
            Command::Models if argument.is_empty() => {
                return Ok(Step::Actions(vec![
                    Action::open(Picker::models()),
                    Action::Ask(SetupRequest::Models.into()),
                ]));
            }
            Command::Models => {
                let save = Action::Fetch(SetupRequest::UseModel(argument.into()).into(), Awaited::Readiness);
                return Ok(Step::Actions(vec![self.without_flag("model"), save]));
            }
            Command::Think if argument.is_empty() => Action::open(Picker::efforts(scene)),
            Command::Think => {
                let think: Effort = clap::ValueEnum::from_str(argument, true)
                    .map_err(|_| "The levels are off, low, medium and high.")?;
                return Ok(Step::Actions(vec![
                    Action::Introduce(Caller { think: Some(think), ..self.config.caller.clone() }.into()),
                    Action::Complain(format!(
                        "Thinking is {} in this cockpit, from her next turn on.",
                        argument.to_lowercase()
                    )),
                ]));
            }
            Command::Settings => {
                let request = SetupRequest::RequirePerson { to: "change settings".into() };
                Action::Fetch(request.into(), Awaited::Settings)
            }
            Command::Permission if argument.is_empty() => {
                Action::open(Picker::one_of("when she asks first", command, self.config.approval()))
            }
            Command::Permission => {
                let approval = clap::ValueEnum::from_str(argument, true)
                    .map_err(|_| "The modes are ask, ask-mutating, classify and auto.")?;
                Action::Introduce(Caller { approval: Some(approval), ..self.config.caller.clone() }.into())
            }
            Command::Palette => {
                return Ok(Step::Actions(vec![
                    Action::open(Picker::palette(scene, self.chat.composer.completion.commands())),
                    Action::Ask(ChatRequest::List.into()),
                ]));
            }
            Command::Help if argument.is_empty() => Action::open(help::all()),
            Command::Help => Action::open(help::one(Command::named(argument)?)),
            Command::Leave => return Ok(Step::Set(|app| app.leaving = Some(Leaving::Asked))),
            Command::Shutdown => Action::open(Confirm::shutdown(&self.mirror)),
        }
        .into())
    }

    /// Asks first if the program still runs.
    fn end_pane(
        &self,
        argument: &str,
        title: &'static str,
        request: fn(String) -> PaneRequest,
    ) -> Result<Action, String> {
        let pane = self.pane_for(argument)?;
        let if_yes = request(pane.id.to_string()).into();
        Ok(match pane.state {
            State::Done => Action::Tell(if_yes),
            _ => Action::open(Confirm::new(title, format!("{} is still running. End it?", pane.name), if_yes)),
        })
    }

    fn longest_waiting(&self) -> Option<Tile> {
        let panes = self
            .mirror
            .panes
            .iter()
            .filter(|pane| pane.needs_attention())
            .map(|pane| (pane.since, Tile::Pane(pane.id)));
        let all = panes.chain(self.mirror.her_request().map(|item| (item.since, Tile::Chat)));
        all.filter(|(_, tile)| *tile != self.focus).min_by_key(|(since, _)| *since).map(|(_, tile)| tile)
    }

    /// The pane that an argument names or, without one, the pane that had the focus last.
    fn pane_for(&self, argument: &str) -> Result<&PaneInfo, String> {
        match argument {
            "" => self
                .last_pane
                .and_then(|id| self.mirror.pane(id))
                .ok_or_else(|| "Go to a pane first, or give its name or number.".into()),
            given => self.mirror.find_pane(given).ok_or_else(|| format!("There is no pane {given}.")),
        }
    }

    fn neighbour(&self, step: isize) -> Tile {
        let tiles: Vec<_> =
            std::iter::once(Tile::Chat).chain(self.mirror.panes.iter().map(|pane| Tile::Pane(pane.id))).collect();
        let at = tiles.iter().position(|tile| *tile == self.focus).unwrap_or(0);
        tiles[(at as isize + step).rem_euclid(tiles.len() as isize) as usize]
    }
}
