//! Who may connect, enrol and write.

use hubline_parcel::EventType::Arrive;
use hubline_sync::messages::Up;
use hubline_sync::{Batch, Wire};

use crate::rig::*;
use crate::sync::{Sender, batch};

fn cloud_with_tls() -> Cloud {
    let mut cloud = Cloud::new(&Log::Embedded);
    let address = cloud.url.replace("http://", "");
    cloud.edit_config(&format!("{address}\"\n"), &format!("{address}\"\n[tls]\n"));
    cloud.url = format!("https://{address}");
    cloud.spawn();
    eventually(true, || cloud.log().contains("listening at https://"));
    cloud
}

#[test]
fn a_corrupt_oversized_or_unauthenticated_batch_stores_nothing() {
    let cloud = Cloud::started(&Log::Embedded);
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
    eventually("B1 A1".to_owned(), || {
        column(&cloud.scans(), "tracking_number").join(" ")
    });
    cloud.run(&["hub", "revoke", "A"]);
    assert_eq!(a.send(good().seal()).0, 401);
}

#[test]
fn a_join_token_works_once_and_only_for_its_hub() {
    let cloud = Cloud::started(&Log::Embedded);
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
    let mut cloud = cloud_with_tls();
    let (hub, numbers) = (Hub::online("A", &cloud), numbers(2));
    hub.inbound().scan(&numbers[0]);
    eventually(1, || cloud.scans().len());

    let token = cloud.run(&["hub", "add", "A"]);
    cloud.stop();
    std::fs::remove_file(cloud.path("data/tls.pem")).unwrap();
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
