//! Hubline beside its peers, and each of its interfaces on a large hub. `docs/performance.md` has the method.

mod bare_postgres;
mod busy;
mod client;
mod cloud;
mod cloud_client;
mod commands;
mod drain;
mod drivers;
mod footprint;
mod hub;
mod pages;
mod peers;
mod process;
mod scans;
mod scores;
mod tracking;
mod traffic;

use anyhow::{Context, Result, ensure};

use self::scores::Scores;
use self::traffic::Traffic;

const PARCELS: u64 = 1_000_000;
/// With fewer, a parcel would come round again while the repeat window still has it.
const FEWEST_PARCELS: u64 = 100_000;

type Part = fn(&Traffic, &mut Scores) -> Result<()>;

const PARTS: [(&str, Part); 15] = [
    ("text", scans::with_no_link),
    ("draining", scans::while_draining),
    ("slow-disk", scans::on_a_slow_disk),
    ("sustained", scans::past_a_burst),
    ("mqtt", scans::by_mqtt),
    ("waits", scans::waits),
    ("busy", busy::time),
    ("footprint", footprint::of_a_gateway),
    ("drain", drain::time),
    ("cloud", tracking::time),
    ("imports", footprint::of_imports),
    ("drivers", |traffic, _| drivers::time(traffic)),
    ("pages", |traffic, _| pages::time(traffic)),
    ("commands", |traffic, _| commands::time(traffic)),
    ("mending", |traffic, _| commands::time_mending(traffic)),
];

fn main() -> Result<()> {
    let (named, names) = (
        Vec::from_iter(
            std::env::args()
                .skip(1)
                .filter(|word| !word.starts_with('-')),
        ),
        PARTS.map(|(name, _)| name),
    );
    for name in &named {
        ensure!(
            names.contains(&name.as_str()),
            "there is no part {name:?}; they are {}",
            names.join(", ")
        );
    }
    let parcels = std::env::var("PARCELS")
        .map_or(Ok(PARCELS), |text| text.parse())
        .context("PARCELS")?;
    ensure!(
        parcels >= FEWEST_PARCELS,
        "PARCELS must be at least {FEWEST_PARCELS}"
    );
    let (traffic, mut scores) = (Traffic::new(parcels)?, Scores::default());
    for (name, part) in PARTS {
        if named.is_empty() || named.iter().any(|chosen| chosen == name) {
            println!("== {name}, with {parcels} parcels");
            part(&traffic, &mut scores).context(name)?;
        }
    }
    scores.finish()
}
