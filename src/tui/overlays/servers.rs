//! `/mcp`: the servers, and under them all about the chosen one.

use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;

use super::{Overlay, Reply, is_cancel, step};
use crate::base::input::{Code, Input, Key};
use crate::base::text;
use crate::protocol::{McpListing, McpRequest, McpServer, McpState};
use crate::tui::action::{Action, Hint, Scene};
use crate::tui::canvas::{Canvas, Target, below, row};
use crate::tui::wrap::words;

const COLUMNS: u16 = 84;
const LIST_ROWS: usize = 10;
const DETAIL_ROWS: usize = 10;

pub struct Servers {
    listing: McpListing,
    chosen: usize,
    scroll: usize,
}

impl Servers {
    pub fn open(listing: McpListing) -> Result<Vec<Action>, String> {
        if listing.servers.is_empty() && listing.problems.is_empty() {
            return Err(
                "There are no MCP servers. `lisa mcp add` adds one, and `lisa mcp import` takes claude's.".into()
            );
        }
        let view = Self { listing, chosen: 0, scroll: 0 };
        let follow = view.follow();
        Ok([Action::open(view)].into_iter().chain(follow).collect())
    }

    fn follow(&self) -> Option<Action> {
        let is_starting = self.listing.servers.iter().any(|server| server.state == McpState::Starting);
        is_starting.then(|| Action::Ask(McpRequest::Follow.into()))
    }

    fn details(&self, canvas: &Canvas, scene: &Scene, width: usize) -> Vec<Line<'static>> {
        let say = |role, text: &str| words(canvas.theme.span(role, text::harmless(text)), width);
        let mut lines = Vec::from_iter(self.listing.problems.iter().flat_map(|problem| say("error", problem)));
        let Some(server) = self.listing.servers.get(self.chosen) else { return lines };
        lines.extend(say("strong", &server.command));
        lines.extend(say("muted", &scene.config.caller.short_path(&server.file)));
        let advice = match server.state {
            McpState::NotStarted => "It starts with her next turn.".into(),
            McpState::Disabled => format!("`lisa mcp enable {}` turns it on.", server.name),
            McpState::NotTrusted => "/trust shows what this project would run, and allows it.".into(),
            _ => String::new(),
        };
        let parts = [
            ("error", server.reason.clone().unwrap_or_default()),
            ("muted", advice),
            ("text", server.tools.join(", ")),
        ];
        for (role, part) in parts.iter().filter(|(_, part)| !part.is_empty()) {
            lines.push(Line::default());
            lines.extend(say(role, part));
        }
        lines
    }
}

fn draw_row(canvas: &mut Canvas, place: Rect, server: &McpServer) {
    let (role, sign) = match server.state {
        McpState::Ready => ("success", "●"),
        McpState::Starting => ("state.working", "◐"),
        McpState::Failed => ("error", "✗"),
        McpState::NeedsLogin | McpState::NotTrusted => ("state.blocked", "◆"),
        McpState::NotStarted | McpState::Disabled => ("muted", "○"),
    };
    let tools = Some(server.tools.len()).filter(|count| *count > 0).map(|count| text::count(count, "tool") + " · ");
    let aside = canvas.theme.span("muted", format!("{}{} · {}", tools.unwrap_or_default(), server.scope, server.state));
    let name = canvas.fitted("text", &server.name, usize::from(place.width).saturating_sub(aside.width() + 4));
    canvas.line(place, vec![canvas.theme.span(role, sign), " ".into(), name]);
    canvas.line(place, Line::from(aside).right_aligned());
}

impl Overlay for Servers {
    fn draw(&mut self, canvas: &mut Canvas, scene: &Scene) {
        let servers = &self.listing.servers;
        let inside = canvas.dialog("MCP servers", COLUMNS, servers.len().min(LIST_ROWS) + 1 + DETAIL_ROWS);
        let (shown, width) =
            (servers.len().min(LIST_ROWS).min(usize::from(inside.height / 2)), usize::from(inside.width));
        let listed = servers.iter().enumerate().skip((self.chosen + 1).saturating_sub(shown)).take(shown);
        for (place, (at, server)) in inside.rows().zip(listed) {
            draw_row(canvas, place, server);
            canvas.target(place, Target::Row(at));
            if at == self.chosen {
                canvas.mark_selected(place.outer(Margin::new(1, 0)));
            }
        }
        canvas.line(row(inside, shown), canvas.theme.span("faint", "─".repeat(width)));
        let (rest, lines) = (below(inside, shown + 1), self.details(canvas, scene, width));
        let hidden = lines.len().saturating_sub(rest.height.into());
        self.scroll = self.scroll.min(hidden);
        canvas.lines(rest, &lines[self.scroll..]);
        if self.scroll < hidden {
            canvas.foot(inside.outer(Margin::new(2, 1)), "key", "↓ more: pagedown");
        }
    }

    fn input(&mut self, input: &Input, scene: &Scene) -> Vec<Action> {
        match input {
            _ if is_cancel(input) => return vec![Action::Close],
            Input::Key(key) if *key == Key::char('r') => {
                let name = self.listing.servers.get(self.chosen).map(|server| server.name.clone());
                return vec![Action::Ask(McpRequest::Reload { name }.into())];
            }
            Input::Key(key) if key.code == Code::PageDown => self.scroll += DETAIL_ROWS / 2,
            Input::Key(key) if key.code == Code::PageUp => self.scroll = self.scroll.saturating_sub(DETAIL_ROWS / 2),
            _ => {
                return step(input, self.chosen, self.listing.servers.len())
                    .map(|at| self.click(at, scene))
                    .unwrap_or_default();
            }
        }
        Vec::new()
    }

    fn click(&mut self, row: usize, _: &Scene) -> Vec<Action> {
        (self.chosen, self.scroll) = (row, 0);
        Vec::new()
    }

    fn answered(&mut self, reply: Reply, _: &Scene) -> Vec<Action> {
        match reply.parse() {
            Ok(listing) => self.listing = listing,
            Err(why) => return vec![Action::Complain(why)],
        }
        self.chosen = self.chosen.min(self.listing.servers.len().saturating_sub(1));
        Vec::from_iter(self.follow())
    }

    fn hints(&self) -> Vec<Hint> {
        vec![Hint::Key(Key::char('r'), "start it anew"), Hint::esc("close")]
    }
}
