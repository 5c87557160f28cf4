//! Lists of shipments. Recipients are encrypted, so they are found by keyed fingerprints of whole words.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use hubline_base::{Sql, row, values};
use hubline_parcel::{HubCode, Owner, Reference, State, TrackingNumber};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::Tracker;
use crate::folded::Folded;
use crate::people::{Party, Sealed};

/// Past this many shipments that have a word, a page ends, however few of them have matched.
const LOOKED_AT_A_PAGE: i64 = 20_000;
const COUNTED_TO_CHOOSE: i64 = 1000;

fn words<'a>(field: &'a str, text: &str) -> impl Iterator<Item = String> + use<'a> {
    let plain: String = text
        .nfkd()
        .filter(|c| !is_combining_mark(*c))
        .flat_map(char::to_lowercase)
        .collect();
    let words = plain
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    Vec::from_iter(words.map(|word| word.replace('ß', "ss")))
        .into_iter()
        .map(move |word| format!("{field} {word}"))
}

fn whole(field: &str, text: &str) -> String {
    format!(
        "{field} {}",
        text.trim()
            .nfc()
            .flat_map(char::to_lowercase)
            .collect::<String>()
    )
}

fn phone(text: &str) -> String {
    format!(
        "phone {}",
        text.replace(|c: char| !c.is_ascii_digit(), "")
            .trim_start_matches('0')
    )
}

pub fn terms_of(reference: Option<&Reference>, recipient: &Party) -> BTreeSet<String> {
    let mut terms =
        BTreeSet::from_iter(reference.map(|reference| whole("reference", reference.as_str())));
    terms.extend(
        recipient
            .name
            .iter()
            .flat_map(|name| words("name", &name.0)),
    );
    terms.extend(recipient.email.iter().map(|email| whole("email", &email.0)));
    terms.extend(recipient.phone.iter().map(|number| phone(&number.0)));
    terms.extend(
        recipient
            .address
            .iter()
            .flat_map(|address| address.lines())
            .flat_map(|line| words("address", line)),
    );
    terms
}

/// `None` if one of them has no word to search by.
pub fn terms_asked(
    reference: Option<&str>,
    recipient: Option<&str>,
    address: Option<&str>,
) -> Option<BTreeSet<String>> {
    let of_recipient = recipient.map(|text| match text {
        _ if text.contains('@') => vec![whole("email", text)],
        _ if text.contains(|c: char| c.is_ascii_digit()) && !text.contains(char::is_alphabetic) => {
            vec![phone(text)]
        }
        _ => words("name", text).collect(),
    });
    let groups = [
        reference.map(|text| vec![whole("reference", text)]),
        of_recipient,
        address.map(|text| words("address", text).collect()),
    ];
    groups
        .iter()
        .flatten()
        .all(|terms| !terms.is_empty())
        .then(|| groups.into_iter().flatten().flatten().collect())
}

/// Every shipment has the one of no owner, and that of its own.
fn listing(owner: Option<&Owner>) -> String {
    format!("owner {}", owner.map_or("", Owner::as_str))
}

/// Takes each parcel with its serial.
pub fn index(
    tracker: &Tracker,
    sql: &Sql<'_>,
    parcels: &[(&TrackingNumber, i64, &Folded)],
) -> Result<()> {
    let created = parcels
        .iter()
        .filter(|(.., folded)| folded.row.details.is_some());
    let (sealed, mut terms) = (
        Sealed::load(sql, created.map(|(number, ..)| *number))?,
        HashMap::<_, BTreeSet<_>>::new(),
    );
    for (event, (number, _)) in &sealed.0 {
        // Damaged data must not stop the projector. Tracking the parcel tells of it.
        if let Ok(people) = sealed.open(&tracker.personal, *event) {
            terms
                .entry(number)
                .or_default()
                .extend(terms_of(None, &people.recipient));
        }
    }
    let mut rows = Vec::new();
    for &(number, serial, folded) in parcels {
        let listings = [None]
            .into_iter()
            .chain(folded.owner.as_ref().map(Some))
            .map(listing);
        let terms = terms
            .remove(number)
            .into_iter()
            .flatten()
            .chain(terms_of(folded.reference.as_ref(), &Party::default()))
            .chain(listings);
        rows.extend(terms.map(|term| (tracker.personal.fingerprint(&term), serial, number)));
    }
    rows.sort_unstable_by_key(|&(term, serial, _)| (term, serial));
    sql.insert_all(
        "INSERT INTO term {rows} ON CONFLICT DO NOTHING",
        rows.into_iter()
            .map(|(term, serial, number)| row![term, serial, number]),
    )
}

pub struct Filter {
    pub status: Option<&'static str>,
    pub hub: Option<HubCode>,
    pub owner: Option<Owner>,
    pub terms: BTreeSet<String>,
}

/// Numbers that may match, and the place that the next page starts below.
pub fn page(
    tracker: &Tracker,
    sql: &Sql<'_>,
    filter: &Filter,
    below: i64,
    limit: usize,
) -> Result<(Vec<TrackingNumber>, Option<i64>)> {
    let (mut rows, unfinished_at) =
        match filter.terms.is_empty() && (filter.status.is_some() || filter.hub.is_some()) {
            true => (by_state(sql, filter, below, limit as i64 + 1)?, None),
            false => by_terms(tracker, sql, filter, below, limit as i64 + 1)?,
        };
    rows.sort_unstable_by_key(|(serial, _)| -serial);
    let next = if rows.len() > limit {
        Some(rows[limit - 1].0)
    } else {
        unfinished_at
    };
    Ok((
        rows.into_iter()
            .take(limit)
            .map(|(_, number)| number)
            .collect(),
        next,
    ))
}

type Rows = Vec<(i64, TrackingNumber)>;

/// The last to have moved first. Each status is one range of an index.
fn by_state(sql: &Sql<'_>, filter: &Filter, below: i64, limit: i64) -> Result<Rows> {
    let (hub, owner) = (filter.hub.as_ref(), filter.owner.as_ref());
    let select = format!(
        "SELECT moved, tracking_number FROM parcel WHERE status = ?1 AND moved < ?2 AND {} AND {} ORDER BY moved DESC LIMIT ?3",
        if hub.is_some() {
            "hub = ?4"
        } else {
            "?4 IS NULL"
        },
        if owner.is_some() {
            "owner = ?5"
        } else {
            "?5 IS NULL"
        },
    );
    let mut rows = Vec::new();
    for status in State::shown_statuses()
        .filter(|status| filter.status.is_none_or(|wanted| wanted == *status))
    {
        rows.extend(
            sql.all(&select, values![status, below, limit, hub, owner], |row| {
                Ok((row.int(0)?, row.number(1)?))
            })?,
        );
    }
    Ok(rows)
}

/// The newest first. It walks the rarest term. The next three are checked here, and any others by the caller.
fn by_terms(
    tracker: &Tracker,
    sql: &Sql<'_>,
    filter: &Filter,
    below: i64,
    limit: i64,
) -> Result<(Rows, Option<i64>)> {
    let mut counted = Vec::new();
    let listing =
        (filter.terms.is_empty() || filter.owner.is_some()).then(|| listing(filter.owner.as_ref()));
    for term in filter
        .terms
        .iter()
        .chain(&listing)
        .map(|term| tracker.personal.fingerprint(term))
    {
        let count = "SELECT count(*) FROM (SELECT 1 FROM term WHERE term = ?1 AND serial < ?2 LIMIT ?3) AS some_rows";
        counted.push((
            sql.first(count, values![term, below, COUNTED_TO_CHOOSE], |row| {
                row.int(0)
            })?,
            term,
        ));
    }
    counted.sort_unstable();
    let [rarest, a, b, c] = [0, 1, 2, 3].map(|place| counted[place.min(counted.len() - 1)].1);
    let floor = "SELECT serial FROM term WHERE term = ?1 AND serial < ?2 ORDER BY serial DESC LIMIT 1 OFFSET ?3";
    let floor = sql.first(floor, values![rarest, below, LOOKED_AT_A_PAGE], |row| {
        row.int(0)
    })?;
    let select = "SELECT serial, tracking_number FROM term AS walked WHERE term = ?1 AND serial < ?2 AND serial >= ?3
                  AND (SELECT 1 FROM term WHERE term = ?4 AND serial = walked.serial) = 1
                  AND (SELECT 1 FROM term WHERE term = ?5 AND serial = walked.serial) = 1
                  AND (SELECT 1 FROM term WHERE term = ?6 AND serial = walked.serial) = 1
                  AND (SELECT serial = walked.serial AND status = coalesce(?7, status) AND (?8 IS NULL OR hub = ?8) AND (?9 IS NULL OR owner = ?9)
                       FROM parcel WHERE tracking_number = walked.tracking_number)
                  ORDER BY serial DESC LIMIT ?10";
    let values = values![
        rarest,
        below,
        floor.unwrap_or(0),
        a,
        b,
        c,
        filter.status,
        filter.hub.as_ref(),
        filter.owner.as_ref(),
        limit
    ];
    Ok((
        sql.all(select, values, |row| Ok((row.int(0)?, row.number(1)?)))?,
        floor,
    ))
}
