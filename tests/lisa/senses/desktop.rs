//! Consent, captures, the list of events, and the screen advisor.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::scenes::born;
use crate::support::served::with_tasks;
use crate::support::{Home, Model, Ran, Reply, When, eventually};

fn granted(home: &Home) -> Vec<Value> {
    home.list(&["consent"]).into_iter().filter(|it| it["granted"] == true).map(|it| it["signal"].clone()).collect()
}

#[test]
fn all_is_off_until_the_person_grants_it_and_the_old_file_is_kept() {
    let home = Home::empty();
    assert!(granted(&home).is_empty());
    let refused = Ran::of(home.command(&["consent", "grant", "screen"]).env("LISA_UNDER_AGENT", "1"));
    assert!(refused.code == 1 && refused.stderr.contains("only the person") && granted(&home).is_empty());
    assert_eq!(home.run(&["consent", "grant", "camera"]).code, 2);

    home.put(
        home.path("consent.json"),
        "\u{feff}{\"v\": 1,\r\n\"grants\": {\"mail\": {\"granted\": true}, \"voice\": {\"granted\": \"yes\"}}}",
    );
    home.run(&["consent", "grant", "screen"]).ok();
    let file = || home.read("consent.json").parse::<Value>().unwrap();
    assert!(granted(&home) == ["screen"] && file()["grants"]["mail"]["granted"] == true && file()["v"] == 1);
    home.run(&["consent", "revoke-all"]).ok();
    assert_eq!([&file()["grants"]["screen"], &file()["grants"]["mail"]], [&json!({"granted": false}); 2]);

    home.put(home.path("consent.json"), "{\"grants\": {\"screen\": {\"granted\": true}");
    assert!(granted(&home).is_empty() && home.run(&["consent"]).stderr.contains("consent.json is damaged"));
    home.run(&["consent", "grant", "voice"]).ok();
    assert!(granted(&home) == ["voice"] && home.path("consent.json.damaged").exists());
}

#[test]
fn what_was_granted_to_the_old_program_holds() {
    let home = Home::v024();
    std::fs::rename(home.user_home().join("old-consent.json"), home.path("consent.json")).unwrap();
    assert_eq!(granted(&home), ["voice"]);
}

/// A desktop whose screen is her portrait in a mood, and whose front window is what the file `front` says.
fn pretend_desktop() -> (Model, Home) {
    let (model, home) = with_tasks(json!([]), &[]);
    let home = home.with_program("grim", "echo >> \"$HOME/captures\"; cp \"$HOME/screen.png\" \"$1\"");
    let home = home.with_program("hyprctl", "echo >> \"$HOME/looks\"; cat \"$HOME/front\"");
    let home = home.env("WAYLAND_DISPLAY", "w").env("HYPRLAND_INSTANCE_SIGNATURE", "h");
    shows(&home, "happy", "kitty");
    (model, home)
}

fn shows(home: &Home, mood: &str, app: &str) {
    home.run(&["portrait", mood, "--png", home.user_home().join("screen.png").to_str().unwrap()]).ok();
    home.put(home.user_home().join("front"), json!({"class": app, "title": "a title"}));
}

#[test]
fn the_advisor_looks_only_with_consent_at_a_changed_screen_that_is_not_private() {
    let (model, home) = pretend_desktop();
    let home = home.settings("screen_advisor = 5");
    model.on(When::any().system("You see the screen"), Reply::text("A test fails\n/exit and mend it"));
    let tty = home.open(140, 40);
    let count = |name: &str| home.noted(name).lines().count();
    // The next look shows that the last has been dealt with.
    let pass = |minutes| {
        for step in [minutes, 1] {
            let looks = count("looks");
            home.pass_minutes(step);
            eventually("a look", || count("looks") > looks);
        }
    };
    home.pass_minutes(10);
    assert_eq!(count("looks") + count("captures"), 0);

    home.run(&["consent", "grant", "screen"]).ok();
    tty.wait_for("◉ screen");
    let card = home.wait_listed(&["advice"], json!({"category": "screen", "title": "A test fails"}));
    assert!(
        card["action"] == "About my screen: /exit and mend it"
            && model.requests()[0].body.to_string().contains("image/png")
    );
    assert!(!Ran::of(home.command(&["advice"]).env("LISA_UNDER_AGENT", "1")).stdout.contains("A test fails"));
    pass(6);
    assert_eq!((count("captures"), model.requests().len()), (2, 1), "the screen is unchanged");
    shows(&home, "sleeping", "KeePassXC");
    pass(6);
    assert_eq!(count("captures"), 2);
    shows(&home, "sleeping", "firefox");
    pass(1);
    assert_eq!(model.requests().len(), 2);

    let sensed = home.run(&["sense"]).ok();
    assert!(sensed.contains("kitty: a title") && sensed.contains("firefox") && !sensed.contains("KeePass"), "{sensed}");
    assert!(!Ran::of(home.program("find").arg(home.path("")).args(["-name", "*.png"])).ok().contains(".png"));
    home.run(&["consent", "revoke", "screen"]).ok();
    tty.wait_gone("◉ screen");
    eventually("the card to go", || home.list(&["advice"]).iter().all(|card| card["category"] != "screen"));
    home.pass_minutes(8 * 24 * 60);
    assert!(home.list(&["sense"]).is_empty() && home.read("sense/events.jsonl").is_empty());
}

#[test]
fn the_advisor_keeps_to_the_background_cap() {
    let (model, home) = pretend_desktop();
    let home = home.settings("screen_advisor = 5\nbackground_cap = 0");
    let tty = home.open(140, 40);
    home.run(&["consent", "grant", "screen"]).ok();
    tty.wait_for("The screen advisor");
    assert!(model.requests().is_empty());
}

#[test]
fn a_capture_during_which_consent_is_revoked_is_dropped() {
    let (_model, home) = pretend_desktop();
    let home = home.with_program("grim", "cp \"$HOME/screen.png\" \"$1\"; echo {} > \"$LISA_HOME/consent.json\"");
    home.run(&["consent", "grant", "screen"]).ok();
    let tty = home.open(140, 40);
    tty.say("/screenshot");
    tty.wait_for("`screen` is off");
    assert!(!home.path("captures").exists());
}

#[test]
fn a_message_whose_capture_was_revoked_is_not_sent() {
    let (model, home) = pretend_desktop();
    home.run(&["consent", "grant", "screen"]).ok();
    let tty = home.open(140, 40);
    tty.say("/screenshot");
    tty.wait_for("with 1 image");
    home.run(&["consent", "revoke", "screen"]).ok();
    tty.say("what is this?");
    tty.wait_for("that capture is gone");
    assert!(model.requests().is_empty());
}

struct Running(Child);

impl Running {
    fn of(command: &mut Command) -> Self {
        Self(command.stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        crate::support::scenes::signal(self.0.id().cast_signed(), rustix::process::Signal::TERM);
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs the real programs"]
fn under_xvfb_nothing_is_taken_without_consent_and_all_with_it() {
    let (model, home) = born();
    let mut command = home.program("Xvfb");
    command.args(["-displayfd", "1", "-noreset", "-screen", "0", "640x400x24", "-nolisten", "tcp"]);
    let mut server = Running::of(command.stdout(Stdio::piped()));
    let display = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let home = home.env("DISPLAY", format!(":{display}"));
    let offer = |words: &[&str], content: &[u8]| {
        let mut xclip = Running::of(home.program("xclip").arg("-quiet").args(words).stdin(Stdio::piped()));
        xclip.0.stdin.take().unwrap().write_all(content).unwrap();
        eventually("the offer", || home.program("xclip").arg("-o").args(words).output().unwrap().stdout == content);
        xclip
    };
    home.run(&["portrait", "--png", "her.png"]).ok();
    let _image =
        offer(&["-selection", "clipboard", "-t", "image/png"], &std::fs::read(home.project().join("her.png")).unwrap());
    let _words = offer(&["-selection", "primary"], "zwölf Brote".as_bytes());
    // What a window manager would say, with the root window standing in for an application's.
    let front = r#"id=$(xwininfo -root | grep -o '0x[0-9a-f]*' | head -1)
        xprop -root -f WM_CLASS 8s -set WM_CLASS Editor; xprop -root -f _NET_WM_NAME 8u -set _NET_WM_NAME 'größe.rs'
        xprop -root -f _NET_ACTIVE_WINDOW 32x -set _NET_ACTIVE_WINDOW $id"#;
    Ran::of(home.program("sh").args(["-c", front])).ok();

    assert_taken_only_with_consent(&model, &home);
}

#[test]
#[ignore = "needs the real programs"]
fn under_sway_nothing_is_taken_without_consent_and_all_with_it() {
    let (model, home) = born();
    let dir = home.user_home();
    let home = home.env("XDG_RUNTIME_DIR", &dir).env("SWAYSOCK", dir.join("sway")).env("LC_ALL", "C.UTF-8");
    home.put("sway.conf", "output HEADLESS-1 resolution 640x400\nxwayland disable\n");
    let mut command = home.program("unshare");
    // It refuses to run as root.
    command.args(["--map-user=1000", "--map-group=1000", "sway", "--config", "sway.conf"]);
    let _server = Running::of(command.env("WLR_BACKENDS", "headless").env("WLR_RENDERER", "pixman"));
    let home = home.env("WAYLAND_DISPLAY", "wayland-1");
    let prints = |line: &str, words: &str| {
        let output = || home.program("sh").args(["-c", line]).output().unwrap().stdout;
        eventually(words, || String::from_utf8_lossy(&output()).contains(words));
    };
    prints("swaymsg --type get_outputs", "HEADLESS-1");
    let _window = Running::of(home.program("foot").args(["--app-id=Editor", "--title=größe.rs", "sleep", "100"]));
    home.run(&["portrait", "--png", "her.png"]).ok();
    let _image = Running::of(home.program("sh").args(["-c", "exec wl-copy --foreground --type image/png < her.png"]));
    let _words = Running::of(home.program("wl-copy").args(["--foreground", "--primary", "zwölf Brote"]));
    prints("swaymsg --type get_tree", "größe.rs");
    prints("wl-paste --list-types", "image/png");
    prints("wl-paste --primary", "zwölf Brote");
    assert_taken_only_with_consent(&model, &home);
}

/// Of a desktop of 640x400 with an editor in front, an image on the clipboard and some words selected.
fn assert_taken_only_with_consent(model: &Model, home: &Home) {
    let tty = home.open(140, 40);
    tty.say("/screenshot");
    tty.wait_for("May lisa capture");
    tty.send("n");
    tty.wait_gone("May lisa");
    assert!(!home.path("captures").exists() && home.list(&["sense"]).is_empty());
    for (keys, shown) in
        [("/screenshot\r", "with 1 image"), ("\x16", "with 2 images"), ("\x1c selection\r", "zwölf Brote")]
    {
        tty.send(keys);
        tty.wait_for("May lisa");
        tty.send("y");
        tty.wait_for(shown);
    }
    tty.wait_for("◉ screen clipboard selection");
    tty.send("\r");
    let sent = model.wait_for_requests(1)[0].body.to_string();
    let first = sent.split("\"data\":\"").nth(1).unwrap().split('"').next().unwrap();
    let screen =
        image::load_from_memory(&base64::Engine::decode(&base64::prelude::BASE64_STANDARD, first).unwrap()).unwrap();
    assert_eq!((screen.width(), screen.height(), sent.matches("image/png").count()), (640, 400, 2));
    assert_eq!(home.path("captures").read_dir().unwrap().count(), 0);
    home.wait_listed(&["sense"], json!({"app": "Editor", "title": "größe.rs"}));
}
