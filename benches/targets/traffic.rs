//! The parcels, the sort plan, and what the scanners read.

use std::path::Path;

use anyhow::Result;
use hubline_sim::Label;
use tempfile::TempDir;

const DESTINATIONS: u64 = 100;
/// Every parcel passes each of these scanners once, so that the repeat window folds nothing.
pub const ROLES: [&str; 4] = ["arrive", "sort", "depart", "dispatch"];

pub struct Traffic {
    pub parcels: u64,
    /// What each scanner sends. Two in a hundred are unknown, and one is a no-read.
    pub passes: Vec<Vec<String>>,
    /// It has `shipments.csv` and `sort-plan.csv`, and the servers' folders.
    folder: TempDir,
}

pub fn number(index: u64) -> String {
    Label::new(1, index).tracking_number
}

impl Traffic {
    pub fn new(parcels: u64) -> Result<Self> {
        // Under `target`, because the system's temporary folder may be in memory, where an fsync costs nothing.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut random = fastrand::Rng::with_seed(1);
        let mut shipments =
            String::from("tracking_number,origin_hub,destination_hub,service_type,postcode\n");
        for index in 0..parcels {
            let (origin, destination) = (random.u64(..DESTINATIONS), random.u64(..DESTINATIONS));
            let (service, postcode) = (
                ["standard", "economy", "express"][random.usize(..3)],
                random.u32(10_000..20_000),
            );
            shipments += &format!(
                "{},HUB-{origin},HUB-{destination},{service},{postcode}\n",
                number(index)
            );
        }
        let rules: String = (0..DESTINATIONS)
            .map(|hub| {
                format!(
                    "HUB-{hub},,,express,A{hub}\nHUB-{hub},,14999,,B{hub}\nHUB-{hub},,,,C{hub}\n"
                )
            })
            .collect();
        std::fs::write(folder.path().join("shipments.csv"), shipments)?;
        std::fs::write(
            folder.path().join("sort-plan.csv"),
            format!("destination_hub,postcode_from,postcode_to,service_type,chute\n{rules}"),
        )?;

        let mut texts =
            Vec::from_iter((0..parcels + parcels / 50).map(|index| Label::new(1, index).scanned));
        texts.extend((0..parcels / 100).map(|_| "NoRead".to_owned()));
        let pass = |_| {
            random.shuffle(&mut texts);
            texts.clone()
        };
        Ok(Self {
            parcels,
            passes: ROLES.map(pass).into(),
            folder,
        })
    }

    pub fn scans(&self) -> usize {
        self.passes.iter().map(Vec::len).sum()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The files are in its parent.
    pub fn new_folder(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(&self.folder)?)
    }
}
