//! A serial port, as a link to a pseudo-terminal.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use hubline_drivers::transport::Connection;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use tokio::net::unix::pipe;

/// Written bytes take a moment to show at the far end.
const DRAIN_POLL: Duration = Duration::from_millis(50);

pub struct Terminal {
    link: PathBuf,
    /// Held open, because reading a terminal that nobody has open fails.
    far: Option<OwnedFd>,
}

impl Terminal {
    pub fn at(link: &Path) -> Result<Self> {
        let is_free = link
            .read_link()
            .map_or(!link.exists(), |target| target.starts_with("/dev/pts"));
        let shown = link.display();
        ensure!(
            is_free && !link.starts_with("/dev"),
            "{shown} is the place of a real port; try serial = \"tty-sim\""
        );
        ensure!(
            link.parent().is_none_or(|folder| folder.join(".").is_dir()),
            "{shown} is in a folder that does not exist"
        );
        Ok(Self {
            link: link.into(),
            far: None,
        })
    }

    pub fn plug_in(&mut self) -> io::Result<Connection> {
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
        self.remove_link();
        rustix::fs::symlink(&name, &self.link)?;
        self.far = Some(far);
        Ok(Connection {
            reader: Box::new(pipe::Receiver::from_owned_fd_unchecked(near.try_clone()?)?),
            writer: Box::new(pipe::Sender::from_owned_fd_unchecked(near)?),
        })
    }

    pub async fn drain(&self) -> io::Result<()> {
        while let Some(far) = &self.far {
            tokio::time::sleep(DRAIN_POLL).await;
            if rustix::io::ioctl_fionread(far)? == 0 {
                break;
            }
        }
        Ok(())
    }

    /// The system gives a terminal's number to the next who asks, and the gateway must not open that.
    fn remove_link(&self) {
        if self.link.is_symlink() {
            std::fs::remove_file(&self.link).ok();
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.remove_link();
    }
}
