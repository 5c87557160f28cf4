//! A HID device that the kernel takes for a real one, as a stream of reports that are each led by their length. An
//! empty one says that the device has been opened.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use hubline_drivers::hid::framed;
use hubline_drivers::transport::{Connection, HidSelector};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe;

const OPENED: u32 = 4;
const OUTPUT: u32 = 6;
const CREATE: u32 = 11;
const INPUT: u32 = 12;
const BUS_USB: u16 = 3;
/// In an output event, the data's length follows the room for it.
const OUTPUT_LEN_AT: usize = 4 + 4096;
/// A full-speed USB device is asked for a report this often at most.
const REPORT_EVERY: Duration = Duration::from_millis(1);
/// The kernel drops unread reports along with their device.
const LAST_REPORTS_READ_WITHIN: Duration = Duration::from_millis(300);

pub fn open() -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .open("/dev/uhid")
        .map_err(|cause| {
            io::Error::new(
                cause.kind(),
                format!("/dev/uhid: {cause}; a simulated HID device needs root, and modprobe uhid"),
            )
        })
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|index| {
        text.as_bytes()
            .get(index)
            .copied()
            .filter(|_| index + 1 < N)
            .unwrap_or(0)
    })
}

pub fn plug_in(selector: &HidSelector, descriptor: &[u8]) -> io::Result<Connection> {
    let mut device = open()?;
    device.write_all(
        &[
            &CREATE.to_ne_bytes()[..],
            &padded::<128>("Simulated scanner"),
            &padded::<64>(""),
            &padded::<64>(selector.serial_number.as_deref().unwrap_or_default()),
            &(descriptor.len() as u16).to_ne_bytes(),
            &BUS_USB.to_ne_bytes(),
            [selector.vendor_id, selector.product_id, 0, 0]
                .map(|id| u32::from(id).to_ne_bytes())
                .as_flattened(),
            descriptor,
        ]
        .concat(),
    )?;
    rustix::io::ioctl_fionbio(&device, true)?;
    let events = pipe::Receiver::from_file_unchecked(device.try_clone()?)?;
    let (own, far) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let (reports, outputs) = tokio::io::split(far);
        tokio::select! {
            _ = hear(events, outputs) => {}
            () = async {
                report(reports, device).await.ok();
                tokio::time::sleep(LAST_REPORTS_READ_WITHIN).await;
            } => {}
        }
    });
    let (reader, writer) = tokio::io::split(own);
    Ok(Connection {
        reader: Box::new(reader),
        writer: Box::new(writer),
    })
}

async fn report(mut reports: impl AsyncRead + Unpin, mut device: File) -> io::Result<()> {
    loop {
        let len = reports.read_u16().await?;
        let mut report = vec![0; len.into()];
        reports.read_exact(&mut report).await?;
        device.write_all(&[&INPUT.to_ne_bytes()[..], &len.to_ne_bytes(), &report].concat())?;
        tokio::time::sleep(REPORT_EVERY).await;
    }
}

async fn hear(mut events: pipe::Receiver, mut outputs: impl AsyncWrite + Unpin) -> io::Result<()> {
    // Each read is one event, cut to this length.
    let mut event = [0; OUTPUT_LEN_AT + 2];
    loop {
        events.read_exact(&mut event).await?;
        let [a, b, c, d, ref data @ .., low, high] = event;
        match u32::from_ne_bytes([a, b, c, d]) {
            OPENED => outputs.write_all(&framed(&[])).await?,
            OUTPUT => {
                outputs
                    .write_all(&framed(&data[..u16::from_ne_bytes([low, high]).into()]))
                    .await?
            }
            _ => {}
        }
    }
}
