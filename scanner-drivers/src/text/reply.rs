use std::str::FromStr;

use super::Layout;
use super::template::{InvalidTemplate, Token, padded, tokens};
use crate::Answer;

/// The text sent back for each frame, such as `{code},{verdict},{chute}\r\n`.
#[derive(Clone, Debug)]
pub struct ReplyTemplate {
    parts: Vec<Part>,
    source: String,
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Field(for<'a> fn(&Answer<'a>) -> &'a str, Option<usize>),
}

impl FromStr for ReplyTemplate {
    type Err = InvalidTemplate;

    fn from_str(template: &str) -> Result<Self, InvalidTemplate> {
        let part = |token| match token {
            Token::Text(text) => Ok(Part::Text(text)),
            Token::Field("code", width) => Ok(Part::Field(|answer| answer.code, width)),
            Token::Field("verdict", width) => {
                Ok(Part::Field(|answer| answer.verdict.as_str(), width))
            }
            Token::Field("chute", width) => Ok(Part::Field(|answer| answer.chute, width)),
            Token::Field("index", width) => Ok(Part::Field(|answer| answer.index, width)),
            Token::Field("reason", width) => Ok(Part::Field(|answer| answer.reason, width)),
            Token::Field(name, _) => Err(InvalidTemplate(format!(
                "{{{name}}} is not a field of a reply; use {{code}}, {{verdict}}, {{chute}}, {{reason}} or {{index}}"
            ))),
        };
        Ok(Self {
            parts: tokens(template)?
                .into_iter()
                .map(part)
                .collect::<Result<_, _>>()?,
            source: template.into(),
        })
    }
}

impl ReplyTemplate {
    pub fn write(&self, answer: Answer<'_>, replies: &mut Vec<u8>) {
        for part in &self.parts {
            match part {
                Part::Text(text) => replies.extend_from_slice(text.as_bytes()),
                Part::Field(field, width) => {
                    replies.extend_from_slice(padded(field(&answer), *width).as_bytes())
                }
            }
        }
    }

    pub fn has_index(&self) -> bool {
        self.source.contains("{index")
    }

    /// For a device to read the reply by, once the control characters around it are gone.
    pub fn layout(&self) -> Option<Layout> {
        self.source
            .trim_matches(char::is_control)
            .replace("{verdict", "{_")
            .replace("{reason", "{_")
            .parse()
            .ok()
    }

    /// Its last byte and how often each reply has that, which is how a device tells replies apart.
    pub fn ending(&self) -> Option<(u8, usize)> {
        let text = |part: &Part| match part {
            Part::Text(text) => text.as_bytes().to_vec(),
            Part::Field(..) => Vec::new(),
        };
        let last = *text(self.parts.last()?).last()?;
        Some((
            last,
            self.parts
                .iter()
                .flat_map(text)
                .filter(|&byte| byte == last)
                .count(),
        ))
    }
}
