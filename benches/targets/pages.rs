//! Each page, over a journal of more than ten events for each parcel.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::blocking::{Client, RequestBuilder};

use crate::client::{Protocol, drive};
use crate::hub::Hub;
use crate::process::{Disk, timed, wait_until};
use crate::traffic::{Traffic, number};

const LOADS: usize = 3;
const TRIES: u64 = 9;
const IN_THE_TRAILER: u64 = 3000;

/// What is asked for the nth time. No two tries look at one parcel.
type Path = fn(u64) -> String;

const PAGES: [(&str, Path); 13] = [
    ("board", |_| "/".into()),
    ("parcel", |nth| format!("/parcels/{}", number(nth * 1009))),
    ("search by four digits", |nth| {
        format!("/search?q={}", 1000 + nth * 371)
    }),
    ("alerts", |_| "/alerts".into()),
    ("no-reads", |_| "/no-reads".into()),
    ("exceptions", |_| "/exceptions".into()),
    ("intercepts", |_| "/holds".into()),
    ("containers", |_| "/containers".into()),
    ("manifest of 3,000", |_| "/containers/T1".into()),
    ("devices", |_| "/devices".into()),
    ("dry run", |_| "/plans/1".into()),
    ("shift report", |_| "/report".into()),
    ("shift report as CSV", |_| "/report.csv".into()),
];

struct Browser {
    client: Client,
    url: String,
    cookies: String,
}

impl Browser {
    fn sign_in(hub: &Hub) -> Result<Self> {
        let password = hub.order("account add bench --role supervisor")?;
        let client = Client::builder()
            .tls_backend_preconfigured(hubline_service::tls::pinned_client(None)?)
            .no_proxy()
            .build()?;
        let mut browser = Self {
            client,
            url: format!("http://127.0.0.1:{}", hub.web),
            cookies: "hubline-csrf=1".into(),
        };
        let answer = browser
            .post(
                "/login",
                "application/x-www-form-urlencoded",
                format!("name=bench&password={}", password.trim()),
            )
            .send()?;
        let session = answer
            .headers()
            .get("set-cookie")
            .context("not signed in")?
            .to_str()?;
        browser.cookies += &format!("; {}", session.split(';').next().unwrap_or_default());
        Ok(browser)
    }

    fn post(&self, path: &str, kind: &str, body: String) -> RequestBuilder {
        self.client
            .post(format!("{}{path}", self.url))
            .header("cookie", &self.cookies)
            .header("x-csrf-token", "1")
            .header("content-type", kind)
            .body(body)
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client
            .get(format!("{}{path}", self.url))
            .header("cookie", &self.cookies)
    }

    fn scan(&self, nth: u64) -> RequestBuilder {
        let scan = serde_json::json!({ "id": format!("{:032x}", fastrand::u128(..)), "job": "sort", "code": number(nth * 499), "waited_ms": 0 });
        self.post("/station/scan", "application/json", scan.to_string())
    }

    fn is_catching_up(&self) -> Result<bool> {
        Ok(["/alerts", "/"]
            .iter()
            .map(|path| text(self.get(path)))
            .collect::<Result<String>>()?
            .contains("banner doubt"))
    }
}

fn text(request: RequestBuilder) -> Result<String> {
    Ok(request.send()?.error_for_status()?.text()?)
}

fn report(name: &str, request: impl Fn(u64) -> RequestBuilder, pause: Duration) -> Result<()> {
    let mut times = Vec::new();
    for nth in 1..=TRIES {
        std::thread::sleep(pause);
        let started = Instant::now();
        text(request(nth))?;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    println!(
        "  {name}: median {:.1} ms, slowest {:.1} ms",
        times[times.len() / 2],
        times[times.len() - 1]
    );
    Ok(())
}

pub fn time(traffic: &Traffic) -> Result<()> {
    let hub = Hub::stocked(traffic, Protocol::Text)?;
    let _gateway = hub.start(Disk::AsItIs)?;
    let (browser, order) = (Browser::sign_in(&hub)?, |words: &str| hub.order(words));
    for _ in 0..LOADS {
        drive(&traffic.passes, &hub.ports, Protocol::Text)?;
    }
    println!("  {} events, just written", hub.backlog()?);
    for (name, path) in &PAGES[..2] {
        report(name, |nth| browser.get(&path(nth)), Duration::ZERO)?;
    }
    report("station scan", |nth| browser.scan(nth), Duration::ZERO)?;
    let catching_up = || {
        wait_until("it has caught up", Duration::from_secs(1), || {
            Ok(!browser.is_catching_up()?)
        })
    };
    println!("  caught up after {:.0} s", timed(catching_up)?);
    order("container open T1 --kind trailer --to HUB-1 --mixed")?;
    for thousand in 0..IN_THE_TRAILER / 1000 {
        order(&format!(
            "scan load --container T1 {}",
            Vec::from_iter((0..1000).map(|index| number(1000 * thousand + index))).join(" ")
        ))?;
    }
    for index in 0..100 {
        order(&format!(
            "exception {} --kind customs",
            number(IN_THE_TRAILER + index)
        ))?;
    }
    for (name, path) in PAGES {
        // Longer than the board's figures are shared for.
        report(
            name,
            |nth| browser.get(&path(nth)),
            Duration::from_millis(600),
        )?;
    }
    report(
        "station scan",
        |nth| browser.scan(nth + TRIES),
        Duration::ZERO,
    )
}
