use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Action, Context};
use crate::git::LineKind;
use crate::grant::Effect;
use crate::orchestrator::comparisons;
use crate::ports::{Detail, Proposal};
use crate::protocol::{CompareRequest, Standings};

/// Of each agent's difference.
const DIFF_LINES: usize = 300;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Step {
    #[default]
    Start,
    Status,
    Collect,
    Take,
    Cleanup,
    List,
}

/// Race one task in parallel worktrees. collect adds the diffs; take merges one agent's work. /compare shows it.
#[derive(Deserialize, JsonSchema)]
pub struct CompareAgents {
    #[serde(default)]
    action: Step,
    task: Option<String>,
    /// claude and codex by default. For take, the winner.
    #[serde(default)]
    agents: Vec<String>,
    cwd: Option<String>,
    /// The latest by default.
    id: Option<String>,
}

fn told(standings: &Standings, with_diffs: bool) -> String {
    let mut text = format!("Comparison {}:\n", standings.id);
    for rival in &standings.entries {
        let facts = rival.facts().map(|(label, fact)| format!("{label}: {fact}")).join("; ");
        text += &format!("{}: {facts}. {}\n", rival.agent, rival.problem.as_deref().unwrap_or_default());
        let files = rival.changes.iter().filter(|_| with_diffs).flat_map(|changes| &changes.files);
        let lines = files.flat_map(|file| {
            let sign = |kind| match kind {
                LineKind::Added => '+',
                LineKind::Removed => '-',
                LineKind::Same | LineKind::Remark => ' ',
            };
            let lines = file.lines.iter().map(move |line| format!("{}{}\n", sign(line.kind), line.text));
            [format!("=== {}\n", file.path)].into_iter().chain(lines)
        });
        text.extend(lines.take(DIFF_LINES));
    }
    text
}

impl Action for CompareAgents {
    const NAME: &str = "compare_agents";
    const IS_SPARE: bool = true;
    const EFFECT: Effect = Effect::Drives;

    fn effect(&self) -> Effect {
        if matches!(self.action, Step::Status | Step::Collect | Step::List) { Effect::Surveys } else { Self::EFFECT }
    }

    fn propose(self, context: &Context) -> Result<Proposal> {
        let agents = if self.agents.is_empty() { "claude and codex".into() } else { self.agents.join(" and ") };
        let place = context.config.caller.short_path(&context.resolve(self.cwd.as_deref().unwrap_or("."))?);
        let summary = match self.action {
            Step::Start => format!("Race {agents} in worktrees of {place}, headless and free to edit files"),
            Step::Take => format!("Merge the work of {agents}, and clear the comparison away"),
            Step::Cleanup => "Clear the comparison away, and keep its work on branches".into(),
            Step::Status | Step::Collect | Step::List => "Look at a comparison".into(),
        };
        Ok(Proposal { summary, detail: Detail::Text(self.task.unwrap_or_default()) })
    }

    async fn run(self, context: Context) -> Result<String> {
        let Self { action, task, mut agents, cwd, id } = self;
        let id = id.filter(|id| !id.is_empty());
        let request = match action {
            Step::List => {
                let all = comparisons::list(&context.config.home)?;
                let lines: String = all
                    .iter()
                    .map(|it| format!("{} in {}: {:.200}\n", it.id, it.repository.display(), it.task))
                    .collect();
                return Ok(if lines.is_empty() { "There are no comparisons.".into() } else { lines });
            }
            Step::Start => {
                let cwd = context.resolve(cwd.as_deref().unwrap_or("."))?;
                CompareRequest::Start { task: task.context("Give a task.")?, agents, cwd }
            }
            Step::Status | Step::Collect => CompareRequest::Look { id, later: false },
            Step::Take => CompareRequest::Take {
                id,
                agent: agents.pop().filter(|_| agents.is_empty()).context("Name one winner in agents.")?,
            },
            Step::Cleanup => CompareRequest::Clear { id },
        };
        Ok(match action {
            Step::Take | Step::Cleanup => {
                format!("Done. {}", context.ask_worker::<Vec<String>>(request).await?.join("\n"))
            }
            _ => told(&context.ask_worker(request).await?, action == Step::Collect),
        })
    }
}
