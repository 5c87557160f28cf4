//! A way in for devices, and the scanners behind it: one, or several that share an MQTT listener.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use hubline_drivers::mqtt::{self, Clocks, DeviceClocks, Side};
use hubline_drivers::transport::{Connection, Converse, Ending, Endpoint};
use hubline_drivers::{Codec, Driver, Health, Scan, Watch};
use hubline_parcel::Timestamp;
use hubline_parcel::label::Labels;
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
    pub tunnel: Option<Arc<Tunnel>>,
    clocks: Clocks,
    /// When its last connection ended.
    lost_at: Mutex<Option<Instant>>,
}

impl Port {
    /// `last_run` is when the gateway last heard any device before this. `lost_at` is when it closed this port.
    pub fn new(
        lanes: Vec<Arc<Lane>>,
        floor: Arc<Floor>,
        ledger: Arc<Ledger>,
        tunnel: Option<Arc<Tunnel>>,
        shutdown: Shutdown,
        last_run: Option<Timestamp>,
        lost_at: Option<Instant>,
    ) -> Self {
        let first = &lanes[0];
        Self {
            health: first.health.clone(),
            has_tls: first.scanner.tls.is_some(),
            clocks: Arc::new(DeviceClocks::new(last_run, Instant::now()).into()),
            lost_at: lost_at.into(),
            lanes,
            floor,
            ledger,
            tunnel,
            shutdown,
        }
    }

    /// By its post.
    pub fn lane(&self, index: usize) -> &Lane {
        self.lanes
            .iter()
            .find(|lane| lane.index == index)
            .expect("a port's reads are of its own lanes")
    }

    pub fn watch(&self) -> Watch {
        let scanner = &self.lanes[0].scanner;
        Watch::new(self.health.clone(), &scanner.driver, scanner.is_serial())
    }

    pub fn identify(&self, mut scan: Scan<'_>, labels: &Labels, watch: &mut Watch) -> Read {
        let lane = &self.lanes[scan.scanner];
        if lane.scanner.sends_epc {
            scan.frame = scan.frame.as_tag();
        }
        watch.scan(scan.frame, labels);
        Read::at_scanner(lane.index, scan, labels)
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
            Driver::Mqtt(settings) => match settings.side {
                Side::Listener { .. } => Box::new(mqtt::Listener::new(
                    port.mqtt_scanners(),
                    port.clocks.clone(),
                )),
                Side::Client { .. } => Box::new(mqtt::Client::new(settings, port.clocks.clone())),
            },
            Driver::Http(settings) => return Ok(handhelds::serve(connection, settings, port).await),
            other => other
                .codec()
                .expect("the other drivers need only their settings"),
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
