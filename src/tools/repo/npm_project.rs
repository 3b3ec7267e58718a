//! What a JavaScript project depends on, by its own files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::Value;

use crate::base::files;
use crate::npm::{Versions, is_name, unaliased};
use crate::tools::Context;
use crate::tools::workspace::read_bytes;

/// A direct dependency from the registry.
pub struct Dependency {
    pub name: String,
    pub range: String,
    /// What is installed, or else locked.
    pub current: Option<String>,
}

/// All of it blocks.
pub struct Project<'a> {
    dir: PathBuf,
    context: &'a Context,
}

impl<'a> Project<'a> {
    pub fn at(cwd: Option<&str>, context: &'a Context) -> Result<Self> {
        Ok(Self { dir: context.resolve(cwd.unwrap_or("."))?, context })
    }

    fn read(&self, name: &str) -> Result<Option<Value>> {
        let path = self.context.resolve(&self.dir.join(name).to_string_lossy())?;
        if !path.exists() {
            return Ok(None);
        }
        let parsed = serde_json::from_str(&files::text_of(&read_bytes(&path)?));
        parsed.map(Some).with_context(|| format!("{} is not JSON; mend it first", path.display()))
    }

    fn lock(&self) -> Result<Option<Value>> {
        self.read("npm-shrinkwrap.json")?.map_or_else(|| self.read("package-lock.json"), |lock| Ok(Some(lock)))
    }

    pub fn dependencies(&self) -> Result<Vec<Dependency>> {
        let manifest = self.read("package.json")?;
        let manifest = manifest.with_context(|| format!("There is no package.json in {}.", self.dir.display()))?;
        let lock = self.lock()?.unwrap_or_default();
        let kinds = ["dependencies", "devDependencies", "optionalDependencies"];
        let listed: BTreeMap<_, _> = kinds.iter().filter_map(|kind| manifest[kind].as_object()).flatten().collect();
        let dependency = |(folder, range): (&String, &Value)| {
            let (name, range) = unaliased(folder, range.as_str()?);
            // Not from the registry: `file:…`, `workspace:*`, `owner/name`, an address.
            if range.contains([':', '/']) && !range.starts_with("catalog:") || !is_name(name) || !is_name(folder) {
                return None;
            }
            let path = format!("node_modules/{folder}");
            let installed = self.read(&format!("{path}/package.json")).ok().flatten().unwrap_or_default();
            let entries = [&installed, &lock["packages"][&path], &lock["dependencies"][folder]];
            let current = entries.iter().find_map(|entry| Some(unaliased(name, entry["version"].as_str()?).1.into()));
            Some(Dependency { name: name.into(), range: range.into(), current })
        };
        Ok(listed.into_iter().filter_map(dependency).collect())
    }

    /// Every version of every package in the lock file.
    pub fn locked(&self) -> Result<Versions> {
        let lock = self.lock()?.with_context(|| {
            let dir = self.dir.display();
            format!("There is no package-lock.json in {dir}. For pnpm or yarn, run their own audit with bash.")
        })?;
        // Lock files of version 1 are a tree, and later ones a list by path.
        let mut lists = vec![lock.get("packages").unwrap_or(&lock["dependencies"])];
        let (is_tree, mut locked) = (lock.get("packages").is_none(), Versions::new());
        while let Some(list) = lists.pop() {
            for (key, entry) in list.as_object().into_iter().flatten() {
                lists.extend(is_tree.then_some(&entry["dependencies"]));
                let folder =
                    if is_tree { Some(&**key) } else { key.rsplit_once("node_modules/").map(|(_, name)| name) };
                if let (Some(folder), Some(version)) = (folder, entry["version"].as_str()) {
                    let (name, version) = unaliased(entry["name"].as_str().unwrap_or(folder), version);
                    if !version.contains(':') {
                        locked.entry(name.into()).or_default().insert(version.into());
                    }
                }
            }
        }
        Ok(locked)
    }
}
