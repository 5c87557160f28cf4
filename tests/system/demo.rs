//! The README's first command.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::rig::*;

/// Runs the demo until the parcel of its `curl` line has reached `status`.
pub fn run_until(status: &str, folder: &Path, arguments: &[&str]) {
    let _turn = USUAL_PORTS.lock();
    let mut command = Command::new(env!("CARGO_BIN_EXE_hubline"));
    let mut demo = Process(
        command
            .arg("demo")
            .arg("--data-dir")
            .arg(folder)
            .args(arguments)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let board = lines
        .find(|line| line.contains("HUB-FRA-01  http"))
        .unwrap();
    let curl = lines.find(|line| line.contains("curl")).unwrap();
    let [.., header, url] = curl.split('\'').collect::<Vec<_>>()[..] else {
        panic!("{curl}")
    };
    eventually(true, || {
        let (_, body) = fetch(http().get(url.trim()).header(
            "Authorization",
            header.trim_start_matches("Authorization: "),
        ));
        column(json_lines(&body)[0]["events"].as_array().unwrap(), "status").contains(&status)
    });
    assert!(
        fetch(http().get(board.split(' ').next_back().unwrap()))
            .1
            .contains("Cut the link")
    );
    assert!(demo.terminate().success());
}

#[test]
fn the_demo_takes_a_parcel_through_both_hubs_and_can_be_run_again() {
    let folder = tempfile::tempdir().unwrap();
    run_until("out_for_delivery", folder.path(), &[]);
    run_until("at_origin_facility", folder.path(), &[]);
}

#[test]
fn the_demo_keeps_out_of_a_real_installation() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cloud.toml"), "mine").unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_hubline"))
        .arg("demo")
        .arg("--data-dir")
        .arg(folder.path())
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("holds another installation"));
    assert_eq!(
        std::fs::read_to_string(folder.path().join("cloud.toml")).unwrap(),
        "mine"
    );
}
