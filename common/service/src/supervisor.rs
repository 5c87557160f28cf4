//! Tells systemd how a daemon stands. Under any other parent these do nothing.

use sd_notify::NotifyState;

fn notify(states: &[NotifyState<'_>]) {
    if let Err(cause) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {cause}");
    }
}

pub fn ready() {
    notify(&[NotifyState::Ready]);
}

/// Until the next [`ready`].
pub fn reloading() {
    let now = NotifyState::monotonic_usec_now();
    notify(&Vec::from_iter(
        [NotifyState::Reloading].into_iter().chain(now),
    ));
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Feeds the watchdog for as long as `probe` keeps returning.
pub async fn keep_watch(probe: impl AsyncFn()) -> std::convert::Infallible {
    let Some(limit) = sd_notify::watchdog_enabled() else {
        return std::future::pending().await;
    };
    loop {
        probe().await;
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / 4).await;
    }
}
