//! Code 128, for a screen or for paper.

use anyhow::Result;
use barcoders::sym::code128::Code128;

const QUIET_MODULES: usize = 10;
/// How the crate is told to use code set B.
const SET_B: char = '\u{181}';

/// It fills whatever box it is given, and is black on white in any theme.
pub fn svg(text: &str) -> Result<String> {
    let modules = Code128::new(format!("{SET_B}{text}"))?.encode();
    let (mut bars, mut left) = (String::new(), QUIET_MODULES);
    for run in modules.chunk_by(|a, b| a == b) {
        if run[0] == 1 {
            bars += &format!("M{left} 0h{0}v1h-{0}z", run.len());
        }
        left += run.len();
    }
    let width = left + QUIET_MODULES;
    Ok(format!(
        r##"<svg class="barcode" viewBox="0 0 {width} 1" preserveAspectRatio="none" aria-hidden="true"><path d="M0 0h{width}v1H0z" fill="#fff"/><path d="{bars}" fill="#000"/></svg>"##
    ))
}
