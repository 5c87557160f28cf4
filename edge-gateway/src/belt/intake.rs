//! Collects what a codec puts out.

use std::sync::Arc;

use hubline_drivers::{Host, Notice, Scan, Watch};

use super::Port;
use super::replies::Replies;
use crate::config::Config;
use crate::floor::Read;

pub struct Intake {
    port: Arc<Port>,
    /// Taken anew for each run of bytes.
    pub config: Arc<Config>,
    pub watch: Watch,
    /// Not decided yet, and the replies that go with them.
    pub reads: Vec<Read>,
    pub replies: Vec<u8>,
    /// For a sorter, these are no acknowledgements.
    pub chutes: Vec<u8>,
    pub owed: Replies,
    pub hung_up: bool,
}

impl Intake {
    pub fn new(port: Arc<Port>) -> Self {
        Self {
            config: port.floor.config(),
            watch: port.watch(),
            port,
            reads: Vec::new(),
            replies: Vec::new(),
            chutes: Vec::new(),
            owed: Replies::default(),
            hung_up: false,
        }
    }
}

impl Host for Intake {
    fn scan(&mut self, scan: Scan<'_>) {
        self.reads.push(
            self.port
                .identify(scan, &self.config.labels, &mut self.watch),
        );
    }

    fn send(&mut self, bytes: &[u8]) {
        self.owed.send(bytes);
    }

    fn acknowledge(&mut self, bytes: &[u8]) {
        self.replies.extend_from_slice(bytes);
    }

    fn owes(&self) -> bool {
        !self.replies.is_empty() || self.owed.waits_for_disk()
    }

    fn withdraw(&mut self) {
        self.replies.clear();
        self.owed.withdraw();
    }

    fn notice(&mut self, notice: Notice) {
        self.watch.notice(&notice);
        self.hung_up |= notice == Notice::HangUp;
    }
}
