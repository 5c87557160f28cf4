//! What each key types. A report names positions, so this must match the country that the scanner is set to.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The usages of the keys that differ between countries: letters, the number row, then punctuation.
const KEYS: [u8; 49] = {
    let mut keys = [0x64; 49];
    let mut index = 0;
    while index < 48 {
        keys[index] = if index < 36 {
            0x04 + index
        } else {
            0x2d + index - 36
        } as u8;
        index += 1;
    }
    keys
};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    #[default]
    Us,
    #[serde(alias = "gb")]
    Uk,
    #[serde(alias = "german")]
    De,
    #[serde(alias = "french")]
    Fr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Plain,
    Shift,
    AltGr,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Layout {
    pub(crate) const ALL: [Self; 4] = [Self::Us, Self::De, Self::Fr, Self::Uk];

    /// What the keys that made `text` here would have made in `other`.
    pub(crate) fn retyped(self, text: &str, other: Self) -> String {
        let retype = |own| {
            self.key_for(own)
                .and_then(|(key, level)| other.character(key, level))
                .unwrap_or(own)
        };
        text.chars().map(retype).collect()
    }

    /// A character for each of `KEYS`. A space is none.
    fn row(self, level: Level) -> &'static str {
        match (self, level) {
            (Self::Us, Level::Plain) => r"abcdefghijklmnopqrstuvwxyz1234567890-=[]\\;'`,./\",
            (Self::Us, Level::Shift) => r#"ABCDEFGHIJKLMNOPQRSTUVWXYZ!@#$%^&*()_+{}||:"~<>?|"#,
            (Self::Uk, Level::Plain) => r"abcdefghijklmnopqrstuvwxyz1234567890-=[]##;'`,./\",
            (Self::Uk, Level::Shift) => r#"ABCDEFGHIJKLMNOPQRSTUVWXYZ!"£$%^&*()_+{}~~:@¬<>?|"#,
            (Self::De, Level::Plain) => r"abcdefghijklmnopqrstuvwxzy1234567890ß´ü+##öä^,.-<",
            (Self::De, Level::Shift) => r#"ABCDEFGHIJKLMNOPQRSTUVWXZY!"§$%&/()=?`Ü*''ÖÄ°;:_>"#,
            (Self::De, Level::AltGr) => r"    €       µ   @          ²³   {[]}\  ~        |",
            (Self::Fr, Level::Plain) => r#"qbcdefghijkl,noparstuvzxyw&é"'(-è_çà)=^$**mù²;:!<"#,
            (Self::Fr, Level::Shift) => r"QBCDEFGHIJKL?NOPARSTUVZXYW1234567890°+¨£µµM% ./§>",
            (Self::Fr, Level::AltGr) => r"    €                      ~#{[|`\^@]} ¤         ",
            (Self::Us | Self::Uk, Level::AltGr) => "",
        }
    }

    pub(super) fn character(self, key: u8, level: Level) -> Option<char> {
        let index = KEYS.iter().position(|&known| known == key)?;
        self.row(level)
            .chars()
            .nth(index)
            .filter(|&character| character != ' ')
    }

    /// An accent, which a scanner follows with a space to get the sign itself. These are Windows' dead keys.
    pub fn is_dead(self, key: u8, level: Level) -> bool {
        matches!(
            (self, key, level),
            (Self::De, 0x2e, _)
                | (Self::De, 0x35, Level::Plain)
                | (Self::Fr, 0x2f, _)
                | (Self::Fr, 0x1f | 0x24, Level::AltGr)
        )
    }

    /// The key that a scanner presses for a character.
    pub fn key_for(self, character: char) -> Option<(u8, Level)> {
        [Level::Plain, Level::Shift, Level::AltGr]
            .into_iter()
            .find_map(|level| {
                let index = self
                    .row(level)
                    .chars()
                    .position(|known| known == character && known != ' ')?;
                Some((KEYS[index], level))
            })
    }
}
