//! Logging, signals and threads.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
pub use tokio_util::sync::CancellationToken as Shutdown;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::Backoff;

const QUEUED_LOG_LINES: usize = 2000;
const LOG_VARIABLE: &str = "HUBLINE_LOG";
/// librdkafka logs every failed try. Our own workers report the cause once.
const DEFAULT_LOG_FILTER: &str = "info,librdkafka=off,rdkafka=off";

static RECENT_LOG: parking_lot::Mutex<VecDeque<u8>> = parking_lot::Mutex::new(VecDeque::new());
const RECENT_LOG_BYTES: usize = 256 << 10;

/// Standard error, with its last lines kept.
struct Remembered;

impl Write for Remembered {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut recent = RECENT_LOG.lock();
        recent.extend(line);
        let excess = recent.len().saturating_sub(RECENT_LOG_BYTES);
        recent.drain(..excess);
        drop(recent);
        io::stderr().write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn recent_log() -> String {
    String::from_utf8_lossy(RECENT_LOG.lock().make_contiguous()).into()
}

/// Logs go to standard error, so that standard output holds only what a command was asked for.
/// They pass through a queue that drops lines when it is full, because a log that nobody reads must not stop the belt.
/// Dropping the result flushes it.
pub fn start_logging() -> Result<WorkerGuard> {
    // What comes later overrides.
    let wishes = std::env::var(LOG_VARIABLE)
        .map(|wishes| format!(",{wishes}"))
        .unwrap_or_default();
    let filter: Targets = format!("{DEFAULT_LOG_FILTER}{wishes}")
        .parse()
        .with_context(|| format!("{LOG_VARIABLE} should be a level, such as debug"))?;
    let (queue, flush) = NonBlockingBuilder::default()
        .buffered_lines_limit(QUEUED_LOG_LINES)
        .finish(Remembered);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(queue)
        .with_target(false)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .init();
    Ok(flush)
}

/// Cancelled by SIGINT or SIGTERM. A second signal ends the process at once: nothing depends on a clean stop.
pub fn shutdown_on_signal() -> Result<Shutdown> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let shutdown = Shutdown::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if trigger.is_cancelled() {
                std::process::exit(1);
            }
            trigger.cancel();
        }
    });
    Ok(shutdown)
}

/// The usual soft limit of 1,024 is less than the connections of 500 hubs.
pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .ok();
}

/// Runs work that waits for a disk, off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

pub fn spawn_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>> {
    let span = tracing::Span::current();
    let thread = std::thread::Builder::new()
        .name(name.into())
        .spawn(move || span.in_scope(work));
    thread.with_context(|| format!("cannot start the {name} thread"))
}

/// A thread that runs `work` until shutdown, and starts it afresh after each error. `work` clears the trouble once it
/// is going well.
pub fn spawn_worker(
    name: &str,
    trouble: Arc<Trouble>,
    shutdown: &Shutdown,
    mut work: impl FnMut(&Trouble) -> Result<()> + Send + 'static,
) -> Result<std::thread::JoinHandle<()>> {
    let (shutdown, mut backoff) = (shutdown.clone(), Backoff::default());
    spawn_thread(name, move || {
        while let Err(cause) = work(&trouble)
            && !shutdown.is_cancelled()
        {
            if trouble.current().is_none() {
                backoff.reset();
            }
            trouble.report(cause);
            if !rest(backoff.next_wait(), &shutdown) {
                break;
            }
        }
    })
}

/// The trouble of something that keeps retrying. It is logged when it begins and ends, and a change of cause at most
/// once a minute: a dead link fails in a slightly different way each time.
pub struct Trouble {
    subject: String,
    current: parking_lot::Mutex<Option<Reported>>,
}

struct Reported {
    cause: String,
    logged_at: Instant,
}

impl Trouble {
    pub fn new(subject: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            current: None.into(),
        }
    }

    pub fn report(&self, cause: impl Display) {
        let cause = format!("{cause:#}");
        let mut current = self.current.lock();
        match &mut *current {
            Some(known)
                if known.cause == cause || known.logged_at.elapsed() < Duration::from_mins(1) =>
            {
                known.cause = cause
            }
            _ => {
                *current = Some(Reported {
                    cause: cause.clone(),
                    logged_at: Instant::now(),
                });
                drop(current);
                tracing::warn!("{}: {cause}", self.subject);
            }
        }
    }

    pub fn clear(&self) {
        if self.current.lock().take().is_some() {
            tracing::info!("{}: working again", self.subject);
        }
    }

    pub fn current(&self) -> Option<String> {
        self.current
            .lock()
            .as_ref()
            .map(|reported| reported.cause.clone())
    }
}

/// Sleeps, but not much past shutdown. Returns whether to go on.
pub fn rest(time: Duration, shutdown: &Shutdown) -> bool {
    let until = Instant::now() + time;
    while !shutdown.is_cancelled() && Instant::now() < until {
        std::thread::sleep(
            until
                .saturating_duration_since(Instant::now())
                .min(Duration::from_millis(50)),
        );
    }
    !shutdown.is_cancelled()
}
