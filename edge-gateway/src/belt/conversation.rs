//! One connection to a device: its bytes through a codec to the floor, and the codec's bytes back.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hubline_drivers::tap::Kind;
use hubline_drivers::transport::{Connection, Ending};
use hubline_drivers::{Cause, Codec, Diagnosis, Now};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::Port;
use super::intake::Intake;
use super::tunnel::Outcome;
use crate::floor::{Decision, Receipt};

/// Also the most that one scanner can have decided while the others wait.
const READ_BYTES: usize = 8 * 1024;
/// Of a message that holds more, the other scanners get a turn after each so many.
const READS_A_TURN: usize = 512;
/// Past this, the connection is not read until replies have left.
const MAX_OWED_BYTES: usize = 4 << 20;
/// A device that is owed the most and takes none for this long does not read replies. Its scans still count.
const DEAF_AFTER: Duration = Duration::from_secs(10);
/// How long replies are kept for a device that has stopped sending. It may have hung up for lack of one, and its
/// place is needed for when it comes back.
const LINGER: Duration = Duration::from_secs(5);
/// What a device has sent by the time that the gateway stops is still read, unless it goes on for longer than this.
const READS_WHILE_STOPPING: u32 = 16;
/// Past this many frames that wait for their passages, the connection is not read.
const MAX_GATHERING: usize = 1024;

struct Conversation {
    port: Arc<Port>,
    codec: Box<dyn Codec>,
    intake: Intake,
    /// What this connection's last event waits for.
    last_seq: u64,
    heard_at: Instant,
    /// A tunnel head's frames, oldest first, each with its deadline.
    gathering: VecDeque<(oneshot::Receiver<Outcome>, Option<Instant>)>,
    was_silent: bool,
    /// `None` while the device is being read.
    ending: Option<io::Result<Ending>>,
}

pub async fn converse(
    mut connection: Connection,
    codec: Box<dyn Codec>,
    port: Arc<Port>,
) -> io::Result<Ending> {
    let mut conversation = Conversation {
        intake: Intake::new(port.clone()),
        port,
        codec,
        last_seq: 0,
        gathering: VecDeque::new(),
        heard_at: Instant::now(),
        was_silent: false,
        ending: None,
    };
    conversation
        .codec
        .open(Now::read_clocks(), &mut conversation.intake);
    conversation.run(&mut connection).await;
    // TLS has a last word to say.
    timeout(Duration::ZERO, connection.writer.shutdown())
        .await
        .ok();
    conversation.ending.unwrap_or(Ok(Ending::HungUp))
}

/// Returns how much it took. With nothing to write, it empties what TLS has kept back.
async fn write_or_flush(writer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<usize> {
    if bytes.is_empty() {
        return writer.flush().await.map(|()| 0);
    }
    match writer.write(bytes).await? {
        0 => Err(io::ErrorKind::WriteZero.into()),
        len => Ok(len),
    }
}

impl Conversation {
    async fn run(&mut self, connection: &mut Connection) {
        let port = self.port.clone();
        let mut durable = port.floor.journal.durable();
        let mut stopping = pin!(port.shutdown.cancelled());
        let mut buffer = vec![0; READ_BYTES];
        let (mut stuck_since, mut unflushed, mut leaving) = (None, false, false);
        let mut late_reads = 0;
        loop {
            let ahead_of_disk = self.intake.owed.release(*durable.borrow_and_update());
            port.lanes[0].counts.ahead_of_disk.inc_by(ahead_of_disk);
            let (owed, reading) = (&self.intake.owed, self.ending.is_none());
            if !reading && owed.len() == 0 && !unflushed && self.gathering.is_empty() {
                return;
            }
            let released = owed.released();
            let may_read =
                reading && owed.len() < MAX_OWED_BYTES && self.gathering.len() < MAX_GATHERING;
            let patience = match (reading, released.is_empty()) {
                (false, _) => Some(LINGER),
                (true, false) if !may_read => Some(DEAF_AFTER),
                (true, _) => None,
            };
            stuck_since = patience.map(|_| stuck_since.unwrap_or_else(Instant::now));
            let give_up_at = stuck_since
                .zip(patience)
                .map(|(since, patience)| since + patience);
            let silence_limit = self.codec.silence_limit();
            let must_leave = !leaving && late_reads >= READS_WHILE_STOPPING;
            // Timers come after the read: a pause or a silence is one only if no bytes are waiting.
            tokio::select! {
                biased;
                written = write_or_flush(&mut connection.writer, released), if unflushed || !released.is_empty() => {
                    stuck_since = None;
                    unflushed = port.has_tls && written.as_ref().is_ok_and(|&len| len > 0);
                    match written {
                        Ok(len) => {
                            self.intake.watch.bytes(Kind::Out, &self.intake.owed.released()[..len]);
                            self.intake.owed.sent(len);
                        }
                        // The scans that it sent before it left are still to be read.
                        Err(_) => self.intake.owed.give_up(),
                    }
                }
                _ = durable.changed(), if owed.waits_for_disk() => {}
                () = until(owed.next_deadline()) => {}
                outcome = next_outcome(&mut self.gathering) => self.pass_on(outcome),
                read = connection.reader.read(&mut buffer), if may_read && !must_leave => match read {
                    Ok(len @ 1..) => {
                        late_reads += u32::from(port.shutdown.is_cancelled());
                        self.take(&buffer[..len]).await;
                    }
                    ended => self.end(ended.map(|_| Ending::DeviceLeft)).await,
                },
                () = until(self.codec.wake_at().map(Instant::from_std)), if may_read => self.wake().await,
                () = until(silence_limit.map(|limit| self.heard_at + limit)), if may_read => {
                    self.fall_silent(silence_limit.unwrap_or_default()).await;
                }
                () = until(give_up_at) => {
                    unflushed = false;
                    self.stop_replying();
                }
                () = &mut stopping, if reading && !leaving => {
                    leaving = true;
                    self.leave().await;
                }
            }
        }
    }

    async fn take(&mut self, bytes: &[u8]) {
        let now = Now::read_clocks();
        self.heard_at = now.instant.into();
        self.intake.config = self.port.floor.config();
        self.intake.watch.bytes(Kind::In, bytes);
        if std::mem::take(&mut self.was_silent) {
            self.port.health.device.clear();
        }
        self.codec.feed(bytes, now, &mut self.intake);
        // A device that never pauses must not put off our own heartbeats.
        if !self.intake.hung_up && self.codec.wake_at().is_some_and(|at| at <= now.instant) {
            self.codec.wake(now, &mut self.intake);
        }
        self.settle(bytes, now).await;
        if bytes.len() == READ_BYTES {
            tokio::task::yield_now().await;
        }
    }

    async fn leave(&mut self) {
        if !self.codec.leave(&mut self.intake) {
            self.end(Ok(Ending::HungUp)).await;
        }
    }

    async fn wake(&mut self) {
        let now = Now::read_clocks();
        self.codec.wake(now, &mut self.intake);
        self.settle(&[], now).await;
    }

    async fn fall_silent(&mut self, limit: Duration) {
        let health = &self.port.health;
        health.silences.inc();
        // Otherwise it has most likely come back on a new connection already.
        if health.connections.get() == 1 {
            let advice = format!(
                "silent for {:.1} s; check its power and cable",
                limit.as_secs_f64()
            );
            health
                .device
                .diagnose(Diagnosis::new(Cause::Unplugged, advice));
        }
        if self.port.lanes[0].scanner.is_serial() {
            // Opening the port again would mend nothing, and could miss a scan.
            self.heard_at = Instant::now();
            self.was_silent = true;
        } else {
            self.end(Ok(Ending::HungUp)).await;
        }
    }

    fn stop_replying(&mut self) {
        self.intake.owed.give_up();
        if self.ending.is_none() {
            self.port
                .health
                .link
                .report("the device does not read its replies; remove reply if it takes none");
        }
    }

    async fn end(&mut self, ending: io::Result<Ending>) {
        if self.ending.is_none() {
            self.ending = Some(ending);
            if self.codec.close(&mut self.intake) {
                self.port.health.half_frames.inc();
            }
            self.decide(Instant::now()).await;
        }
    }

    /// Does what the codec has asked for.
    async fn settle(&mut self, bytes: &[u8], now: Now) {
        self.intake
            .watch
            .settle(bytes, self.codec.is_mid_frame(), now.instant);
        let is_recorded = self.decide(now.instant.into()).await;
        if !is_recorded {
            // Any later reply would be taken for the answer to these. Hanging up tells the device to resend.
            self.ending.get_or_insert(Ok(Ending::HungUp));
        } else if self.intake.hung_up {
            self.end(Ok(Ending::HungUp)).await;
        }
    }

    /// Returns false if replies had to be dropped, because the journal's queue is full.
    async fn decide(&mut self, arrived: Instant) -> bool {
        let Self {
            port,
            codec,
            intake,
            ..
        } = self;
        let deadline = port.lanes[0]
            .scanner
            .deadline
            .map(|deadline| arrived + deadline);
        if let Some(tunnel) = &port.tunnel {
            let head = &port.lanes[0];
            for read in intake.reads.drain(..) {
                head.counts.frames.inc_by((!read.is_report()).into());
                head.counts.blind_frames.inc_by((!read.has_code()).into());
                self.gathering.push_back((
                    tunnel.join(head.scanner.id.clone(), read, deadline),
                    deadline,
                ));
            }
            return true;
        }
        let (mut overflowed, mut scans) = (false, 0);
        let runs = intake.reads.chunk_by(|a, b| a.lane == b.lane);
        for reads in runs.flat_map(|run| run.chunks(READS_A_TURN)) {
            if reads.len() == READS_A_TURN {
                tokio::task::yield_now().await;
            }
            let lane = port.lane(reads[0].lane);
            let mut answer = |decision: Decision| {
                lane.count(&decision);
                intake.watch.decided(decision.answer());
                let is_a_chute = deadline.is_some() && !decision.is_report;
                scans += u64::from(is_a_chute);
                codec.answer(
                    decision.answer(),
                    if is_a_chute {
                        &mut intake.chutes
                    } else {
                        &mut intake.replies
                    },
                );
            };
            match port.floor.scan(reads, deadline, &mut answer).await {
                Receipt::Queued(seq) => self.last_seq = seq,
                Receipt::Overflowed => {
                    lane.counts.overflowed.inc_by(reads.len() as u64);
                    overflowed = true;
                }
            }
        }
        intake.reads.clear();
        intake.reads.shrink_to(READS_A_TURN);
        self.hold_replies(scans, overflowed, deadline)
    }

    /// Answers a head's oldest frame with its passage's decision.
    fn pass_on(&mut self, (outcome, deadline): (Option<Outcome>, Option<Instant>)) {
        let Some((decision, receipt)) = outcome else {
            return;
        };
        let is_a_chute = deadline.is_some() && !decision.is_report;
        self.intake.watch.decided(decision.answer());
        self.codec.answer(
            decision.answer(),
            if is_a_chute {
                &mut self.intake.chutes
            } else {
                &mut self.intake.replies
            },
        );
        if let Receipt::Queued(seq) = receipt {
            self.last_seq = self.last_seq.max(seq);
        }
        if !self.hold_replies(1, receipt == Receipt::Overflowed, deadline) {
            self.gathering.clear();
            self.ending.get_or_insert(Ok(Ending::HungUp));
        }
    }

    /// Returns false if the device must be told, by hanging up, that some will not come.
    fn hold_replies(&mut self, chutes: u64, overflowed: bool, deadline: Option<Instant>) -> bool {
        let Intake {
            owed,
            replies,
            chutes: bytes,
            ..
        } = &mut self.intake;
        owed.hold(
            bytes,
            chutes,
            if overflowed { u64::MAX } else { self.last_seq },
            deadline,
        );
        if !overflowed {
            owed.hold(replies, 0, self.last_seq, None);
        }
        if deadline.is_some() {
            owed.shed_acknowledgements_past(MAX_OWED_BYTES / 2);
        }
        let is_in_step = replies.is_empty() || !overflowed || deadline.is_some();
        replies.clear();
        bytes.clear();
        is_in_step
    }
}

async fn next_outcome(
    gathering: &mut VecDeque<(oneshot::Receiver<Outcome>, Option<Instant>)>,
) -> (Option<Outcome>, Option<Instant>) {
    let Some((outcome, deadline)) = gathering.front_mut() else {
        return std::future::pending().await;
    };
    let next = (outcome.await.ok(), *deadline);
    gathering.pop_front();
    next
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
