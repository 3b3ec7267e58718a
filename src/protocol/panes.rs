//! Panes as clients see them. The roster holds structure, never content.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::input::{Input, Key};
use crate::config::Attachment;
use crate::git::Checkout;
use crate::pty::terminal::{Palette, Point, Size};
use crate::state::State;

/// Written `p1`, `p2` and so on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PaneId(pub u32);

impl fmt::Display for PaneId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "p{}", self.0)
    }
}

impl From<PaneId> for String {
    fn from(id: PaneId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for PaneId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.strip_prefix('p').and_then(|number| number.parse().ok()).map(Self).ok_or(text)
    }
}

/// Where a request has `pane: String`, that is a name or an id.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaneRequest {
    /// Answered with its [`PaneInfo`].
    New(Launch),
    List,
    /// Answered when the program has ended.
    Kill {
        pane: String,
    },
    /// Types a message and submits it. Answered when the turn has begun.
    Send {
        pane: String,
        message: PaneMessage,
        timeout_ms: Option<u64>,
    },
    /// The same whenever the pane is ready, also behind a dialog or a draft. Answered at once.
    Queue {
        pane: String,
        message: PaneMessage,
    },
    Keys {
        pane: String,
        keys: Vec<Key>,
    },
    Rename {
        pane: String,
        name: String,
    },
    /// To this place in the order, from 0.
    Move {
        pane: String,
        to: usize,
    },
    /// Starts it again in its place; an agent goes on in its conversation. Answered with its [`PaneInfo`].
    Restart {
        pane: String,
    },
    /// From a hook of the agent in the client's own pane. Answered with what the hook should print, or null.
    Hook(serde_json::Value),
    Read {
        pane: String,
        scrollback: bool,
    },
    Wait {
        pane: String,
        until: Condition,
        timeout_ms: Option<u64>,
    },
    /// What the person does in a pane.
    Input {
        pane: PaneId,
        input: Input,
    },
    /// The panes that this client shows. Only their screens are sent to it.
    View(Viewport),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PaneMessage {
    pub text: String,
    /// It is meant as a `/` or `!` command, so it is not disarmed, and no turn is expected.
    pub as_is: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryRequest {
    /// Answered with the number of the first row, and the rows.
    Rows {
        from: u64,
        count: u16,
    },
    /// Answered with the first and last cell of the nearest match, or null.
    Find {
        query: String,
        from: Point,
        backward: bool,
    },
    Text {
        first: Point,
        last: Point,
    },
    /// Opens it all in the person's editor, in a new pane. Answered with that pane's [`PaneInfo`].
    Edit,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    /// Empty for the person's shell. The first word may name a profile.
    pub command: Vec<String>,
    pub name: Option<String>,
    pub cwd: Option<PathBuf>,
    pub size: Option<Size>,
    /// Sent once the program is ready.
    pub task: Option<String>,
    /// The name of a worktree of that directory to run in; empty for a new one of any name.
    pub worktree: Option<String>,
    /// Without one, its profile decides.
    pub mcp: Option<Attachment>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    State(State),
    Text(String),
    /// Its turn is over, it needs the person, or it has exited.
    AtRest,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Viewport {
    pub tiles: Vec<(PaneId, Size)>,
    pub shows_chat: bool,
    /// The terminal's window is in the background.
    pub is_away: bool,
    /// The terminal's own colours, for programs that ask.
    pub palette: Option<Palette>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PaneInfo {
    pub id: PaneId,
    pub name: String,
    pub pid: u32,
    /// `claude`, `codex`, or else the program's name.
    pub agent: String,
    /// Its program says when its turns begin and end.
    pub takes_turns: bool,
    pub cwd: PathBuf,
    pub state: State,
    /// Why that state was chosen.
    pub reason: String,
    /// Its turn ended, or it rang, while nobody was looking.
    pub unseen: bool,
    /// How many messages wait for its prompt.
    pub queued: usize,
    pub checkout: Option<Checkout>,
    /// The agent's own id of its conversation.
    pub conversation: Option<String>,
    /// When it entered that state.
    pub since: Timestamp,
    pub started_at: Timestamp,
    pub exit_code: Option<i32>,
}

impl PaneInfo {
    /// By its name or its id.
    pub fn is_called(&self, given: &str) -> bool {
        self.name == given || self.id.to_string() == given
    }

    pub fn is_agent(&self) -> bool {
        ["claude", "codex", super::MANAGED].contains(&self.agent.as_str())
    }

    pub fn needs_attention(&self) -> bool {
        self.state == State::Blocked || self.unseen
    }

    /// The roster's order: the most urgent first, and of those, the one that has waited longest.
    pub fn urgency(&self) -> impl Ord + use<> {
        // A finished turn that has been seen is no more urgent than an idle agent.
        let state = if self.state == State::Waiting && !self.unseen { State::Idle } else { self.state };
        (!self.needs_attention(), state, self.since, self.id)
    }
}
