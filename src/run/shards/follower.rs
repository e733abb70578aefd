//! A shard other than 0, which does as it is told.

use std::collections::HashMap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

use super::Link;
use super::coordinator::FAREWELL;
use super::order::{Answer, Command, Order, Report};
use super::share::{Start, Work, other_plan};
use crate::cluster::{Client, JOURNAL, RestConfig, RunOptions, STRAGGLERS, Session};
use crate::plan::{Plan, RunInfo};
use crate::run::interpreter::phase::WARM_CONNECTIONS;
use crate::run::{Signals, Stop};

/// Serves shard 0 until it has no more runs. `plan` plans the variant of that name.
pub async fn follow(
    link: &Link,
    target: &RestConfig,
    plan: impl Fn(Option<&str>, &RunInfo) -> Option<Plan>,
    signals: &Signals,
) -> Result<(), Stop> {
    let serve = async {
        let mut next = link.receive().await.map_err(Stop::Broken)?;
        while let Command::Begin { id, variant, run } = next {
            let plan = plan(variant.as_deref(), &run).ok_or_else(other_plan)?;
            next = Box::pin(serve(link, target, &plan, &run, id)).await?;
        }
        Ok(())
    };
    let work = async {
        let outcome = signals.unless_received(serve).await;
        if let Err(stop) = &outcome {
            // Cleanup starts on these words, and must find what is still being created.
            sleep(STRAGGLERS).await;
            link.send(&Report::Leaving(stop.to_string()));
            _ = timeout(FAREWELL, link.flushed()).await;
        }
        outcome
    };
    tokio::select! {
        biased;
        why = link.keep_up() => Err(Stop::broken(format!("shard 0 is lost: {why}"))),
        outcome = work => outcome,
    }
}

/// Serves one run, and returns the command that ends it.
async fn serve(
    link: &Link,
    target: &RestConfig,
    plan: &Plan,
    run: &RunInfo,
    begin: u64,
) -> Result<Command, Stop> {
    let client = Client::connect(target).await?;
    // The journal that counts is shard 0's, which gets every line of this one.
    let folder = tempfile::tempdir().map_err(Stop::broken)?;
    let options = RunOptions {
        id: run.id.clone(),
        scenario: plan.name.clone(),
        namespace: run.namespace.clone(),
        namespace_given: true,
        journal: folder.path().join(JOURNAL),
    };
    let session = &Session::new(client.clone(), options);
    let mut journal = session.journal_lines();
    // Discovery and handshakes would otherwise be timed with the first step.
    client.resolve("pods").await?;
    client.warm(WARM_CONNECTIONS).await;
    link.send(&Report::Answer(begin, Answer::Ready));

    let carry_out = async |id, order: Order, start| {
        let work = async {
            let step = plan
                .step_at(&order.path, order.step)
                .ok_or_else(other_plan)?;
            let work = Work::new(plan, &step, session, order, start)?;
            work.carry_out().await
        };
        let failed = |stop: Stop| Answer::Failed(plan.secrets.hide(&stop.to_string()));
        (id, work.await.map_or_else(failed, Answer::Done))
    };
    let (mut prepared, mut under_way) = (HashMap::new(), FuturesUnordered::new());
    let mut cut_short = false;
    loop {
        let (id, answer) = tokio::select! {
            biased;
            Some(line) = journal.recv() => {
                link.send(&Report::Journal(line));
                continue;
            }
            command = link.receive() => match command.map_err(Stop::Broken)? {
                Command::Prepare { id, order } => {
                    prepared.insert(id, order);
                    continue;
                }
                Command::Start { id, at } => {
                    let start = Start { here: link.moment(at), seconds: at };
                    under_way.extend(prepared.remove(&id).map(|order| carry_out(id, order, start)));
                    continue;
                }
                Command::Halt { id } => {
                    prepared.clear();
                    cut_short |= !std::mem::take(&mut under_way).is_empty();
                    if std::mem::take(&mut cut_short) {
                        sleep(STRAGGLERS).await;
                    }
                    (id, Answer::Halted(client.requests()))
                }
                next => return Ok(next),
            },
            Some(answered) = under_way.next() => answered,
        };
        cut_short |= matches!(answer, Answer::Failed(_));
        while let Ok(line) = journal.try_recv() {
            link.send(&Report::Journal(line));
        }
        link.send(&Report::Answer(id, answer));
    }
}
