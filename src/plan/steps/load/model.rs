//! A `load` step, as the plan holds it.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use crate::cluster::PatchOptions;
use crate::plan::{Bound, Http, Pace, PatchType, Set, Term};
use crate::syntax::Span;

#[derive(Clone)]
pub struct Load {
    pub mix: Vec<Entry>,
    pub pace: Pace,
    /// It ends at the first of these two, and has at least one.
    pub count: Option<u64>,
    pub length: Option<Duration>,
    /// `None` opens as many as the requests need.
    pub connections: Option<usize>,
    pub protobuf: bool,
    pub http1: bool,
    /// For one request.
    pub timeout: Duration,
    /// The share of requests that may end otherwise than expected.
    pub tolerate: f64,
}

/// One line of the mix.
#[derive(Clone)]
pub struct Entry {
    pub span: Span,
    /// The verb and its argument, as written.
    pub title: String,
    /// The `request` label of its series.
    pub name: Option<String>,
    pub weight: f64,
    /// Empty accepts any 2xx.
    pub statuses: Vec<u16>,
    pub dry_run: bool,
    pub call: Call,
}

#[derive(Clone)]
pub enum Call {
    List(Collection, Listing),
    Watch(Collection, u64),
    Get {
        of: Objects,
        cached: bool,
    },
    /// With the parameters of its query.
    Logs(Objects, Vec<(&'static str, Term)>),
    Create(Manifest),
    Update(Manifest),
    Patch(Objects, PatchType, Bound, PatchOptions),
    /// One of the objects of this kind that the step has created.
    Delete(String),
    /// With its URL or path, if that differs between requests.
    Http(Http, Option<Term>),
}

#[derive(Clone, Copy)]
pub enum Listing {
    Cached,
    Consistent,
    Paged { limit: u64, all_pages: bool },
    Streaming,
}

/// A kind, in a namespace or in all of them.
#[derive(Clone)]
pub struct Collection {
    pub kind: String,
    /// `*` is every namespace.
    pub namespace: Term,
    pub labels: Option<Term>,
    pub fields: Option<Term>,
}

#[derive(Clone)]
pub enum Objects {
    /// Those that are in it when the step starts, in turn.
    Selected(Set),
    Named {
        kind: String,
        namespace: Term,
        /// `kind/name`
        reference: Term,
    },
}

#[derive(Clone)]
pub struct Manifest {
    /// It renders to one object.
    pub document: Bound,
    /// `None` if it cannot be rendered before the run.
    pub place: Option<ManifestPlace>,
}

#[derive(Clone, Hash)]
pub struct ManifestPlace {
    pub api_version: String,
    pub kind: String,
    /// `None` if it differs between requests.
    pub namespace: Option<String>,
}

/// Where a step with `as` counts its requests.
#[derive(Clone)]
pub struct Counted {
    pub name: String,
    /// Tells apart the rounds of each loop around the step, the outermost first.
    pub rounds: Vec<(u32, u64)>,
}

impl Load {
    /// Everything that its requests are made from, in an order that is the same in every process.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.mix.iter().flat_map(|entry| entry.call.terms())
    }

    /// Equal for two rounds that need the same rights.
    pub fn hash_rights(&self, hasher: &mut impl Hasher) {
        for entry in &self.mix {
            (entry.span.start, entry.dry_run).hash(hasher);
            match &entry.call {
                Call::List(of, listing) => (
                    &of.kind,
                    of.namespace.key,
                    matches!(listing, Listing::Streaming),
                )
                    .hash(hasher),
                Call::Watch(of, _) => (&of.kind, of.namespace.key).hash(hasher),
                Call::Create(of) | Call::Update(of) => of.place.hash(hasher),
                call => match call.objects() {
                    Some(Objects::Selected(set)) => set.selection.hash(hasher),
                    Some(Objects::Named {
                        kind, namespace, ..
                    }) => (kind, namespace.key).hash(hasher),
                    None => {}
                },
            }
        }
    }

    pub fn writes(&self) -> bool {
        self.mix.iter().any(Entry::writes)
    }
}

impl Entry {
    /// Whether it changes the objects that it names.
    pub fn writes(&self) -> bool {
        let is_write = matches!(
            self.call,
            Call::Create(_) | Call::Update(_) | Call::Patch(..) | Call::Delete(_)
        );
        is_write && !self.dry_run
    }

    pub fn creates(&self) -> bool {
        matches!(self.call, Call::Create(_)) && !self.dry_run
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.call, Call::Watch(..))
    }

    pub fn expects(&self, status: u16) -> bool {
        self.statuses.contains(&status) || self.statuses.is_empty() && (200..300).contains(&status)
    }
}

impl Call {
    /// As RBAC and the API server's audit log spell it.
    pub fn verb(&self) -> &'static str {
        match self {
            Call::List(..) => "list",
            Call::Watch(..) => "watch",
            Call::Get { .. } | Call::Logs(..) => "get",
            Call::Create(_) => "create",
            Call::Update(_) => "update",
            Call::Patch(..) => "patch",
            Call::Delete(_) => "delete",
            Call::Http(..) => "http",
        }
    }

    pub fn terms(&self) -> Vec<&Term> {
        let own = match self {
            Call::List(of, _) | Call::Watch(of, _) => {
                let selectors = of.labels.iter().chain(&of.fields);
                selectors.chain([&of.namespace]).collect()
            }
            Call::Logs(_, query) => query.iter().map(|(_, term)| term).collect(),
            Call::Create(manifest) | Call::Update(manifest) => manifest.document.terms().collect(),
            Call::Patch(_, _, body, _) => body.terms().collect(),
            Call::Http(http, address) => {
                let body = http.body.iter().flat_map(Bound::terms);
                body.chain(address).collect()
            }
            Call::Get { .. } | Call::Delete(_) => vec![],
        };
        match self.objects() {
            Some(Objects::Named {
                namespace,
                reference,
                ..
            }) => [own, vec![namespace, reference]].concat(),
            _ => own,
        }
    }

    pub fn objects(&self) -> Option<&Objects> {
        match self {
            Call::Get { of, .. } | Call::Logs(of, _) | Call::Patch(of, ..) => Some(of),
            _ => None,
        }
    }
}
