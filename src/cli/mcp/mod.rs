//! `lisa mcp`.

mod add;
mod import;
mod login;
mod setup;
mod using;

use std::io::IsTerminal;

use anyhow::Result;

use super::{Context, output};
use crate::base::text;
use crate::client::Client;
use crate::config::Config;
use crate::grant::Origin;
use crate::mcp::catalog::Cache;
use crate::mcp::survey::Survey;
use crate::protocol::{McpListing, McpRequest, McpServer};

#[derive(clap::Subcommand)]
pub enum Command {
    /// The servers for this directory; starts none
    List,
    /// Connect to a server, and show its tools, prompts and resources
    Inspect { name: String },
    /// Call a server's tool
    Call {
        server: String,
        tool: String,
        /// A JSON object
        arguments: Option<String>,
    },
    /// Start a server anew, or all of them
    Reload { name: Option<String> },
    /// Be an MCP server for another agent: the roster, the notes, and a way to ask or tell you
    Serve {
        /// Also let it start any program in a pane, outside its own sandbox
        #[arg(long)]
        panes: bool,
    },
    #[command(flatten)]
    Setup(setup::SetupCommand),
}

pub fn run(context: &Context, command: Option<Command>, json: bool) -> Result<()> {
    match command.unwrap_or(Command::List) {
        Command::List => show(&listing(context, McpRequest::List)?, json),
        Command::Inspect { name } => using::inspect(context, &name, json),
        Command::Call { server, tool, arguments } => using::call(context, &server, &tool, arguments.as_deref(), json),
        Command::Serve { panes } => serve(context, panes),
        Command::Setup(command) => setup::run(context, command, json),
        Command::Reload { name } => {
            if let Some(name) = &name {
                Survey::of(&Config::load(&context.home, &context.caller)?)?.server(name)?;
            }
            show(&listing(context, McpRequest::Reload { name })?, json)
        }
    }
}

fn serve(context: &Context, with_panes: bool) -> Result<()> {
    if std::io::stdin().is_terminal() {
        output::note("lisa: this is for an agent to start, as `lisa pane new --mcp -- claude` has it. Ctrl+D ends it");
    }
    super::block_on(crate::mcp_server::serve(context.home.clone(), context.caller.clone(), with_panes))?
}

/// Without a worker no server runs, and to reload one is to forget what it had.
fn listing(context: &Context, request: McpRequest) -> Result<McpListing> {
    if let Some(mut worker) = Client::connect(&context.home, &context.caller, Origin::Person)? {
        return worker.call(request);
    }
    let config = context.config()?;
    let survey = Survey::of(&config)?;
    if let McpRequest::Reload { name } = request {
        let meant = survey.enabled().filter(|server| name.as_ref().is_none_or(|name| *name == server.name));
        meant.for_each(|server| Cache::of(&config.home, server).forget());
    }
    Ok(survey.listing(&config))
}

fn show(McpListing { servers, problems }: &McpListing, json: bool) -> Result<()> {
    problems.iter().for_each(|problem| output::note(format_args!("lisa: {problem}")));
    if json {
        return output::json(servers);
    }
    let row = |server: &McpServer| {
        let tools = if server.tools.is_empty() { String::new() } else { text::count(server.tools.len(), "tool") };
        [server.name.clone(), server.scope.to_string(), server.state.to_string(), tools, server.command.clone()]
    };
    let none = if problems.is_empty() {
        "No MCP server is configured. `lisa mcp add` adds one."
    } else {
        "None could be read."
    };
    output::table(servers.iter().map(row), none)?;
    let troubles = servers.iter().filter_map(|server| Some((&server.name, server.reason.as_ref()?)));
    troubles.for_each(|(name, why)| output::note(format_args!("{name}: {why}")));
    Ok(())
}
