//! npm, pnpm and both Yarns: their commands, and their reports of advisories.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lockfile::Locked;
use crate::base::json::{items, string};
use crate::orchestrator::checks::detect;

/// The gravest first.
const SEVERITIES: [&str; 4] = ["critical", "high", "moderate", "low"];
const REGISTRY_KEYS: [&str; 4] = ["severity", "title", "url", "vulnerable_versions"];

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Npm,
    Pnpm,
    ClassicYarn,
    Yarn,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Advisory {
    pub package: String,
    pub severity: String,
    pub title: String,
    pub url: String,
    /// The versions that it concerns.
    pub range: String,
}

#[derive(Default)]
pub struct Scan {
    pub advisories: Vec<Advisory>,
    /// The packages that have an advisory, and those that are known to bring one in.
    pub implicated: BTreeSet<String>,
}

impl Manager {
    /// With its lockfile.
    pub fn of(root: &Path) -> Result<(Self, &'static str)> {
        let lockfiles: &[_] = match detect::package_manager(root) {
            "pnpm" => &["pnpm-lock.yaml"],
            "yarn" => &["yarn.lock"],
            _ => &["npm-shrinkwrap.json", "package-lock.json"],
        };
        let lockfile = lockfiles.iter().copied().find(|name| root.join(name).is_file());
        let lockfile = lockfile.with_context(|| {
            format!("{} has no lockfile of npm, Yarn or pnpm; install its packages first", root.display())
        })?;
        let manager = match lockfile {
            "pnpm-lock.yaml" => Self::Pnpm,
            "yarn.lock" if detect::text(root, lockfile).is_some_and(|it| it.contains("\n__metadata:")) => Self::Yarn,
            "yarn.lock" => Self::ClassicYarn,
            _ => Self::Npm,
        };
        Ok((manager, lockfile))
    }

    pub fn name(self) -> &'static str {
        ["npm", "pnpm", "yarn", "yarn"][self as usize]
    }

    /// `None` for Yarn 1, whose audit asks a fixed address that is retired.
    pub fn scanning(self) -> Option<&'static str> {
        match self {
            Self::Npm => Some("npm audit --json"),
            Self::Pnpm => Some("pnpm audit --json"),
            Self::ClassicYarn => None,
            Self::Yarn => Some("yarn npm audit --all --recursive --no-deprecations --json"),
        }
    }

    /// Under `CI`, most refuse to change the lockfile unless told.
    pub fn installing(self) -> &'static str {
        ["npm install --no-audit", "pnpm install --no-frozen-lockfile", "yarn install", "yarn install --no-immutable"]
            [self as usize]
    }

    /// Moves these to the newest versions that are allowed already.
    pub fn fixing(self, packages: &[&str]) -> Result<String> {
        let names = shlex::try_join(packages.iter().copied())?;
        Ok(match self {
            Self::Npm => "npm audit fix".into(),
            // One at a time: named beside a direct dependency, a deeper one is left as it is.
            Self::Pnpm => format!("printf '%s\\n' {names} | xargs -n 1 pnpm update --no-save --depth Infinity"),
            Self::ClassicYarn => format!("yarn upgrade {names}"),
            Self::Yarn => format!("yarn up --recursive {names}"),
        })
    }

    pub fn listing_versions(self, package: &str) -> Result<String> {
        let name = shlex::try_quote(package)?;
        Ok(match self {
            Self::Npm | Self::Pnpm => format!("{} view {name} versions --json", self.name()),
            Self::ClassicYarn => format!("yarn info {name} versions --json"),
            Self::Yarn => format!("yarn npm info {name} --fields versions --json"),
        })
    }

    /// `None` if it is no report, as when the registry was not reached.
    pub fn read(self, output: &str, succeeded: bool) -> Option<Scan> {
        let mut scan = Scan::default();
        // Yarn prints a line for each advisory, and so nothing if there is none.
        let mut is_report = self == Self::Yarn && succeeded;
        for document in documents(output) {
            match self {
                Self::Npm => {
                    let packages = document["vulnerabilities"].as_object()?;
                    scan.implicated.extend(packages.keys().cloned());
                    let causes =
                        packages.values().flat_map(|package| items(&package["via"])).filter(|via| via.is_object());
                    causes.for_each(|cause| scan.add(&cause["name"], cause, ["severity", "title", "url", "range"]));
                }
                Self::Pnpm => {
                    document["advisories"].as_object()?.values().for_each(|advisory| scan.add_classic(advisory))
                }
                Self::Yarn if document["children"].is_object() => {
                    let found = &document["children"];
                    scan.add(&document["value"], found, ["Severity", "Issue", "URL", "Vulnerable Versions"]);
                    let dependents = items(&found["Dependents"]).filter_map(|it| it.as_str()?.rsplit_once('@'));
                    scan.implicated.extend(dependents.map(|(name, _)| name.into()));
                }
                Self::ClassicYarn | Self::Yarn => continue,
            }
            is_report = true;
        }
        is_report.then_some(scan)
    }
}

impl Scan {
    /// From the registry's own answer about a lockfile.
    pub fn of(found: &BTreeMap<String, Vec<Value>>, locked: &Locked) -> Self {
        let mut scan = Self::default();
        for (name, advisories) in found {
            advisories.iter().for_each(|advisory| scan.add(&name.as_str().into(), advisory, REGISTRY_KEYS));
        }
        locked.add_dependents(&mut scan.implicated);
        scan
    }

    fn add(&mut self, package: &Value, found: &Value, keys: [&str; 4]) {
        let [severity, title, url, range] = keys.map(|key| string(&found[key]));
        let advisory = Advisory { package: string(package), severity, title, url, range };
        self.implicated.insert(advisory.package.clone());
        self.advisories.extend((!self.advisories.contains(&advisory)).then_some(advisory));
        self.advisories.sort_by_key(|it| SEVERITIES.iter().take_while(|severity| **severity != it.severity).count());
    }

    /// In the form that npm had until version 6.
    fn add_classic(&mut self, advisory: &Value) {
        self.add(&advisory["module_name"], advisory, REGISTRY_KEYS);
        let paths = items(&advisory["findings"]).flat_map(|finding| items(&finding["paths"])).filter_map(Value::as_str);
        let steps = paths.flat_map(|path| path.split('>')).map(|step| crate::npm::split_version(step.trim()).0);
        self.implicated.extend(steps.filter(|name| crate::npm::is_name(name)).map(String::from));
    }
}

/// What [`Manager::listing_versions`] has printed.
pub fn versions(output: &str) -> Vec<nodejs_semver::Version> {
    let in_document = |document: Value| {
        let list = document.get("versions").or(document.get("data")).unwrap_or(&document);
        Vec::from_iter(items(list).filter_map(|version| version.as_str()?.parse().ok()))
    };
    documents(output).flat_map(in_document).collect()
}

fn documents(output: &str) -> impl Iterator<Item = Value> {
    serde_json::Deserializer::from_str(output).into_iter().map_while(Result::ok)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_scan_is_not_a_clean_one() {
        for (manager, output) in [
            (Manager::Npm, r#"{"message": "request failed", "error": {"summary": ""}}"#),
            (Manager::Pnpm, r#"{"error": {"code": "ERR_PNPM_AUDIT_BAD_RESPONSE"}}"#),
            (Manager::Yarn, "Internal Error"),
            (Manager::Npm, ""),
        ] {
            assert!(manager.read(output, false).is_none(), "{output}");
        }
    }

    #[test]
    fn fuzzed_reports_implicate_each_package_with_an_advisory() {
        let classic = serde_json::json!({"module_name": "a", "severity": "low", "findings": [{"paths": ["b@1>a"]}]});
        let reports = serde_json::json!([
            {"vulnerabilities": {"a": {"via": ["b", {"name": "a", "severity": "high"}]}}},
            {"advisories": {"1": classic}, "versions": ["1.0.0-rc.1"]},
            {"value": "a", "children": {"Severity": "low", "Dependents": ["b@npm:1"]}},
        ]);
        crate::base::fuzz::json(reports.as_array().unwrap(), |report| {
            let managers = [Manager::Npm, Manager::Pnpm, Manager::Yarn];
            for scan in managers.into_iter().filter_map(|manager| manager.read(&report.to_string(), false)) {
                assert!(scan.advisories.iter().all(|it| scan.implicated.contains(&it.package)));
            }
            versions(&report.to_string());
        });
    }
}
