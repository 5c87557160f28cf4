//! Shipments and updates as JSON, from the API and from the feed topic.

use hubline_base::Problem;
use hubline_parcel::label::Labels;
use hubline_parcel::{
    Action, Consignment, Details, HubCode, MAX_SIDE_MM, MAX_WEIGHT_G, Measures, Note, Owner,
    Postcode, Reference, ServiceType, Timestamp, TrackingNumber, Via,
};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::intake::{Particulars, Update};
use crate::people::{Party, People};

const MAX_VALUE_USD: f64 = 1e9;

#[derive(Default, Deserialize, ToSchema)]
#[serde(expecting = "an object")]
#[schema(examples(json!({
    "sender": { "name": "Example Shop", "address": "1 Example Road, Frankfurt" },
    "recipient": { "name": "Test Recipient", "address": { "street": "2 Sample Street", "city": "Berlin", "postcode": "10115" } },
    "package": { "weight_kg": 1.2, "dimensions_cm": [30, 20, 10] },
    "service_type": "standard",
    "declared_value_usd": 49.9,
    "reference": "ORDER-1001",
})))]
pub struct NewShipment {
    /// Your own number. Without it, one is given out.
    pub tracking_number: Option<String>,
    /// Your own name for it, such as an order number. It is in the events, so leave out personal data.
    #[schema(value_type = Option<String>, max_length = 64)]
    reference: Option<Reference>,
    /// The shipper. Only a key that reaches every shipment can name another.
    #[schema(value_type = Option<String>, max_length = 64)]
    pub owner: Option<Owner>,
    pub sender: Option<Party>,
    pub recipient: Option<Party>,
    package: Option<Package>,
    #[schema(value_type = Option<String>, max_length = 32)]
    service_type: Option<ServiceType>,
    #[schema(minimum = 0)]
    declared_value_usd: Option<f64>,
    #[schema(value_type = Option<String>, max_length = 32)]
    origin_hub: Option<HubCode>,
    #[schema(value_type = Option<String>, max_length = 32)]
    destination_hub: Option<HubCode>,
    /// The hubs between those two, in order.
    #[schema(value_type = Option<Vec<String>>)]
    via: Option<Vec<HubCode>>,
    /// For sorting. Without it, the field `postcode`, `postal_code` or `zip` of the recipient's address.
    #[schema(value_type = Option<String>)]
    postcode: Option<Postcode>,
    /// The same for all pieces of one shipment.
    #[schema(value_type = Option<String>, max_length = 40)]
    consignment: Option<Consignment>,
    /// When it is due. Without it, the time that is configured for its service.
    #[schema(value_type = Option<String>, format = DateTime)]
    promised_by: Option<Timestamp>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(expecting = "an object with weight_kg and dimensions_cm")]
struct Package {
    #[schema(minimum = 0, exclusive_maximum = 1000)]
    weight_kg: Option<f64>,
    dimensions_cm: Option<Dimensions>,
}

/// Each below 1,000.
#[derive(Deserialize, ToSchema)]
#[serde(
    untagged,
    expecting = "write [length, width, height], or an object with those three"
)]
enum Dimensions {
    List([f64; 3]),
    Named {
        #[serde(alias = "l")]
        length: f64,
        #[serde(alias = "w")]
        width: f64,
        #[serde(alias = "h")]
        height: f64,
    },
}

impl Package {
    fn measures(&self) -> Result<Measures, Problem> {
        // Systems write 0 for what nobody has weighed.
        let scaled = |field: &str, amount: Option<f64>, per_unit: f64, max: u32| match amount
            .map(|amount| (amount * per_unit).round())
        {
            Some(scaled) if amount < Some(0.0) || scaled > max.into() => Err(Problem::bad_request(
                format!("package.{field}: not from 0 to below 1000"),
            )),
            scaled => Ok(scaled
                .map(|scaled| scaled as u32)
                .filter(|scaled| *scaled > 0)),
        };
        let sides = match self.dimensions_cm {
            Some(
                Dimensions::List([length, width, height])
                | Dimensions::Named {
                    length,
                    width,
                    height,
                },
            ) => [length, width, height].map(Some),
            None => [None; 3],
        };
        let [length, width, height] =
            sides.map(|side| scaled("dimensions_cm", side, 10.0, MAX_SIDE_MM));
        Ok(Measures {
            weight_g: scaled("weight_kg", self.weight_kg, 1000.0, MAX_WEIGHT_G)?,
            length_mm: length?,
            width_mm: width?,
            height_mm: height?,
        })
    }
}

pub fn postcode_of(given: Option<Postcode>, recipient: &Party) -> Option<Postcode> {
    given.or_else(|| recipient.address.as_ref()?.postcode()?.parse().ok())
}

impl NewShipment {
    pub fn particulars(self) -> Result<Particulars, Problem> {
        if self
            .declared_value_usd
            .is_some_and(|value| !(0.0..MAX_VALUE_USD).contains(&value))
        {
            return Err(Problem::bad_request(format!(
                "declared_value_usd: not from 0 to below {MAX_VALUE_USD}"
            )));
        }
        let via = self.via.map(|hubs| {
            Vec::from_iter(hubs.iter().map(HubCode::as_str))
                .join(" ")
                .parse::<Via>()
        });
        let recipient = self.recipient.unwrap_or_default();
        let details = Details {
            origin_hub: self.origin_hub,
            destination_hub: self.destination_hub,
            service_type: self.service_type,
            postcode: postcode_of(self.postcode, &recipient),
            via: via
                .transpose()
                .map_err(|cause| Problem::bad_request(format!("via: {cause}")))?,
            declared: self.package.unwrap_or_default().measures()?,
            consignment: self.consignment,
        };
        let people = People {
            sender: self.sender.unwrap_or_default(),
            recipient,
            declared_value_usd: self.declared_value_usd,
        };
        Ok(Particulars {
            details,
            owner: self.owner,
            reference: self.reference,
            promised_by: self.promised_by,
            people,
            claimed_by: None,
        })
    }
}

/// As a shipments file has it: a whole barcode is filed under its tracking number.
pub fn number_to_file(labels: &Labels, text: &str) -> Result<TrackingNumber, Problem> {
    let number = labels
        .number_in_manifest(text)
        .map_err(|cause| Problem::bad_request(format!("tracking_number: {cause}")))?;
    let has_digit = number.as_str().contains(|c: char| c.is_ascii_digit());
    has_digit
        .then_some(number)
        .ok_or_else(|| Problem::bad_request("tracking_number: it has no digit"))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
#[schema(examples(json!({ "tracking_number": "1Z999AA10123456784", "action": "delivered", "occurred_at": "2026-01-31T14:05:00+01:00" })))]
pub struct FeedItem {
    tracking_number: String,
    #[schema(schema_with = actions)]
    action: Action,
    /// For `upsert`. What is left out stays as it was.
    shipment: Option<NewShipment>,
    /// A status needs it, and an upsert takes none. Updates that have it can be sent twice and in any order.
    #[schema(value_type = Option<String>, format = DateTime)]
    occurred_at: Option<Timestamp>,
    /// Where it happened. `arrived` needs it.
    #[schema(value_type = Option<String>, max_length = 32)]
    hub: Option<HubCode>,
    /// It is in the events, so leave out personal data.
    #[schema(value_type = Option<String>, max_length = 500)]
    reason: Option<Note>,
}

pub fn one_of(words: impl IntoIterator<Item = &'static str>) -> utoipa::openapi::Object {
    utoipa::openapi::ObjectBuilder::new()
        .schema_type(utoipa::openapi::Type::String)
        .enum_values(Some(words))
        .build()
}

fn actions() -> utoipa::openapi::Object {
    one_of(Action::ALL.iter().map(|action| action.as_str()))
}

impl FeedItem {
    /// Nobody reads a feed's answers closely, so a field that would be dropped is refused.
    pub fn parse(labels: &Labels, json: serde_json::Value) -> Result<Update, Problem> {
        let (item, ignored): (Self, _) = hubline_base::json::parse(json)?;
        if let Some(field) = ignored.first() {
            return Err(Problem::bad_request(format!("{field}: unknown field")));
        }
        if item.shipment.is_some() != (item.action == Action::Upsert) {
            return Err(Problem::bad_request(
                "upsert needs a shipment, and no other action takes one",
            ));
        }
        let Self {
            tracking_number,
            shipment,
            action,
            occurred_at,
            hub,
            reason,
        } = item;
        let (number, shipment) = (
            number_to_file(labels, &tracking_number)?,
            shipment.unwrap_or_default(),
        );
        if shipment
            .tracking_number
            .as_ref()
            .is_some_and(|inner| *inner != tracking_number)
        {
            return Err(Problem::bad_request(
                "shipment.tracking_number: it differs from tracking_number",
            ));
        }
        Ok(Update {
            number,
            action,
            particulars: shipment.particulars()?,
            occurred_at,
            hub,
            reason,
        })
    }
}
