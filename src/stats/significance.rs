//! Whether two samples differ, without assuming how either is distributed.

/// The exact test's work grows with the square of this: the product of the samples' sizes.
pub const MOST_PAIRS: usize = 40_000;

/// The outcome of a Mann-Whitney test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RankTest {
    /// Two-sided: twice the smaller tail.
    pub p: f64,
    pub second_is_higher: bool,
}

/// The exact test, in which tied values share their mean rank. No value may be NaN.
pub fn mann_whitney(first: &[f64], second: &[f64]) -> RankTest {
    let mut pooled = [first, second].concat();
    pooled.sort_by(f64::total_cmp);
    // Doubled, so that a mean rank is whole.
    let rank = |value: &f64| {
        pooled.partition_point(|other| other < value)
            + pooled.partition_point(|other| other <= value)
    };
    let ranks: Vec<usize> = pooled.iter().map(rank).collect();
    let second_is_fewer = second.len() < first.len();
    let fewer = if second_is_fewer { second } else { first };
    let least: usize = ranks[..fewer.len()].iter().sum();
    let seen = fewer.iter().map(rank).sum::<usize>() - least;
    let ways = rank_sums(&ranks, fewer.len());
    let [all, at_most, at_least] =
        [&ways[..], &ways[..=seen], &ways[seen..]].map(|ways| ways.iter().sum::<f64>());
    RankTest {
        p: (2.0 * at_most.min(at_least) / all).min(1.0),
        second_is_higher: if second_is_fewer {
            at_least < at_most
        } else {
            at_most < at_least
        },
    }
}

/// In how many ways `size` of the ascending `ranks` exceed their least possible sum by each amount.
fn rank_sums(ranks: &[usize], size: usize) -> Vec<f64> {
    let mut by_size = vec![Vec::new(); size + 1];
    by_size[0].push(1.0);
    for (index, rank) in ranks.iter().enumerate() {
        // With fewer taken, the ranks that are left could not make up `size`.
        let fewest = size.saturating_sub(ranks.len() - index);
        for taken in (fewest..size.min(index + 1)).rev() {
            let [without, with] = &mut by_size[taken..=taken + 1] else {
                unreachable!("the range holds two");
            };
            let excess = rank - ranks[taken];
            with.resize(with.len().max(without.len() + excess), 0.0);
            for (sum, ways) in with[excess..].iter_mut().zip(without) {
                *sum += *ways;
            }
        }
    }
    by_size.swap_remove(size)
}

/// The p-value of samples of these sizes that do not overlap, which is the lowest there is.
pub fn least_p(first: usize, second: usize) -> f64 {
    let orders = (1..=first).fold(1.0, |orders, k| orders * (second + k) as f64 / k as f64);
    (2.0 / orders).min(1.0)
}

/// The most by which `second` lies above `first`, wrongly at most `alpha` of the time: the upper end
/// of the Hodges-Lehmann interval. It is infinite if the samples are too small to say.
pub fn largest_shift(first: &[f64], second: &[f64], alpha: f64) -> f64 {
    let ranks = Vec::from_iter(0..first.len() + second.len());
    let ways = rank_sums(&ranks, first.len().min(second.len()));
    let (all, mut tail) = (ways.iter().sum::<f64>(), 0.0);
    let unlikely = ways.iter().take_while(|ways| {
        tail += **ways;
        tail <= alpha * all
    });
    let shift = |a: f64, b: f64| if a == b { 0.0 } else { b - a };
    let shifts = first
        .iter()
        .flat_map(|a| second.iter().map(|b| shift(*a, *b)));
    let mut shifts: Vec<_> = shifts.collect();
    shifts.sort_by(|a, b| b.total_cmp(a));
    let beyond = unlikely.count().checked_sub(1);
    beyond.map_or(f64::INFINITY, |beyond| shifts[beyond])
}

/// Holm's correction: rejecting those at or under a level errs, in any of them, at most that often.
pub fn holm(p: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p.len()).collect();
    order.sort_by(|a, b| p[*a].total_cmp(&p[*b]));
    let (mut adjusted, mut highest) = (vec![0.0; p.len()], 0.0_f64);
    for (place, index) in order.into_iter().enumerate() {
        highest = highest.max(p[index] * (p.len() - place) as f64);
        adjusted[index] = highest.min(1.0);
    }
    adjusted
}

/// The two values that hold the true median with at least 95% confidence. It takes six or more.
pub fn median_interval(values: &[f64]) -> Option<(f64, f64)> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len();
    // How many values lie below the median is binomial. Its first terms underflow without logarithms.
    let mut log_chance = -(count as f64) * 2.0_f64.ln();
    let mut tail = 0.0;
    let unlikely = (0..count).take_while(|&below| {
        tail += log_chance.exp();
        log_chance += ((count - below) as f64 / (below + 1) as f64).ln();
        tail <= 0.025
    });
    let outside = unlikely.last()?;
    Some((sorted[outside], sorted[count - 1 - outside]))
}

/// The expected values are SciPy 1.10's, from the call above each.
#[cfg(test)]
mod tests {
    use super::*;

    const NEVER: f64 = f64::INFINITY;

    #[track_caller]
    fn gives(first: &[f64], second: &[f64], p: f64) {
        let (forward, back) = (mann_whitney(first, second), mann_whitney(second, first));
        assert!((forward.p / p - 1.0).abs() < 1e-12, "{forward:?}");
        assert!((back.p / p - 1.0).abs() < 1e-12, "{back:?}");
        assert!(p == 1.0 || forward.second_is_higher && !back.second_is_higher);
    }

    #[test]
    fn without_ties_the_p_value_is_scipys() {
        // mannwhitneyu(first, second, method="exact").pvalue
        gives(&[1., 2., 3.], &[4., 5., 6.], 0.1);
        gives(
            &[1.1, 2.3, 0.7, 3.9, 2.8, 1.6],
            &[2.5, 4.1, 3.3, 5.2, 1.9, 4.7],
            0.06493506493506493,
        );
        gives(
            &[20., 11., 17., 12.],
            &[19., 22., 16., 29., 24.],
            0.1111111111111111,
        );
        gives(
            &[5.],
            &[1., 2., 3., 4., 6., 7., 8., 9., 10., 11., 12.],
            0.8333333333333333,
        );
        let steps = |count, from| {
            (0..count)
                .map(|n| f64::from(from + 3 * n))
                .collect::<Vec<_>>()
        };
        gives(&steps(30, 0), &steps(40, 16), 0.0002731589901482375);
    }

    #[test]
    fn with_ties_the_p_value_is_that_of_scipys_full_permutation_test() {
        // r = rankdata(first + second); n = len(first)
        // permutation_test((r[:n], r[n:]), lambda x, y: x.sum(), n_resamples=inf).pvalue
        gives(
            &[1., 2., 2., 3., 3., 3.],
            &[3., 3., 4., 4., 5., 2.],
            0.10822510822510822,
        );
        gives(&[0.; 6], &[0., -0., 1., 1., 1., 1.], 0.06060606060606061);
        gives(&[1.; 4], &[2.; 5], 0.015873015873015872);
        gives(&[7.; 3], &[7.; 4], 1.0);
        gives(
            &[1., 2., 3., 4., NEVER],
            &[3., NEVER, NEVER, NEVER, NEVER, 5., NEVER],
            0.06060606060606061,
        );
    }

    #[test]
    fn the_least_p_value_is_that_of_samples_apart() {
        for (first, second) in [(0, 5), (1, 1), (3, 3), (6, 6), (4, 9), (12, 7)] {
            let apart = mann_whitney(&vec![1.0; first], &vec![2.0; second]);
            assert_eq!(least_p(first, second), apart.p);
        }
    }

    #[test]
    fn the_largest_shift_is_where_the_test_stops_ruling_it_out() {
        let first = [1.1, 2.3, 0.7, 3.9, 2.8, 1.6];
        let second = [2.51, 4.13, 3.37, 5.29, 1.92, 4.74, 3.05];
        let bound = largest_shift(&first, &second, 0.05);
        let one_sided = |shift| mann_whitney(&first, &second.map(|b| b - shift)).p / 2.0;
        assert!(one_sided(bound + 1e-6) <= 0.05 && one_sided(bound - 1e-6) > 0.05);
        assert_eq!(largest_shift(&first[..2], &second[..2], 0.05), NEVER);
    }

    #[test]
    fn holm_steps_down_and_keeps_the_order() {
        assert_eq!(
            holm(&[0.04, 0.005, 0.03, 0.6, 0.01]),
            [0.09, 0.025, 0.09, 0.6, 0.04]
        );
        assert_eq!(holm(&[0.7, 0.6]), [1.0, 1.0]);
    }

    #[test]
    fn the_interval_ends_at_scipys_binomial_rank() {
        // binom.ppf(0.025, count, 0.5)
        for (count, rank) in [
            (0, 0),
            (5, 0),
            (6, 1),
            (8, 1),
            (9, 2),
            (12, 3),
            (20, 6),
            (100, 40),
            (2000, 956),
        ] {
            let values: Vec<_> = (1..=count).rev().map(f64::from).collect();
            let expected = (rank > 0).then_some((f64::from(rank), f64::from(count + 1 - rank)));
            assert_eq!(median_interval(&values), expected);
        }
    }
}
