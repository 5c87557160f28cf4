//! A seeded model of parcels that move between hubs, with the mishaps of a real floor.

use std::time::Duration;

use fastrand::Rng;

use crate::Label;

pub struct Hub {
    pub code: &'static str,
    pub postcodes: std::ops::Range<u32>,
}

/// Where a scanner stands in a hub.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Station {
    Inbound,
    Sorter,
    Dock,
    /// At the dock, for parcels that have an RFID tag.
    Portal,
    Vans,
}

/// Seconds after its first scan, the station, and whether that is in the parcel's destination hub.
const JOURNEY: [(u64, Station, bool); 6] = [
    (0, Station::Inbound, false),
    (2, Station::Sorter, false),
    (4, Station::Dock, false),
    (10, Station::Inbound, true),
    (12, Station::Sorter, true),
    (14, Station::Vans, true),
];

#[derive(Debug, PartialEq)]
pub struct Scan {
    /// From the start of the wave.
    pub at: Duration,
    /// An index into the hubs.
    pub hub: usize,
    pub station: Station,
    pub text: String,
}

/// The parcels that enter the network in one stretch of time.
pub struct Wave {
    /// A shipments file. A few parcels are missing from it.
    pub manifest: String,
    /// In the order of time.
    pub scans: Vec<Scan>,
    /// The first parcel, to which nothing untoward happens.
    pub flawless: String,
}

pub struct Network<'a> {
    hubs: &'a [Hub],
    seed: u64,
    random: Rng,
    next_parcel: u64,
}

impl<'a> Network<'a> {
    /// It takes at least two hubs.
    pub fn new(hubs: &'a [Hub], seed: u64) -> Self {
        Self {
            hubs,
            seed,
            random: Rng::with_seed(seed),
            next_parcel: 0,
        }
    }

    pub fn wave(&mut self, parcels: u32, over: Duration) -> Wave {
        let manifest = "tracking_number,origin_hub,destination_hub,service_type,postcode\n".into();
        let mut wave = Wave {
            manifest,
            scans: Vec::new(),
            flawless: Label::new(self.seed, self.next_parcel).tracking_number,
        };
        for index in 0..parcels {
            self.add_parcel(&mut wave, over * index / parcels, index == 0);
        }
        wave.scans.sort_by_key(|scan| scan.at);
        wave
    }

    fn add_parcel(&mut self, wave: &mut Wave, start: Duration, flawless: bool) {
        let (label, random) = (Label::new(self.seed, self.next_parcel), &mut self.random);
        self.next_parcel += 1;
        let origin = random.usize(..self.hubs.len());
        let destination = (origin + random.usize(1..self.hubs.len())) % self.hubs.len();
        let luck = |random: &mut Rng| if flawless { 99 } else { random.u8(..100) };
        if luck(random) >= 3 {
            let (from, to) = (&self.hubs[origin], &self.hubs[destination]);
            let (service, postcode) = (
                if random.u8(..5) == 0 {
                    "express"
                } else {
                    "standard"
                },
                random.u32(to.postcodes.clone()),
            );
            wave.manifest += &format!(
                "{},{},{},{service},{postcode:05}\n",
                label.tracking_number, from.code, to.code
            );
        }
        for (seconds, station, at_destination) in JOURNEY {
            let at =
                start + Duration::from_secs(seconds) + Duration::from_millis(random.u64(..250));
            let station = if station == Station::Dock && label.is_tagged() {
                Station::Portal
            } else {
                station
            };
            let texts = match luck(random) {
                0 => vec![],
                1..=2 if station == Station::Portal => vec![],
                1..=2 => vec!["NoRead".into()],
                3..=5 => vec![label.scanned.clone(); 2],
                _ => vec![label.scanned.clone()],
            };
            let hub = if at_destination { destination } else { origin };
            wave.scans.extend(texts.into_iter().map(|text| Scan {
                at,
                hub,
                station,
                text,
            }));
        }
    }
}

/// A sort plan file for one of the hubs: a dock door for each other hub, and two van rounds for its own postcodes.
pub fn sort_plan(hubs: &[Hub], own: &Hub) -> String {
    let mut plan = String::from("destination_hub,postcode_from,postcode_to,service_type,chute\n");
    for (door, hub) in (1..).zip(hubs.iter().filter(|hub| hub.code != own.code)) {
        plan += &format!("{0},,,express,AIR-{door}\n{0},,,,DOCK-{door}\n", hub.code);
    }
    let (first, middle) = (
        own.postcodes.start,
        own.postcodes.start.midpoint(own.postcodes.end),
    );
    plan + &format!(
        "{0},{first:05},{middle:05},,VAN-1\n{0},,,,VAN-2\n",
        own.code
    )
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_seed_repeats_its_traffic() {
        let hubs = [
            Hub {
                code: "A",
                postcodes: 0..10,
            },
            Hub {
                code: "B",
                postcodes: 10..20,
            },
        ];
        let scans = |seed| {
            Network::new(&hubs, seed)
                .wave(50, Duration::from_secs(10))
                .scans
        };
        assert_eq!(scans(1), scans(1));
        assert_ne!(scans(1), scans(2));
    }

    #[test]
    fn no_two_parcels_share_a_number() {
        let numbers: HashSet<_> = (0..50_000)
            .map(|index| Label::new(7, index).tracking_number)
            .collect();
        assert_eq!(numbers.len(), 50_000);
    }
}
