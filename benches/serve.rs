//! `lisa serve` with a schedule: idle on the real clock, and through a month on a set one. Linux only.

mod common;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/lisa/support/mod.rs"]
mod support;

use std::thread;
use std::time::Duration;

use serde_json::json;

use common::{Effort, anonymous_mib, pss_mib};
use support::served::with_tasks;
use support::{Reply, When};

const IDLE: Duration = Duration::from_secs(120);
/// Threads for slow work have ended by then.
const QUIET: Duration = Duration::from_secs(3);

/// MiB, and wake-ups a minute.
fn idle() -> (f64, f64) {
    let (_model, home) =
        with_tasks(json!([{"name": "far", "prompt": "p", "schedule": "0 9 29 2 *"}]), &["builtin:idle"]);
    let home = home.env("LISA_CLOCK_FILE", "");
    let served = home.serve(&[]);
    let pid = [served.pid().to_string()];
    thread::sleep(QUIET);
    let before = Effort::of(&pid);
    thread::sleep(IDLE);
    (pss_mib(&pid[0]).unwrap(), Effort::of(&pid).since(&before).1 * 60.0 / IDLE.as_secs_f64())
}

fn main() {
    let (mib, wakes) = idle();
    println!("Idle: {mib:.1} MiB and {wakes:.1} wake-ups a minute. The targets are 15 and 1.\n");

    let tasks = json!([{"name": "tree", "prompt": "Look around.", "schedule": "every:4h"}]);
    let hers = ["builtin:weekly_examen", "builtin:desire_review", "builtin:idle", "desire:learn-the-kitchen"];
    let (model, home) = with_tasks(tasks, &hers);
    let step = json!({"slug": "learn-the-kitchen", "entry": "One more pattern."});
    model.on(When::user("Look around"), Reply::tool("bash", json!({"command": "ls"})));
    model.on(When::user("for a desire of yours"), Reply::tool("desire_progress_log", step));
    let served = home.serve(&[]);
    // A worker on a set clock looks at it every two seconds, so it never sleeps long enough to unmap its code.
    println!("| Day | Model calls so far | MiB not backed by a file |\n|---|---|---|");
    for day in 1..=30 {
        (0..12).for_each(|_| home.pass_hours(2));
        if [1, 10, 20, 30].contains(&day) {
            thread::sleep(QUIET);
            println!(
                "| {day} | {} | {:.1} |",
                model.requests().len(),
                anonymous_mib(&served.pid().to_string()).unwrap()
            );
        }
    }
}
