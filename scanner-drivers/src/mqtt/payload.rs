//! What a message holds: scanned text, or JSON from a Zebra or Impinj reader, or JSON that a mapping describes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hubline_parcel::{Observed, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::Settings;
use crate::{Damage, Frame, Measure, Notice};

const MAX_READS: usize = 10_000;
const OVER_THE_LIMIT: usize = MAX_READS + 1;

/// The `json` table of a scanner: where each thing stands in a message, as JSON pointers.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Mapping {
    /// An array of reads. The others are then looked for in each read, and else in the message.
    pub reads: Option<String>,
    pub code: Option<String>,
    pub epc: Option<String>,
    time: Option<String>,
    antenna: Option<String>,
    rssi_dbm: Option<String>,
    measures: Vec<(Measure, String)>,
}

impl TryFrom<BTreeMap<String, String>> for Mapping {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let mut mapping = Self::default();
        for (name, path) in table {
            let pointer = if path.starts_with('/') {
                path
            } else {
                format!(
                    "/{}",
                    path.trim_start_matches(['$', '.'])
                        .replace(['.', '['], "/")
                        .replace(']', "")
                )
            };
            match (name.as_str(), Measure::named(&name)) {
                ("reads", _) => mapping.reads = Some(pointer),
                ("code", _) => mapping.code = Some(pointer),
                ("epc", _) => mapping.epc = Some(pointer),
                ("time", _) => mapping.time = Some(pointer),
                ("antenna", _) => mapping.antenna = Some(pointer),
                ("rssi_dbm", _) => mapping.rssi_dbm = Some(pointer),
                (_, Some(measure)) => mapping.measures.push((measure, pointer)),
                _ => {
                    return Err(format!(
                        "json has no {name:?}; use code, epc, reads, time, antenna, rssi_dbm, or {}",
                        Measure::NAMES
                    ));
                }
            }
        }
        if mapping.code.is_none() && mapping.epc.is_none() {
            return Err("say where the code is, as in json = { code = \"data.barcode\" }".into());
        }
        Ok(mapping)
    }
}

static PLAIN: LazyLock<Mapping> = LazyLock::new(|| Mapping {
    code: Some("/code".into()),
    epc: Some("/epc".into()),
    ..Mapping::default()
});

pub(super) enum Item<'a> {
    /// `device` is the reader's name for itself, or empty.
    Read {
        frame: Frame<'a>,
        observed: Observed,
        device: &'a str,
    },
    Notice(Notice),
}

type Emit<'a> = &'a mut dyn FnMut(Item<'_>);

fn bare(frame: Frame<'_>) -> Item<'_> {
    Item::Read {
        frame,
        observed: Observed::default(),
        device: "",
    }
}

fn text_frame<'a>(text: &'a [u8], settings: &Settings) -> Frame<'a> {
    Frame::of_text(text, settings.no_read.as_deref())
}

pub(super) fn read(payload: &[u8], settings: &Settings, emit: Emit<'_>) {
    let mut payload = payload
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(payload)
        .trim_ascii();
    // A serial bridge passes a scanner's framing on, and a C program its string's end.
    while let [0 | 2, rest @ ..] | [rest @ .., 0 | 3] = payload {
        payload = rest.trim_ascii();
    }
    // Clearing a retained message, and an Impinj reader's status.
    if matches!(payload, b"" | b"connected" | b"connection lost") {
        return emit(Item::Notice(Notice::Ignored));
    }
    // Digits alone are JSON too, and an ISO 15434 label starts like an array.
    if !matches!(payload[0], b'{' | b'[' | b'"') || payload.starts_with(b"[)>") {
        return emit(bare(text_frame(payload, settings)));
    }
    // However many of its items are of no use, a message makes one no-read.
    let (mut problem, mut items) = (None, 0);
    let pass_on = emit;
    let emit: Emit<'_> = &mut |item| {
        items += 1;
        match items {
            ..=MAX_READS => pass_on(item),
            OVER_THE_LIMIT => pass_on(bare(Frame::Damaged(Damage::Malformed(
                "more than 10,000 reads in one message",
            )))),
            _ => {}
        }
    };
    for message in serde_json::Deserializer::from_slice(payload).into_iter::<Value>() {
        let Ok(message) = message else {
            problem = Some("a message of broken JSON");
            break;
        };
        for item in message
            .as_array()
            .map_or(std::slice::from_ref(&message), Vec::as_slice)
        {
            let found = match (&settings.mapping, item) {
                (_, Value::String(code)) => {
                    emit(bare(text_frame(code.as_bytes(), settings)));
                    Some(())
                }
                (Some(mapping), _) => mapped(item, mapping, settings, emit),
                (None, _) => zebra(item, emit)
                    .or_else(|| impinj(item, emit))
                    .or_else(|| mapped(item, &PLAIN, settings, emit)),
            };
            problem = problem.or(found.is_none().then_some(
                "JSON in which no code was found; say where it is with the setting json",
            ));
        }
    }
    if let Some(problem) = problem {
        emit(bare(Frame::Damaged(Damage::Malformed(problem))));
    }
}

/// A number of more than 19 digits has lost some by now, and is no code.
fn text(value: &Value) -> Option<Cow<'_, str>> {
    value
        .as_str()
        .map(Cow::from)
        .or_else(|| Some(value.as_u64()?.to_string().into()))
}

fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
}

/// A date in any usual form, or seconds to nanoseconds since 1970. A wrong zone is only a wrong clock.
fn time(value: &Value) -> Option<Timestamp> {
    let micros = match number(value) {
        None => {
            let in_utc =
                || Timestamp::deserialize(Value::from(format!("{}Z", value.as_str()?))).ok();
            return Timestamp::deserialize(value).ok().or_else(in_utc);
        }
        Some(seconds @ ..1e10) => seconds * 1e6,
        Some(millis @ 1e11..1e13) => millis * 1e3,
        Some(micros @ 1e14..1e16) => micros,
        Some(nanos @ 1e17..1e19) => nanos / 1e3,
        Some(_) => return None,
    };
    Some(Timestamp::from_micros(micros as i64))
}

fn radio(antenna: &Value, rssi_dbm: Option<f64>, seen: &Value) -> Observed {
    Observed {
        antenna: number(antenna).map(|antenna| antenna as u32),
        rssi_dbm: rssi_dbm.map(|rssi| rssi.round() as i32),
        device_time: time(seen),
        ..Observed::default()
    }
}

/// IoT Connector. `type` varies with the mode, so a read is known by its `idHex`.
fn zebra(event: &Value, emit: Emit<'_>) -> Option<()> {
    let data = &event["data"];
    let Some(epc) = data["idHex"].as_str() else {
        let is_news = ["heartbeat", "gpi", "gpo", "error", "warning"]
            .iter()
            .any(|news| {
                event["type"]
                    .as_str()
                    .is_some_and(|kind| kind.eq_ignore_ascii_case(news))
            });
        return is_news.then(|| emit(Item::Notice(Notice::Ignored)));
    };
    emit(Item::Read {
        frame: Frame::Epc(epc.as_bytes()),
        observed: radio(
            &data["antenna"],
            number(&data["peakRssi"]),
            &event["timestamp"],
        ),
        device: data["hostName"]
            .as_str()
            .or(data["MAC"].as_str())
            .unwrap_or_default(),
    });
    Some(())
}

fn impinj(event: &Value, emit: Emit<'_>) -> Option<()> {
    let kind = event["eventType"].as_str()?;
    // Other makers have an `eventType` too, and their scans must not pass for news.
    let inner = event.get(format!("{kind}Event"))?;
    let notice = match kind {
        "tagInventory" => {
            let from_base64 = || {
                BASE64_URL_SAFE_NO_PAD
                    .decode(inner["epc"].as_str()?.trim_end_matches('='))
                    .ok()
                    .map(hex::encode_upper)
            };
            let epc = inner["epcHex"]
                .as_str()
                .map(String::from)
                .or_else(from_base64)?;
            let rssi_dbm = number(&inner["peakRssiCdbm"]).map(|hundredths| hundredths / 100.0);
            emit(Item::Read {
                frame: Frame::Epc(epc.as_bytes()),
                observed: radio(
                    &inner["antennaPort"],
                    rssi_dbm,
                    inner.get("lastSeenTime").unwrap_or(&event["timestamp"]),
                ),
                device: event["hostname"].as_str().unwrap_or_default(),
            });
            return Some(());
        }
        "antennaDisconnected" => {
            Notice::Fault("the reader has lost an antenna; check its cables".into())
        }
        "antennaConnected" => Notice::Working,
        "overflow" => Notice::Damaged(Damage::Malformed(
            "the reader's buffer overflowed, and it dropped reads",
        )),
        _ => Notice::Ignored,
    };
    emit(Item::Notice(notice));
    Some(())
}

fn mapped(message: &Value, mapping: &Mapping, settings: &Settings, emit: Emit<'_>) -> Option<()> {
    let reads = match &mapping.reads {
        Some(pointer) => message.pointer(pointer)?.as_array()?,
        None => std::slice::from_ref(message),
    };
    let mut all_found = Some(());
    for read in reads {
        let at = |pointer: Option<&String>| {
            pointer
                .and_then(|pointer| read.pointer(pointer).or(message.pointer(pointer)))
                .unwrap_or(&Value::Null)
        };
        let mut observed = radio(
            at(mapping.antenna.as_ref()),
            number(at(mapping.rssi_dbm.as_ref())),
            at(mapping.time.as_ref()),
        );
        for (measure, pointer) in &mapping.measures {
            measure.record(
                at(Some(pointer)).to_string().trim_matches('"'),
                &mut observed,
            );
        }
        // A list of bare codes has nothing to point into.
        let own = |pointer: &Option<String>| {
            text(if read.is_string() && pointer.is_some() {
                read
            } else {
                read.pointer(pointer.as_ref()?)?
            })
        };
        match (own(&mapping.code), own(&mapping.epc)) {
            (Some(code), _) => emit(Item::Read {
                frame: text_frame(code.as_bytes(), settings),
                observed,
                device: "",
            }),
            (None, Some(epc)) => emit(Item::Read {
                frame: Frame::Epc(epc.as_bytes()),
                observed,
                device: "",
            }),
            (None, None) => all_found = None,
        }
    }
    all_found
}
