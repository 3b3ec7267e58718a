//! `lisa ci unit`, `integration` and `e2e`.

use serde_json::json;

use super::{Rig, assert_fails, assert_setbacks, outcomes, runners, write};
use crate::support::When;

const SIGN: &str = "exports.sign = (n) => {\n  if (n < 0) {\n    return 'minus';\n  }\n  return 'plus';\n};\n";

impl Rig {
    /// Her next try writes this file.
    fn writes(&self, path: &str, content: &str) -> &Self {
        self.model.on(When::user("Write new tests").times(1), write(path, content));
        self
    }

    fn corrects(&self, path: &str, old: &str, new: &str) -> &Self {
        let edit = json!({"path": path, "old_string": old, "new_string": new});
        self.model.on(When::user("Write new tests").times(1), crate::support::Reply::tool("edit", edit));
        self
    }
}

/// `test(n, word)` is a file that expects the sign of `n` to be `word`. The project has one for 1.
#[track_caller]
fn raises_coverage(rig: &Rig, source: &str, new: &str, test: &dyn Fn(i32, &str) -> String) {
    rig.writes(new, &test(2, "plus")).writes(new, &test(-1, "wrong")).corrects(new, "wrong", "minus");
    let run = rig.ci("unit", &[], 0);
    assert_eq!(outcomes(&run), [format!("{source} tested 3")], "{run:#}");
    assert_setbacks(&run, &["reaches no line", "it fails"]);
    assert!(run["coverage"]["before"].as_f64().unwrap() < 90.0 && run["coverage"]["after"] == 100.0, "{run:#}");
    assert!(rig.prompts()[0].contains("reaches its lines 3") && rig.prompts()[2].contains("minus"));
    assert_eq!(rig.read(new), test(-1, "minus"));
    assert!(rig.home.run(&["ci", "unit"]).ok().contains("100.0% before") && rig.prompts().len() == 3);
}

fn node(script: &str, files: &[(&str, &str)]) -> Rig {
    let manifest = json!({"scripts": {"test": script}}).to_string();
    Rig::new(&[&[("package.json", manifest.as_str())], files].concat()).with_runners()
}

fn node_test(n: i32, word: &str) -> String {
    format!(
        "const assert = require('assert');\nit('{n}', () => assert.equal(require('../sign').sign({n}), '{word}'));\n"
    )
}

#[test]
#[ignore = "needs the real runners"]
fn unit_under_jest_and_mocha() {
    let threshold = r#"{"collectCoverage": true, "coverageThreshold": {"global": {"lines": 95}}}"#;
    for runner in ["jest", "mocha", "nyc mocha"] {
        let rig = node(
            runner,
            &[("sign.js", SIGN), ("jest.config.json", threshold), ("test/old.test.js", &node_test(1, "plus"))],
        );
        raises_coverage(&rig, "sign.js", "test/new.test.js", &node_test);
    }
}

#[test]
#[ignore = "needs the real runners"]
fn unit_under_vitest() {
    let imports = "import { it, expect } from 'vitest';\nimport { sign } from './sign.js';\n";
    let test = |n: i32, word: &str| format!("{imports}it('{n}', () => {{ expect(sign({n})).toBe('{word}'); }});\n");
    let code = SIGN.replace("exports.", "export const ");
    raises_coverage(
        &node("vitest", &[("sign.js", &code), ("old.test.js", &test(1, "plus"))]),
        "sign.js",
        "new.test.js",
        &test,
    );
}

#[test]
#[ignore = "needs the real runners"]
fn unit_under_pytest() {
    let test =
        |n: i32, word: &str| format!("from sign import sign\n\ndef test_it():\n    assert sign({n}) == '{word}'\n");
    let code = "def sign(n):\n    if n < 0:\n        return 'minus'\n    return 'plus'\n";
    let rig = Rig::new(&[("sign.py", code), ("tests/test_old.py", &test(1, "plus"))]).with_runners();
    raises_coverage(&rig, "sign.py", "tests/test_new.py", &test);
}

#[test]
#[ignore = "needs the real runners"]
fn unit_under_cargo() {
    let test = |n: i32, word: &str| format!("#[test]\nfn it() {{\n    assert_eq!(sign::sign({n}), \"{word}\");\n}}\n");
    let code =
        "pub fn sign(n: i32) -> &'static str {\n    if n < 0 {\n        return \"minus\";\n    }\n    \"plus\"\n}\n";
    let manifest = "[package]\nname = \"sign\"\nedition = \"2021\"\n";
    let tools = runners().join("conda/bin");
    let rig = Rig::new(&[("Cargo.toml", manifest), ("src/lib.rs", code), ("tests/old.rs", &test(1, "plus"))]);
    let Rig { home, model } = rig.with_own_tools().with_programs(&tools);
    let home = home.env("LLVM_COV", tools.join("llvm-cov")).env("LLVM_PROFDATA", tools.join("llvm-profdata"));
    raises_coverage(&Rig { home, model }, "src/lib.rs", "tests/new.rs", &test);
}

#[test]
#[ignore = "needs the real runners"]
fn a_project_without_tests_gets_its_first_and_what_is_no_test_is_refused() {
    let rig = node("jest", &[("sign.js", SIGN), ("jest.config.js", "module.exports = {};")]);
    rig.writes("test/a.test.js", "it('loads', () => { require('../sign').sign(1); });")
        .writes("helper.js", "")
        .writes("test/unseen.js", &node_test(1, "plus"));
    assert_setbacks(&rig.ci("unit", &[], 1), &["asserts nothing", "helper.js, which is no test", "finds no new test"]);
    assert!(!rig.home.project().join("test/unseen.js").exists() && !rig.home.project().join("helper.js").exists());
    rig.writes("test/a.test.js", &node_test(1, "plus"));
    assert_eq!(rig.ci("unit", &[], 0)["coverage"], json!({"before": 0.0, "after": 75.0}));
}

#[test]
#[ignore = "needs the real runners"]
fn integration_tests_use_a_real_database_and_must_pass_twice() {
    let store = "import sqlite3\n\ndef add(path, n):\n    with sqlite3.connect(path) as db:\n        \
        db.execute('create table if not exists t (n)')\n        db.execute('insert into t values (?)', [n])\n        \
        return db.execute('select sum(n) from t').fetchone()[0]\n";
    let shop = "import store\nfrom prices import RYE\n\ndef buy(path):\n    return store.add(path, RYE)\n";
    let files = [("store.py", store), ("prices.py", "RYE = 3\n"), ("shop.py", shop), ("pytest.ini", "")];
    let (rig, name) = (Rig::new(&files).with_runners(), "tests/test_shop.py");
    let test = "import shop\n\ndef test_buys(tmp_path):\n    assert shop.buy('shop.db') == 3\n";
    rig.writes(name, &format!("from unittest import mock\n{test}")).writes(name, test).corrects(
        name,
        "'shop.db'",
        "tmp_path / 'db'",
    );
    let run = rig.ci("integration", &["--limit", "1"], 0);
    assert_eq!(outcomes(&run), ["shop.py tested 3"]);
    assert_setbacks(&run, &["mocks what should be real", "6 == 3"]);
    assert!(rig.prompts()[0].contains("what it uses: prices.py, store.py."));
}

#[test]
#[ignore = "needs the real runners"]
fn playwright_is_set_up_and_each_route_that_no_spec_visits_gets_one() {
    let server = "const pages = {}, app = { get: (path, page) => { pages[path] = page; } };\n\
        app.get('/', '<a href=\"/cart\">Cart</a>');\napp.get('/cart', '<h1>Empty</h1>');\n\
        require('http').createServer((q, a) => a.setHeader('content-type', 'text/html').end(pages[q.url]))\
        .listen(process.env.PORT);\n";
    // The package is there already, and there is no network to fetch it over.
    let npm = "#!/bin/sh\n[ \"$*\" = 'install -D @playwright/test' ] || exec node server.js\n";
    let manifest = r#"{"scripts": {"start": "node server.js"}}"#;
    let rig = Rig::new(&[("package.json", manifest), ("server.js", server), ("bin/npm", npm)]).with_runners();
    let programs = rig.home.project().join("bin");
    let rig = rig.with_programs(&programs);
    assert_fails(&rig.home.run(&["ci", "e2e"]), 1, "neither Playwright nor Cypress here. Run `npm install -D");
    assert!(!rig.home.project().join("playwright.config.mjs").exists());

    let spec = |path: &str, text: &str| {
        format!(
            "const {{ test, expect }} = require('@playwright/test');\ntest('{text}', async ({{ page }}) => {{\n\
             await page.goto('{path}');\nawait expect(page.locator('body')).toHaveText('{text}');\n}});\n"
        )
    };
    rig.writes("e2e/home.e2e.js", &spec("/", "Cart")).writes("e2e/cart.e2e.js", &spec("/cart", "Empty"));
    assert_eq!(outcomes(&rig.ci("e2e", &["--yes", "--limit", "1"], 0)), ["/ tested 1"]);
    assert_eq!(outcomes(&rig.ci("e2e", &[], 0)), ["/cart tested 1"]);
}

#[test]
fn a_runner_that_lisa_does_not_know_may_write_its_own_coverage() {
    let line = "mkdir -p coverage; printf 'SF:sign.js\\nDA:2,1\\nDA:3,%s\\n' $(ls test | wc -l) > coverage/lcov.info";
    let rig = Rig::new(&[
        ("sign.js", SIGN),
        ("test/.keep", ""),
        ("skipped.js", "f();"),
        (".lisai.json", r#"{"skipFiles": ["skipped.js"]}"#),
    ]);
    rig.writes("test/new.js", &node_test(-1, "minus"));
    assert_eq!(
        rig.home.run(&["ci", "unit", "-c", line]).ok(),
        "sign.js: tested in test/new.js\nLines covered: 50.0% before, 100.0% after.\n"
    );
    assert_fails(&rig.home.run(&["ci", "unit", "-c", "true"]), 1, "have that command write coverage/lcov.info");
    assert_fails(&rig.home.run(&["ci", "unit", "-c", "false"]), 1, "the suite is red");
    assert_fails(&rig.home.run(&["ci", "e2e"]), 1, "found no route");
    assert_eq!(rig.prompts().len(), 1);
}
