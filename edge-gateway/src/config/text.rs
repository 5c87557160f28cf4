//! The settings of drivers that read text.

use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use hubline_drivers::Report;
use hubline_drivers::text::{
    Delimiters, Framing, Layout, Preset, ReplyTemplate, Settings, Trigger,
};
use hubline_parcel::ChuteState;
use hubline_service::config::Spanned;

use super::section::{Place, Section, duration, value};

const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(5);
const MAX_MARK_BYTES: usize = 256;
/// As manuals write them.
const CONTROL_NAMES: &str = "NUL SOH STX ETX EOT ENQ ACK BEL BS TAB LF VT FF CR SO SI \
                             DLE DC1 DC2 DC3 DC4 NAK SYN ETB CAN EM SUB ESC FS GS RS US";

fn control(name: &str) -> Option<String> {
    let name = name.to_ascii_uppercase();
    let by_number = || u8::from_str_radix(name.strip_prefix("0X")?, 16).ok();
    let code = CONTROL_NAMES
        .split(' ')
        .position(|known| known == name)
        .map(|code| code as u8)
        .or_else(by_number);
    code.map(|code| char::from(code).into())
        .or((name == "CRLF").then(|| "\r\n".into()))
}

/// Other text in angle brackets stays, as in XML.
fn with_controls(text: &str) -> Result<String, String> {
    if [r"\r", r"\n", r"\t", r"\x", r"\u"]
        .iter()
        .any(|escape| text.contains(escape))
    {
        return Err(
            r#"a backslash is only an escape in double quotes; write "\r\n" or "<CR><LF>""#.into(),
        );
    }
    let mut pieces = text.split('<');
    let first = pieces.next().unwrap_or_default().to_owned();
    Ok(pieces.fold(first, |text, piece| {
        match piece
            .split_once('>')
            .and_then(|(name, rest)| Some(control(name)? + rest))
        {
            Some(piece) => text + &piece,
            None => text + "<" + piece,
        }
    }))
}

fn template<T: FromStr<Err: ToString>>(text: String) -> Result<T, String> {
    with_controls(&text)?
        .parse()
        .map_err(|cause: T::Err| cause.to_string())
}

/// A header or a terminator. With a wrong one, no frame would ever end.
fn mark(text: String) -> Result<Vec<u8>, String> {
    let unknown = text
        .split('<')
        .skip(1)
        .filter_map(|piece| Some(piece.split_once('>')?.0))
        .find(|name| control(name).is_none() && name.bytes().all(|byte| byte.is_ascii_uppercase()));
    match unknown {
        Some(name) if !name.is_empty() => Err(format!(
            "<{name}> names no control character; write <CR>, <ETX> or <0x03>"
        )),
        _ if text
            .split([' ', '+', '/'])
            .all(|name| control(name).is_some()) =>
        {
            Err(format!(
                r#"{text:?} would be these very letters; write "<CR><LF>" or "<ETX>""#
            ))
        }
        _ => to_bytes(text),
    }
}

/// Each character is one byte, so `"\u00FF"` is FF.
fn to_bytes(text: String) -> Result<Vec<u8>, String> {
    let bytes: Option<Vec<u8>> = with_controls(&text)?
        .chars()
        .map(|character| character.try_into().ok())
        .collect();
    bytes
        .filter(|bytes| bytes.len() <= MAX_MARK_BYTES)
        .ok_or(r"write at most 256 bytes, each a character up to \u00FF".into())
}

impl Place<'_> {
    pub fn bytes(&self, setting: &mut Option<Spanned<String>>) -> Result<Option<Vec<u8>>> {
        self.convert(setting, to_bytes)
    }

    fn some_bytes(&self, setting: &mut Option<Spanned<String>>) -> Result<Option<Vec<u8>>> {
        self.convert(setting, |text| {
            if text.is_empty() {
                Err("this cannot be empty; remove it".into())
            } else {
                to_bytes(text)
            }
        })
    }
}

pub fn text(section: &mut Section, place: &Place<'_>, is_serial: bool) -> Result<Settings> {
    let mut settings = value(&mut section.preset)
        .map(Preset::settings)
        .unwrap_or_default();
    settings.telnet &= !is_serial;
    settings.is_serial = is_serial;
    content(section, place, &mut settings)?;
    framing(section, place, &mut settings)?;
    conversation(section, place, &mut settings)?;
    Ok(settings)
}

pub fn cola(section: &mut Section, place: &Place<'_>) -> Result<Settings> {
    let mut settings = Settings {
        framing: Framing::Cola(value(&mut section.variant)),
        subscribe: value(&mut section.subscribe),
        ..Preset::Sick.settings()
    };
    content(section, place, &mut settings)?;
    conversation(section, place, &mut settings)?;
    Ok(settings)
}

/// For what a keyboard types.
pub fn typed(section: &mut Section, place: &Place<'_>) -> Result<Settings> {
    let mut settings = Settings {
        no_read: place.bytes(&mut section.no_read)?,
        ..Settings::default()
    };
    framing(section, place, &mut settings)?;
    Ok(settings)
}

fn content(section: &mut Section, place: &Place<'_>, settings: &mut Settings) -> Result<()> {
    settings.no_read = place
        .bytes(&mut section.no_read)?
        .or(settings.no_read.take());
    settings.separator = place.some_bytes(&mut section.separator)?;
    let is_a_head = section.tunnel.is_some();
    settings.layout = place.convert(&mut section.fields, |text| {
        let layout: Layout = template(text)?;
        (layout.has_code() || is_a_head)
            .then_some(layout)
            .ok_or(String::from(
                "say where {code} stands, or make the device a head of a tunnel",
            ))
    })?;
    Ok(())
}

fn framing(section: &mut Section, place: &Place<'_>, settings: &mut Settings) -> Result<()> {
    let mut delimiters = match (
        std::mem::take(&mut settings.framing),
        place.convert(&mut section.terminator, |text| {
            if text.is_empty() {
                Err("this cannot be empty; remove it".into())
            } else {
                mark(text)
            }
        })?,
    ) {
        (Framing::Delimited(preset), Some(terminator)) => Delimiters {
            terminator,
            ..preset
        },
        (Framing::Delimited(preset), None) => preset,
        (_, Some(terminator)) => Delimiters::new(b"", &terminator),
        (_, None) => {
            place.refuse(
                &section.header,
                "a header needs a terminator; add one, such as \"<ETX>\"",
            )?;
            return place.refuse(
                &section.checksum,
                "a checksum needs a terminator; add one, such as \"<CR><LF>\"",
            );
        }
    };
    if let Some(header) = place.convert(&mut section.header, mark)? {
        delimiters.header = header;
    }
    if delimiters.header.len() > delimiters.terminator.len()
        && delimiters.header.starts_with(&delimiters.terminator)
    {
        return Err(place.error("the header begins with the terminator; correct one of them"));
    }
    delimiters.checksum = value(&mut section.checksum);
    delimiters.empty_is_a_frame = settings.no_read.as_ref().is_some_and(Vec::is_empty);
    settings.framing = Framing::Delimited(delimiters);
    Ok(())
}

fn conversation(section: &mut Section, place: &Place<'_>, settings: &mut Settings) -> Result<()> {
    settings.heartbeat = place
        .some_bytes(&mut section.heartbeat)?
        .or(settings.heartbeat.take());
    if settings.heartbeat.is_none() {
        place.refuse(
            &section.heartbeat_ms,
            "say what the scanner sends, as in heartbeat = \"HeartBeat\"",
        )?;
    }
    settings.heartbeat_every = duration(&mut section.heartbeat_ms);
    settings.reply = place.convert(&mut section.reply, template)?;
    if settings.reply.is_none() {
        place.refuse(
            &section.deadline_ms,
            "a sorter needs its chute; add a reply such as \"{chute}\\r\\n\"",
        )?;
    }

    sorter(section, place, settings)?;

    let usual = settings.preset.and_then(Preset::trigger);
    let own_on = place.some_bytes(&mut section.trigger_on)?;
    let own_off = place.bytes(&mut section.trigger_off)?;
    if value(&mut section.trigger).unwrap_or(own_on.is_some() || own_off.is_some()) {
        let no_command =
            || place.error("say how the scanner is triggered, as in trigger_on = \"LON<CR>\"");
        settings.trigger = Some(Trigger {
            on: own_on
                .or(usual.map(|(on, _)| on.into()))
                .ok_or_else(no_command)?,
            off: own_off
                .or(usual.map(|(_, off)| off.into()))
                .unwrap_or_default(),
            longest: duration(&mut section.trigger_ms),
        });
    }
    place.refuse(
        &section.trigger_ms,
        "trigger_ms goes with trigger = true; add that, or remove it",
    )
}

fn sorter(section: &mut Section, place: &Place<'_>, settings: &mut Settings) -> Result<()> {
    let has_index =
        section.tunnel.is_some() || settings.layout.as_ref().is_some_and(Layout::has_index);
    if !has_index
        && settings
            .reply
            .as_ref()
            .is_some_and(ReplyTemplate::has_index)
    {
        return Err(place.error(
            "the reply echoes an index; say where that stands, as in fields = \"{index};{code}\"",
        ));
    }
    for (report, setting) in [
        (Report::Diverted, &mut section.confirm),
        (Report::Chute(ChuteState::Full), &mut section.chute_full),
        (Report::Chute(ChuteState::Closed), &mut section.chute_closed),
        (Report::Chute(ChuteState::Open), &mut section.chute_open),
    ] {
        let layout = place.convert(setting, |text| match template::<Layout>(text)? {
            layout if !layout.has_chute() => Err("say where {chute} stands".into()),
            layout if !layout.has_text() => {
                Err("this would fit any frame; include the text that marks the telegram".into())
            }
            layout
                if report == Report::Diverted
                    && !layout.has_code()
                    && !(has_index && layout.has_index()) =>
            {
                Err(String::from(
                    "say which parcel it is, by {code}, or by {index} both here and in fields",
                ))
            }
            layout => Ok(layout),
        })?;
        settings
            .reports
            .extend(layout.map(|layout| (report, layout)));
    }
    if settings.reports.is_empty() {
        place.refuse(
            &section.confirm_reply,
            "confirm_reply goes with confirm; add that, or remove it",
        )?;
    }
    settings.report_reply = place.convert(&mut section.confirm_reply, template)?;
    let Some(heartbeat) = place.some_bytes(&mut section.send_heartbeat)? else {
        return place.refuse(
            &section.send_heartbeat_ms,
            "say what to send, as in send_heartbeat = \"HB<CR><LF>\"",
        );
    };
    settings.own_heartbeat = Some((
        heartbeat,
        duration(&mut section.send_heartbeat_ms).unwrap_or(DEFAULT_HEARTBEAT),
    ));
    Ok(())
}
