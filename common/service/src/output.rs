//! What a command prints.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, Stdout, Write};

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use serde::Serialize;

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

pub struct Lines(BufWriter<Stdout>);

/// What a command has done: a sentence for people, and its facts for programs.
#[derive(Serialize)]
pub struct Told {
    #[serde(skip)]
    text: String,
    #[serde(flatten)]
    facts: serde_json::Value,
}

/// `told!({ "count": 3 }, "Imported: {}.", 3)`.
#[macro_export]
macro_rules! told {
    ($facts:tt, $($text:tt)+) => {
        $crate::output::Told::new($crate::output::json!($facts), format!($($text)+))
    };
}
#[doc(hidden)]
pub use serde_json::json;

impl Told {
    pub fn new(facts: serde_json::Value, text: String) -> Self {
        Self { text, facts }
    }
}

impl Display for Told {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// With `--json`, a command that fails before it has printed anything prints why.
pub fn tell_failure(json: bool, cause: &anyhow::Error) {
    if json && !HAS_PRINTED.load(Ordering::Relaxed) {
        Lines::stdout()
            .text(json!({ "error": format!("{cause:#}") }))
            .ok();
    }
}

impl Lines {
    pub fn stdout() -> Self {
        Self(BufWriter::with_capacity(64 << 10, io::stdout()))
    }

    pub fn text(&mut self, text: impl Display) -> Result<()> {
        HAS_PRINTED.store(true, Ordering::Relaxed);
        Ok(writeln!(self.0, "{text}")?)
    }

    /// One line of JSON, or the form for people.
    pub fn item(&mut self, item: &(impl Serialize + Display), json: bool) -> Result<()> {
        if !json {
            return self.text(item);
        }
        serde_json::to_writer(&mut self.0, item).map_err(io::Error::from)?;
        self.text("")
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

/// In the largest unit that leaves two digits.
pub fn brief(time: std::time::Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// Text from a device or another machine must not drive the terminal.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub fn or_dash(item: Option<impl ToString>) -> String {
    item.map_or("-".into(), |item| item.to_string())
}
