//! One run of a `lisa ci` command in a trusted project: its commands, her loop, and her edits.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::report::{NO_TESTS, Status, Test};
use super::{Project, Report, Runner, Suite, reporters};
use crate::base::files::create_private_dir;
use crate::base::lock::Lock;
use crate::base::spawn::{Spawn, find_program};
use crate::base::{block_on, sha256_hex, text};
use crate::client::Client;
use crate::grant::Sandbox;
use crate::jobs::Output;
use crate::jobs::shell::{self, Stragglers};
use crate::orchestrator::checks::{self, detect, verdict};
use crate::protocol::{CheckStatus, FailureKind};
use crate::sandbox::{Bounds, Enclosure};
use crate::store::Store;
use crate::tools::{EditLog, Mark};
use crate::trust;
use crate::workflows::own_loop::{self, FILE_TOOLS, Task};
use crate::workflows::presence::Presence;

const OUTPUT_BYTES: usize = 12 << 10;
const WITHOUT_TESTS: [&str; 4] = ["No tests found", "No test files found", "no tests ran", "no spec files were found"];

/// The person's end.
pub trait Console {
    /// Her words and calls, in pieces.
    fn stream(&self, piece: &str);
    /// An error if there is nobody to ask.
    fn confirm(&self, question: &str) -> Result<bool>;
}

pub struct Session<'a> {
    pub project: &'a Project,
    pub console: &'a dyn Console,
    pub store: Store,
    /// What is not kept is undone when the session ends, or after a crash when the next one begins.
    pub edits: EditLog,
    presence: Presence,
    client: &'a mut Client,
    stop: CancellationToken,
    time_limit: Duration,
    _only_one: Lock,
}

/// How a shell line ended.
pub struct Ran {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    /// Both streams, without colours.
    pub output: String,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// Short enough for a model or an error.
    pub fn excerpt(&self) -> String {
        text::without_middle(self.output.trim(), OUTPUT_BYTES, |bytes| format!("[{bytes} bytes left out]"))
    }
}

impl<'a> Session<'a> {
    pub fn begin(
        project: &'a Project,
        client: &'a mut Client,
        console: &'a dyn Console,
        presence: Presence,
        stop: CancellationToken,
    ) -> Result<Self> {
        let Project { config, root, .. } = project;
        trust::require(config, root, "its tests")?;
        let own = config.home.join("ci").join(&sha256_hex(root.as_os_str().as_encoded_bytes())[..16]);
        create_private_dir(&own)?;
        let lock = Lock::try_on(File::create(own.join("lock"))?)?;
        let session = Self {
            _only_one: lock
                .with_context(|| format!("another `lisa ci` is at work in {}; wait for it", root.display()))?,
            store: Store::open(&config.home)?,
            edits: EditLog(own.join("edits")),
            time_limit: checks::edits(config, root)?.time_limit(),
            project,
            console,
            presence,
            client,
            stop,
        };
        if session.edits.mark() != Mark::default() {
            session.say("The last run here was cut short. Its unverified edits are undone.");
            session.undo(Mark::default())?;
        }
        Ok(session)
    }

    pub fn say(&self, line: impl AsRef<str>) {
        self.presence.say(line.as_ref());
    }

    /// It is also shown in the roster, so it holds only names and counts.
    pub fn step(&self, line: impl AsRef<str>) {
        self.presence.step(line.as_ref());
    }

    /// The files that differ from how they were at the mark.
    pub fn changed(&self, mark: Mark) -> Result<Vec<String>> {
        Ok(self.edits.since(mark)?.iter().map(|edit| self.name(&edit.path)).collect())
    }

    /// Takes back her edits since the mark.
    pub fn undo(&self, mark: Mark) -> Result<()> {
        for left in self.edits.undo(mark)? {
            self.say(format!("{} has changed since she edited it, so it is left as it is.", self.name(&left)));
        }
        Ok(())
    }

    /// A path relative to the root.
    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.project.root).unwrap_or(path).display().to_string()
    }

    /// Gives her a prompt and her file tools, which can write only in the project. It returns her last reply.
    pub fn ask_her(&mut self, prompt: &str) -> Result<String> {
        self.ask_with(prompt, FILE_TOOLS)
    }

    pub fn ask_with(&mut self, prompt: &str, tools: &[&str]) -> Result<String> {
        ensure!(!self.stop.is_cancelled(), cancelled());
        let Project { config, root, .. } = self.project;
        let sandbox = Some(config.sandbox()?.max(Sandbox::WorkspaceWrite));
        let task = Task { prompt, dir: root, tools, sandbox, edit_log: Some(&self.edits.0) };
        own_loop::run(self.client, &config.caller, &task, &mut |piece| self.console.stream(piece))
    }

    /// Without her keys, and with the project's own programs first on the path.
    fn spawn(&self, line: &str) -> Spawn {
        let Project { config, root, .. } = self.project;
        let mut spawn = shell::spawn(line.into(), config, root);
        let own = root.ancestors().map(|dir| dir.join("node_modules/.bin")).filter(|dir| dir.is_dir());
        let path = Vec::from_iter(own.map(|dir| dir.display().to_string()).chain(spawn.env.remove("PATH")));
        spawn.env.extend((!path.is_empty()).then(|| ("PATH".into(), path.join(":"))));
        // No watching for changes; and Python would trust its cached copy of a file edited within the same second.
        let fixed = [("CI", "true"), ("PYTHONDONTWRITEBYTECODE", "1"), ("npm_config_update_notifier", "false")];
        spawn.env.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        spawn
    }

    /// Runs a line in the root, in her sandbox if one is set.
    pub fn shell(&self, line: &str) -> Result<Ran> {
        self.execute(self.spawn(line), None)
    }

    /// The same, for a line that writes into `scratch` too.
    pub fn shell_into(&self, line: &str, scratch: &Path) -> Result<Ran> {
        self.execute(self.spawn(line), Some(scratch))
    }

    pub fn find(&self, program: &str) -> Option<PathBuf> {
        find_program(program, &self.spawn("").env, &self.project.root)
    }

    fn execute(&self, spawn: Spawn, also_writable: Option<&Path>) -> Result<Ran> {
        let Project { config, root, .. } = self.project;
        let writable = [root.as_path()].into_iter().chain(also_writable).map(Into::into).collect();
        let bounds = Bounds { writable, hidden: config.home.root(), has_network: config.sandbox_has_network() };
        let mut enclosure = (config.sandbox()? != Sandbox::None).then(|| Enclosure::new(&bounds)).transpose()?;
        enclosure.iter_mut().for_each(Enclosure::allow_loopback);
        let command = match &enclosure {
            Some(enclosure) => enclosure.confine(spawn)?,
            None => spawn.command()?,
        };
        let output = Output::default();
        let run =
            async { tokio::time::timeout(self.time_limit, shell::execute(command, &output, Stragglers::End)).await };
        Ok(Ran { status: self.wait_for(run)?.ok().transpose()?, output: output.text() })
    }

    /// Fails if the person interrupts it.
    pub fn wait_for<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        block_on(self.stop.run_until_cancelled(work))?.ok_or_else(cancelled)
    }

    /// Runs `files`, or with none the whole suite. A runner that cannot be given files runs more.
    pub fn test(&self, suite: &Suite, files: &[&str]) -> Result<Report> {
        let scratch = tempfile::Builder::new().prefix("lisa-report-").tempdir()?;
        let report = scratch.path().join("report");
        let files = Vec::from_iter(files.iter().copied().filter(|file| *file != super::WHOLE_SUITE));
        let own = suite.runner.map(|runner| runner.arguments(&suite.program, &report, &files)).unwrap_or_default();
        let mut spawn = self.spawn(&suite.line_with(&own)?);
        if suite.runner == Some(Runner::Playwright) {
            spawn.env.insert("PLAYWRIGHT_JSON_OUTPUT_NAME".into(), report.display().to_string());
        }
        let ran = self.execute(spawn, Some(scratch.path()))?;
        let read = |runner| reporters::read(runner, scratch.path(), &ran.output, &self.project.root);
        let mut tests = suite.runner.map(read).unwrap_or_default();
        let obstacle = self.obstacle(suite, &ran, &tests);
        if !ran.succeeded() && !tests.iter().any(|test| matches!(test.status, Status::Failed(_))) {
            // It broke off before it could report, most often on a file that does not load.
            let file = suite
                .runner
                .filter(|_| tests.is_empty())
                .and_then(|_| reporters::culprit(&ran.output, &self.project.root));
            let why = obstacle.clone().unwrap_or_else(|| ran.excerpt());
            tests.push(Test { file: file.unwrap_or_default(), name: String::new(), status: Status::Failed(why) });
        }
        let count = reporters::karma_count(&ran.output).filter(|_| suite.runner == Some(Runner::Karma));
        Ok(Report { tests, obstacle, count, names_passes: suite.runner.is_some_and(|runner| runner != Runner::Karma) })
    }

    /// Runs the whole suite, and tells the person.
    pub fn test_all(&self, suite: &Suite) -> Result<Report> {
        self.step(format!("Running {}", suite.command));
        let report = self.test(suite, &[])?;
        if report.obstacle.is_none() {
            let passed = Some(report.passed().count()).filter(|it| *it > 0).map(|count| format!("{count} passed, "));
            let failed = report.failures().count().to_string() + " failed";
            let failed = if report.lacks_only_coverage() { "but the coverage is below its threshold" } else { &failed };
            self.say(format!("{}{failed}", passed.unwrap_or_default()));
        }
        Ok(report)
    }

    fn obstacle(&self, suite: &Suite, ran: &Ran, tests: &[Test]) -> Option<String> {
        let command = &suite.command;
        let Some(status) = ran.status else {
            let limit = self.time_limit.as_secs();
            return Some(format!("{command} was ended after {limit} s; `lisa checks --timeout` allows it longer"));
        };
        let says = |words: &str| !status.success() && ran.output.contains(words);
        if suite.runner == Some(Runner::Playwright) && says("Executable doesn't exist") {
            return Some("Playwright has no browser; `npx playwright install` gets one".into());
        }
        if status.success() || !tests.is_empty() {
            return None;
        }
        let why = match verdict::of(&suite.program, status, &ran.output, &self.project.root) {
            _ if WITHOUT_TESTS.into_iter().any(says) => format!("{command} {NO_TESTS}"),
            _ if says("Missing script: ") || says("Couldn't find a script named") => {
                format!("{command} names no script")
            }
            _ if says("No binary for ") || says("Cannot start ") => format!("{command} could not start a browser"),
            (CheckStatus::CouldNotRun, why) => why,
            _ => return None,
        };
        Some(format!("{why}\n{}", ran.excerpt()))
    }

    /// Installs the suite's runner if it is missing, and the person agrees.
    pub fn provide(&self, suite: &Suite) -> Result<()> {
        let Some(runner) = suite.runner else { return Ok(()) };
        let (root, name) = (&self.project.root, runner.name());
        let has = |program: &str| self.find(program).is_some();
        let manager = detect::package_manager(root);
        let line = match runner.package() {
            // With Yarn's Plug'n'Play there is no program to find.
            Some(_) if has(name) || root.join(".pnp.cjs").exists() => return Ok(()),
            Some(_) if runner.is_listed_in(root) || !suite.program.contains(name) => format!("{manager} install"),
            Some(package) => self.project.adding(package),
            None if runner == Runner::Cargo => return Ok(()),
            None => match suite.program.split_once(" -m pytest").filter(|(python, _)| !python.contains(' ')) {
                Some((python, _)) if !self.shell(&format!("{python} -c 'import pytest'"))?.succeeded() => {
                    format!("{python} -m pip install pytest")
                }
                None if suite.program.starts_with("pytest") && !has(name) => "python3 -m pip install pytest".into(),
                _ => return Ok(()),
            },
        };
        self.install(&format!("{name} is not installed."), &line)
    }

    /// Runs a line that installs something, after giving the reason and asking.
    pub fn install(&self, reason: &str, line: &str) -> Result<()> {
        if !self.console.confirm(&format!("{reason} Run `{line}`?"))? {
            bail!("{reason} Run `{line}`, and try again");
        }
        self.step(format!("Running {line}"));
        let ran = self.shell(line)?;
        ensure!(ran.succeeded(), "`{line}` failed:\n{}", ran.excerpt());
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.undo(Mark::default()) {
            self.say(format!("Her unverified edits could not be undone: {error:#}. The next run tries again."));
        }
    }
}

fn cancelled() -> anyhow::Error {
    FailureKind::Cancelled.because("interrupted")
}
