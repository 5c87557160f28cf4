//! Scans validated, fsynced and answered, beside Redis appending the same texts with `appendfsync always`.
//! One client drives both. `docs/performance.md` has the method.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hubline_sim::Label;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const PARCELS: u64 = 1_000_000;
const DESTINATIONS: u64 = 100;
const CONNECTIONS: usize = 8;
const IN_FLIGHT: usize = 64;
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

/// The requests of one connection, laid end to end.
#[derive(Default)]
struct Requests {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// Sends a new request for each reply.
async fn converse(port: u16, requests: Arc<Requests>, lines_a_reply: usize) -> Result<()> {
    let mut socket = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
    socket.set_nodelay(true)?;
    let (mut buffer, mut lines, mut sent_bytes) = (vec![0; 1 << 16], 0, 0);
    while lines < requests.ends.len() * lines_a_reply {
        let allowed = (lines / lines_a_reply + IN_FLIGHT).min(requests.ends.len());
        socket
            .write_all(&requests.bytes[sent_bytes..requests.ends[allowed - 1]])
            .await?;
        sent_bytes = requests.ends[allowed - 1];
        let len = socket.read(&mut buffer).await?;
        ensure!(len > 0, "the server hung up");
        lines += buffer[..len].iter().filter(|&&byte| byte == b'\n').count();
    }
    Ok(())
}

/// Returns replies a second over all passes.
fn drive(
    passes: &[Vec<String>],
    ports: &[u16],
    lines_a_reply: usize,
    encode: fn(&str) -> String,
) -> Result<f64> {
    let deal = |texts: &[String]| {
        let mut requests = Requests::default();
        for text in texts {
            requests.bytes.extend(encode(text).bytes());
            requests.ends.push(requests.bytes.len());
        }
        Arc::new(requests)
    };
    let dealt: Vec<Vec<_>> = passes
        .iter()
        .map(|texts| {
            texts
                .chunks(texts.len().div_ceil(CONNECTIONS))
                .map(deal)
                .collect()
        })
        .collect();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let started = Instant::now();
    for (pass, &port) in dealt.iter().zip(ports.iter().cycle()) {
        let connections = pass
            .iter()
            .map(|requests| converse(port, requests.clone(), lines_a_reply));
        let outcomes = runtime.block_on(async {
            connections
                .collect::<tokio::task::JoinSet<_>>()
                .join_all()
                .await
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(count(passes) as f64 / started.elapsed().as_secs_f64())
}

fn count(passes: &[Vec<String>]) -> usize {
    passes.iter().map(Vec::len).sum()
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

fn time_hubline(passes: &[Vec<String>], inputs: &Path) -> Result<f64> {
    let (folder, [web, ports @ ..]) = (tempfile::tempdir_in(inputs)?, free_ports::<5>()?);
    let mut config = format!("hub = \"HUB-0\"\n[web]\nlisten = \"127.0.0.1:{web}\"\n");
    for (role, port) in ROLES.iter().zip(ports) {
        config +=
            &format!("[[scanner]]\nid = \"{role}-1\"\nrole = \"{role}\"\ndriver = \"text\"\n");
        config += &format!(
            "listen = \"127.0.0.1:{port}\"\nreply = \"{{code}},{{verdict}},{{chute}}\\r\\n\"\n"
        );
    }
    std::fs::write(folder.path().join("hub.toml"), config)?;
    let gateway = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hubline"));
        command.current_dir(&folder).arg("gateway").args(arguments);
        command
    };
    output(&mut gateway(&["import", "shipments", "../shipments.csv"]))?;
    output(&mut gateway(&["import", "sort-plan", "../sort-plan.csv"]))?;
    let server = Server::start(&mut gateway(&["run"]), ports[3])?;
    let rate = drive(passes, &ports, 1, |text| format!("{text}\r\n"))?;
    drop(server);
    let status: serde_json::Value =
        serde_json::from_str(&output(&mut gateway(&["status", "--json"]))?)?;
    ensure!(
        status["backlog"] == count(passes),
        "after SIGKILL the journal holds {} events",
        status["backlog"]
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
    let add = |text: &str| {
        format!(
            "*5\r\n$4\r\nXADD\r\n$5\r\nscans\r\n$1\r\n*\r\n$4\r\ncode\r\n${}\r\n{text}\r\n",
            text.len()
        )
    };
    let rate = drive(passes, &[port], 2, add)?;
    let stored =
        output(Command::new("redis-cli").args(["-p", &port.to_string(), "XLEN", "scans"]))?;
    ensure!(
        stored.trim() == count(passes).to_string(),
        "Redis holds {stored} entries"
    );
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
    let mut ratios = Vec::new();
    for round in 1..=ROUNDS {
        let (hubline, redis) = (
            time_hubline(&passes, inputs.path())?,
            time_redis(&passes, inputs.path())?,
        );
        println!(
            "round {round}: Hubline {hubline:.0}/s, Redis {redis:.0}/s, ratio {:.2}",
            hubline / redis
        );
        ratios.push(hubline / redis);
    }
    ratios.sort_by(f64::total_cmp);
    println!("median ratio {:.2}", ratios[ROUNDS / 2]);
    Ok(())
}
