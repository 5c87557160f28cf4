use hubline_service::process::Trouble;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

/// The state of the way to one scanner.
pub struct Health {
    pub trouble: Trouble,
    pub connections: Gauge,
    pub connects: Counter,
    /// Connections from outside the allow-list, or past the limit.
    pub refused: Counter,
}

impl Health {
    pub fn new(scanner: &str) -> Self {
        Self {
            trouble: Trouble::new(format!("scanner {scanner:?}")),
            connections: Gauge::default(),
            connects: Counter::default(),
            refused: Counter::default(),
        }
    }
}
