//! `lisa checks` and `run_checks`, in the real sandbox.

#![cfg(target_os = "linux")]

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::sandbox::has_namespaces;
use crate::support::scenes::{born, call};
use crate::support::{Home, Ran, Reply, When, eventually};
use crate::worktrees::{repository, sh, worktree};

/// Says that it has begun, and waits to be let go. The repository ignores both files.
const GATED: &str = "echo $$ > began.env; until [ -e go.env ]; do sleep 0.02; done";

fn trusted(home: Home, check: &str) -> Home {
    let home = repository(home);
    home.run(&["trust"]).ok();
    set(&home, check);
    home
}

fn set(home: &Home, check: &str) {
    home.run(&["checks", "--set", check]).ok();
}

#[track_caller]
fn report(home: &Home) -> Value {
    let ran = home.run(&["checks", "--json"]);
    let report: Value = ran.stdout.parse().unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(ran.code, i32::from(report["status"] != "passed"));
    report
}

#[track_caller]
fn expect(home: &Home, status: &str) {
    let report = report(home);
    assert_eq!(report["status"], status, "{report:#}");
}

fn shown(home: &Home) -> Value {
    home.run(&["checks", "--show", "--json"]).json()
}

fn start(home: &Home, dir: &Path) -> Child {
    home.command(&["checks"]).current_dir(dir).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn has_begun(dir: &Path) -> bool {
    fs::read_to_string(dir.join("began.env")).is_ok_and(|pid| pid.ends_with('\n'))
}

#[test]
fn they_are_detected_from_the_projects_files() {
    let home = repository(Home::empty());
    let script = r#"echo '{"scripts": {"test": "vitest"}}' > package.json"#;
    for (files, expected) in [
        ("", ""),
        ("echo '[package]' > Cargo.toml; echo test: > Makefile", "cargo test"),
        (&format!("echo '[workspace]' > Cargo.toml; {script}"), "cargo test --workspace; npm test"),
        (&format!("{script}; touch pnpm-lock.yaml"), "pnpm test"),
        (
            r#"printf '\xef\xbb\xbf{"packageManager": "yarn@4.1.0", "scripts": {"test": "x"}}' > package.json"#,
            "yarn test",
        ),
        (r#"echo '{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}' > package.json"#, ""),
        ("echo '[tool.pytest.ini_options]' > pyproject.toml", "python3 -m pytest"),
        ("mkdir -p tests .venv/bin; touch tests/test_a.py .venv/bin/python", ".venv/bin/python -m pytest"),
        (r"printf 'test := 1\r\nlint check: all\r\n' > Makefile", "make check"),
        ("ln -s /dev/zero Makefile", ""),
    ] {
        sh(&home, &home.project(), &format!("git clean -qfdx; {files}"));
        let commands: Vec<String> = serde_json::from_value(shown(&home)["commands"].take()).unwrap();
        assert_eq!(commands.join("; "), expected, "{files}");
    }
    assert!(home.run(&["checks"]).stderr.contains("has no checks") && !home.path("").exists());
}

#[test]
fn only_the_person_edits_them_and_nothing_runs_before_trust() {
    let home = repository(Home::empty());
    home.run(&["checks", "--set", "touch ran.env", "--set", "true", "--retries", "3", "--setup", "make deps"]).ok();
    let ran = home.run(&["checks"]);
    assert!(ran.code == 1 && ran.stderr.contains("`lisa trust`") && !home.project().join("ran.env").exists());
    let asked = home.run(&["trust"]).ok();
    assert!(asked.contains("check: touch ran.env") && asked.contains("make deps"), "{asked}");

    let ran = Ran::of(home.command(&["checks", "--set", "true"]).env("LISA_UNDER_AGENT", "1"));
    assert!(ran.code == 1 && ran.stderr.contains("only the person"));
    assert_eq!(home.run(&["checks", "--retries", "11"]).code, 2);
    home.run(&["checks", "--setup", ""]).ok();
    let side = worktree(&home, "side", "");
    let there = home.run(&["checks", side.to_str().unwrap(), "--show", "--json"]).json();
    assert_eq!((&there["commands"], &there["retries"]), (&json!(["touch ran.env", "true"]), &json!(3)));
    assert_eq!(sh(&home, &home.project(), "git status --porcelain --ignored; echo test: > Makefile"), "");
    assert_eq!(home.run(&["checks", "--set", "", "--json"]).json()["commands"], json!([]));
    assert_eq!(home.run(&["checks", "--detect", "--json"]).json()["commands"], json!(["make test"]));
}

#[test]
fn a_verdict_holds_for_exactly_its_tree_and_commands() {
    let home = trusted(Home::empty(), "echo >> runs.env; cat other; grep -q good other");
    let (main, runs) = (home.project(), || fs::read(home.project().join("runs.env")).unwrap().len());
    let failed = report(&home);
    assert_eq!([&failed["status"], &failed["output"]], ["failed", "old\n"]);
    assert!(failed["reason"].as_str().unwrap().ends_with("exited with 1"));
    assert_eq!((report(&home), runs()), (failed, 1));

    sh(&home, &main, "echo good > other; rm lines; mkdir lines; echo x > lines/new; ln -s other link; chmod +x other");
    assert_eq!(shown(&home)["last"]["status"], "stale");
    let passed = report(&home);
    assert_eq!(passed["tree"], sh(&home, &main, "git add -A; git commit -qm Good; git rev-parse HEAD^{tree}"));
    assert_eq!((report(&home), runs()), (passed, 2));
    home.run(&["checks", "--again", "lines"]).ok();
    assert_eq!(runs(), 3);
    set(&home, "true");
    assert_eq!(shown(&home)["last"]["status"], "stale");
}

#[test]
fn an_edit_during_the_run_makes_it_stale_and_litter_does_not() {
    let home = trusted(Home::empty(), GATED);
    let mut running = start(&home, &home.project());
    eventually("the check to begin", || has_begun(&home.project()));
    sh(&home, &home.project(), "echo edited > other; touch go.env");
    assert_eq!((running.wait().unwrap().code(), &shown(&home)["last"]["status"]), (Some(1), &json!("stale")));
    expect(&home, "passed");

    for litter in ["mkdir __pycache__; touch __pycache__/a.pyc Cargo.lock", "echo $$ >> run.log; touch report-$$.xml"] {
        set(&home, litter);
        expect(&home, "passed");
        assert_eq!(shown(&home)["last"]["status"], "passed");
    }
    set(&home, r"printf '\0' | cat - lines > built");
    expect_after(&home, &[("", "passed"), ("echo 41 >> lines", "passed")]);
    set(&home, "echo $$ >> other");
    assert_eq!([(); 3].map(|()| report(&home)["status"].take()), ["stale", "stale", "passed"]);
}

#[test]
fn what_kept_a_check_from_running_is_no_failure() {
    let home = trusted(Home::empty(), "true");
    for (check, status, why) in [
        ("no-such-tool", "could_not_run", "a tool is missing"),
        ("echo x > ../outside", "could_not_run", "the sandbox refused"),
        ("cat $LISA_HOME/lisa.db", "could_not_run", "the sandbox refused"),
        ("echo 'assertion failed: a: Permission denied'; exit 101", "failed", "exited with 101"),
        ("kill -SEGV $$", "failed", "signal 11"),
    ] {
        set(&home, check);
        let report = report(&home);
        assert!(report["status"] == status && report["reason"].as_str().unwrap().contains(why), "{report:#}");
    }
    home.run(&["checks", "--set", "no-such-tool", "--set", "false"]).ok();
    assert_eq!(report(&home)["command"], "false");
    home.run(&["checks", "--set", "yes", "--timeout", "1"]).ok();
    let report = report(&home);
    assert!(report["status"] == "could_not_run" && report["reason"].as_str().unwrap().contains("after 1 s"));
}

#[test]
fn they_run_marked_and_meek_without_keys_the_network_or_the_worker() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let check = format!(
        "echo $MINE-$ANTHROPIC_API_KEY-$BRAVE_API_KEY-$LISA_UNDER_AGENT $(( $(nice) > 0 ))
         (exec 3<>/dev/tcp/127.0.0.1/{}) 2>/dev/null && echo connected
         mkdir $TMPDIR/run; ln -s $LISA_HOME/run/worker.sock $TMPDIR/run/
         LISA_HOME=$TMPDIR '{}' pane read one >/dev/null 2>&1 && echo worker; false",
        server.local_addr().unwrap().port(),
        crate::support::LISA,
    );
    let home =
        trusted(Home::empty().env("MINE", "kept").env("ANTHROPIC_API_KEY", "a").env("BRAVE_API_KEY", "b"), &check);
    home.pane("one", "cat");
    assert_eq!(report(&home)["output"], "kept---1 1\n");
    let ran = home.env("LISA_SANDBOX_NETWORK", "1").run(&["checks", "--again"]);
    assert!(ran.stderr.starts_with("kept---1 1\nconnected\nlisa:"), "{ran:?}");
}

#[test]
fn two_run_at_a_time_and_one_in_a_checkout() {
    let home = trusted(Home::empty(), &format!("echo >> runs.env; {GATED}"));
    let dirs = ["a", "b", "c"].map(|name| worktree(&home, name, ""));
    let mut running = vec![start(&home, &dirs[0]), start(&home, &dirs[0]), start(&home, &dirs[1])];
    eventually("two to begin", || has_begun(&dirs[0]) && has_begun(&dirs[1]));
    running.push(start(&home, &dirs[2]));
    // Two places and three checkouts: the last has its checkout, and waits for a place.
    eventually("the third to wait", || fs::read_dir(home.path("run/checks")).unwrap().count() == 5);
    assert!(home.run(&["worktree", "list"]).code == 0 && !has_begun(&dirs[2]));
    dirs.iter().for_each(|dir| fs::write(dir.join("go.env"), "").unwrap());
    assert!(running.iter_mut().all(|child| child.wait().unwrap().success()));
    assert_eq!(fs::read(dirs[0].join("runs.env")).unwrap().len(), 1);
    assert_eq!(home.run(&["worktree", "list"]).ok().matches("checks passed").count(), 3);
}

#[test]
fn cancelling_ends_all_that_they_started() {
    let home = trusted(Home::empty(), &format!("bash -c '{GATED}' & wait"));
    let mut running = start(&home, &home.project());
    eventually("the check to begin", || has_begun(&home.project()));
    kill_process(Pid::from_child(&running), Signal::INT).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(11));
    let child = sh(&home, &home.project(), "cat began.env").trim().parse().unwrap();
    eventually("its child to end", || !crate::support::scenes::is_running(child));
    assert_eq!(shown(&home)["last"], Value::Null);
}

#[test]
fn her_tool_needs_trust_and_no_approval_and_keeps_to_her_sandbox() {
    let (model, home) = born();
    let home = repository(home);
    home.run(&["checks", "--set", "touch wrote.env", "--set", "echo lint says no; false"]).ok();
    assert!(call(&model, &home, "run_checks", json!({})).contains("`lisa trust`"));
    home.run(&["trust"]).ok();
    let side = worktree(&home, "side", "");
    let run = |sandbox: &str, input: Value| {
        model.on(When::user("check it").times(1), Reply::tool("run_checks", input));
        home.run(&["--approval", "ask-mutating", "--sandbox", sandbox, "check it"]).ok();
        model.last_result()
    };
    assert!(run("read-only", json!({"only": ["touch"]})).contains("could not run"));
    assert!(run("workspace-write", json!({"only": ["touch"], "cwd": side})).contains("could not run"));
    assert!(!home.project().join("wrote.env").exists() && !side.join("wrote.env").exists());
    assert!(run("workspace-write", json!({"only": ["touch"]})).starts_with("Checks: passed"));
    assert!(run("none", json!({"only": ["nil"]})).contains("No check matches"));
    assert_eq!(shown(&home)["last"], Value::Null);
    assert!(run("none", json!({})).contains("\nlint says no"));
    assert_eq!(shown(&home)["last"]["status"], "failed");
}

#[test]
fn they_cannot_plant_a_hook_where_there_are_user_namespaces() {
    let home = trusted(Home::empty(), "git status && touch .git/hooks/pre-commit");
    expect(&home, if has_namespaces(&home) { "could_not_run" } else { "passed" });
}

/// A trusted repository with detected checks, and the developer's own tools.
fn with_real_tools(files: &str) -> Home {
    let home = repository(Home::empty().with_own_tools());
    sh(&home, &home.project(), &format!("{files}\ngit add .; git commit -qm Project"));
    home.run(&["trust"]).ok();
    home
}

/// Each script is run in turn, and followed by the checks.
#[track_caller]
fn expect_after(home: &Home, steps: &[(&str, &str)]) {
    for (script, status) in steps {
        sh(home, &home.project(), script);
        expect(home, status);
    }
}

#[test]
fn real_cargo() {
    let home = with_real_tools(
        r#"mkdir src; printf '[package]\nname = "a"\nedition = "2021"\n[dependencies]\n' > Cargo.toml
           echo '#[test] fn sums() { assert_eq!(1 + 1, 3) }' > src/lib.rs"#,
    );
    expect_after(
        &home,
        &[
            ("", "failed"),
            ("sed -i s/3/2/ src/lib.rs", "passed"),
            (r#"echo '#[test] fn strays() { std::fs::write("../x", "").unwrap() }' >> src/lib.rs"#, "could_not_run"),
            ("echo nonsense > src/lib.rs", "failed"),
            (r#"echo 'never-fetched = "1"' >> Cargo.toml"#, "could_not_run"),
        ],
    );
}

#[test]
#[ignore = "needs npm, and user namespaces"]
fn real_npm() {
    let home = with_real_tools(
        r#"echo '{"scripts": {"test": "node a.js"}}' > package.json
           echo 'const s = require("http").createServer((_, r) => r.end("hi")).listen(0, "127.0.0.1", async () => {
             const r = await fetch("http://localhost:" + s.address().port);
             require("assert").equal(await r.text(), "ho"); process.exit() })' > a.js"#,
    );
    expect_after(
        &home,
        &[
            ("", "failed"),
            (r#"sed -i 's/"ho"/"hi"/' a.js"#, "passed"),
            (r#"echo 'require("fs").writeFileSync("../x", "")' > a.js"#, "could_not_run"),
            (r#"echo '{"scripts": {"test": "jest"}}' > package.json"#, "could_not_run"),
        ],
    );
}

#[test]
#[ignore = "needs python3 with pytest, user namespaces and Landlock's ABI 9"]
fn real_pytest() {
    let home = with_real_tools(
        "printf 'import multiprocessing, socket\ndef test_a(tmp_path):
    server = socket.create_server((\"127.0.0.1\", 0)); socket.create_connection(server.getsockname())
    unix = socket.create_server(str(tmp_path / \"s\"), family=socket.AF_UNIX); socket.socket(socket.AF_UNIX).connect(unix.getsockname())
    (tmp_path / \"x\").write_text(\"x\")
    assert multiprocessing.Pool(1).map(abs, [-2]) == [3]\n' > test_a.py",
    );
    expect_after(
        &home,
        &[
            ("", "failed"),
            (r"sed -i 's/\[3\]/[2]/' test_a.py", "passed"),
            ("echo '    open(\"../x\", \"w\")' >> test_a.py", "could_not_run"),
            ("echo 'import misspelt' > test_a.py", "failed"),
            ("python3 -m venv --without-pip .venv", "could_not_run"),
        ],
    );
}

#[test]
#[ignore = "needs make and cc"]
fn real_make() {
    let home = with_real_tools(r"printf 'test: a\n\t./a\n' > Makefile; echo 'int main() { return 1; }' > a.c");
    let missing = r"printf 'test:\n\tno-such-tool\n' > Makefile";
    expect_after(&home, &[("", "failed"), ("sed -i s/1/0/ a.c", "passed"), (missing, "could_not_run")]);
}
