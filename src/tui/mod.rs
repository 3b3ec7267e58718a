//! The cockpit. It is a client of the worker like any other, on one thread that sleeps until something happens.

mod action;
mod app;
mod canvas;
mod chatting;
mod delegating;
mod desktop;
mod display;
mod events;
mod face;
mod field;
mod gauges;
mod highlight;
mod input;
mod layout;
mod managed;
mod markdown;
mod mirror;
mod monitor;
mod overlays;
mod perform;
mod plain;
mod sensing;
mod solo;
mod surface;
mod term;
mod theme;
mod tiles;
mod wake;
mod work;
mod wrap;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use self::app::App;
use self::display::Display;
pub use self::layout::SMALLEST;
use self::layout::Tile;
pub use self::managed::Managed;
pub use self::monitor::{KNOCK, Monitor};
pub use self::term::Saved;
use self::term::{Decoded, Decoder};
use self::wake::Alarm;
use crate::base::footprint;
use crate::base::input::Input;
use crate::client::Client;
use crate::commands::Command;
use crate::config::{Config, ImageMode};
use crate::protocol::{Event, Request};

/// By then the code that runs only at start-up has run.
const START_UP: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Asked,
    TerminalClosed,
    WorkerStopped,
}

/// Why the cockpit ended, and what it left running.
pub struct Departure {
    pub leaving: Leaving,
    pub panes: usize,
    pub is_answering: bool,
    pub may_reflect: bool,
    pub has_schedule: bool,
    /// The program that takes over, after `lisa restart`.
    pub successor: Option<String>,
}

/// What the cockpit shows first.
pub enum Opening {
    AsLeft,
    /// Focused and zoomed.
    Pane(String),
    Setup,
}

pub struct Cockpit {
    app: App,
    display: Display,
    /// What the display was built for.
    image: ImageMode,
    decoder: Decoder,
    alarm: Alarm,
}

impl Cockpit {
    /// The terminal is not touched yet.
    pub fn attach(mut client: Client, config: Config, opening: &Opening) -> Result<Self> {
        let (alarm, waker) = wake::pair()?;
        let display = Display::new(&config, waker.clone())?;
        let mut snapshot = None;
        let () = client.call_with(Request::Attach, |_, event| {
            if let Event::Snapshot(first) = event {
                snapshot = Some(*first);
            }
            Ok(())
        })?;
        let snapshot = snapshot.context("the worker sent no snapshot")?;
        let has_lost_panes = snapshot.has_lost_panes;
        let mut app = App::new(client, config, waker, snapshot)?;
        if let Opening::Pane(given) = opening {
            let found = app
                .mirror
                .find_pane(given)
                .with_context(|| format!("there is no pane `{given}`; `lisa pane list` shows them"))?;
            app.move_focus(Tile::Pane(found.id))?;
            app.zoomed = true;
        }
        match opening {
            Opening::Setup => app.run(Command::Setup, "")?,
            _ => app.welcome(has_lost_panes && matches!(opening, Opening::AsLeft))?,
        }
        Ok(Self { image: app.config.settings.image, app, display, decoder: Decoder::default(), alarm })
    }

    /// Line by line. The terminal stays as it is.
    pub fn run_plain(self) -> Result<Departure> {
        plain::Plain::run(self.app, self.alarm)
    }

    /// Takes the terminal over. The caller gives it back, with [`Saved::restore`], however this ends.
    pub fn run(mut self) -> Result<Departure> {
        term::enter()?;
        self.display.surface.ask_terminal()?;
        self.display.check_size()?;
        let mut started = Some(Instant::now() + START_UP);
        loop {
            while let Some(incoming) = self.app.client.pop() {
                self.app.receive(incoming)?;
            }
            if let Some(leaving) = self.app.leaving {
                // There is no screen left on which to tell of a failure.
                _ = self.app.save_desk();
                return Ok(self.app.departure(leaving));
            }
            self.follow_image()?;
            let frame = self.display.update(&mut self.app)?;
            if started.take_if(|time| *time <= Instant::now()).is_some() {
                footprint::shed();
            }
            self.wait([frame, self.decoder.deadline(), started].into_iter().flatten().min())?;
        }
    }

    /// Starts with a new display if her portrait is to be drawn another way.
    fn follow_image(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.image, self.app.config.settings.image) == self.image {
            return Ok(());
        }
        self.app.damage.everything = true;
        self.display = Display::new(&self.app.config, self.app.waker.clone())?;
        self.display.surface.ask_terminal()?;
        self.display.check_size()
    }

    fn wait(&mut self, deadline: Option<Instant>) -> Result<()> {
        let terminal = rustix::stdio::stdin();
        let mut sources = [
            PollFd::new(&terminal, PollFlags::IN),
            PollFd::new(&self.app.client, PollFlags::IN),
            PollFd::new(&self.alarm, PollFlags::IN),
        ];
        let timeout =
            deadline.and_then(|deadline| Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok());
        match poll(&mut sources, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).context("cannot wait for the terminal"),
        }
        let [has_input, has_message, has_rung] = sources.map(|source| !source.revents().is_empty());

        if has_input {
            let mut bytes = [0; 16 << 10];
            match rustix::io::read(terminal, &mut bytes) {
                Ok(read @ 1..) => {
                    let decoded = self.decoder.feed(&bytes[..read]);
                    self.take(decoded)?;
                }
                Err(Errno::INTR | Errno::AGAIN) => {}
                _ => self.app.leaving = Some(Leaving::TerminalClosed),
            }
        } else if self.decoder.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            let decoded = self.decoder.give_up();
            self.take(decoded)?;
        }
        if has_message {
            self.app.client.receive()?;
        }
        if has_rung {
            self.alarm.reset();
            self.display.check_size()?;
            self.app.woken()?;
        }
        Ok(())
    }

    fn take(&mut self, decoded: Vec<Decoded>) -> Result<()> {
        for one in decoded {
            match one {
                #[cfg(debug_assertions)]
                Decoded::Input(Input::Key(key))
                    if self.app.config.var("LISA_TEST_PANIC_KEY") == Some(&key.to_string()) =>
                {
                    panic!("a test asked for this panic");
                }
                Decoded::Input(input) => {
                    if input == Input::Focus(true) {
                        self.display.surface.face.may_be_lost();
                    }
                    self.app.input(input)?;
                }
                Decoded::Answer(answer) => self.display.learn(&answer, &mut self.app),
                Decoded::PasteTooLong { limit } => {
                    let complaint =
                        format!("Nothing was pasted: a paste can have {} MiB. Put it in a file.", limit >> 20);
                    self.app.perform(vec![action::Action::Complain(complaint)])?;
                }
            }
        }
        Ok(())
    }
}
