use hubline_parcel::Observed;

/// A weight or a dimension in the unit that a device sends, named as in `weight_kg` or `height_in`.
#[derive(Clone, Copy, Debug)]
pub struct Measure {
    field: fn(&mut Observed) -> &mut Option<u32>,
    /// In grams or millimetres.
    unit: f64,
    symbol: &'static str,
}

impl Measure {
    pub const NAMES: &str = "weight_g, _kg, _lb or _oz; length_, width_ or height_mm, _cm or _in";

    pub fn named(name: &str) -> Option<Self> {
        let (quantity, unit) = name.split_once('_')?;
        let weights = [
            ("g", 1.0),
            ("kg", 1000.0),
            ("lb", 453.592_37),
            ("oz", 453.592_37 / 16.0),
        ];
        let units = if quantity == "weight" {
            &weights[..]
        } else {
            &[("mm", 1.0), ("cm", 10.0), ("in", 25.4)]
        };
        let &(symbol, unit) = units.iter().find(|(symbol, _)| *symbol == unit)?;
        let field: fn(&mut Observed) -> &mut Option<u32> = match quantity {
            "weight" => |observed| &mut observed.measures.weight_g,
            "length" => |observed| &mut observed.measures.length_mm,
            "width" => |observed| &mut observed.measures.width_mm,
            "height" => |observed| &mut observed.measures.height_mm,
            _ => return None,
        };
        Some(Self {
            field,
            unit,
            symbol,
        })
    }

    /// A device that could not measure sends zero, a negative number, or filler such as `?????`. That is no value.
    pub fn record(self, text: &str, observed: &mut Observed) {
        let value = text
            .trim()
            .to_lowercase()
            .trim_end_matches(self.symbol)
            .trim()
            .replace(',', ".")
            .parse::<f64>()
            .ok();
        *(self.field)(observed) = value
            .map(|value| (value * self.unit).round())
            .filter(|value| (1.0..=u32::MAX.into()).contains(value))
            .map(|value| value as u32);
    }
}
