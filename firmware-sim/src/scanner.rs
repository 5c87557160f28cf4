//! The device side of the `text` driver, over a real socket or pseudo-terminal.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::net::{TcpListener, TcpStream};

const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Framing {
    CrLf,
    StxEtx,
}

enum Port {
    Dials(SocketAddr),
    Listens(TcpListener),
    /// The far end is held open too: reading a terminal that nobody has open fails.
    Terminal {
        near: OwnedFd,
        _far: OwnedFd,
    },
}

struct Line {
    replies: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    frames: Box<dyn AsyncWrite + Send + Unpin>,
}

impl Line {
    fn new(
        replies: impl AsyncRead + Send + Unpin + 'static,
        frames: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self {
            replies: BufReader::new(Box::new(replies)),
            frames: Box::new(frames),
        }
    }
}

/// Like a real one, it keeps a scan until it is answered, and sends it again after reconnecting.
pub struct Scanner {
    port: Port,
    framing: Framing,
    line: Option<Line>,
}

impl Scanner {
    /// For a gateway that listens.
    pub fn dialling(gateway: SocketAddr, framing: Framing) -> Self {
        Self {
            port: Port::Dials(gateway),
            framing,
            line: None,
        }
    }

    /// For a gateway that connects. Port 0 takes any; the address is returned.
    pub async fn listening(port: u16, framing: Framing) -> io::Result<(Self, SocketAddr)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let address = listener.local_addr()?;
        Ok((
            Self {
                port: Port::Listens(listener),
                framing,
                line: None,
            },
            address,
        ))
    }

    /// Plugs in a serial scanner, with `path` as a link to its terminal. Dropping it unplugs it.
    pub fn serial(path: &Path, framing: Framing) -> io::Result<Self> {
        let near = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::grantpt(&near)?;
        pty::unlockpt(&near)?;
        let name = pty::ptsname(&near, Vec::new())?;
        let far = rustix::fs::open(
            &name,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        // Or the terminal would echo a scan that is sent before the gateway has opened it.
        let mut settings = termios::tcgetattr(&far)?;
        settings.make_raw();
        termios::tcsetattr(&far, OptionalActions::Now, &settings)?;
        rustix::io::ioctl_fionbio(&near, true)?;
        if path.is_symlink() {
            std::fs::remove_file(path)?;
        }
        rustix::fs::symlink(&name, path)?;
        Ok(Self {
            port: Port::Terminal { near, _far: far },
            framing,
            line: None,
        })
    }

    /// Returns the gateway's reply, a line, however long that takes.
    pub async fn scan(&mut self, text: &str) -> String {
        let frame = match self.framing {
            Framing::CrLf => format!("{text}\r\n"),
            Framing::StxEtx => format!("\x02{text}\x03"),
        };
        loop {
            match self.try_scan(frame.as_bytes()).await {
                Ok(reply) => return reply,
                Err(_) => tokio::time::sleep(RETRY_AFTER).await,
            }
        }
    }

    async fn try_scan(&mut self, frame: &[u8]) -> io::Result<String> {
        let mut line = match self.line.take() {
            Some(line) => line,
            None => self.connect().await?,
        };
        line.frames.write_all(frame).await?;
        let mut reply = String::new();
        line.replies.read_line(&mut reply).await?;
        let reply = reply
            .strip_suffix('\n')
            .ok_or(io::ErrorKind::UnexpectedEof)?
            .trim_end()
            .into();
        self.line = Some(line);
        Ok(reply)
    }

    async fn connect(&mut self) -> io::Result<Line> {
        let socket = match &self.port {
            Port::Dials(gateway) => TcpStream::connect(gateway).await?,
            Port::Listens(listener) => listener.accept().await?.0,
            Port::Terminal { near, .. } => {
                let replies = pipe::Receiver::from_owned_fd_unchecked(near.try_clone()?)?;
                return Ok(Line::new(
                    replies,
                    pipe::Sender::from_owned_fd_unchecked(near.try_clone()?)?,
                ));
            }
        };
        socket.set_nodelay(true)?;
        let (replies, frames) = socket.into_split();
        Ok(Line::new(replies, frames))
    }
}
