//! Advisories in a project's packages. A change stays if it removes one and breaks no test.

mod lockfile;
mod managers;

use anyhow::{Context, Result, bail, ensure};
use nodejs_semver::{Range, Version};
use serde::{Deserialize, Serialize};

use self::lockfile::Locked;
use self::managers::{Advisory, Manager, Scan};
use super::{Report, Run, Session, Suite, actions::plain, tagged};
use crate::base::files::{self, Access};
use crate::base::{clock, text};
use crate::npm::Registry;
use crate::orchestrator::checks::detect;
use crate::protocol::{Failure, FailureKind};
use crate::tools::Rewrite;

const REPORT: &str = "lisa-audit-report.md";
const BRIEF: &str = include_str!("../../../../assets/prompts/ci/audit.md");

#[derive(Serialize, Deserialize)]
pub struct Audit {
    pub fixed: Vec<Advisory>,
    pub remaining: Vec<Advisory>,
    /// What was tried, and how it ended.
    pub steps: Vec<String>,
}

impl Audit {
    pub fn summary(&self) -> String {
        format!("Advisories: {} fixed, {} left.", self.fixed.len(), self.remaining.len())
    }
}

struct Auditor<'a> {
    session: &'a Session<'a>,
    manager: Manager,
    lockfile: &'static str,
    /// With how each ran before any change.
    suites: Vec<(Suite, Report)>,
    scan: Scan,
    steps: Vec<String>,
}

pub fn audit(session: &mut Session, run: &mut Run) -> Result<()> {
    let (manager, lockfile) = Manager::of(&session.project.root)?;
    ensure!(
        session.find(manager.name()).is_some(),
        "{lockfile} is {0}'s, which is not installed; install {0}",
        manager.name()
    );
    let mut auditor =
        Auditor { session, manager, lockfile, suites: Vec::new(), scan: Scan::default(), steps: Vec::new() };
    auditor.scan = auditor.rescan()?;
    let mut fixed = auditor.scan.advisories.clone();
    if !fixed.is_empty() {
        auditor.mend()?;
    }
    let (remaining, steps) = (auditor.scan.advisories, auditor.steps);
    fixed.retain(|advisory| !remaining.contains(advisory));
    run.green = remaining.is_empty();
    let audit = run.audit.insert(Audit { fixed, remaining, steps });
    let advice = if run.green { String::new() } else { advice(session, audit)? };
    let day = clock::local(run.at, "%Y-%m-%d");
    files::replace(&session.project.root.join(REPORT), markdown(audit, &day, &advice), Access::Ordinary)?;
    session.say(format!("Wrote {REPORT}."));
    Ok(())
}

impl Auditor<'_> {
    /// Its standard output alone and whole, and how it ended.
    fn output(&self, line: &str) -> Result<(String, super::session::Ran)> {
        let scratch = tempfile::Builder::new().prefix("lisa-audit-").tempdir()?;
        let file = scratch.path().join("output");
        let ran = self
            .session
            .shell_into(&format!("{line} > {}", shlex::try_quote(&file.to_string_lossy())?), scratch.path())?;
        Ok((files::read_text(&file)?.unwrap_or_default(), ran))
    }

    fn rescan(&self) -> Result<Scan> {
        let scan = match self.manager.scanning() {
            Some(line) => self.run_audit(line)?,
            None => self.ask_registry(Locked::by_yarn)?,
        };
        self.session.say(format!("Advisories: {}", scan.advisories.len()));
        Ok(scan)
    }

    fn run_audit(&self, line: &str) -> Result<Scan> {
        self.session.step(format!("Running {line}"));
        let (output, ran) = self.output(line)?;
        let said = format!("{} {output}", ran.excerpt());
        match self.manager.read(&output, ran.succeeded()) {
            Some(scan) => Ok(scan),
            // Tried first all the same, because only pnpm can log in to a private registry.
            None if said.contains("ERR_PNPM_AUDIT_BAD_RESPONSE") => self.ask_registry(Locked::by_pnpm),
            None => bail!(
                "`{line}` gave no report; check that the registry can be reached. It says: {}",
                text::fit(&text::one_line(&said), 400)
            ),
        }
    }

    fn ask_registry(&self, read: fn(&str) -> Result<Locked>) -> Result<Scan> {
        let (project, lockfile, name) = (self.session.project, self.lockfile, self.manager.name());
        self.session.step(format!("Asking the registry about {lockfile}"));
        let locked = read(&files::read_text(&project.root.join(lockfile))?.unwrap_or_default())
            .with_context(|| format!("{lockfile} cannot be read; have `{name} install` write it anew"))?;
        let (address, _) = self.output(&format!("{name} --silent config get registry"))?;
        let ask = async { Registry::at(&project.config, &address).await?.advisories(&locked.versions).await };
        Ok(Scan::of(&self.session.wait_for(ask)??, &locked))
    }

    fn mend(&mut self) -> Result<()> {
        let (session, root) = (self.session, &self.session.project.root);
        if detect::lacks_packages(root) {
            session.install("The packages are not installed, and the tests need them.", self.manager.installing())?;
        }
        for suite in session.project.main_suites(None) {
            let report = session.test_all(&suite)?;
            // A suite that fails without naming a test cannot show that one more has broken.
            self.suites.extend((report.is_green() || report.passed().next().is_some()).then_some((suite, report)));
        }
        let packages =
            Vec::from_iter(self.scan.implicated.iter().map(String::as_str).filter(|it| crate::npm::is_name(it)));
        self.attempt("Fixes within the allowed versions", None, &self.manager.fixing(&packages)?)?;
        if self.suites.is_empty() {
            let why = "No minor upgrade was tried, for no passing test could tell whether it breaks something.";
            self.steps.extend((!self.scan.advisories.is_empty()).then(|| why.into()));
            return Ok(());
        }
        let manifest = detect::manifest(root);
        let kinds = ["dependencies", "devDependencies", "optionalDependencies"];
        for (name, spec) in kinds.iter().filter_map(|kind| manifest[kind].as_object()).flatten() {
            let spec = spec.as_str().filter(|_| self.scan.implicated.contains(name) && crate::npm::is_name(name));
            let Some((spec, newer)) = spec.zip(spec.map(|it| self.minor_upgrade(name, it)).transpose()?.flatten())
            else {
                continue;
            };
            let old = files::read_text(&root.join("package.json"))?.unwrap_or_default();
            let entry = regex::Regex::new(&format!(r#"("{}"\s*:\s*"){}""#, regex::escape(name), regex::escape(spec)))?;
            let new = entry.replace_all(&old, format!("${{1}}{newer}\""));
            self.attempt(&format!("{name} from {spec} to {newer}"), Some(&new), self.manager.installing())?;
        }
        Ok(())
    }

    /// The newest of its major version, for a package that is pinned more narrowly than that.
    fn minor_upgrade(&self, name: &str, spec: &str) -> Result<Option<String>> {
        let number = spec.trim_start_matches(['~', '=']);
        let Some(current) = Version::parse(number).ok().filter(|it| it.to_string() == number) else { return Ok(None) };
        let compatible = Range::parse(format!("^{current}"))?;
        let versions = managers::versions(&self.output(&self.manager.listing_versions(name)?)?.0);
        let newest = versions.into_iter().filter(|version| compatible.satisfies(version) && *version > current).max();
        Ok(newest.map(|newest| spec.replace(number, &newest.to_string())))
    }

    /// Writes `manifest`, runs `line`, and keeps or undoes what came of it.
    fn attempt(&mut self, what: &str, manifest: Option<&str>, line: &str) -> Result<()> {
        let (session, start) = (self.session, self.session.edits.mark());
        session.step(format!("Trying: {what}"));
        let paths = ["package.json", self.lockfile].map(|name| session.project.root.join(name));
        let old = [files::read(&paths[0])?, files::read(&paths[1])?];
        manifest.map(|manifest| files::replace(&paths[0], manifest, Access::Ordinary)).transpose()?;
        let ran = session.shell(line);
        for (path, old) in paths.into_iter().zip(old) {
            session.edits.add(&Rewrite { new: files::read(&path)?, path, old, mode: None })?;
        }
        let ran = ran?;
        // `npm audit fix` fails whenever an advisory is left.
        let has_failed = !ran.succeeded() && !line.contains("audit fix");
        let failure = || format!("`{line}` fails: {}", text::fit(&text::one_line(&ran.excerpt()), 300));
        let verdict = match (has_failed, session.changed(start)?.is_empty()) {
            (true, true) => failure(),
            (false, true) => "nothing to change".into(),
            (true, false) => self.take_back(start, &failure())?,
            (false, false) => match (self.rescan()?, self.broken()?) {
                (_, Some(why)) => self.take_back(start, &why)?,
                (scan, None) if scan.advisories.len() >= self.scan.advisories.len() => {
                    self.take_back(start, "it removes no advisory")?
                }
                (scan, None) => {
                    self.scan = scan;
                    if self.suites.is_empty() { "kept, untested" } else { "kept, and no test broke" }.into()
                }
            },
        };
        session.edits.keep()?;
        session.say(format!("{what}: {verdict}."));
        self.steps.push(format!("{what}: {verdict}."));
        Ok(())
    }

    fn broken(&self) -> Result<Option<String>> {
        for (suite, before) in &self.suites {
            if let Some(why) = self.session.test_all(suite)?.broken_since(before) {
                return Ok(Some(why));
            }
        }
        Ok(None)
    }

    fn take_back(&self, start: crate::tools::Mark, why: &str) -> Result<String> {
        self.session.undo(start)?;
        let (line, ran) = (self.manager.installing(), self.session.shell(self.manager.installing())?);
        ensure!(ran.succeeded(), "an upgrade is undone, but `{line}` fails; run it yourself:\n{}", ran.excerpt());
        Ok(format!("undone, because {why}"))
    }
}

/// The report is worth having without a model too.
fn advice(session: &mut Session, audit: &Audit) -> Result<String> {
    session.step("Asking for advice on the rest");
    let data = tagged(&[("advisories", &table(&audit.remaining)), ("tried", &audit.steps.join("\n"))]);
    match session.ask_with(&format!("{BRIEF}{data}"), &["read", "ls", "glob", "grep"]) {
        Err(error) if error.downcast_ref::<Failure>().is_none_or(|it| it.kind != FailureKind::Cancelled) => {
            session.say(format!("The report has no advice of hers: {error:#}"));
            Ok(String::new())
        }
        advice => advice,
    }
}

fn table(advisories: &[Advisory]) -> String {
    let row = |Advisory { package, severity, title, url, range }: &Advisory| {
        format!("| {} |\n", [package, severity, range, title, url].map(|cell| plain(cell)).join(" | "))
    };
    String::from("| Package | Severity | Versions | Advisory | More |\n|---|---|---|---|---|\n")
        + &String::from_iter(advisories.iter().map(row))
}

fn markdown(audit: &Audit, day: &str, advice: &str) -> String {
    let listed = |advisories: &[Advisory]| if advisories.is_empty() { String::new() } else { table(advisories) };
    let sections = [
        ("Left", listed(&audit.remaining)),
        ("Advice, written by a model", advice.into()),
        ("Fixed", listed(&audit.fixed)),
        ("Tried", audit.steps.iter().map(|step| format!("- {}\n", plain(step))).collect()),
    ];
    let sections = sections.iter().filter(|(_, body)| !body.is_empty());
    let sections: String = sections.map(|(title, body)| format!("\n## {title}\n\n{}\n", body.trim_end())).collect();
    format!("# Audit of {day}\n\n{}\n{sections}", audit.summary())
}
