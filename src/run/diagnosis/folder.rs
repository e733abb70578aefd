//! What a run that did not pass keeps in its folder, before cleanup removes the evidence.

use std::io;
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value as Json;

use super::inspection::{Inspection, inspect, summary};
use crate::cluster::Ref;
use crate::metrics::{PodSelector, Target};
use crate::plan::{Endpoint, HIDDEN, LAST_APPLIED, Source};
use crate::results::Status;
use crate::run::interpreter::Run;
use crate::run::world::Explanation;
use crate::watch::{self, Query};

const FOLDER: &str = "diagnostics";
const MAX_KEPT: usize = 20;
/// How many stuck objects a failure's message goes into.
const EXPLAINED: usize = 2;
const MAX_CONTROLLER_PODS: usize = 5;
const CONTROLLER_LOG_LINES: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(20);

impl Run<'_> {
    /// Notes objects whose diagnostics are to be kept if the run does not pass.
    pub fn note_stuck(&self, targets: impl IntoIterator<Item = Ref>) {
        let mut noted = self.stuck_objects.borrow_mut();
        // A trial may fail, and what it made is gone by the end.
        for target in targets
            .into_iter()
            .filter(|_| self.trial.borrow().is_none())
        {
            if noted.len() < MAX_KEPT && noted.iter().all(|known| known.uid != target.uid) {
                noted.push(target);
            }
        }
    }

    /// Adds what the stuck objects' pods, events and logs say, for a step that ends the phases.
    pub async fn inspected(&self, mut explanation: Explanation) -> Explanation {
        self.note_stuck(explanation.stuck.clone());
        let targets = explanation.stuck.iter().take(EXPLAINED);
        let inspections = join_all(targets.map(|target| inspect(self.client, target)));
        let inspections = tokio::time::timeout(PATIENCE, inspections).await;
        let inspections = inspections.iter().flatten().flatten();
        explanation
            .details
            .extend(inspections.flat_map(Inspection::lines));
        explanation
    }

    /// Saves the stuck objects with their events and logs, and the logs of the sources' pods.
    pub async fn keep_diagnostics(&self) {
        if !matches!(
            self.context.recorder.status(),
            Status::Failed | Status::Error
        ) {
            return;
        }
        {
            let world = self.observer.edit();
            let pods = &world.stores[self.context.plan.pods];
            let troubled = pods
                .objects()
                .filter(|pod| pod.trouble.is_some() && !pod.deleting);
            self.note_stuck(
                troubled
                    .take(MAX_KEPT)
                    .filter_map(|pod| pods.reference(pod)),
            );
        }
        let targets = self.stuck_objects.take();
        let sources = self
            .context
            .plan
            .sources
            .iter()
            .filter(|source| source.enabled);
        let gather = async {
            tokio::join!(
                join_all(targets.iter().map(|target| inspect(self.client, target))),
                join_all(sources.map(|source| self.pods_behind(source))),
            )
        };
        let (stuck, controllers) = tokio::time::timeout(PATIENCE, gather)
            .await
            .unwrap_or_default();
        let controllers = controllers.iter().flatten().flatten();
        let stuck = stuck
            .iter()
            .flatten()
            .flat_map(|one| [one].into_iter().chain(&one.pods));
        let inspections: Vec<_> = stuck.chain(controllers).collect();
        let folder = self.context.options.folder.join(FOLDER);
        match inspections
            .iter()
            .try_for_each(|one| self.save_inspection(one, &folder))
        {
            Ok(()) if inspections.is_empty() => {}
            Ok(()) => {
                let note = format!("objects, events and logs are kept in {}", folder.display());
                self.context.progress.note(&note);
            }
            Err(error) => self
                .context
                .recorder
                .warn(format!("cannot keep diagnostics: {error}")),
        }
    }

    async fn pods_behind(&self, source: &Source) -> Option<Vec<Inspection>> {
        let Endpoint::Cluster(Target::Pods(target)) = &source.endpoint else {
            return None;
        };
        let namespace = &target.namespace;
        let labels = match &target.selector {
            PodSelector::Labels(labels) => labels.clone(),
            PodSelector::Service(name) => {
                let kind = self.client.resolve("services").await.ok()?;
                let query = Query::named(kind, Some(namespace), name);
                watch::selector_of(&query.objects(self.client, 1).await?.pop()?)?
            }
        };
        let kind = self.client.resolve("pods").await.ok()?;
        let query = Query {
            labels: Some(labels),
            ..Query::all(kind.clone(), Some(namespace))
        };
        let pods = query.objects(self.client, MAX_CONTROLLER_PODS).await?;
        let inspect = |pod| Inspection::of(self.client, &kind, pod, CONTROLLER_LOG_LINES);
        Some(join_all(pods.into_iter().map(inspect)).await)
    }

    fn save_inspection(&self, inspection: &Inspection, folder: &Path) -> io::Result<()> {
        let (target, secrets) = (&inspection.target, &self.context.plan.secrets);
        let mut object = without_credentials(inspection.object.clone());
        secrets.hide_in(&mut object);
        let mut files = vec![("object.json".to_owned(), format!("{object:#}\n"))];
        let events = inspection.events.iter().map(|event| {
            let times = [&event["lastTimestamp"], &event["eventTime"]];
            let at = times.into_iter().find_map(Json::as_str).unwrap_or_default();
            format!(
                "{at} {} {}\n",
                event["type"].as_str().unwrap_or_default(),
                summary(event)
            )
        });
        files.push(("events.txt".to_owned(), events.collect()));
        files.extend(inspection.logs.iter().map(|log| {
            let previous = if log.previous { ".previous" } else { "" };
            (format!("{}{previous}.log", log.container), log.text.clone())
        }));
        let parts = [
            Some(&target.kind.kind),
            target.namespace.as_ref(),
            Some(&target.name),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().map(String::as_str).collect();
        let name = secrets.hide(&parts.join("_"));
        let folder = folder.join(&name[..name.floor_char_boundary(250)]);
        std::fs::create_dir_all(&folder)?;
        let mut filled = files.iter().filter(|(_, text)| !text.is_empty());
        filled.try_for_each(|(name, text)| std::fs::write(folder.join(name), secrets.hide(text)))
    }
}

/// Results are shared more widely than the cluster is, so a Secret's data and the values of
/// environment variables stay behind.
fn without_credentials(mut object: Json) -> Json {
    fn strip(json: &mut Json, in_env: bool) {
        match json {
            Json::Array(items) => items.iter_mut().for_each(|item| strip(item, in_env)),
            Json::Object(map) => {
                map.retain(|key, _| key != LAST_APPLIED && key != "managedFields");
                for (key, value) in map {
                    match key.as_str() {
                        "value" if in_env => *value = HIDDEN.into(),
                        key => strip(value, key == "env"),
                    }
                }
            }
            _ => {}
        }
    }
    if object["kind"] == "Secret" {
        object["data"] = HIDDEN.into();
    }
    strip(&mut object, false);
    object
}
