use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::str::FromStr;
use std::task::{Context, Poll};
use std::time::Duration;

use serialport::{DataBits, ErrorKind, Parity, SerialPortType, StopBits, TTYPort};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe;

use super::Connection;
use crate::{Cause, Diagnosis};

#[derive(Clone, Debug)]
pub struct SerialPort {
    pub path: PathBuf,
    pub baud: u32,
    pub framing: Framing,
}

/// Data bits, parity and stop bits, written as in `8N1`.
#[derive(Clone, Copy, Debug)]
pub struct Framing(DataBits, Parity, StopBits);

impl Default for Framing {
    fn default() -> Self {
        Self(DataBits::Eight, Parity::None, StopBits::One)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "write data bits (5 to 8), parity (N, E or O) and stop bits (1 or 2), as in \"8N1\" or \"7E1\""
)]
pub struct InvalidFraming;

impl FromStr for Framing {
    type Err = InvalidFraming;

    fn from_str(text: &str) -> Result<Self, InvalidFraming> {
        let &[data_bits, parity, stop_bits] = text.as_bytes() else {
            return Err(InvalidFraming);
        };
        let parity = match parity.to_ascii_uppercase() {
            b'N' => Parity::None,
            b'E' => Parity::Even,
            b'O' => Parity::Odd,
            _ => return Err(InvalidFraming),
        };
        match (
            data_bits.wrapping_sub(b'0').try_into(),
            stop_bits.wrapping_sub(b'0').try_into(),
        ) {
            (Ok(data_bits), Ok(stop_bits)) => Ok(Self(data_bits, parity, stop_bits)),
            _ => Err(InvalidFraming),
        }
    }
}

impl SerialPort {
    pub(super) async fn open(self) -> Result<Connection, Diagnosis> {
        let Framing(data_bits, parity, stop_bits) = self.framing;
        let settings = serialport::new(self.path.to_string_lossy(), self.baud)
            .data_bits(data_bits)
            .parity(parity)
            .stop_bits(stop_bits);
        // A USB adapter can take seconds to open.
        let opened = tokio::task::spawn_blocking(|| settings.open_native())
            .await
            .map_err(|error| Diagnosis::new(Cause::Other, error))?;
        opened.and_then(|port| Ok(connect(port)?)).map_err(|error| {
            let (cause, remedy) = match error.kind() {
                ErrorKind::Io(io::ErrorKind::PermissionDenied) => (Cause::NoPermission, "add the user to the dialout group".into()),
                ErrorKind::Io(io::ErrorKind::NotFound) => {
                    (Cause::Unplugged, "plug the scanner in, or correct the path; `hubline gateway devices` lists the ports".into())
                }
                ErrorKind::NoDevice => {
                    let holder = self.holder(std::process::id()).unwrap_or("the other program".into());
                    (Cause::PortBusy, format!("stop {holder}, which has it open"))
                }
                _ => (Cause::Other, "check that it is a serial port".to_owned()),
            };
            Diagnosis::new(cause, format!("{}: {error}; {remedy}", self.path.display()))
        })
    }

    /// For a port that was closed a moment ago, and may still be closing.
    pub(crate) async fn open_soon(self) -> Result<Connection, Diagnosis> {
        for _ in 0..20 {
            match self.clone().open().await {
                Err(found) if found.cause == Cause::PortBusy => {
                    tokio::time::sleep(Duration::from_millis(25)).await
                }
                opened => return opened,
            }
        }
        self.open().await
    }
}

impl SerialPort {
    /// Another process than `own` that has it open. Only root sees those of other users.
    pub fn holder(&self, own: u32) -> Option<String> {
        let port = self.path.canonicalize().ok()?;
        std::fs::read_dir("/proc")
            .ok()?
            .flatten()
            .find_map(|process| {
                let id = process
                    .file_name()
                    .to_str()?
                    .parse::<u32>()
                    .ok()
                    .filter(|id| *id != own)?;
                let mut files = std::fs::read_dir(process.path().join("fd")).ok()?.flatten();
                files.find(|file| file.path().read_link().is_ok_and(|target| target == port))?;
                let name = std::fs::read_to_string(process.path().join("comm")).ok()?;
                Some(format!("process {id} ({})", name.trim().escape_debug()))
            })
    }
}

/// A serial port of this machine.
pub struct PluggedSerial {
    /// A name that outlasts replugging, if it has one.
    pub path: PathBuf,
    pub name: String,
}

impl PluggedSerial {
    pub fn all() -> anyhow::Result<Vec<Self>> {
        // serialport panics without it.
        if !Path::new("/sys/class/tty").is_dir() {
            return Ok(Vec::new());
        }
        let links = ["/dev/serial/by-id", "/dev/serial/by-path"]
            .into_iter()
            .flat_map(std::fs::read_dir)
            .flatten()
            .flatten();
        let links: Vec<_> = links.map(|link| link.path()).collect();
        let describe = |port: serialport::SerialPortInfo| {
            let node = Path::new("/dev").join(Path::new(&port.port_name).file_name()?);
            let lasting = links
                .iter()
                .find(|link| link.canonicalize().is_ok_and(|target| target == node));
            let name = match port.port_type {
                SerialPortType::UsbPort(usb) => {
                    let words =
                        Vec::from_iter(usb.manufacturer.into_iter().chain(usb.product)).join(" ");
                    format!("{words}, USB {:04x}:{:04x}", usb.vid, usb.pid)
                }
                _ => "built in".into(),
            };
            Some(Self {
                path: lasting.cloned().unwrap_or(node),
                name,
            })
        };
        let mut ports: Vec<_> = serialport::available_ports()?
            .into_iter()
            .filter_map(describe)
            .collect();
        ports.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(ports)
    }
}

/// serialport sets the line up. After that it is a file descriptor that tokio can wait on, as it does on a pipe.
fn connect(port: TTYPort) -> io::Result<Connection> {
    let descriptor = duplicate(&port)?;
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    let writer = pipe::Sender::from_owned_fd_unchecked(descriptor.try_clone()?)?;
    let receiver = pipe::Receiver::from_owned_fd_unchecked(descriptor)?;
    Ok(Connection {
        reader: Box::new(Reader {
            receiver,
            _port: ClosedOffThread(Some(port)),
        }),
        writer: Box::new(writer),
    })
}

#[expect(unsafe_code, reason = "serialport offers only the raw descriptor")]
fn duplicate(port: &TTYPort) -> io::Result<OwnedFd> {
    // SAFETY: `port` keeps the descriptor open for as long as it is borrowed.
    unsafe { BorrowedFd::borrow_raw(port.as_raw_fd()) }.try_clone_to_owned()
}

struct Reader {
    receiver: pipe::Receiver,
    _port: ClosedOffThread,
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.receiver).poll_read(context, buffer)
    }
}

/// The last close of a port waits up to 30 seconds for unsent bytes, and the other scanners must not wait with it.
struct ClosedOffThread(Option<TTYPort>);

impl Drop for ClosedOffThread {
    fn drop(&mut self) {
        let port = self.0.take();
        tokio::task::spawn_blocking(|| drop(port));
    }
}
