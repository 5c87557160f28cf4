//! What a reply promises, with the daemon's own fsync held back or failed.

use std::time::Duration;

use crate::rig::*;

fn faulty(mut hub: Hub) -> (Hub, Faults) {
    let faults = Faults::install(&mut hub);
    hub.start();
    (hub, faults)
}

#[test]
fn no_reply_leaves_before_its_fsync_returns() {
    let (hub, faults) = faulty(Hub::new("A", ""));
    let (mut belt, mut resending) = (hub.inbound(), hub.inbound());
    for number in numbers(3) {
        faults.begin("stall");
        belt.send(format!("{number}\r\n"));
        eventually(true, || faults.has_stalled());
        resending.send(format!("{number}\r\n"));
        assert!(
            belt.is_silent_for(A_WHILE),
            "answered while its fsync had not returned"
        );
        assert!(
            resending.is_silent_for(A_WHILE / 10),
            "a repeat was answered before its original was durable"
        );
        faults.end("stall");
        assert_eq!(belt.reply().unwrap(), format!("{number},unknown,REJECT"));
        assert_eq!(
            resending.reply().unwrap(),
            format!("{number},repeat,REJECT")
        );
    }
    assert_eq!(hub.events().len(), 3);
}

#[test]
fn a_scan_that_was_durable_but_unanswered_at_a_crash_is_not_doubled_by_its_resend() {
    let (mut hub, faults) = faulty(Hub::new("A", ""));
    let [first, second] = &numbers(2)[..] else {
        panic!()
    };
    let mut belt = hub.inbound();
    belt.scan(first);
    faults.begin("stall");
    belt.send(format!("{second}\r\n"));
    eventually(true, || faults.has_stalled());
    hub.kill();
    faults.end("stall");
    assert_eq!(belt.reply(), None);
    hub.start();
    assert_eq!(hub.inbound().verdict(second), "repeat");
    assert_eq!(column(&hub.events(), "tracking_number"), [first, second]);
}

#[test]
fn a_sorter_gets_its_chute_from_a_stalled_disk_and_that_is_counted() {
    let port = free_port();
    let (hub, faults) = faulty(Hub::new(
        "A",
        &scanner(
            "sorter",
            "sort",
            &format!("listen = \"127.0.0.1:{port}\"\ndeadline_ms = 50"),
        ),
    ));
    faults.begin("stall");
    assert_eq!(Belt::connect(port).scan_all(&numbers(100), drop).len(), 100);
    assert_eq!(
        metric(
            &hub.url,
            r#"hubline_replies_ahead_of_disk_total{scanner="sorter"}"#
        ),
        100
    );
    faults.end("stall");
    eventually(100, || hub.events().len());
}

#[test]
fn a_failing_disk_withholds_replies_keeps_uplinking_and_recovers_by_itself() {
    let cloud = Cloud::started(&Backend::EMBEDDED);
    let (hub, faults) = faulty(Hub::enrolled("A", &cloud));
    let (numbers, mut belt) = (numbers(3), hub.inbound());
    belt.scan(&numbers[0]);
    for (fault, sent) in [("failing-sync", 2), ("full", 3)] {
        faults.begin(fault);
        belt.send(format!("{}\r\n", numbers[sent - 1]));
        eventually(sent, || cloud.scans().len());
        assert!(belt.is_silent_for(A_WHILE));
        assert_eq!(fetch(http().get(format!("{}/healthz", hub.url))).0, 503);
        assert_eq!(metric(&hub.url, "hubline_journal_failing"), 1);
        faults.end(fault);
        assert_eq!(
            belt.reply().unwrap(),
            format!("{},unknown,REJECT", numbers[sent - 1])
        );
    }
    eventually(true, || hub.log().contains("using the reserve"));
    // Their times may have been fixed while the disk could not keep them.
    eventually(cloud.scans(), || hub.events());
}

#[test]
fn a_hub_whose_clock_is_years_ahead_sorts_as_usual_and_its_events_get_true_times() {
    let mut cloud = Cloud::started(&Backend::EMBEDDED);
    let (numbers, mut hub) = (numbers(1), Hub::enrolled("A", &cloud));
    cloud.import("shipments", &manifest(&numbers));
    hub.import("shipments", &manifest(&numbers));
    cloud.stop();
    let faults = Faults::install(&mut hub);
    faults.shift_clocks(2 * YEAR_S, 0);
    let mut moments = vec![hubline_service::now()];
    for belt in [Hub::inbound, Hub::outbound] {
        hub.kill();
        hub.start();
        assert_eq!(belt(&hub).verdict(&numbers[0]), "ok");
        moments.push(hubline_service::now());
    }
    cloud.start();
    eventually("in_transit", || {
        cloud.track(&numbers[0])["current_status"].clone()
    });

    let (scans, slack) = (cloud.scans(), Duration::from_secs(30));
    assert_eq!(
        scans
            .iter()
            .map(|scan| &scan["time_uncertain"])
            .collect::<Vec<_>>(),
        [true, false]
    );
    for (time, span) in column(&scans, "occurred_at")
        .into_iter()
        .zip(moments.windows(2))
    {
        assert!(
            ((span[0] - slack).to_string()..(span[1] + slack).to_string())
                .contains(&time.to_owned()),
            "{time}"
        );
    }
    assert!(
        column(&scans, "recorded_at")[0]
            > &*(moments[0] + Duration::from_hours(24 * 700)).to_string()
    );
}

#[test]
fn a_hung_disk_raises_the_alarm_keeps_uplinking_and_does_not_age_the_repeat_window() {
    let cloud = Cloud::started(&Backend::EMBEDDED);
    let (hub, faults) = faulty(Hub::enrolled("A", &cloud));
    let numbers = numbers(2);
    hub.inbound().scan(&numbers[0]);
    eventually(1, || cloud.scans().len());
    faults.begin("stall");
    // It gets no reply, hangs up, and resends when the disk is back, more than a window later.
    hub.inbound().send(format!("{}\r\n", numbers[1]));
    eventually(2, || cloud.scans().len());
    assert!(
        hub.status()["journal_trouble"]
            .to_string()
            .contains("does not answer")
    );
    eventually(0, || hub.status()["scanners"][0]["connections"].clone());
    faults.end("stall");
    eventually(0, || metric(&hub.url, "hubline_journal_failing"));
    assert_eq!(hub.inbound().verdict(&numbers[1]), "repeat");
    assert_eq!(hub.events(), cloud.scans());
}

#[test]
fn scans_that_waited_out_a_full_disk_are_not_doubled_after_a_crash() {
    let hub = Hub::new("A", "");
    hub.edit_config(
        "id = \"inbound\"",
        "id = \"inbound\"\nrepeat_window_ms = 1000",
    );
    let ((mut hub, faults), numbers) = (faulty(hub), numbers(6));
    let mut belt = hub.inbound();
    faults.begin("full");
    for number in &numbers {
        belt.send(format!("{number}\r\n"));
        assert!(belt.is_silent_for(Duration::from_millis(400)));
    }
    faults.begin("stall");
    faults.end("full");
    eventually(true, || faults.has_stalled());
    hub.kill();
    faults.end("stall");
    hub.start();
    hub.inbound().scan_all(&numbers, drop);
    assert_eq!(column(&hub.events(), "tracking_number"), numbers);
}

#[test]
fn a_sorter_does_not_wait_for_a_parcel_on_a_stalled_disk_and_the_parcel_is_known_afterwards() {
    let (port, numbers) = (free_port(), numbers(2000));
    let sorter = scanner(
        "sorter",
        "sort",
        &format!("listen = \"127.0.0.1:{port}\"\ndeadline_ms = 50"),
    );
    let hub = Hub::new("A", &(sorter + "[replica]\nmemory_parcels = 10\n"));
    hub.import("shipments", &manifest(&numbers));
    let (hub, faults) = faulty(hub);
    faults.begin("stalled-replica");
    assert_eq!(Belt::connect(port).verdict(&numbers[0]), "unknown");
    faults.end("stalled-replica");
    hub.import("sort-plan", "chute\n7\n");
    assert_eq!(
        hub.outbound().scan(&numbers[0]),
        format!("{},ok,7", numbers[0])
    );
}

#[test]
fn a_damaged_record_is_set_aside_and_the_rest_of_the_journal_drains() {
    let (cloud, numbers) = (Cloud::started(&Backend::EMBEDDED), numbers(3));
    let mut hub = Hub::started("A", &format!("[cloud]\nurl = {:?}\n", cloud.url));
    numbers
        .iter()
        .for_each(|number| drop(hub.inbound().scan(number)));
    hub.stop();
    let journal = rusqlite::Connection::open(hub.path("data/journal.db")).unwrap();
    assert_eq!(
        journal.execute(
            "UPDATE chunk SET records = x'ff' WHERE first % 1024 = 2",
            []
        ),
        Ok(1)
    );
    hub.enrol(&cloud);
    hub.start();
    eventually(2, || cloud.scans().len());
    assert_eq!(
        column(&cloud.scans(), "tracking_number"),
        [&numbers[0], &numbers[2]]
    );
    assert_eq!(cloud.run(&["events", "--set-aside"]).lines().count(), 1);
}

#[test]
fn a_full_queue_counts_what_it_drops_acknowledges_none_of_it_and_still_sorts() {
    // A long name makes long events, so that fewer of them fill the queue.
    let (flood_id, [flood_port, sorter_port]) = ("f".repeat(64), [free_port(), free_port()]);
    let flood = format!(
        "[[scanner]]\nid = {flood_id:?}\nrole = \"sort\"\ndriver = \"text\"\nlisten = \"127.0.0.1:{flood_port}\"\n"
    );
    let sorter = scanner(
        "sorter",
        "sort",
        &format!("listen = \"127.0.0.1:{sorter_port}\"\ndeadline_ms = 50"),
    );
    let (hub, faults) = faulty(Hub::new("A", &(flood + &sorter)));
    let (sent, number) = (600_000, &numbers(1)[0]);
    faults.begin("stall");
    Belt::connect(flood_port).send("NoRead\n".repeat(sent as usize));
    let of_the_flood = |name: &str, more: &str| {
        metric(
            &hub.url,
            &format!("hubline_{name}_total{{scanner=\"{flood_id}\"{more}}}"),
        )
    };
    eventually(sent, || of_the_flood("scans", r#",verdict="no_read""#));
    let dropped = of_the_flood("overflowed_reads", "");
    assert!(dropped > 0);

    assert_eq!(Belt::connect(sorter_port).verdict(number), "unknown");
    let mut belt = hub.inbound();
    belt.send(format!("{number}\r\n"));
    assert_eq!(belt.reply(), None, "it is hung up on, so that it resends");
    faults.end("stall");
    eventually(true, || {
        metric(&hub.url, "hubline_journal_commit_seconds_count") >= 2
    });
    assert_eq!(
        hub.inbound().verdict(number),
        "unknown",
        "what was dropped is not taken for its original"
    );
    assert_eq!(hub.status()["backlog"], sent - dropped + 1);
}
