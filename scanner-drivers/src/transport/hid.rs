//! HID devices through hidapi, each as a pair of pipes.
//!
//! The kernel keeps only 63 unread reports, about 31 keys. So a thread reads each device and waits for nothing else.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::fmt;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use evdev::raw_stream::RawDevice;
use hidapi::{HidApi, HidDevice, MAX_REPORT_DESCRIPTOR_SIZE};
use hubline_service::process::spawn_thread;
use tokio::net::unix::pipe;

use super::Connection;
use crate::hid::{Modes, framed};
use crate::{Cause, Diagnosis, Health};

/// How soon the reading thread sees that it is no longer wanted.
const TICK_MS: i32 = 500;

#[derive(Clone, Debug, PartialEq)]
pub struct HidSelector {
    pub vendor_id: u16,
    pub product_id: u16,
    pub serial_number: Option<String>,
}

impl fmt::Display for HidSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:04x}", self.vendor_id, self.product_id)?;
        self.serial_number
            .iter()
            .try_for_each(|number| write!(f, " {number}"))
    }
}

/// What a look at the system's devices found.
#[derive(Default)]
pub(super) struct Found {
    pub opened: Vec<(CString, Connection)>,
    pub trouble: Option<Diagnosis>,
}

/// An interface of a HID device of this machine that could send scans.
pub struct PluggedHid {
    pub selector: HidSelector,
    pub path: PathBuf,
    pub name: String,
    pub modes: Modes,
}

impl PluggedHid {
    /// It opens none, so it needs no permission and disturbs nobody.
    pub fn all() -> anyhow::Result<Vec<Self>> {
        let describe = |device: &hidapi::DeviceInfo| {
            let path = PathBuf::from(device.path().to_str().ok()?);
            let descriptor = Path::new("/sys/class/hidraw")
                .join(path.file_name()?)
                .join("device/report_descriptor");
            let modes = Modes::of(&std::fs::read(descriptor).ok()?);
            let selector = HidSelector {
                vendor_id: device.vendor_id(),
                product_id: device.product_id(),
                serial_number: device
                    .serial_number()
                    .filter(|number| !number.is_empty())
                    .map(String::from),
            };
            let words = Vec::from_iter(
                device
                    .manufacturer_string()
                    .into_iter()
                    .chain(device.product_string()),
            );
            (modes.pos || modes.keyboard).then(|| Self {
                selector,
                path,
                name: words.join(" ").trim().into(),
                modes,
            })
        };
        let mut all: Vec<_> = HidApi::new()?.device_list().filter_map(describe).collect();
        all.sort_by(|a, b| a.path.cmp(&b.path));
        all.dedup_by(|a, b| a.path == b.path);
        Ok(all)
    }
}

impl HidSelector {
    pub fn overlaps(&self, other: &Self) -> bool {
        let differ = self
            .serial_number
            .as_ref()
            .zip(other.serial_number.as_ref())
            .is_some_and(|(own, other)| own != other);
        (self.vendor_id, self.product_id) == (other.vendor_id, other.product_id) && !differ
    }

    /// Opens each interface that can send scans and is not `in_use`: a scanner may have one for each mode. It blocks.
    pub(super) fn open_new(&self, in_use: &BTreeSet<CString>, health: &Arc<Health>) -> Found {
        let api = match HidApi::new() {
            Ok(api) => api,
            Err(cause) => {
                return Found {
                    trouble: Some(Diagnosis::new(
                        Cause::Other,
                        format!("cannot list HID devices: {cause}"),
                    )),
                    ..Found::default()
                };
            }
        };
        let paths: BTreeSet<_> = api
            .device_list()
            .filter(|device| {
                (device.vendor_id(), device.product_id()) == (self.vendor_id, self.product_id)
            })
            .filter(|device| {
                self.serial_number
                    .as_deref()
                    .is_none_or(|number| device.serial_number() == Some(number))
            })
            .map(|device| device.path().to_owned())
            .collect();
        let mut found = Found::default();
        for path in paths.difference(in_use) {
            match open(&api, path, health) {
                Ok(connection) => found
                    .opened
                    .extend(connection.map(|connection| (path.clone(), connection))),
                Err(cause) => {
                    let advice = format!(
                        "{cause}; the user needs to read and write /dev/hidraw*, which a udev rule allows"
                    );
                    found.trouble = Some(Diagnosis::new(Cause::NoPermission, advice));
                }
            }
        }
        if in_use.is_empty() && found.opened.is_empty() {
            found.trouble.get_or_insert(if paths.is_empty() {
                Diagnosis::new(Cause::Unplugged, format!("no HID device is {self}; plug it in, or correct vendor_id, product_id and serial_number"))
            } else {
                Diagnosis::new(Cause::Other, format!("{self} is neither a keyboard nor HID POS; set the scanner to one of those modes"))
            });
        }
        found
    }
}

fn open(api: &HidApi, path: &CStr, health: &Arc<Health>) -> io::Result<Option<Connection>> {
    let device = api.open_path(path).map_err(io::Error::other)?;
    let mut descriptor = vec![0; MAX_REPORT_DESCRIPTOR_SIZE];
    let len = device
        .get_report_descriptor(&mut descriptor)
        .map_err(io::Error::other)?;
    let modes = Modes::of(&descriptor[..len]);
    if !modes.pos && !modes.keyboard {
        return Ok(None);
    }
    let ((reports, mut to_gateway), (from_gateway, commands)) = (io::pipe()?, io::pipe()?);
    to_gateway.write_all(&framed(&descriptor[..len]))?;
    // A write to a USB device can take seconds, so it has a thread and a handle of its own.
    let for_writing = api.open_path(path).map_err(io::Error::other)?;
    let writer = spawn_thread("hid-write", move || {
        write_reports(&for_writing, from_gateway)
    })
    .map_err(io::Error::other)?;
    let mut reader = Reader {
        ungrabbed: modes.keyboard.then(|| path.to_string_lossy().into()),
        grabs: Vec::new(),
        health: health.clone(),
    };
    reader.grab();
    spawn_thread("hid-read", move || reader.run(&device, to_gateway, &writer))
        .map_err(io::Error::other)?;
    Ok(Some(Connection {
        reader: Box::new(pipe::Receiver::from_owned_fd(reports.into())?),
        writer: Box::new(pipe::Sender::from_owned_fd(commands.into())?),
    }))
}

/// Ends when the gateway closes the pipe.
fn write_reports(device: &HidDevice, mut reports: PipeReader) -> io::Result<()> {
    loop {
        let mut len = [0; 2];
        reports.read_exact(&mut len)?;
        let mut report = vec![0; u16::from_be_bytes(len).into()];
        reports.read_exact(&mut report)?;
        // A beep that fails changes nothing, and the reader sees it if the device is gone.
        device.write(&report).ok();
    }
}

struct Reader {
    /// The hidraw node of a keyboard whose keys still reach the console.
    ungrabbed: Option<String>,
    grabs: Vec<RawDevice>,
    health: Arc<Health>,
}

impl Reader {
    fn run(
        &mut self,
        device: &HidDevice,
        mut to_gateway: PipeWriter,
        writer: &JoinHandle<io::Result<()>>,
    ) -> Option<()> {
        let mut report = vec![0; MAX_REPORT_DESCRIPTOR_SIZE];
        while !writer.is_finished() {
            match device.read_timeout(&mut report, TICK_MS).ok()? {
                // udev may have had yet to set the permissions.
                0 => self.grab(),
                len => to_gateway.write_all(&framed(&report[..len])).ok()?,
            }
        }
        None
    }

    /// Scans are read either way: keys on a console are the lesser harm.
    fn grab(&mut self) {
        let Some(node) = &self.ungrabbed else { return };
        match grab_keys(Path::new(node)) {
            Ok(grabs) => {
                (self.grabs, self.ungrabbed) = (grabs, None);
                self.health.device.clear();
            }
            Err(cause) => self.health.device.diagnose(Diagnosis::new(Cause::NoPermission, format!(
                "its keys also reach the console: {cause}; the user needs to read its /dev/input/event*, which a udev rule allows"
            ))),
        }
    }
}

/// Takes every input device that the kernel has made of this HID device, until the result is dropped.
fn grab_keys(hidraw: &Path) -> io::Result<Vec<RawDevice>> {
    let inputs = Path::new("/sys/class/hidraw")
        .join(hidraw.file_name().unwrap_or_default())
        .join("device/input");
    let mut grabs = Vec::new();
    // With no such folder, the kernel does not take it for a keyboard either.
    for input in std::fs::read_dir(inputs).into_iter().flatten() {
        let mut names = std::fs::read_dir(input?.path())?
            .flatten()
            .map(|entry| entry.file_name());
        let event = names.find(|name| name.as_encoded_bytes().starts_with(b"event"));
        let mut device = RawDevice::open(
            Path::new("/dev/input")
                .join(event.ok_or_else(|| io::Error::other("evdev is not loaded"))?),
        )?;
        device.grab()?;
        grabs.push(device);
    }
    Ok(grabs)
}
