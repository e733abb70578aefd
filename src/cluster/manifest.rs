//! From a manifest as people write or export it to one that can be sent.

use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering},
};

use serde_json::Value as Json;
use tokio::time::{Instant, sleep};

use super::{
    Client, Error, Ref, is_built_in,
    retry::{Call, LAG},
};

const SERVER_FIELDS: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "managedFields",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// A manifest whose kind, namespace and name are settled.
pub struct Prepared {
    pub target: Ref,
    /// Without nulls, which the server would turn into `""` or `0` in a map such as `limits`.
    pub(super) body: Json,
    /// The body as written, if it has nulls. On another's object they ask for a field's removal.
    pub(super) with_nulls: Option<Json>,
    /// Of the created object, the caller reads only the name, namespace, UID, version and labels.
    pub identity_suffices: bool,
}

impl Prepared {
    pub(super) async fn new(
        client: &Client,
        mut body: Json,
        namespace: &str,
    ) -> Result<Self, Error> {
        let text = |key: &str| {
            let lacking = || Error::Manifest(format!("the manifest has no `{key}`"));
            body[key].as_str().ok_or_else(lacking)
        };
        let kind = client
            .resolve_manifest(text("apiVersion")?, text("kind")?)
            .await?;
        let invalid =
            |problem: &str| Error::Manifest(format!("a `{}` manifest {problem}", kind.kind));
        let Json::Object(metadata) = &mut body["metadata"] else {
            return Err(invalid("needs `metadata` with a `name`"));
        };
        let exported = metadata.contains_key("uid") || metadata.contains_key("resourceVersion");
        metadata.retain(|key, value| {
            !SERVER_FIELDS.contains(&key.as_str()) && !value.is_null() && value != ""
        });
        for key in ["name", "generateName", "namespace"] {
            if metadata.get(key).is_some_and(|value| !value.is_string()) {
                return Err(invalid(&format!(
                    "needs text in `metadata.{key}`; put it in quotes"
                )));
            }
        }
        for key in ["labels", "annotations"] {
            if metadata.get(key).is_some_and(|value| !value.is_object()) {
                return Err(invalid(&format!("needs a map in `metadata.{key}`")));
            }
        }
        if !metadata.contains_key("name") {
            let prefix = metadata.get("generateName").and_then(Json::as_str);
            let prefix = prefix
                .ok_or_else(|| invalid("needs `metadata.name` or `metadata.generateName`"))?;
            metadata.insert("name".into(), generate_name(prefix).into());
        }
        if kind.namespaced {
            metadata
                .entry("namespace")
                .or_insert_with(|| namespace.into());
        } else {
            metadata.shift_remove("namespace");
        }
        // A Node is created with its status, which holds its capacity.
        if let Some(fields) = body
            .as_object_mut()
            .filter(|_| exported && kind.kind != "Node")
        {
            fields.shift_remove("status");
        }
        let target = Ref::of(&kind, &body["metadata"]);
        let with_nulls = has_null(&body).then(|| body.clone());
        if with_nulls.is_some() {
            // As with kubectl, an annotation without a value is kept.
            let annotations = body["metadata"]
                .get_mut("annotations")
                .and_then(Json::as_object_mut);
            let values = annotations.into_iter().flat_map(|map| map.values_mut());
            values
                .filter(|value| value.is_null())
                .for_each(|value| *value = "".into());
            drop_nulls(&mut body);
        }
        Ok(Self {
            target,
            body,
            with_nulls,
            identity_suffices: false,
        })
    }

    /// The path to POST it to.
    pub(super) fn collection(&self) -> String {
        self.target
            .kind
            .path(self.target.namespace.as_deref(), None)
    }
}

fn has_null(value: &Json) -> bool {
    match value {
        Json::Object(fields) => fields.values().any(has_null),
        Json::Array(elements) => elements.iter().any(has_null),
        other => other.is_null(),
    }
}

/// What `kubectl apply` does before it creates an object.
fn drop_nulls(value: &mut Json) {
    match value {
        Json::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Json::Array(elements) => elements.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

const STRIDE: u64 = 8_868_113;
static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| u64::from(fastrand::u32(..)).into());

/// Gives each of the processes that agree on `seed` its own stretch of the generated names.
pub fn share_names(seed: &str, index: usize, processes: usize) {
    let start = (seed.bytes()).fold(0u32, |sum, byte| sum.wrapping_mul(31) ^ u32::from(byte));
    let ahead = 27_u64.pow(5) / processes as u64 * index as u64;
    NEXT.store(u64::from(start) + ahead * STRIDE, Ordering::Relaxed);
}

/// A name like the server's own. It is made here so that a create can be repeated safely, and
/// walks through all suffixes, since random ones would collide within a few thousand objects.
fn generate_name(prefix: &str) -> String {
    const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    let number = NEXT.fetch_add(STRIDE, Ordering::Relaxed);
    let suffix =
        (0..5).map(|place| char::from(ALPHABET[(number / 27_u64.pow(place) % 27) as usize]));
    prefix.chars().take(58).chain(suffix).collect()
}

impl Client {
    /// Gives a definition that a program or another shard has just made time to reach discovery.
    pub(super) async fn await_custom_kind(&self, manifest: &Json) {
        let text = |key: &str| manifest[key].as_str().unwrap_or_default();
        let (api_version, start) = (text("apiVersion"), Instant::now());
        if api_version
            .split_once('/')
            .is_none_or(|(group, _)| is_built_in(group))
        {
            return;
        }
        while let Err(error) = self.resolve_manifest(api_version, text("kind")).await
            && error.is_unknown_kind()
            && start.elapsed() < LAG
        {
            sleep(LAG / 20).await;
        }
    }

    /// Asks the server whether it would create the manifest, and creates nothing.
    pub async fn dry_run(&self, manifest: &Json, namespace: &str) -> Result<(), Error> {
        let mut prepared = Prepared::new(self, manifest.clone(), namespace).await?;
        let mut outcome = self.try_create(&prepared).await;
        // The run, or one of its steps, would have made the namespace by then.
        if prepared.target.kind.namespaced
            && outcome.as_ref().is_err_and(|e| e.status() == Some(404))
        {
            prepared.target.namespace = Some(self.default_namespace().into());
            prepared.body["metadata"]["namespace"] = self.default_namespace().into();
            outcome = self.try_create(&prepared).await;
        }
        outcome
    }

    async fn try_create(&self, prepared: &Prepared) -> Result<(), Error> {
        let path = prepared.collection() + "?dryRun=All&fieldValidation=Strict";
        let call = Call::create(path, &prepared.body).counted_as("dry-run");
        match self.fetch(&call, &()).await {
            Err(error) if !error.has_reason("AlreadyExists") => Err(error),
            _ => Ok(()),
        }
    }
}
