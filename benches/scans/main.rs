//! Scans validated, fsynced and answered: as text beside Redis, and by MQTT beside Mosquitto; the pages and
//! commands over a large journal; and the cloud beside bare PostgreSQL. `docs/performance.md` has the method.

mod client;
mod cloud;
mod cloud_client;
mod commands;
mod pages;

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hubline_sim::Label;
use tempfile::TempDir;

use self::client::{CONNECTIONS, IN_FLIGHT, Protocol, TOPIC, count, drive};

const PARCELS: u64 = 1_000_000;
const DESTINATIONS: u64 = 100;
const ROUNDS: usize = 3;
/// Every parcel passes each of these scanners once, so that the repeat window folds nothing.
const ROLES: [&str; 4] = ["arrive", "sort", "depart", "dispatch"];

struct Server(Child);

impl Server {
    fn start(command: &mut Command, port: u16) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let child = command
            .stdout(Stdio::null())
            .env("HUBLINE_LOG", "warn")
            .spawn();
        let mut server =
            Self(child.with_context(|| format!("cannot start {program}; is it installed?"))?);
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            ensure!(server.0.try_wait()?.is_none(), "{program} has ended");
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let listeners: Vec<_> = (0..N)
        .map(|_| TcpListener::bind("127.0.0.1:0"))
        .collect::<Result<_, _>>()?;
    let ports: Vec<_> = listeners
        .iter()
        .map(|listener| Ok(listener.local_addr()?.port()))
        .collect::<Result<_>>()?;
    Ok(ports[..].try_into()?)
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

/// A running gateway that has the shipments and the sort plan.
struct Gateway {
    server: Server,
    web: u16,
    ports: [u16; ROLES.len()],
    folder: TempDir,
}

fn command(folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hubline"));
    command.current_dir(folder).arg("gateway").args(arguments);
    command
}

fn backlog(folder: &TempDir) -> Result<usize> {
    let status: serde_json::Value =
        serde_json::from_str(&output(&mut command(folder, &["status", "--json"]))?)?;
    Ok(serde_json::from_value(status["backlog"].clone())?)
}

fn start_gateway(inputs: &Path, protocol: Protocol) -> Result<Gateway> {
    let (folder, [web, ports @ ..]) = (tempfile::tempdir_in(inputs)?, free_ports::<5>()?);
    let mut config = format!("hub = \"HUB-0\"\n[web]\nlisten = \"127.0.0.1:{web}\"\n");
    let driver = match protocol {
        Protocol::Mqtt => format!("driver = \"mqtt\"\ntopic = {TOPIC:?}"),
        _ => "driver = \"text\"\nreply = \"{code},{verdict},{chute}\\r\\n\"".into(),
    };
    for (role, port) in ROLES.iter().zip(ports) {
        config += &format!(
            "[[scanner]]\nid = \"{role}-1\"\nrole = {role:?}\nlisten = \"127.0.0.1:{port}\"\n{driver}\n"
        );
    }
    std::fs::write(folder.path().join("hub.toml"), config)?;
    output(&mut command(
        &folder,
        &["import", "shipments", "../shipments.csv"],
    ))?;
    output(&mut command(
        &folder,
        &["import", "sort-plan", "../sort-plan.csv"],
    ))?;
    let server = Server::start(&mut command(&folder, &["run"]), ports[3])?;
    Ok(Gateway {
        server,
        web,
        ports,
        folder,
    })
}

fn time_hubline(passes: &[Vec<String>], inputs: &Path, protocol: Protocol) -> Result<f64> {
    let Gateway {
        server,
        ports,
        folder,
        ..
    } = start_gateway(inputs, protocol)?;
    let rate = drive(passes, &ports, protocol)?;
    drop(server);
    let stored = backlog(&folder)?;
    ensure!(
        stored == count(passes),
        "after SIGKILL the journal holds {stored} events"
    );
    Ok(rate)
}

/// With snapshots and log rewriting off, which is Redis at its fastest.
fn time_redis(passes: &[Vec<String>], inputs: &Path) -> Result<f64> {
    let (folder, [port]) = (tempfile::tempdir_in(inputs)?, free_ports()?);
    let settings = format!(
        "--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0"
    );
    let _server = Server::start(
        Command::new("redis-server")
            .current_dir(&folder)
            .args(settings.split(' '))
            .args(["--save", ""]),
        port,
    )?;
    let rate = drive(passes, &[port], Protocol::Redis)?;
    let stored =
        output(Command::new("redis-cli").args(["-p", &port.to_string(), "XLEN", "scans"]))?;
    ensure!(
        stored.trim() == count(passes).to_string(),
        "Redis holds {stored} entries"
    );
    Ok(rate)
}

/// It keeps each message in memory for a subscriber that is away, and writes nothing until it stops.
fn time_mosquitto(passes: &[Vec<String>], inputs: &Path) -> Result<f64> {
    let ([port], config) = (free_ports()?, inputs.join("mosquitto.conf"));
    let settings = "allow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\nsys_interval 1\nlog_dest none";
    std::fs::write(&config, format!("listener {port} 127.0.0.1\n{settings}\n"))?;
    let _server = Server::start(Command::new("mosquitto").arg("-c").arg(config), port)?;
    let subscribe = |arguments: &str| {
        output(
            Command::new("mosquitto_sub")
                .args(format!("-h 127.0.0.1 -p {port} {arguments}").split(' ')),
        )
    };
    subscribe(&format!("-c -i away -q 1 -E -t {TOPIC}"))?;
    let rate = drive(passes, &[port], Protocol::Mqtt)?;
    std::thread::sleep(Duration::from_secs(3));
    let stored: usize = subscribe("-C 1 -t $SYS/broker/store/messages/count")?
        .trim()
        .parse()?;
    ensure!(stored >= count(passes), "Mosquitto holds {stored} messages");
    Ok(rate)
}

/// Writes the shipments and the sort plan, and returns what each scanner sends.
fn prepare(inputs: &Path) -> Result<Vec<Vec<String>>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut shipments =
        String::from("tracking_number,origin_hub,destination_hub,service_type,postcode\n");
    for index in 0..PARCELS {
        let (origin, destination) = (random.u64(..DESTINATIONS), random.u64(..DESTINATIONS));
        let (service, postcode) = (
            ["standard", "economy", "express"][random.usize(..3)],
            random.u32(10_000..20_000),
        );
        shipments += &format!(
            "{},HUB-{origin},HUB-{destination},{service},{postcode}\n",
            Label::new(1, index).tracking_number
        );
    }
    let rules: String = (0..DESTINATIONS)
        .map(|hub| {
            format!("HUB-{hub},,,express,A{hub}\nHUB-{hub},,14999,,B{hub}\nHUB-{hub},,,,C{hub}\n")
        })
        .collect();
    std::fs::write(inputs.join("shipments.csv"), shipments)?;
    std::fs::write(
        inputs.join("sort-plan.csv"),
        format!("destination_hub,postcode_from,postcode_to,service_type,chute\n{rules}"),
    )?;

    let mut texts: Vec<_> = (0..PARCELS + PARCELS / 50)
        .map(|index| Label::new(1, index).scanned)
        .collect();
    texts.extend((0..PARCELS / 100).map(|_| "NoRead".to_owned()));
    let pass = |_| {
        random.shuffle(&mut texts);
        texts.clone()
    };
    Ok(ROLES.map(pass).into())
}

fn main() -> Result<()> {
    // Under `target`, because the system's temporary folder may be in memory, where an fsync costs nothing.
    let inputs = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let passes = prepare(inputs.path())?;
    println!(
        "{} scans a round; {CONNECTIONS} connections with {IN_FLIGHT} in flight; {PARCELS} parcels",
        count(&passes)
    );
    compare("text", "Redis", || {
        Ok((
            time_hubline(&passes, inputs.path(), Protocol::Text)?,
            time_redis(&passes, inputs.path())?,
        ))
    })?;
    compare("MQTT", "Mosquitto", || {
        Ok((
            time_hubline(&passes, inputs.path(), Protocol::Mqtt)?,
            time_mosquitto(&passes, inputs.path())?,
        ))
    })?;
    if is_chosen("pages") {
        pages::time(&passes, &start_gateway(inputs.path(), Protocol::Text)?)?;
    }
    if is_chosen("cloud") {
        cloud::time(inputs.path())?;
    }
    if is_chosen("commands") {
        commands::time(&passes, &start_gateway(inputs.path(), Protocol::Text)?)?;
    }
    Ok(())
}

/// With no part named on the command line, all run.
fn is_chosen(part: &str) -> bool {
    let named: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    named.is_empty() || named.iter().any(|name| name.eq_ignore_ascii_case(part))
}

fn compare(by: &str, peer: &str, time_both: impl Fn() -> Result<(f64, f64)>) -> Result<()> {
    if !is_chosen(by) {
        return Ok(());
    }
    let mut ratios = Vec::new();
    for round in 1..=ROUNDS {
        let (own, others) = time_both()?;
        println!(
            "{by}, round {round}: Hubline {own:.0}/s, {peer} {others:.0}/s, ratio {:.2}",
            own / others
        );
        ratios.push(own / others);
    }
    ratios.sort_by(f64::total_cmp);
    println!("{by}: median ratio {:.2}", ratios[ROUNDS / 2]);
    Ok(())
}
