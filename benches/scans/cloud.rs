//! The cloud on real Kafka and PostgreSQL, beside what PostgreSQL does bare.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hubline_parcel::EventType::{self, Arrive, Depart};
use hubline_sim::Label;

use crate::cloud_client::{Caller, Hub, hammer, keep_pace};
use crate::{PARCELS, Server, free_ports, output};

const HUBS: usize = 12;
const EVENTS_A_BATCH: usize = 250;
const CONNECTIONS: usize = 16;
const READ_FOR: Duration = Duration::from_secs(10);
const PEAK_EVENTS: f64 = 14_500.0;
const PEAK_READS: f64 = 6000.0;
const PEAK_FOR: Duration = Duration::from_secs(30);

/// Makes a path and a body.
type Request<'a> = &'a (dyn Fn() -> (String, String) + Sync);

struct Cloud<'a> {
    folder: &'a Path,
    port: u16,
    key: String,
    url: String,
    numbers: Vec<String>,
}

fn psql(url: &str, statements: &[&str]) -> Result<String> {
    let mut command = Command::new("psql");
    output(
        command
            .args(["-XqAt", "-v", "ON_ERROR_STOP=1", url])
            .args(statements.iter().flat_map(|statement| ["-c", statement])),
    )
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    work().map(|_| started.elapsed().as_secs_f64())
}

impl Cloud<'_> {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hubline"));
        command
            .current_dir(self.folder)
            .arg("cloud")
            .args(arguments);
        command
    }

    fn metric(&self, name: &str) -> Result<Vec<f64>> {
        let page = String::from_utf8(Caller::connect(self.port, "")?.ask("/metrics", b"")?)?;
        Ok(page
            .lines()
            .filter(|line| line.starts_with(name))
            .filter_map(|line| line.rsplit(' ').next()?.parse().ok())
            .collect())
    }

    fn projected(&self) -> Result<usize> {
        Ok(self.metric("hubline_projected_events_total")?[0] as usize)
    }

    fn settle(&self) -> Result<()> {
        std::thread::sleep(Duration::from_secs(2));
        while self.metric("hubline_consumer_lag")? != [0.0; 5] {
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }

    /// Scans so many parcels, in a new random order. Returns the seconds until all can be tracked.
    fn scan(
        &self,
        hubs: &mut [Hub],
        event_type: EventType,
        count: usize,
        rate: Option<f64>,
    ) -> Result<f64> {
        let (mut numbers, before) = (self.numbers.clone(), self.projected()?);
        fastrand::shuffle(&mut numbers);
        let (mut callers, started) = (
            hubs.iter().map(Hub::connect).collect::<Result<Vec<_>>>()?,
            Instant::now(),
        );
        for (index, batch) in numbers[..count].chunks(EVENTS_A_BATCH).enumerate() {
            keep_pace(started, index * EVENTS_A_BATCH, rate);
            hubs[index % HUBS].send(&mut callers[index % HUBS], event_type, batch)?;
        }
        while self.projected()? < before + count {
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(started.elapsed().as_secs_f64())
    }

    fn track(&self, time: Duration, rate: Option<f64>) -> Result<(f64, f64)> {
        let request = || {
            (
                format!(
                    "/v2/shipments/{}",
                    self.numbers[fastrand::usize(..self.numbers.len())]
                ),
                String::new(),
            )
        };
        hammer((self.port, &self.key), CONNECTIONS, time, rate, request)
    }

    /// The same events copied into a table with the same keys, and a status upserted for each, 5,000 to a commit.
    fn bare_write_rate(&self) -> Result<f64> {
        psql(
            &self.url,
            &[
                "CREATE TABLE bare_event (LIKE event INCLUDING INDEXES)",
                "CREATE TABLE bare_status (tracking_number TEXT COLLATE \"C\" PRIMARY KEY, hub TEXT, at BIGINT)",
                "INSERT INTO bare_status SELECT tracking_number FROM parcel",
            ],
        )?;
        let dump = psql(
            &self.url,
            &[&format!(
                "COPY (SELECT * FROM event WHERE hub IS NOT NULL ORDER BY occurred_us, seq LIMIT {PARCELS}) TO STDOUT"
            )],
        )?;
        let turn = |rows: &[&str]| {
            format!(
                "BEGIN;\nCOPY incoming FROM STDIN;\n{}\n\\.\nINSERT INTO bare_event TABLE incoming;\n\
                 INSERT INTO bare_status SELECT tracking_number, hub, occurred_us FROM incoming\n\
                 ON CONFLICT (tracking_number) DO UPDATE SET hub = excluded.hub, at = excluded.at;\nCOMMIT;\n",
                rows.join("\n")
            )
        };
        let turns: String = Vec::from_iter(dump.lines())
            .chunks(5000)
            .map(turn)
            .collect();
        let script = self.folder.join("bare.sql");
        std::fs::write(
            &script,
            format!("CREATE TEMPORARY TABLE incoming (LIKE event) ON COMMIT DELETE ROWS;\n{turns}"),
        )?;
        Ok(PARCELS as f64
            / timed(|| {
                output(
                    Command::new("psql")
                        .args(["-Xq", "-v", "ON_ERROR_STOP=1", &self.url, "-f"])
                        .arg(&script),
                )
            })?)
    }

    /// pgbench cannot pick from a list, so it finds each number by one more look-up in an index.
    fn bare_read_rate(&self) -> Result<f64> {
        psql(
            &self.url,
            &[
                "CREATE TABLE pick AS SELECT row_number() OVER () AS id, tracking_number FROM parcel",
                "ALTER TABLE pick ADD PRIMARY KEY (id)",
            ],
        )?;
        let script = self.folder.join("read.sql");
        let select = "SELECT * FROM event WHERE tracking_number = (SELECT tracking_number FROM pick WHERE id = :id)";
        std::fs::write(
            &script,
            format!("\\set id random(1, {PARCELS})\n{select};\n"),
        )?;
        let (clients, time) = (CONNECTIONS.to_string(), READ_FOR.as_secs().to_string());
        let report = output(
            Command::new("pgbench")
                .args([
                    "-n", "-M", "prepared", "-j", "2", "-c", &clients, "-T", &time, "-f",
                ])
                .arg(script)
                .arg(&self.url),
        )?;
        Ok(report
            .split("tps = ")
            .nth(1)
            .and_then(|rest| rest.split(' ').next())
            .context("pgbench gave no rate")?
            .parse()?)
    }

    fn time_requests(&self) -> Result<()> {
        let any = || self.numbers[fastrand::usize(..self.numbers.len())].clone();
        let list = |query: String| (format!("/v2/shipments?{query}"), String::new());
        let update = |_| serde_json::json!({ "tracking_number": any(), "action": "picked_up", "occurred_at": hubline_service::now() });
        let requests: [(&str, usize, Request<'_>); 9] = [
            ("a batch of 100", 1, &|| {
                ("/v2/shipments/track/batch".into(), serde_json::json!({ "tracking_numbers": Vec::from_iter((0..100).map(|_| any())) }).to_string())
            }),
            ("a list of 50", 1, &|| list(String::new())),
            ("by hub and status", 1, &|| {
                list(format!(
                    "hub=HUB-{}&status=in_transit",
                    fastrand::usize(..HUBS)
                ))
            }),
            ("by shipper and a rare status", 1, &|| {
                list(format!(
                    "owner=shop-{}&status=delivered",
                    fastrand::u32(..100)
                ))
            }),
            ("by reference", 1, &|| {
                list(format!("reference=order-{}", fastrand::u64(..PARCELS)))
            }),
            ("by name and street", 1, &|| {
                list(format!(
                    "recipient=name{}&address=street{}",
                    fastrand::u32(..5000),
                    fastrand::u32(..2000)
                ))
            }),
            ("by a common word, in a rare status", 1, &|| {
                list("address=road&status=delivered".into())
            }),
            ("create", CONNECTIONS, &|| {
                (
                    "/v2/shipments".into(),
                    r#"{"recipient":{"name":"Test Recipient","address":"1 Example Road"}}"#.into(),
                )
            }),
            ("a feed of 1,000", 1, &|| {
                (
                    "/v2/feed".into(),
                    serde_json::json!({ "updates": Vec::from_iter((0..1000).map(update)) })
                        .to_string(),
                )
            }),
        ];
        for (name, connections, request) in requests {
            let (rate, slow_ms) = hammer(
                (self.port, &self.key),
                connections,
                Duration::from_secs(3),
                None,
                request,
            )?;
            println!("cloud, {name}: {rate:.0}/s on {connections}, p99 {slow_ms:.1} ms");
        }
        Ok(())
    }

    fn time_all(&mut self) -> Result<()> {
        let row = |(index, number): (usize, &String)| {
            let [shop, first, last, street, house] =
                [100, 500, 5000, 2000, 200].map(|count| fastrand::u32(..count));
            format!(
                "{number},HUB-0,HUB-1,standard,shop-{shop},order-{index},First{first} Name{last},{house} Street{street} Road\n"
            )
        };
        let header = "tracking_number,origin_hub,destination_hub,service_type,owner,reference,recipient_name,recipient_address\n";
        std::fs::write(
            self.folder.join("cloud.csv"),
            header.to_owned() + &self.numbers.iter().enumerate().map(row).collect::<String>(),
        )?;
        println!(
            "cloud, import: {:.0} s",
            timed(|| output(&mut self.command(&["import", "shipments", "cloud.csv"])))?
        );
        self.key = output(&mut self.command(&["key", "add", "bench", "--all"]))?
            .trim()
            .into();
        let _server = Server::start(&mut self.command(&["run"]), self.port)?;
        let enrol = |index| {
            Hub::enrol(
                self.port,
                &output(&mut self.command(&["hub", "add", &format!("HUB-{index}")]))?,
            )
        };
        let mut hubs = (0..HUBS).map(enrol).collect::<Result<Vec<_>>>()?;
        self.settle()?;

        let own = PARCELS as f64 / self.scan(&mut hubs, Arrive, PARCELS as usize, None)?;
        self.settle()?;
        let bare = self.bare_write_rate()?;
        println!(
            "cloud, events: Hubline {own:.0}/s, bare PostgreSQL {bare:.0}/s, ratio {:.2}",
            own / bare
        );
        let ((own, slow_ms), bare) = (self.track(READ_FOR, None)?, self.bare_read_rate()?);
        println!(
            "cloud, reads: Hubline {own:.0}/s (p99 {slow_ms:.1} ms), pgbench {bare:.0}/s, ratio {:.2}",
            own / bare
        );

        let count = (PEAK_EVENTS * PEAK_FOR.as_secs_f64()) as usize;
        let (seconds, reads) = std::thread::scope(|scope| {
            let reading = scope.spawn(|| self.track(PEAK_FOR, Some(PEAK_READS)));
            (
                self.scan(&mut hubs, Depart, count, Some(PEAK_EVENTS)),
                reading.join().ok().context("the reader panicked"),
            )
        });
        let (seconds, (reads, slow_ms)) = (seconds?, reads??);
        let late = seconds - PEAK_FOR.as_secs_f64();
        println!(
            "cloud, both at the peak: the last event {late:.1} s after it was sent; {reads:.0} reads/s, p99 {slow_ms:.1} ms"
        );
        let stored: usize = psql(
            &self.url,
            &["SELECT count(DISTINCT (stream, seq)) FROM event WHERE hub IS NOT NULL"],
        )?
        .trim()
        .parse()?;
        ensure!(
            stored == PARCELS as usize + count,
            "the store has {stored} scans"
        );
        self.settle()?;
        self.time_requests()?;
        println!(
            "cloud, rebuild: {:.0} s",
            timed(|| output(&mut self.command(&["rebuild"])))?
        );
        Ok(())
    }
}

pub fn time(folder: &Path) -> Result<()> {
    let service = |name| {
        std::env::var(name)
            .with_context(|| format!("{name} is not set; run `export $(tests/services start)`"))
    };
    let (kafka, server, name, [port]) = (
        service("KAFKA")?,
        service("DATABASE")?,
        format!("bench_{}", fastrand::u32(..)),
        free_ports()?,
    );
    let url = format!(
        "{}/{name}",
        server
            .rsplit_once('/')
            .context("DATABASE names no database")?
            .0
    );
    let config = format!(
        "listen = \"127.0.0.1:{port}\"\nkafka = {kafka:?}\ntopic_prefix = \"{name}.\"\ndatabase = {url:?}\n"
    );
    std::fs::write(folder.join("cloud.toml"), config)?;
    psql(&server, &[&format!("CREATE DATABASE {name}")])?;
    let numbers = (0..PARCELS)
        .map(|index| Label::new(1, index).tracking_number)
        .collect();
    let outcome = Cloud {
        folder,
        port,
        key: String::new(),
        url,
        numbers,
    }
    .time_all();
    psql(&server, &[&format!("DROP DATABASE {name} WITH (FORCE)")]).and(outcome)
}
