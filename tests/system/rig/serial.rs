use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

/// A scanner with a baud rate of its own. A pseudo-terminal carries bytes whatever its rate, so this sends what a UART at
/// the rate that the port is set to would make of the scanner's bits.
pub struct SerialScanner {
    near: File,
    pub far: File,
    pub node: PathBuf,
    baud: u32,
}

impl SerialScanner {
    pub fn at(link: &Path, baud: u32) -> Self {
        let near =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&near).unwrap();
        let node = PathBuf::from(
            pty::ptsname(&near, Vec::new())
                .unwrap()
                .into_string()
                .unwrap(),
        );
        let far = rustix::fs::open(
            &node,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .unwrap();
        let mut settings = termios::tcgetattr(&far).unwrap();
        settings.make_raw();
        settings.set_speed(9600).unwrap();
        termios::tcsetattr(&far, OptionalActions::Now, &settings).unwrap();
        std::os::unix::fs::symlink(&node, link).unwrap();
        Self {
            near: near.into(),
            far: far.into(),
            node,
            baud,
        }
    }

    pub fn receive(&mut self) -> Vec<u8> {
        let mut buffer = [0; 4096];
        let len = self.near.read(&mut buffer).unwrap();
        buffer[..len].into()
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let reading = termios::tcgetattr(&self.far).unwrap().input_speed();
        self.near
            .write_all(&hubline_sim::received(bytes.as_ref(), self.baud, reading))
            .unwrap();
    }
}
