//! The levels of one figure, and whether its latest level is a regression.

use super::{Followed, Level, RECENT, Step, Value, differences};
use crate::compare::figures::Reading;
use crate::compare::judge::{change, largest_change, slowdown};
use crate::compare::pairing::counts;
use crate::compare::{Figure, Outcome, Rules};
use crate::results::{Better, Results};
use crate::stats::steps::{SHORTEST_LEVEL, rank_test, steps, values_needed};
use crate::stats::{Statistic, statistic};
use crate::text::{Unit, percent, plural, signed_percent};

/// One run's value, turned so that higher is worse. The truth lies from `best` to `worst`.
struct Point {
    run: usize,
    cost: f64,
    best: f64,
    worst: f64,
}

type Verdict = (Outcome, String);

struct Judge<'a> {
    figure: &'a Figure,
    /// 1, or -1 where higher is better.
    sign: f64,
    /// Oldest first. None is empty.
    levels: Vec<&'a [Point]>,
    rules: Rules,
    /// This figure's share of the rules' `alpha`.
    alpha: f64,
}

/// `figure` has a reading for each of the `runs` that counts.
pub fn follow(figure: &Figure, runs: &[&Results], rules: Rules, gated: usize) -> Followed {
    let counted = (0..runs.len()).filter(|run| counts(runs[*run]));
    // The runs before its first value may be those of a scenario that did not have it yet.
    let readings: Vec<_> = counted
        .zip(figure.readings().iter().copied())
        .skip_while(|(_, reading)| !matches!(reading, Reading::Seen { .. }))
        .collect();
    let sign = match figure.better {
        Better::Higher => -1.0,
        _ => 1.0,
    };
    let points: Vec<_> = readings.iter().filter_map(|of| point(*of, sign)).collect();
    let alpha = rules.alpha / gated as f64;
    let found = steps(&costs(&points), alpha);
    let mut edges = Vec::from_iter(found.iter().map(|step| step.at));
    edges.insert(0, 0);
    edges.extend((!points.is_empty()).then_some(points.len()));
    let judge = Judge {
        figure,
        sign,
        levels: Vec::from_iter(edges.windows(2).map(|edge| &points[edge[0]..edge[1]])),
        rules,
        alpha,
    };
    let steps = found.iter().zip(judge.levels.windows(2));
    let steps = steps.filter_map(|(step, levels)| {
        let worse_by = worsening(levels[0], levels[1]);
        let (before, after) = (points[step.at - 1].run, points[step.at].run);
        let (first, last) = step.plausible;
        (worse_by.abs() > rules.min_effect).then(|| Step {
            before,
            after,
            between: (points[first - 1].run, points[last].run),
            from: sign * median(levels[0]),
            to: sign * median(levels[1]),
            change: sign * worse_by,
            worse: worse_by > 0.0,
            gradual: step.gradual,
            p: step.p,
            differences: differences(runs[before], runs[after]),
        })
    });
    let levels = judge.levels.iter().map(|level| Level {
        first: level[0].run,
        last: level[level.len() - 1].run,
        median: sign * median(level),
    });
    let values = readings.iter().filter_map(|&(run, reading)| {
        Some(Value {
            run,
            value: sign * point((run, reading), sign)?.cost,
            quality: reading.quality(),
        })
    });
    let (outcome, reason) = judge.verdict(&readings);
    Followed {
        phase: figure.phase.clone(),
        name: figure.name.clone(),
        unit: figure.unit.clone(),
        better: figure.better,
        outcome,
        reason,
        values: values.collect(),
        levels: levels.collect(),
        steps: steps.collect(),
    }
}

fn point((run, reading): (usize, Reading), sign: f64) -> Option<Point> {
    let [cost, one, other] = match reading {
        Reading::Seen { value, low, high } => [value, low, high].map(|value| sign * value),
        Reading::Never => [f64::INFINITY; 3],
        Reading::Missing => return None,
    };
    Some(Point {
        run,
        cost,
        best: one.min(other),
        worst: one.max(other),
    })
}

fn costs(points: &[Point]) -> Vec<f64> {
    points.iter().map(|point| point.cost).collect()
}

fn quantile(points: &[Point], q: f64) -> f64 {
    statistic(&costs(points), Statistic::Quantile(q)).unwrap_or(f64::INFINITY)
}

fn median(points: &[Point]) -> f64 {
    quantile(points, 0.5)
}

/// From one median to the other, as a share of the first.
fn worsening(from: &[Point], to: &[Point]) -> f64 {
    change(&costs(from), &costs(to)).unwrap_or(0.0)
}

/// `the latest run`, `the latest 2 runs`.
fn latest_runs(count: usize) -> String {
    match count {
        1 => "the latest run".into(),
        _ => format!("the latest {count} runs"),
    }
}

impl Judge<'_> {
    fn verdict(&self, readings: &[(usize, Reading)]) -> Verdict {
        let Some((latest, earlier)) = self.levels.split_last() else {
            return (Outcome::Inconclusive, "is in no run".into());
        };
        // A regression that was only partly mended is still one.
        let best = earlier.iter().copied();
        let best = best.min_by(|a, b| median(a).total_cmp(&median(b)));
        if let Some(verdict) = best.and_then(|best| self.regression(best, latest)) {
            return verdict;
        }
        // Without a step, the latest runs are held against those before them.
        let (rest, recent) = latest.split_at(latest.len() - RECENT.min(latest.len().div_ceil(2)));
        let sides = best.map_or((rest, recent), |best| (best, *latest));
        let doubt = (self.inexact(readings, sides.0))
            .or_else(|| self.too_few())
            .or_else(|| self.late_turn(latest));
        match doubt {
            Some(doubt) => (Outcome::Inconclusive, doubt),
            None => self.pass_unless_noisy(sides, latest),
        }
    }

    fn show(&self, points: &[Point]) -> String {
        match median(points) {
            f64::INFINITY => "never reached".into(),
            cost => Unit::named(self.figure.unit.as_deref()).show(self.sign * cost),
        }
    }

    fn against(&self, earlier: &[Point], latest: &[Point]) -> String {
        format!(
            "is {} in {}, against {} before ({})",
            self.show(latest),
            latest_runs(latest.len()),
            self.show(earlier),
            signed_percent(self.sign * worsening(earlier, latest))
        )
    }

    /// `None` unless the latest level is worse than the best by more than the minimum effect.
    fn regression(&self, best: &[Point], latest: &[Point]) -> Option<Verdict> {
        if worsening(best, latest) <= self.rules.min_effect {
            return None;
        }
        // As in a comparison, it has to show with each inexact value read in its favour.
        let before = Vec::from_iter(best.iter().map(|point| point.worst));
        let after = Vec::from_iter(latest.iter().map(|point| point.best));
        let test = rank_test(&before, &after);
        let is_shown = test.second_is_higher
            && test.p * (self.levels.len() - 1) as f64 <= self.alpha
            && change(&before, &after).is_some_and(|change| change > self.rules.min_effect);
        let as_before = quantile(best, 0.9) + self.rules.min_effect * median(best).abs();
        let as_before = as_before.min(median(best).midpoint(median(latest)));
        let is_back = |point: &&Point| point.worst <= as_before;
        let back = latest.iter().rev().take_while(is_back).count();
        let worse = self.against(best, latest);
        let mended = format!("{worse}, but seems mended in {}", latest_runs(back));
        Some(match back {
            SHORTEST_LEVEL.. => (Outcome::Inconclusive, mended),
            _ if !is_shown => (
                Outcome::Inconclusive,
                format!("{worse}, but the runs are too few or too inexact to be sure"),
            ),
            0 => (Outcome::Regressed, worse),
            _ => (Outcome::Regressed, mended),
        })
    }

    /// Whether the recent runs may be worse than they read, or the `earlier` ones better.
    fn inexact(&self, readings: &[(usize, Reading)], earlier: &[Point]) -> Option<String> {
        let recent = readings.iter().rev().take(RECENT);
        let may_be_worse = |reading: &(usize, Reading)| {
            point(*reading, self.sign)
                .is_none_or(|at| at.worst == f64::INFINITY || at.worst > at.cost)
        };
        let may_be_better = earlier.iter().filter(|point| point.best < point.cost);
        let flawed = recent.clone().filter(|of| may_be_worse(of)).count();
        let last = readings.last()?;
        let within = if flawed > 1 {
            format!("{flawed} of {}", latest_runs(recent.len()))
        } else if may_be_worse(last) {
            return Some(format!("{} in the latest run", last.1.quality().words()));
        } else if may_be_better.clone().count() > earlier.len() / RECENT {
            plural(may_be_better.count(), "earlier run")
        } else {
            return None;
        };
        Some(format!(
            "lacks an exact value in {within}, which could hide a regression"
        ))
    }

    fn too_few(&self) -> Option<String> {
        let runs: usize = self.levels.iter().map(|level| level.len()).sum();
        let needed = values_needed(self.alpha);
        (runs < needed).then(|| {
            let runs = plural(runs, "run");
            format!("is in {runs}, and it takes {needed} to find a step")
        })
    }

    /// Whether the last few runs look worse, although they are too few to be a level yet.
    fn late_turn(&self, latest: &[Point]) -> Option<String> {
        let previous = self.levels.iter().rev().nth(1).copied();
        let is_turn = |(rest, last): &(&[Point], &[Point])| {
            if worsening(rest, last) <= self.rules.min_effect {
                return false;
            }
            // Ranks cannot see how far off a run is. A skewed figure needs room for its long tail,
            // and more so the more figures there are that could stray.
            let usual = previous.filter(|_| rest.len() < RECENT).unwrap_or(rest);
            let tail = quantile(usual, 0.9) - median(usual);
            let room = (2.0 - 0.7 * self.alpha.ln()) / last.len().min(2) as f64;
            let is_far = |point: &Point| point.cost > median(rest) + room * tail;
            last.iter().all(is_far) || {
                // It takes less to withhold a pass than to raise an alarm.
                let test = rank_test(&costs(rest), &costs(last));
                test.second_is_higher && test.p * (RECENT - 1) as f64 <= self.alpha
            }
        };
        let counts = 1..=RECENT.min(latest.len() / 2);
        let turns = counts.map(|count| latest.split_at(latest.len() - count));
        let turns = turns.filter(is_turn);
        // Of those, the one that sets the last runs farthest apart from all the others.
        let gap = |(rest, last): &(&[Point], &[Point])| {
            quantile(last, 0.0) - rest[rest.len() - 1].cost.max(median(rest))
        };
        let (rest, last) = turns.max_by(|a, b| gap(a).total_cmp(&gap(b)))?;
        Some(format!(
            "{}: more runs will tell a step from chance",
            self.against(rest, last)
        ))
    }

    fn pass_unless_noisy(&self, sides: (&[Point], &[Point]), latest: &[Point]) -> Verdict {
        let (min_effect, better) = (self.rules.min_effect, self.figure.better);
        let [earlier, recent] =
            [sides.0, sides.1].map(|side| costs(&side[side.len().saturating_sub(5 * RECENT)..]));
        let hidden = slowdown(largest_change(&[earlier, recent], self.rules), better);
        if hidden > slowdown(min_effect, better).max(self.rules.max_hidden) {
            let hidden = match hidden.is_finite() {
                true => format!("a slowdown of {}", percent(hidden)),
                false => "any slowdown".into(),
            };
            let most = percent(self.rules.max_hidden);
            let why = format!("varies enough to hide {hidden}, and `--max-hidden` is {most}");
            return (Outcome::Inconclusive, why);
        }
        let reason = format!(
            "is {} in {}, and at most {} slower than before",
            self.show(latest),
            latest_runs(latest.len()),
            percent(hidden)
        );
        (Outcome::Passed, reason)
    }
}
