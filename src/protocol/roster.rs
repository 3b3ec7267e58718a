//! Every agent, wherever it runs, and the work that is handed to them. The roster holds structure, never what
//! an agent read or wrote.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CheckStatus, PaneId};
use crate::config::Attachment;
use crate::git::{Changes, Checkout};
use crate::observe::{Activity, Limit, Tokens};
use crate::state::State;

/// In place of a program: her own loop, without her soul, as an agent in a pane.
pub const MANAGED: &str = "managed";

/// Where a request has `agent: String`, that is a row's name, its id or the start of that, or a pane's id.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RosterRequest {
    /// Looks at the files anew. Answered with the [`Roster`].
    Look,
    Dismiss {
        card: String,
    },
    /// Answered with the new agent's [`Row`].
    Dispatch(Order),
    /// Answered with the [`Dispatched`] when that headless run has ended.
    Await {
        id: String,
    },
    /// Interrupts a pane's turn, or ends a headless run. With `force`, the program is killed. Answered with a line.
    Cancel {
        agent: String,
        force: bool,
    },
    /// Answered with the report of the checks in that directory, or null if it has none.
    Check {
        dir: PathBuf,
        again: bool,
    },
    /// Asks the person, in the inbox, whether to trust that directory's repository.
    AskTrust {
        dir: PathBuf,
    },
    /// Answered with what the agents have done since then, in lines.
    Recap {
        since: Timestamp,
    },
    /// A file that the worker follows has been changed.
    Reread,
    /// Lists this client as a workflow until it hangs up, or says what that is doing now.
    Present(Workflow),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    pub cwd: PathBuf,
    pub doing: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// The most urgent first.
    pub rows: Vec<Row>,
    pub cards: Vec<Card>,
    /// What cannot be observed, and why.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seat {
    Pane,
    Headless,
    Elsewhere,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// `claude`, `codex`, `github-pr`, or else the program's name.
    pub agent: String,
    /// The vendor's own, once it has one. Until then, the pane's or the dispatch's.
    pub id: String,
    pub name: String,
    pub seat: Seat,
    pub pane: Option<PaneId>,
    pub dispatch: Option<String>,
    /// How a headless run stands.
    pub run: Option<RunStatus>,
    pub pid: Option<u32>,
    /// False for a shell, an editor, a pull request and the like.
    pub is_agent: bool,
    pub project: String,
    pub cwd: Option<PathBuf>,
    pub state: State,
    pub reason: String,
    pub since: Timestamp,
    /// Its turn ended while nobody was looking.
    pub unseen: bool,
    pub queued: usize,
    pub exit_code: Option<i32>,
    pub checkout: Option<Checkout>,
    pub checks: Option<CheckStatus>,
    pub checks_reason: Option<String>,
    pub limit: Option<Limit>,
    #[serde(flatten)]
    pub activity: Option<Activity>,
}

impl Row {
    /// What stays the same for as long as it is listed.
    pub fn key(&self) -> String {
        self.pane.map(String::from).or(self.dispatch.clone()).unwrap_or_else(|| self.id.clone())
    }

    /// Whether it is in a turn, or about to begin one.
    pub fn is_busy(&self) -> bool {
        self.is_agent
            && self.limit.is_none()
            && (matches!(self.state, State::Working | State::Blocked) || self.queued > 0)
    }

    pub fn has_finished(&self) -> bool {
        self.queued == 0 && self.limit.is_none() && matches!(self.state, State::Waiting | State::Done)
    }

    /// For a headless run whose end "error" and an exit code would misdescribe.
    pub fn cut_short(&self) -> Option<&'static str> {
        match self.run? {
            RunStatus::Cancelled => Some("cancelled"),
            RunStatus::Refused => Some("refused"),
            _ => None,
        }
    }

    /// The most urgent first, and of those, the one that has waited longest.
    pub fn urgency(&self) -> impl Ord + use<> {
        // A finished turn that has been seen is no more urgent than an idle agent.
        let state = match self.state {
            _ if self.run == Some(RunStatus::Cancelled) => State::Done,
            State::Waiting if self.checks == Some(CheckStatus::Failed) => State::Error,
            State::Waiting if !self.unseen => State::Idle,
            state => state,
        };
        (self.state != State::Blocked && !self.unseen, self.pane.is_none(), state, self.since, self.pane)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Urgency {
    Urgent,
    Notice,
    Info,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub id: String,
    pub category: String,
    pub urgency: Urgency,
    pub title: String,
    pub detail: String,
    /// What it puts in the chat's composer. Nothing runs until the person sends that.
    pub action: String,
    /// A dismissed card comes back when this is another.
    pub condition: String,
}

/// A task for a new agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    /// A coding CLI, a launch profile, or [`MANAGED`]. Without one, the coding plan's.
    pub agent: Option<String>,
    pub task: String,
    pub cwd: Option<PathBuf>,
    pub name: Option<String>,
    pub headless: bool,
    /// Headless, it may edit files without the permission that nobody could give.
    pub edits: bool,
    /// The name of a worktree to work in; empty for a new one of any name.
    pub worktree: Option<String>,
    /// Also where another agent is working.
    pub force: bool,
    /// Inherited API keys are dropped, so that the subscription pays.
    pub on_plan: bool,
    /// Without one, its profile decides.
    pub mcp: Option<Attachment>,
    /// Whoever orders this headless run checks its work, so the worker does not.
    pub unchecked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    Succeeded,
    /// It was refused a permission, whatever its exit code says.
    Refused,
    Failed,
    Cancelled,
    /// Its end was not seen.
    Lost,
}

impl std::fmt::Display for RunStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(["running", "succeeded", "was refused permission", "failed", "was cancelled", "was lost"][*self as usize])
    }
}

/// How a headless run went.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunEnd {
    pub status: RunStatus,
    pub exit_code: Option<i32>,
    pub ended_at: Timestamp,
    pub conversation: Option<String>,
    pub tokens: Option<Tokens>,
}

/// A headless run, as it is reported to whoever asks about it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dispatched {
    pub id: String,
    pub agent: String,
    pub cwd: PathBuf,
    pub task: String,
    pub status: RunStatus,
    pub started_at: Timestamp,
    pub exit_code: Option<i32>,
    pub tokens: Option<Tokens>,
    pub log: Option<PathBuf>,
    /// Its last message, or else the end of its output.
    pub reply: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompareRequest {
    /// Without `agents`, claude and codex. Answered with its [`Standings`].
    Start { task: String, agents: Vec<String>, cwd: PathBuf },
    /// Answered with the [`Standings`] of this one, or of the latest; with `later`, after a moment.
    Look { id: Option<String>, later: bool },
    /// Merges this agent's work, and clears the comparison away. Answered with lines for the person.
    Take { id: Option<String>, agent: String },
    /// Removes its worktrees, and keeps their work on branches. Answered the same way.
    Clear { id: Option<String> },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Standings {
    pub id: String,
    pub task: String,
    pub repository: PathBuf,
    pub entries: Vec<Rival>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rival {
    pub agent: String,
    pub worktree: PathBuf,
    pub branch: String,
    pub status: RunStatus,
    /// Why it did not start, or its changes cannot be shown.
    pub problem: Option<String>,
    pub seconds: Option<u64>,
    pub tokens: Option<Tokens>,
    pub checks: Option<CheckStatus>,
    pub changes: Option<Changes>,
}

impl Rival {
    /// What it is judged by, each with its label.
    pub fn facts(&self) -> [(&'static str, String); 5] {
        let or_dash = |fact: Option<String>| fact.unwrap_or("–".into());
        let diff = |changes: &Changes| {
            let sum = |count: fn(&crate::git::FileChange) -> usize| changes.files.iter().map(count).sum::<usize>();
            let files = crate::base::text::count(changes.files.len() + changes.left_out, "file");
            format!("{files} +{} −{}", sum(|file| file.added), sum(|file| file.removed))
        };
        [
            ("run", self.status.to_string()),
            ("checks", or_dash(self.checks.map(|status| status.to_string()))),
            ("diff", or_dash(self.changes.as_ref().map(diff))),
            ("time", or_dash(self.seconds.map(|seconds| format!("{}:{:02}", seconds / 60, seconds % 60)))),
            ("tokens", or_dash(self.tokens.map(|tokens| crate::base::text::thousands(tokens.fresh())))),
        ]
    }
}

impl Standings {
    /// Whether no run and no check is going.
    pub fn is_settled(&self) -> bool {
        !self.entries.iter().any(|it| it.status == RunStatus::Running || it.checks == Some(CheckStatus::Running))
    }
}

impl std::fmt::Display for Dispatched {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let code = self.exit_code.filter(|code| *code != 0).map(|code| format!(" (exit code {code})"));
        let is = if self.status == RunStatus::Running { "is " } else { "" };
        write!(
            f,
            "{} in {} ({}) {is}{}{}",
            self.agent,
            self.cwd.display(),
            self.id,
            self.status,
            code.unwrap_or_default()
        )
    }
}

impl Row {
    /// All that is known of it, each with its label.
    pub fn facts(&self, now: Timestamp) -> Vec<(&'static str, String)> {
        use crate::base::{clock, text};
        let list = |names: &[String]| Some(names.join(", ")).filter(|names| !names.is_empty());
        let (activity, checkout) = (self.activity.as_ref(), self.checkout.as_ref());
        let resets = |limit: Limit| {
            limit.resets_at.map_or("reached".into(), |time| format!("resets {}", clock::moment(time, now)))
        };
        let facts = [
            ("id", Some(self.id.clone())),
            ("state", Some(format!("{} since {}: {}", self.state, clock::moment(self.since, now), self.reason))),
            ("in", self.cwd.as_ref().map(|cwd| cwd.display().to_string())),
            (
                "branch",
                checkout
                    .map(|git| format!("{} ±{}", git.branch, git.changed))
                    .or(activity.and_then(|it| it.branch.clone())),
            ),
            (
                "checks",
                self.checks.map(|status| {
                    self.checks_reason.as_ref().map_or(status.to_string(), |why| format!("{status}: {why}"))
                }),
            ),
            ("limit", self.limit.map(resets)),
            ("turns", activity.map(|it| it.turns.to_string())),
            ("tools", activity.and_then(|it| list(&it.tools))),
            ("files", activity.and_then(|it| list(&it.files))),
            ("command", activity.and_then(|it| it.command.clone())),
            ("error", activity.and_then(|it| it.error.clone())),
            ("tokens", activity.map(|it| it.tokens.fresh()).filter(|all| *all > 0).map(text::thousands)),
        ];
        facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))).collect()
    }
}
