//! lisa beside tmux, in one run: `cargo bench --bench panes`. Linux only. `docs/performance.md` has the method.

mod common;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use common::{Effort, anonymous_mib, children, median, pss_mib};

const ROUNDS: usize = 3;
const KEYS: usize = 100;
const FLOOD_LINES: usize = 250_000;
const WATCH: Duration = Duration::from_secs(5);
/// What follows once on a start is over by then.
const SETTLE: Duration = Duration::from_secs(4);

/// A character that appears nowhere else, so that it is found in the output of a host that draws only changes.
fn marker(key: u8) -> String {
    char::from_u32(0x1400 + u32::from(key)).unwrap().into()
}

fn coloured_lines(from: usize, count: usize) -> String {
    let line = |n| {
        format!(
            "\x1b[1;3{}m{n:08}\x1b[0m \x1b[38;5;{}m{}\x1b[0m\x1b[K\n",
            n % 7 + 1,
            n % 216 + 16,
            "some build output ".repeat(4)
        )
    };
    (from..from + count).map(line).collect()
}

/// What runs in a pane: it redraws at 30 Hz, or else answers each key with its marker, and `F` with a flood first.
fn pane(mode: &str) {
    let mut settings = rustix::termios::tcgetattr(std::io::stdin()).unwrap();
    settings.local_modes -= rustix::termios::LocalModes::ICANON | rustix::termios::LocalModes::ECHO;
    rustix::termios::tcsetattr(std::io::stdin(), rustix::termios::OptionalActions::Now, &settings).unwrap();
    let mut terminal = File::options().write(true).open("/dev/tty").unwrap();
    terminal.write_all((coloured_lines(0, 2_000) + &marker(b'R')).as_bytes()).unwrap();
    for frame in (0..).take_while(|_| mode == "busy") {
        terminal.write_all(format!("\x1b[H{}", coloured_lines(frame, 5)).as_bytes()).unwrap();
        std::thread::sleep(Duration::from_millis(33));
    }
    for key in std::io::stdin().lock().bytes().map_while(Result::ok) {
        if key == b'F' {
            terminal.write_all(&fs::read("flood").unwrap()).unwrap();
        }
        terminal.write_all(format!("\r{}", marker(key)).as_bytes()).unwrap();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tmux,
    Lisa,
}

/// A fresh server with one pane on view, and hidden ones.
struct Host {
    kind: Kind,
    home: tempfile::TempDir,
}

impl Host {
    fn start(kind: Kind, silent: usize, busy: usize) -> Self {
        let (host, me) = (Self { kind, home: tempfile::tempdir().unwrap() }, std::env::current_exe().unwrap());
        let modes = ["quiet"].repeat(1 + silent).into_iter().chain(["busy"].repeat(busy));
        for (index, mode) in modes.enumerate() {
            let start: &[&str] = match (kind, index) {
                (Kind::Tmux, 0) => &["new-session", "-d", "-x160", "-y47"],
                (Kind::Tmux, _) => &["new-window", "-d"],
                (Kind::Lisa, _) => &["pane", "new", "--"],
            };
            host.run(&[start, &[me.to_str().unwrap(), "--pane", mode]].concat());
        }
        host
    }

    fn argv(&self, args: &[&str]) -> Vec<String> {
        let program: &[&str] =
            if self.kind == Kind::Tmux { &["tmux", "-f/dev/null"] } else { &[env!("CARGO_BIN_EXE_lisa")] };
        [program, args].concat().into_iter().map(String::from).collect()
    }

    fn env(&self) -> [(&str, PathBuf); 6] {
        let home = || self.home.path().to_owned();
        let path = std::env::var_os("PATH").unwrap().into();
        [
            ("HOME", home()),
            ("TMUX_TMPDIR", home()),
            ("PATH", path),
            ("TERM", "xterm-256color".into()),
            ("LANG", "C.UTF-8".into()),
            ("LISA_IMAGE", "blocks".into()),
        ]
    }

    fn run(&self, args: &[&str]) -> String {
        let argv = self.argv(args);
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).env_clear().envs(self.env()).current_dir(&self.home).stderr(Stdio::null());
        String::from_utf8(command.output().unwrap_or_else(|error| panic!("cannot run {}: {error}", argv[0])).stdout)
            .unwrap()
    }

    /// Returns when the pane's first marker has been drawn, with the time that took.
    fn attach(&self) -> (Client, Duration) {
        let pair =
            portable_pty::native_pty_system().openpty(PtySize { rows: 48, cols: 160, ..PtySize::default() }).unwrap();
        let argv = self.argv(if self.kind == Kind::Tmux { &["attach"] } else { &["attach", "p1"] });
        let mut command = CommandBuilder::from_argv(argv.into_iter().map(Into::into).collect());
        command.env_clear();
        self.env().into_iter().for_each(|(name, value)| command.env(name, value));
        let began = Instant::now();
        let child = pair.slave.spawn_command(command).unwrap();
        let mut client = Client { terminal: pair.master, child };
        client.read(Duration::from_secs(30), Some(&marker(b'R')));
        (client, began.elapsed())
    }

    /// The server, the client, and the client's own children; not the panes.
    fn processes(&self, client: &Client) -> Vec<String> {
        let server = match self.kind {
            Kind::Tmux => self.run(&["display-message", "-p", "#{pid}"]).trim().into(),
            Kind::Lisa => {
                serde_json::from_str::<serde_json::Value>(&self.run(&["status", "--json"])).unwrap()["worker"]["pid"]
                    .to_string()
            }
        };
        let client = client.child.process_id().unwrap().to_string();
        children(&client).into_iter().chain([server, client]).collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.run(&[if self.kind == Kind::Tmux { "kill-server" } else { "stop" }]);
    }
}

struct Client {
    terminal: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
}

impl Client {
    fn fd(&self) -> std::os::fd::BorrowedFd<'_> {
        // SAFETY: `terminal` owns the descriptor, and lives as long as `self`.
        unsafe { std::os::fd::BorrowedFd::borrow_raw(self.terminal.as_raw_fd().unwrap()) }
    }

    /// Reads for so long, or until `wanted` is drawn.
    fn read(&mut self, limit: Duration, wanted: Option<&str>) {
        let (began, mut seen, mut chunk) = (Instant::now(), Vec::new(), vec![0; 1 << 16]);
        while let Some(left) = limit.checked_sub(began.elapsed())
            && poll(&mut [PollFd::new(&self.fd(), PollFlags::IN)], Timespec::try_from(left).ok().as_ref()).unwrap() > 0
        {
            let read = rustix::io::read(self.fd(), &mut chunk[..]).unwrap();
            seen.drain(..seen.len().saturating_sub(2));
            seen.extend(&chunk[..read]);
            if wanted.is_some_and(|wanted| memchr::memmem::find(&seen, wanted.as_bytes()).is_some()) {
                return;
            }
        }
        assert!(wanted.is_none(), "the pane's answer was never drawn");
    }

    /// The seconds until the key's answer is drawn.
    fn press(&mut self, key: u8) -> f64 {
        let began = Instant::now();
        rustix::io::write(self.fd(), &[key]).unwrap();
        self.read(Duration::from_secs(60), Some(&marker(key)));
        began.elapsed().as_secs_f64()
    }

    fn echo_ms(&mut self) -> f64 {
        let timed = |n: usize| {
            self.read(Duration::from_millis(15 + n as u64 % 11), None);
            1e3 * self.press(b'a' + (n % 26) as u8)
        };
        median((0..KEYS).map(timed).collect())
    }

    /// Percent of a core, and wake-ups a second.
    fn watch(&mut self, processes: &[String]) -> (f64, f64) {
        self.read(Duration::from_millis(500), None);
        let before = Effort::of(processes);
        self.read(WATCH, None);
        let (ms, runs) = Effort::of(processes).since(&before);
        (ms / 10.0 / WATCH.as_secs_f64(), runs / WATCH.as_secs_f64())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn round(kind: Kind) -> Vec<(&'static str, f64)> {
    let settled = |silent, busy| {
        let host = Host::start(kind, silent, busy);
        let (mut client, _) = host.attach();
        // Asking wakes the host, so that comes first.
        let processes = host.processes(&client);
        client.read(SETTLE, None);
        (processes, client, host)
    };
    let mut figures = Vec::new();

    let (_, client, host) = settled(0, 0);
    drop(client);
    let attach_ms = |_| {
        std::thread::sleep(Duration::from_millis(200));
        1e3 * host.attach().1.as_secs_f64()
    };
    figures.push(("Attach to first picture, ms", median((0..5).map(attach_ms).collect())));
    let (mut client, _) = host.attach();
    figures.push(("Key to echo, ms", client.echo_ms()));
    let flood = coloured_lines(0, FLOOD_LINES);
    fs::write(host.home.path().join("flood"), &flood).unwrap();
    figures.push(("Flood, MB/s", flood.len() as f64 / 1e6 / client.press(b'F')));
    drop((client, host));

    let (processes, mut client, host) = settled(0, 9);
    figures.push(("Key to echo beside nine writers, ms", client.echo_ms()));
    figures.push(("CPU with nine writers, %", client.watch(&processes).0));
    drop((client, host));

    let (processes, mut client, host) = settled(40, 9);
    figures.push(("The same among 50 panes, %", client.watch(&processes).0));
    drop((client, host));

    let (processes, mut client, _host) = settled(9, 0);
    figures.push(("Ten silent panes, wake-ups/s", client.watch(&processes).1));
    figures.push(("Ten silent panes, MiB", processes.iter().map(|pid| pss_mib(pid).unwrap()).sum()));
    figures.push(("Of that, not backed by a file", processes.iter().map(|pid| anonymous_mib(pid).unwrap()).sum()));
    figures
}

fn main() {
    if let [_, flag, mode] = std::env::args().collect::<Vec<_>>().as_slice()
        && flag == "--pane"
    {
        return pane(mode);
    }
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [Kind::Tmux, Kind::Lisa].map(round)).collect();
    println!("| Measure | tmux | lisa | Ratio |\n|---|---|---|---|");
    for (index, (name, _)) in rounds[0][0].iter().enumerate() {
        let [tmux, lisa] = [0, 1].map(|host| median(rounds.iter().map(|round| round[host][index].1).collect()));
        println!(
            "| {name} | {tmux:.2} | {lisa:.2} | {} |",
            if tmux > 0.0 { format!("{:.2}", lisa / tmux) } else { String::new() }
        );
    }
}
