//! What a watch selects.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use super::Field;
use super::selector::{field_terms, label_terms};
use crate::cluster::{Kind, Ownership};

/// A selection of objects, and what to keep of each.
#[derive(Clone)]
pub struct Query {
    pub kind: Kind,
    /// `None` for all namespaces, or for a cluster-scoped kind.
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// A field selector.
    pub selector_fields: Option<String>,
    /// Shows only the run's own objects.
    pub owned: Option<Ownership>,
    pub fields: Vec<Field>,
}

impl Query {
    /// Every object of a kind in a namespace, or in all of them.
    pub fn all(kind: Kind, namespace: Option<&str>) -> Query {
        Query {
            namespace: namespace.filter(|_| kind.namespaced).map(str::to_owned),
            kind,
            name: None,
            labels: None,
            selector_fields: None,
            owned: None,
            fields: Vec::new(),
        }
    }

    pub fn named(kind: Kind, namespace: Option<&str>, name: &str) -> Query {
        Query {
            name: Some(name.to_owned()),
            ..Query::all(kind, namespace)
        }
    }

    /// Whether it selects this kind, in any version.
    pub fn is_of(&self, kind: &Kind) -> bool {
        self.kind.plural == kind.plural && self.kind.group == kind.group
    }

    /// Whether it selects every object of its kind in that namespace, or with `None` anywhere.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        let filters = [&self.name, &self.labels, &self.selector_fields];
        filters.iter().all(|filter| filter.is_none())
            && self.owned.is_none()
            && self.scope().is_none_or(|scope| Some(scope) == namespace)
    }

    /// Whether the server would select this object. Ownership is not considered.
    pub fn matches(&self, kind: &Kind, object: &Json) -> bool {
        let metadata = &object["metadata"];
        let labels = label_terms(self.labels.as_deref().unwrap_or_default());
        let fields = field_terms(self.selector_fields.as_deref().unwrap_or_default());
        (&kind.group, &kind.kind) == (&self.kind.group, &self.kind.kind)
            && self
                .scope()
                .is_none_or(|namespace| metadata["namespace"] == namespace)
            && self
                .name
                .as_deref()
                .is_none_or(|name| metadata["name"] == name)
            && labels.is_ok_and(|terms| terms.iter().all(|term| term.matches(&metadata["labels"])))
            && fields.is_ok_and(|terms| terms.iter().all(|term| term.matches(object)))
    }

    /// The one namespace that it is confined to.
    pub(super) fn scope(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| self.kind.namespaced)
    }

    /// The collection's path with the selectors and `parameters`. Empty values are left out.
    pub(super) fn url(&self, parameters: &[(&str, &str)]) -> String {
        let name = self.name.iter().map(|name| {
            let escaped = name
                .replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=");
            format!("metadata.name={escaped}")
        });
        let fields = name
            .chain(self.selector_fields.clone())
            .collect::<Vec<_>>()
            .join(",");
        let selectors = [
            ("labelSelector", self.labels.as_deref().unwrap_or_default()),
            ("fieldSelector", &fields),
        ];
        let pairs: Vec<_> = (parameters.iter().chain(&selectors))
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)))
            .collect();
        format!("{}?{}", self.kind.path(self.scope(), None), pairs.join("&"))
    }
}
