//! Text with `{fields}` in it.

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTemplate(pub(super) String);

pub(super) enum Token<'a> {
    /// Never empty, and never next to another.
    Text(String),
    Field(&'a str),
}

/// Only a word in braces is a field, so the text may be JSON.
pub(super) fn tokens(template: &str) -> Vec<Token<'_>> {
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
                tokens.extend([
                    Token::Text(std::mem::replace(&mut text, rest.into())),
                    Token::Field(name),
                ]);
            }
            _ => text.extend(["{", piece]),
        }
    }
    tokens.push(Token::Text(text));
    tokens.retain(|token| !matches!(token, Token::Text(text) if text.is_empty()));
    tokens
}
