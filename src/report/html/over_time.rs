//! Charts of pods, nodes, `over_time` and sampled series on a run's clock.

use indexmap::IndexMap;

use super::axis::{Axis, Unit, extent};
use super::chart::{COLOURS, Chart, STRETCHES, colour};
use super::growth;
use super::timeline::Clock;
use crate::results::{Counts, OverTime, Results, Sampled};
use crate::stats::{Statistic, statistic, thin};

const MOST_CHARTS: usize = 60;
/// A coloured line keeps this many times the points that fit its chart, for a reader who zooms in.
const DETAIL: f64 = 8.0;
/// A pause of this many usual intervals is a gap in a line.
const GAP: f64 = 2.5;

type Points = Vec<(f64, f64)>;
/// For each line of a chart, a piece from each phase with that phase's start.
type Lines<'a> = IndexMap<String, Vec<(f64, &'a OverTime)>>;

pub fn as_points(counts: &[(f64, u64)]) -> Points {
    (counts.iter()).map(|&(at, n)| (at, n as f64)).collect()
}

pub fn counts(counts: &Counts, clock: &Clock) -> Chart {
    let all = counts.states.values().flatten();
    let y = Axis::from_zero(all.map(|point| point.1 as f64), Unit::Count);
    let mut chart = Chart::new(&counts.selection, clock.axis.clone(), y);
    chart.bands = clock.bands.clone();
    if counts.thinned {
        mark_thinned(&mut chart, clock);
    }
    for &(from, to) in &counts.blind {
        chart.bands.push(clock.blind(from, to, &counts.selection));
    }
    if !counts.blind.is_empty() {
        chart.note += " The watch was down in the amber bands, so changes show late or not at all.";
    }
    for (state, points) in &counts.states {
        let class = state_class(state);
        chart.steps(class, state, &as_points(points), clock.axis.end());
        let peak = points.iter().map(|point| point.1).max();
        chart.key(class, state, format!("peak {}", peak.unwrap_or(0)));
    }
    chart
}

fn mark_thinned(chart: &mut Chart, clock: &Clock) {
    chart.data.grain = clock.axis.end() / STRETCHES;
    chart.note = format!(
        "There were too many changes to keep: of each {}, the lines have the lowest, the highest and the last value.",
        Unit::Seconds.show(chart.data.grain)
    );
}

/// The same state has the same look in every chart.
pub fn state_class(state: &str) -> &'static str {
    match state {
        "ready" => "c0",
        "scheduled" => "c1",
        _ => "backdrop",
    }
}

/// A chart for each expression of an `over_time`, with a line for each group.
pub fn expressions(results: &Results, clock: &Clock) -> Vec<Chart> {
    let mut charts = IndexMap::<String, Lines>::new();
    for phase in &results.phases {
        for series in &phase.over_time {
            let names = Vec::from_iter(series.group.0.keys().map(String::as_str));
            let (title, label) = match names.is_empty() {
                true => (series.expression.clone(), String::new()),
                false => (
                    format!("{} by {}", series.expression, names.join(", ")),
                    series.group.to_string(),
                ),
            };
            let pieces = charts.entry(title).or_default().entry(label).or_default();
            pieces.push((clock.span(phase).0, series));
        }
    }
    let values = |pieces: &[(f64, &OverTime)]| {
        extent(
            pieces
                .iter()
                .flat_map(|piece| &piece.1.points)
                .map(|point| point.1),
        )
    };
    let chart = |(title, lines): (&String, &Lines)| {
        let unit = match lines.values().flatten().next() {
            Some((_, first)) if !first.duration => Unit::named(first.unit.as_deref()),
            _ => Unit::Seconds,
        };
        let ends = lines
            .values()
            .flat_map(|pieces| <[f64; 2]>::from(values(pieces)));
        let mut chart = Chart::new(title, clock.axis.clone(), Axis::from_zero(ends, unit));
        chart.bands = clock.bands.clone();
        if lines.values().flatten().any(|piece| piece.1.thinned) {
            mark_thinned(&mut chart, clock);
        }
        for (index, (label, pieces)) in lines.iter().enumerate() {
            let class = if index < COLOURS {
                colour(index)
            } else {
                "faint".into()
            };
            let on_the_clock = pieces.iter().map(|(start, series)| {
                let points = series.points.iter().map(|(at, value)| (start + at, *value));
                (Vec::from_iter(points), start + series.end)
            });
            chart.steps_in_pieces(&class, label, on_the_clock);
            let (low, high) = values(pieces);
            match index {
                ..COLOURS => chart.key(
                    &class,
                    label,
                    format!("{} to {}", unit.show(low), unit.show(high)),
                ),
                _ => chart.key(&class, "other groups", String::new()),
            }
        }
        chart
    };
    charts.iter().take(MOST_CHARTS).map(chart).collect()
}

/// A chart for each sampled name, and how many names were left out.
pub fn sampled(results: &Results, clock: &Clock) -> (Vec<Chart>, usize) {
    let mut by_name = IndexMap::<_, Vec<&Sampled>>::new();
    for series in &results.sampled {
        let name = format!("{}.{}", series.source, series.name);
        by_name.entry(name).or_default().push(series);
    }
    by_name.sort_by_cached_key(|name, _| !growth::is_asked(results, name));
    let charts = by_name
        .iter()
        .take(MOST_CHARTS)
        .map(|(name, family)| family_chart(family, clock, growth::is_asked(results, name)));
    (charts.collect(), by_name.len().saturating_sub(MOST_CHARTS))
}

/// The series with the highest peaks get a colour, and the rest are grey.
fn family_chart(family: &[&Sampled], clock: &Clock, with_slope: bool) -> Chart {
    let first = family[0];
    let is_counter = first.kind == "counter";
    let unit = match is_counter {
        true => Unit::rate_of_metric(&first.name),
        false => Unit::of_metric(&first.name),
    };
    let mut lines = Vec::new();
    for series in family {
        let pieces = pieces(&series.points, is_counter);
        if !pieces.is_empty() {
            let range = extent(pieces.iter().flatten().map(|point| point.1));
            lines.push((labels(series), pieces, range));
        }
    }
    let peak = |(low, high): (f64, f64)| high.abs().max(low.abs());
    lines.sort_by(|a, b| peak(b.2).total_cmp(&peak(a.2)).then_with(|| a.0.cmp(&b.0)));
    let ends = lines.iter().flat_map(|line| [line.2.0, line.2.1]);
    let y = match with_slope {
        true => Axis::around(ends, unit),
        false => Axis::from_zero(ends, unit),
    };
    let rate = if is_counter { " per second" } else { "" };
    let title = format!("{}.{}{rate}", first.source, first.name);
    let mut chart = Chart::new(title, clock.axis.clone(), y);
    chart.bands = clock.bands.clone();
    let moved = lines.iter().filter(|line| line.2 != (0.0, 0.0)).count();
    let (named, rest) = lines.split_at(if lines.len() == 1 {
        1
    } else {
        moved.min(COLOURS)
    });
    let thinned = |pieces: &[Points], stretches: f64| {
        let width = clock.axis.end() / stretches;
        Vec::from_iter(pieces.iter().map(|piece| thin(piece, width)))
    };
    for (label, pieces, _) in rest {
        chart.line("faint", label, &thinned(pieces, STRETCHES));
    }
    let mut slopes = Vec::new();
    for (index, (label, pieces, (low, high))) in named.iter().enumerate() {
        let range = format!("{} to {}", unit.show(*low), unit.show(*high));
        chart.line(&colour(index), label, &thinned(pieces, STRETCHES * DETAIL));
        chart.key(&colour(index), label, range);
        if with_slope && let Some(slope) = growth::slope(&pieces.concat(), 3600.0, unit) {
            slopes.push(format!("{label} slope {slope} an hour"));
        }
    }
    chart.slope = slopes.join("; ");
    if !rest.is_empty() {
        let remark = if moved > COLOURS {
            "with lower peaks"
        } else {
            "always 0"
        };
        chart.key("faint", &format!("{} series", rest.len()), remark.into());
    }
    let mut notes = Vec::new();
    if lines.is_empty() {
        notes.push("There are too few samples to draw.".into());
    }
    if named.iter().any(|line| line.1.len() > 1) {
        notes.push("A line breaks where samples are missing, or a counter started again.".into());
    }
    if let stride @ 2.. = first.stride {
        notes.push(format!(
            "One sample in {stride} was kept, so short peaks may be missing."
        ));
    }
    chart.note = notes.join(" ");
    chart
}

fn labels(series: &Sampled) -> String {
    let pairs = series.labels.iter();
    let pairs: Vec<_> = pairs
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    pairs.join(", ")
}

/// The stretches without a gap or, for a counter, a reset. A counter's values become rates.
fn pieces(points: &[(f64, f64)], is_counter: bool) -> Vec<Points> {
    let pauses: Vec<_> = points.windows(2).map(|two| two[1].0 - two[0].0).collect();
    // Steps take samples of their own between the regular ones, so the median is too short.
    let usual = statistic(&pauses, Statistic::Quantile(0.75)).unwrap_or(0.0);
    let joined =
        |a: &(f64, f64), b: &(f64, f64)| b.0 - a.0 <= GAP * usual && (!is_counter || b.1 >= a.1);
    let pieces = points.chunk_by(joined).map(|piece| match is_counter {
        true => rates(piece, usual / 2.0),
        false => piece.to_vec(),
    });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

/// The rate in the middle of each interval. One under `shortest` would be noise, and joins the next.
fn rates(points: &[(f64, f64)], shortest: f64) -> Points {
    let (mut rates, mut from) = (Vec::new(), points[0]);
    for &to in &points[1..] {
        if to.0 - from.0 > shortest {
            rates.push(((from.0 + to.0) / 2.0, (to.1 - from.1) / (to.0 - from.0)));
            from = to;
        }
    }
    rates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_drawn_across_neither_a_reset_nor_a_gap() {
        let times = [0.0, 2.0, 2.01, 4.0, 6.0, 8.0, 30.0, 32.0];
        let values = [0.0, 10.0, 15.0, 20.0, 1.0, 3.0, 900.0, 904.0];
        let points: Points = times.into_iter().zip(values).collect();
        assert_eq!(
            pieces(&points, true),
            [
                vec![(1.0, 5.0), (3.0, 5.0)],
                vec![(7.0, 1.0)],
                vec![(31.0, 2.0)]
            ]
        );
        assert_eq!(pieces(&points, false), [&points[..6], &points[6..]]);
    }
}
