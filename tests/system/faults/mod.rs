//! The ways in which store-and-forward fails in the field. `docs/guarantees.md` says which promise each test holds.

mod brokers;
mod clocks;
mod crowd;
mod damage;
mod full_disk;
mod growth;
mod links;
mod power;

use std::sync::atomic::{AtomicBool, Ordering};

/// Each of `others` is called again and again, on a thread of its own, for as long as `work` takes.
fn meanwhile<T>(others: &[&(dyn Fn() + Sync)], work: impl FnOnce() -> T) -> T {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for other in others {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    other();
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|cause| std::panic::resume_unwind(cause))
    })
}

/// For a run that is larger than the suite's own.
fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}
