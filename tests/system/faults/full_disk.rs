//! A file system that is really full.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use super::meanwhile;
use crate::rig::*;

struct Mounted(PathBuf);

impl Drop for Mounted {
    fn drop(&mut self) {
        Command::new("umount")
            .arg("--lazy")
            .arg(&self.0)
            .status()
            .ok();
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_acknowledges_nothing_still_sorts_shows_the_alarm_and_recovers_unaided() {
    let (cloud, numbers, port) = (
        Cloud::started(&Backend::EMBEDDED),
        numbers(5000),
        free_port(),
    );
    let sorter = scanner(
        "sorter",
        "sort",
        &format!("listen = \"127.0.0.1:{port}\"\ndeadline_ms = 50"),
    );
    let mut hub = Hub::new("A", &format!("{sorter}[cloud]\nurl = {:?}\n", cloud.url));
    let disk = Mounted(hub.path("data"));
    std::fs::create_dir(&disk.0).unwrap();
    output_of(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=160m", "tmpfs"])
            .arg(&disk.0),
        "",
    );
    hub.import("shipments", &manifest(&numbers));
    hub.import("sort-plan", "destination_hub,chute\nB,TO-B\n");
    hub.enrol(&cloud);
    hub.start();

    let (mut belt, mut sent) = (hub.inbound(), 0);
    // Like a log that runs away, it takes whatever is freed.
    let ballast = File::create(disk.0.join("ballast")).unwrap();
    let fill = || {
        while (&ballast).write(&[1; 1 << 16]).is_ok() {}
        std::thread::sleep(std::time::Duration::from_millis(1));
    };
    let is_failing = || metric(&hub.url, "hubline_journal_failing") == 1;
    meanwhile(&[&fill], || {
        loop {
            belt.send(format!("{}\r\n", numbers[sent]));
            sent += 1;
            if belt.is_silent_for(2 * A_WHILE) && is_failing() {
                break;
            }
            belt.reply().unwrap();
        }
        assert_eq!(hub.ask("journal.db", "SELECT coalesce((SELECT max(first % (1 << 40) + count - 1) FROM chunk), max(pruned)) FROM stream"), sent as u64 - 1);
        let chutes = Belt::connect(port).scan_all(&numbers[..200], drop);
        assert!(
            chutes.len() == 200 && chutes.iter().all(|reply| reply.ends_with(",TO-B")),
            "{chutes:?}"
        );
        eventually(sent + 200, || cloud.scans().len());
        assert!(belt.is_silent_for(A_WHILE));
        let (status, board) = fetch(http().get(&hub.url));
        assert!(
            status == 200 && board.contains("free some space"),
            "{board}"
        );
        assert!(
            hub.status()["journal_trouble"]
                .to_string()
                .contains("free some space")
        );
        assert_eq!(fetch(http().get(format!("{}/healthz", hub.url))).0, 503);
    });

    ballast.set_len(0).unwrap();
    assert!(belt.reply().unwrap().starts_with(&numbers[sent - 1]));
    eventually(false, is_failing);
    cloud.import("shipments", &manifest(&["LATE1".into()]));
    eventually(5001, || hub.status()["replica"].clone());
    eventually(true, || disk.0.join("reserve").exists());
    hub.kill();
    hub.start();
    hub.inbound().scan("LATE1");
    eventually(sent + 201, || cloud.scans().len());
    assert!(cloud.scans().ends_with(&hub.events()) && hub.events().len() > 200);
    assert!(!hub.log().contains("damaged"));
}
