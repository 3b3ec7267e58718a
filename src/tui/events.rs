//! What the worker says: replies and events.

use anyhow::Result;
use serde::de::IgnoredAny;

use super::action::Action;
use super::app::{App, Awaited, scene};
use super::layout::Tile;
use super::overlays::board::Board;
use super::overlays::inspector::Inspector;
use super::overlays::picker::Picker;
use super::overlays::restore::Restore;
use super::overlays::search::SearchView;
use super::overlays::servers::Servers;
use super::overlays::settings::SettingsView;
use super::overlays::{Reply, agenda, agent, inbox, mind, spending};
use super::{Leaving, desktop, work};
use crate::commands::Command;
use crate::protocol::{Change, Chat, Entry, Event, Incoming, LostPane, Manner, Note, PaneInfo, Promise, Row, Snapshot};

impl App {
    pub fn receive(&mut self, incoming: Incoming) -> Result<()> {
        match incoming {
            Incoming::Event { event, .. } => self.event(event),
            Incoming::Reply { id, result } => {
                let Some(awaited) = self.awaited.remove(&id) else { return Ok(()) };
                self.damage.everything = true;
                let actions = self.reply(awaited, Reply(result.map_err(Into::into)));
                let mut actions = actions.unwrap_or_else(|error| vec![Action::Complain(error)]);
                if !self.is_opening() {
                    // Their conversation was not opened.
                    actions.extend(self.typed_ahead.drain(..).map(|(text, _)| Action::Suggest(text)));
                }
                self.perform(actions)
            }
        }
    }

    fn opened(&mut self) -> Vec<Action> {
        let messages = self.typed_ahead.drain(..).map(|(text, manner)| Action::Say(text, manner));
        [Action::Focus(Tile::Chat)].into_iter().chain(messages).collect()
    }

    fn reply(&mut self, awaited: Awaited, reply: Reply) -> Result<Vec<Action>, String> {
        Ok(match awaited {
            Awaited::Overlay(serial) => {
                self.replies.insert(serial, reply);
                self.replies.retain(|asker, _| self.overlays.iter().any(|(open, _)| open == asker));
                Vec::new()
            }
            Awaited::Said(conversation, text, manner) => {
                return self.turn_ended(conversation, &text, manner, reply).map(|()| Vec::new());
            }
            Awaited::Errand => {
                let error = reply.parse::<IgnoredAny>().err().filter(|error| !self.chat_ends_in(error));
                Vec::from_iter(error.map(Action::Complain))
            }
            Awaited::Soul => vec![Action::open(Inspector::new(reply.parse()?))],
            Awaited::Memory => vec![Action::open(mind::memory(reply.parse()?))],
            Awaited::Matching(fragment) => vec![work::confirm_forgetting(fragment, reply.parse()?)?],
            Awaited::Skills => vec![Action::open(Picker::skills(reply.parse()?))],
            Awaited::Commands => {
                self.chat.composer.completion.learn(reply.parse().unwrap_or_default());
                Vec::new()
            }
            Awaited::Servers => Servers::open(reply.parse()?)?,
            Awaited::Skill => vec![Action::open(mind::skill(reply.parse()?))],
            Awaited::Status => vec![Action::open(spending::status(reply.parse()?))],
            Awaited::Agenda => vec![Action::open(agenda::view(reply.parse()?))],
            Awaited::Switched => reply.parse().map(|()| vec![Action::run(Command::Autonomy)])?,
            Awaited::Usage => vec![Action::open(spending::usage(reply.parse()?))],
            Awaited::JobStarted => {
                vec![Action::Complain(format!("Started job {}. /jobs shows it.", reply.parse::<u32>()?))]
            }
            Awaited::Launched => vec![Action::Focus(Tile::Pane(reply.parse::<PaneInfo>()?.id))],
            Awaited::Editor(source) => {
                let editor = reply.parse::<PaneInfo>()?.id;
                self.way_back = Some((editor, source));
                vec![Action::Focus(Tile::Pane(editor))]
            }
            Awaited::Sessions => vec![Action::open(Picker::sessions(reply.parse()?, scene!(self)))],
            Awaited::Resumed(topic) => match reply.parse()? {
                true => self.opened(),
                false => SearchView::open(&topic),
            },
            Awaited::Revealed(words) => {
                self.chat.transcript.seek(reply.parse()?, words);
                [Action::Focus(Tile::Chat)].into_iter().chain(self.load_sought()).collect()
            }
            Awaited::Conversations => vec![Action::open(Picker::conversations(reply.parse()?, scene!(self)))],
            Awaited::Rules => vec![Action::open(Picker::rules(reply.parse()?, scene!(self)))],
            Awaited::Decisions => vec![Action::open(inbox::log(reply.parse()?))],
            Awaited::Dispatched => match reply.parse::<Row>()? {
                Row { pane: Some(pane), .. } => vec![Action::Focus(Tile::Pane(pane))],
                row => vec![Action::Complain(format!("{} runs headless. The roster follows it.", row.name))],
            },
            Awaited::Line => vec![Action::Complain(reply.parse()?)],
            Awaited::Checked => {
                self.notice = None;
                let report = reply
                    .parse::<Option<_>>()?
                    .ok_or("There are no checks here. `lisa checks --set COMMAND` adds some.")?;
                vec![Action::open(agent::checks(report))]
            }
            Awaited::Promised => match reply.parse::<Promise>()? {
                Promise { note, .. } if note.is_empty() => vec![Action::run(Command::Commitments)],
                // The board would cover the question that the note is about.
                Promise { id, note, .. } => vec![Action::Complain(format!("Commitment {id} is made; {note}."))],
            },
            Awaited::Notes => vec![Action::open(Board::notes(reply.parse()?))],
            Awaited::Corrected => vec![Action::Complain(format!(
                "Later agents there are told too, by note {}.",
                reply.parse::<Note>()?.id
            ))],
            Awaited::Then(command) => reply.parse::<IgnoredAny>().map(|_| vec![Action::run(command)])?,
            Awaited::LostPanes => {
                let lost = Some(reply.parse::<Vec<LostPane>>()?).filter(|lost| !lost.is_empty());
                vec![Action::open(Restore::new(lost.ok_or("No panes were lost.")?))]
            }
            Awaited::Readiness => vec![Action::SetReadiness(reply.parse()?)],
            Awaited::Settings => {
                reply.parse::<()>()?;
                self.reload_config().map_err(|error| format!("{error:#}"))?;
                vec![Action::open(SettingsView::default())]
            }
            Awaited::History => {
                let (mut earlier, history) =
                    (reply.parse::<Vec<String>>().unwrap_or_default(), &mut self.chat.composer.history);
                earlier.retain(|message| !history.contains(message));
                history.splice(..0, earlier);
                Vec::new()
            }
            Awaited::Opened => reply.parse().map(|()| self.opened())?,
            Awaited::PaneText => {
                vec![Action::Complain(reply.parse::<String>()? + "\n/send PANE MESSAGE writes to it.")]
            }
            Awaited::Earlier => {
                let (page, chat) = (reply.parse::<Chat>()?, &mut self.mirror.chat);
                if page.id == chat.id && page.earlier + page.entries.len() == chat.earlier {
                    self.chat.transcript.prepended(page.entries.len());
                    chat.earlier = page.earlier;
                    chat.entries.splice(..0, page.entries);
                }
                Vec::from_iter(self.load_sought())
            }
        })
    }

    fn load_sought(&self) -> Option<Action> {
        self.chat.transcript.seeks_before(self.mirror.chat.earlier).then_some(Action::LoadEarlier)
    }

    fn chat_ends_in(&self, error: &str) -> bool {
        matches!(self.mirror.chat.entries.last(), Some(Entry::Error(shown) | Entry::Note(shown)) if shown == error)
    }

    /// A message that got no answer at all comes back as the draft, to be sent again.
    fn turn_ended(&mut self, conversation: String, text: &str, manner: Manner, reply: Reply) -> Result<(), String> {
        let Err(error) = reply.parse::<IgnoredAny>() else { return Ok(()) };
        if conversation != self.mirror.chat.id && self.mirror.tabs.iter().any(|tab| tab.id == conversation) {
            let draft = &mut self.drafts.entry(conversation).or_default().text;
            *draft = format!("{draft}\n{}", manner.as_typed(text)).trim_start().into();
            return Err(format!("In another conversation: {error}"));
        }
        let (had_turn, entries) = (self.chat_ends_in(&error), &self.mirror.chat.entries);
        let said_at = entries.iter().rposition(|entry| matches!(entry, Entry::Person(said) if said.ends_with(text)));
        let said_at = said_at.filter(|_| had_turn);
        let is_answer = |entry: &Entry| matches!(entry, Entry::Lisa(_) | Entry::Tool(_));
        let was_answered = said_at.is_some_and(|at| entries[at..].iter().any(is_answer));
        // One that the chat does not hold would be lost, so it joins a draft that is there.
        if !was_answered && (said_at.is_none() || self.chat.composer.is_empty()) {
            let draft = format!("{}\n{}", self.chat.composer.field.text(), manner.as_typed(text));
            self.chat.composer.set(draft.trim_start_matches('\n'));
            self.notice = Some("Your message is back in the composer: Enter sends it again.".into());
        }
        if had_turn { Ok(()) } else { Err(error) }
    }

    pub(super) fn event(&mut self, event: Event) -> Result<()> {
        self.overlays.iter_mut().for_each(|(_, overlay)| overlay.notice(&event));
        let mirror = &mut self.mirror;
        match event {
            Event::Screen { pane, frame } => {
                let screen = mirror.screens.entry(pane).or_default();
                self.damage.everything |= screen.rows.len() > usize::from(frame.size.rows);
                self.damage.rows.push((pane, screen.apply(frame)));
                return Ok(());
            }
            Event::Snapshot(snapshot) => {
                (mirror.has_unread_news, mirror.has_schedule) = (snapshot.has_unread_news, snapshot.has_schedule);
                let Snapshot {
                    soul,
                    chat,
                    panes,
                    inbox,
                    readiness,
                    directories,
                    jobs,
                    spent,
                    tabs,
                    roster,
                    commitments,
                    consent,
                    ..
                } = *snapshot;
                (mirror.roster, mirror.commitments, mirror.consent) = (roster, commitments, consent);
                (mirror.jobs, mirror.spent, mirror.tabs) = (jobs, spent, tabs);
                (mirror.inbox, mirror.readiness, mirror.directories) = (inbox, readiness, directories);
                [Event::Soul(soul), Event::ChatOpened(chat), Event::Panes(panes)]
                    .into_iter()
                    .try_for_each(|part| self.event(part))?;
            }
            Event::Alert(alert) => return desktop::alert(&alert, &self.config),
            Event::Copy(text) => return self.clipboard.copy(text, &self.config.caller),
            Event::ChatOpened(chat) => {
                let (left, composer) = (std::mem::replace(&mut mirror.chat, chat).id, &mut self.chat.composer);
                let is_open = |id: &String| mirror.tabs.iter().any(|tab| tab.id == *id);
                // A draft stays with its tab, and passes to a conversation that takes the tab over.
                if left != mirror.chat.id && (is_open(&left) || composer.is_empty()) {
                    self.drafts.insert(left, composer.draft());
                    composer.restore(self.drafts.remove(&mirror.chat.id).unwrap_or_default());
                }
                self.drafts.retain(|id, draft| is_open(id) && !draft.text.is_empty());
                self.chat.transcript.begin_anew();
            }
            Event::Tabs(tabs) => mirror.tabs = tabs,
            Event::Draft(text) => self.chat.composer.set(&text),
            Event::Chat { conversation, change } if conversation == mirror.chat.id => {
                let has_ended = change == Change::Busy(false);
                self.chat.transcript.forget_from(mirror.chat.apply(change));
                if has_ended {
                    self.read_aloud();
                }
            }
            Event::Soul(soul) => mirror.soul = soul,
            Event::Panes(panes) => {
                let was_at = self.last_pane.map_or(0, |pane| mirror.number(pane) - 1);
                mirror.screens.retain(|id, _| panes.iter().any(|pane| pane.id == *id));
                mirror.panes = panes;
                self.overlays.retain(|(_, overlay)| overlay.pane().is_none_or(|pane| mirror.pane(pane).is_some()));
                if let Some((editor, source)) = self.way_back.take_if(|(editor, _)| mirror.pane(*editor).is_none())
                    && self.focus == Tile::Pane(editor)
                {
                    (self.focus, self.last_pane) = (Tile::Pane(source), Some(source));
                }
                if self.last_pane.is_some_and(|pane| mirror.pane(pane).is_none()) {
                    self.last_pane = mirror.panes.get(was_at).or(mirror.panes.last()).map(|pane| pane.id);
                    // Not to the next pane: keys that were meant for one agent must not reach another.
                    if matches!(self.focus, Tile::Pane(_)) {
                        (self.focus, self.zoomed) = (Tile::Chat, false);
                    }
                }
                if let Some((pane, zoomed)) = self.lost_focus.take_if(|(pane, _)| mirror.pane(*pane).is_some()) {
                    self.zoomed = zoomed;
                    self.move_focus(Tile::Pane(pane))?;
                }
            }
            Event::Roster(roster) => mirror.roster = roster,
            Event::Commitments(all) => mirror.commitments = all,
            Event::Inbox(items) => mirror.inbox = items,
            Event::Jobs(jobs) => mirror.jobs = jobs,
            Event::Spent(spent) => mirror.spent = spent,
            Event::Trouble(trouble) => self.notice = Some(trouble),
            Event::Unread(is_unread) => mirror.has_unread_news = is_unread,
            Event::Scheduled(has_schedule) => mirror.has_schedule = has_schedule,
            Event::Consent(granted) => mirror.consent = granted,
            Event::Restarting(program) => self.successor = Some(program),
            Event::Stopped => self.leaving = Some(Leaving::WorkerStopped),
            // An overlay has taken note.
            Event::SeedRolled(_) | Event::Indexing(_) => {}
            Event::Chat { .. } | Event::Charged { .. } | Event::Watched(_) | Event::Logged(_) => return Ok(()),
        }
        self.damage.everything = true;
        Ok(())
    }
}
