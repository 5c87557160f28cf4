//! A USB scanner: a keyboard if the gateway's settings name a layout, and else HID POS.

use std::sync::Arc;

use anyhow::Result;
use hubline_drivers::Driver;
use hubline_drivers::hid::{Layout, Level, Settings, framed};

use super::{Firmware, Output, text};
use crate::Pass;

#[rustfmt::skip]
const KEYBOARD: &[u8] = &[
    0x05, 0x01, 0x09, 0x06, 0xa1, 0x01, 0x15, 0x00,
    // Eight modifiers, a spare byte, and six keys.
    0x05, 0x07, 0x25, 0x01, 0x75, 0x01, 0x95, 0x08, 0x19, 0xe0, 0x29, 0xe7, 0x81, 0x02,
    0x75, 0x08, 0x95, 0x01, 0x81, 0x01,
    0x25, 0x65, 0x95, 0x06, 0x19, 0x00, 0x29, 0x65, 0x81, 0x00,
    // Three lamps, and padding.
    0x05, 0x08, 0x25, 0x01, 0x75, 0x01, 0x95, 0x03, 0x19, 0x01, 0x29, 0x03, 0x91, 0x02,
    0x95, 0x05, 0x91, 0x01,
    0xc0,
];
#[rustfmt::skip]
const POS: &[u8] = &[
    0x05, 0x8c, 0x09, 0x02, 0xa1, 0x01, 0x15, 0x00,
    // Report 2: a count, the data, and whether more follows.
    0x85, 0x02, 0x26, 0xff, 0x00, 0x75, 0x08, 0x95, 0x01, 0x0b, 0x3b, 0x00, 0x01, 0x00, 0x81, 0x02,
    0x95, DATA_BYTES as u8, 0x09, 0xfe, 0x82, 0x02, 0x01,
    0x25, 0x01, 0x75, 0x01, 0x95, 0x01, 0x09, 0xff, 0x81, 0x02, 0x95, 0x07, 0x81, 0x01,
    // Report 4: the error beep and the good one.
    0x85, 0x04, 0x95, 0x02, 0x09, 0x85, 0x09, 0x86, 0x91, 0x02, 0x95, 0x06, 0x91, 0x01,
    0xc0,
];
/// Fewer than a real scanner's 56, so that an ordinary label takes two reports.
const DATA_BYTES: usize = 16;
const DATA_REPORT: u8 = 2;
const BEEP_REPORT: u8 = 4;
const GOOD_BEEP: u8 = 0x02;
const NUM_LOCK_LAMP: u8 = 0x01;

const CONTROL: u8 = 0x01;
const SHIFT: u8 = 0x02;
const ALT: u8 = 0x04;
const ALT_GR: u8 = 0x40;
const ENTER: u8 = 0x28;
const SPACE: u8 = 0x2c;
const US_RIGHT_BRACKET: u8 = 0x30;
const KEYPAD_1: u8 = 0x59;

pub fn descriptor(driver: &Driver) -> &'static [u8] {
    match driver {
        Driver::Hid(settings) if settings.layout.is_some() => KEYBOARD,
        _ => POS,
    }
}

pub struct Hid {
    settings: Arc<Settings>,
    heard: Vec<u8>,
    gateway_listens: bool,
}

/// The modifiers and the key of each report that types a character.
fn keystrokes(layout: Layout, character: char) -> Vec<(u8, u8)> {
    let tap = |modifiers, key| vec![(modifiers, key), (0, 0)];
    match (character, layout.key_for(character)) {
        ('\r', _) => tap(0, ENTER),
        (' ', _) => tap(0, SPACE),
        ('\x1d', _) if layout == Layout::Us => tap(CONTROL, US_RIGHT_BRACKET),
        (_, Some((key, level))) => {
            let modifiers = match level {
                Level::Plain => 0,
                Level::Shift => SHIFT,
                Level::AltGr => ALT_GR,
            };
            let space = if layout.is_dead(key, level) {
                tap(0, SPACE)
            } else {
                Vec::new()
            };
            [tap(modifiers, key), space].concat()
        }
        (_, None) => {
            let on_keypad = |digit: u8| [(ALT, KEYPAD_1 + (digit - b'0' + 9) % 10), (ALT, 0)];
            format!("{:03}", u32::from(character))
                .bytes()
                .flat_map(on_keypad)
                .chain([(0, 0)])
                .collect()
        }
    }
}

impl Hid {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            heard: Vec::new(),
            gateway_listens: false,
        }
    }

    fn scan(&self, code: &[u8], output: &mut Output) {
        if let Some(layout) = self.settings.layout {
            let typed =
                String::from_utf8_lossy(&text::frame(&self.settings.text, code)).into_owned();
            for (modifiers, key) in typed
                .chars()
                .flat_map(|character| keystrokes(layout, character))
            {
                output
                    .bytes
                    .extend(framed(&[modifiers, 0, key, 0, 0, 0, 0, 0]));
            }
            return;
        }
        let last = code.len().saturating_sub(1) / DATA_BYTES;
        for index in 0..=last {
            let data = &code[index * DATA_BYTES..code.len().min((index + 1) * DATA_BYTES)];
            let padding = &[0; DATA_BYTES][data.len()..];
            output.bytes.extend(framed(
                &[
                    &[DATA_REPORT, data.len() as u8],
                    data,
                    padding,
                    &[(index < last).into()],
                ]
                .concat(),
            ));
        }
    }
}

impl Firmware for Hid {
    fn connect(&mut self, _output: &mut Output) {
        *self = Self::new(self.settings.clone());
    }

    fn hear(&mut self, bytes: &[u8], output: &mut Output) -> Result<()> {
        self.heard.extend(bytes);
        while let Some((len, rest)) = self.heard.split_first_chunk()
            && let Some(report) = rest.get(..u16::from_be_bytes(*len).into())
        {
            match (report, self.is_answered()) {
                ([], true) => self.gateway_listens = true,
                (&[BEEP_REPORT, beep], true) => output.answers.push(
                    if beep == GOOD_BEEP {
                        "good beep"
                    } else {
                        "bad beep"
                    }
                    .into(),
                ),
                // The console opens a keyboard at once. The gateway lights this lamp when it has taken it over.
                ([.., lamps], false) => self.gateway_listens |= lamps & NUM_LOCK_LAMP != 0,
                _ => {}
            }
            self.heard.drain(..2 + report.len());
        }
        Ok(())
    }

    fn room(&self, in_flight: usize) -> usize {
        (self.gateway_listens && in_flight == 0).into()
    }

    fn send(&mut self, passes: &[Pass], output: &mut Output) {
        self.scan(passes[0].text.as_bytes(), output);
    }

    /// USB has its own checksums, so this is a misread.
    fn noise(&mut self, garbage: &[u8], output: &mut Output) -> bool {
        self.scan(
            format!("?{}", hex::encode(&garbage[..3])).as_bytes(),
            output,
        );
        true
    }

    fn is_answered(&self) -> bool {
        self.settings.layout.is_none()
    }
}
