//! `lisa consent` and `lisa sense`. They need no worker.

use anyhow::Result;
use serde_json::json;

use super::{Context, output};
use crate::base::clock;
use crate::client::Client;
use crate::consent::{Consent, Signal};
use crate::grant::Origin;
use crate::protocol::Request;
use crate::senses::{desktop, events};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what is on, and what each allows
    List,
    /// Turn one on
    Grant { signal: Signal },
    /// Turn one off, at once
    Revoke { signal: Signal },
    /// Turn them all off
    RevokeAll,
}

pub fn consent(context: &Context, command: Option<Command>, json: bool) -> Result<()> {
    let consent = Consent(&context.home);
    let revoke = |signal| consent.revoke(signal).map(|()| desktop::release_all(&context.home));
    let said = match command.unwrap_or(Command::List) {
        Command::List => return list(&consent, json),
        Command::Grant { signal } => {
            context.require_person("give consent")?;
            consent.grant(signal, context.caller.clock().now())?;
            format!("lisa may now {}.", signal.allows())
        }
        Command::Revoke { signal } => revoke(Some(signal)).map(|()| format!("`{}` is off.", signal.name()))?,
        Command::RevokeAll => revoke(None).map(|()| "All are off.".into())?,
    };
    // Only for the footer and the advisor's rest: each capture reads the file.
    if let Ok(Some(mut worker)) = Client::connect(&context.home, &context.caller, Origin::Person) {
        _ = worker.call::<()>(Request::Consent(None));
    }
    output::note(said);
    if json { list(&consent, json) } else { Ok(()) }
}

fn list(consent: &Consent, json: bool) -> Result<()> {
    if let Err(error) = consent.file() {
        output::note(format_args!("lisa: {error:#}. All are off until you mend it, or grant one anew."));
    }
    let granted = consent.granted();
    if json {
        let entry = |it: Signal| json!({"signal": it, "granted": granted.contains(&it), "since": consent.since(it)});
        return output::json(&Signal::ALL.map(entry));
    }
    let row = |it: Signal| [it.name(), if granted.contains(&it) { "on" } else { "off" }, it.allows()].map(String::from);
    output::table(Signal::ALL.map(row), "")
}

pub fn sense(context: &Context, limit: usize, json: bool) -> Result<()> {
    context.require_person("see what was sensed")?;
    let events = Vec::from_iter(events::recent(&context.config()?)?.into_iter().rev().take(limit));
    if json {
        return output::json(&events);
    }
    let row = |event: events::Event| {
        let at = jiff::Timestamp::from_millisecond(event.ts).unwrap_or_default();
        [clock::local(at, "%a %H:%M"), event.signal, event.summary]
    };
    output::table(
        events.into_iter().map(row),
        "Nothing was sensed in the last seven days. `lisa consent` shows what is on.",
    )
}
