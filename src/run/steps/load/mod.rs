//! `load`

mod destinations;
mod figures;
mod requests;
mod sender;

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::OnDrop;
use crate::cluster::Prepared;
use crate::load::{Shard, Tally};
use crate::plan::Step;
use crate::plan::load::Load;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::interpreter::flow::Branch;
use figures::Figures;

pub use destinations::Destinations;
pub use sender::Sender;

impl Run<'_> {
    pub async fn load(&self, load: &Rc<Load>, step: &Step, branch: Branch) -> Result<(), Stop> {
        let mut counting = self.counting(load.pace.counted.as_ref());
        let destinations = self.destinations(load).await?;
        let others = self.order_load(step, load, &destinations);
        let shard = others.as_ref().map_or(Shard::ONLY, |others| Shard {
            index: 0,
            of: others.shards(),
        });
        let opening = Sender::open(load, &destinations, self.client, self.session, shard);
        let sender = self
            .showing(&step.title, || "connecting".into(), Box::pin(opening))
            .await?;
        let shared_start = match &others {
            Some(others) => Some(others.start_when_ready(self.session).await?),
            None => None,
        };
        let start = shared_start.map_or_else(Instant::now, |start| start.here);

        let hide = |text: &str| self.context.plan.secrets.hide(text);
        let figures = Rc::new(Figures::new(
            load.clone(),
            sender.layout.clone(),
            &destinations,
            hide,
        ));
        let (engine, theirs) = (
            sender.engine.clone(),
            others.as_ref().map(|others| others.tallies()),
        );
        let tally = Rc::new(move || {
            let mut tally = engine.tally();
            theirs
                .iter()
                .for_each(|theirs| theirs.borrow().values().for_each(|one| tally.merge(one)));
            tally
        });
        let end = Rc::new(Cell::new(None));
        counting.sending({
            let (figures, tally, end) = (figures.clone(), tally.clone(), end.clone());
            move || {
                (
                    figures.requests(&tally()),
                    start,
                    end.get().unwrap_or_else(Instant::now),
                )
            }
        });
        let _save = OnDrop(|| {
            sender.engine.cancel();
            let seconds = (end.get().unwrap_or_else(Instant::now) - start).as_secs_f64();
            self.save_figures(step, &figures, &tally(), seconds);
        });

        let creating = |prepared: &mut Prepared, due: f64| match shared_start {
            Some(start) => self.session.mark_due(prepared, start.seconds + due),
            None => {
                (self.observer).creating(&prepared.target, start + Duration::from_secs_f64(due))
            }
        };
        let send = async {
            let own = async {
                sender.run(start, creating).await?;
                Ok(Instant::now())
            };
            let theirs = async {
                match &others {
                    Some(others) => others.done(self.session).await,
                    None => Ok(()),
                }
            };
            let (own_end, ()) = tokio::try_join!(own, theirs)?;
            end.set(Some(own_end.max(start + tally().last_done)));
            Ok::<_, Stop>(())
        };
        // What is in flight at the phase's end may still fail it.
        let stop_with_phase = async {
            if !branch.is_in_background() {
                pending::<()>().await;
            }
            self.branches.closed().await;
            sender.engine.stop();
            others.iter().for_each(|others| others.stop());
            pending().await
        };
        let work = async {
            tokio::select! {
                biased;
                done = send => done,
                never = stop_with_phase => never,
            }
        };
        let progress = || {
            let tally = tally();
            let (ended, unexpected) = figures.unexpected(&tally);
            match unexpected
                .iter()
                .map(|(_, series)| series.seconds.count())
                .sum()
            {
                0_u64 => format!("{ended} requests"),
                failed => format!("{ended} requests, {failed} failed"),
            }
        };
        (self.showing(&step.title, progress, counting.during(Box::pin(work)))).await?;
        if load.writes() {
            self.observer.catch_up(&self.watched_selections()).await?;
        }
        figures
            .failure(&tally())
            .map_or(Ok(()), |why| Err(Stop::Failed(hide(&why))))
    }

    fn save_figures(&self, step: &Step, figures: &Figures, tally: &Tally, seconds: f64) {
        let (recorder, title) = (
            self.context.recorder,
            self.context.plan.secrets.hide(&step.title),
        );
        let held_back = figures.held_back(tally).map(|why| {
            format!("perfdsl itself limited `{title}`, so its latencies say nothing of the server: {why}")
        });
        let strain = figures.strain(tally).map(|why| {
            format!("the latencies of `{title}` include delays of perfdsl's own: {why}")
        });
        let shortfall = figures.shortfall(tally).map(|rates| {
            format!("`{title}` fell behind its rate, since slow replies filled its `concurrency`: {rates}")
        });
        match &mut *self.trial.borrow_mut() {
            Some(trial) => {
                trial.fell_behind = trial.fell_behind.take().or(held_back);
                trial.strain = trial.strain.take().or(strain);
                trial.shortfall = trial.shortfall.take().or(shortfall);
            }
            None => held_back
                .or(shortfall)
                .or(strain)
                .into_iter()
                .for_each(|why| recorder.warn_in_phase(why)),
        }
        for caution in figures.cautions(tally) {
            recorder.warn_in_phase(format!("`{title}`: {caution}"));
        }
        let p99 = figures.requests(tally).overall_p99();
        self.note_in_trial(&format!("{title} p99"), p99);
        recorder.in_phase(|phase| phase.loads.push(figures.saved(title, tally, seconds)));
    }
}
