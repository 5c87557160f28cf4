//! What Hubline is measured against.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::client::TOPIC;
use crate::process::{Disk, Server, free_ports, output, program};
use crate::traffic::Traffic;

pub struct Redis {
    pub server: Server,
    pub port: u16,
    _folder: TempDir,
}

impl Redis {
    /// With snapshots and log rewriting off, which is Redis at its fastest.
    pub fn start(traffic: &Traffic, disk: Disk) -> Result<Self> {
        let (folder, [port]) = (traffic.new_folder()?, free_ports()?);
        let mut command = program(&format!(
            "redis-server --bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0"
        ));
        command.current_dir(&folder).args(["--save", ""]);
        Ok(Self {
            server: Server::start(disk.running(command), port)?,
            port,
            _folder: folder,
        })
    }

    pub fn must_hold(&self, count: usize) -> Result<()> {
        let stored = output(program(&format!("redis-cli -p {} XLEN scans", self.port)))?;
        ensure!(
            stored.trim() == count.to_string(),
            "Redis holds {stored} entries"
        );
        Ok(())
    }
}

pub struct Mosquitto {
    pub server: Server,
    pub port: u16,
}

impl Mosquitto {
    /// It keeps each message in memory for a subscriber that is away, and writes nothing until it stops.
    pub fn start(traffic: &Traffic) -> Result<Self> {
        let [port] = free_ports()?;
        let settings = "allow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\nsys_interval 1\nlog_dest none";
        std::fs::write(
            traffic.folder().join("mosquitto.conf"),
            format!("listener {port} 127.0.0.1\n{settings}\n"),
        )?;
        let mut command = program("mosquitto -c mosquitto.conf");
        command.current_dir(traffic.folder());
        let mosquitto = Self {
            server: Server::start(command, port)?,
            port,
        };
        mosquitto.subscribe(&format!("-c -i away -q 1 -E -t {TOPIC}"))?;
        Ok(mosquitto)
    }

    fn subscribe(&self, arguments: &str) -> Result<String> {
        output(program(&format!(
            "mosquitto_sub -h 127.0.0.1 -p {} {arguments}",
            self.port
        )))
    }

    pub fn must_hold(&self, count: usize) -> Result<()> {
        std::thread::sleep(Duration::from_secs(3));
        let stored: usize = self
            .subscribe("-C 1 -t $SYS/broker/store/messages/count")?
            .trim()
            .parse()?;
        ensure!(stored >= count, "Mosquitto holds {stored} messages");
        Ok(())
    }
}

/// Kafka and PostgreSQL, on ports of their own. Their data goes when this is dropped.
pub struct Services {
    pub kafka: String,
    pub database: String,
}

fn services(order: &str) -> Result<String> {
    let mut command =
        std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/services"));
    command
        .arg(order)
        .env("HUBLINE_KAFKA_PORT", "19192")
        .env("HUBLINE_POSTGRES_PORT", "15532");
    output(command)
}

impl Services {
    pub fn start() -> Result<Self> {
        let said = services("start")?;
        let setting = |name| {
            said.lines()
                .find_map(|line| line.strip_prefix(name))
                .map(String::from)
                .context("the services did not say where they are")
        };
        Ok(Self {
            kafka: setting("KAFKA=")?,
            database: setting("DATABASE=")?,
        })
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        services("stop").ok();
    }
}

pub fn psql(url: &str, statements: &[&str]) -> Result<String> {
    let mut command = program(&format!("psql -XqAt -v ON_ERROR_STOP=1 {url}"));
    command.args(statements.iter().flat_map(|statement| ["-c", statement]));
    output(command)
}
