//! What a project's checks came to.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Running,
    Passed,
    Failed,
    /// The tree has changed since they ran.
    Stale,
    /// A tool is missing, or the sandbox refused something. That is no fault of the agent's.
    CouldNotRun,
}

impl fmt::Display for CheckStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["checking", "passed", "failed", "stale", "could not run"][*self as usize])
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    pub status: CheckStatus,
    /// The id of the git tree that was checked, uncommitted changes included.
    pub tree: String,
    /// The one that failed, or could not run.
    pub command: Option<String>,
    /// One line of ours, with none of the output: `cargo test exited with 101`.
    pub reason: String,
    /// The end of what that command printed. It never goes into the roster.
    pub output: String,
    pub at: Timestamp,
    pub seconds: f64,
}
