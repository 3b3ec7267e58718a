//! The MCP servers that the worker keeps: one for each definition and project, shared by all runs there.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde_json::json;

use super::clients::Asker;
use super::decisions::Question;
use super::runner::window_of;
use super::{Answer, Handle, Worker};
use crate::base::{blocking, text};
use crate::config::Config;
use crate::grant::Sandbox;
use crate::llm::Endpoint;
use crate::mcp::catalog::{Cache, Cached, Catalog, PromptInfo};
use crate::mcp::content::Part;
use crate::mcp::naming;
use crate::mcp::requests::Attendant;
use crate::mcp::servers::{Scope, Server, Transport};
use crate::mcp::slot::{Slot, State};
use crate::mcp::survey::{self, Survey};
use crate::message::{Block, Message, Role};
use crate::protocol::{Change, McpListing, McpPrompt, McpRequest, McpState};
use crate::tools::served::{self, Served};

/// A run ends the servers of other projects that have not been used for so long.
const UNUSED: Duration = Duration::from_secs(30 * 60);

/// By project and digest, with the time of its last run. One that is removed ends with the last run that has it.
#[derive(Default)]
pub struct Servers(BTreeMap<(PathBuf, String), (Rc<Slot>, Instant)>);

impl Servers {
    fn get(&self, survey: &Survey, server: &Server) -> Option<Rc<Slot>> {
        self.0.get(&(survey.project.clone(), server.digest.clone())).map(|(slot, _)| slot.clone())
    }

    fn drop_unwanted(&mut self, survey: &Survey, config: &Config) {
        self.0.retain(|(project, digest), (slot, used)| {
            let server = slot.server();
            match (*project == survey.project, server.scope) {
                // This run's flags say nothing about what others want.
                _ if config.caller.skips_mcp || (config.caller.skips_plugins && server.scope == Scope::Plugin) => true,
                (true, _) => survey.enabled().any(|wanted| wanted.digest == *digest),
                (false, Scope::Project) => used.elapsed() < UNUSED,
                // A project's server may stand in for the one with its name.
                (false, _) => used.elapsed() < UNUSED && survey.enabled().any(|wanted| wanted.name == server.name),
            }
        });
    }
}

/// The person, as a server meets them during one run.
struct Company {
    worker: Handle,
    cwd: PathBuf,
    conversation: Option<String>,
}

#[async_trait(?Send)]
impl Attendant for Company {
    fn note(&self, text: &str) {
        self.worker.with(|worker| worker.remark_once(self.conversation.as_deref(), [text.into()]));
    }

    fn progress(&self, text: &str) {
        if let Some(id) = &self.conversation {
            self.worker.with(|worker| worker.change_chat(id, Change::ToolProgress(text.into())));
        }
    }

    async fn ask(&self, server: &str, text: String, choices: Vec<String>) -> Option<String> {
        let (cwd, conversation) = (self.cwd.clone(), self.conversation.clone());
        // Unattended work would hold up all the rest while it waits for someone who is away.
        let is_seen = conversation.is_some() || self.worker.with(|worker| worker.clients.is_any_attached());
        let source = Some(format!("MCP server {server}"));
        if is_seen { self.worker.ask(Question { source, cwd, conversation, text, choices }).await } else { None }
    }
}

impl Worker {
    pub(super) fn mcp_request(&mut self, asker: Asker, request: McpRequest) -> Result<Answer> {
        let (worker, config) = (self.handle(), self.config(asker.client)?);
        self.later(asker, async move {
            let survey = survey_for(&config).await?;
            let slots =
                worker.with(|worker| Vec::from_iter(survey.enabled().filter_map(|it| worker.servers.get(&survey, it))));
            let starting = slots.iter().filter(|slot| matches!(slot.state(), State::Starting));
            if let McpRequest::Follow = request {
                starting.map(|slot| slot.connection()).collect::<FuturesUnordered<_>>().next().await;
            } else if let McpRequest::Reload { name } = request {
                worker.with(|worker| worker.servers.drop_unwanted(&survey, &config));
                for server in survey.enabled().filter(|server| name.as_ref().is_none_or(|name| *name == server.name)) {
                    match worker.with(|worker| worker.servers.get(&survey, server)) {
                        Some(slot) => slot.restart(&config),
                        None => _ = worker.slot(&survey, server, &config).await?,
                    }
                }
            }
            worker.listing(survey, config).await
        })
    }
}

async fn survey_for(config: &Config) -> Result<Survey> {
    let config = config.clone();
    blocking(move || Survey::of(&config)).await
}

impl Handle {
    /// The tools of a run's servers, which this starts if need be.
    pub(super) async fn served(&self, config: &Config, conversation: Option<&str>, is_trusted: bool) -> Result<Served> {
        let wants_none = |tools: &Vec<String>| !tools.iter().any(|name| name.starts_with("mcp_"));
        if config.caller.skips_mcp || config.caller.tools.as_ref().is_some_and(wants_none) {
            return Ok(Served::default());
        }
        let place = config.clone();
        let survey = blocking(move || Ok(Survey::with_trust(&place, is_trusted))).await?;
        self.with(|worker| worker.servers.drop_unwanted(&survey, config));
        let company = self.company(config, conversation);
        survey.configured.problems().iter().for_each(|problem| company.note(problem));
        if !survey.configured.withheld.is_empty() {
            company
                .note("This project's MCP servers do not run until you trust it: `lisa trust` shows and allows them.");
        }
        let (mut slots, is_confined) = (Vec::new(), config.sandbox()? != Sandbox::None);
        for server in survey.enabled() {
            // It would run the project's files, which a confined run can write, outside the sandbox.
            if is_confined && server.scope == Scope::Project && matches!(server.transport, Transport::Stdio(_)) {
                let name = &server.name;
                company.note(&format!("The project's MCP server {name} does not start for a run in a sandbox."));
                continue;
            }
            slots.push(self.slot(&survey, server, config).await?);
        }
        if slots.is_empty() {
            return Ok(Served::default());
        }
        join_all(slots.iter().map(|slot| slot.attend(&company))).await;
        Ok(served::all(&slots, &company, config, window_of(config, &Endpoint::of(config)?)))
    }

    /// Those that are known without starting a server.
    pub(super) async fn mcp_prompts(&self, config: &Config) -> Vec<McpPrompt> {
        let Ok(survey) = survey_for(config).await else { return Vec::new() };
        let command = |(name, _, prompt): (String, _, PromptInfo)| McpPrompt {
            name,
            description: text::one_line(prompt.description.as_deref().unwrap_or_default()),
            hint: text::one_line(&prompt.hint()),
        };
        self.prompts(&survey, config).await.into_iter().map(command).collect()
    }

    /// What the person says by this command. `None` if no server has it.
    pub(super) async fn mcp_prompt(&self, config: &Config, name: &str, arguments: &str) -> Result<Option<Message>> {
        if !name.starts_with(naming::PREFIX) {
            return Ok(None);
        }
        let survey = survey_for(config).await?;
        let mut found = self.prompts(&survey, config).await.into_iter().find(|(known, ..)| known == name);
        if found.is_none() {
            // Its server may never have run.
            for server in survey.enabled().filter(|server| naming::may_be_of(name, &server.name)) {
                let started = self.slot(&survey, server, config).await?.connection().await;
                started.with_context(|| format!("the MCP server {} is not running", server.name))?;
            }
            found = self.prompts(&survey, config).await.into_iter().find(|(known, ..)| known == name);
        }
        let Some((_, server, prompt)) = found else { return Ok(None) };
        let arguments = prompt.arguments_from(arguments).with_context(|| format!("cannot use /{name}"))?;
        let (slot, company) = (self.slot(&survey, server, config).await?, self.company(config, None));
        let given =
            slot.request("prompts/get", json!({"name": prompt.name, "arguments": arguments}), &*company).await?;
        let mut parts = Vec::new();
        for message in given["messages"].as_array().into_iter().flatten() {
            // A server does not get to write her side of the conversation.
            parts.extend((message["role"] == "assistant").then(|| Part::Text("[In the assistant's voice:]".into())));
            parts.push(Part::of_block(&message["content"]));
        }
        let said = served::output(parts).await?;
        ensure!(!said.text.trim().is_empty(), "the MCP server {} has nothing in that prompt", server.name);
        let mut message = Message::of_text(Role::User, said.text);
        message.content.extend(said.images.into_iter().map(|source| Block::Image { source }));
        Ok(Some(message))
    }

    async fn prompts<'a>(&self, survey: &'a Survey, config: &Config) -> Vec<(String, &'a Server, PromptInfo)> {
        let mut all = Vec::new();
        for server in survey.enabled() {
            let catalog = self.catalog(survey, server, config).await;
            all.extend(catalog.iter().flat_map(|catalog| &catalog.prompts).map(|prompt| (server, prompt.clone())));
        }
        let pairs = Vec::from_iter(all.iter().map(|(server, prompt)| (server.name.as_str(), prompt.name.as_str())));
        naming::names(&pairs).into_iter().zip(all).map(|(name, (server, prompt))| (name, server, prompt)).collect()
    }

    async fn catalog(&self, survey: &Survey, server: &Server, config: &Config) -> Option<Rc<Catalog>> {
        if let Some(slot) = self.with(|worker| worker.servers.get(survey, server)) {
            return slot.catalog();
        }
        let (server, config) = (server.clone(), config.clone());
        blocking(move || Ok(survey::cached(&config, &server))).await.ok()?.map(Rc::new)
    }

    async fn listing(&self, survey: Survey, config: Config) -> Result<McpListing> {
        let (mut listing, survey) = blocking(move || Ok((survey.listing(&config), survey))).await?;
        for (row, server) in listing.servers.iter_mut().zip(&survey.configured.servers) {
            let Some(slot) = self.with(|worker| worker.servers.get(&survey, server)) else { continue };
            row.tools = slot.catalog().map(|catalog| catalog.tool_names()).unwrap_or_default();
            (row.state, row.reason) = match slot.state() {
                State::Starting => (McpState::Starting, None),
                State::Ready(_) => (McpState::Ready, None),
                State::Failed { why, needs_login: true, .. } => (McpState::NeedsLogin, Some(why)),
                State::Failed { why, .. } => (McpState::Failed, Some(why)),
            };
        }
        Ok(listing)
    }

    /// Starts the server, unless it has been started.
    async fn slot(&self, survey: &Survey, server: &Server, config: &Config) -> Result<Rc<Slot>> {
        let (cache, is_kept) =
            (Cache::of(&config.home, server), self.with(|worker| worker.servers.get(survey, server)).is_some());
        let cached = if is_kept { Cached::Never } else { blocking(move || Ok(cache.read())).await? };
        let logger = self.clone();
        let log = move |line| logger.with(|worker| worker.log(line));
        Ok(self.with(|worker| {
            let start = || {
                let (slot, keeping) = Slot::new(server.clone(), config, cached, worker.stopping.child_token(), log);
                worker.lasting.spawn_local(keeping);
                (Rc::new(slot), Instant::now())
            };
            let (slot, used) =
                worker.servers.0.entry((survey.project.clone(), server.digest.clone())).or_insert_with(start);
            *used = Instant::now();
            slot.clone()
        }))
    }

    fn company(&self, config: &Config, conversation: Option<&str>) -> Rc<dyn Attendant> {
        let (cwd, conversation) = (config.caller.cwd.clone(), conversation.map(String::from));
        Rc::new(Company { worker: self.clone(), cwd, conversation })
    }
}
