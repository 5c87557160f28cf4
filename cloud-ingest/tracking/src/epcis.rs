//! A shipment's history as a GS1 EPCIS 2.0 document, in the words of the Core Business Vocabulary.

use hubline_parcel::label::Check;
use hubline_parcel::{Event, EventType, HubCode, Shipment, Timestamp, TrackingNumber};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// An SSCC has its GS1 Digital Link. No other number has a URI of GS1's.
fn identifier(number: &TrackingNumber) -> String {
    let is_sscc = number.as_str().len() == 18
        && number.as_str().bytes().all(|byte| byte.is_ascii_digit())
        && Check::GS1.passes(number.as_str().as_bytes());
    if is_sscc {
        format!("https://id.gs1.org/00/{number}")
    } else {
        format!("urn:hubline:item:{number}")
    }
}

fn location(hub: &HubCode) -> Value {
    json!({ "id": format!("urn:hubline:hub:{}", utf8_percent_encode(hub.as_str(), ESCAPED)) })
}

/// The business step and the disposition. `None` for what is no event in the parcel's own journey.
#[rustfmt::skip]
fn meaning(event: &Event, status_after: &str) -> Option<(&'static str, &'static str)> {
    use EventType::*;
    Some(match event.fact.event_type {
        Create                                => ("commissioning",    "active"),
        PickUp                                => ("collecting",       "in_transit"),
        Arrive                                => ("arriving",         "in_progress"),
        Sort | Divert                         => ("staging_outbound", "in_progress"),
        Measure                               => ("inspecting",       "in_progress"),
        Pack                                  => ("packing",          "in_progress"),
        Unpack                                => ("unpacking",        "in_progress"),
        Depart                                => ("departing",        "in_transit"),
        Dispatch                              => ("shipping",         "in_transit"),
        FailAttempt                           => ("transporting",     "in_transit"),
        Deliver if status_after == "returned" => ("accepting",        "returned"),
        Deliver                               => ("accepting",        "in_progress"),
        Hold                                  => ("holding",          "unavailable"),
        Release                               => ("holding",          "available"),
        RaiseException                        => ("inspecting",       "non_conformant"),
        ResolveException                      => ("inspecting",       "conformant"),
        ReturnToSender                        => ("other",            "returned"),
        Relabel                               => ("repackaging",      "in_progress"),
        Cancel                                => ("decommissioning",  "inactive"),
        Void | Open | Seal | Manifest | Unload | Close | SetChute => return None,
    })
}

fn sensor_reports(event: &Event) -> Vec<Value> {
    let measured = event.fact.measured();
    let figures = [
        ("Mass", measured.weight_g, "GRM", None),
        ("Length", measured.length_mm, "MMT", Some("x")),
        ("Length", measured.width_mm, "MMT", Some("y")),
        ("Length", measured.height_mm, "MMT", Some("z")),
    ];
    let report = |(kind, value, unit, component): (_, Option<u32>, _, Option<&str>)| {
        let mut report = json!({ "type": kind, "value": value?, "uom": unit });
        component
            .into_iter()
            .for_each(|component| report["component"] = component.into());
        Some(report)
    };
    figures.into_iter().filter_map(report).collect()
}

fn written(number: &TrackingNumber, event: &Event, status_after: &str) -> Option<Value> {
    use EventType::*;
    let ((step, disposition), kind, parcel) = (
        meaning(event, status_after)?,
        event.fact.event_type,
        [identifier(number)],
    );
    let action = match kind {
        Create | Pack => "ADD",
        Cancel | Unpack => "DELETE",
        _ => "OBSERVE",
    };
    let mut json = match (&event.fact.container, kind) {
        (Some(container), Pack | Unpack) => {
            json!({ "type": "AggregationEvent", "parentID": identifier(container), "childEPCs": parcel })
        }
        // It was refused.
        (None, Pack | Unpack) => return None,
        _ => json!({ "type": "ObjectEvent", "epcList": parcel }),
    };
    let (hub, reports) = (
        event.location.as_ref().filter(|_| kind.shows_location()),
        sensor_reports(event),
    );
    for (name, value) in [
        (
            "eventID",
            Some(format!("urn:hubline:event:{}", event.id).into()),
        ),
        ("eventTime", Some(json!(event.occurred_at))),
        ("eventTimeZoneOffset", Some("+00:00".into())),
        ("recordTime", event.received_at.map(|time| json!(time))),
        ("action", Some(action.into())),
        ("bizStep", Some(step.into())),
        ("disposition", Some(disposition.into())),
        ("readPoint", hub.map(location)),
        // Where it is afterwards, which is not known of one that has left.
        (
            "bizLocation",
            hub.filter(|_| disposition != "in_transit" && kind != Deliver)
                .map(location),
        ),
        (
            "sensorElementList",
            (!reports.is_empty()).then(|| json!([{ "sensorReport": reports }])),
        ),
    ] {
        value.into_iter().for_each(|value| json[name] = value);
    }
    Some(json)
}

pub fn document(number: &TrackingNumber, shipment: &Shipment, now: Timestamp) -> Value {
    // A later `create` only changes details, and a thing is commissioned once.
    let first_create = shipment
        .events()
        .find(|event| event.fact.event_type == EventType::Create)
        .map(|event| event.id);
    let history = shipment.history.iter().filter(|happening| {
        happening.event.fact.event_type != EventType::Create
            || Some(happening.event.id) == first_create
    });
    json!({
        "@context": ["https://ref.gs1.org/standards/epcis/2.0.0/epcis-context.jsonld"],
        "type": "EPCISDocument",
        "schemaVersion": "2.0",
        "creationDate": now,
        "epcisBody": { "eventList": Vec::from_iter(history.filter_map(|happening| written(number, &happening.event, happening.status_after))) },
    })
}
