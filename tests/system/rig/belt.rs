use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::PATIENCE;

/// A bare TCP connection to a scanner port.
pub struct Belt(BufReader<TcpStream>);

impl Belt {
    pub fn connect(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// A closed connection shows in the next reply.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).ok();
    }

    /// `None` if the connection has closed.
    pub fn reply(&mut self) -> Option<String> {
        let mut line = String::new();
        if let Err(error) = self.0.read_line(&mut line) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "no reply came");
        }
        line.strip_suffix("\r\n").map(String::from)
    }

    pub fn scan(&mut self, code: &str) -> String {
        self.send(format!("{code}\r\n"));
        self.reply().unwrap()
    }

    pub fn verdict(&mut self, code: &str) -> String {
        self.scan(code).split(',').nth(1).unwrap().into()
    }

    /// Keeps up to 64 in flight. `answered` is told how many replies have come. Stops early if the connection closes.
    pub fn scan_all(&mut self, codes: &[String], mut answered: impl FnMut(usize)) -> Vec<String> {
        let (mut unsent, mut replies) = (
            codes.chunks(32).map(|codes| codes.join("\r\n") + "\r\n"),
            Vec::new(),
        );
        self.send(unsent.next().unwrap_or_default());
        while replies.len() < codes.len() {
            if replies.len() % 32 == 0 {
                self.send(unsent.next().unwrap_or_default());
            }
            let Some(reply) = self.reply() else { break };
            replies.push(reply);
            answered(replies.len());
        }
        replies
    }

    pub fn is_silent_for(&mut self, time: Duration) -> bool {
        self.socket().set_read_timeout(Some(time)).unwrap();
        let silent = self
            .0
            .fill_buf()
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.socket().set_read_timeout(Some(PATIENCE)).unwrap();
        silent
    }
}
