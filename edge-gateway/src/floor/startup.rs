//! Rebuilds live state when the gateway starts.

use std::time::Duration;

use anyhow::Result;
use hubline_sync::Entry;

use super::disk::Disk;
use super::memory::Memory;
use super::parcel::LocalStep;
use super::repeats::{RepeatWindow, Sighting};
use crate::config::{Config, Scanner};
use crate::journal::{Chunk, Position, Reader, Stream};

/// Bounds start-up when a window is very long.
const MAX_RESTORED_EVENTS: u64 = 500_000;

/// The replica, then the checkpoint, then the journal's tail.
pub fn load_parcels(
    config: &Config,
    disk: &Disk,
    journal: &Reader,
    streams: &[Stream],
) -> Result<Memory> {
    let hub = &config.hub;
    let mut memory = Memory::new(config.memory_parcels, disk.replica.parcels()? as usize);
    memory.checkpointed = disk.checkpoint.resume(streams)?;
    disk.replica.each_newest_first(|number, row| {
        let admitted = memory.admits(&number);
        if admitted {
            memory.fill(number, &disk.base(row));
        }
        admitted
    })?;
    disk.checkpoint.each(|number, steps| {
        if memory.admits(&number) {
            memory.apply(&number, steps, hub);
        }
    })?;
    let end = streams.last().map(Stream::last).unwrap_or_default();
    journal.replay(memory.checkpointed, end, |position, Entry { fact, .. }| {
        let Some(number) = fact.tracking_number.as_ref().filter(|_| !fact.test) else {
            return Ok(());
        };
        if memory.lacks(number)
            && let Some(parcel) = disk.find(number)?
        {
            memory.fill(number.clone(), &parcel);
        }
        memory.apply(number, &[LocalStep::new(position, &fact)], hub);
        Ok(())
    })?;
    Ok(memory)
}

/// Walks back through the journal, counting only the time during which scans were coming in and being answered.
pub fn load_repeat_windows(scanners: &[Scanner], journal: &Reader) -> Result<Vec<RepeatWindow>> {
    let mut windows: Vec<_> = scanners
        .iter()
        .map(|scanner| RepeatWindow::new(scanner.repeat_window, scanner.driver.may_lag()))
        .collect();
    let longest = windows
        .iter()
        .map(RepeatWindow::window)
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
            let is_its = |scanner: &Scanner| {
                Some(&scanner.id) == fact.device_id.as_ref() && scanner.role == fact.event_type
            };
            let tag = Some(&fact.raw[..]).filter(|raw| !raw.is_empty());
            if let Some(lane) = scanners.iter().position(is_its)
                && age < windows[lane].window()
                && let Some(sighting) =
                    Sighting::of(fact.tracking_number.as_ref(), tag, fact.observed.as_deref())
                && let Some(decision) = fact.verdict.zip(fact.chute.as_ref())
            {
                windows[lane].restore(sighting, decision, fact.observed.as_deref());
            }
        }
        events += chunk.count;
        later = Some(chunk);
    }
    Ok(windows)
}
