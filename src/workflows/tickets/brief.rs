//! What the agent is told.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::checkouts::{Checkouts, Place};
use super::trackers::{Story, Ticket};
use crate::base::text;
use crate::protocol::CheckReport;

const RULES: &str = include_str!("../../../assets/prompts/ticket.md");
/// With the rest, it must fit in one argument of a program.
const TICKET_BYTES: usize = 88 << 10;
const OUTPUT_BYTES: usize = 6 << 10;

pub struct Brief<'a> {
    /// It comes first, so that the run can be found by it, and it fences the ticket in: no ticket can guess it.
    pub mark: &'a str,
    pub ticket: &'a Ticket,
    pub story: &'a Story,
    pub checkouts: &'a Checkouts,
    pub has_earlier_work: bool,
    pub failure: Option<&'a CheckReport>,
}

impl Brief<'_> {
    pub fn text(&self) -> Result<String> {
        let (Self { mark, checkouts, .. }, ticket) = (self, self.ticket_text()?);
        let (size, most) = (ticket.len() >> 10, TICKET_BYTES >> 10);
        ensure!(
            ticket.len() <= TICKET_BYTES,
            "with its comments it has {size} KiB of text, and an agent is given {most} at most; shorten or split it"
        );
        let mut brief = format!("Attempt {mark}.\n\n{RULES}\n");
        if checkouts.places.len() > 1 {
            brief += "Each of these folders is a repository of its own. Change those that the ticket needs:\n";
            for Place { name, dir, .. } in &checkouts.places {
                writeln!(brief, "- {name}: ./{}", dir.strip_prefix(&checkouts.dir)?.display())?;
            }
            brief.push('\n');
        }
        if self.has_earlier_work {
            brief += "The files hold the work of an earlier attempt at this ticket. Go on from it.\n\n";
        }
        if let Some(CheckReport { reason, output, .. }) = self.failure {
            let output = text::without_middle(&text::harmless(output.trim()), OUTPUT_BYTES, |_| "[…]".into());
            writeln!(brief, "The checks fail on it: {reason}. Mend the cause, and weaken no test.\n\n{output}\n")?;
        }
        Ok(format!("{brief}<ticket-{mark}>\n{ticket}\n</ticket-{mark}>"))
    }

    fn ticket_text(&self) -> Result<String> {
        let (Ticket { key, title, url, .. }, Story { description, lists, comments }) = (self.ticket, self.story);
        let mut text = format!("{key}: {title}\n{url}\n\n{}\n", description.trim());
        for (heading, lines) in lists.iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(text, "\n{heading}:\n- {}", lines.join("\n- "))?;
        }
        for (author, words) in comments {
            writeln!(text, "\nComment by {}:\n{}", if author.is_empty() { "a bot" } else { author }, words.trim())?;
        }
        Ok(text::harmless(text.trim_end()).into())
    }
}
