//! What the gateway says to people. The texts are in `messages`; commands, logs and events use the English ones.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use hubline_web::words::{Catalogue, Language};
use serde::{Deserialize, Serialize};

macro_rules! files {
    ($language:literal) => {
        &[
            include_str!(concat!("../messages/", $language, "/floor.ftl")),
            include_str!(concat!("../messages/", $language, "/pages.ftl")),
        ]
    };
}

const FILES: [&[&str]; Language::ALL.len()] = [files!("en"), files!("ru")];
static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| Catalogue::new(FILES));

/// A message with its arguments, in no language yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phrase {
    pub id: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<(String, String)>,
}

impl Phrase {
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            arguments: Vec::new(),
        }
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.arguments.push((name.into(), value.to_string()));
        self
    }

    /// One that was stored by another version may have gone.
    pub fn is_known(&self) -> bool {
        CATALOGUE.has(&self.id)
    }

    pub fn in_language(&self, language: Language) -> String {
        CATALOGUE.say(language, &self.id, &self.arguments)
    }
}

impl Display for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.in_language(Language::English))
    }
}

/// `phrase!("id", variable, name = value)`.
macro_rules! phrase {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($id:expr $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::words::Phrase::new($id)$(.with(stringify!($name), &$crate::words::phrase!(@value $name $($value)?)))*
    };
}
pub(crate) use phrase;

/// An order that cannot be carried out, and what to do instead. Nothing of it was recorded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub Phrase);

macro_rules! refuse {
    ($($phrase:tt)+) => { return Err($crate::words::Refused($crate::words::phrase!($($phrase)+)).into()) };
}
pub(crate) use refuse;

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};
    use std::path::Path;

    use hubline_parcel::{ChuteReason, ContainerKind, EventType, Phase, Status};

    use super::*;

    fn is_in_an_id(c: char) -> bool {
        c.is_ascii_alphanumeric() || "-_".contains(c)
    }

    /// Each message's id, and the arguments that it uses.
    fn messages(files: &[&'static str]) -> BTreeMap<&'static str, BTreeSet<&'static str>> {
        let (mut messages, mut id) = (BTreeMap::<_, BTreeSet<_>>::new(), "");
        for line in files
            .iter()
            .flat_map(|file| file.lines())
            .filter(|line| !line.starts_with('#'))
        {
            id = line
                .split_once(" =")
                .filter(|_| !line.starts_with(' '))
                .map_or(id, |(id, _)| id);
            messages.entry(id).or_default().extend(
                line.split('$')
                    .skip(1)
                    .filter_map(|rest| rest.split(|c| !is_in_an_id(c)).next()),
            );
        }
        messages.retain(|id, _| id.starts_with(char::is_alphabetic));
        messages
    }

    fn text_under(folder: &Path) -> String {
        let text = |path: &Path| {
            if path.is_dir() {
                text_under(path)
            } else {
                std::fs::read_to_string(path).unwrap()
            }
        };
        folder
            .read_dir()
            .unwrap()
            .map(|entry| text(&entry.unwrap().path()))
            .collect()
    }

    #[test]
    fn russian_has_every_message_and_asks_for_no_other_arguments() {
        let [english, russian] = FILES.map(messages);
        assert_eq!(
            Vec::from_iter(english.keys()),
            Vec::from_iter(russian.keys())
        );
        for (id, arguments) in english {
            assert!(
                CATALOGUE.has(id) && russian[id].is_subset(&arguments),
                "{id}"
            );
        }
    }

    #[test]
    fn every_message_that_the_code_names_exists() {
        let code: String = ["src", "templates"]
            .map(|folder| text_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)))
            .concat()
            .split_whitespace()
            .collect();
        let named = ["ui.say(", "refuse!(", "phrase!("].iter().flat_map(|call| {
            code.split(call)
                .skip(1)
                .filter_map(|rest| rest.strip_prefix('"')?.split('"').next())
        });
        let mut ids: Vec<_> = named
            .filter(|id| id.chars().all(is_in_an_id) && *id != "id")
            .map(String::from)
            .collect();
        assert!(ids.len() > 300);
        ids.extend(Status::ALL.iter().map(|word| format!("status-{word}")));
        ids.extend(EventType::ALL.iter().map(|word| format!("event-{word}")));
        ids.extend(
            ChuteReason::ALL
                .iter()
                .map(|word| format!("because-{word}")),
        );
        ids.extend(Phase::ALL.iter().map(|word| format!("phase-{word}")));
        ids.extend(ContainerKind::ALL.iter().map(|word| format!("kind-{word}")));
        ids.extend(
            crate::web::ACTIONS
                .iter()
                .flat_map(|action| [format!("did-{action}"), format!("done-{action}")]),
        );
        ids.retain(|id| !CATALOGUE.has(id));
        assert_eq!(ids, [""; 0]);
    }
}
