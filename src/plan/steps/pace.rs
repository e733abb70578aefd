//! The `rate` and `concurrency` of a step that writes.

use super::StepSite;
use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::shape::Ramp;
use crate::plan::{Pace, Shape, Value};
use crate::syntax::template::is_template;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Text, units};

const MAX_CONCURRENCY: u64 = 4096;
const UNPACED_CONCURRENCY: u64 = 16;
/// With a rate, a slow reply must not delay the next request, so many may be in flight.
pub(super) const PACED_CONCURRENCY: u64 = 512;
const MIN_RATE: f64 = 1e-6;
const MAX_RAMP_STEPS: u64 = 1000;

impl Planner {
    pub(super) fn pace(&mut self, site: StepSite) -> Option<Pace> {
        let stand_in = || Pace {
            shape: Some(Shape::steady(1.0)),
            concurrency: PACED_CONCURRENCY as usize,
            counted: None,
        };
        let pace = self.deferrable(|planner| planner.known_pace(site), stand_in);
        let counted = self.counted(site);
        pace.map(|pace| Pace { counted, ..pace })
    }

    pub(super) fn concurrency(&mut self, node: &Node, scope: &Scope) -> Option<usize> {
        Some(self.count_within(node, 1, MAX_CONCURRENCY, scope)? as usize)
    }

    fn known_pace(&mut self, site: StepSite) -> Option<Pace> {
        let shape = site.fields.get("rate").map(|node| match node.is_map() {
            true => self.shape(node, site.scope),
            false => self.rate(node, MIN_RATE, site.scope).map(Shape::steady),
        });
        let concurrency = match site.fields.get("concurrency") {
            Some(node) => self.concurrency(node, site.scope)?,
            None if shape.is_some() => PACED_CONCURRENCY as usize,
            None => UNPACED_CONCURRENCY as usize,
        };
        let shape = shape.map_or(Some(None), |planned| planned.map(Some))?;
        Some(Pace {
            shape,
            concurrency,
            counted: None,
        })
    }

    fn shape(&mut self, node: &Node, scope: &Scope) -> Option<Shape> {
        let is_ramp = ["from", "to", "over", "steps"]
            .iter()
            .any(|key| node.get(key).is_some());
        let own: &[_] = if is_ramp {
            &["from", "to", "over", "steps"]
        } else {
            &["at"]
        };
        let fields = Fields::read(
            node,
            &[own, &["burst", "poisson"]].concat(),
            &mut self.problems,
        )?;
        let last = fields.need(if is_ramp { "to" } else { "at" }, &mut self.problems)?;
        let mut shape = Shape::steady(self.rate(last, MIN_RATE, scope)?);
        if is_ramp {
            let (from, over) = (
                fields.need("from", &mut self.problems),
                fields.need("over", &mut self.problems),
            );
            let steps = match fields.get("steps") {
                Some(node) => Some(self.count_within(node, 2, MAX_RAMP_STEPS, scope)?),
                None => None,
            };
            let seconds = self.static_duration(over?, scope)?.as_secs_f64();
            shape.ramp = Some(Ramp {
                from: self.rate(from?, 0.0, scope)?,
                seconds,
                steps,
            });
        }
        if let Some(node) = fields.get("burst") {
            shape.burst = self.count_within(node, 1, super::MAX_COUNT, scope)?;
        }
        if let Some(node) = fields.get("poisson") {
            let seed = Fields::read(node, &["seed"], &mut self.problems)?
                .need("seed", &mut self.problems)?;
            shape.poisson = Some(self.static_count(seed, scope)?);
        }
        Some(shape)
    }

    pub(super) fn count_within(
        &mut self,
        node: &Node,
        least: u64,
        most: u64,
        scope: &Scope,
    ) -> Option<u64> {
        match self.static_count(node, scope)? {
            count if (least..=most).contains(&count) => Some(count),
            _ => self.bad_value(Diagnostic::at(
                &node.span,
                format!("this must be from {least} to the limit of {most}"),
            )),
        }
    }

    /// Requests a second, from `50/s`, `qps/s`, `"{{ qps }}/s"`, `1/10s` or a parameter that holds one.
    fn rate(&mut self, node: &Node, least: f64, scope: &Scope) -> Option<f64> {
        let mut text = self.problems.keep(node.text())?;
        if is_template(&text.value) {
            text.value = self.rendered(&text, scope)?.into();
        } else if scope.find(&text.value).is_some() || self.record_type(&text.value).is_some() {
            let term = self.compile(&text, scope)?;
            text.value = self
                .known(&term, &node.span, |value| Ok(value.to_text()))?
                .into();
        }
        let malformed = Diagnostic::at(
            &node.span,
            format!(
                "expected a rate above 0, such as `50/s` or `10/m`, found `{}`",
                text.value
            ),
        );
        let Some((amount, period)) = text.value.rsplit_once('/') else {
            // A stand-in for what the run will bring is no rate.
            return self.deferred.is_empty().then(|| self.fail(malformed))?;
        };
        let period = units::parse_duration(period.trim())
            .or_else(|| units::parse_duration(&format!("1{}", period.trim())));
        let amount = self.compile(
            &Text {
                value: amount.into(),
                span: text.span.clone(),
            },
            scope,
        )?;
        let amount = self.known(&amount, &node.span, Value::as_number)?;
        match period.map(|period| amount.value / period) {
            Some(rate) if rate.is_finite() && rate >= least && !amount.duration => Some(rate),
            _ => self.bad_value(malformed),
        }
    }
}
