use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use futures_util::{StreamExt, stream};
use nodejs_semver::Version;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::npm_project::{Dependency, Project};
use super::{field, line, reading};
use crate::base::{blocking, text};
use crate::grant::Effect;
use crate::npm::{ABBREVIATED, Registry, Versions, is_name, split_version};
use crate::ports::Proposal;
use crate::tools::workspace::listing;
use crate::tools::{Action, Context};

const SEVERITIES: [&str; 5] = ["critical", "high", "moderate", "low", "info"];
const MOST_ROWS: usize = 80;
const MOST_DEPENDENCIES: usize = 400;
const AT_ONCE: usize = 6;

/// An npm package, or a project's outdated or vulnerable ones.
#[derive(Deserialize, JsonSchema)]
pub struct NpmInfo {
    action: Verb,
    package: Option<String>,
    cwd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Verb {
    View,
    Outdated,
    Audit,
}

impl Action for NpmInfo {
    const NAME: &str = "npm_info";
    const IS_SPARE: bool = true;
    const EFFECT: Effect = Effect::Browses;

    fn propose(self, context: &Context) -> Result<Proposal> {
        let package = self.package.as_deref().filter(|_| matches!(self.action, Verb::View));
        let what = package.unwrap_or("a project's dependencies");
        reading(format!("Ask npm's registry about {what}"), self.cwd.as_deref(), context)
    }

    async fn run(self, context: Context) -> Result<String> {
        let (registry, cwd) = (Registry::of(&context.config).await?, self.cwd);
        match self.action {
            Verb::View => registry.view(self.package.as_deref().context("This action needs `package`.")?.trim()).await,
            Verb::Outdated => {
                registry.outdated(blocking(move || Project::at(cwd.as_deref(), &context)?.dependencies()).await?).await
            }
            Verb::Audit => {
                registry.audit(blocking(move || Project::at(cwd.as_deref(), &context)?.locked()).await?).await
            }
        }
    }
}

/// What is kept of a package's document, which can have tens of megabytes.
#[derive(Deserialize)]
struct Tagged {
    #[serde(rename = "dist-tags", default)]
    tags: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "dist-tags", default)]
    tags: BTreeMap<String, String>,
    #[serde(default)]
    versions: BTreeMap<String, Release>,
    #[serde(default)]
    time: Value,
}

/// Old packages give these in every shape.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Release {
    description: Value,
    license: Value,
    homepage: Value,
    repository: Value,
    deprecated: Value,
    dependencies: Value,
}

impl Registry {
    async fn view(&self, written: &str) -> Result<String> {
        let (name, wanted) = split_version(written);
        ensure!(is_name(name), "`{}` is no package; write name, @scope/name or name@version.", line(written));
        let document: Option<Document> = self.ask(self.package(name).header("Accept", "application/json")).await?;
        let Document { tags, versions, time } = document.with_context(|| format!("The registry has no {name}."))?;
        let wanted = wanted.unwrap_or("latest");
        let version = tags.get(wanted).map_or(wanted, String::as_str);
        let tags = joined(tags.iter().map(|(tag, version)| format!("{tag} {version}")));
        let release = versions.get(version).with_context(|| {
            format!("{name} has no version or tag `{}`; give an exact one. Its tags: {tags}", line(wanted))
        })?;
        let needs = release.dependencies.as_object().into_iter().flatten();
        let facts = [
            ("deprecated", field(&release.deprecated)),
            ("description", field(&release.description)),
            ("published", field(&time[version])),
            ("license", field(release.license.get("type").unwrap_or(&release.license))),
            ("homepage", field(&release.homepage)),
            ("repository", field(release.repository.get("url").unwrap_or(&release.repository))),
            ("tags", tags),
            ("dependencies", joined(needs.map(|(name, range)| format!("{name} {}", field(range))))),
        ];
        let facts = facts.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!("\n{key}: {value}"));
        Ok(format!("{name} {}{}", line(version), facts.collect::<String>()))
    }

    async fn outdated(&self, dependencies: Vec<Dependency>) -> Result<String> {
        let count = dependencies.len();
        ensure!(
            count <= MOST_DEPENDENCIES,
            "It has over {MOST_DEPENDENCIES} dependencies; run npm outdated with bash."
        );
        let row = async |Dependency { name, range, current }| {
            let found: Option<Tagged> = self.ask(self.package(&name).header("Accept", ABBREVIATED)).await?;
            let news = match (found.and_then(|mut found| found.tags.remove("latest")), current) {
                (None, _) => "not in the registry".into(),
                (Some(latest), None) => format!("not installed, latest {latest}"),
                (Some(latest), Some(current)) if Version::parse(&current).ok() < Version::parse(&latest).ok() => {
                    format!("{current}, latest {latest}")
                }
                _ => return anyhow::Ok(None),
            };
            Ok(Some(line(&format!("{name} ({range}): {news}"))))
        };
        let (mut answers, mut rows) = (stream::iter(dependencies).map(&row).buffered(AT_ONCE), Vec::new());
        while let Some(answer) = answers.next().await {
            rows.extend(answer?);
        }
        Ok(listing(
            rows.into_iter(),
            MOST_ROWS,
            &format!("Nothing is outdated among {}.", text::count(count, "package")),
        ))
    }

    async fn audit(&self, locked: Versions) -> Result<String> {
        let found = self.advisories(&locked).await?;
        let mut advisories: Vec<_> =
            found.iter().flat_map(|(name, list)| list.iter().map(move |advisory| (name, advisory))).collect();
        let gravity = |advisory: &Value| SEVERITIES.iter().position(|severity| advisory["severity"] == *severity);
        advisories.sort_by_key(|(_, advisory)| gravity(advisory).unwrap_or(SEVERITIES.len()));
        let row = |(name, advisory): (&String, &Value)| {
            let [severity, affected, title, url] =
                ["severity", "vulnerable_versions", "title", "url"].map(|key| field(&advisory[key]));
            let versions = joined(locked.get(name).into_iter().flatten().cloned());
            format!("{severity}: {} {affected} (locked: {versions}): {title} {url}", line(name))
        };
        let clean = format!("No advisory is known for {}.", text::count(locked.len(), "locked package"));
        Ok(listing(advisories.into_iter().map(row), MOST_ROWS, &clean))
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    text::fit(&text::one_line(&items.collect::<Vec<_>>().join(", ")), 2_000).into()
}
