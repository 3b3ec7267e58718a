//! `lisa compare`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Context, output};
use crate::base::text;
use crate::orchestrator::comparisons;
use crate::protocol::{CompareRequest, Standings};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start one: each agent runs headless, free to edit its own worktree; prints its id
    Start {
        #[arg(required = true)]
        task: Vec<String>,
        /// Two to four [default: claude,codex]
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        agents: Vec<String>,
        /// The repository [default: this one]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
    },
    /// Show one side by side [default: the latest]
    Show {
        id: Option<String>,
        /// First wait for its runs and their checks
        #[arg(long)]
        wait: bool,
    },
    /// List them
    List,
    /// Merge the winner's work, and clear the comparison away
    Take {
        #[arg(id = "winner", value_name = "AGENT")]
        agent: String,
        id: Option<String>,
    },
    /// Remove its worktrees; their work stays on branches
    Clean { id: Option<String> },
}

pub fn run(context: &Context, command: Option<Command>, json: bool) -> Result<()> {
    let report = |request| {
        let lines: Vec<String> = context.ask(request)?;
        if json { output::json(&lines) } else { lines.iter().try_for_each(output::line) }
    };
    match command.unwrap_or(Command::Show { id: None, wait: false }) {
        Command::Start { task, agents, cwd } => {
            let started: Standings =
                context.ask(CompareRequest::Start { task: task.join(" "), agents, cwd: cwd.unwrap_or_default() })?;
            if json { output::json(&started) } else { output::line(started.id) }
        }
        Command::Show { id, wait } => {
            let mut standings: Standings = context.ask(CompareRequest::Look { id, later: false })?;
            while wait && !standings.is_settled() {
                standings = context.ask(CompareRequest::Look { id: Some(standings.id), later: true })?;
            }
            if json { output::json(&standings) } else { show(context, &standings) }
        }
        Command::List => {
            let all = comparisons::list(&context.home)?;
            let agents =
                |it: &comparisons::Comparison| it.entries.iter().map(|entry| entry.agent.clone()).collect::<Vec<_>>();
            if json {
                let one = |it: &comparisons::Comparison| json!({"id": it.id, "task": it.task, "repository": it.repository, "agents": agents(it)});
                return output::json(&all.iter().map(one).collect::<Vec<_>>());
            }
            let rows = all.iter().map(|it| {
                [
                    it.id.clone(),
                    agents(it).join(","),
                    context.caller.short_path(&it.repository),
                    format!("{:.60}", it.task),
                ]
            });
            output::table(rows, "There are no comparisons.")
        }
        Command::Take { agent, id } => report(CompareRequest::Take { id, agent }),
        Command::Clean { id } => report(CompareRequest::Clear { id }),
    }
}

fn show(context: &Context, Standings { id, task, entries, .. }: &Standings) -> Result<()> {
    output::note(format_args!("Comparison {id}: {}", text::fit(&text::one_line(task), 100)));
    let headings = entries.first().map(|first| first.facts().map(|(label, _)| label.to_owned()));
    let row = |agent: &str, [run, checks, diff, time, tokens]: [String; 5], place: String| {
        [agent.into(), run, checks, diff, time, tokens, place]
    };
    let rows = entries.iter().map(|rival| {
        let place = rival.problem.clone().unwrap_or(context.caller.short_path(&rival.worktree));
        row(&rival.agent, rival.facts().map(|(_, fact)| fact), place)
    });
    output::table(headings.map(|headings| row("", headings, "worktree".into())).into_iter().chain(rows), "")
}
