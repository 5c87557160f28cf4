use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

/// A TCP link that can be cut. Cutting closes its connections, and new ones are closed until it is restored.
pub struct Cable {
    pub address: SocketAddr,
    /// True while it is plugged in.
    pub switch: watch::Sender<bool>,
    forwarding: JoinHandle<()>,
}

impl Cable {
    pub async fn lay(to: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (switch, plugged_in) = watch::channel(true);
        Ok(Self {
            address: listener.local_addr()?,
            switch,
            forwarding: tokio::spawn(forward(listener, to, plugged_in)),
        })
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.forwarding.abort();
    }
}

async fn forward(listener: TcpListener, to: SocketAddr, plugged_in: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    while let Ok((mut near, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let mut plugged_in = plugged_in.clone();
        connections.spawn(async move {
            let carry = async {
                let mut far = TcpStream::connect(to).await?;
                near.set_nodelay(true).and(far.set_nodelay(true))?;
                tokio::io::copy_bidirectional(&mut near, &mut far).await
            };
            tokio::select! {
                biased;
                _ = plugged_in.wait_for(|plugged_in| !plugged_in) => {}
                _ = carry => {}
            }
        });
    }
}
