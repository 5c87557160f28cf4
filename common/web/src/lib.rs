//! What any of Hubline's pages need. It knows nothing of parcels.

pub mod assets;
pub mod barcode;
pub mod chart;
pub mod cookies;
pub mod form;
pub mod guard;
pub mod live;
pub mod password;
pub mod spreadsheet;
pub mod throttle;
pub mod words;
