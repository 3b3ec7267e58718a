//! The packages in a lockfile of Yarn 1 or of pnpm before 11. Their own audits ask an address that npm's registry has
//! retired, so lisa asks about these itself.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use nodejs_semver::Version;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::npm::{Versions, split_version, unaliased};

#[derive(Default)]
pub struct Locked {
    pub versions: Versions,
    /// By a package, those that need it.
    needed_by: BTreeMap<String, BTreeSet<String>>,
}

impl Locked {
    pub fn by_yarn(text: &str) -> Result<Self> {
        let mut locked = Self::default();
        let file = yarn_lock_parser::parse_str(text).map_err(|_| anyhow!("it is not in Yarn's form"))?;
        for entry in file.entries {
            let (name, _) = unaliased(entry.name, entry.descriptors.first().map_or("", |(_, range)| range));
            let needs = entry.dependencies.iter().chain(&entry.optional_dependencies);
            locked.add(name, entry.version, needs.map(|(name, range)| unaliased(name, range).0));
        }
        Ok(locked)
    }

    pub fn by_pnpm(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Entry {
            #[serde(default)]
            dependencies: BTreeMap<String, IgnoredAny>,
            #[serde(default)]
            optional_dependencies: BTreeMap<String, IgnoredAny>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct File {
            lockfile_version: String,
            #[serde(default)]
            packages: BTreeMap<String, Entry>,
            #[serde(default)]
            snapshots: BTreeMap<String, Entry>,
        }
        // The usual bounds are too narrow for a large project.
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! { max_nodes: 10_000_000, max_events: 20_000_000 },
            with_snippet: false,
        };
        let file: File = serde_saphyr::from_str_with_options(text, options)?;
        ensure!(!file.lockfile_version.starts_with(['3', '4', '5']), "it is of a pnpm before 8");
        let mut locked = Self::default();
        for (key, entry) in file.packages.iter().chain(&file.snapshots) {
            // As `/name@1.0.0(peer@2.0.0)`, with the slash only until pnpm 8.
            let (name, version) = split_version(key.trim_start_matches('/').split('(').next().unwrap_or_default());
            let needs = entry.dependencies.keys().chain(entry.optional_dependencies.keys());
            locked.add(name, version.unwrap_or_default(), needs.map(String::as_str));
        }
        Ok(locked)
    }

    fn add<'a>(&mut self, name: &str, version: &str, needs: impl Iterator<Item = &'a str>) {
        // What comes from a folder or a repository has no version that the registry knows.
        if Version::parse(version).is_ok() {
            self.versions.entry(name.into()).or_default().insert(version.into());
        }
        needs.for_each(|need| _ = self.needed_by.entry(need.into()).or_default().insert(name.into()));
    }

    /// Adds every package that brings one of these in.
    pub fn add_dependents(&self, packages: &mut BTreeSet<String>) {
        let mut open = Vec::from_iter(packages.iter().cloned());
        while let Some(name) = open.pop() {
            open.extend(
                self.needed_by.get(&name).into_iter().flatten().filter(|it| packages.insert((*it).clone())).cloned(),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YARN: &str = "# A header\n# yarn lockfile v1\n\n\n\"@shop/top@^1.0.0\", \"@shop/top@~1.0.0\":\n  version \"1.0.0\"\n  \
        dependencies:\n    mid \"^2\"\n\nmid@^2:\n  version \"2.1.0\"\n  optionalDependencies:\n    old \"npm:deep@^1\"\n\n\
        \"old@npm:deep@^1\":\n  version \"1.0.1\"\n";
    const PNPM_8: &str = "lockfileVersion: '6.0'\npackages:\n  /@shop/top@1.0.0(mid@2.1.0):\n    dependencies: {mid: 2.1.0}\n  \
        /mid@2.1.0:\n    optionalDependencies: {deep: 1.0.1}\n  /deep@1.0.1:\n    dev: false\n";
    const PNPM_10: &str = "lockfileVersion: '9.0'\npackages:\n  '@shop/top@1.0.0': {}\n  own@file:own: {}\nsnapshots:\n  \
        '@shop/top@1.0.0(mid@2.1.0)':\n    dependencies: {mid: 2.1.0}\n  mid@2.1.0:\n    dependencies: {deep: 1.0.1}\n  \
        deep@1.0.1: {}\n";

    #[test]
    fn each_form_gives_the_same_packages_and_who_needs_them() {
        let yarn = [YARN.into(), YARN.replace('\n', "\r\n")].map(|text| Locked::by_yarn(&text));
        for locked in yarn.into_iter().chain([PNPM_8, PNPM_10].map(Locked::by_pnpm)).map(Result::unwrap) {
            let expected = serde_json::json!({"@shop/top": ["1.0.0"], "deep": ["1.0.1"], "mid": ["2.1.0"]});
            assert_eq!(serde_json::json!(locked.versions), expected);
            let mut packages = BTreeSet::from(["deep".into()]);
            locked.add_dependents(&mut packages);
            assert_eq!(Vec::from_iter(packages), ["@shop/top", "deep", "mid"]);
        }
    }

    #[test]
    fn what_cannot_be_read_is_not_taken_for_an_empty_file() {
        assert!(Locked::by_yarn(&YARN.replace("mid@^2:", "<<<<<<< HEAD\nmid@^2:")).is_err());
        for text in ["lockfileVersion: 5.4\npackages:\n  /deep/1.0.1: {}\n", "<<<<<<< HEAD\n", ""] {
            assert!(Locked::by_pnpm(text).is_err(), "{text}");
        }
    }

    #[test]
    fn fuzzed_lockfiles_give_only_versions() {
        crate::base::fuzz::text(&[YARN, PNPM_8, PNPM_10], |text| {
            for locked in [Locked::by_yarn(text), Locked::by_pnpm(text)].into_iter().flatten() {
                assert!(locked.versions.values().flatten().all(|version| Version::parse(version).is_ok()));
                locked.add_dependents(&mut locked.versions.keys().cloned().collect());
            }
        });
    }
}
