//! `hubline label`.

use std::ffi::OsString;
use std::io::BufRead;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use hubline_parcel::label::Labels;
use hubline_service::output::Lines;

#[derive(Args)]
pub struct Label {
    /// One JSON object for each input
    #[arg(long)]
    json: bool,
    /// The text is the EPC of an RFID tag, in hex
    #[arg(long)]
    epc: bool,
    /// Read as this hub or cloud would, by its [labels] section [default: every built-in format]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// What a scanner sent, or a person typed [default: one a line on standard input]
    text: Vec<OsString>,
}

impl Label {
    pub fn run(self) -> Result<()> {
        let labels = self.config.as_deref().map_or_else(
            || Ok(Labels::with_every_format()),
            hubline_service::labels::load,
        )?;
        let read = |text: &[u8]| {
            if self.epc {
                labels.read_epc(text)
            } else {
                labels.read(text)
            }
        };
        let mut out = Lines::stdout();
        for text in &self.text {
            out.item(&read(text.as_encoded_bytes()), self.json)?;
        }
        if self.text.is_empty() {
            let mut input = std::io::BufReader::new(std::io::stdin());
            while let Some(line) = (&mut input).split(b'\n').next() {
                out.item(&read(&line?), self.json)?;
                // Someone with a scan gun is waiting for this one.
                if input.buffer().is_empty() {
                    out.flush()?;
                }
            }
        }
        out.flush()
    }
}
