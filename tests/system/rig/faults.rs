use std::os::unix::fs::FileExt;
use std::process::Command;

use tempfile::TempDir;

use super::Program;

/// Switches for the faults of `faults.c`, in one daemon.
pub struct Faults(TempDir);

impl Faults {
    /// Before the daemon is started. It needs only the C compiler that the build does.
    pub fn install(program: &mut Program) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (source, library) = (
            folder.path().join("faults.c"),
            folder.path().join("faults.so"),
        );
        std::fs::write(&source, include_str!("faults.c")).unwrap();
        let flags = ["-shared", "-fPIC", "-Wall", "-Werror", "-o"];
        assert!(
            Command::new("cc")
                .args(flags)
                .args([&library, &source])
                .arg("-ldl")
                .status()
                .unwrap()
                .success()
        );
        program.environment = vec![
            ("LD_PRELOAD", library.display().to_string()),
            ("FAULTS", folder.path().display().to_string()),
        ];
        std::fs::write(folder.path().join("clock"), [0; 16]).unwrap();
        Self(folder)
    }

    /// In seconds. A daemon that is running sees it at once.
    pub fn shift_clocks(&self, wall: i64, monotonic: i64) {
        let file = std::fs::File::options()
            .write(true)
            .open(self.0.path().join("clock"))
            .unwrap();
        file.write_all_at(&[wall.to_ne_bytes(), monotonic.to_ne_bytes()].concat(), 0)
            .unwrap();
    }

    /// What daemons have recorded that were started after `begin("tape")`.
    pub fn tape(&self) -> Vec<u8> {
        std::fs::read(self.0.path().join("tape")).unwrap()
    }

    pub fn begin(&self, fault: &str) {
        std::fs::write(self.0.path().join(fault), "").unwrap();
    }

    pub fn end(&self, fault: &str) {
        std::fs::remove_file(self.0.path().join(fault)).unwrap();
    }

    /// Whether an fsync of the journal has run into `stall`, since the last time that this was true.
    pub fn has_stalled(&self) -> bool {
        std::fs::remove_file(self.0.path().join("stalled")).is_ok()
    }
}
