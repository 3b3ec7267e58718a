//! What lisa may take in from the desktop. Nothing is on until the person says so, and the file is read at each capture.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::base::lock::Lock;
use crate::base::{clock, files};
use crate::config::Home;

const FILE: &str = "consent.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Signal {
    Screen,
    Voice,
    Clipboard,
    Selection,
}

impl Signal {
    pub const ALL: [Self; 4] = [Self::Screen, Self::Voice, Self::Clipboard, Self::Selection];

    pub fn name(self) -> &'static str {
        ["screen", "voice", "clipboard", "selection"][self as usize]
    }

    /// All that it lets lisa do, to follow "lisa may".
    pub fn allows(self) -> &'static str {
        match self {
            Self::Screen => "capture the screen when you ask, and note which window is in front",
            Self::Voice => "record the microphone when you ask, and send that to be transcribed",
            Self::Clipboard => "read an image from the clipboard when you paste",
            Self::Selection => "read the selected text when you ask",
        }
    }
}

pub struct Consent<'a>(pub &'a Home);

impl Consent<'_> {
    pub fn file(&self) -> Result<Map<String, Value>> {
        Ok(files::read_json(&self.0.join(FILE))?.unwrap_or_default())
    }

    /// A file that cannot be read grants nothing.
    fn grants(&self) -> Value {
        self.file().ok().and_then(|mut file| file.remove("grants")).unwrap_or_default()
    }

    pub fn granted(&self) -> Vec<Signal> {
        let grants = self.grants();
        Signal::ALL.into_iter().filter(|signal| grants[signal.name()]["granted"] == true).collect()
    }

    pub fn since(&self, signal: Signal) -> Option<Timestamp> {
        self.grants()[signal.name()]["grantedAt"].as_str()?.parse().ok()
    }

    pub fn require(&self, signal: Signal) -> Result<()> {
        let name = signal.name();
        ensure!(self.granted().contains(&signal), "`{name}` is off; `lisa consent grant {name}` turns it on");
        Ok(())
    }

    /// The gate. What is taken in while the consent is revoked is dropped.
    pub fn capture<T>(&self, signal: Signal, take: impl FnOnce() -> Result<T>) -> Result<T> {
        self.require(signal)?;
        let taken = take()?;
        self.require(signal).map(|()| taken)
    }

    pub fn grant(&self, signal: Signal, now: Timestamp) -> Result<()> {
        self.change(|grants| {
            let mut grant = json!({"granted": true, "grantedAt": clock::iso(now)});
            if let Some(options) = grants.get(signal.name()).and_then(|earlier| earlier.get("options")) {
                grant["options"] = options.clone();
            }
            grants.insert(signal.name().into(), grant);
        })
    }

    /// Without a signal, all of them, also those that only LISA v0.24 knows.
    pub fn revoke(&self, signal: Option<Signal>) -> Result<()> {
        self.change(|grants| {
            let named = grants.iter_mut().filter(|(name, _)| signal.is_none_or(|signal| signal.name() == *name));
            named.for_each(|(_, grant)| *grant = json!({"granted": false}));
        })
    }

    fn change(&self, change: impl FnOnce(&mut Map<String, Value>)) -> Result<()> {
        self.0.create()?;
        let (_alone, path) = (Lock::wait(self.0.root())?, self.0.join(FILE));
        let mut file = match self.file() {
            Ok(file) => file,
            Err(_) => std::fs::rename(&path, path.with_added_extension("damaged")).map(|()| Map::new())?,
        };
        let mut grants = file.get("grants").and_then(Value::as_object).cloned().unwrap_or_default();
        change(&mut grants);
        file.insert("grants".into(), grants.into());
        files::write_json(&path, &file)
    }
}
