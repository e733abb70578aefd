//! Asking Prometheus what a step is about to read.

use std::collections::HashMap;

use futures::future::try_join_all;
use indexmap::IndexMap;
use tokio::time::Instant;

use crate::metrics::promql::{self, Answers};
use crate::plan::{Op, Probe, Query, Term};
use crate::run::Stop;
use crate::run::interpreter::Run;

impl Run<'_> {
    pub async fn ask<'t>(&self, terms: impl Iterator<Item = &'t Term>) -> Result<(), Stop> {
        // Each with whether restarts matter to it.
        let mut queries = IndexMap::<_, bool>::new();
        for term in terms {
            term.walk(&mut |part| {
                if let Op::Probe(probe) = &*part.op
                    && let Some(query) = probe.query()
                {
                    *queries.entry(query).or_default() |= matches!(probe, Probe::Growing(..));
                }
            });
        }
        let answers = queries.into_iter().map(async |(query, restarts)| {
            Ok::<_, Stop>(
                self.answer(query, restarts)
                    .await?
                    .map(|answer| (query.clone(), answer)),
            )
        });
        let answers: HashMap<_, _> = try_join_all(answers).await?.into_iter().flatten().collect();
        if !answers.is_empty() {
            self.observer.edit().answers.extend(answers);
        }
        Ok(())
    }

    /// `None` if the phase that it starts from did not run.
    async fn answer(&self, query: &Query, restarts: bool) -> Result<Option<Answers>, Stop> {
        let recorder = self.context.recorder;
        let started = {
            let results = recorder.results();
            let phase = results
                .phases
                .iter()
                .rfind(|phase| phase.name == query.since);
            phase.map(|phase| phase.started.0)
        };
        let declared = &self.context.plan.sources[query.source];
        let (Some(started), Some(token), Some(source)) =
            (started, &declared.prometheus, &self.sources[query.source])
        else {
            return Ok(None);
        };
        let now = Instant::now();
        let since = now
            - recorder
                .moment(now)
                .0
                .duration_since(started)
                .unsigned_abs();
        let name = &declared.name;
        let answer = promql::ask(
            source.connection(),
            token,
            &query.text,
            since,
            &query.by,
            restarts,
        );
        let answer = self
            .showing(&format!("query {name}"), String::new, answer)
            .await;
        let answer =
            answer.map_err(|error| Stop::broken(format!("cannot query `{name}`: {error}")))?;
        for remark in answer.iter().flat_map(|(_, answer)| &answer.remarks) {
            recorder.warn_in_phase(format!("source `{name}`: {remark}"));
        }
        Ok(Some(answer))
    }
}
