//! Who is asking, and how to speak to them: what every page and action starts from.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hubline_parcel::{ChuteReason, EventType, Fact, HubCode, Timestamp, Verdict};
use hubline_service::http::Peer;
use hubline_web::words::Language;
use hubline_web::{cookies, guard};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Failure, Site, actions};
use crate::config::calendar::second_of;
use crate::config::{Config, is_loopback_host};
use crate::desk::Desk;
use crate::staff::{Right, User};
use crate::words::{Phrase, phrase};

#[derive(Clone)]
pub struct Ui {
    pub site: Arc<Site>,
    config: Arc<Config>,
    /// For looking only.
    pub desk: Desk,
    pub user: Option<User>,
    pub token: Option<String>,
    pub peer: IpAddr,
    /// The browser is on the gateway itself.
    pub is_local: bool,
    pub language: Language,
    /// `light`, `dark`, or `auto` for the device's own choice.
    pub theme: &'static str,
    /// The path and the query.
    pub address: String,
    pub unacknowledged_alerts: usize,
}

/// Checks where a request comes from, finds its session, and tells of its failure.
pub async fn attend(
    State(site): State<Arc<Site>>,
    Extension(Peer(peer)): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let (headers, config, method) = (
        request.headers(),
        site.insight.config(),
        request.method().clone(),
    );
    let forbidden = |id| Failure::new(StatusCode::FORBIDDEN, phrase!(id));
    let host = guard::host(headers)
        .filter(|host| guard::is_our_host(host, &config.web_names))
        .ok_or_else(|| forbidden("unknown-host"))?;
    let is_switch = site.cable.is_some() && request.uri().path().starts_with("/link/");
    let is_ours = guard::is_same_origin(headers)
        && (method.is_safe() || is_switch || guard::has_csrf_token(headers));
    let token = cookies::read(headers, &site.door.cookie_name);
    let (user, unacknowledged_alerts) = match (token.clone(), method.is_safe()) {
        (Some(token), is_page) => {
            site.run(move |site| {
                Ok((
                    site.staff.lock().user(&token)?,
                    if is_page {
                        site.insight.unacknowledged_alerts()?
                    } else {
                        0
                    },
                ))
            })
            .await?
        }
        (None, _) => (None, 0),
    };
    let (peer, theme) = (
        peer.ip().to_canonical(),
        cookies::read(headers, "hubline-theme"),
    );
    let ui = Ui {
        desk: site.desk.hasty(),
        user,
        token,
        peer,
        is_local: peer.is_loopback()
            && is_loopback_host(&host)
            && !["forwarded", "x-forwarded-for"]
                .iter()
                .any(|proxys| headers.contains_key(*proxys)),
        language: cookies::read(headers, "hubline-language")
            .and_then(|tag| Language::of_tag(&tag))
            .or(config.language)
            .or(Language::of_browser(headers))
            .unwrap_or_default(),
        theme: ["light", "dark"]
            .into_iter()
            .find(|known| Some(*known) == theme.as_deref())
            .unwrap_or("auto"),
        address: request
            .uri()
            .path_and_query()
            .map(ToString::to_string)
            .unwrap_or_default(),
        unacknowledged_alerts,
        site: site.clone(),
        config,
    };
    request.extensions_mut().insert(ui.clone());
    let mut response = if is_ours {
        next.run(request).await
    } else {
        forbidden("not-from-our-page").into_response()
    };
    if let Some(failure) = response.extensions_mut().remove::<Failure>() {
        response = failure.tell(ui, &method);
    }
    guard::protect(response.headers_mut());
    Ok(response)
}

/// Taking a [`Ui`] makes a handler need a login. This is for the few that do not.
pub type Anyone = Extension<Ui>;

impl<S: Sync> FromRequestParts<S> for Ui {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut axum::http::request::Parts,
        _: &S,
    ) -> Result<Self, Failure> {
        let ui: Self = parts.extensions.remove().ok_or_else(Failure::not_found)?;
        ui.require(Right::Look)?;
        Ok(ui)
    }
}

pub fn escaped(text: &str) -> impl Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

/// A message that a template can give arguments to.
pub struct Said(Phrase, Language);

impl Said {
    pub fn with(self, name: &str, value: impl Display) -> Self {
        Self(self.0.with(name, value), self.1)
    }
}

impl Display for Said {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.in_language(self.1))
    }
}

/// Templates pass references of any depth.
pub trait Moment {
    fn second(&self) -> i64;
}

impl Moment for i64 {
    fn second(&self) -> i64 {
        *self
    }
}

impl Moment for Timestamp {
    fn second(&self) -> i64 {
        second_of(*self)
    }
}

impl<T: Moment> Moment for &T {
    fn second(&self) -> i64 {
        T::second(self)
    }
}

/// A state in a word, with the mood that gives it its colour and its symbol.
pub struct Tag {
    pub mood: &'static str,
    pub text: Said,
}

impl Ui {
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn hub(&self) -> &HubCode {
        &self.config().hub
    }

    pub fn require(&self, right: Right) -> Result<&User, Failure> {
        match &self.user {
            Some(user) if user.role.may(right) => Ok(user),
            Some(user) => Err(Failure::new(
                StatusCode::FORBIDDEN,
                phrase!(if user.by_badge {
                    "needs-password"
                } else {
                    "not-allowed"
                }),
            )),
            None => Err(Failure::new(
                StatusCode::UNAUTHORIZED,
                phrase!("sign-in-first"),
            )),
        }
    }

    pub fn has(&self, right: Right) -> bool {
        self.user.as_ref().is_some_and(|user| user.role.may(right))
    }

    pub fn may(&self, action: &str) -> bool {
        actions::right_for(action).is_some_and(|right| self.has(right))
    }

    pub fn is_at(&self, paths: &str) -> bool {
        let first = self.address.split(['/', '?']).nth(1).unwrap_or_default();
        paths
            .split(' ')
            .any(|path| path.trim_start_matches('/') == first)
    }

    pub fn say(&self, id: &str) -> Said {
        Said(Phrase::new(id), self.language)
    }

    /// One of a family of messages, such as the verdicts.
    pub fn word(&self, family: &str, member: impl Display) -> Said {
        self.say(&format!("{family}-{member}"))
    }

    pub fn tag(&self, mood: &'static str, id: &str) -> Tag {
        Tag {
            mood,
            text: self.say(id),
        }
    }

    /// Refusals are written to follow a command's "error:".
    pub fn sentence(&self, phrase: &Phrase) -> String {
        let text = phrase.in_language(self.language);
        let mut letters = text.chars();
        let first = letters.next().into_iter().flat_map(char::to_uppercase);
        if phrase.id == "bad-file" {
            text.clone()
        } else {
            first.chain(letters).collect()
        }
    }

    pub fn number(&self, number: impl Display) -> String {
        let (digits, separator) = (
            number.to_string(),
            self.say("thousands-separator").to_string(),
        );
        let groups: Vec<_> = digits
            .as_bytes()
            .rchunks(3)
            .rev()
            .map(String::from_utf8_lossy)
            .collect();
        groups.join(&separator)
    }

    pub fn decimal(&self, number: f64, places: usize) -> String {
        format!("{number:.places$}").replace('.', &self.say("decimal-separator").to_string())
    }

    pub fn percent(&self, percent: Option<f64>) -> String {
        // Rounded down, so that 100% means every one.
        percent.map_or("–".into(), |percent| {
            self.decimal((percent * 10.0).floor() / 10.0, 1) + "%"
        })
    }

    pub fn duration(&self, duration: &Duration) -> Said {
        match duration.as_secs() {
            count @ ..120 => self.say("seconds").with("count", count),
            seconds @ ..7200 => self.say("minutes").with("count", seconds / 60),
            seconds @ ..172_800 => self.say("hours").with("count", seconds / 3600),
            seconds => self.say("days").with("count", seconds / 86_400),
        }
    }

    pub fn local(&self, moment: impl Moment, format: &str) -> String {
        self.config()
            .calendar
            .local(moment.second())
            .strftime(format)
            .to_string()
    }

    pub fn date(&self, moment: impl Moment) -> String {
        self.local(moment, &self.say("date-format").to_string())
    }

    pub fn clock(&self, moment: impl Moment) -> String {
        self.local(moment, "%H:%M")
    }

    pub fn now(&self) -> Timestamp {
        hubline_service::now()
    }

    /// With its date, unless that is today.
    pub fn time(&self, moment: impl Moment) -> String {
        let (date, time) = (self.date(&moment), self.local(&moment, "%H:%M:%S"));
        if date == self.date(self.now()) {
            time
        } else {
            format!("{date} {time}")
        }
    }

    /// What came of a scan.
    pub fn outcome(&self, fact: &Fact) -> Tag {
        match (fact.chute_reason, fact.verdict) {
            (Some(ChuteReason::Held), _) => self.tag("hold", "outcome-held"),
            (Some(ChuteReason::Refused), _) => self.tag("stop", "outcome-refused"),
            (_, Some(Verdict::NoRead)) => self.tag("stop", "outcome-no_read"),
            (_, Some(Verdict::Conflict)) => self.tag("stop", "outcome-conflict"),
            (_, Some(Verdict::Unknown)) => self.tag("doubt", "outcome-unknown"),
            _ if fact.missorted => self.tag("doubt", "outcome-missorted"),
            (_, Some(Verdict::Gap)) => self.tag("good", "outcome-gap"),
            // Sorting leaves the status that the arrival gave.
            (_, Some(Verdict::Repeat)) if fact.event_type != EventType::Sort => {
                self.tag("again", "outcome-repeat")
            }
            _ => self.tag("good", "outcome-ok"),
        }
    }

    /// The same, as a sentence.
    pub fn meaning(&self, fact: &Fact) -> Said {
        self.say(&format!("{}-meaning", self.outcome(fact).text.0.id))
    }
}
