//! A shard other than 0, which does as it is told.

use std::collections::HashMap;
use std::rc::Rc;

use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::Link;
use super::coordinator::FAREWELL;
use super::load::Part;
use super::order::{Answer, Command, Done, Order, Report, Task};
use super::share::{Start, Work, other_plan};
use crate::cluster::{Client, JOURNAL, RestConfig, RunOptions, STRAGGLERS, Session};
use crate::plan::{Action, Plan, RunInfo};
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

/// The hold on an order that has not been answered.
struct Control {
    start: Option<oneshot::Sender<Start>>,
    stop: Rc<Notify>,
    cancel: AbortHandle,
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

    let client = &client;
    let carry_out = async |id, order: Order, start: oneshot::Receiver<Start>, stop| {
        let work = async {
            let step = plan
                .step_at(&order.path, order.step)
                .ok_or_else(other_plan)?;
            if let (Task::Load(destinations), Action::Load(load)) = (&order.task, &step.action) {
                let part = Part {
                    link,
                    id,
                    client,
                    session,
                    stop,
                };
                Box::pin(part.send(load, destinations, order.share, start)).await?;
                return Ok(Done::default());
            }
            let start = start.await.map_err(Stop::broken)?;
            let work = Work::new(plan, &step, session, order, start)?;
            work.carry_out().await
        };
        let failed = |stop: Stop| Answer::Failed(plan.secrets.hide(&stop.to_string()));
        (id, work.await.map_or_else(failed, Answer::Done))
    };
    let (mut controls, mut under_way) = (HashMap::new(), FuturesUnordered::new());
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
                    let ((start, started), stop) = (oneshot::channel(), Rc::new(Notify::new()));
                    let (work, cancel) = abortable(carry_out(id, order, started, stop.clone()));
                    under_way.push(work);
                    controls.insert(id, Control { start: Some(start), stop, cancel });
                    continue;
                }
                Command::Start { id, at } => {
                    if let Some(start) = controls.get_mut(&id).and_then(|control| control.start.take()) {
                        _ = start.send(Start { here: link.moment(at), seconds: at });
                    }
                    continue;
                }
                Command::Stop { id } => {
                    controls.get(&id).inspect(|control| control.stop.notify_one());
                    continue;
                }
                Command::Cancel { id } => {
                    cut_short |= controls.remove(&id).inspect(|control| control.cancel.abort()).is_some();
                    continue;
                }
                Command::Halt { id } => {
                    controls.clear();
                    cut_short |= !std::mem::take(&mut under_way).is_empty();
                    if std::mem::take(&mut cut_short) {
                        sleep(STRAGGLERS).await;
                    }
                    (id, Answer::Halted(client.requests()))
                }
                next => return Ok(next),
            },
            Some(ended) = under_way.next() => match ended {
                Ok(answered) => answered,
                Err(_cancelled) => continue,
            },
        };
        controls.remove(&id);
        cut_short |= matches!(answer, Answer::Failed(_));
        while let Ok(line) = journal.try_recv() {
            link.send(&Report::Journal(line));
        }
        link.send(&Report::Answer(id, answer));
    }
}
