//! The one client that drives every server.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;

const CONNECTIONS: usize = 8;
const IN_FLIGHT: usize = 64;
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

/// Each pass goes to the next port. Returns the number of replies, and the seconds that they took.
pub fn drive(passes: &[Vec<String>], ports: &[u16], protocol: Protocol) -> Result<(usize, f64)> {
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
    Ok((
        passes.iter().map(Vec::len).sum(),
        started.elapsed().as_secs_f64(),
    ))
}

/// Sends a text each millisecond, whether or not the last is answered. Returns the 99th percentile of the waits for a
/// reply, in milliseconds.
pub fn trickle(texts: &[String], port: u16, protocol: Protocol) -> Result<f64> {
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_nodelay(true)?;
    let started = Instant::now();
    let send = |(index, text): (usize, &String)| {
        keep_pace(started, index, Some(1000.0));
        let sent_at = Instant::now();
        (&socket)
            .write_all(&protocol.request(index, text))
            .map(|()| sent_at)
    };
    let listen = || {
        let (mut answered, mut heard, mut buffer) = (Vec::new(), 0, [0; 4096]);
        while answered.len() < texts.len() {
            let len = (&socket).read(&mut buffer)?;
            ensure!(len > 0, "the server hung up");
            let (units, units_a_reply) = protocol.measure(&buffer[..len]);
            heard += units;
            answered.resize(heard / units_a_reply, Instant::now());
        }
        Ok(answered)
    };
    let (sent, answered) = beside(listen, || {
        Ok(texts
            .iter()
            .enumerate()
            .map(send)
            .collect::<Result<Vec<_>, _>>()?)
    })?;
    Ok(p99_ms(
        sent.iter()
            .zip(answered)
            .map(|(sent, answered)| answered - *sent)
            .collect(),
    ))
}

/// Does `other` on a thread of its own meanwhile.
pub fn beside<A, B: Send>(
    other: impl FnOnce() -> Result<B> + Send,
    own: impl FnOnce() -> Result<A>,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let other = scope.spawn(other);
        Ok((own()?, other.join().ok().context("a thread panicked")??))
    })
}

/// Waits until it is time for item `index` at `rate` a second, if there is a rate.
pub fn keep_pace(started: Instant, index: usize, rate: Option<f64>) {
    if let Some(rate) = rate {
        std::thread::sleep(
            Duration::from_secs_f64(index as f64 / rate).saturating_sub(started.elapsed()),
        );
    }
}

pub fn p99_ms(mut waits: Vec<Duration>) -> f64 {
    waits.sort_unstable();
    waits[waits.len() * 99 / 100].as_secs_f64() * 1000.0
}
