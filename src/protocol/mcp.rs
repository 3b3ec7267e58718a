//! MCP servers as clients see them.

use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// All are for the client's directory, and answered with an [`McpListing`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpRequest {
    /// Starts nothing.
    List,
    /// The same, once one of those that are starting has started or failed.
    Follow,
    /// Ends the servers that are no longer configured, and starts this one, or all, anew. It does not wait for them.
    Reload { name: Option<String> },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct McpListing {
    pub servers: Vec<McpServer>,
    /// Why a file or an entry was left out.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    pub scope: McpScope,
    pub file: PathBuf,
    /// Or its address, as it is written.
    pub command: String,
    pub state: McpState,
    /// Of a failure.
    pub reason: Option<String>,
    /// By its own names, as it last listed them.
    pub tools: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpScope {
    Home,
    Project,
    Plugin,
    /// The person's, for one project.
    Local,
}

impl Display for McpScope {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["home", "project", "plugin", "local"][*self as usize])
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpState {
    NotStarted,
    Starting,
    Ready,
    Failed,
    NeedsLogin,
    Disabled,
    NotTrusted,
}

impl Display for McpState {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let words = ["not started", "starting", "ready", "failed", "needs login", "disabled", "project not trusted"];
        out.write_str(words[*self as usize])
    }
}

/// A server's prompt, as a slash command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpPrompt {
    /// `mcp__server__prompt`.
    pub name: String,
    pub description: String,
    /// `CITY [STATE]`.
    pub hint: String,
}
