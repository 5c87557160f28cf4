//! Rebuilds live state when the gateway starts.

use std::time::Duration;

use anyhow::Result;
use hubline_parcel::Fact;
use hubline_sync::Entry;

use super::disk::Disk;
use super::memory::Memory;
use super::repeats::Sighting;
use super::scanning::Post;
use super::sorter::PARCELS_ON_A_SORTER;
use super::step::LocalStep;
use super::turn::State;
use crate::config::{Config, Scanner};
use crate::journal::{Chunk, Position, Reader, Stream};

/// Bounds start-up when a window is very long.
const MAX_RESTORED_EVENTS: u64 = 500_000;
/// Other scanners' events lie between a sorter's.
const EVENTS_FOR_SORTERS: usize = 4 * PARCELS_ON_A_SORTER;
/// Loading so many parcels takes no time worth saving.
const FEW_PARCELS: u64 = 20_000;
/// Reading one parcel from the disk takes about as long as loading so many with all the others.
const PARCELS_A_LOOK_UP: u64 = 10;

/// The replica, and then the checkpoint.
pub fn load_parcels(max_parcels: usize, disk: &Disk) -> Result<Memory> {
    let known = disk.replica.parcels()? as usize;
    // With room to spare, since the belt waits while it grows.
    let mut memory = Memory::new(max_parcels, known + known / 2);
    disk.replica.each_newest_first(|number, row| {
        let admitted = memory.admits(&number);
        if admitted {
            memory.fill(number, &disk.base(row));
        }
        admitted
    })?;
    disk.checkpoint.each(|number, steps| {
        if memory.admits(&number) {
            memory.update(&number, true, |parcel| disk.fold(parcel, steps));
        }
        Ok(max_parcels > 0)
    })?;
    Ok(memory)
}

/// The checkpoint, and then the journal's tail. Also says whether it has left the parcels for the keeper to load. Until
/// that is done, each is read from the disk when it is scanned.
pub fn load_state(
    config: &Config,
    disk: &Disk,
    journal: &Reader,
    streams: &[Stream],
) -> Result<(State, bool)> {
    let (hub, checkpointed) = (&config.hub, disk.checkpoint.resume(streams)?);
    let unread = |stream: &Stream| {
        stream.last().0.saturating_sub(
            checkpointed
                .max(Position::new(stream.number, stream.progress.pruned))
                .0,
        )
    };
    let tail: u64 = streams.iter().map(unread).sum();
    let loads_later = disk.replica.parcels()?.min(config.memory_parcels as u64)
        > FEW_PARCELS + tail * PARCELS_A_LOOK_UP;
    let mut memory = if loads_later {
        Memory::unloaded(config.memory_parcels)
    } else {
        load_parcels(config.memory_parcels, disk)?
    };
    memory.checkpointed = checkpointed;

    let mut state = State {
        parcels: memory,
        routing: Default::default(),
        yard: Default::default(),
        stale: Vec::new(),
        voided: Default::default(),
    };
    disk.checkpoint
        .stays_in_use()?
        .into_iter()
        .for_each(|stay| state.yard.restore(stay.name, stay.container));
    disk.checkpoint
        .chutes()?
        .iter()
        .for_each(|(chute, chute_state)| state.routing.set_state(chute, *chute_state));
    let end = streams.last().map(Stream::last).unwrap_or_default();
    journal.replay(
        state.parcels.checkpointed,
        end,
        |position, Entry { fact, .. }| {
            for (number, step) in LocalStep::all_of(position, &fact) {
                if state.parcels.lacks(number)
                    && let Some(parcel) = disk.find(number)?
                {
                    state.parcels.fill(number.clone(), &parcel);
                }
                state
                    .parcels
                    .update(number, true, |parcel| parcel.apply(&step, hub));
            }
            state.note(&fact);
            Ok(())
        },
    )?;
    Ok((state, loads_later))
}

fn post_of<'a>(fact: &Fact, posts: &'a mut [Post]) -> Option<&'a mut Post> {
    posts.iter_mut().find(|post| post.device == fact.device_id)
}

/// Gives each scanner a post, or fits the one that it has. A tunnel's is its first head's. No post ever moves or goes,
/// since reads that are on their way name it by its place.
pub fn place_posts(posts: &mut Vec<Post>, scanners: &[Scanner]) {
    for scanner in scanners.iter().rev() {
        match posts
            .iter_mut()
            .find(|post| post.device.as_ref() == Some(scanner.device_id()))
        {
            Some(post) => post.fit(scanner),
            None => posts.push(Post::of(scanner)),
        }
    }
}

pub fn load_posts(config: &Config, journal: &Reader) -> Result<Vec<Post>> {
    let mut posts = Vec::new();
    place_posts(&mut posts, &config.scanners);
    restore_windows(&mut posts, journal)?;
    if posts.iter().any(|post| post.sorter.is_some()) {
        journal.replay(
            journal.before_last(EVENTS_FOR_SORTERS)?,
            Position::MAX,
            |_, Entry { fact, .. }| {
                if let Some(sorter) =
                    post_of(&fact, &mut posts).and_then(|post| post.sorter.as_mut())
                {
                    sorter.note(&fact, config.chutes.recirculate.as_ref());
                }
                Ok(())
            },
        )?;
    }
    Ok(posts)
}

/// Walks back through the journal, counting only the time during which scans were coming in and being answered.
fn restore_windows(posts: &mut [Post], journal: &Reader) -> Result<()> {
    let longest = posts
        .iter()
        .map(|post| post.window.window())
        .max()
        .unwrap_or_default();
    let (quiet_after, mut age, mut events) = (journal.quiet_after()?, Duration::ZERO, 0);
    let mut later: Option<Chunk> = None;
    while events < MAX_RESTORED_EVENTS
        && age < longest
        && let Some(chunk) =
            journal.chunk_before(later.as_ref().map_or(Position::MAX, |later| later.first))?
        && chunk.first > quiet_after
    {
        if let Some(later) =
            later.filter(|later| later.first.stream_number() == chunk.first.stream_number())
        {
            age += later.clock.saturating_sub(chunk.clock);
        }
        let records: Vec<_> = chunk.records().collect();
        for Entry { fact, .. } in records
            .iter()
            .rev()
            .filter_map(|(_, record)| Entry::decode(record).ok())
        {
            let tag = Some(&fact.raw[..]).filter(|raw| !raw.is_empty());
            let name = fact.tracking_number.as_ref().or(fact.container.as_ref());
            if let Some(post) = post_of(&fact, posts)
                && !fact.test
                && post.role == fact.event_type
                && !post.works_on_containers()
                && age < post.window.window()
                && fact.chute.is_some()
                && let Some(sighting) = Sighting::of(name, tag, fact.observed.as_deref())
            {
                post.window.restore(sighting, &fact);
            }
        }
        events += chunk.count;
        later = Some(chunk);
    }
    Ok(())
}
