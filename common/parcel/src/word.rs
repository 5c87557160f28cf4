//! Enums that are spelled as one word in text and as one number on disk and on the wire.

#[derive(Debug, thiserror::Error)]
#[error("unknown {kind} {found}")]
pub struct UnknownWord {
    pub(crate) kind: &'static str,
    pub(crate) found: String,
}

/// The numbers are stored, so they are never changed or reused.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident as $kind:literal { $($variant:ident = $number:literal $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant = $number,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl TryFrom<u32> for $name {
            type Error = $crate::UnknownWord;

            fn try_from(number: u32) -> Result<Self, Self::Error> {
                match number {
                    $($number => Ok(Self::$variant),)+
                    _ => Err($crate::UnknownWord { kind: $kind, found: number.to_string() }),
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownWord;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let known = Self::ALL.iter().find(|word| word.as_str().eq_ignore_ascii_case(&text.replace('-', "_")));
                let found = || format!("{text:?}; use {}", [$($word),+].join(", "));
                known.copied().ok_or_else(|| $crate::UnknownWord { kind: $kind, found: found() })
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;
