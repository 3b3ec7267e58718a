//! The cockpit's own state.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::canvas::Targets;
use super::desktop::Clipboard;
use super::layout::{Arrangement, Tile};
use super::mirror::Mirror;
use super::overlays::{Overlay, Reply};
use super::sensing::Senses;
use super::tiles::chat::ChatTile;
use super::tiles::roster::Roster;
use super::wake::Waker;
use super::{Departure, Leaving};
use crate::base::clock::Clock;
use crate::client::Client;
use crate::commands::{Command, Keymap};
use crate::config::Config;
use crate::protocol::{
    AutonomyRequest, ChatRequest, Desk, Draft, Event, Manner, PaneId, PaneInfo, Request, Shape, Snapshot,
};

/// What a reply is for.
pub enum Awaited {
    /// The overlay with this serial number.
    Overlay(u64),
    /// The conversation, and the message.
    Said(String, String, Manner),
    /// A turn that carries no message. The chat shows how it ends.
    Errand,
    Status,
    Usage,
    Agenda,
    /// Her own time is paused, or goes on.
    Switched,
    JobStarted,
    Soul,
    Memory,
    /// What holds this text, to be forgotten.
    Matching(String),
    Skills,
    Commands,
    Servers,
    Skill,
    Launched,
    /// The editor for this pane's history.
    Editor(PaneId),
    Earlier,
    /// What the person has sent before.
    History,
    /// Another conversation is on view.
    Opened,
    PaneText,
    Sessions,
    /// Whether this id or topic has opened a conversation.
    Resumed(String),
    /// The entry that has these words.
    Revealed(Vec<String>),
    Readiness,
    /// The worker's word that this cockpit is a person's, and so may change settings.
    Settings,
    Conversations,
    LostPanes,
    Rules,
    Decisions,
    Dispatched,
    /// Something to tell the person.
    Line,
    Checked,
    Promised,
    Notes,
    Corrected,
    /// Nothing but success, after which this runs.
    Then(Command),
}

/// What must be drawn again.
#[derive(Default)]
pub(super) struct Damage {
    pub everything: bool,
    /// Panes that sent a frame, with the rows that changed.
    pub rows: Vec<(PaneId, Vec<u16>)>,
}

pub(super) struct App {
    pub client: Client,
    pub config: Config,
    pub keys: Keymap,
    pub waker: Waker,
    clock: Clock,
    pub mirror: Mirror,
    pub awaited: HashMap<u64, Awaited>,
    /// Messages for a conversation that is still being opened.
    pub typed_ahead: Vec<(String, Manner)>,

    pub focus: Tile,
    pub last_pane: Option<PaneId>,
    pub zoomed: bool,
    pub shape: Shape,
    /// The strip, and the cell in it, whose border is being dragged.
    pub held_border: Option<(usize, usize)>,
    /// The focus and the zoom of a lost worker, for when that pane is brought back.
    pub lost_focus: Option<(PaneId, bool)>,
    /// An editor's pane, and the pane to go back to when it closes.
    pub way_back: Option<(PaneId, PaneId)>,
    pub is_prefixed: bool,
    /// The last key resized a tile.
    pub resizing: bool,
    /// The tile in which a mouse button went down. It gets the drag and the release.
    pub dragging: Option<Tile>,
    /// The terminal's window is in the background.
    pub is_away: bool,
    pub chat: ChatTile,
    /// Those of the conversations that are open and not on view.
    pub drafts: BTreeMap<String, Draft>,
    pub senses: Senses,
    pub roster: Roster,
    pub overlays: Vec<(u64, Box<dyn Overlay>)>,
    pub opened_overlays: u64,
    /// By serial number. An overlay gets its reply once it is on top, since its actions are meant for the top.
    pub replies: HashMap<u64, Reply>,
    pub clipboard: Clipboard,
    pub notice: Option<String>,

    /// Of the screen that is shown.
    pub arrangement: Arrangement,
    pub targets: Targets,
    pub damage: Damage,
    /// As it was last sent to the worker.
    desk: Desk,
    pub leaving: Option<Leaving>,
    pub successor: Option<String>,
    /// When the worker was last told that the person is here.
    said_here: Option<jiff::Timestamp>,
}

/// A [`Scene`] that borrows only the fields it needs, so that a tile or an overlay can be borrowed beside it.
macro_rules! scene {
    ($app:expr) => {
        &$crate::tui::action::Scene {
            mirror: &$app.mirror,
            config: &$app.config,
            keys: &$app.keys,
            arrangement: &$app.arrangement,
            focus: $app.focus,
            now: $app.now(),
        }
    };
}
pub(super) use scene;

impl App {
    pub fn new(client: Client, config: Config, waker: Waker, snapshot: Snapshot) -> Result<Self> {
        let (desk, keys) = (snapshot.desk.clone(), Keymap::of(&config.settings));
        let mut app = Self {
            client,
            clock: config.caller.clock(),
            notice: Some([&config.warnings[..], &keys.problems].concat().join("\n"))
                .filter(|warnings| !warnings.is_empty()),
            keys,
            config,
            mirror: Mirror::default(),
            awaited: HashMap::new(),
            typed_ahead: Vec::new(),
            focus: desk.focus.map_or(Tile::Chat, Tile::Pane),
            last_pane: desk.focus,
            zoomed: desk.zoomed,
            lost_focus: desk
                .focus
                .filter(|id| snapshot.panes.iter().all(|pane| pane.id != *id) && snapshot.has_lost_panes)
                .map(|id| (id, desk.zoomed)),
            way_back: None,
            is_prefixed: false,
            resizing: false,
            dragging: None,
            is_away: false,
            chat: ChatTile::new(&waker),
            drafts: desk.drafts.clone(),
            senses: Senses::new(&waker),
            clipboard: Clipboard::new(&waker),
            waker,
            shape: desk.shape.clone(),
            held_border: None,
            roster: Roster::default(),
            overlays: Vec::new(),
            opened_overlays: 0,
            replies: HashMap::new(),
            arrangement: Arrangement::default(),
            targets: Targets::default(),
            damage: Damage::default(),
            desk,
            leaving: None,
            successor: None,
            said_here: None,
        };
        app.chat.composer.restore(app.desk.draft.clone());
        app.chat.transcript.pins_prompt = app.desk.pins_prompt;
        app.ask(ChatRequest::History, Awaited::History)?;
        app.ask(ChatRequest::Commands, Awaited::Commands)?;
        app.roster.is_grouped = app.desk.grouped;
        app.event(Event::Snapshot(Box::new(snapshot)))?;
        Ok(app)
    }

    pub fn is_opening(&self) -> bool {
        self.awaited.values().any(|awaited| matches!(awaited, Awaited::Opened | Awaited::Resumed(_)))
    }

    pub fn now(&self) -> jiff::Timestamp {
        self.clock.now()
    }

    /// Not for every key, since typing must stay cheap.
    pub fn say_here(&mut self) -> Result<()> {
        let now = self.now();
        let is_fresh = self.said_here.is_some_and(|last| now.duration_since(last).as_secs() == 0);
        if is_fresh && !self.mirror.has_unread_news {
            return Ok(());
        }
        self.said_here = Some(now);
        self.client.tell(AutonomyRequest::Here)
    }

    /// Reads the files anew, as the worker does for every request.
    pub fn reload_config(&mut self) -> Result<()> {
        self.config = Config::load(&self.config.home, &self.config.caller)?;
        self.keys = Keymap::of(&self.config.settings);
        Ok(())
    }

    /// The first-run screen comes once, and never between a person and their panes.
    pub fn welcome(&mut self, has_lost_panes: bool) -> Result<()> {
        if has_lost_panes {
            return self.run(Command::Restore, "");
        }
        let lacks_something = self.mirror.soul.is_none() || self.mirror.readiness.model.is_none();
        if lacks_something && self.mirror.panes.is_empty() && !self.desk.was_welcomed {
            let command = if self.mirror.readiness.model.is_none() { Command::Setup } else { Command::Soul };
            self.run(command, "")?;
        }
        Ok(())
    }

    /// Tells the worker the draft and the focus, so that they outlive this terminal.
    pub fn save_desk(&mut self) -> Result<()> {
        let desk = Desk {
            draft: self.chat.composer.draft(),
            drafts: self.drafts.clone(),
            pins_prompt: self.chat.transcript.pins_prompt,
            focus: self.focused_pane().map(|pane| pane.id),
            zoomed: self.zoomed,
            shape: self.shape.clone(),
            grouped: self.roster.is_grouped,
            was_welcomed: self.desk.was_welcomed || self.overlays.is_empty(),
        };
        if desk == self.desk {
            return Ok(());
        }
        self.desk = desk;
        self.client.tell(Request::Arrange(self.desk.clone()))
    }

    pub fn departure(&self, leaving: Leaving) -> Departure {
        Departure {
            leaving,
            panes: self.mirror.panes.len(),
            has_schedule: self.mirror.has_schedule,
            successor: self.successor.clone(),
            is_answering: self.mirror.chat.busy,
            may_reflect: self.mirror.chat.last_reply.is_some() && self.config.reflects().unwrap_or(false),
        }
    }

    pub fn focused_pane(&self) -> Option<&PaneInfo> {
        if let Tile::Pane(id) = self.focus { self.mirror.pane(id) } else { None }
    }
}
