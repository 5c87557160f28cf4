//! A replacement label in ZPL, for four-inch stock at 203 dpi.

use std::time::Duration;

use anyhow::{Context, Result};
use hubline_parcel::label::Check;
use hubline_parcel::{HubCode, TrackingNumber};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::or_dash;
use crate::floor::Parcel;

const SENT_WITHIN: Duration = Duration::from_secs(5);
const BARCODE_DOTS: usize = 730;
const MODULES_A_CHARACTER: usize = 11;
/// Start, check character and stop.
const FRAME_MODULES: usize = 35;

/// All but letters and digits go in hex, so no text can be a command.
fn text(top: u32, height: u32, words: &str) -> String {
    let escaped = |byte: u8| {
        if byte.is_ascii_alphanumeric() || byte == b' ' {
            char::from(byte).into()
        } else {
            format!("_{byte:02X}")
        }
    };
    format!(
        "^FO40,{top}^A0N,{height},{height}^FH^FD{}^FS\n",
        words.bytes().map(escaped).collect::<String>()
    )
}

/// Code 128; for an SSCC, GS1-128.
fn barcode(number: &str) -> String {
    let is_sscc = number.len() == 18
        && number.bytes().all(|byte| byte.is_ascii_digit())
        && Check::GS1.passes(number.as_bytes());
    let (data, characters, mode) = if is_sscc {
        (format!(">;>800{number}"), 11, 'N')
    } else {
        (number.into(), number.len(), 'A')
    };
    let module_dots =
        (BARCODE_DOTS / (characters * MODULES_A_CHARACTER + FRAME_MODULES)).clamp(1, 4);
    format!("^FO40,300^BY{module_dots}^BCN,200,N,N,N,{mode}^FD{data}^FS\n")
}

/// It has no name or street, since the hub knows none.
pub fn zpl(
    label: &TrackingNumber,
    number: &TrackingNumber,
    parcel: &Parcel,
    hub: &HubCode,
) -> String {
    let details = parcel.heading().unwrap_or_default();
    let (returning, replaces) = (
        if parcel.state.flags.returning {
            "RETURN "
        } else {
            ""
        },
        if label == number {
            "".into()
        } else {
            format!("For {number}. ")
        },
    );
    [
        "^XA\n^CI28\n".into(),
        text(
            40,
            80,
            &format!("{returning}{}", or_dash(details.destination_hub.as_ref())),
        ),
        text(
            150,
            60,
            &format!(
                "{}  {}",
                or_dash(details.postcode.as_ref()),
                or_dash(details.service_type.as_ref())
            ),
        ),
        barcode(label.as_str()),
        text(520, 36, label.as_str()),
        text(580, 24, &format!("{replaces}Relabelled at {hub}")),
        "^XZ\n".into(),
    ]
    .concat()
}

/// A printer's raw port says nothing back, so this cannot tell that it has paper.
pub async fn send(host_and_port: &str, zpl: &str) -> Result<()> {
    let sending = async {
        let mut socket = TcpStream::connect(host_and_port).await?;
        socket.write_all(zpl.as_bytes()).await?;
        socket.shutdown().await
    };
    let sent = tokio::time::timeout(SENT_WITHIN, sending)
        .await
        .map_err(std::io::Error::from)
        .flatten();
    sent.with_context(|| format!("cannot reach {host_and_port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_be_a_command() {
        assert_eq!(
            text(1, 2, "^XZ~JA_ü"),
            "^FO40,1^A0N,2,2^FH^FD_5EXZ_7EJA_5F_C3_BC^FS\n"
        );
    }

    #[test]
    fn an_sscc_is_printed_behind_fnc1_and_its_application_identifier() {
        assert!(barcode("106141412345678908").contains("^FD>;>800106141412345678908^FS"));
        assert!(barcode("106141412345678900").contains(",A^FD106141412345678900^FS"));
    }
}
