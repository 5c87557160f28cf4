//! The one client that drives every server.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;

pub const CONNECTIONS: usize = 8;
pub const IN_FLIGHT: usize = 64;
pub const TOPIC: &str = "scans";
/// A clean session of MQTT 3.1.1, with no client id.
const CONNECT: &[u8] = b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0";
const ACK_BYTES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Text,
    Redis,
    Mqtt,
}

impl Protocol {
    fn request(self, index: usize, text: &str) -> Vec<u8> {
        match self {
            Self::Text => format!("{text}\r\n").into(),
            Self::Redis => format!(
                "*5\r\n$4\r\nXADD\r\n$5\r\nscans\r\n$1\r\n*\r\n$4\r\ncode\r\n${}\r\n{text}\r\n",
                text.len()
            )
            .into(),
            Self::Mqtt => {
                let (publish_qos_1, id) = (0x32, 1 + (index % 60_000) as u16);
                let head = [
                    publish_qos_1,
                    (4 + TOPIC.len() + text.len()) as u8,
                    0,
                    TOPIC.len() as u8,
                ];
                [&head, TOPIC.as_bytes(), &id.to_be_bytes(), text.as_bytes()].concat()
            }
        }
    }

    /// How many lines or bytes these are, and how many of those make a reply.
    fn measure(self, bytes: &[u8]) -> (usize, usize) {
        let lines = || bytes.iter().filter(|&&byte| byte == b'\n').count();
        match self {
            Self::Text => (lines(), 1),
            Self::Redis => (lines(), 2),
            Self::Mqtt => (bytes.len(), ACK_BYTES),
        }
    }
}

/// The requests of one connection, laid end to end.
#[derive(Default)]
struct Requests {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// Sends a new request for each reply.
async fn converse(port: u16, requests: Arc<Requests>, protocol: Protocol) -> Result<()> {
    let mut socket = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
    socket.set_nodelay(true)?;
    if protocol == Protocol::Mqtt {
        socket.write_all(CONNECT).await?;
        ensure!(
            socket.read_u32().await? == 0x2002_0000,
            "the server refused us"
        );
    }
    let (mut buffer, mut heard, mut replies, mut sent_bytes) = (vec![0; 1 << 16], 0, 0, 0);
    while replies < requests.ends.len() {
        let allowed = (replies + IN_FLIGHT).min(requests.ends.len());
        socket
            .write_all(&requests.bytes[sent_bytes..requests.ends[allowed - 1]])
            .await?;
        sent_bytes = requests.ends[allowed - 1];
        let len = socket.read(&mut buffer).await?;
        ensure!(len > 0, "the server hung up");
        let (units, units_a_reply) = protocol.measure(&buffer[..len]);
        heard += units;
        replies = heard / units_a_reply;
    }
    Ok(())
}

pub fn count(passes: &[Vec<String>]) -> usize {
    passes.iter().map(Vec::len).sum()
}

/// Returns replies a second over all passes.
pub fn drive(passes: &[Vec<String>], ports: &[u16], protocol: Protocol) -> Result<f64> {
    let deal = |texts: &[String]| {
        let mut requests = Requests::default();
        for (index, text) in texts.iter().enumerate() {
            requests.bytes.extend(protocol.request(index, text));
            requests.ends.push(requests.bytes.len());
        }
        Arc::new(requests)
    };
    let dealt: Vec<Vec<_>> = passes
        .iter()
        .map(|texts| {
            texts
                .chunks(texts.len().div_ceil(CONNECTIONS))
                .map(deal)
                .collect()
        })
        .collect();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let started = Instant::now();
    for (pass, &port) in dealt.iter().zip(ports.iter().cycle()) {
        let connections = pass
            .iter()
            .map(|requests| converse(port, requests.clone(), protocol));
        let outcomes =
            runtime.block_on(async { connections.collect::<JoinSet<_>>().join_all().await });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(count(passes) as f64 / started.elapsed().as_secs_f64())
}
