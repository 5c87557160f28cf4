//! A part of a page that is drawn again every second, for `live.js`.

use std::time::{Duration, Instant};

use anyhow::Result;
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;

pub const EVERY: Duration = Duration::from_secs(1);

/// Well under a server's connections, so that screens cannot crowd out people at work.
static VIEWERS: Semaphore = Semaphore::const_new(100);

/// A picture is drawn only when the connection has taken the last, so nothing queues up for a slow browser, and the server
/// drops one that takes nothing. Each picture's id is its age in the stream, by which the page knows a late one.
/// `None` from `draw` tells the page to load itself again, and ends the stream.
pub fn stream<F>(draw: impl FnMut() -> F + Send + 'static) -> Response
where
    F: Future<Output = Result<Option<String>>> + Send,
{
    let Ok(seat) = VIEWERS.try_acquire() else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let mut ticks = tokio::time::interval(EVERY);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let started = Instant::now();
    let pictures =
        futures_util::stream::unfold(Some((draw, ticks, seat)), move |going| async move {
            let (mut draw, mut ticks, seat) = going?;
            ticks.tick().await;
            let event = Event::default().id(started.elapsed().as_millis().to_string());
            Some(match draw().await {
                Ok(Some(html)) => (
                    Ok(event.data(html.replace('\r', ""))),
                    Some((draw, ticks, seat)),
                ),
                last => (last.map(|_| event.event("reload").data("reload")), None),
            })
        });
    Sse::new(pictures).into_response()
}
