use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::pin::Pin;
use std::str::FromStr;
use std::task::{Context, Poll};

use serialport::{DataBits, ErrorKind, Parity, StopBits, TTYPort};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe;

use super::Connection;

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
    pub(super) async fn open(self) -> Result<Connection, String> {
        let Framing(data_bits, parity, stop_bits) = self.framing;
        let settings = serialport::new(self.path.to_string_lossy(), self.baud)
            .data_bits(data_bits)
            .parity(parity)
            .stop_bits(stop_bits);
        // A USB adapter can take seconds to open.
        let opened = tokio::task::spawn_blocking(|| settings.open_native())
            .await
            .map_err(|cause| cause.to_string())?;
        opened.and_then(|port| Ok(connect(port)?)).map_err(|cause| {
            let remedy = match cause.kind() {
                ErrorKind::Io(io::ErrorKind::PermissionDenied) => {
                    "add the user to the dialout group"
                }
                ErrorKind::Io(io::ErrorKind::NotFound) => {
                    "plug the scanner in, or correct the path"
                }
                _ => "check that it is a serial port, and that no other program has it open",
            };
            format!("{}: {cause}; {remedy}", self.path.display())
        })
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
