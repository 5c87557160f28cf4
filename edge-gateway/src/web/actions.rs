//! Everything that a form can do, who may do it, and the record of who did.

use std::str::FromStr;

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use hubline_service::orders::Signature;
use hubline_web::form::Fields;
use serde::Serialize;
use tokio::sync::Semaphore;

use super::ui::Ui;
use super::{Failure, Routes, containers, parcels, people, plans, queues};
use crate::desk::Desk;
use crate::staff::Right;
use crate::words::{Phrase, phrase, refuse};

/// A phone's photo, or the largest sort plan.
const MAX_UPLOAD_MIB: usize = 16;
const MAX_FORM_BYTES: usize = 64 << 10;
const FORM_WITHIN: std::time::Duration = std::time::Duration::from_mins(2);

/// Each is held in memory.
static UPLOADS: Semaphore = Semaphore::const_new(4);

macro_rules! actions {
    ($($name:literal $right:ident $handler:path,)+) => {
        pub fn right_for(action: &str) -> Option<Right> {
            match action {
                $($name => Some(Right::$right),)+
                _ => None,
            }
        }

        async fn carry_out(action: &str, call: &Call) -> Result<Outcome, Failure> {
            match action {
                $($name => Ok($handler(call).await?),)+
                _ => Err(Failure::not_found()),
            }
        }

        #[cfg(test)]
        pub const ALL: &[&str] = &[$($name),+];
    };
}

actions! {
    "change-password"  Look        people::change_password,
    "acknowledge"      Acknowledge queues::acknowledge,
    "key-in"           Handle      queues::key_in,
    "dismiss"          Handle      queues::dismiss,
    "raise-exception"  Handle      parcels::raise_exception,
    "relabel"          Handle      parcels::relabel,
    "open-container"   Handle      containers::open,
    "seal-container"   Handle      containers::seal,
    "unload-container" Handle      containers::unload,
    "close-container"  Handle      containers::close,
    "add-plan"         Maintain    plans::add,
    "activate-plan"    Maintain    plans::activate,
    "roll-plan-back"   Maintain    plans::roll_back,
    "set-chute"        Maintain    plans::set_chute,
    "force-close"      Supervise   containers::force_close,
    "hold"             Supervise   parcels::hold,
    "release"          Supervise   parcels::release,
    "return"           Supervise   parcels::turn_back,
    "resolve"          Supervise   parcels::resolve,
    "void"             Supervise   parcels::void,
    "add-account"      Supervise   people::add,
    "set-role"         Supervise   people::set_role,
    "set-password"     Supervise   people::set_password,
    "set-badge"        Supervise   people::set_badge,
    "remove-badge"     Supervise   people::remove_badge,
    "remove-account"   Supervise   people::remove,
}

pub struct Form(pub Fields);

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        match tokio::time::timeout(FORM_WITHIN, Fields::read(request))
            .await
            .unwrap_or(Err(StatusCode::REQUEST_TIMEOUT))
        {
            Ok(fields) => Ok(Self(fields)),
            Err(status @ StatusCode::PAYLOAD_TOO_LARGE) => Err(Failure::new(
                status,
                phrase!("too-large", limit = MAX_UPLOAD_MIB),
            )),
            Err(status) => Err(Failure::new(status, phrase!("invalid-form"))),
        }
    }
}

impl Form {
    pub fn optional<T: FromStr>(&self, field: &str) -> Result<Option<T>> {
        self.0
            .filled(field)
            .map(|_| self.required(field))
            .transpose()
    }

    /// Fields that people type have a message that says what they may hold.
    pub fn required<T: FromStr>(&self, field: &str) -> Result<T> {
        match (
            self.0.text(field).trim().parse(),
            format!("invalid-{field}"),
        ) {
            (Ok(value), _) => Ok(value),
            (Err(_), id) if Phrase::new(&id).is_known() => refuse!(id),
            (Err(_), _) => refuse!("invalid-form"),
        }
    }

    pub fn new_password(&self) -> Result<&str> {
        match self.0.text("password") {
            password if password == self.0.text("again") => Ok(password),
            _ => refuse!("passwords-differ"),
        }
    }
}

pub struct Call {
    pub ui: Ui,
    pub form: Form,
    pub signature: Signature,
}

impl Call {
    pub fn desk(&self) -> &Desk {
        &self.ui.site.desk
    }

    pub fn text(&self, field: &str) -> String {
        self.form.0.text(field).trim().into()
    }

    pub fn signature(&self) -> Signature {
        self.signature.clone()
    }
}

/// For `page.js`.
#[derive(Default, Serialize)]
pub struct Done {
    /// With none, the page is loaded again.
    pub go: Option<String>,
    /// Shown on the next page.
    pub notice: Option<String>,
    /// HTML that is shown once, before that.
    pub sheet: Option<String>,
}

impl Done {
    pub fn at(path: impl Into<String>) -> Self {
        Self {
            go: Some(path.into()),
            ..Self::default()
        }
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

/// What was acted on, for the record. Never a label as it was scanned, which may hold an address.
pub struct Outcome {
    pub subject: String,
    pub done: Done,
}

impl Outcome {
    pub fn of(subject: impl ToString) -> Self {
        Self {
            subject: subject.to_string(),
            done: Done::default(),
        }
    }

    /// The subject has a page of its own.
    pub fn shown_under(path: &str, subject: impl ToString) -> Self {
        Self {
            done: Done::at(format!("{path}/{}", subject.to_string())),
            ..Self::of(subject)
        }
    }

    /// With the state that the action gave it: translated in the notice, and as the code's own word in the record.
    pub fn now(
        self,
        call: &Call,
        action: &str,
        family: &str,
        state: impl std::fmt::Display,
    ) -> Self {
        let notice = call.ui.word("done", action).with(
            "subject",
            format!("{}: {}", self.subject, call.ui.word(family, &state)),
        );
        Self::of(format!("{}: {state}", self.subject)).saying(notice)
    }

    /// In place of the action's usual notice.
    pub fn saying(mut self, notice: impl ToString) -> Self {
        self.done.notice = Some(notice.to_string());
        self
    }
}

pub fn routes() -> Routes {
    Router::new().route("/do/{action}", post(act))
}

async fn act(ui: Ui, Path(action): Path<String>, mut request: Request) -> Result<Done, Failure> {
    let operator = ui
        .require(right_for(&action).ok_or_else(Failure::not_found)?)?
        .name
        .clone();
    let takes_a_file = matches!(action.as_str(), "add-plan" | "raise-exception");
    let upload = if takes_a_file {
        Some(UPLOADS.acquire().await?)
    } else {
        None
    };
    DefaultBodyLimit::max(
        MAX_FORM_BYTES
            + if takes_a_file {
                MAX_UPLOAD_MIB << 20
            } else {
                0
            },
    )
    .apply(&mut request);
    let form = Form::from_request(request, &()).await?;
    let call = Call {
        signature: Signature {
            operator,
            reason: form.optional("note")?,
        },
        ui,
        form,
    };
    // A task of its own, so that a browser that goes away cannot part the action from its record.
    let acting = tokio::spawn(async move {
        let (Outcome { subject, mut done }, _upload) = (carry_out(&action, &call).await?, upload);
        done.notice.get_or_insert_with(|| {
            call.ui
                .word("done", &action)
                .with("subject", &subject)
                .to_string()
        });
        let (who, note) = (call.signature.operator.clone(), call.text("note"));
        let recorded = call
            .ui
            .site
            .run(move |site| {
                site.staff
                    .lock()
                    .record(who.as_str(), &action, &subject, &note)
            })
            .await;
        recorded.map_err(|cause| {
            Failure::new(
                StatusCode::SERVICE_UNAVAILABLE,
                phrase!("done-but-not-recorded", cause = format!("{cause:#}")),
            )
        })?;
        Ok(done)
    });
    acting.await?
}
