//! The `hid` driver on a real kernel's hidraw, in a virtual machine.

use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

use crate::rig::*;

const SSCC: &str = "106141412345678908";

/// Outside the guest, it runs the calling test inside one, and returns false.
fn is_in_guest() -> bool {
    if std::env::var_os("HUBLINE_GUEST").is_some() {
        return true;
    }
    let mut guest = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/guest"));
    guest
        .arg(env!("CARGO_BIN_EXE_hubline"))
        .arg(std::env::current_exe().unwrap());
    let output = guest
        .args([
            "--ignored",
            "--exact",
            std::thread::current().name().unwrap(),
        ])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && said.contains("ok. 1 passed"),
        "{said}"
    );
    false
}

/// All are one model, told apart by their serial numbers.
fn usb(id: &str, settings: &str) -> String {
    device(
        id,
        "hid",
        &format!(r#"vendor_id = "0c2e"; product_id = "0b61"; serial_number = "{id}"; {settings}"#),
    )
}

#[test]
#[ignore = "needs QEMU, which tests/guest fetches"]
fn scanners_in_each_mode_and_layout_are_found_read_and_found_again() {
    if !is_in_guest() {
        return;
    }
    let layouts = ["us", "uk", "de", "fr"];
    let keyboards = layouts.map(|layout| usb(layout, &format!("layout = {layout:?}")));
    let mut hub = Hub::with_devices(&(usb("pos", "") + &keyboards.concat()));
    hub.import("shipments", &manifest(&[UPS.into()]));
    hub.start();
    eventually(true, || {
        hub.scanner("pos")["trouble"]
            .to_string()
            .contains("no HID device is 0c2e:0b61 pos")
    });

    // The SSCC is found only if the GS before it arrives.
    let sim = Sim::start(&hub, "", &[UPS, &format!("]C1403yz-7\x1d00{SSCC}")]).finish();
    let mut beeps = sim.answers();
    beeps.retain(|answer| answer.starts_with("pos"));
    assert_eq!(beeps, ["pos: good beep", "pos: bad beep"]);
    eventually("down", || hub.scanner("fr")["state"].clone());
    Sim::start(
        &hub,
        "--scanner pos,de --count 12 --seed 1 --faults=unplug,resend,noise",
        &[],
    )
    .finish();
    for id in ["pos", "us", "uk", "de", "fr"] {
        let again = numbers(if matches!(id, "pos" | "de") { 12 } else { 0 });
        hub.has_each_once(id, &[vec![UPS.into(), SSCC.into()], again].concat());
    }
}

#[test]
#[ignore = "needs QEMU, which tests/guest fetches"]
fn a_keyboards_scans_are_kept_from_the_console() {
    if !is_in_guest() {
        return;
    }
    let mut console = std::fs::File::options()
        .read(true)
        .custom_flags((rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOCTTY).bits() as i32)
        .open("/dev/tty1")
        .unwrap();
    let mut typed_on_console = || {
        let mut text = String::new();
        console.read_to_string(&mut text).ok();
        text
    };
    let mut hub = Hub::with_devices(&usb("gun", r#"layout = "us""#));
    hub.start();
    Sim::start(&hub, "", &[UPS]).finish();
    assert_eq!(typed_on_console(), "");

    // With nothing to grab, they do get there.
    assert!(
        Command::new("mount")
            .args(["-t", "tmpfs", "none", "/dev/input"])
            .status()
            .unwrap()
            .success()
    );
    Sim::start(&hub, "", &[SSCC]).finish();
    assert_eq!(typed_on_console().trim(), SSCC);
    assert!(hub.log().contains("its keys also reach the console"));
    hub.has_each_once("gun", &[UPS.into(), SSCC.into()]);
}

#[test]
#[ignore = "needs QEMU, which tests/guest fetches"]
fn a_scanner_is_listed_with_its_table_and_a_wrong_layout_or_permission_is_diagnosed() {
    if !is_in_guest() {
        return;
    }
    crate::doctor::give_up_roots_privilege();
    let (german, mut hub) = (
        Hub::with_devices(&usb("gun", r#"layout = "de""#)),
        Hub::with_devices(""),
    );
    let _scanning = Sim::start(&german, "--rate 1", &[UPS; 300]);
    let listed = || json_lines(&hub.run(&["devices", "--json"]));
    // The simulator plugs its scanner in anew whenever nobody has answered for a while.
    let mut devices = Vec::new();
    eventually(true, || {
        devices = listed();
        column(&devices, "kind").contains(&"HID keyboard")
    });
    assert!(column(&devices, "path").contains(&"/dev/ttyS0"));
    let table = devices.pop().unwrap()["configuration"]
        .as_str()
        .unwrap()
        .to_owned();
    hub.write("config.toml", &(hub.read("config.toml") + &table));

    let diagnosis = |hub: &Hub| hub.doctor().pop_last().unwrap().1;
    let set_mode = |mode| {
        std::fs::set_permissions(
            "/dev/hidraw0",
            std::os::unix::fs::PermissionsExt::from_mode(mode),
        )
        .ok()
    };
    eventually("failed no_permission", || {
        set_mode(0);
        diagnosis(&hub).0
    });
    set_mode(0o600);
    hub.start();
    eventually("failed wrong_layout", || diagnosis(&hub).0);
    assert!(diagnosis(&hub).1.contains(r#"layout = "de""#));
    hub.edit_config(r#"layout = "us""#, r#"layout = "de""#);
    hub.run(&["reload"]);
    eventually("ok", || diagnosis(&hub).0);
}
