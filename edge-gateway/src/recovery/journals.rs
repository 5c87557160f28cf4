//! Decides whether two journals need merging, and in which order.

use anyhow::{Result, ensure};
use hubline_parcel::{HubCode, Timestamp};
use hubline_service::data_dir::DataDir;
use hubline_service::progress;

use super::report::Taken;
use super::swap;
use crate::insight::alerts::is_before_any_true_time;
use crate::journal::{FORMAT, Merger, Position, Reader, Stream, StreamRow, Wreck};

/// Whose checkpoint, counts and alerts fit the journal that results. They name events by their places.
#[derive(Clone, Copy, PartialEq)]
pub enum Fitting {
    Ours,
    Theirs,
    Neither,
}

#[derive(Default)]
struct Comparison {
    lacked: u64,
    /// We have pruned events that they never had, so their checkpoint could not catch up.
    we_have_moved_on: bool,
}

fn compare(theirs: &Wreck, ours: Option<&Wreck>) -> Result<Comparison> {
    let mut found = Comparison::default();
    for stream in &theirs.streams {
        let (own, mut last_seq) = (
            ours.and_then(|ours| Some((ours, ours.stream(stream.id)?))),
            stream.pruned,
        );
        theirs.chunks(stream, 1, |chunk| {
            last_seq = chunk.last().seq();
            let had = own.and_then(|(ours, own)| {
                ours.chunk_at(Position::new(own.number, chunk.first.seq()))
            });
            let is_pruned = own.is_some_and(|(_, own)| last_seq <= own.pruned);
            if !is_pruned && had.as_ref().is_none_or(|had| had.records != chunk.records) {
                found.lacked += chunk
                    .sound_events()
                    .saturating_sub(had.map_or(0, |had| had.sound_events()));
            }
            Ok(())
        })?;
        found.we_have_moved_on |= own.is_some_and(|(_, own)| own.pruned > last_seq);
    }
    let mut our_streams = ours.into_iter().flat_map(|ours| &ours.streams);
    found.we_have_moved_on |=
        our_streams.any(|own| own.pruned > 0 && theirs.stream(own.id).is_none());
    Ok(found)
}

/// Their runs, with each of ours that came before one of them in its place. The rest of ours will follow: a spare's runs
/// do, and so does one whose clock was so wrong that it seems to precede a run that it followed.
fn in_order<'a>(theirs: &'a Wreck, ours: &'a Wreck) -> Vec<&'a StreamRow> {
    let own = ours
        .streams
        .iter()
        .filter(|stream| theirs.stream(stream.id).is_none());
    let mut own = own
        .filter_map(|stream| Some((stream, ours.began_at(stream)?)))
        .peekable();
    let (mut order, mut last_shared_at) = (Vec::new(), None);
    for stream in &theirs.streams {
        let (shared, began_at) = (ours.stream(stream.id), theirs.began_at(stream));
        let came_before = |(own, at): &(&StreamRow, Timestamp)| match shared {
            Some(shared) => own.number < shared.number,
            None => {
                (last_shared_at..began_at).contains(&Some(*at)) && !is_before_any_true_time(*at)
            }
        };
        while let Some((earlier, _)) = own.next_if(came_before) {
            order.push(earlier);
        }
        order.push(stream);
        last_shared_at = shared.and(began_at).or(last_shared_at);
    }
    order
}

/// Where the running gateway's next event will stand in the merged journal, if that is not at its end. That happens when
/// they started from a backup of this very run.
pub fn growing_inside(ours: &DataDir, ready: &DataDir) -> Result<Option<Position>> {
    if !ours.has_daemon() || !ready.join(FORMAT.file_name).exists() {
        return Ok(None);
    }
    let running = Wreck::open(&ours.join(FORMAT.file_name))?
        .streams
        .pop()
        .map(|stream| stream.id);
    let merged = Reader::open(ready)?.streams()?;
    let mut from_it = merged
        .iter()
        .skip_while(|stream| Some(stream.progress.stream) != running);
    Ok(from_it
        .next()
        .map(Stream::last)
        .filter(|_| from_it.any(|later| later.progress.last_seq > 0)))
}

/// Builds a journal in `ready`, unless ours is sound and has all of theirs.
pub fn merge(
    [theirs, ours, ready]: [&DataDir; 3],
    hub: &HubCode,
    is_ours_broken: bool,
    taken: &mut Taken,
) -> Result<Fitting> {
    let _merging = progress::spinner("Merging the journals");
    let [their_path, our_path] = [theirs, ours].map(|data| data.join(FORMAT.file_name));
    let theirs = their_path
        .exists()
        .then(|| Wreck::open(&their_path))
        .transpose()?;
    let ours = match Wreck::open(&our_path) {
        Err(_) if is_ours_broken || !our_path.exists() => None,
        opened => Some(opened?),
    };
    for stream in theirs.iter().chain(&ours).flat_map(|wreck| &wreck.streams) {
        ensure!(
            stream.hub == *hub,
            "it holds the events of {}, but the configuration says {hub}",
            stream.hub
        );
    }
    let found = theirs
        .as_ref()
        .map(|theirs| compare(theirs, ours.as_ref()))
        .transpose()?
        .unwrap_or_default();
    // Even with every event pruned, they have open containers for a gateway that has never worked.
    let has_worked = |wreck: &Wreck| {
        wreck
            .streams
            .iter()
            .any(|stream| stream.pruned > 0 || wreck.began_at(stream).is_some())
    };
    if found.lacked == 0
        && !is_ours_broken
        && (ours.as_ref().is_some_and(has_worked) || !theirs.as_ref().is_some_and(has_worked))
    {
        return Ok(Fitting::Ours);
    }
    ensure!(
        !found.we_have_moved_on || found.lacked == 0 || is_ours_broken,
        "this gateway has worked for over a week since, so those events have no place in its journal; send them to the \
         cloud with `hubline gateway salvage FOLDER --to FILE`"
    );
    let (mut fitting, wrecks) = match found.we_have_moved_on || theirs.is_none() {
        true => (Fitting::Ours, [&ours, &theirs]),
        false => (Fitting::Theirs, [&theirs, &ours]),
    };
    let mut merger = Merger::open(ready)?;
    if let (Fitting::Theirs, Some(theirs), Some(ours)) = (fitting, &theirs, &ours) {
        merger.line_up(in_order(theirs, ours))?;
    }
    for wreck in wrecks.into_iter().flatten() {
        if !merger.pour(wreck, false)? {
            fitting = Fitting::Neither;
        }
    }
    (taken.events, taken.lost_events) = (found.lacked, merger.close_holes()?);
    // A gateway may be started on a folder that has no journal yet, but not on one that cannot be opened.
    if ours.is_some() || !is_ours_broken {
        swap::ask_for_our_tail(ready)?;
    }
    Ok(fitting)
}
