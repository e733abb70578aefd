//! Every right that a plan may come to use, in a namespace that it was given.

use std::collections::HashSet;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;

use super::kinds::{Kinds, built_in};
use super::rbac::Rights;
use crate::cluster::{self, Client, Kind, is_custom, is_pod, is_workload};
use crate::metrics::{
    Auth, POD_KEEPERS, PodSelector, SLIS, Target, is_own_metrics, joined, rooted, verb_of,
    without_query,
};
use crate::plan::eval::{At, Rehearsal};
use crate::plan::{Effect, Endpoint, Plan, RunInfo, Step, manifest};
use crate::rights::{
    Access, Origin, Request, Use, protected_paths, requests, restarted_pods, uses,
};
use crate::watch::builtin_kinds;

/// A counted `apply` is rendered until this many indexes in a row bring nothing new.
const QUIET_INDEXES: u64 = 100;

pub struct Needs {
    pub(super) rights: Rights,
    /// What could not be derived.
    pub notes: IndexSet<String>,
    run: RunInfo,
    /// The namespaces that the plan makes, where no Role can be waiting.
    made: HashSet<String>,
}

impl Needs {
    /// `run` is the stand-in that the plans were made for.
    pub async fn of(
        plans: &[Plan],
        run: &RunInfo,
        cluster: Option<&Client>,
    ) -> Result<Needs, String> {
        let mut needs = Needs {
            rights: Rights::default(),
            notes: IndexSet::new(),
            run: run.clone(),
            made: HashSet::new(),
        };
        needs.session();
        for plan in plans {
            needs.plan(plan, cluster).await?;
        }
        Ok(needs)
    }

    fn session(&mut self) {
        let namespace = self.run.namespace.clone();
        for need in cluster::lease_needs(&namespace) {
            self.grant(&[need.verb], &need.kind, Some(&namespace), None);
        }
        self.tell_whose(Some(&namespace));
        self.await_account(Some(&namespace));
        // A failed run shows why its pods are stuck.
        self.grant(&["list"], &built_in("events"), Some(&namespace), None);
        self.grant(&["get"], &below_pods("log"), Some(&namespace), None);
    }

    async fn plan(&mut self, plan: &Plan, cluster: Option<&Client>) -> Result<(), String> {
        let (objects, namespace) = (distinct_objects(plan), self.run.namespace.clone());
        let manifests: Vec<_> = objects.iter().map(|(_, object)| object).collect();
        let made = manifests.iter().filter(|o| o["kind"] == "Namespace");
        let made = made.filter_map(|object| object["metadata"]["name"].as_str());
        self.made = made.map(str::to_owned).collect();
        let kinds = Kinds::new(cluster, &manifests);

        let mut distinct = IndexMap::new();
        let timed_pods = Use::watching(&plan.selections[plan.pods]);
        for used in uses(plan, &objects, &namespace)
            .into_iter()
            .chain([timed_pods])
        {
            let owned = matches!(used.origin, Origin::Selection(of) if of.filter.owned);
            let key = (used.access, used.kind, used.namespace, owned);
            distinct.entry(key).or_insert(used.origin);
        }
        let mut resolved = Vec::new();
        for ((access, kind, place, owned), origin) in distinct {
            let found = kinds.find(kind).await;
            let (kind, guessed) = found.map_err(|why| format!("{origin}: {why}"))?;
            if kind.resource().contains(&self.run.id) {
                return Err(format!(
                    "{origin}: no role can name a kind that has `run.id` in it"
                ));
            }
            if guessed {
                self.notes.insert(format!(
                    "`{}` is a guess, and so is that it is namespaced; `--cluster` asks the cluster",
                    kind.resource()
                ));
            }
            resolved.push((access, place.filter(|_| kind.namespaced), kind, owned));
        }
        let applied: Vec<_> = (resolved.iter())
            .filter(|(access, ..)| matches!(access, Access::Apply { .. }))
            .map(|(_, place, kind, _)| (*place, kind))
            .collect();
        for (access, place, kind, owned) in &resolved {
            self.access(*access, kind, *place);
            let is_applied = |(at, made): &(_, &Kind)| at == place && made.plural == kind.plural;
            let by_others = !applied.iter().any(is_applied);
            if access.subresource().is_some() && by_others {
                self.grant(&["get"], &access.certain(kind).0, *place, None);
            }
            if *owned || access.is_change() && (by_others || is_pod(kind)) {
                self.trace_owners(*place, applied.iter().map(|(_, kind)| *kind));
            }
            if kind.namespaced && (*owned || *access != Access::Watch) {
                self.tell_whose(*place);
            }
        }
        // Cleanup spares a definition of which others have objects.
        for defined in &kinds.defined {
            self.grant(&["list"], &defined.to_kind(), None, None);
        }
        self.outside(plan);
        Ok(())
    }

    fn access(&mut self, access: Access, kind: &Kind, place: Option<&str>) {
        let (resource, verbs) = access.certain(kind);
        self.grant(verbs, &resource, place, None);
        self.grant(access.possible(), kind, place, None);
        match access {
            Access::Apply { .. } if kind.is_namespace() => {
                self.await_account(None);
                // Cleanup spares a namespace that another run has a Lease in.
                self.grant(&["list"], &built_in("leases"), None, None);
            }
            Access::Apply { .. } if kind.group == "rbac.authorization.k8s.io" => {
                self.note("the scenario applies roles or bindings, so the Job must also hold every right that those grant");
            }
            // Cleanup waits for what the deleted objects owned.
            Access::Delete
                if (is_workload(kind) || is_custom(kind))
                    && kind.namespaced
                    && !place.is_some_and(|name| self.made.contains(name)) =>
            {
                for owned in workloads().chain([built_in("pods")]) {
                    self.grant(&["list"], &owned, place, None);
                }
            }
            _ => {}
        }
    }

    /// An object is the run's own if its owners are, up to one that the run applied.
    fn trace_owners<'k>(&mut self, place: Option<&str>, applied: impl Iterator<Item = &'k Kind>) {
        for kind in applied {
            let between = match kind.resource().as_str() {
                "deployments.apps" => vec![built_in("replicasets")],
                "cronjobs.batch" => vec![built_in("jobs")],
                _ if is_custom(kind) => {
                    self.notes.insert(format!(
                        "if `{}` owns objects through another custom kind, the Job needs `get` on that to see that they are its own",
                        kind.resource()
                    ));
                    workloads().collect()
                }
                _ => vec![],
            };
            for owner in between
                .iter()
                .filter(|_| place.is_some() || kind.namespaced)
            {
                self.grant(&["get"], owner, place, None);
            }
        }
    }

    /// A run asks who made a namespace before it takes an object there for its own.
    fn tell_whose(&mut self, namespace: Option<&str>) {
        let place = self.place(namespace);
        (self.rights).grant(&["get"], &built_in("namespaces"), place, place);
    }

    fn await_account(&mut self, place: Option<&str>) {
        self.grant(
            &["get"],
            &built_in("serviceaccounts"),
            place,
            Some("default"),
        );
    }

    fn outside(&mut self, plan: &Plan) {
        for request in requests(plan, |source| plan.sources[source].enabled) {
            self.request(request);
        }
        for (_, pods) in restarted_pods(plan) {
            // To see that something will bring the pod back.
            for keeper in POD_KEEPERS {
                self.grant(
                    &["get"],
                    &built_in(&keeper.to_lowercase()),
                    Some(&pods.namespace),
                    None,
                );
            }
        }
        for (path, verbs) in protected_paths(plan) {
            self.rights
                .of_scraper
                .entry(path)
                .or_default()
                .extend(verbs);
        }
        let mut sources = plan.sources.iter().filter(|source| source.enabled);
        if sources.any(|source| matches!(&source.endpoint, Endpoint::Cluster(Target::Path(path)) if is_own_metrics(path))) {
            // To count the API servers, and to tell them apart.
            self.grant(&["list"], &built_in("leases"), Some("kube-system"), None);
            self.rights.grant_path("get", SLIS);
        }
        if plan
            .effects()
            .any(|(_, effect)| matches!(effect, Effect::RunsProgram))
        {
            self.note(
                "the programs of `exec` steps must be in the image, and get no rights of their own",
            );
        }
    }

    fn request(
        &mut self,
        Request {
            target,
            method,
            tail,
        }: Request,
    ) {
        let target = match target {
            Target::Url(_) => return,
            Target::Path(path) => return self.path(&joined(path, &tail), method),
            Target::Pods(target) => target,
        };
        let (place, pods) = (Some(target.namespace.as_str()), built_in("pods"));
        if let PodSelector::Service(name) = &target.selector {
            self.grant(&["get"], &built_in("services"), place, Some(name));
        }
        if let Some((namespace, name)) = target.lease() {
            self.grant(&["get"], &built_in("leases"), Some(namespace), Some(name));
        }
        self.grant(&["list"], &pods, place, None);
        if target.auth == Auth::None {
            self.grant(&["get", verb_of(method)], &below_pods("proxy"), place, None);
        }
        // A token goes this way, and so does any request if the API server cannot dial pods.
        self.grant(&["get", "create"], &below_pods("portforward"), place, None);
    }

    fn path(&mut self, path: &str, method: &str) {
        let path = rooted(without_query(path));
        if path.starts_with("/api/") || path.starts_with("/apis/") {
            let note = format!("the rights for `{method} {path}` are not included");
            self.notes.insert(note);
        } else {
            self.rights.grant_path(&method.to_lowercase(), &path);
        }
    }

    fn note(&mut self, note: &str) {
        self.notes.insert(note.to_owned());
    }

    fn grant(&mut self, verbs: &[&str], kind: &Kind, namespace: Option<&str>, name: Option<&str>) {
        let name = name.filter(|name| !name.contains(&self.run.id));
        self.rights.grant(verbs, kind, self.place(namespace), name);
    }

    /// Where the role for a namespace has to be. `None` is the whole cluster.
    fn place<'n>(&self, namespace: Option<&'n str>) -> Option<&'n str> {
        namespace.filter(|name| {
            *name == self.run.namespace
                || !self.made.contains(*name) && !name.contains(&self.run.id)
        })
    }
}

fn workloads() -> impl Iterator<Item = Kind> {
    let kinds = builtin_kinds().iter().map(|known| known.to_kind());
    kinds.filter(is_workload)
}

/// Of the objects that the plan applies, one for each kind and namespace, and every Namespace and
/// definition.
fn distinct_objects(plan: &Plan) -> Vec<(&Step, Json)> {
    let (mut objects, mut seen, mut rendered) = (Vec::new(), HashSet::new(), HashSet::new());
    for (step, effect) in plan.effects() {
        let Effect::Applies(apply) = effect else {
            continue;
        };
        let count = apply.count.as_ref().map_or(1, |count| {
            let known = count.value().and_then(|value| value.as_count().ok());
            known.unwrap_or(QUIET_INDEXES)
        });
        for bound in &apply.manifests {
            let values: Vec<_> = bound.terms().map(|term| term.key).collect();
            if !rendered.insert((Rc::as_ptr(&bound.document), values, count)) {
                continue;
            }
            let mut last_news = 0;
            let mut index = 1;
            while index <= count {
                let at = At {
                    index,
                    ..At::new(&Rehearsal)
                };
                for object in manifest::objects(bound, at, &step.span).unwrap_or_default() {
                    let (kind, metadata) = (&object["kind"], &object["metadata"]);
                    let by_name = kind == "Namespace" || kind == "CustomResourceDefinition";
                    let place = &metadata[if by_name { "name" } else { "namespace" }];
                    if seen.insert([&object["apiVersion"], kind, place].map(Json::to_string)) {
                        last_news = index;
                        objects.push((step, object));
                    }
                }
                // The last index is the other that templates single out.
                let is_quiet = index - last_news >= QUIET_INDEXES;
                index = if is_quiet {
                    count.max(index + 1)
                } else {
                    index + 1
                };
            }
        }
    }
    objects
}

/// A subresource of pods.
fn below_pods(name: &str) -> Kind {
    Kind {
        plural: format!("pods/{name}"),
        ..built_in("pods")
    }
}
