//! `lisa ci`. The ignored tests need real runners: `tests/scripts/runners.sh` runs them.

mod actions;
mod audit;
mod growing;
mod healing;
mod runners;
mod settings;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Home, Model, Ran, Reply, When};

/// A trusted project with these files, and her model.
pub struct Rig {
    pub home: Home,
    pub model: Model,
}

impl Rig {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let model = Model::start();
        let home = Home::empty().with_model(&model);
        files.iter().for_each(|(path, content)| home.put(path, content));
        home.run(&["trust"]).ok();
        model.on(When::tool_result(), Reply::text("That was the cause."));
        Self { home, model }
    }

    pub fn with_own_tools(self) -> Self {
        Self { home: self.home.with_own_tools(), ..self }
    }

    /// With the pinned runners in its `node_modules` or its `.venv`.
    pub fn with_runners(self) -> Self {
        let is_node = self.home.project().join("package.json").exists();
        let (from, to) = if is_node { ("node_modules", "node_modules") } else { ("venv", ".venv") };
        std::os::unix::fs::symlink(runners().join(from), self.home.project().join(to)).unwrap();
        self.with_own_tools()
    }

    /// Her next try replaces text in a file.
    pub fn tries(&self, path: &str, old: &str, new: &str) -> &Self {
        self.answers(Reply::tool("edit", json!({"path": path, "old_string": old, "new_string": new})))
    }

    pub fn answers(&self, reply: Reply) -> &Self {
        self.model.on(When::user("Tests fail").times(1), reply);
        self
    }

    pub fn with_programs(self, dir: &Path) -> Self {
        Self { home: self.home.with_path(dir), ..self }
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home.project().join(path)).unwrap()
    }

    /// The prompt of each try.
    pub fn prompts(&self) -> Vec<String> {
        let first = self.model.requests().into_iter().filter(|request| request.tool_result().is_none());
        first.map(|request| request.body["messages"].to_string()).collect()
    }

    /// The report of `lisa ci heal`, which must exit with `code`.
    #[track_caller]
    pub fn heal(&self, flags: &[&str], code: i32) -> Value {
        self.ci("heal", flags, code)
    }

    #[track_caller]
    pub fn ci(&self, command: &str, flags: &[&str], code: i32) -> Value {
        let ran = self.home.run(&[&["ci", command, "--json"], flags].concat());
        assert_eq!(ran.code, code, "{ran:#?}");
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"))
    }
}

fn runners() -> PathBuf {
    let runners = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/runners");
    assert!(runners.join(".installed").exists(), "tests/scripts/runners.sh installs the runners");
    runners
}

pub fn write(path: &str, content: &str) -> Reply {
    Reply::tool("write", json!({"path": path, "content": content}))
}

/// As `file outcome tries`.
pub fn outcomes(run: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |it: &Value| format!("{} {} {}", text(&it["file"]), text(&it["outcome"]), it["tries"]);
    run["files"].as_array().unwrap().iter().map(line).collect()
}

/// The first file's setbacks must hold these words, one each.
#[track_caller]
pub fn assert_setbacks(run: &Value, words: &[&str]) {
    let setbacks = run["files"][0]["setbacks"].as_array().unwrap();
    let fit = setbacks.iter().zip(words).all(|(setback, words)| setback.as_str().unwrap().contains(words));
    assert!(fit && setbacks.len() == words.len(), "{run:#}");
}

#[track_caller]
pub fn assert_fails(ran: &Ran, code: i32, words: &str) {
    assert!(ran.code == code && ran.stderr.contains(words), "{ran:#?}");
}
