use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// Frames arrive in pieces
    Split,
    /// Several frames arrive at once
    Merge,
    /// Garbage comes between frames
    Noise,
    /// The line stands still in the middle of a frame
    Stall,
    /// The device goes away and comes back
    Unplug,
    /// An answer is lost, and the scan is sent again
    Resend,
    /// Each of these
    All,
}

/// Decides which faults strike, and counts them.
pub struct Faults {
    struck: BTreeMap<Fault, u64>,
    pub(crate) random: Rng,
}

impl Faults {
    pub fn new(faults: &[Fault], seed: u64) -> Self {
        let is_on = |fault: &&Fault| {
            **fault != Fault::All && (faults.contains(fault) || faults.contains(&Fault::All))
        };
        Self {
            struck: Fault::value_variants()
                .iter()
                .filter(is_on)
                .map(|&fault| (fault, 0))
                .collect(),
            random: Rng::with_seed(seed),
        }
    }

    pub fn none() -> Self {
        Self::new(&[], 0)
    }

    pub fn is_empty(&self) -> bool {
        self.struck.is_empty()
    }

    pub(crate) fn strikes(&mut self, fault: Fault) -> bool {
        let one_in = match fault {
            Fault::Split | Fault::Merge => 2,
            Fault::Noise | Fault::Resend => 5,
            _ => 10,
        };
        let count = self
            .struck
            .get_mut(&fault)
            .filter(|_| self.random.u8(..one_in) == 0);
        count.map(|count| *count += 1).is_some()
    }

    /// None of these bytes delimits a frame in any protocol, or starts a telnet command.
    pub(crate) fn garbage(&mut self) -> Vec<u8> {
        (0..self.random.u8(3..24))
            .map(|_| self.random.u8(0x80..0xf0))
            .collect()
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> = self
            .struck
            .iter()
            .map(|(fault, count)| format!("{fault:?} {count}").to_lowercase())
            .collect();
        f.write_str(&counts.join(", "))
    }
}
