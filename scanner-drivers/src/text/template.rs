//! Text with `{fields}` in it.

use std::borrow::Cow;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTemplate(pub(super) String);

pub(super) enum Token<'a> {
    /// Never empty, and never next to another.
    Text(String),
    /// With its width.
    Field(&'a str, Option<usize>),
}

/// Only a word in braces is a field, so the text may be JSON.
pub(super) fn tokens(template: &str) -> Result<Vec<Token<'_>>, InvalidTemplate> {
    let is_word = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_:".contains(c))
    };
    let mut pieces = template.split('{');
    let (mut tokens, mut text) = (Vec::new(), pieces.next().unwrap_or_default().to_owned());
    for piece in pieces {
        match piece.split_once('}') {
            Some((name, rest)) if is_word(name) => {
                let (name, width) = name.split_once(':').map_or((name, None), |(name, width)| {
                    (name, Some(width.parse::<u8>()))
                });
                let width = width.transpose().map_err(|_| {
                    InvalidTemplate(format!("a width is a number up to 255, as in {{{name}:5}}"))
                })?;
                tokens.extend([
                    Token::Text(std::mem::replace(&mut text, rest.into())),
                    Token::Field(name, width.map(usize::from)),
                ]);
            }
            _ => text.extend(["{", piece]),
        }
    }
    tokens.push(Token::Text(text));
    tokens.retain(|token| !matches!(token, Token::Text(text) if text.is_empty()));
    Ok(tokens)
}

/// A number with zeros before it, and other text with spaces after it. Nothing is cut off.
pub(super) fn padded(text: &str, width: Option<usize>) -> Cow<'_, str> {
    match width {
        None => text.into(),
        Some(width) if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            format!("{text:0>width$}").into()
        }
        Some(width) => format!("{text:<width$}").into(),
    }
}
