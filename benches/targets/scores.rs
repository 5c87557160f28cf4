//! Each figure beside its goal, as a table and as a chart.

use std::fmt::Write;

use anyhow::Result;

use crate::process::Pace;

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub struct Scores {
    lines: Vec<String>,
    races: Vec<Race>,
}

/// Two rates on the same work.
struct Race {
    what: String,
    peer: &'static str,
    own: Pace,
    others: Pace,
}

impl Scores {
    /// `value` is what the goal is about: a ratio, or a size.
    pub fn add(&mut self, what: &str, value: f64, goal: Goal, detail: &str) {
        let (is_met, bound) = match goal {
            Goal::AtLeast(bound) => (value >= bound, format!("≥ {bound}")),
            Goal::AtMost(bound) => (value <= bound, format!("≤ {bound}")),
        };
        let line = format!(
            "{what:<46}{value:>8.2}  {bound:<7}{:<8}{detail}",
            if is_met { "met" } else { "MISSED" }
        );
        println!("{line}");
        self.lines.push(line);
    }

    /// The round with the median ratio counts. Each is Hubline's pace, and then the peer's.
    pub fn race(
        &mut self,
        what: &str,
        peer: &'static str,
        goal: f64,
        mut rounds: Vec<(Pace, Pace)>,
    ) {
        let ratio = |(own, others): &(Pace, Pace)| own.rate / others.rate;
        let all =
            Vec::from_iter(rounds.iter().map(|round| format!("{:.2}", ratio(round)))).join(" ");
        rounds.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        let (own, others) = rounds[rounds.len() / 2];
        self.add(
            what,
            ratio(&(own, others)),
            Goal::AtLeast(goal),
            &format!("Hubline {own}; {peer} {others}; rounds {all}"),
        );
        self.races.push(Race {
            what: what.into(),
            peer,
            own,
            others,
        });
    }

    pub fn finish(&self) -> Result<()> {
        println!("\n{}", self.lines.join("\n"));
        if !self.races.is_empty() {
            let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/peers.svg");
            std::fs::write(path, self.chart()?)?;
            println!("The chart is in {path}");
        }
        Ok(())
    }

    /// Each pair of bars has its own scale.
    fn chart(&self) -> Result<String> {
        const RACE_HEIGHT: usize = 66;
        const LONGEST_BAR: f64 = 480.0;
        let height = RACE_HEIGHT * self.races.len() + 10;
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"13\">\n\
             <title>Events a second: Hubline and its peers</title>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        );
        for (
            Race {
                what,
                peer,
                own,
                others,
            },
            top,
        ) in self.races.iter().zip((0..).step_by(RACE_HEIGHT))
        {
            writeln!(
                svg,
                r#"<text x="10" y="{}" font-weight="bold">{what}: {:.2}×</text>"#,
                top + 22,
                own.rate / others.rate
            )?;
            for (name, rate, colour, y) in [
                ("Hubline", own.rate, "#1f6feb", top + 29),
                (peer, others.rate, "#9aa4b0", top + 47),
            ] {
                let (length, baseline) = (LONGEST_BAR * rate / own.rate.max(others.rate), y + 12);
                writeln!(
                    svg,
                    r#"<text x="10" y="{baseline}">{name}</text><rect x="130" y="{y}" width="{length:.0}" height="15" fill="{colour}"/><text x="{:.0}" y="{baseline}">{rate:.0}/s</text>"#,
                    136.0 + length
                )?;
            }
        }
        Ok(svg + "</svg>\n")
    }
}
