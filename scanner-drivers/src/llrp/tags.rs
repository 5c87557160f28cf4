//! Tag reports, and how old they are.

use std::time::{Duration, Instant};

use hubline_parcel::{Observed, Timestamp};

use super::wire::Fields;
use super::wire::parameter::*;
use crate::Now;

/// What a reader has stored comes first. A live message this long after connecting is behind all of it.
const BACKLOG_BEGINS_WITHIN: Duration = Duration::from_secs(30);

/// A reader leaves out a field that has not changed since its last report.
#[derive(Default)]
pub(super) struct Tags {
    antenna: Option<u16>,
    rssi_dbm: Option<i8>,
    /// Microseconds of uptime, or since 1970 if the flag is set.
    seen: Option<(u64, bool)>,
    /// The reader's clock as it accepted this connection. Gone once the backlog is over, since it may be set back.
    pub connected: Option<(u64, Instant)>,
}

impl Tags {
    /// The EPC, if the report has one.
    pub fn read<'a>(&mut self, report: Fields<'a>, now: Now) -> Option<(&'a [u8], Observed)> {
        let (mut epc, mut first_seen, mut last_seen) = (None, None, None);
        for (kind, mut value) in report {
            let is_utc = matches!(kind, FIRST_SEEN_UTC | LAST_SEEN_UTC);
            match kind {
                EPC_96 => epc = Some(value.0),
                EPC_DATA => {
                    epc = value
                        .u16()
                        .and_then(|bits| value.0.get(..usize::from(bits).div_ceil(8)))
                }
                ANTENNA_ID => self.antenna = value.u16(),
                PEAK_RSSI => self.rssi_dbm = value.u8().map(u8::cast_signed),
                FIRST_SEEN_UTC | FIRST_SEEN_UPTIME => first_seen = value.u64().zip(Some(is_utc)),
                LAST_SEEN_UTC | LAST_SEEN_UPTIME => last_seen = value.u64().zip(Some(is_utc)),
                _ => {}
            }
        }
        self.seen = first_seen.or(last_seen).or(self.seen);
        let mut observed = Observed {
            antenna: self.antenna.map(u32::from),
            rssi_dbm: self.rssi_dbm.map(i32::from),
            device_time: self
                .seen
                .filter(|(_, is_utc)| *is_utc)
                .map(|(us, _)| Timestamp::MIN + Duration::from_micros(us)),
            ..Observed::default()
        };
        match self.seen.zip(self.connected) {
            Some(((seen_us, _), (connected_us, at))) if seen_us < connected_us => {
                observed
                    .set_held(Duration::from_micros(connected_us - seen_us) + (now.instant - at));
            }
            _ => self.heard_live(now),
        }
        Some((epc?, observed))
    }

    pub fn heard_live(&mut self, now: Now) {
        self.connected
            .take_if(|(_, at)| now.instant > *at + BACKLOG_BEGINS_WITHIN);
    }
}
