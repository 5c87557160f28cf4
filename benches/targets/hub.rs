//! A gateway with default settings, and a scanner for each role.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::client::{Protocol, TOPIC};
use crate::cloud::Cloud;
use crate::cloud_client::Caller;
use crate::process::{Disk, Server, free_ports, hubline, output, wait_until};
use crate::traffic::{ROLES, Traffic, number};

pub struct Hub {
    pub web: u16,
    pub ports: [u16; ROLES.len()],
    pub folder: TempDir,
}

impl Hub {
    pub fn empty(traffic: &Traffic, protocol: Protocol) -> Result<Self> {
        let (folder, [web, ports @ ..]) = (traffic.new_folder()?, free_ports::<5>()?);
        let hub = Self { web, ports, folder };
        hub.configure(&format!(
            "hub = \"HUB-0\"\n[web]\nlisten = \"127.0.0.1:{web}\"\n"
        ))?;
        let driver = match protocol {
            Protocol::Mqtt => format!("driver = \"mqtt\"\ntopic = {TOPIC:?}"),
            _ => "driver = \"text\"\nreply = \"{code},{verdict},{chute}\\r\\n\"".into(),
        };
        for (role, port) in ROLES.iter().zip(ports) {
            hub.configure(&format!("[[scanner]]\nid = \"{role}-1\"\nrole = {role:?}\nlisten = \"127.0.0.1:{port}\"\n{driver}\n"))?;
        }
        Ok(hub)
    }

    /// With the shipments and the sort plan. Only the first imports them; the others copy its replica.
    pub fn stocked(traffic: &Traffic, protocol: Protocol) -> Result<Self> {
        let (hub, stock) = (
            Self::empty(traffic, protocol)?,
            traffic.folder().join("replica.db"),
        );
        if stock.exists() {
            std::fs::create_dir(hub.file(""))?;
            std::fs::copy(stock, hub.file("replica.db"))?;
        } else {
            hub.order("import shipments ../shipments.csv")?;
            hub.order("import sort-plan ../sort-plan.csv")?;
            std::fs::copy(hub.file("replica.db"), stock)?;
        }
        rustix::fs::sync();
        Ok(hub)
    }

    /// Adds to its configuration.
    pub fn configure(&self, more: &str) -> Result<()> {
        let path = self.folder.path().join("hub.toml");
        Ok(std::fs::write(
            &path,
            std::fs::read_to_string(&path).unwrap_or_default() + more,
        )?)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join("hub-data").join(name)
    }

    pub fn command(&self, words: &str) -> Command {
        hubline(self.folder.path(), &format!("gateway {words}"))
    }

    pub fn order(&self, words: &str) -> Result<String> {
        output(self.command(words))
    }

    /// The cloud must be running.
    pub fn enrol(&self, cloud: &Cloud) -> Result<()> {
        self.configure(&format!(
            "[cloud]\nurl = \"http://127.0.0.1:{}\"\n",
            cloud.port
        ))?;
        self.order(&format!("enroll {}", cloud.order("hub add HUB-0")?.trim()))
            .map(drop)
    }

    /// Returns as soon as it listens.
    pub fn launch(&self, disk: Disk) -> Result<Server> {
        Server::start(disk.running(self.command("run")), self.ports[3])
    }

    pub fn start(&self, disk: Disk) -> Result<Server> {
        let server = self.launch(disk)?;
        self.settle().map(|()| server)
    }

    /// Until memory is loaded, and the checkpoint has every event. The command waits for that, but not for ever.
    pub fn settle(&self) -> Result<()> {
        let words = format!("parcel {}", number(7));
        wait_until("the checkpoint has caught up", Duration::ZERO, || {
            Ok(self.command(&words).output()?.status.success())
        })
    }

    pub fn status(&self, name: &str) -> Result<usize> {
        let status: serde_json::Value = serde_json::from_str(&self.order("status --json")?)?;
        Ok(serde_json::from_value(status[name].clone())?)
    }

    /// Much cheaper than the command.
    pub fn backlog(&self) -> Result<usize> {
        let backlog = Caller::connect(self.web, "")?.metric("hubline_backlog_events")?;
        Ok(*backlog
            .first()
            .context("the backlog is not among the metrics")? as usize)
    }

    /// Whether or not they have been sent.
    pub fn stored_events(&self) -> Result<usize> {
        let journal = rusqlite::Connection::open(self.file("journal.db"))?;
        Ok(
            journal.query_row("SELECT coalesce(sum(count), 0) FROM chunk", [], |row| {
                row.get(0)
            })?,
        )
    }
}
