//! Bars for long work. They show only on a terminal, and go when they are dropped.

use std::time::Duration;

pub use indicatif::{HumanBytes, ProgressBar};
use indicatif::{ProgressFinish, ProgressStyle};

fn styled(bar: ProgressBar, work: &str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    bar.with_style(style.progress_chars("=> "))
        .with_message(work.to_owned())
        .with_finish(ProgressFinish::AndClear)
}

pub fn bar(work: &str, steps: u64) -> ProgressBar {
    styled(
        ProgressBar::new(steps),
        work,
        "{msg} [{wide_bar}] {percent}%, {eta} left",
    )
}

/// For work whose length is not known.
pub fn spinner(work: &str) -> ProgressBar {
    let spinner = styled(
        ProgressBar::new_spinner(),
        work,
        "{msg} {spinner} {elapsed}",
    );
    spinner.enable_steady_tick(Duration::from_millis(200));
    spinner
}
