//! What happens before a phase's clock starts, and after it stops.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value as Json;
use tokio::time::{Instant, timeout};

use crate::plan::{Flag, Measure, Op, Origin, Phase, Set, Term, Timer, Type};
use crate::results::{self, BlindInterval, Latency, Results};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::interpreter::flow::Branch;
use crate::run::world::{SHOWN, World};
use crate::text::seconds;

pub const WARM_CONNECTIONS: usize = 16;
/// How long the end of a phase waits for the pods that it has just made to show.
const SETTLING: Duration = Duration::from_secs(2);
/// Later phases keep only their one slowest object, so that a long run's results stay small.
const PHASES_WITH_ALL_SLOWEST: usize = 200;

impl Run<'_> {
    pub async fn phase(&self, phase: &Phase, origin: &Origin) -> Result<(), Stop> {
        self.prepare_phase(phase).await?;
        self.begin_phase(phase, origin);
        let end = match self
            .with_background(self.steps(&phase.steps, Branch::default()))
            .await
        {
            Ok(end) => end,
            Err(stop) => {
                self.end_phase();
                // A profile of a controller that is stuck may show why.
                if let Err(missing) = self.save_profiles(Instant::now()).await {
                    self.context.recorder.warn(missing.to_string());
                }
                // A trial's failure does not end the run.
                return self.save_phase().and(Err(stop));
            }
        };
        if self.pod_timers().next().is_some() {
            _ = timeout(
                SETTLING,
                self.observer.see_writes(&[self.context.plan.pods]),
            )
            .await;
        }
        self.settle_audit().await;
        self.end_phase_at(end, false);
        self.save_profiles(self.deadline.get()).await?;
        self.observer.until(|_| true).await?;
        self.save_phase()
    }

    pub fn save_phase(&self) -> Result<(), Stop> {
        if self.context.recorder.append()? {
            self.save_timelines();
            self.context.recorder.save()?;
        }
        Ok(())
    }

    /// All that would otherwise be timed with the phase: watches, connections and opening scrapes.
    pub async fn prepare_phase(&self, phase: &Phase) -> Result<(), Stop> {
        self.watch_new_kinds().await?;
        let connections = phase.follows.connections.min(WARM_CONNECTIONS);
        self.client.warm(connections).await;
        self.open_counted(phase);
        self.open_sources(phase).await
    }

    pub fn begin_phase(&self, phase: &Phase, origin: &Origin) {
        let follows = &phase.follows;
        // A condition may read an `episodes`, so those are tested first, and the innermost before all.
        let conditions = follows
            .episodes
            .values()
            .rev()
            .chain(follows.milestones.values());
        let name = self.unique_name(&self.context.plan.secrets.hide(&phase.name));
        let pod_timers: Vec<_> = self.pod_timers().collect();
        // An interrupted phase leaves its orders behind.
        self.profiles.take();
        self.context.progress.phase(&name);
        self.begin_phase_costs();
        let mut world = self.observer.edit();
        // A delay between phases is in no figure.
        self.observer.pulse.take();
        let start = Instant::now();
        world.begin(
            start,
            conditions,
            follows.timers.values().chain(&pod_timers),
        );
        world.track(start, follows.over_time.values());
        self.phase_start.set(Some(start));
        self.observer.moved_on();
        let recorder = self.context.recorder;
        let entry = results::Phase {
            name,
            loop_values: self.loop_values(origin),
            trial: self.trial.borrow().is_some(),
            round_of: phase.round_of.clone(),
            started: recorder.moment(start),
            ..Default::default()
        };
        recorder.edit(|results| results.phases.push(entry));
    }

    /// Only the run can tell that two phases have one name, as when a search tries a value again.
    fn unique_name(&self, name: &str) -> String {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
        let mut names = self.phase_names.borrow_mut();
        match names
            .entry(hash)
            .and_modify(|times| *times += 1)
            .or_insert(1)
        {
            1 => name.to_owned(),
            times => format!("{name} #{times}"),
        }
    }

    /// The variables of the loops around a step, as results store them.
    pub fn loop_values(&self, origin: &Origin) -> IndexMap<String, Json> {
        let mut values = IndexMap::new();
        for (name, value) in &origin.values {
            let mut value = value.to_manifest();
            self.context.plan.secrets.hide_in(&mut value);
            // Nested loops may have one name, or none.
            let mut names = (1..).map(|depth| match depth {
                1 => name.clone(),
                depth => format!("{name} #{depth}"),
            });
            let name = names.find(|name| !values.contains_key(name));
            values.extend(name.map(|name| (name, value)));
        }
        values
    }

    /// Every phase times its pods, whether or not the scenario asks.
    fn pod_timers(&self) -> impl Iterator<Item = Timer> {
        let pods = self.context.plan.pods;
        let are_pods = self.observer.world().stores[pods]
            .query
            .as_ref()
            .is_some_and(|query| query.kind.kind == "Pod");
        [("scheduled", Flag::Scheduled), ("ready", Flag::Ready)]
            .into_iter()
            .filter(move |_| are_pods)
            .map(move |(name, flag)| {
                let goal = Term::new(Op::Flag(flag), Type::Bool, name);
                Timer::new(Set::whole(pods), goal, Measure::TimeTo)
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
        let recorder = self.context.recorder;
        self.end_phase_costs(end - start);
        self.report_pods();
        self.report_statuses();
        self.save_counted(start);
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
        let slowest = match self.phase_names.borrow().len() {
            ..=PHASES_WITH_ALL_SLOWEST => SHOWN,
            _ => 1,
        };
        let slowest = self.observer.edit().take_slowest(start, end, slowest);
        recorder.in_phase(|phase| {
            phase.slowest = slowest;
            phase.seconds = (end - start).as_secs_f64();
            phase.cut_short = cut_short;
            let run_seconds = (end - recorder.started()).as_secs_f64();
            phase.over_time = self.observer.world().series_over_time(end, run_seconds);
            if cut_short || phase.checks.iter().any(results::Check::fails) {
                phase.stuck = self.stuck(&self.observer.world());
            }
            self.context.progress.phase_done(phase);
        });
        self.observer.edit().end(recorder.started());
        self.phase_end.set(Some(end));
        recorder.edit(|results| results.seconds = (end - recorder.started()).as_secs_f64());
    }

    /// Brings up to date the results that span the whole run, which takes longer the longer that is.
    pub fn save_timelines(&self) {
        let Some(end) = self.phase_end.get() else {
            return;
        };
        let (recorder, world) = (self.context.recorder, self.observer.edit());
        recorder.edit(|results| self.add_timelines(&world, end, results));
    }

    pub fn add_timelines(&self, world: &World, end: Instant, results: &mut Results) {
        let recorder = self.context.recorder;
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
        results.blind_intervals = blind.collect();
        results.counts = self.counts(world, end);
        let sources = self.sources.iter().flatten();
        results.sampled = sources
            .flat_map(|source| source.sampled(recorder.started()))
            .collect();
        results.requests = self.client.requests();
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
            .for_each(|warning| self.context.recorder.warn_in_phase(warning));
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
                self.context.recorder.warn_in_phase(format!(
                    "for {disputed} of {} pods, the API's own stamps disagree with the time to readiness, by up to {}: \
                     requests or events lag, or the cluster's clocks differ",
                    latency.count,
                    seconds(apart)
                ));
            }
            if latency.count > 0 {
                self.note_in_trial(&Latency::figure(&timer.goal.text, "p99"), latency.p99);
                self.context.recorder.in_phase(|phase| {
                    _ = phase
                        .pod_latency
                        .insert(timer.goal.text.to_string(), latency)
                });
            }
        }
    }
}
