use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{eventually, fetch, http, json_lines};

/// `hubline cloud` or `hubline gateway`, with a folder of its own.
pub struct Program {
    pub url: String,
    pub environment: Vec<(&'static str, String)>,
    /// Options of `prlimit`, for the daemon.
    pub limits: &'static [&'static str],
    side: &'static str,
    daemon: Option<Process>,
    folder: TempDir,
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn terminate(mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.finish()
    }

    pub fn finish(&mut self) -> ExitStatus {
        eventually(true, || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().unwrap();
    }
}

impl Program {
    pub fn new(side: &'static str, url: String, config: &str) -> Self {
        let program = Self {
            url,
            environment: Vec::new(),
            limits: &[],
            side,
            daemon: None,
            folder: tempfile::tempdir().unwrap(),
        };
        program.write("config.toml", config);
        program
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    pub fn edit_config(&self, from: &str, to: &str) {
        let config = std::fs::read_to_string(self.path("config.toml")).unwrap();
        assert!(config.contains(from), "{from} is not in {config}");
        self.write("config.toml", &config.replace(from, to));
    }

    /// Runs from another folder, since paths in the configuration are relative to that file.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary =
            std::env::var("HUBLINE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_hubline").into());
        let mut command = Command::new(&binary);
        if arguments == ["run"] && !self.limits.is_empty() {
            command = Command::new("prlimit");
            command.args(self.limits).arg(binary);
        }
        command
            .arg(self.side)
            .args(arguments)
            .arg("--config")
            .arg(self.path("config.toml"))
            .stdin(Stdio::null())
            .envs(self.environment.clone());
        command
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// Whether a command succeeded, and the JSON that it printed.
    pub fn outcome(&self, arguments: &[&str]) -> (bool, Value) {
        let output = self.command(arguments).arg("--json").output().unwrap();
        let json = serde_json::from_slice(&output.stdout);
        (
            output.status.success(),
            json.unwrap_or_else(|_| panic!("{output:?}")),
        )
    }

    /// Starts a command whose standard output and error go to files of these names.
    pub fn begin(&self, arguments: &[&str], output: &str, errors: &str) -> Process {
        let [output, errors] = [output, errors].map(|name| File::create(self.path(name)).unwrap());
        Process(
            self.command(arguments)
                .stdout(output)
                .stderr(errors)
                .spawn()
                .unwrap(),
        )
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Checks that a command fails, and names `cause`.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], cause: &str) {
        let mut process = Process(
            self.command(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        eventually(true, || process.0.try_wait().unwrap().is_some());
        let said = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
        assert!(
            !process.0.wait().unwrap().success() && said.contains(cause),
            "{arguments:?} should fail with {cause:?}: {said}"
        );
    }

    pub fn import(&self, kind: &str, csv: &str) -> String {
        self.run(&["import", kind, &self.write("import.csv", csv)])
    }

    pub fn events(&self) -> Vec<Value> {
        json_lines(&self.run(&["events", "--json"]))
    }

    pub fn spawn(&mut self) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("log"))
            .unwrap();
        self.daemon = Some(Process(self.command(&["run"]).stderr(log).spawn().unwrap()));
    }

    pub fn start(&mut self) {
        self.spawn();
        let health = format!("{}/healthz", self.url);
        eventually(200, || {
            assert_eq!(
                self.daemon.as_mut().unwrap().0.try_wait().unwrap(),
                None,
                "the daemon has ended"
            );
            fetch(http().get(&health)).0
        });
    }

    pub fn signal(&self, signal: Signal) {
        self.daemon.as_ref().unwrap().signal(signal);
    }

    pub fn processor_time(&self) -> Duration {
        let stat = std::fs::read_to_string(format!(
            "/proc/{}/stat",
            self.daemon.as_ref().unwrap().0.id()
        ))
        .unwrap();
        let user_and_system = stat.split(' ').skip(13).take(2);
        user_and_system
            .map(|ticks| Duration::from_millis(10) * ticks.parse().unwrap())
            .sum()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!(
            "/proc/{}/status",
            self.daemon.as_ref().unwrap().0.id()
        ))
        .unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            >> 10
    }

    /// One number from a file in the data folder.
    pub fn ask(&self, file: &str, select: &str) -> u64 {
        let database = rusqlite::Connection::open_with_flags(
            self.path("data").join(file),
            rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
        );
        database
            .unwrap()
            .query_row(select, [], |row| row.get(0))
            .unwrap()
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.daemon = None;
    }

    /// With SIGTERM, which must end it cleanly.
    pub fn stop(&mut self) {
        assert!(self.daemon.take().unwrap().terminate().success());
    }

    pub fn log(&self) -> String {
        self.read("log")
    }

    /// Replaces one folder with a copy of another.
    pub fn copy(from: &Path, to: &Path) {
        std::fs::remove_dir_all(to).ok();
        assert!(
            Command::new("cp")
                .arg("-R")
                .args([from, to])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Whether the log, or any file in the data folder, holds this text.
    pub fn has_stored(&self, text: &str) -> bool {
        let files = std::fs::read_dir(self.path("data"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut files = files
            .filter(|path| !path.ends_with("reserve"))
            .chain([self.path("log")]);
        files.any(|path| {
            String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(text)
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- the log of the {} at {}\n{}",
                self.side,
                self.url,
                self.log()
            );
        }
    }
}
