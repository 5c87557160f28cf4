//! The manifest file: what is on its way in, for a hub that cannot get that from the cloud.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hubline_parcel::label::Labels;
use hubline_parcel::{
    ContainerKind, Contents, HubCode, MAX_ITEMS, Manifest, Outline, TrackingNumber,
};

use crate::shipments::tracking_number;
use crate::table::{Columns, Row, Table};

const MAX_ROWS: usize = 1_000_000;

const COLUMNS: Columns = Columns {
    names: &["container", "tracking_number", "bag"],
    required: 2,
};

/// One for each container and each bag in one, and the names of the columns that were not used.
pub fn read_manifests(
    path: &Path,
    labels: &Labels,
    here: &HubCode,
    trip: u32,
) -> Result<(Vec<Manifest>, Vec<String>)> {
    let table = Table::open(path, &COLUMNS)?;
    let mut places = HashMap::new();
    let mut containers = BTreeMap::<TrackingNumber, (ContainerKind, Contents)>::new();
    let mut put = |item: TrackingNumber, is_bag: bool, container: &TrackingNumber, kind| {
        let place = places
            .entry(item.clone())
            .or_insert_with(|| container.clone());
        ensure!(
            place == container,
            "an earlier row has {item} in {place}; keep one of them"
        );
        let (known_kind, contents) = containers
            .entry(container.clone())
            .or_insert((kind, Contents::default()));
        ensure!(
            *known_kind == kind && item != *container,
            "{container} is both a container and something in one"
        );
        if is_bag {
            &mut contents.containers
        } else {
            &mut contents.parcels
        }
        .insert(item);
        ensure!(
            contents.len() <= MAX_ITEMS && places.len() <= MAX_ROWS,
            "more than {MAX_ITEMS} items in {container}, or {MAX_ROWS} in all"
        );
        Ok(())
    };
    let take = |row: &Row<'_>| {
        let name = |column| row.parsed(column, |text| labels.number_in_manifest(text));
        let (container, number) = (
            name("container")?.context("container is empty")?,
            tracking_number(row, labels)?,
        );
        match name("bag")? {
            Some(bag) => put(number, false, &bag, ContainerKind::Bag)
                .and_then(|()| put(bag, true, &container, ContainerKind::Trailer)),
            None => put(number, false, &container, ContainerKind::Trailer),
        }
    };
    table.read(take, Ok)?;
    if containers.is_empty() {
        return Err(table.error("no rows below the header"));
    }
    let manifest = |(container, (kind, contents))| Manifest {
        container,
        trip,
        from: None,
        to: here.clone(),
        outline: Outline {
            kind,
            destination: here.clone(),
            also: Vec::new(),
            mixed: true,
        },
        seal: None,
        contents,
        part: 0,
        parts: 1,
    };
    Ok((
        containers.into_iter().map(manifest).collect(),
        table.ignored_columns(),
    ))
}
