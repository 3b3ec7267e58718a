//! Running a list of checks in the sandbox, in their turn.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::verdict;
use crate::base::files::create_private_dir;
use crate::base::lock::Lock;
use crate::base::spawn::lower_priority;
use crate::base::{blocking, sha256_hex, text};
use crate::config::{Config, Home};
use crate::grant::{Grant, Sandbox};
use crate::jobs::Output;
use crate::jobs::shell::{self, Stragglers};
use crate::protocol::{CheckReport, CheckStatus};
use crate::sandbox::{Bounds, Enclosure};

/// Waiting on a lock could not be given up, so it is tried this often.
const LOCK_PAUSE: Duration = Duration::from_millis(100);
/// Tools that fail without a cache to write, and the variables that move it.
const CACHES: [&str; 4] = ["npm_config_cache", "GOCACHE", "CCACHE_DIR", "UV_CACHE_DIR"];

/// The right to check one checkout.
pub async fn hold_checkout(home: &Home, top: &Path) -> Result<Lock> {
    first_free(home, &[&sha256_hex(top.as_os_str().as_encoded_bytes())[..16]]).await
}

/// One of the home's two places for running checks.
pub async fn hold_slot(home: &Home) -> Result<Lock> {
    first_free(home, &["1", "2"]).await
}

async fn first_free(home: &Home, names: &[&str]) -> Result<Lock> {
    let dir = home.join("run/checks");
    create_private_dir(&dir)?;
    loop {
        for name in names {
            if let Some(lock) = Lock::try_on(File::create(dir.join(name))?)? {
                return Ok(lock);
            }
        }
        tokio::time::sleep(LOCK_PAUSE).await;
    }
}

/// What checks may do beyond reading.
#[derive(Clone, PartialEq)]
pub struct Reach {
    writable: Vec<PathBuf>,
    has_network: bool,
}

impl Reach {
    pub fn of(config: &Config, top: &Path) -> Self {
        let target = config.caller.var("CARGO_TARGET_DIR").map(|dir| top.join(dir));
        Self { writable: [top.into()].into_iter().chain(target).collect(), has_network: config.sandbox_has_network() }
    }

    /// No wider than a run's own sandbox.
    pub fn within(mut self, grant: &Grant) -> Self {
        let workspace = grant.directory.canonicalize().ok().filter(|_| grant.sandbox == Sandbox::WorkspaceWrite);
        let shared = |dir: &PathBuf| {
            let (dir, workspace) = (dir.canonicalize().ok()?, workspace.clone()?);
            if dir.starts_with(&workspace) { Some(dir) } else { workspace.starts_with(dir).then_some(workspace) }
        };
        if grant.sandbox != Sandbox::None {
            self.writable = self.writable.iter().filter_map(shared).collect();
        }
        self.has_network &= grant.has_network;
        self
    }
}

#[derive(Clone)]
pub struct Runner {
    pub config: Config,
    pub top: PathBuf,
    pub commands: Vec<String>,
    pub time_limit: Duration,
    pub reach: Reach,
}

impl Runner {
    /// It stops at the first failure. A command that could not run hides no failure of a later one.
    pub async fn run(&self, tree: String) -> Result<CheckReport> {
        let (began, mut worst) = (Instant::now(), None);
        for line in &self.commands {
            let output = Output::default();
            let (status, why) = self.one(line, &output).await?;
            if status == CheckStatus::Failed || (status == CheckStatus::CouldNotRun && worst.is_none()) {
                worst = Some((status, Some(line.clone()), why, output.tail()));
            }
            if status == CheckStatus::Failed {
                break;
            }
        }
        let passed = || (CheckStatus::Passed, None, format!("{} passed", self.commands.join(", ")), String::new());
        let (status, command, why, output) = worst.unwrap_or_else(passed);
        let (at, seconds) = (self.config.caller.clock().now(), began.elapsed().as_secs_f64());
        Ok(CheckReport { status, tree, command, reason: text::one_line(&why), output, at, seconds })
    }

    async fn one(&self, line: &str, output: &Output) -> Result<(CheckStatus, String)> {
        let (runner, owned) = (self.clone(), line.to_owned());
        let (command, enclosure) = match blocking(move || runner.confine(owned)).await {
            Ok(confined) => confined,
            Err(cause) => return Ok((CheckStatus::CouldNotRun, format!("{line} was not run: {cause:#}"))),
        };
        let ended = tokio::time::timeout(self.time_limit, shell::execute(command, output, Stragglers::End)).await;
        // Its temporary folder may be large.
        blocking(move || {
            drop(enclosure);
            Ok(())
        })
        .await?;
        Ok(match ended {
            Ok(Ok(status)) if status.success() => (CheckStatus::Passed, String::new()),
            Ok(Ok(status)) => verdict::of(line, status, &output.tail(), &self.top),
            Ok(Err(cause)) => (CheckStatus::CouldNotRun, format!("{line} was not run: {cause:#}")),
            Err(_) => {
                let limit = self.time_limit.as_secs();
                let why = format!("{line} was ended after {limit} s; `lisa checks --timeout` allows it longer");
                (CheckStatus::CouldNotRun, why)
            }
        })
    }

    fn confine(&self, line: String) -> Result<(Command, Enclosure)> {
        let Reach { writable, has_network } = self.reach.clone();
        // Only what exists can be allowed, and cargo's folder may not yet.
        writable.iter().filter(|dir| **dir != self.top).for_each(|dir| _ = std::fs::create_dir_all(dir));
        let mut enclosure = Enclosure::new(&Bounds { writable, hidden: self.config.home.root(), has_network })?;
        enclosure.allow_loopback();
        // Nobody approves the code that they run, so it gets no way to plant a hook.
        enclosure.keep(&self.top.join(".git"));
        let mut spawn = shell::spawn(line, &self.config, &self.top);
        let mut set = |name: &str, value: &str| _ = spawn.env.insert(name.into(), value.into());
        CACHES.iter().for_each(|name| set(name, &enclosure.scratch().join(name).to_string_lossy()));
        // Test runners then do not watch for changes.
        set("CI", "true");
        set("npm_config_update_notifier", "false");
        // Python would trust its cached copy of a file that was edited within the same second.
        set("PYTHONDONTWRITEBYTECODE", "1");
        if !has_network {
            set("CARGO_NET_OFFLINE", "true");
        }
        let mut command = enclosure.confine(spawn)?;
        lower_priority(&mut command);
        Ok((command, enclosure))
    }
}
