//! Servers and commands, and what they use up.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const WAIT_AT_MOST: Duration = Duration::from_mins(15);
pub const MIB: f64 = (1 << 20) as f64;

/// `HUBLINE_BINARY` names another build to measure.
pub fn hubline(folder: &Path, words: &str) -> Command {
    let binary = std::env::var("HUBLINE_BINARY");
    let mut command = Command::new(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_hubline")));
    command.current_dir(folder).args(words.split(' '));
    command
}

/// The same command, started by another that keeps its process id.
pub fn under(wrapper: &str, command: &Command) -> Command {
    let mut words = wrapper.split(' ');
    let mut wrapped = Command::new(words.next().unwrap_or_default());
    wrapped
        .args(words)
        .arg(command.get_program())
        .args(command.get_args());
    wrapped.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    wrapped
}

#[derive(Clone, Copy, PartialEq)]
pub enum Disk {
    AsItIs,
    /// Each fsync takes 2 ms longer.
    Slow,
}

impl Disk {
    pub fn running(self, command: Command) -> Command {
        const DELAYING: &str = "strace -D -f -qq -o /dev/null --seccomp-bpf -e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_exit=2000";
        match self {
            Self::AsItIs => command,
            Self::Slow => under(DELAYING, &command),
        }
    }
}

pub fn output(mut command: Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}; is it installed?"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}

pub fn program(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

/// The seconds that it takes, and its most memory in MiB.
pub fn run_measured(command: &Command) -> Result<(f64, f64)> {
    let report = tempfile::NamedTempFile::new()?;
    let timing = under(
        &format!("time -f %M -o {}", report.path().display()),
        command,
    );
    let seconds = timed(|| output(timing))?;
    Ok((
        seconds,
        std::fs::read_to_string(&report)?.trim().parse::<f64>()? / 1024.0,
    ))
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    work().map(|_| started.elapsed().as_secs_f64())
}

pub fn wait_until(
    what: &str,
    look_every: Duration,
    mut is_so: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let started = Instant::now();
    while !is_so()? {
        ensure!(
            started.elapsed() < WAIT_AT_MOST,
            "gave up waiting until {what}"
        );
        std::thread::sleep(look_every);
    }
    Ok(())
}

pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let listeners = (0..N)
        .map(|_| TcpListener::bind("127.0.0.1:0"))
        .collect::<Result<Vec<_>, _>>()?;
    let ports = listeners
        .iter()
        .map(|listener| Ok(listener.local_addr()?.port()))
        .collect::<Result<Vec<_>>>()?;
    Ok(ports[..].try_into()?)
}

/// It is killed with SIGKILL when dropped.
pub struct Server(Child);

impl Server {
    pub fn start(mut command: Command, port: u16) -> Result<Self> {
        let child = command
            .stdout(Stdio::null())
            .env("HUBLINE_LOG", "error")
            .spawn();
        let mut server =
            Self(child.with_context(|| format!("cannot start {command:?}; is it installed?"))?);
        wait_until("it listens", Duration::from_millis(1), || {
            ensure!(server.0.try_wait()?.is_none(), "{command:?} has ended");
            Ok(TcpStream::connect(("127.0.0.1", port)).is_ok())
        })?;
        Ok(server)
    }

    pub fn usage(&self) -> Result<Usage> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let written = field(&format!("/proc/{}/io", self.0.id()), "write_bytes:")?;
        Usage::new(stat.split(' ').skip(13).take(2), written)
    }

    /// The most that it has had resident.
    pub fn memory_mib(&self) -> Result<f64> {
        Ok(field(&format!("/proc/{}/status", self.0.id()), "VmHWM:")? / 1024.0)
    }

    /// What is resident of the program's and the libraries' files, which the kernel can take back.
    pub fn mapped_mib(&self) -> Result<f64> {
        Ok(field(&format!("/proc/{}/status", self.0.id()), "RssFile:")? / 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn field(path: &str, name: &str) -> Result<f64> {
    let text = std::fs::read_to_string(path)?;
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(value
        .with_context(|| format!("{path} has no {name}"))?
        .parse()?)
}

/// So far.
pub struct Usage {
    cpu_seconds: f64,
    written_bytes: f64,
}

impl Usage {
    fn new<'a>(ticks: impl Iterator<Item = &'a str>, written_bytes: f64) -> Result<Self> {
        let ticks = ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(Self {
            cpu_seconds: ticks / 100.0,
            written_bytes,
        })
    }

    /// For work that several servers share. It includes the client.
    pub fn of_the_machine() -> Result<Self> {
        let stat = std::fs::read_to_string("/proc/stat")?;
        let fields = Vec::from_iter(stat.split_whitespace().take(8));
        let [user, nice, system, interrupts, soft_interrupts] =
            [1, 2, 3, 6, 7].map(|place| fields[place]);
        Self::new(
            [user, nice, system, interrupts, soft_interrupts].into_iter(),
            field("/proc/vmstat", "pgpgout")? * 1024.0,
        )
    }
}

/// A rate, and what each event has cost.
#[derive(Clone, Copy)]
pub struct Pace {
    pub rate: f64,
    cpu_us: f64,
    written_bytes: f64,
}

impl Pace {
    /// `work` returns how many events it has done, and in how many seconds.
    pub fn of(
        usage: impl Fn() -> Result<Usage>,
        work: impl FnOnce() -> Result<(usize, f64)>,
    ) -> Result<Self> {
        let (before, (count, seconds), after) = (usage()?, work()?, usage()?);
        let count = count as f64;
        Ok(Self {
            rate: count / seconds,
            cpu_us: (after.cpu_seconds - before.cpu_seconds) * 1e6 / count,
            written_bytes: (after.written_bytes - before.written_bytes) / count,
        })
    }
}

impl std::fmt::Display for Pace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:.0}/s ({:.2} µs of CPU, {:.0} bytes written)",
            self.rate, self.cpu_us, self.written_bytes
        )
    }
}
