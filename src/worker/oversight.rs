//! How the worker is seen from outside and kept going: its log, its parts, and the clients that only watch.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::clients::ClientId;
use super::{Handle, Worker};
use crate::base::{caught, clock, files, footprint, text};
use crate::protocol::{Event, Health, Logged, PaneId, Watched};
use crate::state::State;

/// Then the file becomes `worker.log.1`, in place of the one before.
const LOG_BYTES: u64 = 1 << 20;
const KEPT_LINES: usize = 50;
const KEPT_STATES: usize = 200;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A part that has run for so long since it was restarted counts as well again.
const RECOVERED: Duration = Duration::from_secs(1);
const LULL: Duration = Duration::from_secs(2);
const WATCHERS_FRAME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Oversight {
    /// Lines for standard error, which another thread writes so that it cannot stall this one.
    pub echo: Option<SyncSender<String>>,
    latest: VecDeque<Logged>,
    health: Health,
    /// Counts the times that it may have fallen idle.
    lulls: u64,
    timelines: BTreeMap<PaneId, VecDeque<(Timestamp, State)>>,
}

fn append(path: &Path, line: &str) -> Result<()> {
    path.parent().map(files::create_private_dir).transpose()?;
    if path.metadata().is_ok_and(|file| file.len() >= LOG_BYTES) {
        std::fs::rename(path, path.with_added_extension("1"))?;
    }
    let mut file = std::fs::File::options().append(true).create(true).mode(0o600).open(path)?;
    Ok(file.write_all(format!("{line}\n").as_bytes())?)
}

fn push_within<T>(queue: &mut VecDeque<T>, limit: usize, item: T) {
    if queue.len() == limit {
        queue.pop_front();
    }
    queue.push_back(item);
}

impl Worker {
    /// For what happened, and never for what was said.
    pub(super) fn log(&mut self, what: impl AsRef<str>) {
        self.log_for(None, what);
    }

    pub(super) fn log_for(&mut self, listener: Option<ClientId>, what: impl AsRef<str>) {
        let logged = Logged { at: self.clock.now(), text: text::one_line(what.as_ref()) };
        let line = format!("{} {}", clock::local(logged.at, "%F %T"), logged.text);
        // A full disk must stop nothing else.
        _ = append(&self.home.log(), &line);
        self.oversight.echo.iter().for_each(|echo| _ = echo.try_send(line.clone()));
        listener.into_iter().for_each(|client| self.clients.send(client, Event::Logged(logged.clone())));
        self.clients.tell_watchers(&Event::Logged(logged.clone()));
        push_within(&mut self.oversight.latest, KEPT_LINES, logged);
    }

    pub(super) fn trace_states(&mut self) {
        let (panes, now) = (self.panes.infos(), self.clock.now());
        self.oversight.timelines.retain(|id, _| panes.iter().any(|pane| pane.id == *id));
        for pane in panes {
            let timeline = self.oversight.timelines.entry(pane.id).or_default();
            if timeline.back().is_none_or(|(_, state)| *state != pane.state) {
                let what = if timeline.is_empty() { "started".into() } else { format!("is {}", pane.state) };
                push_within(timeline, KEPT_STATES, (now, pane.state));
                self.log(format!("pane {} {what}", pane.name));
            }
        }
    }

    /// Gives memory back if nothing more happens for a moment.
    pub(super) fn note_lull(&mut self) {
        self.oversight.lulls += 1;
        let lull = self.oversight.lulls;
        if self.own_time.going.is_empty() {
            self.after(LULL, move |worker| {
                if worker.oversight.lulls == lull {
                    footprint::shed();
                }
            });
        }
    }

    pub(super) fn is_up(&self, part: &str) -> bool {
        self.oversight.health.get(part).is_some_and(Option::is_none)
    }

    fn set_health(&mut self, part: &str, trouble: Option<String>) {
        self.oversight.health.insert(part.into(), trouble);
        self.clients.stir_watchers();
    }

    pub(super) fn watched(&self) -> Event {
        let timelines = self.oversight.timelines.iter().map(|(id, states)| (*id, states.iter().copied().collect()));
        Event::Watched(Box::new(Watched {
            soul: self.soul.clone(),
            panes: self.panes.infos(),
            timelines: timelines.collect(),
            inbox: self.inbox.items(),
            agents: self.lookout.roster.rows.clone(),
            spent: self.spending().standing(self.clock.now()).unwrap_or_default(),
            agenda: self.own_time.agenda.clone(),
            has_unread_news: self.has_unread_news(),
            health: self.oversight.health.clone().into_iter().chain(self.channels_health()).collect(),
            log: self.oversight.latest.iter().cloned().collect(),
        }))
    }
}

impl Handle {
    /// Runs a part for as long as the worker does. One that fails is started again, after a wait that doubles.
    pub(super) fn keep_going<F: Future<Output = Result<()>> + 'static>(&self, name: &'static str, part: fn(Self) -> F) {
        let this = self.clone();
        self.with(|worker| worker.set_health(name, None));
        tokio::task::spawn_local(async move {
            let mut wait = FIRST_WAIT;
            loop {
                let (began, was_down) = (Instant::now(), !this.with(|worker| worker.is_up(name)));
                let recovery = async {
                    if was_down {
                        tokio::time::sleep(RECOVERED).await;
                        this.with(|worker| worker.set_health(name, None));
                        this.with(|worker| worker.log(format!("the {name} runs again")));
                    }
                    std::future::pending().await
                };
                let ended = tokio::select! {
                    ended = caught(part(this.clone())) => ended,
                    never = recovery => never,
                };
                let Err(error) = ended else {
                    return;
                };
                if began.elapsed() > LONGEST_WAIT {
                    wait = FIRST_WAIT;
                }
                this.with(|worker| {
                    if worker.is_up(name) {
                        worker.clients.broadcast(&Event::Trouble(format!("The {name} has failed: {error:#}")));
                    }
                    worker.log(format!("the {name} failed, and restarts in {} s: {error:#}", wait.as_secs()));
                    worker.set_health(name, Some(format!("{error:#}")));
                    worker.stop_if_left();
                });
                tokio::time::sleep(wait).await;
                wait = (wait * 2).min(LONGEST_WAIT);
            }
        });
    }

    pub(super) async fn publish_to_watchers(self) {
        let stirred = self.with(|worker| worker.clients.stirred.clone());
        loop {
            stirred.notified().await;
            tokio::time::sleep(WATCHERS_FRAME).await;
            self.with(|worker| {
                let watched = worker.watched();
                worker.clients.tell_watchers(&watched);
            });
        }
    }
}
