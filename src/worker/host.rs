//! Starting and ending a worker: the home's lock, its socket, and the thread's runtime.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::mpsc::SyncSender;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use super::{Handle, Stay};
use crate::base::files::{create_private_dir, remove_abandoned};
use crate::base::lock::Lock;
use crate::config::{Caller, Home};
use crate::gateway::Choice;
use crate::protocol::Event;
use crate::store::Store;

/// How long a worker waits for the client that started it.
const FIRST_CLIENT: Duration = Duration::from_secs(10);
/// Threads for slow work end soon after it, so that an idle worker has none left to wake.
const SPARE_THREADS: Duration = Duration::from_millis(500);
const LAST_WORDS: Duration = Duration::from_secs(1);

/// How a worker ended: with the program that this process is to become, if any.
pub type Ended = Result<Option<String>>;

/// The right to be a home's one worker. Clients can connect as soon as it exists.
pub struct Host {
    home: Home,
    /// Unattended work runs as this.
    caller: Caller,
    store: Store,
    listener: UnixListener,
    socket: PathBuf,
    lock: Lock,
}

impl Host {
    /// `None` if another worker has the home.
    pub fn claim(home: &Home, caller: Caller) -> Result<Option<Self>> {
        home.create()?;
        create_private_dir(&home.join("run"))?;
        let path = home.join("run/worker.lock");
        let lock = OpenOptions::new().append(true).create(true).open(&path).and_then(Lock::try_on);
        let Some(lock) = lock.with_context(|| format!("cannot lock {}", path.display()))? else { return Ok(None) };
        super::history::remove_leftovers(home);
        let store = Store::open(home)?;
        let socket = home.socket()?;
        _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket).with_context(|| format!("cannot listen at {}", socket.display()))?;
        fs::set_permissions(&socket, fs::Permissions::from_mode(0o600))?;
        listener.set_nonblocking(true)?;
        Ok(Some(Self { home: home.clone(), caller, store, listener, socket, lock }))
    }

    /// `echo` gets the lines of its log.
    pub fn start(self, stay: Stay, channels: Choice, echo: Option<SyncSender<String>>) -> Result<JoinHandle<Ended>> {
        on_own_thread(move || async move {
            let rewritten = [("", 1), ("soul", 2), ("memory", 2)].map(|(dir, depth)| (self.home.join(dir), depth));
            tokio::task::spawn_blocking(move || {
                rewritten.iter().for_each(|(dir, depth)| remove_abandoned(dir, *depth))
            });
            let worker = Handle::new(self.home, self.caller, self.store, stay);
            worker.with(|worker| {
                worker.oversight.echo = echo;
                worker.log(format!("lisa {} started as pid {}", env!("CARGO_PKG_VERSION"), std::process::id()));
                worker.bring_back();
                worker.resume_commitments();
                worker.open_gateway(channels);
            });
            let listener = tokio::net::UnixListener::from_std(self.listener)?;
            let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let stopping = worker.with(|worker| worker.stopping.clone());
            let mut has_had_client = false;
            loop {
                tokio::select! {
                    accepted = listener.accept() => match accepted {
                        Ok((stream, _)) => {
                            has_had_client = true;
                            worker.with(|worker| worker.connect(stream));
                        }
                        // Out of descriptors, most likely. Spinning would not free one.
                        Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                    },
                    () = tokio::time::sleep(FIRST_CLIENT), if !has_had_client && stay == Stay::WhileNeeded => {
                        has_had_client = true;
                        worker.with(|worker| worker.stop_if_unneeded());
                    }
                    () = stopping.cancelled() => break,
                    _ = terminate.recv() => break,
                    _ = interrupt.recv(), if stay == Stay::UntilStopped => break,
                }
            }
            drop(listener);
            _ = fs::remove_file(&self.socket);
            worker.wind_down().await;
            // Before the last event, so that whoever waits for it can start the next worker.
            worker.with(|worker| worker.log("stopped"));
            drop(self.lock);
            let successor = worker.with(|worker| worker.start_successor());
            worker.say_goodbye().await;
            successor
        })
    }
}

/// A worker for one client, with no socket. It ends when that client leaves.
pub fn start_private(home: &Home, caller: Caller) -> Result<(UnixStream, JoinHandle<Ended>)> {
    home.create()?;
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let (home, store) = (home.clone(), Store::open(home)?);
    let thread = on_own_thread(move || async move {
        let worker = Handle::new(home, caller, store, Stay::ForOneClient);
        let stream = tokio::net::UnixStream::from_std(ours)?;
        let stopping = worker.with(|worker| {
            worker.connect(stream);
            worker.stopping.clone()
        });
        stopping.cancelled().await;
        worker.wind_down().await;
        worker.with(|worker| worker.hand_over_reflection());
        Ok(None)
    })?;
    Ok((theirs, thread))
}

fn on_own_thread<F: Future<Output = Ended>>(main: impl FnOnce() -> F + Send + 'static) -> Result<JoinHandle<Ended>> {
    Ok(std::thread::Builder::new().name("worker".into()).spawn(move || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(SPARE_THREADS).build()?;
        let result = tokio::task::LocalSet::new().block_on(&runtime, main());
        runtime.shutdown_timeout(LAST_WORDS);
        result
    })?)
}

impl Handle {
    /// Ends turns and panes, and waits until their logs are written and their programs gone.
    async fn wind_down(&self) {
        let lasting = self.with(|worker| {
            worker.stopping.cancel();
            worker.save_desk();
            worker.note_ends_of_conversations();
            worker.end_conversations();
            worker.panes.clear();
            worker.languages.stop_all();
            worker.lasting.clone()
        });
        lasting.close();
        lasting.wait().await;
    }

    async fn say_goodbye(&self) {
        let writers = self.with(|worker| worker.clients.close_with(&Event::Stopped));
        _ = tokio::time::timeout(LAST_WORDS, futures_util::future::join_all(writers)).await;
    }
}
