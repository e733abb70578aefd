//! Evaluating one expression on a cluster, which is only read.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::try_join_all;
use indexmap::IndexSet;
use tokio::time::{Instant, sleep};

use crate::cluster::Client;
use crate::metrics::{Connection, Read, Source, promql};
use crate::plan::eval::Outcome;
use crate::plan::{Fault, Inquiry, Op, Probe, Term, Value};
use crate::run::observer::Observer;
use crate::run::world::Store;
use crate::run::{Stop, preflight};
use crate::watch::Watcher;

/// What stands in for the phase in which a window opens.
const WINDOW: &str = "eval";

pub struct Answer {
    pub outcome: Outcome,
    /// What a condition saw, or how a figure was measured.
    pub details: Vec<String>,
}

pub struct Question<'a> {
    pub inquiry: &'a Inquiry,
    pub term: &'a Term,
    /// The time that figures of metrics cover.
    pub window: Duration,
}

impl Question<'_> {
    /// The sources that it reads.
    pub fn sources(&self) -> IndexSet<usize> {
        let source = |probe: &Probe| probe.scraped().or(probe.query().map(|query| query.source));
        self.probes().into_iter().filter_map(source).collect()
    }

    /// Whether the window must pass first, as for a counter but not for a gauge.
    pub fn takes_time(&self) -> bool {
        self.probes().iter().any(|probe| match probe {
            Probe::Metric(_, Read::Last | Read::Exists) => false,
            _ => probe.scraped().is_some(),
        })
    }

    /// `connections` has one for each of [`Question::sources`].
    pub async fn answer(
        &self,
        client: &Client,
        connections: HashMap<usize, Connection>,
    ) -> Result<Answer, Stop> {
        let (watcher, events) = Watcher::new(client).map_err(Stop::broken)?;
        let stores = self
            .inquiry
            .selections()
            .iter()
            .map(|selection| Store::new(&selection.name));
        let observer = Observer::new(stores.collect(), Box::new(watcher), events);
        let work = async {
            let selections = self.term.selections();
            try_join_all(
                selections
                    .iter()
                    .map(|&selection| self.watch(selection, client, &observer)),
            )
            .await?;
            let mut details = self.read_metrics(&connections, &observer).await?;
            observer.refresh(&selections).await?;
            let (outcome, remarks) = observer.edit().measure(self.term);
            match outcome {
                Ok(Value::Bool(true)) => {
                    details.push(format!("saw {}", observer.world().actual(self.term)))
                }
                Ok(Value::Bool(false)) | Err(Fault::NoData(_)) => {
                    let explanation = observer.explain(self.term, client).await;
                    details.extend(
                        outcome
                            .is_ok()
                            .then(|| format!("saw {}", explanation.actual)),
                    );
                    details.extend(explanation.details);
                }
                _ => details.extend(remarks.into_iter().map(|remark| remark.text)),
            }
            Ok(Answer { outcome, details })
        };
        tokio::select! {
            answer = work => answer,
            () = observer.pump() => Err(Stop::broken("the watches have stopped")),
        }
    }

    async fn watch(
        &self,
        selection: usize,
        client: &Client,
        observer: &Observer,
    ) -> Result<(), Stop> {
        let wanted = &self.inquiry.selections()[selection];
        let kind = client.resolve(&wanted.filter.kind).await?;
        let paths = preflight::check_paths(wanted, &kind, client).await;
        paths.map_err(|error| Stop::Invalid(error.to_string()))?;
        observer
            .watch(selection, preflight::query(wanted, kind, None))
            .await
    }

    /// Gives the world a window on each source and the answer to each query. Returns their warnings.
    async fn read_metrics(
        &self,
        connections: &HashMap<usize, Connection>,
        observer: &Observer,
    ) -> Result<Vec<String>, Stop> {
        let declared = self.inquiry.sources();
        let sources = declared.iter().enumerate().map(|(index, source)| {
            let connection = connections
                .get(&index)
                .filter(|_| source.prometheus.is_none())?;
            Some(Rc::new(Source::new(
                &source.name,
                connection.clone(),
                source.sample.clone(),
            )))
        });
        let sources: Vec<_> = sources.collect();
        let scraped = || sources.iter().flatten();
        try_join_all(scraped().map(|source| source.open(WINDOW, true, false)))
            .await
            .map_err(Stop::broken)?;
        if self.takes_time() {
            sleep(self.window).await;
        }
        try_join_all(scraped().map(|source| source.close(WINDOW)))
            .await
            .map_err(Stop::broken)?;
        let mut warnings: Vec<_> = scraped()
            .flat_map(|source| source.take_warnings())
            .collect();
        let probes = self.probes();
        let restarts = probes
            .iter()
            .any(|probe| matches!(probe, Probe::Growing(..)));
        for query in probes.into_iter().filter_map(Probe::query) {
            let Some(token) = &declared[query.source].prometheus else {
                continue;
            };
            // Prometheus has the past, so its window ends now.
            let since = Instant::now() - self.window;
            let answer = promql::ask(
                &connections[&query.source],
                token,
                &query.text,
                since,
                &query.by,
                restarts,
            )
            .await
            .map_err(Stop::broken)?;
            warnings.extend(answer.iter().flat_map(|(_, answer)| answer.remarks.clone()));
            observer.edit().answers.insert(query.clone(), answer);
        }
        observer.edit().sources = sources;
        Ok(warnings)
    }

    fn probes(&self) -> Vec<&Probe> {
        let mut probes = Vec::new();
        self.term.walk(&mut |part| {
            if let Op::Probe(probe) = &*part.op {
                probes.push(probe);
            }
        });
        probes
    }
}
