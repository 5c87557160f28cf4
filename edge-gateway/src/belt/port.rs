//! A way in for devices, and the scanners behind it: one, or several that share an MQTT listener.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use hubline_drivers::mqtt::{self, Clocks, DeviceClocks, Side};
use hubline_drivers::transport::{Connection, Converse, Ending, Endpoint};
use hubline_drivers::{Codec, Driver, Frame, Health, Scan, hid, llrp, ssi, text};
use hubline_parcel::Timestamp;
use hubline_service::process::Shutdown;
use parking_lot::Mutex;

use super::handhelds;
use super::tunnel::Tunnel;
use super::{Lane, conversation};
use crate::floor::{Floor, Read};
use crate::journal::Ledger;

pub struct Port {
    pub lanes: Vec<Arc<Lane>>,
    pub health: Arc<Health>,
    pub floor: Arc<Floor>,
    pub ledger: Arc<Ledger>,
    pub shutdown: Shutdown,
    pub has_tls: bool,
    pub is_serial: bool,
    pub tunnel: Option<Arc<Tunnel>>,
    clocks: Clocks,
    /// When its last connection ended.
    lost_at: Mutex<Option<Instant>>,
}

impl Port {
    /// `last_run` is the time of the hub's last event before this run.
    pub fn new(
        lanes: Vec<Arc<Lane>>,
        floor: Arc<Floor>,
        ledger: Arc<Ledger>,
        tunnel: Option<Arc<Tunnel>>,
        shutdown: Shutdown,
        last_run: Option<Timestamp>,
    ) -> Self {
        let first = &lanes[0];
        Self {
            health: first.health.clone(),
            has_tls: first.scanner.tls.is_some(),
            is_serial: matches!(first.scanner.endpoint, Endpoint::Serial(_)),
            clocks: Arc::new(DeviceClocks::new(last_run, Instant::now()).into()),
            lost_at: None.into(),
            lanes,
            floor,
            ledger,
            tunnel,
            shutdown,
        }
    }

    /// By its place in the configuration.
    pub fn lane(&self, index: usize) -> &Lane {
        self.lanes
            .iter()
            .find(|lane| lane.index == index)
            .expect("a port's reads are of its own lanes")
    }

    pub fn identify(&self, mut scan: Scan<'_>) -> Read {
        let lane = &self.lanes[scan.scanner];
        match scan.frame {
            Frame::Damaged(damage) => self.health.count_damage(damage),
            Frame::Code(hex) if lane.scanner.sends_epc => scan.frame = Frame::Epc(hex),
            _ => {}
        }
        Read::new(lane.index, scan, &self.floor.config.labels)
    }

    fn mqtt_scanners(&self) -> impl Iterator<Item = Arc<mqtt::Settings>> {
        self.lanes
            .iter()
            .filter_map(|lane| match &lane.scanner.driver {
                Driver::Mqtt(settings) => Some(settings.clone()),
                _ => None,
            })
    }
}

#[derive(Clone)]
pub struct OpenPort(pub Arc<Port>);

impl Converse for OpenPort {
    async fn converse(&self, connection: Connection) -> io::Result<Ending> {
        let port = self.0.clone();
        let codec: Box<dyn Codec> = match port.lanes[0].scanner.driver.clone() {
            Driver::Text(settings) => Box::new(text::Text::new(settings)),
            Driver::Ssi => Box::new(ssi::Ssi::default()),
            Driver::Llrp(settings) => Box::new(llrp::Llrp::new(settings)),
            Driver::Hid(settings) => Box::new(hid::Hid::new(settings)),
            Driver::Mqtt(settings) => match settings.side {
                Side::Listener { .. } => Box::new(mqtt::Listener::new(
                    port.mqtt_scanners(),
                    port.clocks.clone(),
                )),
                Side::Client { .. } => Box::new(mqtt::Client::new(settings, port.clocks.clone())),
            },
            Driver::Http(settings) => return Ok(handhelds::serve(connection, settings, port).await),
        };
        // A device that dials may do so for each scan, so its time away must count.
        let (lane, scanner) = (port.lanes[0].index, &port.lanes[0].scanner);
        let waits_for_us = !matches!(scanner.endpoint, Endpoint::Listen { .. })
            && !scanner.driver.may_lag()
            && scanner.tunnel.is_none();
        if let Some(lost_at) = port.lost_at.lock().take().filter(|_| waits_for_us) {
            port.floor.excuse(lane, lost_at.elapsed());
        }
        let ending = conversation::converse(connection, codec, port).await;
        *self.0.lost_at.lock() = Some(Instant::now());
        ending
    }
}
