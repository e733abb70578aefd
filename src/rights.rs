//! What a plan does to which kinds, and the rights that this takes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Value as Json, json};

use crate::cluster::{self, Client, Kind};
use crate::metrics::{self, Auth, joined, pprof, rooted, without_query};
use crate::plan::load::{Call, Entry, Listing, ManifestPlace, Objects};
use crate::plan::{
    Action, Change, Edit, Effect, Endpoint, Plan, Reference, Restarted, Selection, Step, Term,
    Value,
};

/// A kind, as a scenario names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Spelling<'a> {
    /// As kubectl takes it.
    Typed(&'a str),
    Manifest {
        api_version: &'a str,
        kind: &'a str,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access<'a> {
    Watch,
    Apply {
        foreign: bool,
    },
    Scale,
    Patch {
        subresource: Option<&'a str>,
    },
    Delete,
    /// The requests of a load, which it sends as they are.
    Send {
        verbs: &'static [&'static str],
        subresource: Option<&'a str>,
    },
}

pub enum Origin<'a> {
    Selection(&'a Selection),
    Step(&'a Step),
}

pub struct Use<'a> {
    pub access: Access<'a>,
    pub kind: Spelling<'a>,
    /// `None` is every namespace.
    pub namespace: Option<&'a str>,
    pub origin: Origin<'a>,
}

/// `objects` are those that the plan applies, and `namespace` is the run's.
pub fn uses<'a>(
    plan: &'a Plan,
    objects: &'a [(&'a Step, Json)],
    namespace: &'a str,
) -> Vec<Use<'a>> {
    let selections = plan.selections.iter().filter(|selection| selection.used);
    let applies = objects.iter().map(|(step, object)| Use {
        access: Access::Apply {
            foreign: matches!(&step.action, Action::Apply(apply) if apply.foreign),
        },
        kind: Spelling::of(object),
        namespace: object["metadata"]["namespace"].as_str().or(Some(namespace)),
        origin: Origin::Step(step),
    });
    let changes = plan.effects().filter_map(|(step, effect)| {
        let Effect::Changes(Change { target, edit, .. }) = effect else {
            return None;
        };
        let (kind, namespace) = match target {
            Reference::Named { kind, .. } => (&*kind.value, Some(namespace)),
            Reference::Selected(set) => {
                let filter = &plan.selections[set.selection].filter;
                (filter.kind.as_str(), filter.namespace.as_deref())
            }
        };
        Some(Use {
            access: match edit {
                Edit::Scale(_) => Access::Scale,
                Edit::Patch(.., options) => Access::Patch {
                    subresource: options.subresource.as_deref(),
                },
                Edit::Delete { .. } => Access::Delete,
            },
            kind: Spelling::Typed(kind),
            namespace,
            origin: Origin::Step(step),
        })
    });
    let loads = plan.effects().flat_map(|(step, effect)| match effect {
        Effect::Loads(load) => Vec::from_iter(
            load.mix
                .iter()
                .filter_map(|entry| Use::of_load(plan, step, entry)),
        ),
        _ => vec![],
    });
    let restarts = restarted_pods(plan).map(|(step, pods)| Use {
        access: Access::Delete,
        kind: Spelling::Typed("pods"),
        namespace: Some(&pods.namespace),
        origin: Origin::Step(step),
    });
    (selections
        .map(Use::watching)
        .chain(applies)
        .chain(changes)
        .chain(loads)
        .chain(restarts))
    .collect()
}

/// Each `restart` that deletes pods.
pub fn restarted_pods(plan: &Plan) -> impl Iterator<Item = (&Step, &metrics::Pods)> {
    plan.effects().filter_map(|(step, effect)| match effect {
        Effect::Restarts(restart) if let Restarted::Pods(pods) = &restart.target => {
            Some((step, pods))
        }
        _ => None,
    })
}

/// The verbs for each path that is not an object's.
pub type PathRights = BTreeMap<String, BTreeSet<String>>;

/// A request to a source, or of an `http` step.
pub struct Request<'a> {
    pub target: &'a metrics::Target,
    pub method: &'a str,
    /// Below the target's own path.
    pub tail: String,
}

/// Whether the run asks anything of the source with this number.
pub fn is_read(plan: &Plan, index: usize) -> bool {
    let source = &plan.sources[index];
    source.enabled
        && (source.sample.is_some() || source.prometheus.is_some() || plan.reads_source(index))
}

/// Every request that does not go to a sandbox's process, for the sources that `wanted` accepts.
pub fn requests(plan: &Plan, wanted: impl Fn(usize) -> bool) -> Vec<Request<'_>> {
    let mut requests = Vec::new();
    for (_, source) in plan
        .sources
        .iter()
        .enumerate()
        .filter(|source| wanted(source.0))
    {
        let tail = source.prometheus.as_ref().map_or("", |_| "/api/v1/query");
        requests.push((&source.endpoint, "GET", tail.to_owned()));
    }
    for (_, effect) in plan.effects() {
        match effect {
            Effect::Requests(http) => requests.push((&http.endpoint, &http.method, String::new())),
            Effect::Profiles(profile) => requests.extend(profile.kinds.iter().map(|&kind| {
                let page = if kind == pprof::CPU { "profile" } else { kind };
                (
                    &plan.sources[profile.source].pprof,
                    "GET",
                    format!("/{page}"),
                )
            })),
            _ => {}
        }
    }
    for source in plan.peaks() {
        requests.push((&plan.sources[source].pprof, "GET", "/heap".into()));
    }
    let requests = requests.into_iter();
    let in_cluster = requests.filter_map(|(endpoint, method, tail)| match endpoint {
        Endpoint::Cluster(target) => Some(Request {
            target,
            method,
            tail,
        }),
        Endpoint::Process { .. } | Endpoint::Audit => None,
    });
    in_cluster.collect()
}

/// What the token of `auth: true` must be allowed. A pod asks the API server about that.
pub fn protected_paths(plan: &Plan) -> PathRights {
    let mut paths = PathRights::new();
    for Request {
        target,
        method,
        tail,
    } in requests(plan, |source| is_read(plan, source))
    {
        if let metrics::Target::Pods(pods) = target
            && pods.auth == Auth::Cluster
        {
            let path = rooted(without_query(&joined(&pods.path, &tail)));
            paths.entry(path).or_default().insert(method.to_lowercase());
        }
    }
    paths
}

pub fn path_rules(paths: &PathRights) -> impl Iterator<Item = Json> {
    let rule = |(path, verbs)| json!({"nonResourceURLs": [path], "verbs": verbs});
    paths.iter().map(rule)
}

/// A service account that may ask for `paths` and nothing else, with its role and its binding.
pub fn scraper_manifests(namespace: &str, name: &str, role: &str, paths: &PathRights) -> [Json; 3] {
    let (group, rules) = (
        "rbac.authorization.k8s.io",
        Vec::from_iter(path_rules(paths)),
    );
    let version = format!("{group}/v1");
    [
        json!({
            "apiVersion": "v1", "kind": "ServiceAccount",
            "metadata": {"name": name, "namespace": namespace},
            "automountServiceAccountToken": false,
        }),
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": role}, "rules": rules}),
        json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": {"name": role},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }),
    ]
}

impl<'a> Use<'a> {
    /// `None` if it needs no right of its own on a kind.
    fn of_load(plan: &'a Plan, step: &'a Step, entry: &'a Entry) -> Option<Self> {
        let send = |verbs| Access::Send {
            verbs,
            subresource: None,
        };
        let access = match &entry.call {
            Call::List(_, Listing::Streaming) => send(&["watch"]),
            Call::List(..) => send(&["list"]),
            Call::Watch(..) => Access::Watch,
            Call::Get { .. } => send(&["get"]),
            Call::Logs(..) => Access::Send {
                verbs: &["get"],
                subresource: Some("log"),
            },
            Call::Create(_) if entry.dry_run => send(&["create"]),
            Call::Create(_) => Access::Apply { foreign: false },
            Call::Update(_) => send(&["update"]),
            Call::Patch(.., options) => Access::Patch {
                subresource: options.subresource.as_deref(),
            },
            Call::Delete(_) | Call::Http(..) => return None,
        };
        // One that differs between requests may be any.
        let fixed = |namespace: &'a Term| match namespace.value()? {
            Value::Text(name) if &**name != "*" => Some(&**name),
            _ => None,
        };
        let (kind, namespace) = match &entry.call {
            Call::List(of, _) | Call::Watch(of, _) => {
                (Spelling::Typed(&of.kind), fixed(&of.namespace))
            }
            Call::Create(of) | Call::Update(of) => {
                let ManifestPlace {
                    api_version,
                    kind,
                    namespace,
                } = of.place.as_ref()?;
                (
                    Spelling::Manifest { api_version, kind },
                    namespace.as_deref(),
                )
            }
            call => match call.objects()? {
                Objects::Named {
                    kind, namespace, ..
                } => (Spelling::Typed(kind), fixed(namespace)),
                Objects::Selected(set) => {
                    let filter = &plan.selections[set.selection].filter;
                    (Spelling::Typed(&filter.kind), filter.namespace.as_deref())
                }
            },
        };
        Some(Use {
            access,
            kind,
            namespace,
            origin: Origin::Step(step),
        })
    }

    pub fn watching(selection: &'a Selection) -> Self {
        Use {
            access: Access::Watch,
            kind: Spelling::Typed(&selection.filter.kind),
            namespace: selection.filter.namespace.as_deref(),
            origin: Origin::Selection(selection),
        }
    }
}

impl Access<'_> {
    /// The resource and the verbs that a run does not start without.
    pub fn certain(self, kind: &Kind) -> (Kind, &'static [&'static str]) {
        let mut kind = kind.clone();
        let verbs: &[_] = match self {
            Access::Watch => &["list", "watch"],
            Access::Apply { foreign: true } => &["get"],
            Access::Apply { foreign: false } => &["create", "list", "delete"],
            Access::Scale | Access::Patch { .. } => &["patch"],
            Access::Delete => &["delete"],
            Access::Send { verbs, .. } => verbs,
        };
        if let Some(name) = self.subresource() {
            kind.plural = format!("{}/{name}", kind.plural);
        }
        (kind, verbs)
    }

    pub fn subresource(&self) -> Option<&str> {
        match self {
            Access::Scale => Some("scale"),
            Access::Patch { subresource } | Access::Send { subresource, .. } => *subresource,
            _ => None,
        }
    }

    /// The verbs on the kind that it may come to use as well: to apply again, as after a lost
    /// reply, and to tell whose an object is.
    pub fn possible(self) -> &'static [&'static str] {
        match self {
            Access::Send {
                verbs: ["update"], ..
            } => &["get", "list"],
            Access::Watch | Access::Send { .. } => &[],
            Access::Apply { foreign: true } => &["create", "list", "delete", "patch"],
            Access::Apply { foreign: false } => &["get", "patch"],
            Access::Scale | Access::Patch { .. } | Access::Delete => &["get"],
        }
    }

    pub fn is_change(self) -> bool {
        matches!(self, Access::Scale | Access::Patch { .. } | Access::Delete)
    }
}

impl<'a> Spelling<'a> {
    pub fn of(object: &'a Json) -> Self {
        let text = |key: &str| object[key].as_str().unwrap_or_default();
        Spelling::Manifest {
            api_version: text("apiVersion"),
            kind: text("kind"),
        }
    }

    pub async fn resolve(self, client: &Client) -> Result<Kind, cluster::Error> {
        match self {
            Spelling::Typed(kind) => client.resolve(kind).await,
            Spelling::Manifest { api_version, kind } => {
                client.resolve_manifest(api_version, kind).await
            }
        }
    }
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Origin::Selection(selection) => write!(f, "selection `{}`", selection.name),
            Origin::Step(step) => write!(f, "{}", step.span),
        }
    }
}
