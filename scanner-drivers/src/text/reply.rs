use std::str::FromStr;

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

#[derive(Debug, thiserror::Error)]
#[error("{0} is not a field of a reply; use {{code}}, {{verdict}} or {{chute}}")]
pub struct InvalidTemplate(String);

impl FromStr for ReplyTemplate {
    type Err = InvalidTemplate;

    /// Only a word in braces is a field, so a reply may be JSON.
    fn from_str(template: &str) -> Result<Self, InvalidTemplate> {
        let mut pieces = template.split('{');
        let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().into())];
        for piece in pieces {
            let is_word = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
            };
            let (field, text) = match piece.split_once('}') {
                Some(("code", text)) => (Part::Code, text),
                Some(("verdict", text)) => (Part::Verdict, text),
                Some(("chute", text)) => (Part::Chute, text),
                Some((name, _)) if is_word(name) => {
                    return Err(InvalidTemplate(format!("{{{name}}}")));
                }
                _ => (Part::Text("{".into()), piece),
            };
            parts.extend([field, Part::Text(text.into())]);
        }
        Ok(Self(parts))
    }
}

impl ReplyTemplate {
    pub fn write(&self, code: &str, verdict: &str, chute: &str, replies: &mut Vec<u8>) {
        for part in &self.0 {
            let text = match part {
                Part::Text(text) => text,
                Part::Code => code,
                Part::Verdict => verdict,
                Part::Chute => chute,
            };
            replies.extend_from_slice(text.as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_filled_and_other_braces_stay() {
        let mut reply = Vec::new();
        let template: ReplyTemplate = r#"{"c":"{code}","v":"{verdict}"}{chute}{"#.parse().unwrap();
        template.write("P1", "ok", "7", &mut reply);
        assert_eq!(reply, br#"{"c":"P1","v":"ok"}7{"#);
        assert!(
            "{shoot}"
                .parse::<ReplyTemplate>()
                .unwrap_err()
                .to_string()
                .starts_with("{shoot} is not a field")
        );
    }
}
