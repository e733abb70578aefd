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
