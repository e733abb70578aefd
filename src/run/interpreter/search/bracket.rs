//! Which value a search tries next.

use crate::plan::{Search, Tolerance};
use crate::results::Finding;

/// The most that one trial rises above the last that passed, so as not to flatten the cluster.
const MAX_RISE: f64 = 4.0;

/// The values that have passed, and the lowest that has not.
pub struct Bracket<'a> {
    search: &'a Search,
    /// In rising order.
    passed: Vec<f64>,
    above: Option<(f64, Finding)>,
    /// The highest of `passed` has passed twice.
    is_confirmed: bool,
    /// A value that could not be sent once, which may have been chance.
    to_retry: Option<f64>,
}

impl<'a> Bracket<'a> {
    pub fn new(search: &'a Search) -> Self {
        Bracket {
            search,
            passed: Vec::new(),
            above: None,
            is_confirmed: false,
            to_retry: None,
        }
    }

    /// `None` once the search is over.
    pub fn next(&self) -> Option<f64> {
        let further = match (self.passed.last(), self.above) {
            _ if self.to_retry.is_some() => self.to_retry,
            (None, None) => Some(self.search.from),
            (None, Some(_)) => None,
            (Some(&low), None) => (low < self.search.to).then(|| self.higher(low)),
            (Some(&low), Some((high, _))) => self.between(low, high),
        };
        further.or(self.passed.last().copied().filter(|_| !self.is_confirmed))
    }

    /// Rises by equal factors that end at `to`.
    fn higher(&self, low: f64) -> f64 {
        let rest = self.search.to / low;
        let rises = (rest.log(MAX_RISE) - 1e-9).ceil().max(1.0);
        self.search.rounded(low * rest.powf(1.0 / rises))
    }

    fn between(&self, low: f64, high: f64) -> Option<f64> {
        let (gap, middle) = match self.search.within {
            Tolerance::Share(share) => (share * low, (low * high).sqrt()),
            Tolerance::Amount(amount) => (amount, (low + high) / 2.0),
        };
        let middle = self.search.rounded(middle);
        (high - low > gap && low < middle && middle < high).then_some(middle)
    }

    pub fn note(&mut self, value: f64, finding: Finding) {
        let is_second = self.passed.last() == Some(&value);
        let was_retry = self.to_retry.take().is_some();
        match finding {
            Finding::Passed if is_second => self.is_confirmed = true,
            Finding::Passed => self.passed.push(value),
            Finding::NotSent if !was_retry => self.to_retry = Some(value),
            Finding::Failed | Finding::NotSent => {
                self.passed.pop_if(|last| *last == value);
                self.above = Some((value, finding));
            }
        }
    }

    /// The highest value that passed, and whether the cluster may take more.
    pub fn answer(&self) -> Option<(f64, bool)> {
        let is_bounded = matches!(self.above, Some((_, Finding::Failed)));
        Some((*self.passed.last()?, !is_bounded))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEARCH: Search = Search {
        from: 10.0,
        to: 2000.0,
        duration: false,
        within: Tolerance::Share(0.1),
        save: None,
    };

    fn search(mut try_at: impl FnMut(f64) -> Finding) -> (Vec<f64>, Option<(f64, bool)>) {
        let search = SEARCH;
        let (mut bracket, mut tried) = (Bracket::new(&search), Vec::new());
        while let Some(value) = bracket.next() {
            tried.push(value);
            bracket.note(value, try_at(value));
        }
        (tried, bracket.answer())
    }

    fn up_to(limit: f64, beyond: Finding) -> impl Fn(f64) -> Finding {
        move |value| {
            if value <= limit {
                Finding::Passed
            } else {
                beyond
            }
        }
    }

    #[test]
    fn every_limit_is_found_in_ten_trials_without_a_leap() {
        for limit in (10..2000).map(f64::from) {
            let (tried, answer) = search(up_to(limit, Finding::Failed));
            let (found, is_lower_bound) = answer.unwrap();
            assert!(
                found <= limit && limit <= found * 1.1 && !is_lower_bound,
                "{tried:?}"
            );
            assert!(
                tried.len() <= 10 && tried.iter().all(|value| *value <= limit * 4.0),
                "{tried:?}"
            );
            assert_eq!(tried.iter().filter(|value| **value == found).count(), 2);
        }
    }

    #[test]
    fn the_ends_give_no_answer_or_a_lower_bound() {
        assert_eq!(search(up_to(9.0, Finding::Failed)), (vec![10.0], None));
        assert_eq!(
            search(up_to(2000.0, Finding::Failed)).1,
            Some((2000.0, true))
        );
    }

    #[test]
    fn a_search_reaches_a_bound_that_is_not_round() {
        let search = Search {
            from: 0.5,
            to: 16384.0,
            ..SEARCH
        };
        let mut bracket = Bracket::new(&search);
        for _ in 0..10 {
            bracket
                .next()
                .into_iter()
                .for_each(|value| bracket.note(value, Finding::Passed));
        }
        assert_eq!(
            (bracket.next(), bracket.answer()),
            (None, Some((16384.0, true)))
        );
    }

    #[test]
    fn a_rate_that_was_not_sent_is_no_limit_of_the_cluster() {
        let (found, is_lower_bound) = search(up_to(300.0, Finding::NotSent)).1.unwrap();
        assert!((273.0..=300.0).contains(&found) && is_lower_bound);
    }

    #[test]
    fn an_answer_that_fails_its_second_trial_is_dropped() {
        let mut lucky = Vec::new();
        let (_, answer) = search(|value| {
            let is_first = !lucky.contains(&value);
            lucky.push(value);
            up_to(if is_first { 120.0 } else { 100.0 }, Finding::Failed)(value)
        });
        assert!((90.0..=100.0).contains(&answer.unwrap().0), "{answer:?}");
    }
}
