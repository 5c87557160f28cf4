//! Real clouds and gateways in temporary folders, on loopback.

mod backend;
mod balancer;
mod belt;
mod cloud;
mod faults;
mod hub;
mod link;
mod power;
mod program;
mod serial;
mod sim;

use std::fmt::Debug;
use std::net::TcpListener;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub(crate) use backend::on_both_backends;
pub use backend::{
    Backend, Database, Services, TOPICS, Topics, output_of, psql, service, services_script,
};
pub use balancer::Balancer;
pub use belt::Belt;
pub use cloud::{Cloud, answer, as_recorded};
pub use faults::Faults;
pub use hub::{Hub, device, scanner};
use hubline_sim::Label;
pub use link::Link;
pub use power::Tape;
pub use program::{Process, Program};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
pub use serial::SerialScanner;
pub use sim::Sim;

pub const UPS: &str = "1Z999AA10123456784";

pub const YEAR_S: i64 = 365 * 86_400;

pub const PATIENCE: Duration = Duration::from_secs(120);

/// Held by whoever wants the ports that are the defaults.
pub static USUAL_PORTS: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// Many times what a reply takes. A slow machine can only make a test that waits for it pass wrongly, never fail.
pub const A_WHILE: Duration = Duration::from_millis(700);

/// Below the range that the system hands out, so that a port stays free while its daemon is down.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> =
        LazyLock::new(|| AtomicU16::new(20_000 + fastrand::u16(..10_000)));
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports
        .into_iter()
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

/// Polls until `observe` gives `expected`.
#[track_caller]
pub fn eventually<T: PartialEq<E> + Debug, E: Debug>(expected: E, mut observe: impl FnMut() -> T) {
    let started = Instant::now();
    loop {
        let seen = observe();
        if seen == expected {
            return;
        }
        assert!(
            started.elapsed() < PATIENCE,
            "still {seen:?}, not {expected:?}"
        );
        std::thread::sleep(
            (started.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_secs(1)),
        );
    }
}

pub fn http() -> Client {
    let tls = hubline_service::tls::pinned_client(None).unwrap();
    Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .build()
        .unwrap()
}

/// The status and the body; 0 if there is no answer.
pub fn fetch(request: RequestBuilder) -> (u16, String) {
    request.send().map_or((0, String::new()), |response| {
        (response.status().as_u16(), response.text().unwrap())
    })
}

/// The value of one sample on a `/metrics` page, or 0.
pub fn metric(url: &str, sample: &str) -> u64 {
    let (_, page) = fetch(http().get(format!("{url}/metrics")));
    page.lines()
        .find_map(|line| line.strip_prefix(sample)?.trim().parse().ok())
        .unwrap_or(0)
}

pub fn numbers(count: u64) -> Vec<String> {
    (0..count)
        .map(|index| Label::new(1, index).tracking_number)
        .collect()
}

/// What the simulator makes up with seed 1, if one of its devices reads tags.
pub fn tagged_numbers(count: u64) -> Vec<String> {
    (0..count)
        .map(|index| Label::tagged(1, index).tracking_number)
        .collect()
}

/// A shipments file of parcels from hub A to hub B.
pub fn manifest(numbers: &[String]) -> String {
    let rows: String = numbers
        .iter()
        .map(|number| format!("{number},A,B\n"))
        .collect();
    format!("tracking_number,origin_hub,destination_hub\n{rows}")
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// One field of each event; null is empty.
pub fn column<'a>(events: &'a [Value], name: &str) -> Vec<&'a str> {
    events
        .iter()
        .map(|event| event[name].as_str().unwrap_or_default())
        .collect()
}

pub fn hours_ago(hours: u64) -> String {
    // From one moment, so that the same hour is the same time.
    static START: LazyLock<hubline_parcel::Timestamp> = LazyLock::new(hubline_service::now);
    (*START - Duration::from_hours(hours)).to_string()
}
