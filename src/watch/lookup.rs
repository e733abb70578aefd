//! Reading a few objects once, where no watch has them.

use std::time::Duration;

use serde_json::Value as Json;

use super::json::Document;
use super::projection::Projector;
use super::transport::WHOLE_OBJECTS;
use super::{Object, Query};
use crate::cluster::{Client, Kind, METADATA_LIST};

const PATIENCE: Duration = Duration::from_secs(5);

impl Query {
    /// The first objects that it selects. `None` if the server refuses, or is slow.
    pub async fn objects(&self, client: &Client, limit: usize) -> Option<Vec<Json>> {
        self.items(client, WHOLE_OBJECTS, limit).await
    }

    /// The `metadata` of the first objects that it selects. A `limit` of 0 gives all of them.
    pub async fn metadata(&self, client: &Client, limit: usize) -> Option<Vec<Json>> {
        let items = self.items(client, METADATA_LIST, limit).await?;
        let metadata = |mut item: Json| Some(item.get_mut("metadata")?.take());
        Some(items.into_iter().filter_map(metadata).collect())
    }

    async fn items(
        &self,
        client: &Client,
        accept: &'static str,
        limit: usize,
    ) -> Option<Vec<Json>> {
        let url = self.url(&[("limit", &limit.to_string())]);
        let reply = tokio::time::timeout(PATIENCE, client.get("list", &url, accept)).await;
        let mut list: Json = serde_json::from_slice(&reply.ok()?.ok()?).ok()?;
        Some(match list.get_mut("items")?.take() {
            Json::Array(items) => items,
            _ => Vec::new(),
        })
    }
}

/// What a watch would know of this object.
pub fn project(kind: &Kind, object: &Json) -> Object {
    let text = object.to_string();
    let mut projector = Projector::new(&kind.group, &kind.version, &kind.kind, Vec::new());
    projector.project(&Document::parse(text.as_bytes()).unwrap_or_default())
}

/// The labels that a workload's `spec.selector`, or a Service's, asks for.
pub fn selector_of(object: &Json) -> Option<String> {
    let selector = &object["spec"]["selector"];
    let labels = selector
        .get("matchLabels")
        .unwrap_or(selector)
        .as_object()?;
    let terms = labels
        .iter()
        .map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    let terms: Vec<_> = terms.collect::<Option<_>>()?;
    (!terms.is_empty()).then(|| terms.join(","))
}
