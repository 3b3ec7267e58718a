//! An npm registry, asked directly. npm would read a project's `.npmrc`, which can make it run programs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::*;
use nodejs_semver::{Range, Version};
use reqwest::{Client, RequestBuilder, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha512};

use crate::base::blocking;
use crate::config::Config;
use crate::http;

const PUBLIC_REGISTRY: &str = "https://registry.npmjs.org";
pub const ABBREVIATED: &str = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";
const MOST_BYTES: usize = 96 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
const DOWNLOAD_TIME: Duration = Duration::from_secs(600);

/// By a package's name.
pub type Versions = BTreeMap<String, BTreeSet<String>>;

pub struct Registry {
    client: Client,
    base: Url,
}

#[derive(Deserialize)]
struct Releases {
    #[serde(rename = "dist-tags", default)]
    tags: BTreeMap<String, String>,
    #[serde(default)]
    versions: BTreeMap<String, Release>,
}

#[derive(Deserialize)]
struct Release {
    #[serde(default)]
    dist: Value,
    #[serde(default)]
    deprecated: Value,
}

impl Releases {
    /// As npm chooses. Within a range, what is not deprecated comes first, then `latest`, and then the highest.
    fn pick(&self, wanted: &str) -> Option<&Release> {
        if let Some(named) = self.versions.get(self.tags.get(wanted).map_or(wanted, String::as_str)) {
            return Some(named);
        }
        let range = Range::parse(if wanted.is_empty() { "*" } else { wanted }).ok()?;
        let ranked = self.versions.iter().filter_map(|(written, release)| {
            let version = Version::parse(written).ok().filter(|version| range.satisfies(version))?;
            let is_sound = release.deprecated.as_str().map_or(release.deprecated != true, str::is_empty);
            Some(((is_sound, is_sound && self.tags.get("latest") == Some(written), version), release))
        });
        ranked.max_by(|a, b| a.0.cmp(&b.0)).map(|(_, release)| release)
    }
}

impl Registry {
    pub async fn of(config: &Config) -> Result<Self> {
        let set = ["npm_config_registry", "NPM_CONFIG_REGISTRY"].iter().find_map(|name| config.var(name));
        Self::at(config, set.unwrap_or(PUBLIC_REGISTRY)).await
    }

    pub async fn at(config: &Config, address: &str) -> Result<Self> {
        let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base =
            url.with_context(|| format!("npm_config_registry is no address; write it like {PUBLIC_REGISTRY}"))?;
        // Many registries keep their archives on another host, to which no password is sent on.
        let builder =
            http::builder_for(config, base.as_str())?.redirect(redirect::Policy::default()).read_timeout(PATIENCE);
        Ok(Self { client: blocking(|| builder.build().context("cannot set up HTTPS")).await?, base })
    }

    fn address(&self, path: &str) -> String {
        format!("{}/{path}", self.base.as_str().trim_end_matches('/'))
    }

    pub fn package(&self, name: &str) -> RequestBuilder {
        self.client.get(self.address(&name.replace('/', "%2f")))
    }

    /// Those that concern any of these versions, by package.
    pub async fn advisories(&self, versions: &Versions) -> Result<BTreeMap<String, Vec<Value>>> {
        let request = self.client.post(self.address("-/npm/v1/security/advisories/bulk")).json(versions);
        self.ask(request).await?.context("This registry offers no audit; set npm_config_registry to one that does.")
    }

    /// `None` for 404.
    pub async fn ask<T: DeserializeOwned + Send + 'static>(&self, request: RequestBuilder) -> Result<Option<T>> {
        let Some(body) = body_of(request.timeout(PATIENCE)).await? else { return Ok(None) };
        let unreadable = "The answer is not one of an npm registry; check npm_config_registry";
        blocking(move || serde_json::from_slice(&body).map(Some).context(unreadable)).await
    }

    /// The `.tgz` of a version, a tag or a range, if it has the hash that the registry gives for it.
    pub async fn archive(&self, name: &str, wanted: Option<&str>) -> Result<Vec<u8>> {
        ensure!(is_name(name), "`{name}` is no package; write name, @scope/name or name@version.");
        let found: Option<Releases> = self.ask(self.package(name).header("Accept", ABBREVIATED)).await?;
        let releases = found.with_context(|| format!("The registry has no {name}."))?;
        let wanted = wanted.unwrap_or("latest");
        let Release { dist, .. } = releases.pick(wanted).with_context(|| {
            let tags = Vec::from_iter(releases.tags.iter().map(|(tag, version)| format!("{tag} {version}")));
            format!("{name} has no version `{wanted}`. Its tags: {}", tags.join(", "))
        })?;
        let by_hand = "If you trust it, get it with `npm pack`, and give the .tgz.";
        let hash =
            dist["integrity"].as_str().unwrap_or_default().split(' ').find_map(|hash| hash.strip_prefix("sha512-"));
        let hash = hash.with_context(|| format!("The registry gives no SHA-512 to check it by. {by_hand}"))?;
        let url = dist["tarball"].as_str().and_then(|url| Url::parse(url).ok());
        let mut url = url.context("The registry gives no address for its archive.")?;
        if url.origin() == self.base.origin() {
            _ = (url.set_username(self.base.username()), url.set_password(self.base.password()));
        }
        let archive = body_of(self.client.get(url).timeout(DOWNLOAD_TIME)).await?;
        let archive = archive.context("The registry lists it, but does not have its archive.")?;
        let is_whole = BASE64_STANDARD.encode(Sha512::digest(&archive)) == hash;
        ensure!(
            is_whole,
            "The archive does not have the hash that the registry gives: it is damaged or forged. Try again."
        );
        Ok(archive)
    }
}

/// `None` for 404. No error quotes the address, which may hold a password.
async fn body_of(request: RequestBuilder) -> Result<Option<Vec<u8>>> {
    let silent = |error: reqwest::Error| {
        let cause = anyhow!(error.without_url()).root_cause().to_string();
        anyhow!("No answer from npm's registry ({cause}); check the network and npm_config_registry.")
    };
    let response = request.send().await.map_err(silent)?;
    let status = response.status();
    let way_out = match status.as_u16() {
        404 => return Ok(None),
        200..300 => {
            let body = http::body_within(response, MOST_BYTES).await.map_err(silent)?;
            return body.map(Some).with_context(|| format!("The registry's answer is over {} MiB.", MOST_BYTES >> 20));
        }
        401 | 403 => "It needs a login, so use npm itself".into(),
        429 | 500.. => match http::retry_after(response.headers()) {
            Some(wait) => format!("Try again in {} s", wait.as_secs()),
            None => "Try again later".into(),
        },
        _ => "Check npm_config_registry".into(),
    };
    bail!("npm's registry answered {status}. {way_out}.")
}

/// `name@version`, where the name may start with an `@` of its own.
pub fn split_version(written: &str) -> (&str, Option<&str>) {
    written
        .rsplit_once('@')
        .filter(|(name, _)| !name.is_empty())
        .map_or((written, None), |(name, rest)| (name, Some(rest)))
}

/// The real name and version, where the version is `npm:other@1.0.0`.
pub fn unaliased<'a>(name: &'a str, version: &'a str) -> (&'a str, &'a str) {
    version.strip_prefix("npm:").map(split_version).map_or((name, version), |(name, rest)| (name, rest.unwrap_or("*")))
}

/// Such a name is safe in a path and in an address.
pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~".contains(c))
    };
    let scoped = name.strip_prefix('@').and_then(|rest| rest.split_once('/'));
    name.len() <= 214 && scoped.map_or(is_part(name), |(scope, name)| is_part(scope) && is_part(name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn releases() -> Releases {
        let release = |(version, deprecated)| (version, json!({"dist": version, "deprecated": deprecated}));
        let sound = ["1.0.0", "1.2.0", "1.10.0", "2.0.0-rc.1", "2.0.0-rc.2"].map(|version| (version, None));
        let all = sound.into_iter().chain(["0.9.0", "1.11.0"].map(|version| (version, Some("Do not use it."))));
        let tags = json!({"latest": "1.2.0", "next": "2.0.0-rc.1"});
        serde_json::from_value(json!({"dist-tags": tags, "versions": all.map(release).collect::<Value>()})).unwrap()
    }

    /// The answers are those of npm 11.19.
    #[test]
    fn a_version_is_picked_as_npm_picks_it() {
        for (wanted, expected) in [
            ("", Some("1.2.0")),
            ("*", Some("1.2.0")),
            ("next", Some("2.0.0-rc.1")),
            ("^1", Some("1.2.0")),
            (">1.2", Some("1.10.0")),
            ("1.0", Some("1.0.0")),
            ("v1.0.0", Some("1.0.0")),
            ("1.11.0", Some("1.11.0")),
            (">= 1.3  <2", Some("1.10.0")),
            ("1.3 - 1.10", Some("1.10.0")),
            ("~0.9 || 1.0", Some("1.0.0")),
            (">=2.0.0-rc.1 <3", Some("2.0.0-rc.2")),
            ("<1", Some("0.9.0")),
            ("3", None),
            ("nonsense", None),
        ] {
            assert_eq!(releases().pick(wanted).and_then(|it| it.dist.as_str()), expected, "{wanted}");
        }
    }

    #[test]
    fn fuzzed_names_stay_in_their_folder() {
        let releases = releases();
        crate::base::fuzz::text(&["@acme/kit@^1.2.0 || >=2.0.0-rc.1 <3", "pad@1.0 - 1.x", "a.b"], |written| {
            let (name, wanted) = split_version(written);
            assert!(!is_name(name) || (name.split('/').count() <= 2 && name.split('/').all(|it| it != "..")));
            releases.pick(wanted.unwrap_or_default());
        });
    }
}
