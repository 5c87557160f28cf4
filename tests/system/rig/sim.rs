use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::{Hub, Process, eventually};

/// A running `hubline sim`.
pub struct Sim {
    process: Process,
    printed: PathBuf,
    said: PathBuf,
}

impl Sim {
    /// `arguments` are separated by spaces.
    pub fn start(hub: &Hub, arguments: &str, codes: &[&str]) -> Self {
        let [printed, said] = [(); 2].map(|()| hub.path(&format!("sim-{}", fastrand::u64(..))));
        let mut command = Command::new(env!("CARGO_BIN_EXE_hubline"));
        command
            .arg("sim")
            .arg("--config")
            .arg(hub.path("config.toml"))
            .args(arguments.split_whitespace())
            .args(codes);
        command
            .stdin(Stdio::null())
            .stdout(File::create(&printed).unwrap())
            .stderr(File::create(&said).unwrap());
        Self {
            process: Process(command.spawn().unwrap()),
            printed,
            said,
        }
    }

    /// So far, as `scanner: answer`.
    pub fn answers(&self) -> Vec<String> {
        let printed = std::fs::read_to_string(&self.printed).unwrap();
        let answer = |line: &str| {
            Some(format!(
                "{}: {}",
                line.split_once('\t')?.0,
                line.rsplit_once('\t')?.1
            ))
        };
        printed.lines().filter_map(answer).collect()
    }

    pub fn said(&self) -> String {
        std::fs::read_to_string(&self.said).unwrap()
    }

    pub fn succeeds(&mut self) -> bool {
        eventually(true, || self.process.0.try_wait().unwrap().is_some());
        self.process.0.wait().unwrap().success()
    }

    #[track_caller]
    pub fn finish(mut self) -> Self {
        assert!(self.succeeds(), "{}", self.said());
        self
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- the simulator\n{}\n{}",
                self.said(),
                self.answers().join("\n")
            );
        }
    }
}
