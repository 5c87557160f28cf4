//! Reads a device with no gateway behind it. Nothing is answered, so a device that waits for that keeps its scans.

use std::io;
use std::sync::Arc;

use hubline_parcel::label::Labels;
use tokio::io::AsyncReadExt;
use tokio::time::timeout_at;

use crate::tap::Kind;
use crate::transport::{Connection, Converse, Ending};
use crate::{Driver, Health, Host, Notice, Now, Scan, Watch};

#[derive(Clone)]
pub struct Eavesdropper {
    pub driver: Driver,
    pub is_serial: bool,
    pub sends_epc: bool,
    pub health: Arc<Health>,
    pub labels: Arc<Labels>,
}

struct Ear<'a>(Watch, &'a Eavesdropper);

impl Host for Ear<'_> {
    fn scan(&mut self, scan: Scan<'_>) {
        let frame = if self.1.sends_epc {
            scan.frame.as_tag()
        } else {
            scan.frame
        };
        self.0.scan(frame, &self.1.labels);
    }

    fn send(&mut self, _bytes: &[u8]) {}

    fn acknowledge(&mut self, _bytes: &[u8]) {}

    fn owes(&self) -> bool {
        false
    }

    fn withdraw(&mut self) {}

    fn notice(&mut self, notice: Notice) {
        self.0.notice(&notice);
    }
}

impl Converse for Eavesdropper {
    async fn converse(&self, mut connection: Connection) -> io::Result<Ending> {
        let Some(mut codec) = self.driver.codec() else {
            return Ok(Ending::HungUp);
        };
        let mut ear = Ear(
            Watch::new(self.health.clone(), &self.driver, self.is_serial),
            self,
        );
        let mut buffer = vec![0; 4096];
        loop {
            let reading = connection.reader.read(&mut buffer);
            let read = match codec.wake_at() {
                Some(at) => timeout_at(at.into(), reading).await.ok(),
                None => Some(reading.await),
            };
            let (now, len) = (Now::read_clocks(), read.transpose()?);
            let bytes = &buffer[..len.unwrap_or(0)];
            ear.0.bytes(Kind::In, bytes);
            match len {
                Some(0) => return Ok(Ending::DeviceLeft),
                Some(_) => codec.feed(bytes, now, &mut ear),
                None => codec.wake(now, &mut ear),
            }
            ear.0.settle(bytes, codec.is_mid_frame(), now.instant);
        }
    }
}
