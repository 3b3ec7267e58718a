//! The servers of a directory as the files have them, before any is started. It all blocks.

use std::path::PathBuf;

use anyhow::Result;

use super::catalog::{Cache, Cached, Catalog};
use super::servers::{Configured, Server, configured};
use crate::config::Config;
use crate::git::project_root;
use crate::protocol::{McpListing, McpServer, McpState};
use crate::trust;

pub struct Survey {
    pub project: PathBuf,
    pub configured: Configured,
}

impl Survey {
    pub fn of(config: &Config) -> Result<Self> {
        let dir = &config.caller.cwd;
        Ok(Self::with_trust(config, trust::holds(config, dir)?))
    }

    pub fn with_trust(config: &Config, is_trusted: bool) -> Self {
        let mut configured = configured(config, is_trusted);
        configured.servers.iter_mut().for_each(|server| server.is_enabled &= !config.caller.skips_mcp);
        Self { project: project_root(&config.caller.cwd), configured }
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Server> {
        self.configured.servers.iter().filter(|server| server.is_enabled)
    }

    /// The error says why it cannot be used.
    pub fn server(&self, name: &str) -> Result<&Server> {
        let Configured { servers, withheld, broken, unread } = &self.configured;
        if let Some(server) = servers.iter().find(|server| server.name == name) {
            anyhow::ensure!(
                server.is_enabled,
                "the MCP server {name} is turned off, by --no-mcp or until `lisa mcp enable {name}`"
            );
            return Ok(server);
        }
        if let Some((_, why)) = broken.iter().find(|(declared, _)| declared.name == name) {
            anyhow::bail!("the MCP server {name} cannot be used: {why}");
        }
        anyhow::ensure!(
            withheld.iter().all(|declared| declared.name != name),
            "the MCP server {name} is of a project that is not trusted; `lisa trust` allows it, or --trust for one run"
        );
        let names = Vec::from_iter(servers.iter().map(|server| server.name.as_str())).join(", ");
        let others = if names.is_empty() { "`lisa mcp add` adds one".into() } else { format!("there are {names}") };
        let problems: String = unread.iter().map(|problem| format!("\n{problem}")).collect();
        anyhow::bail!("there is no MCP server `{name}`; {others}{problems}")
    }

    /// With what the cache has, and as if none ran. Those that can be used come first, in their order.
    pub fn listing(&self, config: &Config) -> McpListing {
        let row = |name: &str, scope, file: &std::path::Path, command, state| McpServer {
            name: name.into(),
            scope,
            file: file.into(),
            command,
            state,
            reason: None,
            tools: Vec::new(),
        };
        let servers = self.configured.servers.iter().map(|server| {
            let state = if server.is_enabled { McpState::NotStarted } else { McpState::Disabled };
            let tools = cached(config, server).map(|catalog| catalog.tool_names()).unwrap_or_default();
            McpServer { tools, ..row(&server.name, server.scope, &server.file, server.shown.clone(), state) }
        });
        let withheld = self.configured.withheld.iter();
        let withheld = withheld.map(|it| row(&it.name, it.scope, it.entry.file(), it.shown(), McpState::NotTrusted));
        let broken = self.configured.broken.iter().map(|(it, why)| McpServer {
            reason: Some(why.clone()),
            ..row(&it.name, it.scope, it.entry.file(), it.shown(), McpState::Failed)
        });
        McpListing {
            servers: servers.chain(broken).chain(withheld).collect(),
            problems: self.configured.unread.clone(),
        }
    }
}

pub fn cached(config: &Config, server: &Server) -> Option<Catalog> {
    if let Cached::Listed(catalog) = Cache::of(&config.home, server).read() { Some(catalog) } else { None }
}
