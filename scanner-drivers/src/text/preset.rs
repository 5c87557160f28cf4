//! What each maker's readers send out of the box, and how they answer commands.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use super::{Delimiters, Framing, STX, Settings};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Sick,
    Cognex,
    Datalogic,
    Keyence,
}

pub(super) enum Line<'a> {
    Result(Cow<'a, [u8]>),
    Heartbeat,
    /// Answers to a command.
    Accepted,
    Refused,
    /// Unasked.
    Trouble,
    Other,
}

impl Preset {
    pub fn settings(self) -> Settings {
        let delimited = |header: &[u8], terminator: &[u8]| {
            Framing::Delimited(Delimiters::new(header, terminator))
        };
        let text = |text: &str| Some(text.as_bytes().to_vec());
        let own = Settings {
            preset: Some(self),
            ..Settings::default()
        };
        match self {
            Self::Sick => Settings {
                framing: Framing::Delimited(Delimiters::stx_etx()),
                heartbeat: text("HeartBeat"),
                ..own
            },
            Self::Cognex => Settings {
                framing: delimited(b"", b"\r\n"),
                telnet: true,
                ..own
            },
            Self::Datalogic => Settings {
                framing: delimited(&[STX], b"\r\n"),
                no_read: text("\x18"),
                ..own
            },
            Self::Keyence => Settings {
                no_read: text("ERROR"),
                ..own
            },
        }
    }

    /// The commands that start and stop reading.
    pub fn trigger(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Sick => Some(("\x02sMN mTCgateon\x03", "\x02sMN mTCgateoff\x03")),
            Self::Cognex => Some(("||>TRIGGER ON\r\n", "||>TRIGGER OFF\r\n")),
            Self::Keyence => Some(("LON\r", "LOFF\r")),
            Self::Datalogic => None,
        }
    }

    pub(super) fn classify<'a>(self, text: &'a [u8], event: Option<&str>) -> Line<'a> {
        let line = match self {
            Self::Sick => sick(text, event),
            Self::Cognex => cognex(text),
            Self::Keyence => keyence(text.trim_ascii()),
            Self::Datalogic => None,
        };
        line.unwrap_or(Line::Result(Cow::Borrowed(text)))
    }
}

fn sick<'a>(text: &'a [u8], event: Option<&str>) -> Option<Line<'a>> {
    Some(match text.split_first_chunk()? {
        // In CoLa-B, the error's number follows with no space.
        (b"sFA", [b' ' | 0, ..]) => Line::Refused,
        (b"sRA" | b"sWA" | b"sAN" | b"sMA" | b"sEA", [b' ', ..]) => Line::Accepted,
        (b"sSN", [b' ', rest @ ..]) => event
            .and_then(|event| rest.strip_prefix(event.as_bytes())?.strip_prefix(b" "))
            .map_or(Line::Other, |value| {
                Line::Result(Cow::Borrowed(without_length(value)))
            }),
        _ => return None,
    })
}

/// A string may follow its length: two bytes in CoLa-B, a word of hex in CoLa-A.
fn without_length(value: &[u8]) -> &[u8] {
    let binary = value
        .split_first_chunk()
        .map(|(len, text)| (usize::from(u16::from_be_bytes(*len)), text));
    let ascii = || {
        let space = value.iter().position(|&byte| byte == b' ')?;
        Some((
            usize::from_str_radix(str::from_utf8(&value[..space]).ok()?, 16).ok()?,
            &value[space + 1..],
        ))
    };
    [binary, ascii()]
        .into_iter()
        .flatten()
        .find(|(len, text)| *len == text.len())
        .map_or(value, |(_, text)| text)
}

/// `||[status]text`, perhaps with the command's id before the bracket.
fn cognex(text: &[u8]) -> Option<Line<'_>> {
    let (_, reply) = str::from_utf8(text.strip_prefix(b"||")?)
        .ok()?
        .split_once('[')?;
    Some(match reply.split_once(']')? {
        ("0", _) => Line::Accepted,
        ("1", result) => Line::Result(
            BASE64_STANDARD
                .decode(result.trim_ascii())
                .map_or(result.as_bytes().into(), Cow::Owned),
        ),
        (status, _) if status.len() == 3 => Line::Refused,
        _ => Line::Other,
    })
}

fn keyence(text: &[u8]) -> Option<Line<'static>> {
    Some(match text {
        // A reader that has found its code has stopped already.
        [b'O', b'K', b',', ..] | [b'E', b'R', b',', b'L', b'O', b'F', b'F', ..] => Line::Accepted,
        [b'E', b'R', b',', ..] => Line::Refused,
        b"OVER" | [b'E', b'R', b'R', b'0'..=b'9', b'0'..=b'9'] => Line::Trouble,
        _ => return None,
    })
}
