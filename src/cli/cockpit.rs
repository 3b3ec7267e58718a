//! Opening the cockpit so that leaving it ends nothing.
//!
//! The process that the shell waits for is only a launcher. It starts the real one, whose standard error is a socket
//! to it. However the cockpit ends, the real process restores the terminal, sends its exit code there, and leaves the
//! terminal's session; if it hosts the worker, it then goes on as a daemon, and the panes never notice.

use std::io::{IsTerminal, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use signal_hook::iterator::Signals;

use super::{Context, exit_code, output, worker};
use crate::base::spawn::{become_other, block_signals, second_self};
use crate::base::{footprint, text};
use crate::client::Client;
use crate::config::Config;
use crate::gateway::Choice;
use crate::grant::Origin;
use crate::protocol::{ChatRequest, FailureKind};
use crate::tui::{Cockpit, Departure, Leaving, Opening, Saved};
use crate::worker::{Ended, Host, Stay};

const ENDING_SIGNALS: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// In place of an exit code, after the path of a program that the launcher is to become.
const REOPEN: u8 = 255;
/// How long the screen code gets to finish a write, and an unneeded worker to end.
const GRACE: Duration = Duration::from_millis(500);

pub fn open(
    context: &Context,
    is_launched: bool,
    is_plain: bool,
    opening: Opening,
    conversation: Option<String>,
) -> Result<()> {
    if !is_launched {
        return launch(context, is_plain);
    }
    // A process that hosts the worker must never be suspended.
    block_signals(&[SIGTSTP, SIGTTIN, SIGTTOU]);
    let mut hosted = None;
    let result = attend(context, is_plain, &mut hosted, opening, conversation).map(|departure| {
        let departure = departure?;
        if departure.successor.is_some() {
            return departure.successor;
        }
        if departure.panes == 0 && !departure.is_answering && !departure.may_reflect && !departure.has_schedule {
            let began = Instant::now();
            while hosted.as_ref().is_some_and(|worker| !worker.is_finished()) && began.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        say_farewell(&departure);
        None
    });
    _ = match result {
        Ok(Some(program)) => std::io::stderr().write_all(&[&[0], program.as_bytes(), &[0, REOPEN]].concat()),
        ended => std::io::stderr().write_all(&[0, exit_code(ended.map(drop))]),
    };
    _ = rustix::net::shutdown(std::io::stderr(), rustix::net::Shutdown::Write);
    worker::leave_standard_streams()?;
    _ = rustix::process::setsid();
    _ = std::env::set_current_dir("/");
    hosted.map_or(Ok(()), worker::join)
}

/// In plain lines, Ctrl+C interrupts her.
fn ends_it(signal: i32, is_plain: bool) -> bool {
    !is_plain || signal != SIGINT
}

fn launch(context: &Context, is_plain: bool) -> Result<()> {
    let has_screen =
        std::io::stdin().is_terminal() && std::io::stdout().is_terminal() && context.caller.var("TERM") != Some("dumb");
    if !has_screen && !is_plain {
        let ways = "Over SSH, use `ssh -t`. Without one, there are `lisa --plain`, `lisa \"prompt\"`, `lisa pane` and `lisa serve`";
        return Err(FailureKind::Usage.because(format!("the cockpit needs a terminal. {ways}")));
    }
    let saved = (!is_plain).then(Saved::now).transpose()?;
    let (mut ours, theirs) = UnixStream::pair()?;
    let (mut signals, side) = (Signals::new(ENDING_SIGNALS)?, ours.try_clone()?);
    let mut real = second_self("--launched", theirs.into())?;
    std::thread::spawn(move || {
        signals.forever().filter(|signal| ends_it(*signal, is_plain)).for_each(|_| _ = side.shutdown(Shutdown::Write))
    });

    footprint::shed();
    let mut said = Vec::new();
    _ = ours.read_to_end(&mut said);
    if let [message @ .., 0, REOPEN] = said.as_slice() {
        let program = String::from_utf8_lossy(message.rsplit(|byte| *byte == 0).next().unwrap_or_default());
        // The new worker comes first. If its protocol is another, that is for the new program to know.
        _ = Client::connect_or(&context.home, &context.caller, Origin::Person, || Ok(()));
        return Err(become_other(&program));
    }
    if let [message @ .., 0, code] = said.as_slice() {
        _ = std::io::stderr().write_all(message);
        std::process::exit((*code).into());
    }
    saved.into_iter().for_each(Saved::restore);
    _ = std::io::stderr().write_all(&said);
    bail!("the cockpit ended without warning ({})", real.wait()?)
}

enum Ending {
    Cockpit(Result<Departure>),
    /// A signal came, or the launcher died.
    Outside,
}

/// Runs the cockpit on a thread of its own, so that a stalled terminal cannot keep this one from leaving.
fn attend(
    context: &Context,
    is_plain: bool,
    hosted: &mut Option<JoinHandle<Ended>>,
    opening: Opening,
    conversation: Option<String>,
) -> Result<Option<Departure>> {
    let (ended, ending) = channel();
    watch_outside(&ended, is_plain)?;
    let config = Config::load(&context.home, &context.caller)?;
    let mut client = Client::connect_or(&context.home, &context.caller, Origin::Person, || {
        if let Some(host) = Host::claim(&context.home, context.own_caller())? {
            *hosted = Some(host.start(Stay::WhileNeeded, Choice::All, None)?);
        }
        Ok(())
    })?;
    if conversation.is_some() {
        let () = client.call(ChatRequest::Open { conversation })?;
    }
    let (connection, saved) = (client.duplicate()?, (!is_plain).then(Saved::now).transpose()?);
    let (began, has_begun) = channel();
    std::thread::Builder::new().name("cockpit".into()).spawn(move || {
        let run = || {
            let cockpit = Cockpit::attach(client, config, &opening).inspect(|_| _ = began.send(()))?;
            if is_plain { cockpit.run_plain() } else { cockpit.run() }
        };
        let ran = catch_unwind(AssertUnwindSafe(run));
        _ = ended.send(Ending::Cockpit(ran.unwrap_or_else(|_| {
            Err(anyhow!("the screen crashed, which is a bug in lisa. Your panes are unharmed: run `lisa` again"))
        })));
    })?;

    let first = ending.recv()?;
    connection.hang_up();
    let departure = match first {
        Ending::Cockpit(departure) => departure.map(Some),
        Ending::Outside => {
            let deadline = Instant::now() + GRACE;
            while let Ok(Ending::Outside) = ending.recv_timeout(deadline.saturating_duration_since(Instant::now())) {}
            Ok(None)
        }
    };
    if has_begun.try_recv().is_ok() {
        saved.into_iter().for_each(Saved::restore);
    }
    departure
}

fn watch_outside(ended: &Sender<Ending>, is_plain: bool) -> Result<()> {
    let (signalled, on_signal) = UnixStream::pair()?;
    for signal in ENDING_SIGNALS.into_iter().filter(|signal| ends_it(*signal, is_plain)) {
        signal_hook::low_level::pipe::register(signal, on_signal.try_clone()?)?;
    }
    let (launcher, ended) = (std::io::stderr().as_fd().try_clone_to_owned()?, ended.clone());
    std::thread::spawn(move || {
        // The launcher writes nothing, so its socket is readable only when it is gone.
        while poll(&mut [PollFd::new(&signalled, PollFlags::IN), PollFd::new(&launcher, PollFlags::IN)], None).is_err()
        {
        }
        _ = ended.send(Ending::Outside);
        // A signal's handler must still find somebody at the other end.
        std::mem::forget(signalled);
    });
    Ok(())
}

fn say_farewell(departure: &Departure) {
    match (departure.leaving, departure.panes) {
        (Leaving::WorkerStopped, _) => output::note("The worker was stopped."),
        (Leaving::Asked, panes @ 1..) => {
            output::note(format_args!(
                "Left {} running. `lisa` brings you back, and `lisa stop` ends everything.",
                text::count(panes, "pane")
            ));
        }
        (Leaving::Asked, 0) if departure.is_answering => {
            output::note("She goes on with her answer. `lisa` brings you back.")
        }
        (Leaving::Asked, 0) if departure.has_schedule => output::note(
            "lisa goes on in the background, for her channels, or what is scheduled or promised. `lisa stop` ends that.",
        ),
        _ => {}
    }
}
