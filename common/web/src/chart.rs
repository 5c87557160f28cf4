//! Line charts. The plot is an SVG that stretches to any box; the page puts the labels around it, so that they do not.

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;

pub struct Chart {
    /// Evenly spaced, from the left edge to the right.
    pub x_labels: Vec<String>,
    /// A round number that no value is above, and whose half is round too.
    pub top: u64,
    /// For the `points` of a polyline each, in a `viewBox` of 1000 by 100.
    pub lines: Vec<String>,
}

impl Chart {
    /// Each point is its place across the chart, from 0 to 1, and its value.
    pub fn new(series: &[Vec<(f64, u64)>], x_labels: Vec<String>) -> Self {
        let top = round_up(
            series
                .iter()
                .flatten()
                .map(|point| point.1)
                .max()
                .unwrap_or(0),
        );
        let line = |points: &Vec<(f64, u64)>| {
            points
                .iter()
                .map(|&(x, value)| {
                    format!(
                        "{:.0},{:.1} ",
                        x * WIDTH,
                        HEIGHT - HEIGHT * value as f64 / top as f64
                    )
                })
                .collect()
        };
        Self {
            x_labels,
            top,
            lines: series.iter().map(line).collect(),
        }
    }
}

fn round_up(value: u64) -> u64 {
    let unit = 10_u64.pow(value.max(10).ilog10()) / 10;
    let steps = [10, 12, 16, 20, 30, 40, 50, 60, 80, 100].map(|step| unit.saturating_mul(step));
    steps.into_iter().find(|&top| top >= value).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_drawn_upwards_under_a_round_top() {
        assert_eq!(
            [0, 10, 11, 4001, 81_000].map(round_up),
            [10, 10, 12, 5000, 100_000]
        );
        assert_eq!(
            Chart::new(&[vec![(0.0, 0), (0.5, 100), (1.0, 200)]], Vec::new()).lines,
            ["0,100.0 500,50.0 1000,0.0 "]
        );
    }
}
