//! The `http` driver, as an app meets it.

use serde_json::{Value, json};

use crate::rig::*;

struct App {
    hub: Hub,
    url: String,
}

impl App {
    fn started(settings: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut hub = Hub::with_devices(&device(
            "apps",
            "http",
            &format!("listen = {address:?}; repeat_window_ms = 0; {settings}"),
        ));
        hub.import("shipments", &manifest(&numbers(2)));
        hub.start();
        Self {
            hub,
            url: format!("http://{address}/v1/scans"),
        }
    }

    fn post(&self, body: impl ToString) -> (u16, Value) {
        let (status, body) = fetch(
            http()
                .post(&self.url)
                .bearer_auth("sesame")
                .body(body.to_string()),
        );
        (status, serde_json::from_str(&body).unwrap())
    }
}

/// Sequence number n is parcel n.
fn batch(device: &str, sequences: &[usize]) -> Value {
    let scans: Vec<_> = sequences
        .iter()
        .map(|&n| json!({"sequence": n, "code": numbers(9)[n]}))
        .collect();
    json!({"device": device, "scans": scans})
}

fn answer(sequence: usize, verdict: &str, duplicate: bool) -> Value {
    json!({"sequence": sequence, "tracking_number": numbers(9)[sequence], "verdict": verdict, "chute": "REJECT", "duplicate": duplicate})
}

#[test]
fn a_batch_counts_once_however_often_it_is_posted_and_across_a_crash() {
    let mut app = App::started("");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(app.post(batch("gun-1", &[1, 2])).0, 200));
        }
    });
    app.hub.kill();
    app.hub.start();
    let answers = [
        answer(2, "unknown", true),
        answer(0, "ok", false),
        answer(1, "ok", true),
    ];
    assert_eq!(
        app.post(batch("gun-1", &[2, 0, 1])),
        (200, json!({"scans": answers}))
    );
    assert_eq!(
        app.post(batch("gun-2", &[1])).1["scans"][0],
        answer(1, "repeat", false)
    );
    assert_eq!(app.hub.events().len(), 4);
}

#[test]
fn a_bad_batch_is_refused_whole_with_its_cause() {
    let app = App::started(r#"token = "sesame""#);
    assert_eq!(app.post(batch("gun", &[1])).0, 200);
    let mut reused = batch("gun", &[3, 2]);
    reused["scans"][1]["sequence"] = 1.into();
    for (body, status, cause) in [
        (
            reused.to_string(),
            409,
            "sequence 1 of gun was used for another code",
        ),
        (
            batch("gun", &[2, 2]).to_string(),
            400,
            "sequence 2 is in the batch twice",
        ),
        (r#"{"device": "gun"}"#.into(), 400, "missing field `scans`"),
        (" ".repeat((1 << 20) + 1), 413, "at most 1048576 bytes"),
    ] {
        let (given, reply) = app.post(body);
        assert!(
            given == status && reply["error"].as_str().unwrap().contains(cause),
            "{given} {reply}"
        );
    }
    assert_eq!(
        fetch(
            http()
                .post(&app.url)
                .bearer_auth("guess")
                .body(batch("gun", &[4]).to_string())
        )
        .0,
        401
    );
    assert_eq!(app.hub.events().len(), 1);
}

#[test]
fn a_web_page_cannot_post_to_a_scanner_that_has_no_token() {
    let app = App::started("");
    let request = http()
        .post(&app.url)
        .header("Origin", "https://example.com");
    assert_eq!(fetch(request.body(batch("gun", &[1]).to_string())).0, 403);
}

#[test]
fn an_offline_scan_keeps_its_age_although_the_handhelds_clock_is_wrong() {
    let app = App::started("");
    let mut batch = batch("gun", &[0, 1]);
    batch["sent_at"] = "2001-01-01T12:00:00Z".into();
    batch["scans"][0]["scanned_at"] = "2001-01-01T10:00:00Z".into();
    app.post(batch);
    let [old, live] = [0, 1].map(|index| {
        serde_json::from_value::<hubline_parcel::Timestamp>(
            app.hub.events()[index]["occurred_at"].clone(),
        )
        .unwrap()
    });
    assert_eq!(live.since(old).as_secs(), 7200);
}
