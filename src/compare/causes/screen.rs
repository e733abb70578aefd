//! Which of many quantities differ between the sides by more than their noise.
//!
//! Each gets a t-statistic on the logarithms of its values. A rank test would not do: on few runs its
//! least p-value is too large to survive a correction for thousands of series. The runs are then dealt
//! out to the sides in other ways, and a quantity must beat the best score that nearly any of those deals
//! gives to any quantity. This is Westfall and Young's correction, which does not count twice what moves together.

use std::collections::HashSet;

/// The noise that a quantity is taken to have before its runs tell, with the weight of one run. It
/// keeps a few runs that agree by chance from making a small difference look certain.
const PRIOR_DEVIATION: f64 = 0.25;
const DEALS: usize = 200;
/// The share of deals that may do better than a quantity that is shown.
const ALPHA: f64 = 0.025;

/// For each quantity, its score if it stands out. It is positive if B's values are higher.
///
/// A quantity is a logarithm for each run that has it. The first `in_a` runs are A's.
pub fn standing_out(quantities: &[Vec<Option<f64>>], in_a: usize, least: f64) -> Vec<Option<f64>> {
    let runs = quantities.first().map_or(0, Vec::len);
    let is_in_b = Vec::from_iter((0..runs).map(|run| run >= in_a));
    let scores = Vec::from_iter(quantities.iter().map(|values| score(values, &is_in_b)));
    let bar = match scores.iter().any(|score| score.abs() > least) {
        true => best_by_chance(quantities, &is_in_b).max(least),
        false => least,
    };
    let kept = |score: f64| (score.abs() > bar).then_some(score);
    scores.into_iter().map(kept).collect()
}

fn best_by_chance(quantities: &[Vec<Option<f64>>], is_in_b: &[bool]) -> f64 {
    let mirrored = |deal: &[bool]| Vec::from_iter(deal.iter().map(|side| !side));
    let mut seen = HashSet::from([is_in_b.to_vec(), mirrored(is_in_b)]);
    // A fixed seed, so that the same runs always give the same lines.
    let (mut random, mut deal) = (fastrand::Rng::with_seed(0), is_in_b.to_vec());
    let mut bests = Vec::new();
    for _ in 0..DEALS {
        random.shuffle(&mut deal);
        if seen.insert(deal.clone()) {
            seen.insert(mirrored(&deal));
            let scores = quantities.iter().map(|values| score(values, &deal).abs());
            bests.push(scores.fold(0.0, f64::max));
        }
    }
    bests.sort_by(|a, b| b.total_cmp(a));
    let may_beat = (ALPHA * (bests.len() + 1) as f64) as usize;
    let bar = bests.get(may_beat.saturating_sub(1));
    bar.copied().unwrap_or_default()
}

fn score(values: &[Option<f64>], is_in_b: &[bool]) -> f64 {
    let (mut counts, mut sums, mut squares) = ([0.0_f64; 2], [0.0_f64; 2], 0.0);
    for (value, side) in values.iter().zip(is_in_b) {
        if let Some(value) = *value {
            counts[*side as usize] += 1.0;
            sums[*side as usize] += value;
            squares += value * value;
        }
    }
    if counts[0] == 0.0 || counts[1] == 0.0 {
        return 0.0;
    }
    let (a, b) = (sums[0] / counts[0], sums[1] / counts[1]);
    let within = (squares - a * sums[0] - b * sums[1]).max(0.0);
    let variance = (within + PRIOR_DEVIATION * PRIOR_DEVIATION) / (counts[0] + counts[1] - 1.0);
    (b - a) / (variance * (1.0 / counts[0] + 1.0 / counts[1])).sqrt()
}
