//! Plays hubs and API clients, as cheaply as it can: they share the cores with what they measure.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hubline_parcel::{EventType, Fact, StreamId, Verdict};
use hubline_service::{now, secret};
use hubline_sync::messages::{ENROL_PATH, Enrol, UP_PATH, Up};
use hubline_sync::{Batch, JoinToken, RecordWriter, Stamp, Wire};

use crate::client::{keep_pace, p99_ms};

/// One connection that is kept open.
pub struct Caller {
    socket: BufReader<TcpStream>,
    secret: String,
}

impl Caller {
    pub fn connect(port: u16, secret: &str) -> Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_nodelay(true)?;
        Ok(Self {
            socket: BufReader::new(socket),
            secret: secret.into(),
        })
    }

    /// Gets if there is no body. An error unless it succeeds.
    pub fn ask(&mut self, path: &str, body: &[u8]) -> Result<Vec<u8>> {
        let (method, secret, length) = (
            if body.is_empty() { "GET" } else { "POST" },
            &self.secret,
            body.len(),
        );
        let head = format!(
            "{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {secret}\r\nContent-Length: {length}\r\n\r\n"
        );
        self.socket
            .get_mut()
            .write_all(&[head.as_bytes(), body].concat())?;
        let mut head = String::new();
        while self.socket.read_line(&mut head)? > 2 {}
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .with_context(|| format!("{path}: {head}"))?;
        let mut answer = vec![0; length.parse()?];
        self.socket.read_exact(&mut answer)?;
        ensure!(
            head.starts_with("HTTP/1.1 20"),
            "{path}: {}",
            String::from_utf8_lossy(&answer)
        );
        Ok(answer)
    }

    /// The values of the series whose names start so.
    pub fn metric(&mut self, name: &str) -> Result<Vec<f64>> {
        let page = String::from_utf8(self.ask("/metrics", b"")?)?;
        let series = page.lines().filter(|line| line.starts_with(name));
        Ok(series
            .filter_map(|line| line.rsplit(' ').next()?.parse().ok())
            .collect())
    }
}

/// Sends batches as a gateway does.
pub struct Sender {
    port: u16,
    credential: String,
    token: JoinToken,
    stream: StreamId,
    sent: u64,
}

impl Sender {
    pub fn enrol(port: u16, token: &str) -> Result<Self> {
        let (token, credential): (JoinToken, _) = (token.trim().parse()?, secret::generate());
        Caller::connect(port, "")?.ask(
            ENROL_PATH,
            &Enrol {
                secret: token.secret.clone(),
                credential: credential.clone(),
            }
            .seal(),
        )?;
        Ok(Self {
            port,
            credential,
            token,
            stream: StreamId(secret::random()),
            sent: 0,
        })
    }

    pub fn connect(&self) -> Result<Caller> {
        Caller::connect(self.port, &self.credential)
    }

    pub fn send(
        &mut self,
        caller: &mut Caller,
        event_type: EventType,
        numbers: &[String],
    ) -> Result<()> {
        let (mut writer, mut records, start) = (RecordWriter::default(), Vec::new(), now());
        let mut fact = Fact {
            device_id: "line-1".parse().ok(),
            verdict: Some(Verdict::Ok),
            chute: "B17".parse().ok(),
            ..Fact::new(event_type, start)
        };
        for number in numbers {
            fact.tracking_number = Some(number.parse()?);
            writer.append(&fact, Duration::ZERO, &mut records);
        }
        let stamp = Stamp {
            start,
            ..Stamp::ABSOLUTE
        };
        let batch = Batch {
            hub: Some(self.token.hub.clone()),
            stream: self.stream,
            first_seq: self.sent + 1,
            pruned_through: 0,
            stamp,
            records,
        };
        self.sent += numbers.len() as u64;
        caller
            .ask(
                UP_PATH,
                &Up {
                    batch: batch.seal(),
                    ..Up::default()
                }
                .seal(),
            )
            .map(drop)
    }
}

/// Asks for `time` on several connections. Returns the rate, and the 99th percentile in milliseconds.
pub fn hammer(
    (port, key): (u16, &str),
    connections: usize,
    time: Duration,
    rate: Option<f64>,
    request: impl Fn() -> (String, String) + Sync,
) -> Result<(f64, f64)> {
    let started = Instant::now();
    let ask = || {
        let (mut caller, mut waits) = (Caller::connect(port, key)?, Vec::new());
        while started.elapsed() < time {
            keep_pace(started, waits.len() * connections, rate);
            let ((path, body), asked) = (request(), Instant::now());
            caller.ask(&path, body.as_bytes())?;
            waits.push(asked.elapsed());
        }
        anyhow::Ok(waits)
    };
    let waits = std::thread::scope(|scope| {
        let callers = Vec::from_iter((0..connections).map(|_| scope.spawn(ask)));
        callers
            .into_iter()
            .map(|caller| caller.join().ok().context("a caller panicked")?)
            .collect::<Result<Vec<_>>>()
    });
    let waits = waits?.concat();
    Ok((
        waits.len() as f64 / started.elapsed().as_secs_f64(),
        p99_ms(waits),
    ))
}
