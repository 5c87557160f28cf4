//! Shell completions and manual pages, made from the commands' own help.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap::error::{ContextKind, ContextValue};
use clap_complete::Shell;

pub fn completions(mut command: Command, shell: Shell) -> Result<()> {
    // clap_complete panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "hubline", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn man_pages(command: Command, folder: &Path) -> Result<()> {
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.with_context(|| format!("{}: cannot write the pages", folder.display()))
}

/// For `hubline doctor`, which leaves out `gateway`.
pub fn explain(command: &Command, mut mistake: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(word)) = mistake.get(ContextKind::InvalidSubcommand)
        && std::env::args().nth(1).as_ref() == Some(word)
        && let Some(side) = command
            .get_subcommands()
            .find(|side| side.find_subcommand(word).is_some())
    {
        let meant = format!("{} {word}", side.get_name());
        mistake.insert(
            ContextKind::SuggestedSubcommand,
            ContextValue::Strings(vec![meant]),
        );
    }
    mistake
}
