//! What each verb does.

mod apply;
mod change;
mod check;
mod exec;
mod hold;
mod http;
mod load;
mod owners;
mod patch;
mod profile;
mod promql;
mod record;
mod restart;
mod scrape;
mod wait;

use tokio::time::Instant;

use crate::plan::{Op, Term};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::pace::Pacer;
use crate::text::{number, seconds};

pub use load::{Destinations, Sender};
pub use profile::Orders;

/// A step is said to have fallen behind below this share of its rate, or past this lateness.
const KEPT_RATE: f64 = 0.95;
pub const NOTABLE_LATENESS: f64 = 0.25;

/// Does something when a step ends, even if that is because it is dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Run<'_> {
    /// Shows a paced step's progress, and saves how it kept to its rate however it ends.
    async fn paced(
        &self,
        title: &str,
        pacer: &Pacer,
        total: u64,
        work: impl Future<Output = Result<(), Stop>>,
    ) -> Result<(), Stop> {
        self.batch_events_during(pacer, total);
        // In the background a step is stopped rather than ended.
        let _save = OnDrop(|| self.save_load(title, pacer, total));
        let progress = || format!("{}/{total}", pacer.done());
        let mut counting = self.counting(pacer.counted());
        counting.writing(pacer, Instant::now());
        self.showing(title, progress, counting.during(work)).await
    }

    pub(super) fn batch_events_during(&self, pacer: &Pacer, total: u64) {
        if self.branches.is_alone() {
            self.observer
                .unneeded_until(Instant::now() + pacer.least_time(total));
        }
    }

    pub(super) fn save_load(&self, title: &str, pacer: &Pacer, total: u64) {
        let load = pacer.load(&self.context.plan.secrets.hide(title));
        let Some(load) = load.filter(|load| total > 1 || load.rate_asked.is_some()) else {
            return;
        };
        let recorder = self.context.recorder;
        if let Some((asked, reached)) = load.rate_asked.zip(load.rate_reached) {
            let is_short = |rate: f64| rate < asked * KEPT_RATE && load.requests >= 10;
            let rates = format!("{}/s for {}/s", number(reached), number(asked));
            if load.max_lateness > NOTABLE_LATENESS || pacer.sending_rate().is_some_and(is_short) {
                let late = seconds(load.max_lateness);
                self.fell_behind(format!(
                    "`{title}` fell behind its rate: {rates}, and up to {late} late"
                ));
            } else if is_short(reached) {
                recorder.warn_in_phase(format!(
                    "`{title}` was sent on time, but the replies fell behind: {rates}"
                ));
            }
        }
        recorder.in_phase(|phase| phase.loads.push(load));
    }

    /// Says that perfdsl did not keep to the scenario's timing. A search's trial then proves nothing.
    pub fn fell_behind(&self, why: String) {
        match &mut *self.trial.borrow_mut() {
            Some(trial) => _ = trial.fell_behind.get_or_insert(why),
            None => self.context.recorder.warn_in_phase(why),
        }
    }

    /// Makes all that the terms read current, and returns their selections.
    async fn refresh<'t>(
        &self,
        terms: impl Iterator<Item = &'t Term> + Clone,
    ) -> Result<Vec<usize>, Stop> {
        let mut sources = Vec::new();
        for term in terms.clone() {
            term.walk(&mut |part| {
                if let Op::Probe(probe) = &*part.op {
                    sources.extend(probe.scraped());
                }
            });
        }
        sources.sort_unstable();
        sources.dedup();
        self.observer
            .world()
            .counted
            .values()
            .for_each(|source| source.refresh());
        for source in sources
            .into_iter()
            .filter_map(|source| self.sources[source].as_ref())
        {
            self.showing("sample", String::new, source.sample_now())
                .await;
        }
        self.measure_peaks(terms.clone()).await?;
        self.ask(terms.clone()).await?;
        let selections = self.see_writes(terms).await?;
        self.observer.refresh(&selections).await?;
        Ok(selections)
    }
}
