//! T9 to T11: from the hubs to the tracking API, on Kafka and PostgreSQL; and the API's other requests.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hubline_parcel::EventType::{self, Arrive, Depart, Dispatch};

use crate::bare_postgres;
use crate::client::{beside, keep_pace, p99_ms};
use crate::cloud::Cloud;
use crate::cloud_client::{Caller, Sender, hammer};
use crate::peers::{Services, psql};
use crate::process::{Pace, Usage, run_measured, wait_until};
use crate::scores::{Goal, Scores};
use crate::traffic::{Traffic, number};

pub const CONNECTIONS: usize = 16;
pub const READ_FOR: Duration = Duration::from_secs(10);
const HUBS: usize = 12;
const MAX_SCANS: usize = 1_000_000;
const EVENTS_A_BATCH: usize = 250;
const PEAK_EVENTS: f64 = 14_500.0;
const PEAK_READS: f64 = 6000.0;
const PEAK_FOR: Duration = Duration::from_secs(30);
/// At 1,000 a second, a gateway's batch has so many, and its first has waited this many milliseconds.
const EVENTS_A_SMALL_BATCH: usize = 50;
const SMALL_BATCHES: usize = 300;

/// Makes a path and a body.
type Request<'a> = &'a (dyn Fn() -> (String, String) + Sync);

struct Network<'a> {
    cloud: &'a Cloud,
    key: String,
    numbers: Vec<String>,
}

impl Network<'_> {
    fn projected(&self) -> Result<usize> {
        Ok(self.cloud.metric("hubline_projected_events_total")?[0] as usize)
    }

    fn shuffled(&self) -> Vec<String> {
        let mut numbers = self.numbers.clone();
        fastrand::shuffle(&mut numbers);
        numbers
    }

    /// Returns the seconds until all can be tracked.
    fn scan(
        &self,
        hubs: &mut [Sender],
        event_type: EventType,
        numbers: &[String],
        rate: Option<f64>,
    ) -> Result<f64> {
        let (before, mut callers) = (
            self.projected()?,
            hubs.iter()
                .map(Sender::connect)
                .collect::<Result<Vec<_>>>()?,
        );
        let started = Instant::now();
        for (index, batch) in numbers.chunks(EVENTS_A_BATCH).enumerate() {
            keep_pace(started, index * EVENTS_A_BATCH, rate);
            hubs[index % HUBS].send(&mut callers[index % HUBS], event_type, batch)?;
        }
        wait_until("all can be tracked", Duration::from_millis(50), || {
            Ok(self.projected()? >= before + numbers.len())
        })?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// From the oldest scan of each batch until the API shows it.
    fn delay_p99_ms(&self, hub: &mut Sender, numbers: &[String]) -> Result<f64> {
        let (sent, arrived) = std::sync::mpsc::channel::<(&String, Instant)>();
        let (mut caller, mut asker) =
            (hub.connect()?, Caller::connect(self.cloud.port, &self.key)?);
        let watch = move || {
            let delay = |(number, scanned_at): (&String, Instant)| {
                let is_shown = || {
                    Ok(
                        String::from_utf8(asker.ask(&format!("/v2/shipments/{number}"), b"")?)?
                            .contains("\"dispatch\""),
                    )
                };
                wait_until("it can be tracked", Duration::from_millis(5), is_shown)
                    .map(|()| scanned_at.elapsed())
            };
            arrived.into_iter().map(delay).collect::<Result<Vec<_>>>()
        };
        let send = move || {
            let started = Instant::now();
            for (index, batch) in numbers.chunks(EVENTS_A_SMALL_BATCH).enumerate() {
                let scanned_at =
                    started + Duration::from_millis((index * EVENTS_A_SMALL_BATCH) as u64);
                keep_pace(started, (index + 1) * EVENTS_A_SMALL_BATCH, Some(1000.0));
                hub.send(&mut caller, Dispatch, batch)?;
                sent.send((&batch[0], scanned_at)).ok();
            }
            Ok(())
        };
        Ok(p99_ms(beside(watch, send)?.1))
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
        hammer(
            (self.cloud.port, &self.key),
            CONNECTIONS,
            time,
            rate,
            request,
        )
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
                list(format!(
                    "reference=order-{}",
                    fastrand::usize(..self.numbers.len())
                ))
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
                (self.cloud.port, &self.key),
                connections,
                Duration::from_secs(3),
                None,
                request,
            )?;
            println!("  {name}: {rate:.0}/s on {connections}, p99 {slow_ms:.1} ms");
        }
        Ok(())
    }

    fn time_events_and_reads(&self, scores: &mut Scores) -> Result<()> {
        let cloud = self.cloud;
        let enrol =
            |index| Sender::enrol(cloud.port, &cloud.order(&format!("hub add HUB-{index}"))?);
        let mut hubs = (0..HUBS).map(enrol).collect::<Result<Vec<_>>>()?;
        let (numbers, count) = (self.shuffled(), self.numbers.len().min(MAX_SCANS));
        let own = Pace::of(Usage::of_the_machine, || {
            Ok((
                count,
                self.scan(&mut hubs, Arrive, &numbers[..count], None)?,
            ))
        })?;
        cloud.settle()?;
        scores.race(
            "T9 hubs to the tracking API",
            "PostgreSQL",
            0.5,
            vec![(own, bare_postgres::write_pace(cloud, count)?)],
        );

        let (seconds, mut slow_ms) = (READ_FOR.as_secs_f64(), 0.0);
        let own = Pace::of(Usage::of_the_machine, || {
            let rate;
            (rate, slow_ms) = self.track(READ_FOR, None)?;
            Ok(((rate * seconds) as usize, seconds))
        })?;
        scores.race(
            "T11 tracking reads",
            "pgbench",
            0.5,
            vec![(own, bare_postgres::read_pace(cloud, self.numbers.len())?)],
        );
        println!("  their p99: {slow_ms:.1} ms");

        let trickled = SMALL_BATCHES * EVENTS_A_SMALL_BATCH;
        let delay = self.delay_p99_ms(&mut hubs[0], &numbers[..trickled])? / 1000.0;
        scores.add(
            "T10 seconds from a scan to the API, p99",
            delay,
            Goal::AtMost(1.0),
            "",
        );

        let (numbers, at_peak) = (
            self.shuffled(),
            count.min((PEAK_EVENTS * PEAK_FOR.as_secs_f64()) as usize),
        );
        let lasts = Duration::from_secs_f64(at_peak as f64 / PEAK_EVENTS);
        let (seconds, (reads, slow_ms)) = beside(
            || self.track(lasts, Some(PEAK_READS)),
            || self.scan(&mut hubs, Depart, &numbers[..at_peak], Some(PEAK_EVENTS)),
        )?;
        let late = seconds - lasts.as_secs_f64();
        println!(
            "  both at the peak: the last event {late:.1} s after it was sent; {reads:.0} reads/s, p99 {slow_ms:.1} ms"
        );
        let stored = psql(
            &cloud.database,
            &["SELECT count(DISTINCT (stream, seq)) FROM event WHERE hub IS NOT NULL"],
        )?;
        ensure!(
            stored.trim() == (count + trickled + at_peak).to_string(),
            "the store has {stored} scans"
        );
        cloud.settle()
    }
}

pub fn time(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    let services = Services::start()?;
    let (cloud, numbers) = (
        Cloud::on(traffic, &services)?,
        Vec::from_iter((0..traffic.parcels).map(number)),
    );
    let row = |(index, number): (usize, &String)| {
        let [shop, first, last, street, house] =
            [100, 500, 5000, 2000, 200].map(|count| fastrand::u32(..count));
        format!(
            "{number},HUB-0,HUB-1,standard,shop-{shop},order-{index},First{first} Name{last},{house} Street{street} Road\n"
        )
    };
    let header = "tracking_number,origin_hub,destination_hub,service_type,owner,reference,recipient_name,recipient_address\n";

    std::fs::write(
        cloud.folder.path().join("cloud.csv"),
        header.to_owned() + &numbers.iter().enumerate().map(row).collect::<String>(),
    )?;
    let report = |words| {
        run_measured(&cloud.command(words))
            .map(|(seconds, mib)| println!("  {words}: {seconds:.1} s in {mib:.0} MiB"))
    };
    report("import shipments cloud.csv")?;
    let network = Network {
        key: cloud.order("key add bench --all")?.trim().into(),
        cloud: &cloud,
        numbers,
    };
    let node = cloud.start("run")?;
    cloud.settle()?;
    network.time_events_and_reads(scores)?;
    network.time_requests()?;
    println!("  the node's memory: {:.0} MiB", node.memory_mib()?);
    let size = "SELECT round(sum(pg_total_relation_size(oid)) / (SELECT count(*) FROM TABLE_NAME)) FROM pg_class WHERE relkind = 'r' AND relname ~ 'PATTERN'";
    for (table, pattern) in [("event", "^event"), ("parcel", "^(parcel|term|personal)$")] {
        let size = psql(
            &cloud.database,
            &[&size
                .replace("TABLE_NAME", table)
                .replace("PATTERN", pattern)],
        )?;
        println!("  in the store, each {table}: {} bytes", size.trim());
    }
    ["status", "hub list"].into_iter().try_for_each(report)
}
