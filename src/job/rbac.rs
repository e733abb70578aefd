//! From single rights to the fewest rules, roles and bindings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::Names;
use super::kinds::built_in;
use super::names::stub;
use crate::cluster::{Kind, Ref};
use crate::rights::{PathRights, path_rules, scraper_manifests};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    /// `None` holds throughout the cluster.
    namespace: Option<String>,
    group: String,
    resource: String,
    /// `None` holds for every object.
    name: Option<String>,
    verb: String,
}

#[derive(Default)]
pub struct Rights {
    on_objects: BTreeSet<Right>,
    on_paths: PathRights,
    /// Those of a second account, whose tokens `auth: true` hands to pods.
    pub of_scraper: PathRights,
}

impl Rights {
    pub fn grant(&mut self, verbs: &[&str], kind: &Kind, place: Option<&str>, name: Option<&str>) {
        self.on_objects.extend(verbs.iter().map(|verb| Right {
            namespace: place.map(str::to_owned),
            group: kind.group.clone(),
            resource: kind.plural.clone(),
            name: name.map(str::to_owned),
            verb: (*verb).to_owned(),
        }));
    }

    pub fn grant_on(&mut self, verbs: &[&str], object: &Ref) {
        let place = object.namespace.as_deref();
        self.grant(verbs, &object.kind, place, Some(&object.name));
    }

    pub fn grant_path(&mut self, verb: &str, path: &str) {
        let verbs = self.on_paths.entry(path.to_owned()).or_default();
        verbs.insert(verb.to_owned());
    }

    /// A role and its binding for each place, and the scraper's account if it needs one.
    pub fn manifests(mut self, names: &Names) -> Vec<Json> {
        // Jobs of one name in two namespaces must not share a role.
        let role_name = format!("perfdsl:{}:{}", names.namespace, names.job);
        let mut manifests = Vec::new();
        if !self.of_scraper.is_empty() {
            let (mut account, role) = (names.scraper(), format!("{role_name}:scraper"));
            manifests.extend(scraper_manifests(
                &names.namespace,
                &account.name,
                &role,
                &self.of_scraper,
            ));
            account.kind.plural += "/token";
            self.grant_on(&["create"], &account);
        }
        let mut rules = self.rules();
        for rule in path_rules(&self.on_paths) {
            rules.entry(None).or_default().push(rule);
        }
        for (namespace, rules) in rules {
            let scope = if namespace.is_some() { "" } else { "cluster" };
            let [mut role, mut binding] = ["roles", "rolebindings"].map(|kind| {
                stub(&Ref {
                    kind: built_in(&format!("{scope}{kind}")),
                    namespace: namespace.map(str::to_owned),
                    name: role_name.clone(),
                    uid: None,
                })
            });
            role["rules"] = rules.into();
            binding["roleRef"] = json!({
                "apiGroup": "rbac.authorization.k8s.io",
                "kind": role["kind"],
                "name": role["metadata"]["name"],
            });
            binding["subjects"] = json!([{"kind": "ServiceAccount", "name": names.job, "namespace": names.namespace}]);
            manifests.extend([role, binding]);
        }
        manifests
    }

    fn is_implied(&self, right: &Right) -> bool {
        let wider = |namespace: &Option<String>, name: &Option<String>| Right {
            namespace: namespace.clone(),
            name: name.clone(),
            ..right.clone()
        };
        [
            (&None, &None),
            (&None, &right.name),
            (&right.namespace, &None),
        ]
        .map(|(namespace, name)| wider(namespace, name))
        .iter()
        .any(|wider| wider != right && self.on_objects.contains(wider))
    }

    fn rules(&self) -> BTreeMap<Option<&str>, Vec<Json>> {
        let needed = self.on_objects.iter().filter(|r| !self.is_implied(r));
        let verbs = gather(needed.map(|r| {
            let whom = (r.namespace.as_deref(), &r.group, &r.resource);
            ((whom, r.name.as_deref()), &r.verb)
        }));
        let names = gather(
            (verbs.into_iter()).map(|((whom, name), verbs)| ((whom, name.is_some(), verbs), name)),
        );
        let resources = gather(names.into_iter().map(|((whom, _, verbs), names)| {
            let (namespace, group, resource) = whom;
            let mut names: Vec<_> = names.into_iter().flatten().collect();
            names.sort_by_key(|name| name.len());
            ((namespace, group, names, verbs), resource)
        }));
        gather(resources.into_iter().map(|(key, resources)| {
            let (namespace, group, names, verbs) = key;
            let mut rule = json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
            if !names.is_empty() {
                rule["resourceNames"] = json!(names);
            }
            (namespace, rule)
        }))
    }
}

fn gather<K: Ord, V>(pairs: impl Iterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}
