//! Plays a recording of `hubline gateway tap`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hubline_drivers::tap::{Kind, Tapped};
use hubline_drivers::transport::{Connection, Endpoint};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::Model;
use crate::wire::Wire;

/// Longer than any pause that a codec takes notice of.
const LONGEST_PAUSE: Duration = Duration::from_secs(11);
const LAST_REPLY_WITHIN: Duration = Duration::from_secs(1);

/// Each line with its time from the start.
pub struct Recording(Vec<(Duration, Tapped)>);

impl Recording {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let (mut lines, mut last) = (Vec::new(), None);
            for line in
                serde_json::Deserializer::from_reader(BufReader::new(File::open(path)?)).into_iter()
            {
                let line: Tapped =
                    line.context("this is not a recording of `hubline gateway tap`")?;
                ensure!(
                    line.kind != Kind::Missed,
                    "it has a gap, where {}; record again",
                    line.meaning
                );
                let due = last.map_or(Duration::ZERO, |(due, at)| {
                    due + line.at.since(at).min(LONGEST_PAUSE)
                });
                last = Some((due, line.at));
                lines.push((due, line));
            }
            ensure!(
                lines.iter().any(|(_, line)| line.kind == Kind::In),
                "the device sent nothing in it"
            );
            Ok(Self(lines))
        };
        read().with_context(|| path.display().to_string())
    }

    /// For a protocol that cannot be joined in the middle: its reads, for a simulated device to make again.
    pub fn codes(self) -> impl Iterator<Item = (Duration, String)> {
        let scans = self
            .0
            .into_iter()
            .filter(|(_, line)| line.kind == Kind::Scan);
        let code = |bytes: &[u8]| {
            if bytes.is_empty() {
                "NoRead".into()
            } else {
                String::from_utf8_lossy(bytes).into_owned()
            }
        };
        scans.map(move |(due, line)| (due, code(&line.bytes)))
    }

    /// Sends the device's very bytes, with their pauses. `replied` hears the gateway's.
    pub async fn play_bytes(self, model: &Model, mut replied: impl FnMut(&[u8])) -> Result<()> {
        let (mut wire, mut open, mut start) = (
            Wire::of(model).await?,
            HashMap::<u64, Connection>::new(),
            Instant::now(),
        );
        for (due, line) in self.0 {
            for connection in open.values_mut() {
                timeout_at(start + due, listen(connection, &mut replied))
                    .await
                    .ok();
            }
            sleep_until(start + due).await;
            match line.kind {
                Kind::In => {
                    let is_first = !open.contains_key(&line.connection);
                    let is_one_at_a_time = !matches!(model.endpoint, Endpoint::Listen { .. });
                    open.retain(|&id, _| id == line.connection || !is_one_at_a_time);
                    let connection = match open.entry(line.connection) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => {
                            new.insert(wire.plug_in().await.context("is the gateway running?")?)
                        }
                    };
                    connection.writer.write_all(&line.bytes).await?;
                    connection.writer.flush().await?;
                    if is_first {
                        wire.wait_for_gateway().await?;
                        start = Instant::now() - due;
                    }
                }
                Kind::Closed => {
                    if let Some(connection) = open.remove(&line.connection) {
                        hang_up(connection, &mut replied).await;
                    }
                }
                _ => {}
            }
        }
        for connection in open.into_values() {
            hang_up(connection, &mut replied).await;
        }
        Ok(())
    }
}

async fn listen(connection: &mut Connection, replied: &mut impl FnMut(&[u8])) {
    let mut buffer = [0; 4096];
    while let Ok(len @ 1..) = connection.reader.read(&mut buffer).await {
        replied(&buffer[..len]);
    }
}

async fn hang_up(mut connection: Connection, replied: &mut impl FnMut(&[u8])) {
    connection.writer.shutdown().await.ok();
    timeout(LAST_REPLY_WITHIN, listen(&mut connection, replied))
        .await
        .ok();
}
