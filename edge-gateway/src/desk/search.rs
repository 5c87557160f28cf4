//! Finding a parcel or a container by a label, a name or the last digits of a number.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use hubline_parcel::TrackingNumber;

use super::parcels::ParcelView;
use super::{Desk, Records};
use crate::journal::Position;
use crate::replica::{ENDING_DIGITS, Ending};
use crate::words::refuse;

const MAX_SHOWN: usize = 50;

pub enum Found {
    Parcel(TrackingNumber),
    Container(TrackingNumber),
    /// A container that has a manifest, and has not come.
    Expected,
    /// Those that were scanned here come first, the latest at the top.
    Several {
        parcels: Vec<ParcelView>,
        in_all: usize,
    },
}

impl Desk {
    pub async fn search(&self, text: &str) -> Result<Found> {
        let (names, typed) = (
            Vec::from_iter(self.read(text).names()),
            text.parse::<TrackingNumber>().ok(),
        );
        self.look(move |Records { disk, .. }| {
            for name in names.iter().chain(&typed) {
                if let Some(parcel) = disk.find(name)? {
                    return Ok(Found::Parcel(parcel.stands_for.unwrap_or(name.clone())));
                }
                if disk.checkpoint.stay(name, Position::MAX)?.is_some() {
                    return Ok(Found::Container(name.clone()));
                }
                if disk.replica.manifest(name, None)?.is_some() {
                    return Ok(Found::Expected);
                }
            }
            let Some(ending) = typed.as_ref().and_then(Ending::new) else {
                refuse!("too-few-digits", count = ENDING_DIGITS)
            };
            let mut ranked = Vec::new();
            for number in BTreeSet::from_iter(
                [
                    disk.replica.ending_in(&ending)?,
                    disk.checkpoint.unknown_ending_in(&ending)?,
                ]
                .concat(),
            ) {
                ranked.push((
                    Reverse(
                        disk.checkpoint
                            .steps(&number)?
                            .last()
                            .map(|step| step.position),
                    ),
                    number,
                ));
            }
            ranked.sort_unstable();
            let mut parcels = Vec::new();
            for (_, number) in ranked.iter().take(MAX_SHOWN) {
                parcels.extend(
                    disk.find(number)?
                        .map(|parcel| ParcelView::new(number.clone(), parcel, &disk.hub)),
                );
            }
            Ok(match &parcels[..] {
                [only] => Found::Parcel(only.tracking_number.clone()),
                _ => Found::Several {
                    parcels,
                    in_all: ranked.len(),
                },
            })
        })
        .await
    }
}
