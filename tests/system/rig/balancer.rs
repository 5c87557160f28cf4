use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Cloud, free_port};

/// Hands each connection to the next node that takes it.
pub struct Balancer {
    pub url: String,
    is_dropped: Arc<AtomicBool>,
}

fn address(url: &str) -> String {
    url.split_once("//").unwrap().1.into()
}

impl Balancer {
    pub fn before(nodes: &[Cloud]) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
        let balancer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            is_dropped: Arc::default(),
        };
        let (addresses, is_dropped) = (
            Vec::from_iter(nodes.iter().map(|node| address(&node.url))),
            balancer.is_dropped.clone(),
        );
        std::thread::spawn(move || {
            let mut turns = addresses.iter().cycle();
            for near in listener
                .incoming()
                .flatten()
                .take_while(|_| !is_dropped.load(Ordering::Relaxed))
            {
                let Some(far) = turns
                    .by_ref()
                    .take(addresses.len())
                    .find_map(|address| TcpStream::connect(address).ok())
                else {
                    continue;
                };
                for (mut from, mut to) in [
                    (near.try_clone().unwrap(), far.try_clone().unwrap()),
                    (far, near),
                ] {
                    to.set_nodelay(true).ok();
                    std::thread::spawn(move || {
                        std::io::copy(&mut from, &mut to).ok();
                        to.shutdown(Shutdown::Both).ok();
                    });
                }
            }
        });
        balancer
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
        TcpStream::connect(address(&self.url)).ok();
    }
}
