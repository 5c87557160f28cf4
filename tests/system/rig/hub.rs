use std::ops::{Deref, DerefMut};

use serde_json::Value;

use super::{Belt, Cloud, Program, free_port};

/// A gateway with the scanners `inbound` and `outbound`.
pub struct Hub {
    program: Program,
    code: String,
    pub inbound_port: u16,
    pub outbound_port: u16,
}

/// A `[[scanner]]` table that answers `code,verdict,chute`.
pub fn scanner(id: &str, role: &str, settings: &str) -> String {
    format!(
        "[[scanner]]\nid = {id:?}\nrole = {role:?}\ndriver = \"text\"\n{settings}\n\
         reply = \"{{code}},{{verdict}},{{chute}}\\r\\n\"\n"
    )
}

impl Hub {
    /// Not started. `more` goes at the end of the configuration.
    pub fn new(code: &str, more: &str) -> Self {
        let (web_port, inbound_port, outbound_port) = (free_port(), free_port(), free_port());
        let config = [
            &format!(
                "hub = {code:?}\ndata_dir = \"data\"\n[web]\nlisten = \"127.0.0.1:{web_port}\"\n"
            ),
            &scanner(
                "inbound",
                "arrive",
                &format!("listen = \"127.0.0.1:{inbound_port}\""),
            ),
            &scanner(
                "outbound",
                "depart",
                &format!("listen = \"127.0.0.1:{outbound_port}\""),
            ),
            more,
        ];
        let program = Program::new(
            "gateway",
            format!("http://127.0.0.1:{web_port}"),
            &config.concat(),
        );
        Self {
            program,
            code: code.into(),
            inbound_port,
            outbound_port,
        }
    }

    pub fn started(code: &str, more: &str) -> Self {
        let mut hub = Self::new(code, more);
        hub.start();
        hub
    }

    /// Not started. The cloud must be running.
    pub fn enrolled(code: &str, cloud: &Cloud) -> Self {
        let hub = Self::new(code, &format!("[cloud]\nurl = {:?}\n", cloud.url));
        hub.enrol(cloud);
        hub
    }

    pub fn online(code: &str, cloud: &Cloud) -> Self {
        let mut hub = Self::enrolled(code, cloud);
        hub.start();
        hub
    }

    pub fn enrol(&self, cloud: &Cloud) {
        self.run(&["enroll", &cloud.run(&["hub", "add", &self.code])]);
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run(&["status", "--json"])).unwrap()
    }

    pub fn inbound(&self) -> Belt {
        Belt::connect(self.inbound_port)
    }

    pub fn outbound(&self) -> Belt {
        Belt::connect(self.outbound_port)
    }
}

impl Deref for Hub {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

impl DerefMut for Hub {
    fn deref_mut(&mut self) -> &mut Program {
        &mut self.program
    }
}
