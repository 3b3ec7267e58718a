//! Her senses and her reach. The ignored tests need real programs: `tests/scripts/senses.sh` runs them.

mod browser;
mod desktop;
mod languages;
mod page;
mod routes;
mod voice;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Home, Model, Reply, When};

/// Where the pinned programs are.
fn tools() -> PathBuf {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/senses");
    assert!(tools.join(".installed").exists(), "tests/scripts/senses.sh installs the programs");
    tools.join("node_modules")
}

impl Home {
    /// Puts a shell script in a program's place.
    fn with_program(self, name: &str, script: &str) -> Self {
        let dir = self.user_home().join("bin");
        // Through a child, because a file that this process has open for writing cannot be run by another test's fork.
        let write = r#"mkdir -p "$0" && printf '#!/bin/sh\n%s' "$2" > "$0/$1" && chmod +x "$0/$1""#;
        crate::support::Ran::of(self.program("sh").args(["-c", write]).arg(&dir).args([name, script])).ok();
        self.env("PATH", format!("{}:/usr/bin:/bin", dir.display()))
    }

    /// Of a file that such a script writes in the person's folder.
    fn noted(&self, name: &str) -> String {
        std::fs::read_to_string(self.user_home().join(name)).unwrap_or_default()
    }
}

/// Has her make these calls when she is told to `go`, one after another in one turn.
fn script(model: &Model, calls: &[(&str, Value)]) {
    for (at, (tool, input)) in calls.iter().enumerate() {
        model.on(
            if at == 0 { When::user("go") } else { When::tool_result() }.times(1),
            Reply::tool(tool, input.clone()),
        );
    }
}

/// The same, unasked, with their results.
#[track_caller]
fn results(model: &Model, home: &Home, calls: &[(&str, Value)]) -> Vec<String> {
    let before = model.requests().len();
    script(model, calls);
    home.run(&["--approval", "auto", "-p", "go"]).ok();
    model.requests()[before..].iter().filter_map(|request| request.tool_result()).collect()
}

/// Each result must hold all of its words.
#[track_caller]
fn assert_results(results: &[String], expected: &[&[&str]]) {
    assert_eq!(results.len(), expected.len(), "{results:#?}");
    for (at, (result, words)) in results.iter().zip(expected).enumerate() {
        assert!(
            words.iter().all(|word| result.contains(word)),
            "{words:?} in result {at}:\n{}",
            results.join("\n---\n")
        );
    }
}
