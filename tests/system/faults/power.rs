//! Power cuts. A daemon's writes, fsyncs and replies are recorded once; then another starts from what a cut at each of many
//! moments would have left on the disk.

use hubline_parcel::EventType::Arrive;
use hubline_sync::Batch;
use serde_json::json;

use super::setting;
use crate::api::create;
use crate::rig::*;
use crate::sync::{Sender, batch};

/// The moments, each with the share of unsynced sectors that reach the disk all the same. `database` is checkpointed.
fn cuts(tape: &Tape<'_>, database: &str, rng: &mut fastrand::Rng) -> Vec<(usize, f32)> {
    let checkpoints = tape.moments(b'w', database);
    assert!(
        checkpoints.len() > 10,
        "the tape has no checkpoint of {database}"
    );
    let kinds = [
        tape.moments(b's', ""),
        tape.moments(b'b', "-wal"),
        checkpoints,
        (1..=tape.len()).collect(),
        (1..200).collect(),
    ];
    let mut moment = |index: usize| *rng.choice(&kinds[index % kinds.len()]).unwrap();
    (0..setting("POWER_CUTS", 30) as usize)
        .map(|index| (moment(index), [0.0, 0.5, 0.95][index % 3]))
        .collect()
}

#[test]
fn a_hub_keeps_every_scan_that_it_has_answered_and_doubles_none_that_is_sent_again() {
    let (mut hub, numbers, mut rng) = (
        Hub::new("A", ""),
        numbers(2400),
        fastrand::Rng::with_seed(1),
    );
    hub.edit_config(
        "id = \"inbound\"",
        "id = \"inbound\"\nrepeat_window_ms = 600000",
    );
    let faults = Faults::install(&mut hub);
    faults.begin("tape");
    hub.start();
    let mut belt = hub.inbound();
    numbers
        .chunks(2)
        .for_each(|codes| _ = belt.scan_all(codes, drop));
    hub.stop();
    hub.environment.clear();
    let recorded = faults.tape();
    let tape = Tape::read(&recorded);
    let answered_by = |moment| tape.sent(moment).matches(",unknown,").count();
    assert_eq!(answered_by(tape.len()), numbers.len());

    for (moment, kept) in cuts(&tape, "journal.db", &mut rng) {
        std::fs::remove_dir_all(hub.path("data")).unwrap();
        std::fs::create_dir(hub.path("data")).unwrap();
        tape.cut(moment, kept, &mut rng, &hub.path("data"));
        hub.start();
        let (answered, cut) = (
            answered_by(moment),
            format!("cut at {moment}, keeping {kept}"),
        );
        let sent = numbers.len().min(answered + 6);
        hub.inbound().scan_all(&numbers[answered..sent], drop);
        let events = hub.events();
        assert!(
            column(&events, "tracking_number") == numbers[..sent],
            "{cut}: {} of {sent}",
            events.len()
        );
        assert_eq!(
            hub.ask(
                "journal.db",
                "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check <> 'ok'"
            ),
            0,
            "{cut}"
        );
        hub.kill();
        assert!(!hub.log().contains("damaged"), "{cut}");
    }
}

#[test]
fn the_embedded_cloud_keeps_every_batch_and_shipment_that_it_has_acknowledged() {
    let (mut cloud, numbers, mut rng) = (
        Cloud::started(&Backend::EMBEDDED),
        numbers(400),
        fastrand::Rng::with_seed(2),
    );
    let sender = Sender::new(&cloud, &Hub::enrolled("A", &cloud));
    cloud.stop();
    Program::copy(&cloud.path("data"), &cloud.path("before"));
    let faults = Faults::install(&mut cloud);
    faults.begin("tape");
    cloud.start();
    let acknowledged_by =
        |tape: &Tape<'_>, moment| tape.sent(moment).matches("HTTP/1.1 20").count();
    let at_the_start = faults.tape();
    let probes = acknowledged_by(&Tape::read(&at_the_start), Tape::read(&at_the_start).len());
    for (first_seq, pair) in (1..).zip(numbers.chunks(2)) {
        assert_eq!(
            sender
                .send(
                    Batch {
                        first_seq,
                        ..batch("A", 1, &[(Arrive, &pair[0])])
                    }
                    .seal()
                )
                .0,
            200
        );
        create(&cloud, &cloud.key, json!({ "tracking_number": pair[1] }));
    }
    cloud.stop();
    cloud.environment.clear();
    let recorded = faults.tape();
    let tape = Tape::read(&recorded);
    assert_eq!(acknowledged_by(&tape, tape.len()), probes + numbers.len());

    for (moment, kept) in cuts(&tape, "store.db", &mut rng) {
        Program::copy(&cloud.path("before"), &cloud.path("data"));
        tape.cut(moment, kept, &mut rng, &cloud.path("data"));
        cloud.start();
        let (acknowledged, cut) = (
            acknowledged_by(&tape, moment).saturating_sub(probes),
            format!("cut at {moment}, keeping {kept}"),
        );
        let read = "SELECT coalesce(max(last_read), 0) FROM log_offset";
        eventually(true, || {
            cloud.ask("store.db", read)
                == cloud.ask("log.db", "SELECT coalesce(max(number), 0) FROM batch")
        });
        let events = cloud.events();
        let [mut stored, mut expected] = [
            column(&events, "tracking_number"),
            numbers[..events.len()].iter().map(String::as_str).collect(),
        ];
        stored.sort_unstable();
        expected.sort_unstable();
        assert!(
            stored.len() >= acknowledged && stored == expected,
            "{cut}: {} of {acknowledged}",
            stored.len()
        );
        let [parcels, recipients] = ["parcel", "personal"]
            .map(|table| cloud.ask("store.db", &format!("SELECT count(*) FROM {table}")) as usize);
        assert_eq!(
            [parcels, recipients],
            [stored.len(), stored.len() / 2],
            "{cut}"
        );
        cloud.kill();
    }
}
