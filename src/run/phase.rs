//! What happens before a phase's clock starts, and after it stops.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Stop;
use super::interpreter::Run;
use crate::plan::{self, Action, Flag, Op, Phase, Plan, Set, Term, Timer, Type};
use crate::report::seconds;
use crate::results::{self, BlindInterval};

/// Each is tested on every event. Further waits are followed from their own step's start.
const MAX_FOLLOWED: usize = 256;
pub const WARM_CONNECTIONS: usize = 16;
/// How long the end of a phase waits for the pods that it has just made to show.
const SETTLING: Duration = Duration::from_secs(2);

/// Each source, with the phases at which a window of some later phase starts.
pub fn long_windows(plan: &Plan) -> HashSet<(usize, &str)> {
    let phases = plan
        .steps()
        .into_iter()
        .filter_map(|step| match &step.action {
            Action::Phase(phase) => Some(phase),
            _ => None,
        });
    phases
        .chain(&plan.finally)
        .flat_map(|phase| scrapes(phase).filter(|(_, since)| *since != phase.name))
        .collect()
}

fn scrapes(phase: &Phase) -> impl Iterator<Item = (usize, &str)> {
    plan::flatten(&phase.steps)
        .into_iter()
        .filter_map(|step| match &step.action {
            Action::Scrape { source, since } => Some((*source, since.as_str())),
            _ => None,
        })
}

impl Run<'_> {
    pub async fn phase(&self, phase: &Phase) -> Result<(), Stop> {
        self.prepare_phase(phase).await?;
        self.begin_phase(phase);
        if let Err(stop) = self.steps(&phase.steps).await {
            self.end_phase();
            // A profile of a controller that is stuck may show why.
            if let Err(missing) = self.save_profiles(Instant::now()).await {
                self.job.recorder.warn(missing.to_string());
            }
            return Err(stop);
        }
        let end = Instant::now();
        if self.pod_timers().next().is_some() {
            _ = timeout(SETTLING, self.observer.see_writes(&[self.job.plan.pods])).await;
        }
        self.end_phase_at(end, false);
        self.save_profiles(self.deadline.get()).await?;
        self.observer.until(|_| true).await?;
        self.job.recorder.save()
    }

    /// All that would otherwise be timed with the phase: watches, connections and opening scrapes.
    pub async fn prepare_phase(&self, phase: &Phase) -> Result<(), Stop> {
        self.watch_new_kinds().await?;
        let in_flight = plan::flatten(&phase.steps)
            .into_iter()
            .map(|step| match &step.action {
                Action::Apply(apply) if apply.count.is_some() => apply.pace.concurrency,
                Action::Change(change) if change.pace.shape.is_some() => change.pace.concurrency,
                Action::Apply(_) | Action::Change(_) => 1,
                _ => 0,
            });
        self.client
            .warm(in_flight.max().unwrap_or(0).min(WARM_CONNECTIONS))
            .await;
        self.open_sources(&phase.name, scrapes(phase).collect())
            .await
    }

    pub fn begin_phase(&self, phase: &Phase) {
        let mut keys = HashSet::new();
        let milestones =
            plan::flatten(&phase.steps)
                .into_iter()
                .filter_map(|step| match &step.action {
                    Action::Wait(wait)
                        if wait.milestone.is_some() && keys.insert(wait.condition.key) =>
                    {
                        Some(&wait.condition)
                    }
                    _ => None,
                });
        // A condition may read an `episodes`, so those are tested first, and the innermost before all.
        let conditions: Vec<_> = phase
            .episodes
            .iter()
            .rev()
            .chain(milestones.take(MAX_FOLLOWED))
            .collect();
        let pod_timers: Vec<_> = self.pod_timers().collect();
        // An interrupted phase leaves its orders behind.
        self.profiles.take();
        self.job.progress.phase(&phase.name);
        let mut world = self.observer.edit();
        // A delay between phases is in no figure.
        self.observer.pulse.take();
        let start = Instant::now();
        world.begin(
            start,
            conditions.into_iter(),
            phase.timers.iter().chain(&pod_timers),
        );
        self.phase_start.set(Some(start));
        self.observer.moved_on();
        let recorder = self.job.recorder;
        let entry = results::Phase {
            name: phase.name.clone(),
            round_of: phase.round_of.clone(),
            started: recorder.moment(start),
            ..Default::default()
        };
        recorder.edit(|results| results.phases.push(entry));
    }

    /// Every phase times its pods, whether or not the scenario asks.
    fn pod_timers(&self) -> impl Iterator<Item = Timer> {
        let pods = self.job.plan.pods;
        let are_pods = self.observer.world().stores[pods]
            .query
            .as_ref()
            .is_some_and(|query| query.kind.kind == "Pod");
        [("scheduled", Flag::Scheduled), ("ready", Flag::Ready)]
            .into_iter()
            .filter(move |_| are_pods)
            .map(move |(name, flag)| Timer {
                set: Set::whole(pods),
                goal: Term::new(Op::Flag(flag), Type::Bool, name),
                from_phase_start: false,
            })
    }

    /// Cuts short the phase under way, if there is one.
    pub fn end_phase(&self) {
        self.end_phase_at(Instant::now(), true);
    }

    pub fn end_phase_at(&self, end: Instant, cut_short: bool) {
        let Some(start) = self.phase_start.take() else {
            return;
        };
        let recorder = self.job.recorder;
        self.report_pods();
        self.report_statuses();
        if let Some(lag) = self.observer.pulse.take() {
            let lag = seconds(lag.as_secs_f64());
            recorder.warn_in_phase(format!(
                "perfdsl fell up to {lag} behind its events, so steps may have begun late"
            ));
        }
        self.sources
            .iter()
            .flatten()
            .flat_map(|source| source.take_warnings())
            .for_each(|warning| recorder.warn_in_phase(warning));
        recorder.in_phase(|phase| {
            phase.seconds = (end - start).as_secs_f64();
            phase.cut_short = cut_short;
            if cut_short || phase.checks.iter().any(results::Check::fails) {
                phase.stuck = self.stuck(&self.observer.world());
            }
            self.job.progress.phase_done(phase);
        });
        let mut world = self.observer.edit();
        world.end(recorder.started());
        let counts = self.counts(&world, end);
        let gaps = world.gaps.iter();
        let in_figures = gaps.filter(|gap| !world.stores[gap.selection].optional);
        let blind = in_figures.map(|gap| BlindInterval {
            selection: world.stores[gap.selection].name.clone(),
            started: recorder.moment(gap.from),
            seconds: gap
                .to
                .unwrap_or(end)
                .saturating_duration_since(gap.from)
                .as_secs_f64(),
            cause: gap.cause.clone(),
            events_lost: gap.events_lost,
        });
        recorder.edit(|results| {
            results.seconds = (end - recorder.started()).as_secs_f64();
            results.blind_intervals = blind.collect();
            results.counts = counts;
            results.sampled = self
                .sources
                .iter()
                .flatten()
                .flat_map(|source| source.sampled(recorder.started()))
                .collect();
            results.requests = self.client.requests();
        });
    }

    fn report_statuses(&self) {
        let mut world = self.observer.edit();
        let mut warnings = world.take_doubt_warnings();
        for store in &mut world.stores {
            if std::mem::take(&mut store.got_status) {
                warnings.push(format!(
                    "objects of `{}` counted as ready before they had a status, since their kind \
                     declares none; wait for `condition(\"Ready\")` instead",
                    store.name
                ));
            }
        }
        warnings
            .iter()
            .for_each(|warning| self.job.recorder.warn_in_phase(warning));
    }

    fn report_pods(&self) {
        let timers: Vec<_> = self.pod_timers().collect();
        let world = self.observer.edit();
        for (timer, (timing, store)) in timers
            .iter()
            .filter_map(|timer| Some((timer, world.timing(timer)?)))
        {
            let latency = timing.latency(store);
            if let (disputed @ 1.., apart) = timing.disputed {
                self.job.recorder.warn_in_phase(format!(
                    "for {disputed} of {} pods, the API's own stamps disagree with the time to readiness, by up to {}: \
                     requests or events lag, or the cluster's clocks differ",
                    latency.count,
                    seconds(apart)
                ));
            }
            if latency.count > 0 {
                self.job.recorder.in_phase(|phase| {
                    _ = phase
                        .pod_latency
                        .insert(timer.goal.text.to_string(), latency)
                });
            }
        }
    }
}
