//! `lisa ci audit` with the real package managers, against a registry of five packages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{Rig, assert_fails, runners};
use crate::channels::server::{Request, Response, Server};
use crate::support::{Ran, Reply, When};

/// Name, versions, and the first version without the advisory.
const PACKAGES: [(&str, &[&str], Option<&str>); 5] = [
    // Brought in by `top`, whose range allows the fix.
    ("deep", &["1.0.0", "1.0.1"], Some("1.0.1")),
    ("top", &["1.0.0"], None),
    ("minor", &["1.0.0", "1.2.0", "2.0.0"], Some("1.2.0")),
    // Its fix changes what it exports.
    ("brittle", &["1.0.0", "1.1.0"], Some("1.1.0")),
    ("major", &["1.0.0", "2.0.0"], Some("2.0.0")),
];

fn manifest(name: &str, version: &str) -> Value {
    json!({"name": name, "version": version, "dependencies": if name == "top" { json!({"deep": "^1.0.0"}) } else { json!({}) }})
}

fn tarball(name: &str, version: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    let code = format!("module.exports = '{version}';");
    for (file, text) in [("package/package.json", manifest(name, version).to_string()), ("package/index.js", code)] {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o644);
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, file, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// Of an installed version.
fn advisory(name: &str, version: &str) -> Option<Value> {
    let (id, (.., fix)) = PACKAGES.iter().enumerate().find(|(_, package)| package.0 == name)?;
    let fix = fix.filter(|fix| version < *fix)?;
    Some(json!({"id": id + 1, "title": format!("A hole in <{name}> | too"), "severity": "high", "cwe": [],
        "url": format!("https://advisories.example/{name}"), "vulnerable_versions": format!("<{fix}")}))
}

fn answer(request: &Request, has_fixes: bool) -> Response {
    use base64::prelude::*;
    use sha2::Digest;
    let asked = || match request.header("content-encoding") {
        "gzip" => serde_json::from_reader::<_, Value>(flate2::read::GzDecoder::new(&request.body[..])).unwrap(),
        _ => serde_json::from_slice(&request.body).unwrap(),
    };
    match &request.path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["-", "npm", "v1", "security", "advisories", "bulk"] => {
            let of = |(name, versions): (&String, &Value)| {
                let found = versions.as_array()?.iter().find_map(|version| advisory(name, version.as_str()?))?;
                Some((name.clone(), json!([found])))
            };
            Response::json(200, asked().as_object().unwrap().iter().filter_map(of).collect())
        }
        ["-", "npm", "v1", "security", "audits", ..] => Response::json(410, json!({"error": "Retired"})),
        [name, "-", file] => Response::bytes(200, tarball(name, file[name.len() + 1..].trim_end_matches(".tgz"))),
        [name] if let Some((_, all, _)) = PACKAGES.iter().find(|package| package.0 == *name) => {
            let all = if has_fixes { all } else { &all[..1] };
            let entry = |version: &&str| {
                let hash = BASE64_STANDARD.encode(sha2::Sha512::digest(tarball(name, version)));
                let address = format!("http://{}/{name}/-/{name}-{version}.tgz", request.header("host"));
                let mut entry = manifest(name, version);
                entry["dist"] = json!({"tarball": address, "integrity": format!("sha512-{hash}")});
                (version.to_string(), entry)
            };
            let versions: Value = all.iter().map(entry).collect();
            let time: Value = all.iter().map(|version| (*version, "2020-01-01T00:00:00.000Z")).collect();
            Response::json(
                200,
                json!({"name": name, "dist-tags": {"latest": all.last()}, "versions": versions, "time": time}),
            )
        }
        _ => Response::json(404, json!({"error": "Not found"})),
    }
}

#[track_caller]
fn fixes_what_it_safely_can(installed_in: &str, manager: &str) {
    let has_fixes = Arc::new(AtomicBool::new(false));
    let published = has_fixes.clone();
    let registry = Server::start(move |request| answer(&request, published.load(Ordering::SeqCst)));
    let manifest = "{\n\t\"scripts\": {\"test\": \"node check.js\"},\n\t\"dependencies\": {\n\t\t\"brittle\": \"1.0.0\",\n\
        \t\t\"major\": \"^1.0.0\",\n\t\t\"minor\": \"~1.0.0\",\n\t\t\"top\": \"^1.0.0\"\n\t}\n}\n";
    let yarn =
        format!("npmRegistryServer: {}\nunsafeHttpWhitelist: [127.0.0.1]\nnodeLinker: node-modules\n", registry.url());
    let old_yarn = format!("registry \"{}\"\n", registry.url());
    let rig = Rig::new(&[
        ("package.json", manifest),
        ("check.js", "require('assert').equal(require('brittle'), '1.0.0');"),
        (".npmrc", &format!("registry={}\nfetch-retries=0\n", registry.url())),
        if installed_in == "older" { (".yarnrc", &old_yarn) } else { (".yarnrc.yml", &yarn) },
    ]);
    let rig = rig.with_programs(&runners().join(installed_in).join("node_modules/.bin"));
    let shell = |line: &str| Ran::of(rig.home.program("sh").args(["-c", line])).ok();
    shell(&format!("{manager} install"));
    has_fixes.store(true, Ordering::SeqCst);
    rig.model.on(When::user("Advise on"), Reply::text("Move to major 2."));

    let audit = &rig.ci("audit", &[], 1)["audit"];
    let names = |key: &str| {
        let names = audit[key].as_array().unwrap().iter().map(|it| it["package"].as_str().unwrap());
        Vec::from_iter(std::collections::BTreeSet::from_iter(names))
    };
    assert_eq!([names("fixed"), names("remaining")], [["deep", "minor"], ["brittle", "major"]], "{audit:#}");
    assert!(
        rig.read("package.json").contains("\t\t\"minor\": \"~1.2.0\"")
            && rig.read("package.json").contains("\"1.0.0\"")
    );
    assert_eq!(shell("node -p \"['brittle', 'minor'].map((it) => require(it)).join()\""), "1.0.0,1.2.0\n");
    let report = rig.read("lisa-audit-report.md");
    for words in
        [r"A hole in \<major\> \| too", "Move to major 2.", "brittle from 1.0.0 to 1.1.0: undone, because it broke"]
    {
        assert!(report.contains(words), "{report}");
    }
}

#[test]
#[ignore = "needs the real runners"]
fn npm() {
    fixes_what_it_safely_can(".", "npm");
}

#[test]
#[ignore = "needs the real runners"]
fn pnpm() {
    fixes_what_it_safely_can(".", "pnpm");
}

#[test]
#[ignore = "needs the real runners"]
fn yarn() {
    fixes_what_it_safely_can(".", "yarn");
}

#[test]
#[ignore = "needs the real runners"]
fn pnpm_10_whose_own_audit_is_retired() {
    fixes_what_it_safely_can("older", "pnpm");
}

#[test]
#[ignore = "needs the real runners"]
fn yarn_1_whose_own_audit_is_retired() {
    fixes_what_it_safely_can("older", "yarn");
}

#[test]
fn a_scan_that_fails_is_an_error_and_a_clean_one_needs_no_model() {
    let rig =
        Rig::new(&[("package.json", "{}"), ("node_modules/.bin/npm", "#!/bin/sh\ncat scan\n"), ("scan", "ENOTFOUND")]);
    assert_fails(&rig.home.run(&["ci", "audit"]), 1, "has no lockfile");
    rig.home.put("package-lock.json", "{}");
    assert_fails(&rig.home.run(&["ci", "audit"]), 1, "gave no report");
    assert!(!rig.home.project().join("lisa-audit-report.md").exists());
    rig.home.put("scan", r#"{"vulnerabilities": {}}"#);
    assert_eq!(rig.home.run(&["ci", "audit"]).ok(), "Advisories: 0 fixed, 0 left.\n");
    assert!(rig.model.requests().is_empty());
}
