//! What any of Hubline's pages need. It knows nothing of parcels.

pub mod assets;
pub mod barcode;
pub mod chart;
pub mod client;
pub mod cookies;
pub mod form;
pub mod guard;
pub mod live;
pub mod password;
pub mod spreadsheet;
pub mod throttle;
pub mod words;

/// An error's words, to stand alone on a page.
pub fn sentence(words: &str) -> String {
    let (first, rest) = words.split_at(words.ceil_char_boundary(1));
    format!("{}{rest}.", first.to_uppercase())
}
