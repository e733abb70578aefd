//! Puts together each process's costs. The kernel and the audit log are believed before its metrics.

use indexmap::IndexMap;

use super::RunningTotals;
use crate::metrics::{COST_METRICS, RequestCounter, Totals};
use crate::results::{CostFigure, Costs, Labels, ProcessCost, Reduced, RequestCount, Requests};
use crate::run::interpreter::Run;
use crate::sandbox::{PERFDSL, Sandbox};

/// By name.
type Rows = IndexMap<String, ProcessCost>;

impl Run<'_> {
    pub(super) fn costs(&self, start: &RunningTotals, end: &RunningTotals) -> Costs {
        let mut costs = Costs {
            seconds: (end.kernel.at - start.kernel.at).as_secs_f64(),
            ..Costs::default()
        };
        let names = self.sandbox.map(Sandbox::names).unwrap_or_default();
        let mut rows = Rows::new();
        for name in names.iter().chain(&[PERFDSL]) {
            rows.insert(name.to_string(), ProcessCost::default());
        }
        for (name, metrics) in &self.accounts.processes {
            let mut totals = metrics.totals();
            totals.is_partial |= self.accounts.restarted.borrow().contains(name);
            let served = &COST_METRICS.served;
            if !totals.is_partial {
                costs.served.extend(request_counts(&totals.moved, served));
            }
            totals.moved.retain(|series| *series.name != served.metric);
            rows[name] = from_metrics(totals);
        }
        count_own_requests(&mut rows[PERFDSL], &start.own_requests, &end.own_requests);
        for (name, used) in end.kernel.usage_since(&start.kernel) {
            let row = rows.entry(name.into()).or_default();
            row.cpu_seconds = Some(used.cpu_seconds);
            row.peak_memory_bytes = Some(used.peak_memory_bytes);
            row.lower_bounds.retain(|of| *of == CostFigure::Requests);
            if self.accounts.restarted.borrow().iter().any(|it| it == name) {
                row.lower_bounds.push(CostFigure::CpuSeconds);
            }
        }
        match end.requests_since(start) {
            Some(Ok(requests)) => {
                (costs.audited, costs.served) = (true, Vec::new());
                self.count_audited(&mut rows, requests);
            }
            Some(Err(why)) => costs.audit_error = Some(why),
            None => {}
        }
        let rows = rows.into_iter().chain(self.other_sources());
        costs.processes = (rows.map(|(name, row)| ProcessCost { name, ..row })).collect();
        costs
    }

    /// The scenario's sources that are not the sandbox's processes.
    fn other_sources(&self) -> impl Iterator<Item = (String, ProcessCost)> {
        let sources = self.context.plan.sources.iter().zip(&self.sources);
        sources.filter_map(|(declared, source)| {
            let is_listed = self.sandbox.and(declared.endpoint.sandbox_process());
            let is_no_process = declared.prometheus.is_some() || declared.endpoint.is_audit();
            if is_listed.is_some() || is_no_process || declared.counted_depth.is_some() {
                return None;
            }
            let totals = source.as_ref()?.totals();
            let row = ProcessCost {
                scraped_seconds: Some(totals.seconds.unwrap_or(0.0)),
                // The phases have these already.
                metrics: Vec::new(),
                ..from_metrics(totals)
            };
            Some((declared.name.clone(), row))
        })
    }

    fn count_audited(&self, rows: &mut Rows, requests: Vec<(Labels, u64)>) {
        let log = self.sandbox.and_then(Sandbox::audit);
        let clients = log.map(|log| log.clients()).unwrap_or_default();
        let mut by_client = IndexMap::<String, Vec<RequestCount>>::new();
        for name in rows.keys().filter(|name| clients.contains(name)) {
            by_client.insert(name.clone(), Vec::new());
        }
        for (labels, count) in requests {
            let client = by_client.entry(labels.get("client").unwrap_or_default().into());
            let counted = request_count(&labels, "verb", count);
            client.or_default().push(counted);
        }
        for (client, counts) in by_client {
            let row = rows.entry(client).or_default();
            row.lower_bounds.retain(|of| *of != CostFigure::Requests);
            set_requests(row, counts);
        }
        for (client, written) in self.accounts.written.take() {
            rows.entry(client).or_default().written.push(written);
        }
    }
}

fn from_metrics(totals: Totals) -> ProcessCost {
    let mut row = ProcessCost {
        peak_memory_bytes: totals.most_resident,
        ..ProcessCost::default()
    };
    // The true peak may have come between two scrapes.
    let sampled_peak = totals.most_resident.map(|_| CostFigure::PeakMemoryBytes);
    row.lower_bounds.extend(sampled_peak);
    let is_known = |name: &str| totals.seconds.is_some() && totals.offered.contains(name);
    if is_known(&COST_METRICS.cpu_seconds) {
        let cpu = gains(&totals.moved, &COST_METRICS.cpu_seconds);
        row.cpu_seconds = Some(cpu.fold(0.0, |sum, (_, gain)| sum + gain));
        let bound = totals.is_partial.then_some(CostFigure::CpuSeconds);
        row.lower_bounds.extend(bound);
    }
    if is_known(&COST_METRICS.sent.metric) {
        set_requests(&mut row, request_counts(&totals.moved, &COST_METRICS.sent));
        let bound = totals.is_partial.then_some(CostFigure::Requests);
        row.lower_bounds.extend(bound);
    }
    row.metrics = totals.moved;
    row
}

fn gains<'a>(moved: &'a [Reduced], name: &'a str) -> impl Iterator<Item = (&'a Labels, f64)> {
    let named = moved.iter().filter(move |series| &*series.name == name);
    named.filter_map(|series| Some((&series.labels, series.delta?)))
}

fn request_counts(moved: &[Reduced], counter: &RequestCounter) -> Vec<RequestCount> {
    let series = gains(moved, &counter.metric);
    (series.map(|(labels, gain)| request_count(labels, &counter.verb, gain as u64))).collect()
}

fn request_count(labels: &Labels, verb_label: &str, count: u64) -> RequestCount {
    let label = |name| labels.get(name).unwrap_or_default().to_owned();
    RequestCount {
        verb: label(verb_label),
        resource: label("resource"),
        subresource: label("subresource"),
        code: label("code"),
        count,
    }
}

fn set_requests(row: &mut ProcessCost, counts: Vec<RequestCount>) {
    let sum = |wanted: fn(&RequestCount) -> bool| {
        let matching = counts.iter().filter(|requests| wanted(requests));
        Some(matching.map(|requests| requests.count).sum())
    };
    row.requests = sum(|_| true);
    row.writes = sum(|requests| COST_METRICS.is_write(&requests.verb));
    row.conflicts = sum(RequestCount::is_conflict);
    row.by_request = counts;
}

fn count_own_requests(row: &mut ProcessCost, before: &Requests, after: &Requests) {
    let conflicts = |all: &Requests| all.by_status.get("409").copied().unwrap_or(0);
    let writes = |all: &Requests| -> u64 {
        let verbs = all.by_verb.iter();
        let writes = verbs.filter(|(verb, _)| COST_METRICS.is_write(verb));
        writes.map(|(_, count)| count).sum()
    };
    row.requests = Some(after.total - before.total);
    row.writes = Some(writes(after) - writes(before));
    row.conflicts = Some(conflicts(after) - conflicts(before));
}
