//! Where the code, the weight and the dimensions stand in a frame, as in `{code};{weight_kg};{_}`.
//!
//! Fields before the code are read from the left and those after it from the right. The code is what remains, so it
//! may hold the delimiters.

use std::str::FromStr;

use hubline_parcel::Observed;
use memchr::memmem;

use super::template::{InvalidTemplate, Token, tokens};
use crate::Measure;

#[derive(Clone, Debug)]
pub struct Layout {
    /// Each from the frame's edge inwards.
    before: Vec<Part>,
    after: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    /// With no measure, it is skipped.
    Field {
        measure: Option<Measure>,
        width: Option<usize>,
    },
}

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

fn part(token: &Token<'_>) -> Result<Part, InvalidTemplate> {
    let field = match token {
        Token::Text(text) => return Ok(Part::Text(text.clone())),
        Token::Field(field) => field,
    };
    let (name, width) = field
        .split_once(':')
        .map_or((*field, None), |(name, width)| {
            (name, Some(width.parse::<u8>()))
        });
    match (Measure::named(name), width.transpose()) {
        (measure, Ok(width)) if measure.is_some() || name == "_" => Ok(Part::Field {
            measure,
            width: width.map(usize::from),
        }),
        _ => Err(InvalidTemplate(format!(
            "{{{field}}} is not a field of a frame; use code once, _ to skip, or {}; a width goes after a colon",
            Measure::NAMES
        ))),
    }
}

impl FromStr for Layout {
    type Err = InvalidTemplate;

    fn from_str(template: &str) -> Result<Self, InvalidTemplate> {
        let tokens = tokens(template);
        let is_code = |token: &Token<'_>| matches!(token, Token::Field(field) if field.split(':').next() == Some("code"));
        let code = tokens
            .iter()
            .position(is_code)
            .ok_or(InvalidTemplate("say where {code} stands".into()))?;
        let layout = Self {
            before: tokens[..code].iter().map(part).collect::<Result<_, _>>()?,
            after: tokens[code + 1..]
                .iter()
                .rev()
                .map(part)
                .collect::<Result<_, _>>()?,
        };
        let has_no_end = |parts: &[Part]| {
            (0..parts.len()).any(|index| {
                matches!(parts[index], Part::Field { width: None, .. })
                    && !matches!(parts.get(index + 1), Some(Part::Text(_)))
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
    /// The code, or `None` if the frame has another shape.
    pub fn read<'a>(&self, frame: &'a [u8], observed: &mut Observed) -> Option<&'a [u8]> {
        let rest = take(&self.before, Side::Left, frame, observed)?;
        take(&self.after, Side::Right, rest, observed)
    }

    /// A frame as a device would send it, with one value in every field.
    pub fn write(&self, code: &[u8], value: u8) -> Vec<u8> {
        let text = |part: &Part| match part {
            Part::Text(text) => text.clone().into_bytes(),
            Part::Field { width: None, .. } => value.to_string().into_bytes(),
            Part::Field {
                width: Some(width), ..
            } => format!("{value:0width$}").as_bytes()[..*width].to_vec(),
        };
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
    observed: &mut Observed,
) -> Option<&'a [u8]> {
    for (index, part) in parts.iter().enumerate() {
        let len = match (part, parts.get(index + 1), side) {
            (Part::Text(text), ..) => text.len(),
            (
                Part::Field {
                    width: Some(width), ..
                },
                ..,
            ) => *width,
            (_, Some(Part::Text(end)), Side::Left) => memmem::find(rest, end.as_bytes())?,
            (_, Some(Part::Text(end)), Side::Right) => {
                rest.len() - memmem::rfind(rest, end.as_bytes())? - end.len()
            }
            _ => return None,
        };
        let taken = match side {
            Side::Left => rest.split_off(..len)?,
            Side::Right => rest.split_off(rest.len().checked_sub(len)?..)?,
        };
        match part {
            Part::Text(text) if text.as_bytes() != taken => return None,
            Part::Field {
                measure: Some(measure),
                ..
            } => measure.record(&String::from_utf8_lossy(taken), observed),
            _ => {}
        }
    }
    Some(rest)
}
