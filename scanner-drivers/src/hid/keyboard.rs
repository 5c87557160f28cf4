//! A scanner that pretends to be a keyboard. Each report says which keys are down.

use super::descriptor::{Descriptor, Usage};
use super::layout::{Layout, Level};

pub(super) const PAGE: u32 = 0x07;
pub(super) const NUM_LOCK_LED: Usage = 0x0008_0001;
pub(super) const CAPS_LOCK_LED: Usage = 0x0008_0002;

const CAPS_LOCK: u8 = 0x39;
const CONTROL: [u8; 2] = [0xe0, 0xe4];
const SHIFT: [u8; 2] = [0xe1, 0xe5];
const ALT: u8 = 0xe2;
const ALT_GR: u8 = 0xe6;

#[derive(Default)]
pub(super) struct Keyboard {
    layout: Layout,
    down: Vec<u8>,
    pub caps_lock: bool,
    /// The number typed so far with Alt held.
    alt_code: Option<u32>,
    after_dead_key: bool,
}

/// The keys that are the same in every country. Num Lock is taken to be on.
fn fixed(key: u8) -> Option<char> {
    let keypad = |index: u8| {
        b"/*-+\r1234567890."
            .get(usize::from(index))
            .copied()
            .map(char::from)
    };
    match key {
        0x28 => Some('\r'),
        0x29 => Some('\x1b'),
        0x2b => Some('\t'),
        0x2c => Some(' '),
        _ => keypad(key.checked_sub(0x54)?),
    }
}

impl Keyboard {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            ..Self::default()
        }
    }

    /// Adds what a report types to `text`. `None` if the report is too short.
    pub fn take(
        &mut self,
        descriptor: &Descriptor,
        id: u8,
        body: &[u8],
        text: &mut String,
    ) -> Option<()> {
        let mut fields = descriptor
            .inputs
            .iter()
            .filter(|field| field.report_id == id && field.is_on_page(PAGE))
            .peekable();
        if fields.peek().is_none() {
            return Some(());
        }
        let mut down = Vec::new();
        for field in fields {
            down.extend(
                field
                    .active(body)?
                    .into_iter()
                    .filter_map(|usage| u8::try_from(usage & 0xffff).ok()),
            );
        }
        // Too many keys at once. It says nothing of which, so those that were down stay down.
        if down.iter().any(|key| (1..=3).contains(key)) {
            return Some(());
        }
        let mut seen = std::mem::replace(&mut self.down, down.clone());
        if !down.contains(&ALT) {
            text.extend(self.alt_code.take().and_then(char::from_u32));
        }
        for key in down {
            if !seen.contains(&key) {
                seen.push(key);
                text.extend(self.press(key));
            }
        }
        Some(())
    }

    fn press(&mut self, key: u8) -> Option<char> {
        let held = |keys: &[u8]| keys.iter().any(|key| self.down.contains(key));
        let (control, alt) = (held(&CONTROL), held(&[ALT]));
        // Windows has Ctrl+Alt for AltGr.
        let level = match (held(&[ALT_GR]) || (control && alt), held(&SHIFT)) {
            (true, _) => Level::AltGr,
            (false, true) => Level::Shift,
            (false, false) => Level::Plain,
        };
        if key == CAPS_LOCK {
            self.caps_lock = !self.caps_lock;
            return None;
        }
        if alt && !control {
            let digit = fixed(key)
                .or(Layout::Us.character(key, Level::Plain))?
                .to_digit(10)?;
            self.alt_code = Some(
                self.alt_code
                    .unwrap_or(0)
                    .saturating_mul(10)
                    .saturating_add(digit),
            );
            return None;
        }
        if control && !alt {
            return self.control_character(key, level);
        }
        let character = fixed(key).or(self.layout.character(key, level))?;
        if std::mem::replace(&mut self.after_dead_key, self.layout.is_dead(key, level))
            && character == ' '
        {
            return None;
        }
        Some(if self.caps_lock && character.is_ascii_alphabetic() {
            char::from(character as u8 ^ 0x20)
        } else {
            character
        })
    }

    /// GS is Ctrl with `]`: the layout's own, or the key that has it on a US keyboard, which most scanners press.
    fn control_character(&self, key: u8, level: Level) -> Option<char> {
        let as_control = |character: char| {
            matches!(character, '@'..='_' | 'a'..='z').then_some(char::from(character as u8 & 0x1f))
        };
        let by_position = || match key {
            0x1f => Some('\0'),
            0x23 => Some('\x1e'),
            0x2d => Some('\x1f'),
            0x2f..=0x32 => Layout::Us.character(key, Level::Plain).and_then(as_control),
            _ => None,
        };
        self.layout
            .character(key, level)
            .and_then(as_control)
            .or_else(by_position)
    }
}
