//! States, attention, and the arbiter between the person, Lisa and scripts.

use serde_json::json;

use crate::support::scenes::{AGENT, born};
use crate::support::{Home, LISA, Ran, Reply, When, eventually};

#[test]
fn a_long_message_is_bracketed_and_its_enter_comes_apart() {
    let home = Home::empty();
    // It takes whatever comes in one burst for a paste, and begins a turn only on a lone Enter.
    let reader = r#"stty raw -echo; printf '\033[?2004h'; say idle
        until grep -q '201~$' pasted 2>/dev/null; do dd bs=65536 count=1 >> pasted 2>/dev/null; done
        IFS= read -rn1 -d x key; [ "$key" = $'\r' -o "$key" = $'\n' ] && say working; cat"#;
    home.pane("a", &format!("{AGENT}{reader}"));
    let lines: Vec<_> = (0..120).map(|n| format!("line {n}")).collect();
    home.run(&["pane", "send", "a", &format!("{}\x1b[201~!", lines.join("\n"))]).ok();
    let pasted = std::fs::read_to_string(home.project().join("pasted")).unwrap();
    assert!(
        pasted.starts_with("\x1b[200~line 0\n")
            && pasted.contains("line 119")
            && pasted.matches("\x1b[201~").count() == 1,
        "{pasted:?}"
    );
}

#[test]
fn a_message_that_begins_no_turn_is_reported_and_never_sent_again() {
    let home = Home::empty();
    home.pane("deaf", &format!("{AGENT} say idle; cat > heard"));
    let ran = home.run(&["pane", "send", "deaf", "!rm -rf x"]);
    assert!(ran.code == 1 && ran.stderr.contains("not submitted"), "{ran:?}");
    home.run(&["pane", "send", "deaf", "--command", "/compact"]).ok();
    let heard = || std::fs::read_to_string(home.project().join("heard")).unwrap();
    eventually("the command", || heard().contains("compact"));
    assert_eq!(heard(), " !rm -rf x\n/compact\n");
}

#[test]
fn a_message_never_joins_a_draft() {
    let home = Home::empty();
    home.pane("a", &format!("{AGENT} say idle; turns"));
    home.wait_state("a", "idle");
    let tty = home.cockpit(&["attach", "a"], 100, 24);
    tty.wait_for("idle");
    tty.send("drop the");
    tty.wait_for("drop the");
    let ran = home.run(&["pane", "send", "a", "run tests"]);
    assert!(ran.code == 1 && ran.stderr.contains("unfinished draft"), "{ran:?}");
    home.run(&["pane", "send", "a", "--queue", "run tests"]).ok();
    tty.say(" table");
    tty.wait_for("got [run tests]");
    assert!(tty.text().contains("got [drop the table]"));
}

#[test]
fn no_evidence_is_unknown_and_prose_is_no_dialog() {
    let home = Home::empty().stand_in("claude", "echo 'Would you like to merge? Say yes.'; cat");
    home.run(&["pane", "new", "--", "claude"]).ok();
    home.wait_text("claude", "merge");
    let ran = home.run(&["pane", "send", "claude", "yes", "--timeout", "2"]);
    assert!(ran.code == 1 && ran.stderr.contains("is unknown"), "{ran:?}");
    let info = home.pane_info("claude");
    assert!(info["state"] == "unknown" && info["reason"].as_str().unwrap().contains("reports nothing"), "{info}");
    assert!(home.inbox().is_empty() && !home.screen("claude").contains("\nyes"));
}

#[test]
fn a_menu_with_new_wording_is_a_dialog() {
    let menu = r"printf '\033[?25l\n Where shall we pick up?\n\n ❯ 1. From the summary\n   2. From the start\n'; cat";
    let home = Home::empty().stand_in("claude", menu);
    home.run(&["pane", "new", "--", "claude"]).ok();
    home.wait_state("claude", "blocked");
    assert!(home.pane_info("claude")["reason"].as_str().unwrap().starts_with("its screen"));
    assert_eq!(home.inbox()[0]["choices"], json!(["From the summary", "From the start"]));
}

#[test]
fn hooks_give_the_state_where_nothing_is_reported() {
    let hook = |event: &str| format!(r#"echo '{{"hook_event_name":"{event}"}}' | '{LISA}' hook"#);
    let home =
        Home::empty().stand_in("claude", &format!("{}; after over; {}; cat", hook("UserPromptSubmit"), hook("Stop")));
    home.run(&["pane", "new", "--", "claude"]).ok();
    home.wait_state("claude", "working");
    home.release("over");
    home.wait_state("claude", "waiting");
    assert!(home.pane_info("claude")["reason"].as_str().unwrap().contains("hook"));
}

#[test]
fn only_what_is_out_of_sight_rings_and_it_stays_marked_until_seen() {
    let home = Home::empty();
    for name in ["shown", "first", "second"] {
        home.pane(name, &format!("{AGENT} say working; after {name}; say done; cat"));
        home.wait_state(name, "working");
    }
    let tty = home.cockpit(&["attach", "shown"], 100, 24);
    tty.wait_for("1 shown · project · working");
    let alerts = |name: &str| {
        String::from_utf8_lossy(&tty.raw()).matches(&format!("\x1b]9;lisa: {name} has finished\x1b\\\x07")).count()
    };
    for name in ["shown", "second", "first"] {
        home.release(name);
        home.wait_state(name, "waiting");
    }
    tty.wait_for("2 first ★");
    assert_eq!(["shown", "first", "second"].map(alerts), [0, 1, 1]);

    tty.command("j");
    tty.wait_for("3 second · project");
    eventually("the mark to go", || home.pane_info("second")["unseen"] == false);
    assert_eq!(home.pane_info("first")["unseen"], true);
}

#[test]
fn re_sorting_does_not_change_what_enter_acts_on() {
    let home = Home::empty();
    home.pane("chosen", &format!("{AGENT} say working; cat"));
    home.pane("other", &format!("{AGENT} say idle; after now; say blocked; cat"));
    home.wait_state("chosen", "working");
    let tty = home.open(160, 48);
    tty.command("aw");
    tty.wait_for("OSC");
    home.release("now");
    tty.wait_for("◆ other");
    tty.say("\rmeant for chosen");
    home.wait_text("chosen", "meant for chosen");
}

#[test]
fn rows_show_the_checkout_and_group_by_repository() {
    let home = Home::empty();
    Ran::of(home.program("sh").args(["-c", "git init -qb trunk api && git init -qb next web && touch api/a api/b"]))
        .ok();
    for (name, cwd) in [("one", "api"), ("two", "web"), ("three", "api")] {
        home.run(&["pane", "new", "--name", name, "--cwd", cwd, "--", "sh"]).ok();
    }
    let tty = home.open(160, 48);
    tty.wait_for("api · trunk ±2");
    assert_eq!(home.pane_info("two")["checkout"], json!({"repository": "web", "branch": "next", "changed": 0}));
    home.run(&["pane", "send", "two", "touch c"]).ok();
    tty.wait_for("web · next ±1");
    home.run(&["pane", "send", "one", "touch c"]).ok();
    eventually("one count for one directory", || home.pane_info("three")["checkout"]["changed"] == 3);
    tty.command("ag");
    tty.wait_gone("api · trunk");
    assert!(tty.find("· three").1 < tty.find("│ · two").1);
}

#[test]
fn she_waits_for_a_pane_and_reads_it_only_if_allowed() {
    let (model, home) = born();
    home.pane("a", &format!("{AGENT} say working; echo its-own-words; after over; say done; cat"));
    home.wait_state("a", "working");
    let calls = Reply::tool("list_agents", json!({}))
        .and_tool("pane_wait", json!({"pane": "a"}))
        .and_tool("pane_read", json!({"pane": "a"}));
    model.on(When::user("look"), calls);
    let mut turn = home
        .command(&["look at it"])
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    model.wait_for_requests(1);
    home.release("over");
    assert_eq!(turn.wait().unwrap().code(), Some(10));
    let seen = model.requests()[1].body["messages"].to_string();
    assert!(
        seen.contains("has ended its turn") && seen.contains("a (bash, in a pane)") && !seen.contains("its-own-words"),
        "{seen}"
    );
    home.run(&["--approval", "auto", "look again"]).ok();
    assert!(model.requests()[3].body["messages"].to_string().contains("its-own-words"));
}

#[test]
fn a_message_for_an_agent_never_reaches_the_shell_around_it() {
    let home = Home::empty();
    std::fs::write(home.project().join("agent"), r"printf '\033]7501;state=%s:app=claude-code\007' $1; cat").unwrap();
    home.run(&["pane", "new", "--name", "a", "--task", "bash agent done", "--", "bash", "--norc"]).ok();
    home.wait_state("a", "waiting");
    home.run(&["pane", "keys", "a", "ctrl+z"]).ok();
    home.wait_state("a", "unknown");
    let ran = home.run(&["pane", "send", "a", "touch ran"]);
    assert!(ran.code == 1 && ran.stderr.contains("suspended"), "{ran:?}");

    home.run(&["pane", "new", "--name", "b", "--task", "bash agent working", "--", "bash", "--norc"]).ok();
    home.wait_state("b", "working");
    home.run(&["pane", "send", "b", "--queue", "touch ran"]).ok();
    home.run(&["pane", "keys", "b", "ctrl+c"]).ok();
    eventually("the message to be dropped", || home.pane_info("b")["queued"] == 0);
    home.run(&["pane", "send", "b", "echo $((6 * 7))"]).ok();
    home.wait_text("b", "42");
    assert!(!home.project().join("ran").exists());

    home.run(&["pane", "send", "a", "--queue", "later"]).ok();
    assert!(home.run(&["pane", "restart", "a"]).stderr.contains("drops 1 message"));
}
