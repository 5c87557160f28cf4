//! Where things stand in a frame, as in `{index};{code};{weight_kg};{_}`.
//!
//! Fields before the code are read from the left and those after it from the right. The code is what remains, so it
//! may hold the delimiters.

use std::str::FromStr;

use hubline_parcel::Observed;
use memchr::memmem;

use super::template::{InvalidTemplate, Token, padded, tokens};
use crate::Measure;

const MAX_INDEX_BYTES: usize = 24;

#[derive(Clone, Debug)]
pub struct Layout {
    /// Each from the frame's edge inwards.
    before: Vec<Part>,
    after: Vec<Part>,
    has_code: bool,
}

/// What a frame says beside what is observed. A field that the layout does not have is empty.
#[derive(Clone, Copy, Default)]
pub struct Fields<'a> {
    pub code: &'a [u8],
    pub index: &'a [u8],
    pub chute: &'a [u8],
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Field(Kind, Option<usize>),
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Measure(Measure),
    Valid,
    Index,
    Chute,
    Skipped,
}

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

fn part(token: &Token<'_>) -> Result<Part, InvalidTemplate> {
    let (name, width) = match token {
        Token::Text(text) => return Ok(Part::Text(text.clone())),
        Token::Field(name, width) => (*name, *width),
    };
    let kind = match name {
        "valid" => Some(Kind::Valid),
        "index" => Some(Kind::Index),
        "chute" => Some(Kind::Chute),
        "_" => Some(Kind::Skipped),
        _ => Measure::named(name).map(Kind::Measure),
    };
    kind.map(|kind| Part::Field(kind, width)).ok_or_else(|| {
        InvalidTemplate(format!("{{{name}}} is not a field of a frame; use code once, index, chute, valid, _ to skip, or {}", Measure::NAMES))
    })
}

impl FromStr for Layout {
    type Err = InvalidTemplate;

    fn from_str(template: &str) -> Result<Self, InvalidTemplate> {
        let tokens = tokens(template)?;
        let code = tokens
            .iter()
            .position(|token| matches!(token, Token::Field("code", _)));
        let (before, after) = code.map_or((&tokens[..], &[][..]), |code| {
            (&tokens[..code], &tokens[code + 1..])
        });
        let layout = Self {
            before: before.iter().map(part).collect::<Result<_, _>>()?,
            after: after.iter().rev().map(part).collect::<Result<_, _>>()?,
            has_code: code.is_some(),
        };
        let has_no_end = |parts: &[Part]| {
            (0..parts.len()).any(|index| match (&parts[index], parts.get(index + 1)) {
                (Part::Field(_, None), None) => layout.has_code,
                (Part::Field(_, None), Some(next)) => !matches!(next, Part::Text(_)),
                _ => false,
            })
        };
        if has_no_end(&layout.before) || has_no_end(&layout.after) {
            return Err(InvalidTemplate(
                "two fields touch; put text between them, or give widths, as in {weight_g:5}"
                    .into(),
            ));
        }
        Ok(layout)
    }
}

impl Layout {
    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.before.iter().chain(&self.after)
    }

    pub fn has_code(&self) -> bool {
        self.has_code
    }

    pub fn has_index(&self) -> bool {
        self.parts()
            .any(|part| matches!(part, Part::Field(Kind::Index, _)))
    }

    pub fn has_chute(&self) -> bool {
        self.parts()
            .any(|part| matches!(part, Part::Field(Kind::Chute, _)))
    }

    /// Whether any of it is fixed, so that it can be told from other frames.
    pub fn has_text(&self) -> bool {
        self.parts().any(|part| matches!(part, Part::Text(_)))
    }

    /// `None` if the frame has another shape.
    pub fn read<'a>(&self, frame: &'a [u8], observed: &mut Observed) -> Option<Fields<'a>> {
        let mut fields = Fields::default();
        let rest = take(&self.before, Side::Left, frame, &mut fields, observed)?;
        fields.code = take(&self.after, Side::Right, rest, &mut fields, observed)?;
        if !fields.index.is_empty() {
            // It is echoed, so it must not be able to end a reply.
            let is_sound = fields.index.len() <= MAX_INDEX_BYTES
                && fields.index.iter().all(|byte| matches!(byte, b' '..=b'~'));
            observed.index = Some(
                str::from_utf8(fields.index)
                    .ok()
                    .filter(|_| is_sound)?
                    .into(),
            );
        }
        (self.has_code || fields.code.is_empty()).then_some(fields)
    }

    /// A frame as a device would send it, with one value for every measure.
    pub fn write(&self, fields: Fields<'_>, value: u8) -> Vec<u8> {
        let text = |part: &Part| {
            let (text, width) = match *part {
                Part::Text(ref text) => return text.clone().into_bytes(),
                Part::Field(Kind::Index, width) => (String::from_utf8_lossy(fields.index), width),
                Part::Field(Kind::Chute, width) => (String::from_utf8_lossy(fields.chute), width),
                Part::Field(Kind::Valid, width) => ("1".into(), width),
                Part::Field(_, width) => (value.to_string().into(), width),
            };
            let text = padded(&text, width).into_owned().into_bytes();
            text[text.len() - width.unwrap_or(text.len())..].to_vec()
        };
        let code = if self.has_code { fields.code } else { &[] };
        self.before
            .iter()
            .flat_map(text)
            .chain(code.iter().copied())
            .chain(self.after.iter().rev().flat_map(text))
            .collect()
    }
}

fn take<'a>(
    parts: &[Part],
    side: Side,
    mut rest: &'a [u8],
    fields: &mut Fields<'a>,
    observed: &mut Observed,
) -> Option<&'a [u8]> {
    for (index, part) in parts.iter().enumerate() {
        let len = match (part, parts.get(index + 1), side) {
            (Part::Text(text), ..) => text.len(),
            (Part::Field(_, Some(width)), ..) => *width,
            (_, Some(Part::Text(end)), Side::Left) => memmem::find(rest, end.as_bytes())?,
            (_, Some(Part::Text(end)), Side::Right) => {
                rest.len() - memmem::rfind(rest, end.as_bytes())? - end.len()
            }
            _ => rest.len(),
        };
        let taken = match side {
            Side::Left => rest.split_off(..len)?,
            Side::Right => rest.split_off(rest.len().checked_sub(len)?..)?,
        };
        match part {
            Part::Text(text) if text.as_bytes() != taken => return None,
            Part::Field(Kind::Measure(measure), _) => {
                measure.record(&String::from_utf8_lossy(taken), observed)
            }
            Part::Field(Kind::Valid, _) => observed.valid = Some(says_valid(taken)),
            Part::Field(Kind::Index, _) => fields.index = taken,
            Part::Field(Kind::Chute, width) => {
                fields.chute = taken.trim_ascii();
                while let (Some(_), [b'0', rest @ ..]) = (width, fields.chute)
                    && rest.first().is_some_and(u8::is_ascii_digit)
                {
                    fields.chute = rest;
                }
            }
            _ => {}
        }
    }
    Some(rest)
}

/// `S` and `ST` are how scales say that the weight is stable.
fn says_valid(flag: &[u8]) -> bool {
    let flag = String::from_utf8_lossy(flag)
        .trim()
        .trim_start_matches('0')
        .to_uppercase();
    ["1", "Y", "YES", "OK", "TRUE", "VALID", "S", "ST"].contains(&flag.as_str())
}
