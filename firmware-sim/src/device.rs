//! A simulated scanner: a protocol's firmware on a wire, with faults between them. Like a real one, it keeps a scan
//! until it is answered, and sends it again after reconnecting.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use hubline_drivers::Driver;
use hubline_drivers::transport::{Connection, Endpoint, Tls};
use hubline_parcel::Timestamp;
use hubline_service::process::Trouble;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use crate::firmware::{self, Firmware, Output, Payload};
use crate::labels::tag_for;
use crate::wire::Wire;
use crate::{Fault, Faults};

/// A gateway that is starting or stopping is no news.
const QUIET_TRIES: u32 = 30;
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// Above the gateway's longest wait between two tries at a port.
const ANSWER_WITHIN: Duration = Duration::from_secs(12);
const MERGE_WAIT: Duration = Duration::from_millis(30);
/// Long enough for the gateway to take it for a pause, and short enough for a keyboard's scan to survive.
const STALL: Duration = Duration::from_millis(300);
/// Faults strike once a write, so with faults a write is kept short.
const SCANS_A_FAULTY_WRITE: usize = 4;

/// The device that a scanner's settings describe.
#[derive(Clone)]
pub struct Model {
    pub name: String,
    pub driver: Driver,
    /// As the gateway sees it.
    pub endpoint: Endpoint,
    /// For a device that dials.
    pub tls: Option<Tls>,
    pub sends_epc: bool,
    /// Or token.
    pub password: Option<String>,
    pub payload: Payload,
    /// For a sorter. With 0, no chute fills.
    pub chute_capacity: u32,
}

fn tag(code: &str) -> Result<String> {
    tag_for(code).with_context(|| format!("{code:?} fits on no tag; give an SSCC, or a tag in hex"))
}

impl Model {
    pub fn check_can_read(&self, code: &str) -> Result<()> {
        if self.reads_tags() {
            tag(code)?;
        }
        Ok(())
    }

    pub fn reads_tags(&self) -> bool {
        self.sends_epc
            || match &self.driver {
                Driver::Llrp(_) => true,
                Driver::Mqtt(settings) => settings
                    .mapping
                    .as_ref()
                    .map_or(self.payload != Payload::Text, |mapping| {
                        mapping.code.is_none()
                    }),
                _ => false,
            }
    }
}

/// A code going by a scanner.
pub struct Pass {
    pub(crate) text: String,
    pub(crate) at: Timestamp,
    /// From 1, in each device.
    pub(crate) number: u64,
    pub(crate) resent: bool,
}

impl Pass {
    pub fn now(text: String) -> Self {
        Self {
            text,
            at: hubline_service::now(),
            number: 0,
            resent: false,
        }
    }
}

pub struct Device {
    firmware: Box<dyn Firmware>,
    reads_tags: bool,
    wire: Wire,
    faults: Faults,
    trouble: Trouble,
    passes: u64,
    waiting: VecDeque<Pass>,
    /// `None` is noise that the gateway will answer.
    in_flight: VecDeque<Option<Pass>>,
    output: Output,
}

/// Hears each scan as it was sent, and its answer.
type Answered<'a> = &'a mut (dyn FnMut(&str, &str) + Send);

impl Device {
    pub async fn new(model: Model, faults: Faults) -> Result<Self> {
        Ok(Self {
            firmware: firmware::of(&model)?,
            reads_tags: model.reads_tags(),
            wire: Wire::of(&model).await?,
            faults,
            trouble: Trouble::new(format!("simulated scanner {:?}", model.name)),
            passes: 0,
            waiting: VecDeque::new(),
            in_flight: VecDeque::new(),
            output: Output::default(),
        })
    }

    /// Returns when the belt has closed and all its scans are answered, or when the gateway has refused the device.
    pub async fn run(
        mut self,
        mut belt: mpsc::Receiver<Pass>,
        mut answered: impl FnMut(&str, &str) + Send,
    ) -> Result<Faults> {
        let mut failures = 0;
        loop {
            match self.wire.plug_in().await {
                Ok(mut connection) => {
                    failures = 0;
                    match self
                        .converse(&mut connection, &mut belt, &mut answered)
                        .await
                    {
                        Ok(()) => return Ok(self.faults),
                        Err(cause) if cause.is::<io::Error>() => tracing::debug!("{cause}"),
                        Err(refusal) => return Err(refusal),
                    }
                }
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    return Err(cause.into());
                }
                Err(cause) if cause.kind() != io::ErrorKind::TimedOut && failures < QUIET_TRIES => {
                    failures += 1
                }
                Err(cause) => self
                    .trouble
                    .report(format!("{cause}; trying until it is there")),
            }
            self.output = Output::default();
            for pass in self.in_flight.drain(..).flatten().rev() {
                self.waiting.push_front(Pass {
                    resent: true,
                    ..pass
                });
            }
            sleep(RETRY_AFTER).await;
        }
    }

    /// An I/O error ends only this connection.
    async fn converse(
        &mut self,
        connection: &mut Connection,
        belt: &mut mpsc::Receiver<Pass>,
        answered: Answered<'_>,
    ) -> Result<()> {
        self.firmware.connect(&mut self.output);
        let (mut buffer, mut belt_runs) = (vec![0; 16 << 10], true);
        let (mut ticked_at, mut progress_at) = (Instant::now(), Instant::now());
        loop {
            if (self.in_flight.is_empty() && self.firmware.room(0) > 0)
                || !self.output.answers.is_empty()
            {
                progress_at = Instant::now();
                self.trouble.clear();
            }
            self.settle(answered);
            write(connection, &std::mem::take(&mut self.output.bytes)).await?;
            if self.output.hangs_up {
                return Err(unplugged());
            }
            if !belt_runs
                && self.waiting.is_empty()
                && self.in_flight.is_empty()
                && !self.firmware.is_busy()
            {
                self.firmware.leave(&mut self.output);
                write(connection, &self.output.bytes).await.ok();
                self.wire.drain(connection).await;
                return Ok(());
            }
            let (room, tick) = (
                self.firmware.room(self.in_flight.len()),
                self.firmware.tick_every(),
            );
            tokio::select! {
                biased;
                read = connection.reader.read(&mut buffer) => match read? {
                    0 => return Err(unplugged()),
                    len => self.firmware.hear(&buffer[..len], &mut self.output)?,
                },
                () = sleep_until(ticked_at + tick.unwrap_or_default()), if tick.is_some() => {
                    ticked_at = Instant::now();
                    self.firmware.tick(&mut self.output);
                }
                () = sleep_until(progress_at + ANSWER_WITHIN), if room == 0 || !self.in_flight.is_empty() => {
                    self.trouble.report("the gateway does not answer; connecting again");
                    return Err(unplugged());
                }
                () = std::future::ready(()), if room > 0 && !self.waiting.is_empty() => {
                    self.send(room, connection, belt, answered).await?;
                }
                pass = belt.recv(), if belt_runs && self.waiting.is_empty() => match pass {
                    Some(pass) => self.see(pass)?,
                    None => belt_runs = false,
                },
            }
        }
    }

    fn see(&mut self, mut pass: Pass) -> Result<()> {
        if self.reads_tags {
            pass.text = tag(&pass.text)?;
        }
        self.passes += 1;
        self.waiting.push_back(Pass {
            number: self.passes,
            ..pass
        });
        Ok(())
    }

    fn settle(&mut self, answered: Answered<'_>) {
        for answer in self.output.answers.drain(..) {
            match self.in_flight.pop_front().flatten() {
                Some(pass) if self.faults.strikes(Fault::Resend) => self.waiting.push_front(Pass {
                    resent: true,
                    ..pass
                }),
                Some(pass) => answered(&pass.text, &answer),
                None => {}
            }
        }
    }

    async fn send(
        &mut self,
        mut room: usize,
        connection: &mut Connection,
        belt: &mut mpsc::Receiver<Pass>,
        answered: Answered<'_>,
    ) -> Result<()> {
        let is_answered = self.firmware.is_answered();
        if self.faults.strikes(Fault::Noise) {
            let will_be_answered = self
                .firmware
                .noise(&self.faults.garbage(), &mut self.output);
            self.in_flight
                .extend((will_be_answered && is_answered).then_some(None));
            return Ok(());
        }
        if self.faults.strikes(Fault::Merge) {
            sleep(MERGE_WAIT).await;
        }
        if !self.faults.is_empty() {
            room = room.min(SCANS_A_FAULTY_WRITE);
        }
        while self.waiting.len() < room
            && let Ok(pass) = belt.try_recv()
        {
            self.see(pass)?;
        }
        let count = room.min(self.waiting.len());
        self.firmware
            .send(&self.waiting.make_contiguous()[..count], &mut self.output);
        self.in_flight.extend(self.waiting.drain(..count).map(Some));

        let (mut bytes, unplugs) = (
            std::mem::take(&mut self.output.bytes),
            self.faults.strikes(Fault::Unplug),
        );
        if unplugs && is_answered {
            bytes.truncate(self.faults.random.usize(..2 * bytes.len()));
        }
        self.write_with_faults(connection, &bytes).await?;
        if !is_answered {
            self.output.answers.resize(count, "sent".into());
            self.settle(answered);
        }
        if unplugs && !is_answered {
            // With no answers, nothing could make up for what a pulled cable cuts off.
            self.wire.drain(connection).await;
        }
        self.output.hangs_up = unplugs;
        Ok(())
    }

    async fn write_with_faults(
        &mut self,
        connection: &mut Connection,
        mut bytes: &[u8],
    ) -> io::Result<()> {
        let splits = if self.faults.strikes(Fault::Split) {
            self.faults.random.usize(1..8)
        } else {
            0
        };
        let stall = self.faults.strikes(Fault::Stall).then_some(STALL);
        for pause in std::iter::repeat_n(Duration::from_millis(1), splits).chain(stall) {
            let (piece, rest) = bytes.split_at(self.faults.random.usize(..=bytes.len() / 2));
            write(connection, piece).await?;
            sleep(pause).await;
            bytes = rest;
        }
        write(connection, bytes).await
    }
}

async fn write(connection: &mut Connection, bytes: &[u8]) -> io::Result<()> {
    connection.writer.write_all(bytes).await?;
    connection.writer.flush().await
}

fn unplugged() -> anyhow::Error {
    io::Error::from(io::ErrorKind::NotConnected).into()
}
