//! What the pages let through and what they count. `tests/browser` uses them as people do.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use crate::rig::*;

struct Browser {
    url: String,
    cookies: String,
}

impl Browser {
    fn at(hub: &Hub) -> Self {
        Self {
            url: hub.url.clone(),
            cookies: "hubline-csrf=token".into(),
        }
    }

    fn signed_in(hub: &Hub, role: &str) -> Self {
        let password = hub.run(&["account", "add", role, "--role", role]);
        let browser = Self::at(hub);
        browser.keeping_cookie_of(browser.form(
            "/login",
            &format!("name={}&password={password}", role.to_uppercase()),
        ))
    }

    fn keeping_cookie_of(&self, request: RequestBuilder) -> Self {
        let answer = request.send().unwrap();
        let cookie = answer.headers()["set-cookie"].to_str().unwrap();
        assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"));
        Self {
            url: self.url.clone(),
            cookies: format!("hubline-csrf=token; {}", cookie.split(';').next().unwrap()),
        }
    }

    fn get(&self, path: &str) -> RequestBuilder {
        http()
            .get(format!("{}{path}", self.url))
            .header("Cookie", &self.cookies)
    }

    fn without_token(&self, path: &str, kind: &str, body: &str) -> RequestBuilder {
        http()
            .post(format!("{}{path}", self.url))
            .header("Cookie", &self.cookies)
            .header("Content-Type", kind)
            .body(body.to_owned())
    }

    fn form(&self, path: &str, body: &str) -> RequestBuilder {
        self.without_token(path, "application/x-www-form-urlencoded", body)
            .header("X-CSRF-Token", "token")
    }

    fn scan(&self, id: u32, code: &str) -> RequestBuilder {
        let scan =
            json!({ "id": format!("{id:032}"), "job": "sort", "code": code, "waited_ms": 0 });
        self.without_token("/station/scan", "application/json", &scan.to_string())
            .header("X-CSRF-Token", "token")
    }

    /// Each row's section, name, count and no-reads.
    fn report(&self) -> Vec<String> {
        let csv = fetch(self.get("/report.csv")).1;
        let rows = csv
            .lines()
            .skip(1)
            .map(|line| Vec::from_iter(line.split(',')))
            .filter(|cells| !["hour", "alert"].contains(&cells[0]));
        rows.map(|cells| {
            [cells[0], cells[2], cells[3], cells[4]]
                .join(" ")
                .trim()
                .into()
        })
        .collect()
    }
}

fn status(request: RequestBuilder) -> u16 {
    fetch(request).0
}

#[test]
fn an_action_needs_a_login_its_role_and_our_own_page() {
    let (hub, number) = (Hub::started("A", ""), numbers(1).remove(0));
    let hold = format!("parcel={number}&kind=intercept");
    let [supervisor, operator, technician, viewer] =
        ["supervisor", "operator", "technician", "viewer"]
            .map(|role| Browser::signed_in(&hub, role));
    let badge = hub.run(&["account", "badge", "supervisor"]);
    let (nobody, by_badge) = (
        Browser::at(&hub),
        operator.keeping_cookie_of(Browser::at(&hub).scan(0, &badge.to_lowercase())),
    );
    let others = [&nobody, &viewer, &technician, &operator, &by_badge];
    assert_eq!(
        others.map(|who| status(who.form("/do/hold", &hold))),
        [401, 403, 403, 403, 403]
    );
    assert_eq!(
        others.map(|who| status(who.scan(1, &number))),
        [401, 401, 401, 200, 200]
    );
    assert_eq!(
        others.map(|who| status(who.form("/do/set-chute", "chute=1&state=open"))),
        [401, 403, 200, 403, 403]
    );
    assert_eq!(
        [&viewer, &technician, &by_badge, &supervisor].map(|who| status(who.get("/people"))),
        [403, 403, 403, 200]
    );
    for path in [
        "/parcels/X",
        "/search?q=1234",
        "/alerts",
        "/devices",
        "/containers/T1/manifest.csv",
        "/report.csv",
        "/photos/1",
        "/plans/1",
    ] {
        assert_eq!(
            nobody.get(path).send().unwrap().url().path(),
            "/login",
            "{path}"
        );
    }
    for forged in [
        supervisor.without_token("/do/hold", "application/x-www-form-urlencoded", &hold),
        supervisor
            .without_token("/do/hold", "application/x-www-form-urlencoded", &hold)
            .header("X-CSRF-Token", "guess"),
        supervisor
            .form("/do/hold", &hold)
            .header("Origin", "http://127.0.0.1:1"),
        supervisor
            .form("/do/hold", &hold)
            .header("Host", "rebound.example"),
    ] {
        assert_eq!(status(forged), 403);
    }
    assert_eq!(column(&hub.events(), "event_type"), ["sort"]);
    assert_eq!(status(supervisor.form("/do/hold", &hold)), 200);
    assert_eq!(hub.events()[1]["operator"], "supervisor");

    assert_eq!(
        [
            status(supervisor.form("/logout", "")),
            status(supervisor.form("/do/hold", &hold))
        ],
        [200, 401]
    );
    assert!(!hub.has_stored(&badge) && !hub.has_stored(viewer.cookies.rsplit('=').next().unwrap()));
}

#[test]
fn only_the_first_visitor_at_the_gateway_itself_can_set_it_up() {
    let mut hub = Hub::new("A", "");
    hub.edit_config("[web]", "[web]\nnames = [\"hub.example\"]");
    hub.start();
    let (browser, account) = (
        Browser::at(&hub),
        "name=lead&password=long+enough&again=long+enough",
    );
    for from_elsewhere in [("Host", "hub.example"), ("X-Forwarded-For", "192.0.2.1")] {
        assert_eq!(
            status(
                browser
                    .form("/setup", account)
                    .header(from_elsewhere.0, from_elsewhere.1)
            ),
            403
        );
        assert!(
            fetch(browser.get("/").header(from_elsewhere.0, from_elsewhere.1))
                .1
                .contains("gateway account add")
        );
    }
    assert_eq!(
        status(browser.form("/setup", "name=lead&password=short&again=short")),
        409
    );
    assert_eq!(
        [account, "name=other&password=long+enough&again=long+enough"]
            .map(|form| status(browser.form("/setup", form))),
        [200, 403]
    );
    assert!(!hub.has_stored("long enough"));
}

#[test]
fn failed_logins_are_limited_by_name_and_failed_badges_by_address() {
    let hub = Hub::started("A", "");
    let [password, other] =
        ["lead", "other"].map(|name| hub.run(&["account", "add", name, "--role", "supervisor"]));
    let browser = Browser::at(&hub);
    let sign_in =
        |name, password: &str| browser.form("/login", &format!("name={name}&password={password}"));
    assert_eq!(
        [0; 6].map(|_| status(sign_in("lead", "guess"))),
        [401, 401, 401, 401, 401, 429]
    );
    let refusal = sign_in("LEAD", &password).send().unwrap();
    assert!(refusal.status() == 429 && refusal.headers().contains_key("retry-after"));
    assert_eq!(status(sign_in("other", &other)), 200);
    assert!((0..30).any(|guess| status(browser.scan(guess, &format!("{guess:08}"))) == 429));
}

#[test]
fn a_stations_scan_waits_for_its_fsync_and_counts_once_however_often_it_comes() {
    let (mut hub, number) = (Hub::new("A", ""), numbers(1).remove(0));
    let faults = Faults::install(&mut hub);
    hub.start();
    let operator = Browser::signed_in(&hub, "operator");
    faults.begin("stall");
    assert_eq!(
        [0; 3].map(|_| status(
            operator
                .scan(1, &number)
                .timeout(Duration::from_millis(300))
        )),
        [0; 3]
    );
    faults.end("stall");
    let answer = || serde_json::from_str::<Value>(&fetch(operator.scan(1, &number)).1).unwrap();
    let first = answer();
    hub.kill();
    hub.start();
    assert_eq!(
        (answer(), &first["number"], hub.events().len()),
        (first.clone(), &json!(number), 1)
    );
}

#[test]
fn the_report_counts_each_scan_once_across_a_crash_and_is_rebuilt_from_the_journal() {
    let (mut hub, numbers) = (
        Hub::new(
            "A",
            "[[line]]\nname = \"=Doors\"\nscanners = [\"inbound\", \"outbound\"]\n",
        ),
        numbers(30),
    );
    // The one shift began some hours ago, whenever this runs.
    let hour = hubline_service::now().as_micros() / 3_600_000_000;
    hub.edit_config(
        "[web]",
        &format!(
            "time_zone = \"UTC\"\nshifts = [\"{:02}:00\"]\n[web]",
            (hour + 12) % 24
        ),
    );
    hub.start();
    hub.import("shipments", &manifest(&numbers[..29]));
    hub.import("sort-plan", "destination_hub,chute\nB,7\n");
    let viewer = Browser::signed_in(&hub, "viewer");
    hub.inbound().scan_all(&numbers[..10], drop);
    eventually(true, || {
        viewer.report().contains(&"total inbound 10".into())
    });
    hub.inbound()
        .scan_all(&[&numbers[10..], &["NoRead".into()]].concat(), drop);
    hub.outbound().scan_all(&numbers[..4], drop);
    let expected = [
        "total inbound 31",
        "total sorted 31",
        "total outbound 4",
        "incident no_read 1 1",
        "incident unknown 1 0",
        "line '=Doors 35 1",
        "scanner inbound 31 1",
        "scanner outbound 4 0",
        "direction B 29 0",
        "chute 7 29 0",
        "chute NOREAD 1 1",
        "chute REJECT 1 0",
    ];
    for lose_the_counts in [false, true] {
        hub.kill();
        for file in ["db", "db-wal", "db-shm"]
            .iter()
            .filter(|_| lose_the_counts)
        {
            std::fs::remove_file(hub.path(&format!("data/tally.{file}"))).unwrap();
        }
        hub.start();
        eventually(expected, || viewer.report());
    }
}

#[test]
fn a_browser_that_stops_reading_is_dropped_and_not_queued_for() {
    let hub = Hub::started("A", "");
    let (address, socket) = (
        hub.url
            .trim_start_matches("http://")
            .parse::<SocketAddr>()
            .unwrap(),
        Socket::new(Domain::IPV4, Type::STREAM, None).unwrap(),
    );
    socket
        .set_recv_buffer_size(1)
        .and_then(|()| socket.connect(&address.into()))
        .unwrap();
    let mut stream = TcpStream::from(socket);
    write!(stream, "GET /live HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    std::thread::sleep(Duration::from_secs(40));
    let mut received = Vec::new();
    let ending = stream
        .take(32 << 10)
        .read_to_end(&mut received)
        .map_err(|error| error.kind());
    assert!(received.starts_with(b"HTTP/1.1 200"));
    assert_eq!(ending, Err(ErrorKind::ConnectionReset));
}
