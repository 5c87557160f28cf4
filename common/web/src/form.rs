//! A posted form, with or without a file.

use std::collections::HashMap;

use axum::Form;
use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::{StatusCode, header};

#[derive(Default)]
pub struct Fields {
    texts: HashMap<String, String>,
    pub file: Option<Upload>,
}

pub struct Upload {
    pub name: String,
    pub bytes: Bytes,
}

impl Fields {
    /// Its size is bounded by the route's `DefaultBodyLimit`.
    pub async fn read(request: Request) -> Result<Self, StatusCode> {
        let kind = request.headers().get(header::CONTENT_TYPE);
        if !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
            let Form(texts) = Form::from_request(request, &())
                .await
                .map_err(|refusal| refusal.status())?;
            return Ok(Self { texts, file: None });
        }
        let (mut parts, mut fields) = (
            Multipart::from_request(request, &())
                .await
                .map_err(|refusal| refusal.status())?,
            Self::default(),
        );
        while let Some(part) = parts.next_field().await.map_err(|cause| cause.status())? {
            let (name, file_name) = (
                part.name().unwrap_or_default().to_owned(),
                part.file_name().map(String::from),
            );
            let bytes = part.bytes().await.map_err(|cause| cause.status())?;
            match file_name {
                // A browser sends this for a file that was not chosen.
                Some(name) if name.is_empty() && bytes.is_empty() => {}
                Some(name) => fields.file = Some(Upload { name, bytes }),
                None => {
                    _ = fields
                        .texts
                        .insert(name, String::from_utf8_lossy(&bytes).into())
                }
            }
        }
        Ok(fields)
    }

    /// Empty if it was not sent.
    pub fn text(&self, name: &str) -> &str {
        self.texts.get(name).map_or("", String::as_str)
    }

    pub fn filled(&self, name: &str) -> Option<&str> {
        Some(self.text(name).trim()).filter(|text| !text.is_empty())
    }
}
