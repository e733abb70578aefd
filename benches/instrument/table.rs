//! Markdown tables, printed a row at a time so that a later failure loses nothing.

#[derive(Clone, Copy)]
pub enum Target {
    /// The row is only for reference.
    None,
    Exactly(f64),
    Under(f64),
    AtLeast(f64),
    /// No further than the second from the first.
    Within(f64, f64),
    RatioAtMost(f64),
    RatioAtLeast(f64),
}

pub fn heading(title: &str, other: &str) {
    heading_beside(title, &[other]);
}

pub fn heading_beside(title: &str, others: &[&str]) {
    let columns: String = others
        .iter()
        .map(|name| format!(" {name} | Ratio |"))
        .collect();
    println!("\n### {title}\n");
    println!("| Work | perfdsl |{columns} Target | Result |");
    println!("|{}", "---|".repeat(4 + 2 * others.len()));
}

pub fn row(work: &str, unit: &str, ours: f64, other: Option<f64>, target: Target) {
    row_beside(work, unit, ours, &[other], target);
}

/// A target for the ratio is held against the first of the others.
pub fn row_beside(work: &str, unit: &str, ours: f64, others: &[Option<f64>], target: Target) {
    let show = |value| format!("{} {unit}", number(value)).trim_end().to_owned();
    let ratio_to = |other: Option<f64>| Some(ours / other.filter(|other| *other != 0.0)?);
    let ratio = ratio_to(others[0]);
    let (target, met) = match target {
        Target::None => (String::new(), None),
        Target::Exactly(value) => (show(value), Some(ours == value)),
        Target::Under(limit) => (format!("under {}", show(limit)), Some(ours < limit)),
        Target::AtLeast(limit) => (format!("{} or more", show(limit)), Some(ours >= limit)),
        Target::Within(value, margin) => (
            format!("{} ± {}", number(value), show(margin)),
            Some((ours - value).abs() <= margin),
        ),
        Target::RatioAtMost(limit) => (
            format!("ratio {limit} or less"),
            ratio.map(|ratio| ratio <= limit),
        ),
        Target::RatioAtLeast(limit) => (
            format!("ratio {limit} or more"),
            ratio.map(|ratio| ratio >= limit),
        ),
    };
    let cells = |other: &Option<f64>| {
        let ratio = ratio_to(*other).map(|ratio| format!("{ratio:.3}"));
        let [other, ratio] = [other.map(show), ratio].map(Option::unwrap_or_default);
        format!(" {other} | {ratio} |")
    };
    println!(
        "| {work} | {} |{} {target} | {} |",
        show(ours),
        others.iter().map(cells).collect::<String>(),
        met.map_or("", |met| if met { "met" } else { "**missed**" }),
    );
}

fn number(value: f64) -> String {
    let whole = value.fract() == 0.0 || value.abs() >= 1000.0;
    format!("{value:.*}", if whole { 0 } else { 2 })
}

/// Interpolates between ranks. Not a number if there are no values.
pub fn quantile(values: &[f64], q: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let Some(last) = sorted.len().checked_sub(1) else {
        return f64::NAN;
    };
    let rank = q * last as f64;
    let (low, high) = (sorted[rank as usize], sorted[rank.ceil() as usize]);
    low + (high - low) * rank.fract()
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}
