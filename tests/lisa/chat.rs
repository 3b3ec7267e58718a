//! Talking to her in the cockpit.

use rustix::process::Signal;
use serde_json::json;

use crate::support::scenes::{born, signal};
use crate::support::{Gate, Reply, Terminal, Tty, Wheel, When, eventually};

#[test]
fn a_reply_streams_as_markdown_with_highlighted_code() {
    let (model, home) = born();
    let gate = Gate::new();
    model.on(
        When::any(),
        Reply::text("Some **bold** words.\n\n```rust\nfn answer() {}\n```\nThe end.").hold_after("words", &gate),
    );
    let tty = home.open(120, 30);
    tty.send("line one\nline two\x1b[13;2uline three\r");
    tty.wait_for("Some bold");
    assert!(!tty.text().contains("The end"));
    assert_eq!(model.requests()[0].user_text(), "line one\nline two\nline three");
    gate.open();
    tty.wait_for("The end.");
    let ((bold_col, bold_row), (col, row)) = (tty.find("bold"), tty.find("fn answer"));
    tty.wait_until("styles", |screen| {
        let colour = |col| screen.cell(row, col).unwrap().fgcolor();
        screen.cell(bold_row, bold_col).unwrap().bold()
            && colour(col) != vt100::Color::Default
            && colour(col) != colour(col + 3)
    });
}

#[test]
fn esc_interrupts_and_the_conversation_goes_on() {
    let (model, home) = born();
    model.on(When::user("count"), Reply::text("one two three").hold_after("two", &Gate::new()));
    let tty = home.open(120, 30);
    tty.say("count");
    tty.wait_for("Lisa  one");
    tty.send("\x1b");
    tty.wait_for("interrupted");
    tty.wait_gone("answering");
    tty.say("go on");
    tty.wait_for("Mock reply.");
    assert_eq!(model.requests()[1].user_text(), "go on");
}

#[test]
fn a_change_asks_first_and_typing_a_word_answers_nothing() {
    let (model, home) = born();
    model.on(When::user("make"), Reply::tool("write", json!({"path": "made.txt", "content": "the content\n"})));
    let (tty, made) = (home.open(120, 30), home.project().join("made.txt"));
    tty.say("make it");
    tty.wait_for("+the content");
    tty.say("n");
    tty.wait_for("Mock reply.");
    assert!(!made.exists() && model.last_result().contains("was refused"));

    tty.wait_gone("answering");
    tty.say("make it");
    tty.wait_for("Create made.txt");
    tty.send("you should not");
    tty.wait_for("❯ you should not");
    assert!(!made.exists());
    tty.command("y");
    eventually("the file", || made.exists());
}

#[test]
fn her_face_changes_in_the_middle_of_a_reply_in_every_protocol() {
    for (terminal, mode, picture) in [
        (Terminal::Kitty, "auto", "\x1b_Gq=2,i="),
        (Terminal::Sixel, "auto", "\x1bP"),
        (Terminal::Xterm, "iterm2", "\x1b]1337;File="),
        (Terminal::Xterm, "auto", "▀"),
    ] {
        let (model, home) = born();
        model.on(When::user("joke"), Reply::tool("set_mood", json!({"mood": "laughing"})));
        model.on(When::tool_result(), Reply::text("Ha ha ha").hold_after("Ha", &Gate::new()));
        let home = home.env("LISA_IMAGE", mode);
        let tty = Tty::spawn(home.command(&[]), terminal, 160, 48);
        let pictures = || String::from_utf8_lossy(&tty.raw()).matches(picture).count();
        tty.wait_for("Lisa · thoughtful");
        eventually("her portrait", || pictures() > 0);
        let before = pictures();
        tty.say("a joke");
        tty.wait_for("Lisa · laughing");
        eventually("a new portrait", || pictures() > before);
        assert!(tty.text().contains("answering"));
    }
}

#[test]
fn a_failure_is_shown_and_gives_the_draft_back() {
    let (model, home) = born();
    model.on(When::any().times(1), Reply::error(503, "Busy right now"));
    let tty = home.open(120, 30);
    tty.say("my long question");
    tty.wait_for("Busy right now");
    tty.wait_for("❯ my long question");
    tty.send("\r");
    tty.wait_for("Mock reply.");
    assert_eq!(model.requests()[1].body["messages"].to_string().matches("my long question").count(), 1);
}

#[test]
fn slash_commands_explain_begin_anew_and_resume() {
    let (model, home) = born();
    let mut tty = home.open(120, 40);
    tty.say("/help clear");
    tty.wait_for("log is kept");
    tty.escape();
    tty.say("remember rhubarb");
    tty.wait_for("Mock reply.");
    tty.say("/clear");
    tty.wait_for("Lisa is here");
    tty.say("/sesions");
    tty.wait_for("Did you mean /sessions?");
    tty.send("\x03/sess\t\r");
    tty.wait_for("small bakery");
    tty.send("rhub");
    tty.wait_gone("small bakery");
    tty.send("\r");
    tty.wait_for("you   remember rhubarb");
    assert_eq!(model.requests().len(), 1);
    tty.say("/quit");
    assert_eq!(tty.wait_exit(), 0);
}

#[test]
fn scrolling_stays_put_while_she_streams_and_reaches_back_past_the_first_page() {
    let (model, home) = born();
    let message = |n| json!({"type": "message", "message": {"role": if n % 2 == 0 { "user" } else { "assistant" }, "content": format!("entry {n}.")}});
    std::fs::write(home.path("sessions/long.jsonl"), (0..450).map(|n| format!("{}\n", message(n))).collect::<String>())
        .unwrap();
    let gate = Gate::new();
    model.on(When::any(), Reply::text("first part, and the last part").hold_after("first", &gate));
    let tty = home.cockpit(&["resume", "long"], 120, 40);
    tty.wait_for("entry 449.");
    tty.say("more");
    tty.wait_for("first");
    tty.wheel(Wheel::Up, 80, 10);
    tty.wait_for("more below");
    let place = tty.find("entry 440.");
    gate.open();
    tty.wait_gone("answering");
    assert_eq!(tty.find("entry 440."), place);
    eventually("the first entry", || {
        tty.send("\x1b[5~");
        tty.text().contains("entry 0.")
    });
    tty.escape();
    tty.wait_for("the last part");
}

#[test]
fn the_model_and_the_approval_mode_change_in_the_middle_of_a_conversation() {
    let (model, home) = born();
    model.on(When::user("make"), Reply::tool("bash", json!({"command": "touch made"})));
    let tty = home.open(140, 30);
    tty.say("/model claude-other");
    tty.say("/permission auto");
    tty.wait_for("claude-other · never asks");
    tty.say("make it");
    tty.wait_for("Mock reply.");
    assert!(home.project().join("made").exists() && model.requests()[0].body["model"] == "claude-other");
}

#[test]
fn a_message_typed_ahead_waits_for_its_conversation() {
    let (model, home) = born();
    let _served = home.serve(&[]);
    let tty = home.open(120, 30);
    tty.say("the old topic");
    tty.wait_for("Mock reply.");
    let worker = home.worker_pid().unwrap();
    signal(worker, Signal::STOP);
    tty.say("/new");
    tty.say("a fresh start");
    tty.send("and more");
    tty.wait_for("and more");
    signal(worker, Signal::CONT);
    let asked = |request: &crate::support::Request| request.user_text() == "a fresh start";
    let request = crate::support::poll(|| model.requests().into_iter().find(asked)).unwrap();
    assert!(!request.body["messages"].to_string().contains("the old topic"));
}
