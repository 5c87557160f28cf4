//! A handheld app that posts one batch at a time.

use anyhow::{Context, Result, bail, ensure};
use hubline_drivers::http::{PATH, Settings};
use serde_json::{Value, json};

use super::{Firmware, Output, WINDOW};
use crate::{Model, Pass};

pub struct App {
    /// New for each run, because its sequence numbers start again.
    device: String,
    authorization: String,
    heard: Vec<u8>,
    sent_noise: bool,
}

impl App {
    pub fn new(settings: &Settings, model: &Model) -> Result<Self> {
        let token = model
            .password
            .as_deref()
            .filter(|_| settings.token.is_some());
        ensure!(
            token.is_some() || settings.token.is_none(),
            "it has a token; give that with --password"
        );
        ensure!(
            !token.unwrap_or_default().contains(char::is_control),
            "a token has no control characters"
        );
        Ok(Self {
            device: format!("sim-{:08x}", fastrand::u32(..)),
            authorization: token
                .map(|token| format!("Authorization: Bearer {token}\r\n"))
                .unwrap_or_default(),
            heard: Vec::new(),
            sent_noise: false,
        })
    }

    fn post(&self, body: &[u8], output: &mut Output) {
        let head = format!(
            "POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{}Content-Length: {}\r\n\r\n",
            self.authorization,
            body.len()
        );
        output.bytes.extend([head.as_bytes(), body].concat());
    }

    /// The status and the body, once all of it is there.
    fn response(&self) -> Result<Option<(u16, Value)>> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head_len) = response.parse(&self.heard)? else {
            return Ok(None);
        };
        let length = response
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let len: usize = str::from_utf8(length.context("no length")?.value)?.parse()?;
        let body = self.heard[head_len..]
            .get(..len)
            .map(serde_json::from_slice)
            .transpose()?;
        Ok(response.code.zip(body))
    }
}

impl Firmware for App {
    fn connect(&mut self, _output: &mut Output) {
        self.heard.clear();
    }

    fn hear(&mut self, bytes: &[u8], output: &mut Output) -> Result<()> {
        self.heard.extend(bytes);
        let Some((status, body)) = self.response().context("the other side is no gateway")? else {
            return Ok(());
        };
        self.heard.clear();
        let answer = |scan: &Value| {
            ["tracking_number", "verdict", "chute"]
                .map(|name| scan[name].as_str().unwrap_or_default())
                .join(",")
        };
        match status {
            200 => output
                .answers
                .extend(body["scans"].as_array().into_iter().flatten().map(answer)),
            400 if self.sent_noise => output.answers.push(String::new()),
            408 | 503 => output.hangs_up = true,
            _ => bail!("the gateway answered {status}: {}", body["error"]),
        }
        Ok(())
    }

    fn room(&self, in_flight: usize) -> usize {
        if in_flight == 0 { WINDOW } else { 0 }
    }

    fn send(&mut self, passes: &[Pass], output: &mut Output) {
        let scans: Vec<_> = passes
            .iter()
            .map(
                |pass| json!({ "sequence": pass.number, "code": pass.text, "scanned_at": pass.at }),
            )
            .collect();
        self.sent_noise = false;
        self.post(
            json!({ "device": self.device, "sent_at": hubline_service::now(), "scans": scans })
                .to_string()
                .as_bytes(),
            output,
        );
    }

    fn noise(&mut self, garbage: &[u8], output: &mut Output) -> bool {
        self.sent_noise = true;
        self.post(garbage, output);
        true
    }
}
