//! A project as `lisa ci` sees it: its settings, and the suites that they or its files name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::settings::FILE;
use super::{Flags, Runner, Settings, Suite, TestType};
use crate::base::files;
use crate::config::Config;
use crate::orchestrator::checks::detect;
use crate::protocol::FailureKind;
use crate::{git, trust};

const MANIFESTS: [&str; 6] = [FILE, "package.json", "Cargo.toml", "pyproject.toml", "pytest.ini", "setup.cfg"];

pub struct Project {
    /// Canonical. Files are named relative to it.
    pub root: PathBuf,
    /// The name of its fix memory and its history.
    pub id: String,
    /// With the project's model.
    pub config: Config,
    pub settings: Settings,
    /// Its `files` exist, and are relative to the root.
    pub flags: Flags,
    pub warnings: Vec<String>,
    skipped: GlobSet,
}

impl Project {
    /// The nearest folder with a manifest, within the repository.
    pub fn root_of(cwd: &Path) -> Result<PathBuf> {
        let cwd = cwd.canonicalize()?;
        let top = git::top(&cwd).unwrap_or_else(|| cwd.clone());
        let mut within = cwd.ancestors().take_while(|dir| dir.starts_with(&top));
        Ok(within.find(|dir| MANIFESTS.iter().any(|name| dir.join(name).is_file())).unwrap_or(&top).into())
    }

    pub fn open(config: Config, flags: Flags) -> Result<Self> {
        let root = Self::root_of(&config.caller.cwd)?;
        let (settings, mut warnings) = Settings::read(&root)?;
        let manifest = files::read_json::<serde_json::Value>(&root.join("package.json"));
        warnings
            .extend(manifest.err().map(|error| format!("{error:#}. Until it is mended, its scripts are not seen.")));
        Ok(Self { warnings, ..Self::with(config, flags, settings)? })
    }

    pub fn with(mut config: Config, mut flags: Flags, settings: Settings) -> Result<Self> {
        let root = Self::root_of(&config.caller.cwd)?;
        for file in &mut flags.files {
            let found = config.caller.path(&*file).canonicalize().ok();
            let inside = found.and_then(|path| Some(path.strip_prefix(&root).ok()?.to_str()?.to_owned()));
            let mistake = || FailureKind::Usage.because(format!("--files: there is no {file} in {}", root.display()));
            *file = inside.ok_or_else(mistake)?;
        }
        config.caller.model = settings.model_for(&config);
        let id = flags.project_id.clone().unwrap_or_else(|| trust::project_of(&root).display().to_string());
        Ok(Self { skipped: skipped(&settings)?, root, id, config, settings, flags, warnings: Vec::new() })
    }

    /// The line that adds a package of npm's for development.
    pub fn adding(&self, package: &str) -> String {
        let manager = detect::package_manager(&self.root);
        format!("{manager} {} -D {package}", if manager == "npm" { "install" } else { "add" })
    }

    /// Whether the settings say to leave a file alone.
    pub fn skips(&self, file: &str) -> bool {
        Path::new(file).ancestors().any(|path| self.skipped.is_match(path))
    }

    /// Whether `--files` has the file or one of its folders, or is not given.
    pub fn selects(&self, file: &str) -> bool {
        self.flags.files.is_empty() || self.flags.files.iter().any(|given| Path::new(file).starts_with(given))
    }

    /// Its files, in order, without those that are ignored or hidden, or belong to installed packages.
    pub fn files(&self) -> impl Iterator<Item = String> {
        let mut walk = ignore::WalkBuilder::new(&self.root);
        walk.require_git(false).sort_by_file_name(Ord::cmp);
        walk.filter_entry(|entry| !["node_modules", "target", "venv"].iter().any(|name| entry.file_name() == *name));
        let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        files.filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_str()?.to_owned()))
    }

    /// What `heal` runs: the suites of the types that are asked for, or else the main ones, or else those end to end.
    pub fn chosen_suites(&self) -> Result<Vec<Suite>> {
        let asked = self.flags.test_type.map_or(self.settings.test_types.clone(), |one| vec![one]);
        let mut suites = Vec::new();
        for suite in asked.iter().flat_map(|kind| self.suites(*kind)) {
            if !suites.contains(&suite) {
                suites.push(suite);
            }
        }
        if asked.is_empty() {
            suites = Some(self.main_suites(None)).filter(|it| !it.is_empty()).unwrap_or(self.suites(TestType::E2e));
        }
        let kind = if asked == [TestType::E2e] { "end-to-end " } else { "" };
        let root = self.root.display();
        ensure!(!suites.is_empty(), "found no {kind}tests in {root}; name their command with --command, or in {FILE}");
        Ok(suites)
    }

    /// Empty if the project has none of that type.
    pub fn suites(&self, kind: TestType) -> Vec<Suite> {
        match kind {
            TestType::Unit | TestType::Integration => self.main_suites(Some(kind)),
            TestType::E2e => self.e2e_suite().into_iter().collect(),
        }
    }

    /// All but those end to end. A script such as `test:unit` is taken for its type.
    pub fn main_suites(&self, kind: Option<TestType>) -> Vec<Suite> {
        let script = kind.map(|kind| if kind == TestType::Unit { "test:unit" } else { "test:integration" });
        let root = &self.root;
        if let Some(command) = self.flags.command.as_ref().or(self.settings.test_command.as_ref()) {
            return vec![Suite::of_command(command, root)];
        }
        let mut found = Vec::from_iter(detect::commands(root).iter().map(|line| Suite::of_command(line, root)));
        let manager = detect::package_manager(root);
        let test_script = found.iter().position(|suite| suite.command.starts_with(manager)).map(|at| found.remove(at));
        let script = script.and_then(|name| self.script(name)).or(test_script);
        // A script that hides its runner, as `jest && eslint .` does, gives no report.
        let node = match script {
            Some(script) if script.runner.is_some() => Some(script),
            script => {
                let is_hidden = |runner: &Runner| script.as_ref().is_none_or(|it| it.program.contains(runner.name()));
                self.used_runner(false).filter(is_hidden).map(|runner| Suite::of_runner(runner, root)).or(script)
            }
        };
        if node.is_some() {
            found.retain(|suite| suite.runner.is_some());
        }
        found.extend(node.filter(|suite| !suite.runner.is_some_and(Runner::is_e2e)));
        let Some(named) = self.settings.testing_framework else { return found };
        vec![found.into_iter().find(|suite| suite.runner == Some(named)).unwrap_or(Suite::of_runner(named, root))]
    }

    fn e2e_suite(&self) -> Option<Suite> {
        if let Some(command) = self.flags.command.as_ref().or(self.settings.e2e_command.as_ref()) {
            return Some(Suite::of_command(command, &self.root));
        }
        let named = self.settings.e2e_framework;
        let fits = |runner: Runner| named.map_or(runner.is_e2e(), |named| named == runner);
        let mut scripts = ["test:e2e", "e2e", "test"].into_iter().filter_map(|name| self.script(name));
        let script = scripts.find(|suite| suite.runner.is_some_and(fits));
        let runner = || Some(Suite::of_runner(named.or(self.used_runner(true))?, &self.root));
        script.or_else(runner).or_else(|| self.script("test:e2e"))
    }

    fn script(&self, name: &str) -> Option<Suite> {
        let command = format!("{} run {name}", detect::package_manager(&self.root));
        detect::manifest(&self.root)["scripts"][name].is_string().then(|| Suite::of_command(&command, &self.root))
    }

    fn used_runner(&self, is_e2e: bool) -> Option<Runner> {
        let mut runners = Runner::value_variants().iter().copied();
        runners.find(|runner| runner.package().is_some() && runner.is_e2e() == is_e2e && runner.is_used_in(&self.root))
    }
}

/// Files and folders are matched at any depth, and paths from the root.
fn skipped(settings: &Settings) -> Result<GlobSet> {
    let anywhere = settings.skip_files.iter().chain(&settings.skip_dirs).map(|written| ("**/", written));
    let mut set = GlobSetBuilder::new();
    for (start, written) in anywhere.chain(settings.skip_paths.iter().map(|written| ("", written))) {
        let plain = written.replace('\\', "/");
        let pattern = format!("{start}{}", plain.trim_start_matches("./").trim_matches('/'));
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
        set.add(glob.with_context(|| format!("{FILE}: `{written}` is no pattern for files"))?);
    }
    Ok(set.build()?)
}
