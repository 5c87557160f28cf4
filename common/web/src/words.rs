//! Messages in each language, from Fluent files.

use axum::http::{HeaderMap, header};
use fluent_bundle::concurrent::FluentBundle;
use fluent_bundle::{FluentArgs, FluentResource, FluentValue};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Language {
    #[default]
    #[serde(rename = "en")]
    English,
    #[serde(rename = "ru")]
    Russian,
}

impl Language {
    pub const ALL: [Self; 2] = [Self::English, Self::Russian];

    pub fn tag(self) -> &'static str {
        ["en", "ru"][self as usize]
    }

    pub fn own_name(self) -> &'static str {
        ["English", "Русский"][self as usize]
    }

    pub fn of_tag(tag: &str) -> Option<Self> {
        let primary = tag.trim().split(['-', ';']).next()?;
        Self::ALL
            .into_iter()
            .find(|language| language.tag().eq_ignore_ascii_case(primary))
    }

    /// Browsers list them in the order of preference.
    pub fn of_browser(headers: &HeaderMap) -> Option<Self> {
        headers
            .get(header::ACCEPT_LANGUAGE)?
            .to_str()
            .ok()?
            .split(',')
            .find_map(Self::of_tag)
    }
}

pub struct Catalogue([FluentBundle<FluentResource>; Language::ALL.len()]);

impl Catalogue {
    /// The files of each language, in the order of [`Language::ALL`].
    pub fn new(files: [&[&str]; Language::ALL.len()]) -> Self {
        Self(Language::ALL.map(|language| {
            let mut bundle = FluentBundle::new_concurrent(vec![
                language.tag().parse().expect("the tags are valid"),
            ]);
            // Both languages run left to right, and the marks would be copied along with a number.
            bundle.set_use_isolating(false);
            for file in files[language as usize] {
                let resource = FluentResource::try_new((*file).into())
                    .map_err(|(_, errors)| errors)
                    .expect("the message files are sound");
                bundle
                    .add_resource(resource)
                    .expect("no message stands twice");
            }
            bundle
        }))
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.iter().all(|bundle| bundle.has_message(id))
    }

    /// The argument `count` is a number, and chooses the plural form. All others are text.
    pub fn say(&self, language: Language, id: &str, arguments: &[(String, String)]) -> String {
        let bundle = &self.0[language as usize];
        let Some(pattern) = bundle.get_message(id).and_then(|message| message.value()) else {
            debug_assert!(false, "there is no message {id} in {language:?}");
            return id.into();
        };
        let arguments = FluentArgs::from_iter(arguments.iter().map(|(name, text)| {
            (
                name.as_str(),
                if name == "count" {
                    FluentValue::try_number(text)
                } else {
                    text.into()
                },
            )
        }));
        let mut errors = Vec::new();
        let text = bundle.format_pattern(pattern, Some(&arguments), &mut errors);
        debug_assert!(errors.is_empty(), "{id}: {errors:?}");
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn russian_has_three_plural_forms_and_a_number_keeps_its_zeros() {
        let russian = "m = { $number }: { $count } { $count ->\n [one] посылка\n [few] посылки\n *[other] посылок\n}";
        let catalogue = Catalogue::new([&[], &[russian]]);
        let say = |count: u32| {
            catalogue.say(
                Language::Russian,
                "m",
                &[
                    ("count".into(), count.to_string()),
                    ("number".into(), "007".into()),
                ],
            )
        };
        assert_eq!(
            [21, 3, 11].map(say),
            ["007: 21 посылка", "007: 3 посылки", "007: 11 посылок"]
        );
    }

    #[test]
    fn the_browsers_first_known_language_is_taken() {
        let of = |list: &'static str| {
            Language::of_browser(&HeaderMap::from_iter([(
                header::ACCEPT_LANGUAGE,
                list.try_into().unwrap(),
            )]))
        };
        assert_eq!(
            ["kk, ru-RU;q=0.9,en;q=0.8", "en-GB,ru", "de"].map(of),
            [Some(Language::Russian), Some(Language::English), None]
        );
    }
}
