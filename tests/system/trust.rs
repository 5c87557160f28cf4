//! Who may connect, enrol and write.

use hubline_parcel::EventType::Arrive;
use hubline_parcel::{Fact, Reported};
use hubline_sync::messages::{Rotate, Up};
use hubline_sync::{Batch, RecordWriter, Wire};
use serde_json::json;

use crate::rig::*;
use crate::sync::{Sender, batch};

fn cloud_with_tls(backend: &Backend) -> Cloud {
    let mut cloud = Cloud::with(backend, "[tls]\n");
    cloud.url = cloud.url.replace("http:", "https:");
    cloud.spawn();
    eventually(true, || cloud.log().contains("listening at https://"));
    cloud
}

fn a_corrupt_oversized_or_unauthenticated_batch_stores_nothing(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let [mut a, b] = ["A", "B"].map(|code| Sender::new(&cloud, &Hub::enrolled(code, &cloud)));
    assert_eq!(b.send(batch("B", 2, &[(Arrive, "B1")]).seal()).0, 200);
    let good = || batch("A", 1, &[(Arrive, "REFUSED1")]);
    let damaged = |mut bytes: Vec<u8>| {
        *bytes.last_mut().unwrap() ^= 1;
        bytes
    };
    let oversized = Batch {
        records: good().records.repeat(600_000 / good().records.len()),
        ..good()
    };
    let mut newer = good().seal();
    newer[3] = 2;
    for ((status, text), expected_status, cause) in [
        (a.post(b"not a batch".to_vec()), 400, "not a Hubline"),
        (
            a.post(damaged(
                Up {
                    report: None,
                    streams: Vec::new(),
                    batch: good().seal(),
                }
                .seal(),
            )),
            400,
            "checksum",
        ),
        (a.send(damaged(good().seal())), 400, "checksum"),
        (a.send(newer), 400, "format 2 is newer"),
        (a.send(oversized.seal()), 413, "over the limit of 524288"),
        (
            a.send(batch("B", 3, &[(Arrive, "REFUSED2")]).seal()),
            403,
            "only its own",
        ),
        (
            a.send(batch("", 3, &[(Arrive, "REFUSED3")]).seal()),
            403,
            "only its own",
        ),
        (
            a.send(
                Batch {
                    first_seq: 2,
                    ..batch("A", 2, &[(Arrive, "REFUSED4")])
                }
                .seal(),
            ),
            403,
            "only its own",
        ),
    ] {
        assert!(
            status == expected_status && text.contains(cause),
            "{status} {text}"
        );
    }
    // The refusal may come, and the connection close, before the body is sent.
    assert!([413, 0].contains(&a.post(vec![0; 1 << 20]).0));
    let credential = std::mem::replace(&mut a.credential, cloud.key.clone());
    assert_eq!(a.send(good().seal()).0, 401);
    assert_eq!(
        metric(&cloud.url, "hubline_refused_sync_requests_total"),
        10
    );

    a.credential = credential;
    assert_eq!(a.send(batch("A", 1, &[(Arrive, "A1")]).seal()).0, 200);
    eventually("A1 B1".to_owned(), || {
        let scans = cloud.scans();
        let mut numbers = column(&scans, "tracking_number");
        numbers.sort_unstable();
        numbers.join(" ")
    });
    cloud.run(&["hub", "revoke", "A"]);
    assert_eq!(a.send(good().seal()).0, 401);
}

fn a_join_token_works_once_and_only_for_its_hub(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let [first, second, other] =
        ["A", "A", "B"].map(|code| Hub::new(code, &format!("[cloud]\nurl = {:?}\n", cloud.url)));
    let token = cloud.run(&["hub", "add", "a"]);
    other.refuses(&["enroll", &token], "this token is for A");
    first.refuses(
        &["enroll", &token[..token.len() - 4]],
        "not a whole join token",
    );
    first.run(&["enroll", &token]);
    first.refuses(&["enroll", &token], "used, expired");
    second.refuses(&["enroll", &token], "used, expired");
    let credential = Sender::new(&cloud, &first).credential;
    assert!(
        !cloud.has_stored(&credential) && !cloud.has_stored(&cloud.key),
        "secrets are stored only as digests"
    );
}

#[test]
fn a_hub_syncs_over_tls_and_only_with_the_key_that_its_token_pinned() {
    let mut cloud = cloud_with_tls(&Backend::EMBEDDED);
    let (hub, numbers) = (Hub::online("A", &cloud), numbers(2));
    hub.inbound().scan(&numbers[0]);
    eventually(1, || cloud.scans().len());

    let token = cloud.run(&["hub", "add", "A"]);
    cloud.stop();
    cloud.run(&[
        "certificate",
        "use",
        &cloud.run(&["certificate", "add"]),
        "--force",
    ]);
    cloud.spawn();
    hub.inbound().scan(&numbers[1]);
    eventually(true, || {
        hub.status()["link_trouble"]
            .to_string()
            .contains("not the one that the join token pinned")
    });
    hub.refuses(
        &["enroll", &token],
        "not the one that the join token pinned",
    );
    assert_eq!(cloud.scans().len(), 1);

    hub.enrol(&cloud);
    eventually(2, || cloud.scans().len());
    hub.edit_config("https://", "http://");
    hub.refuses(
        &["enroll", &cloud.run(&["hub", "add", "A"])],
        "start the url with https://",
    );
}

#[test]
fn a_scanner_port_admits_only_its_allow_list() {
    let [open, closed] = [free_port(), free_port()];
    let listening = |id, port, allow| {
        scanner(
            id,
            "sort",
            &format!("listen = \"127.0.0.1:{port}\"\nallow = [{allow:?}]"),
        )
    };
    let hub = Hub::started(
        "A",
        &(listening("open", open, "127.0.0.0/30") + &listening("closed", closed, "127.0.0.2")),
    );
    let mut stranger = Belt::connect(closed);
    stranger.send("NoRead\n");
    assert_eq!(stranger.reply(), None);
    assert_eq!(Belt::connect(open).verdict("NoRead"), "no_read");
    assert_eq!(column(&hub.events(), "device_id"), ["open"]);
    assert_eq!(
        metric(
            &hub.url,
            r#"hubline_scanner_refused_total{scanner="closed"}"#
        ),
        1
    );
}

#[test]
fn the_board_answers_only_to_local_names_and_only_the_demo_has_a_link_switch() {
    let hub = Hub::started("HUB-FRA-01", "");
    let (status, page) = fetch(http().get(&hub.url));
    assert!(
        status == 200 && page.contains("<h1>HUB-FRA-01</h1>") && !page.contains("Cut the link")
    );
    assert_eq!(
        fetch(http().get(&hub.url).header("Host", "rebound.example")).0,
        403
    );
    assert_eq!(
        fetch(
            http()
                .get(&hub.url)
                .header("Origin", "http://other.example")
        )
        .0,
        403
    );
    assert_eq!(fetch(http().get(format!("{}/link/cut", hub.url))).0, 404);

    let local_api = json_lines(&std::fs::read_to_string(hub.path("data/local-api.json")).unwrap());
    assert_eq!(
        fetch(http().post(format!(
            "http://{}/status",
            local_api[0]["address"].as_str().unwrap()
        )))
        .0,
        401
    );
}

fn a_hub_cannot_say_that_something_happened_elsewhere(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let (sender, mut forged) = (
        Sender::new(&cloud, &Hub::enrolled("A", &cloud)),
        batch("A", 1, &[]),
    );
    let mut fact = Fact {
        tracking_number: "P1".parse().ok(),
        ..Fact::new(Arrive, hubline_service::now())
    };
    fact.annex_mut().reported = Some(Reported {
        location_code: "B".parse().ok(),
        occurred_at: fact.recorded_at,
        replays: None,
    });
    RecordWriter::default().append(&fact, std::time::Duration::ZERO, &mut forged.records);
    assert_eq!(sender.send(forged.seal()).0, 200);
    eventually(true, || {
        cloud
            .run(&["events", "--set-aside"])
            .contains("cannot report what happened elsewhere")
    });
    assert_eq!(
        (
            cloud.events().len(),
            cloud.track_with(&sender.credential, "P1").0
        ),
        (0, 401)
    );
}

fn a_hub_rotates_its_credential_while_it_scans_and_the_old_one_ends(backend: &Backend) {
    let (cloud, numbers) = (Cloud::started(backend), numbers(2));
    let (hub, other) = (Hub::online("A", &cloud), Hub::enrolled("B", &cloud));
    let (old, of_other) = (Sender::new(&cloud, &hub), Sender::new(&cloud, &other));
    let offer = |sender: &Sender, credential: &str| {
        let offer = Rotate {
            credential: credential.into(),
        }
        .seal();
        fetch(
            http()
                .post(format!("{}/sync/rotate", cloud.url))
                .bearer_auth(&sender.credential)
                .body(offer),
        )
        .0
    };
    assert_eq!(
        offer(&of_other, &"1".repeat(48)),
        409,
        "nobody asked for that"
    );
    hub.inbound().scan(&numbers[0]);
    cloud.run(&["hub", "rotate", "--all"]);
    eventually(401, || old.send(Vec::new()).0);
    let new = Sender::new(&cloud, &hub);
    assert_eq!(
        (
            offer(&of_other, &new.credential),
            of_other.send(Vec::new()).0
        ),
        (409, 200)
    );
    hub.inbound().scan(&numbers[1]);
    cloud.import("shipments", &manifest(&["P1".into()]));
    eventually((2, 1), || {
        (
            cloud.scans().len(),
            hub.status()["replica"].as_u64().unwrap(),
        )
    });
    let rotating = Vec::from_iter(
        json_lines(&cloud.run(&["hub", "list", "--json"]))
            .iter()
            .map(|hub| format!("{}{}", hub["hub"], hub["rotating"])),
    );
    assert!(
        rotating.contains(&r#""A"false"#.into()) && rotating.contains(&r#""B"true"#.into()),
        "{rotating:?}"
    );
}

fn the_clouds_key_is_replaced_and_no_hub_enrols_again(backend: &Backend) {
    let (cloud, numbers) = (cloud_with_tls(backend), numbers(2));
    let (mut hub, mut away) = (Hub::online("A", &cloud), Hub::enrolled("B", &cloud));
    let keys = || json_lines(&cloud.run(&["certificate", "list", "--json"]));
    let (old, new) = (
        keys()[0]["pin"].as_str().unwrap().to_owned(),
        cloud.run(&["certificate", "add"]),
    );
    eventually(json!(["B"]), || keys()[1]["unknown_to"].take());
    cloud.refuses(&["certificate", "use", &new], "not yet known to B");
    cloud.refuses(&["certificate", "revoke", &old], "still being served");
    away.start();
    eventually(json!([]), || keys()[1]["unknown_to"].take());
    cloud.run(&["certificate", "use", &new]);
    eventually(json!([]), || keys()[0]["served_by"].take());
    cloud.run(&["certificate", "revoke", &old]);
    eventually(1, || {
        json_lines(&hub.read("data/enrolment.json"))[0]["pins"]
            .as_array()
            .unwrap()
            .len()
    });
    cloud.refuses(&["certificate", "use", &old, "--force"], "revoked");

    hub.kill();
    hub.start();
    hub.inbound().scan(&numbers[0]);
    away.inbound().scan(&numbers[1]);
    eventually(2, || cloud.scans().len());
    assert!(!cloud.has_stored("PRIVATE KEY"));
}

#[test]
fn a_certificate_in_files_is_announced_then_served_without_a_restart_and_a_revoked_one_never_is() {
    let mut cloud = Cloud::with(
        &Backend::EMBEDDED,
        "[tls]\ncertificate = \"served.pem\"\nkey = \"served.pem\"\n",
    );
    let [first, next] = [(); 2].map(|()| hubline_service::tls::self_signed().unwrap().concat());
    cloud.write("served.pem", &first);
    cloud.url = cloud.url.replace("http:", "https:");
    cloud.spawn();
    let mut hub = Hub::online("A", &cloud);
    let keys = || json_lines(&cloud.run(&["certificate", "list", "--json"]));
    cloud.run(&["certificate", "add", &cloud.write("next.pem", &next)]);
    eventually(json!([]), || keys()[1]["unknown_to"].take());
    cloud.write("served.pem", &next);
    eventually(1, || keys()[1]["served_by"].as_array().unwrap().len());
    cloud.run(&["certificate", "revoke", keys()[0]["pin"].as_str().unwrap()]);
    cloud.write("served.pem", &first);
    eventually(true, || cloud.log().contains("has been revoked"));
    hub.kill();
    hub.start();
    hub.inbound().scan(UPS);
    eventually(1, || cloud.scans().len());
}

on_both_backends!(
    a_hub_cannot_say_that_something_happened_elsewhere,
    a_hub_rotates_its_credential_while_it_scans_and_the_old_one_ends,
    the_clouds_key_is_replaced_and_no_hub_enrols_again,
    a_corrupt_oversized_or_unauthenticated_batch_stores_nothing,
    a_join_token_works_once_and_only_for_its_hub,
);
