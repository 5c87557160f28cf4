//! A cloud with default settings: embedded, or on Kafka and PostgreSQL.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::cloud_client::Caller;
use crate::peers::{Services, psql};
use crate::process::{Server, free_ports, hubline, output, wait_until};
use crate::traffic::Traffic;

pub struct Cloud {
    pub folder: TempDir,
    pub port: u16,
    /// Empty if it is embedded.
    pub database: String,
    settings: String,
}

impl Cloud {
    fn new(traffic: &Traffic, database: String, settings: String) -> Result<Self> {
        let (folder, [port]) = (traffic.new_folder()?, free_ports()?);
        let cloud = Self {
            folder,
            port,
            database,
            settings,
        };
        cloud.configure("cloud.toml", port).map(|()| cloud)
    }

    fn configure(&self, name: &str, port: u16) -> Result<()> {
        Ok(std::fs::write(
            self.folder.path().join(name),
            format!("listen = \"127.0.0.1:{port}\"\n{}", self.settings),
        )?)
    }

    pub fn embedded(traffic: &Traffic) -> Result<Self> {
        Self::new(traffic, String::new(), String::new())
    }

    /// With a database and topics of its own.
    pub fn on(traffic: &Traffic, services: &Services) -> Result<Self> {
        let name = format!("bench_{}", fastrand::u32(..));
        psql(&services.database, &[&format!("CREATE DATABASE {name}")])?;
        let (server, _) = services
            .database
            .rsplit_once('/')
            .context("the URL names no database")?;
        let database = format!("{server}/{name}");
        let settings = format!(
            "kafka = {:?}\ntopic_prefix = \"{name}.\"\ndatabase = {database:?}\n",
            services.kafka
        );
        Self::new(traffic, database, settings)
    }

    pub fn command(&self, words: &str) -> Command {
        hubline(self.folder.path(), &format!("cloud {words}"))
    }

    pub fn order(&self, words: &str) -> Result<String> {
        output(self.command(words))
    }

    pub fn start(&self, words: &str) -> Result<Server> {
        let server = Server::start(self.command(words), self.port)?;
        let is_ready = || Ok(Caller::connect(self.port, "")?.ask("/readyz", b"").is_ok());
        wait_until("the cloud is ready", Duration::from_millis(100), is_ready).map(|()| server)
    }

    pub fn start_another(&self, words: &str) -> Result<Server> {
        let [port] = free_ports()?;
        self.configure("another.toml", port)?;
        Server::start(
            self.command(&format!("{words} --config another.toml")),
            port,
        )
    }

    pub fn metric(&self, name: &str) -> Result<Vec<f64>> {
        Caller::connect(self.port, "")?.metric(name)
    }

    /// Until no consumer lags.
    pub fn settle(&self) -> Result<()> {
        std::thread::sleep(Duration::from_secs(2));
        wait_until(
            "the cloud has caught up",
            Duration::from_millis(500),
            || Ok(self.metric("hubline_consumer_lag")? == [0.0; 5]),
        )
    }
}
