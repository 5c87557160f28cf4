//! Backups, exports, and taking over from another gateway.
//!
//! - No event is ever dropped, and none gets a new identity. So any of these may be done twice, in any order.
//! - What is to come in is unpacked, checked and merged in a folder of its own while the belt runs. Only whoever holds the
//!   data folder's lock then swaps it in, and a crash in the middle of that is completed by the next.

mod archive;
mod backup;
mod dead_disk;
mod export;
mod journals;
mod mend;
mod report;
mod restore;
mod rows;
mod soundness;
mod stage;
mod swap;

pub use archive::Archive;
pub use backup::back_up;
pub use export::{Reach, export};
pub use mend::{Damage, examine, glance, kept, left_to_mend, mend};
pub use restore::{restore, salvage, salvage_to_file};
pub use soundness::verify;
pub use stage::Stage;
pub use swap::{carry_over, finish, is_waiting, withdraw};

use crate::uplink::ENROLMENT_FILE;

/// What a data folder holds beside its databases, and a spare needs.
const CREDENTIALS: [&str; 2] = [ENROLMENT_FILE, hubline_service::tls::SELF_SIGNED_FILE];
