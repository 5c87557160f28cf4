//! The `[labels]` section, which `hub.toml` and `cloud.toml` share.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::Result;
use hubline_parcel::label::{Check, Class, Format, Labels};
use serde::Deserialize;

use crate::config::{ConfigFile, Spanned};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LabelsSection {
    enable: Vec<Spanned<String>>,
    disable: Vec<Spanned<String>>,
    gs_substitute: Option<Spanned<String>>,
    format: Vec<FormatSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FormatSection {
    name: Spanned<String>,
    pattern: Spanned<String>,
    #[serde(default)]
    class: Class,
    check: Option<Spanned<CheckSetting>>,
    /// Read at start-up, so that a wrong pattern or check is found before the belt runs.
    example: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "the name of a check, or { weights = [3, 1], modulus = 10, complement = true }"
)]
enum CheckSetting {
    Named(String),
    Weighted {
        weights: Vec<u16>,
        modulus: NonZeroU32,
        complement: bool,
    },
}

impl CheckSetting {
    fn parse(&self) -> Result<Check, &'static str> {
        match self {
            Self::Named(name) => name.parse(),
            Self::Weighted { weights, .. } if weights.is_empty() => Err("give at least one weight"),
            Self::Weighted {
                weights,
                modulus,
                complement,
            } => Ok(Check::Weighted {
                weights: weights.iter().copied().map(u32::from).collect(),
                modulus: modulus.get(),
                complement: *complement,
            }),
        }
    }
}

impl FormatSection {
    fn error<T>(
        &self,
        file: &ConfigFile,
        at: &Spanned<T>,
        problem: impl std::fmt::Display,
    ) -> anyhow::Error {
        file.error(
            at.span(),
            format!("format {:?}: {problem}", self.name.get_ref()),
        )
    }

    fn build(&self, file: &ConfigFile) -> Result<Format> {
        let parse = |check: &Spanned<CheckSetting>| {
            check
                .get_ref()
                .parse()
                .map_err(|problem| self.error(file, check, problem))
        };
        let check = self.check.as_ref().map(parse).transpose()?;
        Format::new(
            self.name.get_ref(),
            self.class,
            self.pattern.get_ref(),
            check,
        )
        .map_err(|problem| self.error(file, &self.pattern, problem))
    }

    fn try_example(&self, file: &ConfigFile, labels: &Labels) -> Result<()> {
        let Some(example) = &self.example else {
            return Ok(());
        };
        let reading = labels.read(example.get_ref().as_bytes());
        match reading.problem {
            _ if reading.format != self.name.get_ref() => {
                Err(self.error(file, example, "the example is not read by this pattern"))
            }
            Some(problem) => Err(self.error(
                file,
                example,
                format!("the example has a {problem}; correct it, or the check"),
            )),
            None => Ok(()),
        }
    }
}

impl LabelsSection {
    pub fn build(&self, file: &ConfigFile) -> Result<Labels> {
        let is_in_numbers = |text: &str| {
            text.chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, ' ' | '-'))
        };
        if let Some(substitute) = self
            .gs_substitute
            .as_ref()
            .filter(|text| is_in_numbers(text.get_ref()))
        {
            return Err(file.error(
                substitute.span(),
                "tracking numbers can hold this; have the scanner send something like \"~\" for GS",
            ));
        }
        let own = self
            .format
            .iter()
            .map(|format| format.build(file))
            .collect::<Result<_>>()?;
        let mut labels = Labels::new(own, self.gs_substitute.clone().map(Spanned::into_inner));
        self.format
            .iter()
            .try_for_each(|format| format.try_example(file, &labels))?;
        for (names, enabled) in [(&self.enable, true), (&self.disable, false)] {
            for name in names {
                labels
                    .set_enabled(name.get_ref(), enabled)
                    .map_err(|problem| file.error(name.span(), problem))?;
            }
        }
        Ok(labels)
    }
}

/// The labels of a hub's or a cloud's configuration, whose other settings are not looked at.
pub fn load(path: &Path) -> Result<Labels> {
    #[derive(Deserialize)]
    struct File {
        #[serde(default)]
        labels: LabelsSection,
    }
    let file = ConfigFile::read(path)?;
    file.parse::<File>()?.labels.build(&file)
}
