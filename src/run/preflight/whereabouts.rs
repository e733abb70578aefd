//! Noticing, before anything is written, that a source is looked for in the wrong namespace, or
//! that its pod would not come back from a `restart`.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::cluster::{Client, is_built_in, items};
use crate::metrics::{self, PodSelector, Pods, encoded};
use crate::plan::eval::{At, Rehearsal};
use crate::plan::{Apply, Change, Edit, Effect, Endpoint, Plan, Reference, Step, manifest};
use crate::rights::{is_read, restarted_pods};
use crate::run::Stop;
use crate::syntax::quoted_list;
use crate::watch::label_terms;

/// Past this many renderings of manifests, the run is assumed to be able to make anything.
const MOST_RENDERED: u64 = 5000;
const MOST_NAMED: usize = 5;

/// Something that a target needs in a namespace.
struct Wanted<'a> {
    namespace: &'a str,
    kind: &'static str,
    /// A label selector for pods, and otherwise a name.
    key: &'a str,
}

/// Whether the run itself brings it about.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Made {
    No,
    Perhaps,
    Yes,
}

/// Refuses a source that is missing here, exists elsewhere and cannot be the run's own work.
/// Returns warnings about the other sources that are missing. `namespace` is the run's.
pub async fn check(plan: &Plan, client: &Client, namespace: &str) -> Result<Vec<String>, Stop> {
    for (step, pods) in restarted_pods(plan) {
        // Any other obstacle may be gone by the time of the step.
        if let Err(error @ metrics::Error::Irreplaceable { .. }) =
            Box::pin(pods.replacement(client)).await
        {
            return Err(Stop::Invalid(format!(
                "{}: `{}`: {error}",
                step.span, step.title
            )));
        }
    }
    let mut warnings = Vec::new();
    for (index, source) in plan.sources.iter().enumerate() {
        let Endpoint::Cluster(metrics::Target::Pods(target)) = &source.endpoint else {
            continue;
        };
        if !is_read(plan, index) {
            continue;
        }
        for wanted in Wanted::by(target) {
            if !wanted.is_missing(client).await {
                continue;
            }
            let made = wanted.is_made(plan, namespace);
            if made == Made::Yes {
                break;
            }
            let absence = format!("source `{}`: {}", source.name, wanted.absence());
            let elsewhere = wanted.find(client, None).await.unwrap_or_default();
            if elsewhere.is_empty() {
                warnings.extend((made == Made::No).then_some(absence));
                break;
            }
            let places = quoted_list(elsewhere.iter().take(MOST_NAMED));
            let message = format!("{absence}, but there is one in {places}");
            // Without its samples a run goes on, but without a scrape or a profile it cannot.
            if made == Made::No && plan.reads_source(index) {
                return Err(Stop::Invalid(message));
            }
            warnings.push(message);
            break;
        }
    }
    Ok(warnings)
}

impl<'a> Wanted<'a> {
    fn by(target: &'a Pods) -> impl Iterator<Item = Wanted<'a>> {
        let (kind, key) = match &target.selector {
            PodSelector::Labels(labels) => ("Pod", labels.as_str()),
            PodSelector::Service(name) => ("Service", name.as_str()),
        };
        let pods = (target.namespace.as_str(), kind, key);
        let lease = target
            .lease()
            .map(|(namespace, name)| (namespace, "Lease", name));
        let all = [pods]
            .into_iter()
            .chain(lease)
            .filter(|wanted| !wanted.2.is_empty());
        all.map(|(namespace, kind, key)| Wanted {
            namespace,
            kind,
            key,
        })
    }

    fn absence(&self) -> String {
        let Wanted {
            namespace,
            kind,
            key,
        } = self;
        match *kind {
            "Pod" => format!("namespace `{namespace}` has no pod with `{key}`"),
            _ => format!("namespace `{namespace}` has no {kind} `{key}`"),
        }
    }

    /// It asks only what a scrape would, since the credentials may allow no more.
    async fn is_missing(&self, client: &Client) -> bool {
        if self.kind == "Pod" {
            let found = self.find(client, Some(self.namespace)).await;
            return found.is_some_and(|places| places.is_empty());
        }
        let Ok(kind) = client.resolve(self.kind).await else {
            return false;
        };
        let path = kind.path(Some(self.namespace), Some(self.key));
        let reply = client.get("get", &path, "application/json").await;
        reply.is_err_and(|error| error.status() == Some(404))
    }

    /// The namespaces that have it, of one or of all. `None` if the cluster does not tell.
    async fn find(&self, client: &Client, namespace: Option<&str>) -> Option<BTreeSet<String>> {
        let kind = client.resolve(self.kind).await.ok()?;
        let query = match self.kind {
            "Pod" => format!("labelSelector={}", encoded(self.key)),
            _ => format!("fieldSelector=metadata.name%3D{}", encoded(self.key)),
        };
        let path = format!("{}?{query}&limit=50", kind.path(namespace, None));
        let list = client
            .get("list", &path, crate::cluster::METADATA_LIST)
            .await
            .ok()?;
        let list: Json = serde_json::from_slice(&list).ok()?;
        let places =
            items(&list["items"]).filter_map(|item| item["metadata"]["namespace"].as_str());
        Some(places.map(String::from).collect())
    }

    fn is_made(&self, plan: &Plan, run_namespace: &str) -> Made {
        let mut budget = MOST_RENDERED;
        let by_step = |(step, effect): (&Step, Effect)| match effect {
            Effect::RunsProgram => Made::Perhaps,
            Effect::Applies(apply) => self.is_applied(apply, step, run_namespace, &mut budget),
            // It may start a controller that has no replicas now.
            Effect::Changes(Change {
                target,
                edit: Edit::Scale(_) | Edit::Patch(..),
                ..
            }) => {
                let place = match target {
                    Reference::Named { .. } => Some(run_namespace),
                    Reference::Selected(set) => {
                        let filter = &plan.selections[set.selection].filter;
                        filter
                            .namespace
                            .as_deref()
                            .or(filter.owned.then_some(run_namespace))
                    }
                };
                perhaps(place.is_none_or(|place| place == self.namespace))
            }
            _ => Made::No,
        };
        plan.effects().map(by_step).max().unwrap_or(Made::No)
    }

    fn is_applied(
        &self,
        apply: &Apply,
        step: &Step,
        run_namespace: &str,
        budget: &mut u64,
    ) -> Made {
        let count = apply
            .count
            .as_ref()
            .map_or(Some(1), |count| count.value()?.as_count().ok());
        let mut made = Made::No;
        for bound in &apply.manifests {
            let rendered = count.unwrap_or(1).min(*budget);
            *budget -= rendered;
            // What the stand-ins hide may differ, but mostly in names and sizes.
            let is_in_loop = !step.origin.values.is_empty();
            let is_partial = is_in_loop
                || Some(rendered) != count
                || bound.terms().any(|term| term.reads.run || term.reads.seed);
            made = made.max(perhaps(rendered == 0 && is_partial));
            for index in 1..=rendered {
                let at = At {
                    index,
                    ..At::new(&Rehearsal)
                };
                for object in manifest::objects(bound, at, &step.span).unwrap_or_default() {
                    made = made.max(self.follows_from(&object, run_namespace, is_partial));
                }
            }
        }
        made
    }

    fn follows_from(&self, object: &Json, run_namespace: &str, is_partial: bool) -> Made {
        let place = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or(run_namespace);
        let is_here = place == self.namespace;
        let group = object["apiVersion"]
            .as_str()
            .and_then(|text| text.split_once('/'));
        if group.is_some_and(|(group, _)| !is_built_in(group)) {
            // An operator may make anything of it, where it lies or in a namespace that it names.
            return perhaps(is_here || mentions(object, self.namespace));
        }
        let templates = ["/spec/template", "/spec/jobTemplate/spec/template"];
        let template = templates.iter().find_map(|path| object.pointer(path));
        let pod = template.or(Some(object).filter(|_| object["kind"] == "Pod"));
        let is_it = match (self.kind, pod) {
            ("Pod", Some(pod)) => {
                let (terms, labels) = (
                    label_terms(self.key).unwrap_or_default(),
                    &pod["metadata"]["labels"],
                );
                // Its controller adds labels of its own, such as a Job's name.
                if is_here && !terms.iter().any(|term| labels.get(term.key).is_some()) {
                    return Made::Perhaps;
                }
                let known = terms.iter().filter(|term| labels.get(term.key).is_some());
                known.into_iter().all(|term| term.matches(labels))
            }
            ("Pod", None) => return Made::No,
            // A controller makes its own Lease, in any namespace.
            ("Lease", Some(_)) => return perhaps(is_here || mentions(object, self.key)),
            _ if object["kind"] == self.kind => object["metadata"]["name"] == self.key,
            _ => return Made::No,
        };
        if is_here && is_it {
            Made::Yes
        } else {
            perhaps(is_here && is_partial)
        }
    }
}

fn perhaps(may: bool) -> Made {
    if may { Made::Perhaps } else { Made::No }
}

/// Whether any text in `json` holds `word`.
fn mentions(json: &Json, word: &str) -> bool {
    match json {
        Json::String(text) => text.contains(word),
        Json::Array(items) => items.iter().any(|item| mentions(item, word)),
        Json::Object(map) => map.values().any(|item| mentions(item, word)),
        _ => false,
    }
}
