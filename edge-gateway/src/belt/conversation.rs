//! One connection to a `text` scanner: frames in, replies out.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hubline_drivers::text::Framer;
use hubline_drivers::transport::Connection;
use hubline_parcel::TrackingNumber;
use hubline_service::process::Shutdown;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep_until};

use super::Lane;
use super::replies::Replies;
use crate::floor::{Floor, Read, Receipt};

/// Also the most that one scanner can have decided while the others wait.
const READ_BYTES: usize = 8 * 1024;
/// Past this, the connection is not read until replies have left.
const MAX_OWED_BYTES: usize = 4 << 20;
/// A device that is owed the most and takes none for this long does not read replies. Its scans still count.
const DEAF_AFTER: Duration = Duration::from_secs(10);
/// How long replies are kept for a device that has stopped sending. It may have hung up for lack of one, and its
/// place is needed for when it comes back.
const LINGER: Duration = Duration::from_secs(5);
/// The part of a sorter's deadline that is kept for the timer's coarseness and the way back.
const DEADLINE_MARGIN_DIVISOR: u32 = 4;

struct Conversation {
    lane: Arc<Lane>,
    floor: Arc<Floor>,
    framer: Framer,
    reads: Vec<Read>,
    new_replies: Vec<u8>,
    /// `None` if the device takes no replies.
    owed: Option<Replies>,
    reading: bool,
}

pub async fn converse(
    mut connection: Connection,
    lane: Arc<Lane>,
    floor: Arc<Floor>,
    shutdown: Shutdown,
) -> io::Result<()> {
    let mut conversation = Conversation {
        owed: lane.scanner.reply.is_some().then(Replies::default),
        lane,
        floor,
        framer: Framer::default(),
        reads: Vec::new(),
        new_replies: Vec::new(),
        reading: true,
    };
    let ending = conversation.run(&mut connection, shutdown).await;
    if conversation.framer.is_mid_frame() {
        conversation.lane.half_frames.inc();
    }
    ending
}

impl Conversation {
    async fn run(&mut self, connection: &mut Connection, shutdown: Shutdown) -> io::Result<()> {
        let mut durable = self.floor.journal.durable();
        let mut stopping = pin!(shutdown.cancelled());
        let mut buffer = vec![0; READ_BYTES];
        let mut stuck_since = None;
        loop {
            let durable_seq = *durable.borrow_and_update();
            if let Some(owed) = &mut self.owed {
                self.lane.ahead_of_disk.inc_by(owed.release(durable_seq));
            }
            let owed_bytes = self.owed.as_ref().map_or(0, Replies::len);
            if !self.reading && owed_bytes == 0 {
                return Ok(());
            }
            let released = self.owed.as_ref().map_or(&[][..], Replies::released);
            let held = self.owed.as_ref().and_then(Replies::next_held);
            let deadline = held.and_then(|held| held.deadline);
            let may_read = self.reading && owed_bytes < MAX_OWED_BYTES;
            let patience = match (self.reading, released.is_empty()) {
                (false, _) => Some(LINGER),
                (true, false) if !may_read => Some(DEAF_AFTER),
                (true, _) => None,
            };
            stuck_since = patience.map(|_| stuck_since.unwrap_or_else(Instant::now));
            let give_up_at = stuck_since
                .zip(patience)
                .map(|(since, patience)| since + patience);
            tokio::select! {
                biased;
                written = connection.writer.write(released), if !released.is_empty() => {
                    stuck_since = None;
                    match (written, &mut self.owed) {
                        (Ok(len @ 1..), Some(owed)) => owed.sent(len),
                        // The scans that it sent before it left are still to be read.
                        _ => self.owed = None,
                    }
                }
                _ = durable.changed(), if held.is_some() => {}
                () = until(deadline) => {}
                read = connection.reader.read(&mut buffer), if may_read => match read? {
                    0 => self.reading = false,
                    len => self.take(&buffer[..len]).await,
                },
                () = until(give_up_at) => self.stop_replying(),
                () = &mut stopping, if self.reading => self.reading = false,
            }
        }
    }

    fn stop_replying(&mut self) {
        self.owed = None;
        if self.reading {
            self.lane
                .health
                .trouble
                .report("the device does not read its replies; remove reply if it takes none");
        }
    }

    async fn take(&mut self, bytes: &[u8]) {
        let lane = &*self.lane;
        let deadline = lane
            .scanner
            .deadline
            .map(|deadline| Instant::now() + deadline - deadline / DEADLINE_MARGIN_DIVISOR);
        self.reads.clear();
        let labels = &self.floor.config.labels;
        let identify = |code: &[u8]| {
            if lane.scanner.sends_epc {
                labels.read_epc(code)
            } else {
                labels.read(code)
            }
        };
        self.framer
            .feed(bytes, |frame| self.reads.push(Read::new(frame, identify)));
        if self.reads.is_empty() {
            return;
        }
        self.new_replies.clear();
        let template = lane.scanner.reply.as_ref();
        let scanning = self
            .floor
            .scan(lane.index, &self.reads, deadline, |decision| {
                let counter = if decision.folded {
                    &lane.folded
                } else {
                    lane.events(decision.verdict)
                };
                counter.inc();
                if let Some(template) = template {
                    let code = decision.number.map_or("", TrackingNumber::as_str);
                    template.write(
                        code,
                        decision.verdict.as_str(),
                        decision.chute.as_str(),
                        &mut self.new_replies,
                    );
                }
            });
        let receipt = scanning.await;

        let count = self.reads.len() as u64;
        if receipt == Receipt::Overflowed {
            lane.overflowed.inc_by(count);
        }
        match (&mut self.owed, receipt) {
            (None, _) => {}
            (Some(owed), Receipt::Queued(seq)) => {
                owed.hold(&self.new_replies, count, seq, deadline)
            }
            (Some(owed), Receipt::Overflowed) if deadline.is_some() => {
                owed.hold(&self.new_replies, count, u64::MAX, deadline)
            }
            // Any later reply would be taken for the answer to these. Hanging up tells the device to resend.
            (Some(_), Receipt::Overflowed) => self.reading = false,
        }
        if bytes.len() == READ_BYTES {
            tokio::task::yield_now().await;
        }
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
