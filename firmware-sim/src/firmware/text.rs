//! A fixed scanner that is set up as its gateway expects: text, or CoLa.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hubline_drivers::text::{Fields, Framing, Preset, Settings, Variant, binary_frame};

use super::sorter::Sorter;
use super::{Firmware, Output, WINDOW};
use crate::Pass;

const TELNET_OFFERS: &[u8] = b"\xff\xfb\x01\xff\xfd\x03";
const TELNET_REFUSALS: [&[u8]; 2] = [b"\xff\xfe\x01", b"\xff\xfc\x03"];
/// A sorter counts round, in three digits.
const INDEXES: u64 = 1000;
const CHUTES_CHECKED_EVERY: Duration = Duration::from_millis(500);
const COLA_B_HEAD_BYTES: usize = 8;
/// Put in every field of a frame beside the code.
const MEASURED: u8 = 25;

pub struct Text {
    settings: Arc<Settings>,
    /// Each as the gateway sends it.
    commands: Vec<(Vec<u8>, Command)>,
    heard: Vec<u8>,
    subscribed: bool,
    triggered: bool,
    sorter: Option<Sorter>,
}

#[derive(Clone, Copy)]
enum Command {
    On,
    Off,
    Subscribe,
    Identify,
    /// A heartbeat, or a telnet refusal.
    Nothing,
}

fn is_binary(settings: &Settings) -> bool {
    matches!(settings.framing, Framing::Cola(Some(Variant::B)))
}

pub(super) fn frame(settings: &Settings, text: &[u8]) -> Vec<u8> {
    match &settings.framing {
        Framing::AnyEnding => [text, b"\r\n"].concat(),
        Framing::Delimited(delimiters) => delimiters.frame(text),
        Framing::Cola(Some(Variant::B)) => binary_frame(text),
        Framing::Cola(_) => [b"\x02", text, b"\x03"].concat(),
    }
}

impl Text {
    pub fn new(settings: Arc<Settings>, chute_capacity: u32) -> Self {
        let mut commands = vec![(b"\x02sRN DeviceIdent\x03".to_vec(), Command::Identify)];
        if let Some(event) = &settings.subscribe {
            let on = if is_binary(&settings) { '\x01' } else { '1' };
            commands.push((
                format!("\x02sEN {event} {on}\x03").into(),
                Command::Subscribe,
            ));
        }
        if let Some(trigger) = &settings.trigger {
            commands.extend([
                (trigger.on.clone(), Command::On),
                (trigger.off.clone(), Command::Off),
            ]);
        }
        commands.extend(TELNET_REFUSALS.map(|refusal| (refusal.into(), Command::Nothing)));
        commands.extend(
            settings
                .own_heartbeat
                .iter()
                .map(|(heartbeat, _)| (heartbeat.clone(), Command::Nothing)),
        );
        commands.retain(|(bytes, _)| !bytes.is_empty());
        if is_binary(&settings) {
            for (bytes, _) in &mut commands {
                *bytes = binary_frame(
                    bytes
                        .strip_prefix(b"\x02")
                        .and_then(|text| text.strip_suffix(b"\x03"))
                        .unwrap_or(bytes),
                );
            }
        }
        Self {
            sorter: Sorter::new(&settings, chute_capacity),
            settings,
            commands,
            heard: Vec::new(),
            subscribed: false,
            triggered: false,
        }
    }

    fn obey(&mut self, command: Command, output: &mut Output) {
        let reply = match (command, self.settings.preset) {
            (Command::Identify, _) => Some("sRA DeviceIdent 3 sim".into()),
            (Command::Subscribe, _) => self
                .settings
                .subscribe
                .as_ref()
                .map(|event| format!("sEA {event} 1")),
            (Command::On, Some(Preset::Sick)) => Some("sAN mTCgateon 1".into()),
            (Command::On, Some(Preset::Keyence)) => Some("OK,LON".into()),
            _ => None,
        };
        output.bytes.extend(
            reply
                .iter()
                .flat_map(|reply| frame(&self.settings, reply.as_bytes())),
        );
        match command {
            Command::On | Command::Off => self.triggered = matches!(command, Command::On),
            Command::Subscribe => self.subscribed = true,
            Command::Identify | Command::Nothing => {}
        }
    }

    fn ending(&self) -> Option<(u8, usize)> {
        self.settings.reply.as_ref()?.ending()
    }

    /// The text of the reply that `heard` starts with, and its length on the wire.
    fn reply(&self, heard: &[u8]) -> Option<(String, usize)> {
        let (text, len) = if is_binary(&self.settings) {
            let (&[_, _, _, _, len @ ..], rest) = heard.split_first_chunk::<COLA_B_HEAD_BYTES>()?;
            let (_checksum, text) = rest
                .get(..=u32::from_be_bytes(len) as usize)?
                .split_last()?;
            (text, COLA_B_HEAD_BYTES + text.len() + 1)
        } else if let Some((last, count)) = self.ending() {
            let len = 1
                + (0..heard.len())
                    .filter(|&index| heard[index] == last)
                    .nth(count - 1)?;
            (&heard[..len], len)
        } else {
            (heard, heard.len())
        };
        Some((
            String::from_utf8_lossy(text)
                .trim_matches(char::is_control)
                .into(),
            len,
        ))
    }

    fn take_reply(&mut self, reply: String, output: &mut Output) {
        if self
            .sorter
            .as_mut()
            .is_some_and(|sorter| sorter.takes_as_acknowledgement(&reply))
        {
            return;
        }
        self.report(|sorter| sorter.divert(&reply), output);
        output.answers.push(reply);
    }

    fn report(&mut self, reports: impl FnOnce(&mut Sorter) -> Vec<Vec<u8>>, output: &mut Output) {
        let reports = self.sorter.as_mut().map(reports).unwrap_or_default();
        output.bytes.extend(
            reports
                .iter()
                .flat_map(|report| frame(&self.settings, report)),
        );
    }

    fn result(&mut self, text: &[u8], output: &mut Output) {
        let event = match &self.settings.subscribe {
            Some(event) if is_binary(&self.settings) => [
                format!("sSN {event} ").as_bytes(),
                &(text.len() as u16).to_be_bytes(),
            ]
            .concat(),
            Some(event) => format!("sSN {event} {:X} ", text.len()).into(),
            None => Vec::new(),
        };
        output
            .bytes
            .extend(frame(&self.settings, &[&event, text].concat()));
        self.triggered = false;
    }
}

impl Firmware for Text {
    fn connect(&mut self, output: &mut Output) {
        self.heard.clear();
        (self.subscribed, self.triggered) = (self.settings.subscribe.is_none(), false);
        self.report(Sorter::reconnect, output);
        if self.settings.telnet {
            output.bytes.extend(TELNET_OFFERS);
        }
    }

    fn hear(&mut self, bytes: &[u8], output: &mut Output) -> Result<()> {
        let heard = [&std::mem::take(&mut self.heard), bytes].concat();
        let mut rest = &heard[..];
        while !rest.is_empty() {
            let len = match self
                .commands
                .iter()
                .find(|(bytes, _)| rest.starts_with(bytes) || bytes.starts_with(rest))
            {
                Some((bytes, _)) if bytes.len() > rest.len() => break,
                Some((bytes, command)) => {
                    let len = bytes.len();
                    self.obey(*command, output);
                    len
                }
                None => {
                    let Some((reply, len)) = self.reply(rest) else {
                        break;
                    };
                    self.take_reply(reply, output);
                    len
                }
            };
            rest = &rest[len..];
        }
        self.heard = rest.into();
        Ok(())
    }

    fn room(&self, in_flight: usize) -> usize {
        match &self.settings {
            _ if !self.subscribed => 0,
            settings if settings.trigger.is_some() => self.triggered.into(),
            // Replies with no fixed ending cannot be told apart.
            _ if self.is_answered() && self.ending().is_none() => (in_flight == 0).into(),
            _ => WINDOW.saturating_sub(in_flight),
        }
    }

    fn send(&mut self, passes: &[Pass], output: &mut Output) {
        for pass in passes {
            let (code, index) = (pass.text.as_bytes(), (pass.number % INDEXES).to_string());
            let fields = Fields {
                code,
                index: index.as_bytes(),
                chute: b"",
            };
            let text = self
                .settings
                .layout
                .as_ref()
                .map_or_else(|| code.into(), |layout| layout.write(fields, MEASURED));
            self.sorter
                .iter_mut()
                .for_each(|sorter| sorter.ask(index.clone(), code));
            self.result(&text, output);
        }
    }

    fn noise(&mut self, garbage: &[u8], output: &mut Output) -> bool {
        let is_a_frame = !matches!(self.settings.framing, Framing::Cola(_));
        if is_a_frame {
            self.sorter
                .iter_mut()
                .for_each(|sorter| sorter.ask(String::new(), b""));
            self.result(garbage, output);
        } else {
            output.bytes.extend(garbage);
        }
        is_a_frame
    }

    fn is_answered(&self) -> bool {
        self.settings.reply.is_some()
    }

    fn tick_every(&self) -> Option<Duration> {
        self.settings
            .heartbeat_every
            .or(self.sorter.as_ref().map(|_| CHUTES_CHECKED_EVERY))
    }

    fn is_busy(&self) -> bool {
        self.sorter.as_ref().is_some_and(Sorter::is_busy)
    }

    fn tick(&mut self, output: &mut Output) {
        self.report(Sorter::empty_chutes, output);
        output.bytes.extend(
            self.settings
                .heartbeat
                .iter()
                .flat_map(|text| frame(&self.settings, text)),
        );
    }
}
