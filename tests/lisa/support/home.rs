//! A scratch home, and the real binary run inside it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;

use regex::{Captures, Regex};
use rustix::net;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{KEY, Model, Terminal, Tty, exit_code, poll};

/// The binary under test.
pub const LISA: &str = env!("CARGO_BIN_EXE_lisa");
/// Not the developer's `PATH`, on which their own coding CLIs are.
pub(super) const SYSTEM_PATH: &str = "/usr/bin:/bin";

/// A user's home directory and a project of theirs. Dropping it stops its worker and deletes it.
pub struct Home {
    root: PathBuf,
    env: BTreeMap<String, OsString>,
    /// Bound, so that nothing else can take the port, and never listening.
    closed_port: OwnedFd,
    pub(super) scratch: Vec<TempDir>,
}

impl Home {
    /// A user who has never run lisa: `LISA_HOME` does not exist yet.
    pub fn empty() -> Self {
        let scratch = tempfile::Builder::new().prefix("lisa-").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let closed_port = net::socket(net::AddressFamily::INET, net::SocketType::STREAM, None).unwrap();
        rustix::io::fcntl_setfd(&closed_port, rustix::io::FdFlags::CLOEXEC).unwrap();
        net::bind(&closed_port, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();

        let home = Self { root, env: BTreeMap::new(), closed_port, scratch: vec![scratch] };
        let (user_home, lisa_home) = (home.user_home(), home.path(""));
        fs::create_dir(&user_home).unwrap();
        fs::create_dir(home.project()).unwrap();
        home.env("HOME", user_home)
            .env("LISA_HOME", lisa_home)
            .env("PATH", SYSTEM_PATH)
            .env("TERM", "xterm-256color")
            .env("LANG", "C.UTF-8")
            .env("SHELL", "/bin/sh")
            .env("TZ", "UTC")
            // A scripted failure is then a failure, and costs no wait.
            .env("LISA_RETRIES", "0")
            // Only the calls that a test asks for reach its model.
            .env("LISA_REFLECT", "off")
    }

    /// A home that LISA v0.24 wrote. Its model is unreachable until [`Home::with_model`].
    pub fn v024() -> Self {
        let home = Self::empty();
        let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/home-v0.24.tar.gz");
        Ran::of(home.program("tar").args(["--no-same-owner", "-xzf", archive, "-C"]).arg(home.user_home())).ok();
        // Only the calls that a test asks for reach its model.
        fs::write(home.path("autonomy/state.json"), r#"{"enabled": false}"#).unwrap();
        // Nor do its tools depend on whether node is installed.
        fs::write(home.path("skills/count-words/.disabled"), "").unwrap();
        // Nor is her footer taken up by the microphone that it has allowed.
        fs::rename(home.path("consent.json"), home.user_home().join("old-consent.json")).unwrap();
        let nowhere = home.unreachable_url();
        home.config("ANTHROPIC_BASE_URL", &nowhere)
    }

    /// Makes `model` her model, through the Anthropic API.
    pub fn with_model(self, model: &Model) -> Self {
        self.config("ANTHROPIC_API_KEY", KEY).config("ANTHROPIC_BASE_URL", model.url())
    }

    /// Sets a one-word value in `config.env`, in place if the key is there.
    pub fn config(self, key: &str, value: &str) -> Self {
        let path = self.path("config.env");
        let old = if path.exists() { fs::read_to_string(&path).unwrap() } else { String::new() };
        let line = Regex::new(&format!(r"(?m)^((?:export )?{key}=)\S*")).unwrap();
        let new = if line.is_match(&old) {
            line.replace_all(&old, |found: &Captures| format!("{}{value}", &found[1])).into_owned()
        } else {
            format!("{old}{key}={value}\n")
        };
        fs::create_dir_all(self.path("")).unwrap();
        fs::write(path, new).unwrap();
        self
    }

    /// Sets a variable for everything that runs in this home.
    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(key.to_owned(), value.as_ref().to_owned());
        self
    }

    /// With the developer's cargo and node.
    pub fn with_own_tools(self) -> Self {
        let user = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
        let own = |name: &str, usual: &str| std::env::var_os(name).unwrap_or_else(|| user.join(usual).into());
        let home = self.env("PATH", own("PATH", "")).env("RUSTUP_HOME", own("RUSTUP_HOME", ".rustup"));
        home.env("CARGO_HOME", own("CARGO_HOME", ".cargo"))
    }

    /// With the programs in `dir` before the developer's own.
    pub fn with_path(self, dir: &std::path::Path) -> Self {
        self.env("PATH", format!("{}:{}", dir.display(), std::env::var("PATH").unwrap()))
    }

    /// A path under `LISA_HOME`; `""` is that directory itself.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.user_home().join(".lisa").join(relative).components().collect()
    }

    /// Writes a file, and makes its folders. One that begins with `#!` can be run.
    pub fn put(&self, path: impl AsRef<std::path::Path>, content: impl ToString) {
        let (path, content) = (self.project().join(path), content.to_string());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &content).unwrap();
        if content.starts_with("#!") {
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        }
    }

    /// `HOME`.
    pub fn user_home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// The directory that commands start in.
    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    /// A loopback address that refuses connections for as long as this home lives.
    pub fn unreachable_url(&self) -> String {
        let address = SocketAddrV4::try_from(net::getsockname(&self.closed_port).unwrap()).unwrap();
        format!("http://{address}")
    }

    /// Any program, in the project, with this home's environment and no input.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.project()).stdin(Stdio::null());
        command
    }

    /// `lisa` with `args`, not yet started.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(LISA);
        command.args(args);
        command
    }

    /// Runs `lisa` to its end, without a terminal.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// Starts `lisa` in a plain xterm. [`Tty::spawn`] takes other terminals and commands.
    pub fn cockpit(&self, args: &[&str], cols: u16, rows: u16) -> Tty {
        Tty::spawn(self.command(args), Terminal::Xterm, cols, rows)
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let Ok(mut stop) = self.command(&["stop"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn() else { return };
        if poll(|| stop.try_wait().ok().flatten()).is_none() {
            let _ = stop.kill();
            let _ = stop.wait();
            assert!(thread::panicking(), "`lisa stop` did not end");
        }
    }
}

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Runs `command` until it has exited and nothing that it started holds its output open.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let pid = Pid::from_child(&child);
        let waiter = thread::spawn(|| child.wait_with_output().unwrap());
        let finished = || poll(|| waiter.is_finished().then_some(())).is_some();
        let in_time = finished();
        if !in_time {
            let _ = kill_process(pid, Signal::KILL);
            assert!(finished(), "a process that {command:?} started holds its output open");
        }
        let output = waiter.join().unwrap();
        let text = |bytes| String::from_utf8(bytes).expect("output in UTF-8");
        let ran = Self { code: exit_code(output.status), stdout: text(output.stdout), stderr: text(output.stderr) };
        assert!(in_time, "gave up waiting for {command:?}: {ran:#?}");
        ran
    }

    /// Standard output, given that the command succeeded.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout.clone()
    }

    /// Standard output as one JSON document, given that the command succeeded.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.ok()) {
            Ok(document) => document,
            Err(error) => panic!("not one JSON document ({error}): {self:#?}"),
        }
    }
}
