//! Detection, `.lisai.json`, the choice of a model, and installing a runner.

use serde_json::{Value, json};

use super::{Rig, assert_fails};
use crate::support::{KEY, Reply, When};

fn diagnosis(rig: &Rig, flags: &[&str]) -> Value {
    let ran = rig.home.run(&[&["ci", "diagnose", "--json"], flags].concat());
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"))
}

#[test]
fn runners_are_detected_without_running_anything() {
    let script = |line: &str| json!({"scripts": {"test": line}, "devDependencies": {"karma": "6"}}).to_string();
    let both = r#"{"scripts": {"test": "vitest", "test:integration": "jest -i", "e2e": "cypress run"}}"#;
    let hidden = r#"{"scripts": {"test": "jest && eslint ."}, "devDependencies": {"jest": "30"}}"#;
    type Case<'a> = (&'a [(&'a str, &'a str)], &'a [&'a str], &'a str);
    let cases: &[Case] = &[
        (&[("package.json", &script("tsc && NODE_ENV=test jest --coverage"))], &[], "jest: npm test"),
        (&[("package.json", &script("c8 mocha 'test/**/*.js'")), ("yarn.lock", "")], &[], "mocha: yarn test"),
        (&[("package.json", &script("ng test"))], &[], "karma: npm test"),
        (&[("package.json", hidden)], &[], "jest: jest"),
        (&[("package.json", &script("npm test --workspaces"))], &[], "other: npm test"),
        (&[("package.json", "{}"), ("vitest.config.ts", "")], &[], "vitest: vitest run"),
        (&[("package.json", "{}"), ("playwright.config.ts", "")], &[], "playwright: playwright test"),
        (&[("package.json", both)], &[], "vitest: npm test"),
        (&[("package.json", both)], &["-t", "integration"], "jest: npm run test:integration"),
        (&[("package.json", both)], &["--type", "e2e"], "cypress: npm run e2e"),
        (&[("package.json", both)], &["-c", "npx mocha"], "mocha: npx mocha"),
        (&[("package.json", both), (".lisai.json", r#"{"testingFramework": "Jest"}"#)], &[], "jest: jest"),
        (
            &[
                ("package.json", both),
                (".lisai.json", r#"{"testTypes": ["unit", "e2e"], "e2eFramework": "playwright"}"#),
            ],
            &[],
            "vitest: npm test; playwright: playwright test",
        ),
        (&[(".lisai.json", r#"{"e2eCommand": "./e2e.sh"}"#)], &[], "other: ./e2e.sh"),
        (&[("Cargo.toml", ""), ("tests/test_a.py", "")], &[], "cargo: cargo test; pytest: python3 -m pytest"),
    ];
    for (files, flags, expected) in cases {
        let found = diagnosis(&Rig::new(files), flags);
        let line =
            |it: &Value| format!("{}: {}", it["runner"].as_str().unwrap_or("other"), it["command"].as_str().unwrap());
        assert_eq!(Vec::from_iter(found["suites"].as_array().unwrap().iter().map(line)).join("; "), *expected);
    }
    assert_fails(&Rig::new(&[]).home.run(&["ci", "heal"]), 1, "found no tests in");
    let broken = Rig::new(&[("package.json", "{\n\"scripts\": {},\n}")]).home.run(&["ci", "diagnose"]).stderr;
    assert!(broken.contains("package.json is damaged") && broken.contains("line 3"), "{broken}");
}

#[test]
fn the_model_comes_from_the_flag_then_the_variable_then_the_file() {
    let Rig { home, model } = Rig::new(&[(".lisai.json", r#"{"provider": "claude", "model": "claude-written"}"#)]);
    let home = home.env("GOOGLE_GENERATIVE_AI_API_KEY", KEY).env("GEMINI_BASE_URL", model.url());
    let home = home.env("OPENAI_API_KEY", KEY).env("OPENAI_BASE_URL", format!("{}/v1", model.url()));
    let asked = |rig: &Rig, flags: &[&str]| {
        assert_eq!(diagnosis(rig, flags)["reply"], "Mock reply.");
        rig.model.requests().last().unwrap().model().to_owned()
    };
    let rig = Rig { home, model };
    assert_eq!(asked(&rig, &[]), "claude-written");
    assert_eq!(asked(&rig, &["-m", "claude-flag"]), "claude-flag");
    assert_eq!(asked(&rig, &["--model", "openai"]), "gpt-4o");
    let home = rig.home.env("LISA_CLAUDE_MODEL", "claude-set").env("LISA_GOOGLE_MODEL", "gemini-set");
    let rig = Rig { home: home.env("LISA_OPENAI_MODEL", "gpt-4-set"), ..rig };
    assert_eq!(asked(&rig, &[]), "claude-set");
    assert_eq!(asked(&rig, &["-m", "gemini"]), "gemini-set");
    assert_eq!(asked(&rig, &["-m", "openai"]), "gpt-4-set");
}

#[test]
fn diagnose_fails_with_the_models_complaint() {
    let rig = Rig::new(&[]);
    rig.model.on(When::any(), Reply::error(404, "no such model"));
    assert_fails(&rig.home.run(&["ci", "diagnose"]), 1, "no such model");
    assert_fails(&rig.home.run(&["ci", "diagnose", "-m", "gemini"]), 1, "GEMINI_API_KEY");
}

#[test]
fn init_writes_what_was_detected_and_replaces_it_only_by_force() {
    let manifest = r#"{"scripts": {"test": "jest"}, "devDependencies": {"cypress": "15"}}"#;
    let rig = Rig::new(&[("package.json", manifest)]);
    rig.home.run(&["ci", "init", "-m", "gemini-2.5-pro"]).ok();
    let expected = json!({
        "provider": "gemini", "model": "gemini-2.5-pro", "testCommand": "npm test", "testingFramework": "jest",
        "e2eFramework": "cypress", "e2eCommand": "cypress run", "testTypes": [], "maxRetries": 5,
        "skipFiles": [], "skipDirs": [], "skipPaths": [],
    });
    assert_eq!(rig.read(".lisai.json").parse::<Value>().unwrap(), expected);
    rig.home.put(".lisai.json", "{broken");
    assert_fails(&rig.home.run(&["ci", "init"]), 1, "--force");
    rig.home.run(&["ci", "init", "--force"]).ok();
    assert_eq!(diagnosis(&rig, &[])["suites"], json!([{"command": "npm test", "runner": "jest"}]));
}

#[test]
fn a_file_as_people_save_it_reads_and_a_mistake_is_placed() {
    let rig =
        Rig::new(&[(".lisai.json", "\u{feff}{\r\n// ours\r\n\"testCommand\": \"true\",\r\n\"skipFile\": [],\r\n}")]);
    assert_fails(&rig.home.run(&["ci", "heal"]), 0, "line 4: `skipFile` is no setting; did you mean `skipFiles`?");
    for (content, words) in [
        ("{\n\"maxRetries\": 0}", "line 2: `maxRetries` takes a whole number above 0"),
        (r#"{"testingFramework": "ava"}"#, "takes one of vitest, jest"),
        (r#"{"skipPaths": ["a["]}"#, "`a[` is no pattern"),
        ("[]", "must be an {object}"),
    ] {
        rig.home.put(".lisai.json", content);
        assert_fails(&rig.home.run(&["ci", "heal"]), 1, words);
    }
    rig.home.put(".lisai.json", "");
    assert_fails(&rig.home.run(&["ci", "heal", "-f", "nowhere.js"]), 2, "there is no nowhere.js");
    assert_fails(&rig.home.run(&["ci", "heal", "-c", " "]), 2, "--command is empty");
}

#[test]
fn a_named_runner_is_installed_after_asking() {
    let npm = "#!/bin/sh\n[ \"$*\" = 'install -D jest' ] || exit 1\nmkdir -p node_modules/.bin\n\
        printf '#!/bin/sh\\n' > node_modules/.bin/jest; chmod +x node_modules/.bin/jest";
    let Rig { home, .. } = Rig::new(&[(".lisai.json", r#"{"testingFramework": "jest"}"#), ("bin/npm", npm)]);
    let path = format!("{}/bin:/usr/bin:/bin", home.project().display());
    let home = home.env("PATH", path);
    assert_fails(
        &home.run(&["ci", "heal"]),
        1,
        "jest is not installed. Run `npm install -D jest`? There is no terminal",
    );
    for (answer, code) in [("n\r", 1), ("y\r", 0)] {
        assert!(!home.project().join("node_modules").exists());
        let mut tty = home.cockpit(&["ci", "heal"], 100, 20);
        tty.wait_for("[y/N]");
        tty.send(answer);
        assert_eq!(tty.wait_exit(), code, "{}", tty.text());
    }
    std::fs::remove_dir_all(home.project().join("node_modules")).unwrap();
    home.run(&["ci", "heal", "--yes"]).ok();
}
