//! `lisa mcp list`, `inspect`, `call` and `reload`.

use serde_json::{Value, json};

use super::stand_in::StandIn;
use super::{script, with};
use crate::support::scenes::{born, is_running};
use crate::support::{Home, Ran, Reply, When, eventually};

#[test]
fn a_server_of_either_era_is_inspected_and_called_without_a_worker() {
    for (server, protocol) in [(StandIn::old(), "2025-06-18"), (StandIn::modern(), "2026-07-28")] {
        let home = Home::empty().env("ANTHROPIC_API_KEY", "her-own-key");
        home.servers(json!({"shop": server.entry()}));
        let found = home.run(&["mcp", "inspect", "shop", "--json"]).json();
        assert_eq!((&found["protocol"], &found["instructions"]), (&json!(protocol), &json!("Knock twice.")));
        assert_eq!(found["tools"].as_array().unwrap().len(), 10, "it lists them in two pages");
        let shown = home.run(&["mcp", "inspect", "shop"]).ok();
        assert!(["Says it again.", "greet WHO", "memo://one"].iter().all(|part| shown.contains(part)), "{shown}");

        assert_eq!(home.run(&["mcp", "call", "shop", "echo", r#"{"text": "é"}"#]).ok(), "echo got {\"text\":\"é\"}\n");
        let roots: Value = serde_json::from_str(&home.run(&["mcp", "call", "shop", "roots"]).ok()).unwrap();
        assert_eq!(
            roots,
            json!({"roots": [{"uri": format!("file://{}", home.project().display()), "name": "project"}]})
        );
        let env = std::fs::read_to_string(home.project().join("server-env")).unwrap();
        assert!(env.contains("LISA_UNDER_AGENT=1") && !env.contains("her-own-key"), "{env}");
        assert_eq!(home.worker_pid(), None);
        eventually("its end", || !server.state().starts.iter().any(|pid| is_running(*pid)));
    }
}

#[test]
fn a_call_that_cannot_work_says_why() {
    let (server, home) = (StandIn::old(), Home::empty());
    let (off, lost) = (with(server.entry(), json!({"enabled": false})), json!({"command": "no-such-server"}));
    let far = json!({"url": format!("{}/mcp?key=${{SECRET}}", home.unreachable_url())});
    let home = home.env("SECRET", "hunter2");
    home.servers(
        json!({"shop": server.entry(), "off": off, "lost": lost, "far": far, "dud": script("echo no db >&2; exit 7")}),
    );
    home.write(".mcp.json", &json!({"mcpServers": {"theirs": server.entry()}}).to_string());
    let failing = json!({"result": {"content": [{"type": "text", "text": "sold out"}], "isError": true}}).to_string();
    for (words, code, why) in [
        (&["shop", "echo", "[1]"][..], 2, "must be a JSON object"),
        (&["shop", "ehco"], 2, "no tool `ehco`"),
        (&["shop", "give", &failing], 1, "give has failed"),
        (&["shop", "crash"], 1, "exit code 3, after writing `out of order`"),
        (&["shoq", "echo"], 1, "there are dud, far, lost, off, shop"),
        (&["off", "echo"], 1, "lisa mcp enable off"),
        (&["theirs", "echo"], 1, "not trusted"),
        (&["lost", "echo"], 1, "cannot find a program `no-such-server`"),
        (&["dud", "echo"], 1, "exit code 7, after writing `no db`"),
        (&["far", "echo"], 1, "Connection refused"),
    ] {
        let ran = home.run(&[&["mcp", "call"], words].concat());
        assert!(ran.code == code && ran.stderr.contains(why) && !ran.stderr.contains("hunter2"), "{ran:#?}");
    }
    home.run(&["--trust", "mcp", "call", "theirs", "echo"]).ok();
}

#[test]
fn a_server_at_an_address_gets_its_headers() {
    let (server, home) = (StandIn::modern(), Home::empty().env("TOKEN", "sesame"));
    let keyed = json!({"url": server.url(), "headers": {"Authorization": "Bearer ${TOKEN}"}});
    home.servers(json!({"far": keyed, "locked": {"url": server.url()}}));
    assert_eq!(home.run(&["mcp", "call", "far", "echo", "--json"]).json()["content"][0]["text"], "echo got {}");
    assert!(home.run(&["mcp", "inspect", "locked"]).stderr.contains("lisa mcp login locked"));

    let _worker = home.serve(&[]);
    home.run(&["mcp", "reload"]).ok();
    home.wait_server("far", "state", "ready");
    home.wait_server("locked", "state", "needs_login");
}

#[test]
fn the_list_starts_nothing_and_a_reload_starts_anew() {
    let (server, home) = (StandIn::old(), Home::empty());
    assert!(home.run(&["mcp"]).stderr.contains("No MCP server is configured"));
    home.servers(json!({"shop": server.entry(), "off": with(server.entry(), json!({"enabled": false})), "bad": {}}));
    home.write(".mcp.json", &json!({"mcpServers": {"theirs": server.entry()}}).to_string());
    let states =
        || Vec::from_iter(home.list(&["mcp"]).iter().map(|row| json!([row["name"], row["scope"], row["state"]])));
    let expected = json!([
        ["off", "home", "disabled"],
        ["shop", "home", "not_started"],
        ["bad", "home", "failed"],
        ["theirs", "project", "not_trusted"]
    ]);
    assert_eq!(json!(states()), expected);
    assert!(home.run(&["mcp"]).stderr.contains("mcp.json"));
    let at_home = Ran::of(home.command(&["mcp", "--json"]).current_dir(home.user_home())).json();
    assert_eq!(at_home.as_array().unwrap().len(), 3, "the home is no project: {at_home}");
    let _worker = home.serve(&[]);
    assert_eq!((json!(states()), server.state().starts.len()), (expected, 0));

    home.run(&["mcp", "reload"]).ok();
    assert_eq!(home.wait_server("shop", "state", "ready")["tools"][2], "echo");
    home.run(&["mcp", "reload", "shop"]).ok();
    home.wait_server("shop", "state", "ready");
    let starts = server.state().starts.clone();
    assert_eq!(Vec::from_iter(starts.into_iter().map(is_running)), [false, true]);
    assert_eq!(home.run(&["mcp", "reload", "shoq"]).code, 1);
}

#[test]
fn the_cockpit_lists_the_servers_and_starts_one() {
    let (server, (_model, home)) = (StandIn::old(), born());
    home.servers(json!({"shop": server.entry()}));
    let tty = home.open(120, 40);
    tty.say("/mcp");
    tty.wait_for("It starts with her next turn.");
    tty.send("r");
    tty.wait_for("home · ready");
}

#[test]
fn a_projects_server_does_not_start_for_a_sandboxed_run() {
    let (server, (model, home)) = (StandIn::old(), born());
    model.on(When::any(), Reply::text("Hello."));
    home.write(".mcp.json", &json!({"mcpServers": {"theirs": server.entry()}}).to_string());
    let confined = home.run(&["--trust", "--sandbox", "workspace-write", "hello there"]);
    assert!(confined.stderr.contains("theirs does not start") && server.state().starts.is_empty(), "{confined:#?}");
    home.run(&["--trust", "hello there"]).ok();
    eventually("its start", || !server.state().starts.is_empty());
}

#[test]
fn a_server_that_lacks_a_variable_is_listed_with_why() {
    let home = Home::empty();
    home.servers(json!({"shop": {"command": "shop", "args": ["${SHOP_KEY}"]}}));
    let listed = &home.run(&["mcp", "list", "--json"]).json()[0];
    assert!(
        listed["state"] == "failed" && listed["reason"].as_str().unwrap().contains("SHOP_KEY is not set"),
        "{listed}"
    );
    assert!(home.run(&["mcp", "inspect", "shop"]).stderr.contains("shop cannot be used"));
    home.put(home.path("mcp.json"), "{\"mcpServers\": {");
    assert!(format!("{:?}", home.run(&["mcp", "list"])).contains("None could be read."));
}
