//! What a command prints.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};

use anyhow::Result;
use serde::Serialize;

pub struct Lines(BufWriter<Stdout>);

impl Lines {
    pub fn stdout() -> Self {
        Self(BufWriter::with_capacity(64 << 10, io::stdout()))
    }

    pub fn text(&mut self, text: impl Display) -> Result<()> {
        Ok(writeln!(self.0, "{text}")?)
    }

    /// One line of JSON, or the form for people.
    pub fn item(&mut self, item: &(impl Serialize + Display), json: bool) -> Result<()> {
        if !json {
            return self.text(item);
        }
        serde_json::to_writer(&mut self.0, item).map_err(io::Error::from)?;
        Ok(self.0.write_all(b"\n")?)
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
