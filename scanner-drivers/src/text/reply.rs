use std::str::FromStr;

use super::template::{InvalidTemplate, Token, tokens};
use crate::Answer;

/// The text sent back for each frame, such as `{code},{verdict},{chute}\r\n`.
#[derive(Clone, Debug)]
pub struct ReplyTemplate(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Code,
    Verdict,
    Chute,
}

impl FromStr for ReplyTemplate {
    type Err = InvalidTemplate;

    fn from_str(template: &str) -> Result<Self, InvalidTemplate> {
        let part = |token| match token {
            Token::Text(text) => Ok(Part::Text(text)),
            Token::Field("code") => Ok(Part::Code),
            Token::Field("verdict") => Ok(Part::Verdict),
            Token::Field("chute") => Ok(Part::Chute),
            Token::Field(name) => Err(InvalidTemplate(format!(
                "{{{name}}} is not a field of a reply; use {{code}}, {{verdict}} or {{chute}}"
            ))),
        };
        tokens(template)
            .into_iter()
            .map(part)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl ReplyTemplate {
    pub fn write(&self, answer: Answer<'_>, replies: &mut Vec<u8>) {
        for part in &self.0 {
            let text = match part {
                Part::Text(text) => text,
                Part::Code => answer.code,
                Part::Verdict => answer.verdict.as_str(),
                Part::Chute => answer.chute,
            };
            replies.extend_from_slice(text.as_bytes());
        }
    }

    /// Its last byte and how often each reply has that, which is how a device tells replies apart.
    pub fn ending(&self) -> Option<(u8, usize)> {
        let text = |part: &Part| match part {
            Part::Text(text) => text.as_bytes().to_vec(),
            _ => Vec::new(),
        };
        let last = *text(self.0.last()?).last()?;
        Some((
            last,
            self.0
                .iter()
                .flat_map(text)
                .filter(|&byte| byte == last)
                .count(),
        ))
    }
}
