//! A device that publishes its scans with QoS 1, to the gateway or to the gateway's broker.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytes::BytesMut;
use clap::ValueEnum;
use hubline_drivers::mqtt::{Settings, Side};
use rumqttc::mqttbytes::v4::{Connect, ConnectReturnCode, Login, Packet, Publish};
use rumqttc::mqttbytes::{self, QoS};
use serde_json::{Value, json};

use super::{Firmware, Output, WINDOW};
use crate::{Model, Pass};

const PING_EVERY: Duration = Duration::from_secs(5);
const KEEP_ALIVE_S: u16 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Payload {
    /// The scanned text alone
    #[default]
    Text,
    /// Tags, as Zebra's IoT Connector reports them
    Zebra,
    /// Tags, as an Impinj R700 reports them
    Impinj,
}

pub struct Publisher {
    settings: Arc<Settings>,
    payload: Payload,
    connect: Connect,
    topic: String,
    heard: BytesMut,
    is_accepted: bool,
}

fn write(packet: Packet, output: &mut Output) {
    let mut bytes = BytesMut::new();
    packet
        .write(&mut bytes, usize::MAX)
        .expect("a device's packets are well formed");
    output.bytes.extend(bytes);
}

/// JSON that has `value` at `pointer`.
fn nested(pointer: &str, value: Value) -> Value {
    pointer
        .rsplit('/')
        .filter(|name| !name.is_empty())
        .fold(value, |inner, name| json!({ name: inner }))
}

impl Publisher {
    pub fn new(settings: Arc<Settings>, model: &Model) -> Result<Self> {
        let login = match (&settings.side, &model.password) {
            (Side::Listener { login: Some(_) }, None) => {
                bail!("it has a login; give its password with --password")
            }
            (
                Side::Listener {
                    login: Some((username, _)),
                },
                Some(password),
            ) => Some(Login::new(username, password)),
            (
                Side::Client {
                    login: Some((username, password)),
                    ..
                },
                _,
            ) => Some(Login::new(username, &password.0)),
            _ => None,
        };
        Ok(Self {
            payload: model.payload,
            connect: Connect {
                keep_alive: KEEP_ALIVE_S,
                login,
                ..Connect::new(format!("sim-{}", model.name))
            },
            topic: settings.topic.example(),
            heard: BytesMut::new(),
            is_accepted: false,
            settings,
        })
    }

    fn payload(
        &self,
        Pass {
            text, at, number, ..
        }: &Pass,
    ) -> String {
        let name = &self.connect.client_id;
        let message = match (&self.settings.mapping, self.payload) {
            (Some(mapping), _) => {
                let read = nested(
                    mapping
                        .code
                        .as_ref()
                        .or(mapping.epc.as_ref())
                        .map_or("", String::as_str),
                    json!(text),
                );
                mapping
                    .reads
                    .iter()
                    .fold(read, |read, pointer| nested(pointer, json!([read])))
            }
            (None, Payload::Text) => return text.clone(),
            (None, Payload::Zebra) => json!({
                "type": "SIMPLE",
                "timestamp": at.to_string().replace('Z', "+0000"),
                "data": { "hostName": name, "eventNum": number, "format": "epc", "idHex": text.to_lowercase(), "antenna": 1, "peakRssi": -45 },
            }),
            (None, Payload::Impinj) => json!({
                "eventType": "tagInventory",
                "timestamp": at,
                "hostname": name,
                "tagInventoryEvent": { "epcHex": text, "antennaPort": 1, "peakRssiCdbm": -4500, "lastSeenTime": at },
            }),
        };
        message.to_string()
    }
}

impl Firmware for Publisher {
    fn connect(&mut self, output: &mut Output) {
        self.heard.clear();
        self.is_accepted = false;
        write(Packet::Connect(self.connect.clone()), output);
    }

    fn hear(&mut self, bytes: &[u8], output: &mut Output) -> Result<()> {
        self.heard.extend_from_slice(bytes);
        loop {
            match Packet::read(&mut self.heard, usize::MAX) {
                Ok(Packet::ConnAck(ack)) => {
                    ensure!(
                        ack.code == ConnectReturnCode::Success,
                        "the login was refused ({:?})",
                        ack.code
                    );
                    self.is_accepted = true;
                }
                Ok(Packet::PubAck(_)) => output.answers.push("acknowledged".into()),
                Ok(_) => {}
                Err(mqttbytes::Error::InsufficientBytes(_)) => return Ok(()),
                Err(cause) => bail!("the other side does not speak MQTT: {cause}"),
            }
        }
    }

    fn room(&self, in_flight: usize) -> usize {
        if self.is_accepted {
            WINDOW.saturating_sub(in_flight)
        } else {
            0
        }
    }

    fn send(&mut self, passes: &[Pass], output: &mut Output) {
        for pass in passes {
            let publish = Publish::new(&self.topic, QoS::AtLeastOnce, self.payload(pass));
            let pkid = 1 + (pass.number % u64::from(u16::MAX)) as u16;
            write(
                Packet::Publish(Publish {
                    pkid,
                    dup: pass.resent,
                    ..publish
                }),
                output,
            );
        }
    }

    fn noise(&mut self, garbage: &[u8], output: &mut Output) -> bool {
        write(
            Packet::Publish(Publish::new(
                &self.topic,
                QoS::AtMostOnce,
                [b"{", garbage].concat(),
            )),
            output,
        );
        false
    }

    fn tick_every(&self) -> Option<Duration> {
        self.is_accepted.then_some(PING_EVERY)
    }

    fn tick(&mut self, output: &mut Output) {
        write(Packet::PingReq, output);
    }

    fn leave(&mut self, output: &mut Output) {
        write(Packet::Disconnect, output);
    }
}
