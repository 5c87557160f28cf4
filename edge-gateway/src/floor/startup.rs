//! Rebuilds live state when the gateway starts.

use std::time::Duration;

use anyhow::Result;
use hubline_sync::Entry;

use super::disk::Disk;
use super::memory::Memory;
use super::parcel::LocalStep;
use super::repeats::{CODES_A_GENERATION, RepeatWindow};
use crate::config::{Config, Scanner};
use crate::journal::{Position, Reader, Stream};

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

/// Walks back through the journal, counting only the time during which scans were coming in.
pub fn load_repeat_windows(
    scanners: &[Scanner],
    journal: &Reader,
    streams: &[Stream],
) -> Result<Vec<RepeatWindow>> {
    let mut windows: Vec<_> = scanners
        .iter()
        .map(|scanner| RepeatWindow::new(scanner.repeat_window))
        .collect();
    let longest = windows
        .iter()
        .map(RepeatWindow::window)
        .max()
        .unwrap_or_default();
    let mut before = streams.last().map(Stream::last).unwrap_or_default().next();
    let (mut age, mut later, mut budget) = (
        Duration::ZERO,
        None::<(Position, Duration)>,
        10 * CODES_A_GENERATION,
    );
    while let Some(chunk) = journal.chunk_before(before)? {
        let stream = streams
            .iter()
            .rfind(|stream| stream.number == chunk.first.stream_number());
        let records: Vec<_> = chunk.records().collect();
        for &(position, record) in records.iter().rev() {
            let Ok(Entry { elapsed, fact }) = Entry::decode(record) else {
                continue;
            };
            // A run's last commit may be wholly unanswered, however long the disk took over it.
            let in_last_commit = stream.is_some_and(|stream| stream.last() == chunk.last());
            if let Some((later_position, later_elapsed)) = later.replace((position, elapsed))
                && later_position.stream_number() == position.stream_number()
                && !in_last_commit
            {
                age += later_elapsed.saturating_sub(elapsed);
            }
            budget -= 1;
            if age >= longest
                || budget == 0
                || stream.is_some_and(|stream| position.seq() <= stream.quiet_after)
            {
                return Ok(windows);
            }
            let lane = scanners
                .iter()
                .position(|scanner| Some(&scanner.id) == fact.device_id.as_ref());
            if let (Some(lane), Some(number), Some(chute)) =
                (lane, &fact.tracking_number, &fact.chute)
                && age < windows[lane].window()
                && scanners[lane].role == fact.event_type
            {
                windows[lane].restore(number, chute);
            }
        }
        before = chunk.first;
    }
    Ok(windows)
}
