//! `kill -9` of the worker and its client at seeded moments. `LISA_KILL_SEEDS` sets how many.

use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use crate::support::scenes::born;
use crate::support::{Home, Model, Reply, When, eventually};

const KINDS: usize = 6;

/// A command that stores `word`, and the scripts in whose output it must then be, once each.
fn writing(model: &Model, kind: usize, word: &str) -> (Vec<String>, &'static [&'static str]) {
    let step = format!("in 900h, tell me: {word}");
    let (args, places): (&[&str], &[&str]) = match kind {
        0 => (&["notes", "add", word], &["lisa notes"]),
        1 => (&["commitments", "add", &step], &["lisa commitments"]),
        2 => (&["inbox", "rules", "--add", word], &["lisa inbox rules"]),
        3 => (&["config", "set", word, "1"], &["cat config.env"]),
        4 => (&["pane", "new", "--name", word, "--", "cat"], &["lisa pane list; lisa pane restore --list"]),
        _ => {
            let calls = Reply::tool("soul_journal", json!({"entry": word}))
                .and_tool("bash", json!({"command": format!("echo {word} >> ran")}))
                .and_tool("soul_feel", json!({"emotion": "pride", "delta": 0.01, "trigger": "it held"}));
            model.on(When::user(word).times(1), calls);
            (&["--approval", "auto", "--continue", word], &["cat soul/journal/*.md", "cat \"$OLDPWD/ran\""])
        }
    };
    (args.iter().map(|arg| arg.to_string()).collect(), places)
}

fn printed(home: &Home, script: &str) -> String {
    let script = format!(r#"cd "$LISA_HOME"; lisa() (cd "$OLDPWD"; "$0" "$@"); {script}"#);
    crate::support::Ran::of(home.program("sh").args(["-c", &script, crate::support::LISA])).stdout
}

#[test]
fn nothing_that_was_acknowledged_is_lost_and_nothing_is_done_twice() {
    let (model, home) = born();
    home.run(&["hello there"]).ok();
    let (mut written, mut takes) = (Vec::new(), [Duration::ZERO; KINDS]);
    let mut served = home.serve(&[]);
    // The first of each kind is left alone, and shows how long it takes.
    for seed in 0..KINDS * (1 + super::size("LISA_KILL_SEEDS", 2) as usize) {
        let (kind, word) = (seed % KINDS, format!("WORD_{seed}_X"));
        let (args, places) = writing(&model, kind, &word);
        let began = Instant::now();
        let mut client = home.command(&[]).args(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        if seed < KINDS {
            assert!(client.wait().unwrap().success());
            takes[kind] = began.elapsed();
        } else {
            std::thread::sleep(takes[kind].mul_f64(fastrand::Rng::with_seed(seed as u64).f64() * 1.5));
            _ = client.kill();
            client.wait().unwrap();
            drop(served);
            served = home.serve(&[]);
        }
        written.push((word, places, client.wait().unwrap().success()));
    }

    home.run(&["--continue", "and now?"]).ok();
    let mut outputs = std::collections::BTreeMap::new();
    for (word, places, is_acknowledged) in &written {
        for place in *places {
            let output: &String = outputs.entry(place).or_insert_with(|| printed(&home, place));
            let times = output.lines().filter(|line| line.contains(word)).count();
            assert!(times == 1 || (times == 0 && !is_acknowledged), "{word} is {times} times in {place}:\n{output}");
        }
    }
    println!("{} of {} were acknowledged", written.iter().filter(|one| one.2).count(), written.len());
    home.log(&home.newest_session());
    let prompt = model.requests().pop().unwrap().body.to_string();
    assert!(!prompt.contains("Your soul was changed, and not by you"), "a crash was taken for tampering");
    let faults = Vec::from_iter(home.list(&["doctor"]).into_iter().filter(|finding| finding["status"] == "fault"));
    assert_eq!(faults, Vec::<Value>::new());
}

#[test]
fn the_copy_that_a_killed_write_left_goes_and_other_files_stay() {
    let (_model, home) = born();
    let put = |name: &str, age: u64| {
        home.put(home.path(name), "private");
        let file = std::fs::File::open(home.path(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        home.path(name)
    };
    let kept = [put("notes.tmp", 3_600), put("config.env.aaaaaaaaaaaa.tmp", 0)];
    let left = ["config.env", "soul/journal/2026-01-01.md"].map(|name| put(&format!("{name}.0123456789ab.tmp"), 3_600));
    let _worker = home.serve(&[]);
    eventually("the copies to go", || left.iter().all(|path| !path.exists()));
    assert!(kept.iter().all(|path| path.exists()));
}
