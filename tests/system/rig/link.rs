use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::{Cloud, Hub, free_port};

/// A hub's way to the cloud, which may be slow, or swallow everything.
pub struct Link {
    url: String,
    ways: [Arc<Way>; 2],
    is_dropped: Arc<AtomicBool>,
}

struct Way {
    swallows: AtomicBool,
    a_byte: Duration,
    delay: Duration,
    busy_until: Mutex<Instant>,
}

impl Way {
    /// A connection that has lost a byte stays silent for good, and open, as when a router has forgotten it.
    fn carry(self: Arc<Self>, mut from: TcpStream, mut to: TcpStream) {
        let (under_way, arriving) = mpsc::channel::<(Instant, Vec<u8>)>();
        let _kept_open = to.try_clone();
        to.set_nodelay(true).ok();
        std::thread::spawn(move || {
            for (at, bytes) in arriving {
                std::thread::sleep(at.saturating_duration_since(Instant::now()));
                if bytes.is_empty() || to.write_all(&bytes).is_err() {
                    to.shutdown(Shutdown::Both).ok();
                }
            }
        });
        let (mut packet, mut is_dead) = ([0; 1400], false);
        loop {
            let count = from.read(&mut packet).unwrap_or(0);
            is_dead |= self.swallows.load(Ordering::Relaxed);
            if !is_dead {
                let mut busy_until = self.busy_until.lock().unwrap();
                *busy_until = Instant::now().max(*busy_until) + self.a_byte * count as u32;
                under_way
                    .send((*busy_until + self.delay, packet[..count].into()))
                    .ok();
            }
            if count == 0 {
                return;
            }
        }
    }
}

impl Link {
    /// The rate and the delay are of each way.
    pub fn to(cloud: &Cloud, bits_a_second: u32, delay: Duration) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
        let way = |()| Way {
            swallows: false.into(),
            a_byte: Duration::from_secs(8) / bits_a_second,
            delay,
            busy_until: Instant::now().into(),
        };
        let link = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            ways: [(); 2].map(way).map(Arc::new),
            is_dropped: Arc::default(),
        };
        let (far, [up, down], is_dropped) = (
            cloud.url.replace("http://", ""),
            link.ways.clone(),
            link.is_dropped.clone(),
        );
        std::thread::spawn(move || {
            for near in listener
                .incoming()
                .flatten()
                .take_while(|_| !is_dropped.load(Ordering::Relaxed))
            {
                let Ok(far) = TcpStream::connect(&far) else {
                    continue;
                };
                for (way, from, to) in [
                    (
                        up.clone(),
                        near.try_clone().unwrap(),
                        far.try_clone().unwrap(),
                    ),
                    (down.clone(), far, near),
                ] {
                    std::thread::spawn(move || way.carry(from, to));
                }
            }
        });
        link
    }

    pub fn quick(cloud: &Cloud) -> Self {
        Self::to(cloud, u32::MAX, Duration::ZERO)
    }

    /// Enrolled, and not started.
    pub fn hub(&self, code: &str, cloud: &Cloud) -> Hub {
        let hub = Hub::new(code, &format!("[cloud]\nurl = {:?}\n", self.url));
        hub.enrol(cloud);
        hub
    }

    pub fn swallow(&self, up: bool, down: bool) {
        self.ways
            .iter()
            .zip([up, down])
            .for_each(|(way, swallows)| way.swallows.store(swallows, Ordering::Relaxed));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
        TcpStream::connect(self.url.replace("http://", "")).ok();
    }
}
