//! Takes telnet's negotiation out of a stream, and refuses every option (RFC 854).

use crate::Host;

const IAC: u8 = 0xff;
const DONT: u8 = 0xfe;
const DO: u8 = 0xfd;
const WONT: u8 = 0xfc;
const WILL: u8 = 0xfb;
const SUBNEGOTIATION: u8 = 0xfa;
const SUBNEGOTIATION_END: u8 = 0xf0;
/// We agree to no option, so a long one is noise, and must not swallow the scans after it.
const MAX_SUBNEGOTIATION_BYTES: u8 = 64;

#[derive(Default)]
pub(super) struct Telnet {
    state: State,
    data: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Data,
    Command,
    Option(u8),
    Subnegotiation {
        len: u8,
        after_iac: bool,
    },
}

impl Telnet {
    pub fn filter(&mut self, bytes: &[u8], host: &mut dyn Host) -> &[u8] {
        self.data.clear();
        for &byte in bytes {
            self.state = self.step(byte, host).unwrap_or_default();
        }
        &self.data
    }

    /// `None` is back to data.
    fn step(&mut self, byte: u8, host: &mut dyn Host) -> Option<State> {
        match (self.state, byte) {
            (State::Data, IAC) => return Some(State::Command),
            (State::Data, _) | (State::Command, IAC) => self.data.push(byte),
            (State::Command, WILL..=DONT) => return Some(State::Option(byte)),
            (State::Command, SUBNEGOTIATION) => {
                return Some(State::Subnegotiation {
                    len: 0,
                    after_iac: false,
                });
            }
            // No command, so the device does not double its FF bytes.
            (State::Command, ..SUBNEGOTIATION_END) => self.data.extend([IAC, byte]),
            (State::Option(DO), _) => host.send(&[IAC, WONT, byte]),
            (State::Option(WILL), _) => host.send(&[IAC, DONT, byte]),
            (
                State::Subnegotiation {
                    after_iac: true, ..
                },
                SUBNEGOTIATION_END,
            ) => {}
            (
                State::Subnegotiation {
                    len: len @ ..MAX_SUBNEGOTIATION_BYTES,
                    after_iac,
                },
                _,
            ) => {
                return Some(State::Subnegotiation {
                    len: len + 1,
                    after_iac: byte == IAC && !after_iac,
                });
            }
            _ => {}
        }
        None
    }
}
