//! Which kinds the cluster serves, and the names that they go by.

use std::sync::{Arc, Mutex};

use serde_json::Value as Json;

use super::{Client, Error, Kind, client::lock};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// A kind as discovery describes it.
pub(super) struct Resource {
    pub kind: Kind,
    /// It can be listed and deleted.
    pub removable: bool,
    has_status_subresource: bool,
    singular: String,
    short_names: Vec<String>,
}

/// Every resource, in the server's order of preference.
pub(super) type Catalog = Arc<Vec<Resource>>;

/// The last catalog read.
#[derive(Default)]
pub(super) struct Discovery {
    catalog: Mutex<Catalog>,
    reading: tokio::sync::Mutex<()>,
}

impl Client {
    /// Finds a kind by any name that kubectl takes: `Pod`, `po`, `deployments.v1.apps`.
    pub async fn resolve(&self, kind: &str) -> Result<Kind, Error> {
        let typed = kind.to_lowercase();
        let (name, qualifier) = typed.split_once('.').unwrap_or((&typed, ""));
        let found = self.find(|catalog| {
            let within = || catalog.iter().filter(|r| r.is_within(qualifier));
            let by_short_name = || within().find(|r| r.short_names.iter().any(|s| s == name));
            within().find(|r| r.is_called(name)).or_else(by_short_name)
        });
        found.await?.ok_or_else(|| Error::UnknownKind {
            name: kind.to_owned(),
            suggestion: self.nearest(name).map(|near| match qualifier {
                "" => near.kind,
                _ => near.resource(),
            }),
        })
    }

    /// Finds the kind of a manifest.
    pub async fn resolve_manifest(&self, api_version: &str, kind: &str) -> Result<Kind, Error> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let fits = |k: &Kind| k.kind == kind && k.group == group && k.version == version;
        let found = self.find(|catalog| catalog.iter().find(|r| fits(&r.kind)));
        found.await?.ok_or_else(|| Error::UnknownKind {
            name: format!("{api_version} {kind}"),
            suggestion: (self.nearest(&kind.to_lowercase()))
                .map(|near| format!("{} {}", near.api_version(), near.kind)),
        })
    }

    /// Whether the kind's `status` is written apart from the rest, so that other writes ignore it.
    pub(super) async fn has_status_subresource(&self, kind: &Kind) -> Result<bool, Error> {
        // A shard is told the kind, and may not have read the catalog yet.
        self.resolve_manifest(&kind.api_version(), &kind.kind)
            .await?;
        Ok(self
            .known()
            .iter()
            .any(|r| r.kind == *kind && r.has_status_subresource))
    }

    async fn find(
        &self,
        pick: impl Fn(&[Resource]) -> Option<&Resource>,
    ) -> Result<Option<Kind>, Error> {
        let known = || pick(&self.known()).map(|resource| resource.kind.clone());
        if let Some(kind) = known() {
            return Ok(Some(kind));
        }
        // Requests that miss together share one reading.
        let _one_at_a_time = self.discovery().reading.lock().await;
        if let Some(kind) = known() {
            return Ok(Some(kind));
        }
        self.discover().await?;
        Ok(known())
    }

    /// Reads the catalog anew.
    pub(super) async fn discover(&self) -> Result<Catalog, Error> {
        let (mut resources, named) = futures::try_join!(self.groups("/api"), self.groups("/apis"))?;
        resources.extend(named);
        let catalog = Arc::new(resources);
        *lock(&self.discovery().catalog) = catalog.clone();
        Ok(catalog)
    }

    async fn groups(&self, root: &str) -> Result<Vec<Resource>, Error> {
        let reply = self.get("discover", root, AGGREGATED).await?;
        let list: Json = serde_json::from_slice(&reply).unwrap_or_default();
        if list["kind"] != "APIGroupDiscoveryList" {
            return Err(Error::BadReply {
                request: format!("discover `{root}`"),
                cause: "perfdsl needs aggregated discovery, as in Kubernetes 1.27 and later".into(),
            });
        }
        let mut resources = Vec::new();
        for group in items(&list["items"]) {
            for version in items(&group["versions"]) {
                let served = items(&version["resources"]);
                resources.extend(served.filter_map(|entry| Resource::read(group, version, entry)));
            }
        }
        Ok(resources)
    }

    fn known(&self) -> Catalog {
        lock(&self.discovery().catalog).clone()
    }

    fn nearest(&self, name: &str) -> Option<Kind> {
        let distance = |r: &Resource| {
            let to = |known: &str| strsim::damerau_levenshtein(name, known);
            to(&r.singular).min(to(&r.kind.plural))
        };
        let catalog = self.known();
        let nearest = catalog.iter().min_by_key(|r| distance(r))?;
        (distance(nearest) <= (name.len() / 3).clamp(1, 3)).then(|| nearest.kind.clone())
    }
}

impl Resource {
    fn read(group: &Json, version: &Json, entry: &Json) -> Option<Self> {
        let text = |value: &Json| value.as_str().filter(|t| !t.is_empty()).map(str::to_owned);
        let kind = Kind {
            group: text(&group["metadata"]["name"]).unwrap_or_default(),
            version: text(&version["version"])?,
            kind: text(&entry["responseKind"]["kind"])?,
            plural: text(&entry["resource"])?,
            namespaced: entry["scope"] == "Namespaced",
        };
        let allows = |verb: &str| items(&entry["verbs"]).any(|allowed| allowed == verb);
        Some(Self {
            removable: allows("list") && allows("delete"),
            has_status_subresource: items(&entry["subresources"])
                .any(|sub| sub["subresource"] == "status"),
            singular: text(&entry["singularResource"]).unwrap_or_else(|| kind.kind.to_lowercase()),
            short_names: items(&entry["shortNames"]).filter_map(text).collect(),
            kind,
        })
    }

    fn is_called(&self, name: &str) -> bool {
        self.kind.plural == name
            || self.singular == name
            || self.kind.kind.eq_ignore_ascii_case(name)
    }

    /// `qualifier` is empty, `GROUP` or `VERSION.GROUP`, and the group's end may be left off.
    fn is_within(&self, qualifier: &str) -> bool {
        let Kind { group, version, .. } = &self.kind;
        let is_group = |typed: &str| {
            let rest = group.strip_prefix(typed);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let (first, rest) = qualifier.split_once('.').unwrap_or((qualifier, ""));
        qualifier.is_empty() || is_group(qualifier) || (first == version && is_group(rest))
    }
}

/// The elements of an array; none if it is absent.
pub fn items(array: &Json) -> std::slice::Iter<'_, Json> {
    array.as_array().map_or(&[][..], Vec::as_slice).iter()
}
