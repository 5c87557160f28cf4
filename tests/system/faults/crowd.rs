//! The cloud after a long outage.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hubline_parcel::EventType::Arrive;
use hubline_parcel::StreamId;
use hubline_service::secret;
use hubline_sync::messages::{DOWN_PATH, Down, DownAnswer, ENROL_PATH, Enrol, UP_PATH, Up};
use hubline_sync::{Batch, JoinToken, Wire};

use super::meanwhile;
use crate::rig::*;
use crate::sync::batch;

const HUBS: usize = 500;
const EVENTS_A_FLOOD: u64 = 5000;

fn five_hundred_hubs_that_reconnect_at_once_are_served_while_one_floods(backend: &Backend) {
    hubline_service::process::allow_many_files();
    let (mut cloud, client) = (Cloud::new(backend), http());
    cloud.limits = &["--nofile=256:"];
    cloud.start();
    let post = |path: &str, credential: &str, body: Vec<u8>| {
        let request = client
            .post(format!("{}{path}", cloud.url))
            .bearer_auth(credential)
            .header("Connection", "close")
            .timeout(PATIENCE);
        let answer = request.body(body).send().unwrap();
        (answer.status().as_u16(), answer.bytes().unwrap())
    };
    let enrol = |code: &str| {
        let (token, credential): (JoinToken, _) = (
            cloud.run(&["hub", "add", code]).parse().unwrap(),
            secret::generate(),
        );
        assert_eq!(
            post(
                ENROL_PATH,
                "",
                Enrol {
                    secret: token.secret,
                    credential: credential.clone()
                }
                .seal()
            )
            .0,
            200
        );
        credential
    };
    let send = |credential: &str, batch: Batch| {
        let batch = Batch {
            stream: StreamId(secret::random()),
            ..batch
        };
        post(
            UP_PATH,
            credential,
            Up {
                batch: batch.seal(),
                ..Up::default()
            }
            .seal(),
        )
        .0
    };
    let (credentials, flooders) = (
        Vec::from_iter((0..HUBS).map(|index| enrol(&format!("H{index}")))),
        enrol("FLOOD"),
    );
    let numbers = numbers(EVENTS_A_FLOOD);
    let wave = batch(
        "FLOOD",
        0,
        &Vec::from_iter(numbers.iter().map(|number| (Arrive, number.as_str()))),
    );

    let ([taken, refused, longest_ms], started) = ([0; 3].map(AtomicU64::new), Instant::now());
    let flood = || {
        if taken.load(Ordering::Relaxed) < 2_000_000 {
            match send(&flooders, wave.clone()) {
                200 => {
                    taken.fetch_add(EVENTS_A_FLOOD, Ordering::Relaxed);
                    return;
                }
                429 => _ = refused.fetch_add(1, Ordering::Relaxed),
                status => panic!("{status}"),
            }
        }
        std::thread::sleep(Duration::from_millis(500));
    };
    let together = Barrier::new(HUBS);
    let reconnect = |index: usize| {
        let (credential, number) = (&credentials[index], format!("P{index}"));
        together.wait();
        let asked = Instant::now();
        assert_eq!(
            send(
                credential,
                batch(&format!("H{index}"), 0, &[(Arrive, &number)])
            ),
            200
        );
        let (status, page) = post(
            DOWN_PATH,
            credential,
            Down {
                max_rows: 50,
                wait_ms: 1000,
                ..Down::default()
            }
            .seal(),
        );
        assert!(status == 200 && DownAnswer::unseal(&page).unwrap().changes.len() == 50);
        longest_ms.fetch_max(asked.elapsed().as_millis() as u64, Ordering::Relaxed);
    };
    meanwhile(&[&flood as _; 24], || {
        eventually(true, || {
            taken.load(Ordering::Relaxed) >= 50_000
                && metric(&cloud.url, "hubline_projected_events_total") > 0
        });
        std::thread::scope(|scope| {
            (0..HUBS).for_each(|index| _ = scope.spawn(move || reconnect(index)))
        });
        for hundred in Vec::from_iter((0..HUBS).map(|index| format!("P{index}"))).chunks(100) {
            let tracked = || {
                cloud
                    .post(
                        &cloud.key,
                        "/v2/shipments/track/batch",
                        serde_json::json!({ "tracking_numbers": hundred }),
                    )
                    .1
            };
            eventually(100, || {
                tracked().to_string().matches("at_sorting_hub").count() / 2
            });
        }
        let waiting = taken
            .load(Ordering::Relaxed)
            .saturating_sub(metric(&cloud.url, "hubline_projected_events_total"));
        // On Kafka, what the sequencer has not reached is not seen to be waiting.
        assert!(
            waiting <= 200_000 + 2000 * started.elapsed().as_secs(),
            "{waiting} events of the flood are ahead of the next scan"
        );
    });
    assert!(refused.into_inner() > 0);
    println!("the last hub had both its answers after {longest_ms:?} ms");
}

on_both_backends!(five_hundred_hubs_that_reconnect_at_once_are_served_while_one_floods);
