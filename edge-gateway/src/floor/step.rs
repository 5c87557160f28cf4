//! What a parcel's fold needs of one of this hub's events, and how the checkpoint stores that.

use std::time::Duration;

use anyhow::{Context, Result};
use hubline_parcel::{EventType, Fact, HoldKind, Measures, Timestamp, TrackingNumber, Verdict};
use serde::{Deserialize, Serialize};

use crate::journal::Position;

/// A read that is older than this on arrival may have been overtaken by others.
pub const LATE_AFTER: Duration = Duration::from_secs(30);
const HEAD_BYTES: usize = 13;

#[derive(Clone, Debug, PartialEq)]
pub struct LocalStep {
    pub position: Position,
    pub event_type: EventType,
    pub hold: Option<HoldKind>,
    pub stopped: bool,
    pub is_late: bool,
    /// It was unknown or missorted, which may have been put right since.
    pub was_doubtful: bool,
    pub was_conflict: bool,
    pub rare: Option<Box<Rare>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rare {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<TrackingNumber>,
    #[serde(skip_serializing_if = "Measures::is_empty")]
    pub measured: Measures,
    /// The step is a new label's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<TrackingNumber>,
    /// A position. Only the checkpoint needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub voids: Option<u64>,
}

impl LocalStep {
    pub fn new(position: Position, fact: &Fact) -> Self {
        let step = fact.step(None, Timestamp::MIN);
        let is_rare = step.container.is_some() || !step.measured.is_empty();
        Self {
            position,
            event_type: fact.event_type,
            hold: fact.hold,
            stopped: step.stopped,
            is_late: fact.held() > LATE_AFTER,
            was_doubtful: fact.missorted || fact.verdict == Some(Verdict::Unknown),
            // A refusal at a trailer's door has been dealt with on the spot.
            was_conflict: fact.verdict == Some(Verdict::Conflict)
                && fact.event_type != EventType::Pack,
            rare: is_rare.then(|| {
                Rare {
                    container: fact.container.clone(),
                    measured: step.measured,
                    ..Rare::default()
                }
                .into()
            }),
        }
    }

    /// For the event's parcel, and for its new label.
    pub fn all_of(
        position: Position,
        fact: &Fact,
    ) -> impl Iterator<Item = (&TrackingNumber, Self)> {
        let number = fact.tracking_number.as_ref().filter(|_| !fact.test);
        let label = number.and(fact.annex().label.as_ref()).map(|label| {
            let rare = Some(
                Rare {
                    stands_for: number.cloned(),
                    ..Rare::default()
                }
                .into(),
            );
            (
                label,
                Self {
                    rare,
                    ..Self::new(position, fact)
                },
            )
        });
        number
            .map(|number| (number, Self::new(position, fact)))
            .into_iter()
            .chain(label)
    }

    pub fn voids(&self) -> Option<Position> {
        self.rare.as_ref()?.voids.map(Position)
    }

    /// Each is its position, type, kind of hold, flags, and the length of its rare part, which follows as JSON.
    pub fn encode(steps: &[Self]) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(steps.len() * HEAD_BYTES);
        for step in steps {
            let flags = [
                step.stopped,
                step.is_late,
                step.was_doubtful,
                step.was_conflict,
            ]
            .into_iter()
            .rfold(0, |flags, flag| flags << 1 | u8::from(flag));
            let rare = step
                .rare
                .as_ref()
                .map(serde_json::to_vec)
                .transpose()?
                .unwrap_or_default();
            bytes.extend(step.position.0.to_be_bytes());
            bytes.extend([
                step.event_type as u8,
                step.hold.map_or(0, |hold| hold as u8),
                flags,
            ]);
            bytes.extend(u16::try_from(rare.len())?.to_be_bytes());
            bytes.extend(rare);
        }
        Ok(bytes)
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Vec<Self>> {
        let mut steps = Vec::new();
        while let Some((&[position @ .., event_type, hold, flags, high, low], rest)) =
            bytes.split_first_chunk::<HEAD_BYTES>()
        {
            let rare;
            (rare, bytes) = rest
                .split_at_checked(u16::from_be_bytes([high, low]).into())
                .context("a step is cut short")?;
            let [stopped, is_late, was_doubtful, was_conflict] =
                [1, 2, 4, 8].map(|bit| flags & bit != 0);
            steps.push(Self {
                position: Position(u64::from_be_bytes(position)),
                event_type: u32::from(event_type).try_into()?,
                hold: (hold != 0)
                    .then(|| u32::from(hold).try_into())
                    .transpose()?,
                stopped,
                is_late,
                was_doubtful,
                was_conflict,
                rare: (!rare.is_empty())
                    .then(|| serde_json::from_slice(rare))
                    .transpose()?,
            });
        }
        Ok(steps)
    }
}
