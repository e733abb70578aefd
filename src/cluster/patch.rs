//! A patch, and the request that carries it.

use serde_json::{Value as Json, json};

use super::{
    Ref,
    apply::APPLY_PATCH,
    discovery::items,
    kind::encode,
    other_runs::MANAGER_PREFIX,
    retry::{Call, JSON_PATCH, MERGE_PATCH},
};

const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

/// A patch in one of the formats that the API server takes.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Patch {
    Merge(Json),
    Strategic(Json),
    Json(Json),
    /// The fields of a forced server-side apply.
    ServerSide(Json),
}

impl Patch {
    /// The version that the object must have for the server to accept it.
    pub fn resource_version(&self) -> Option<&Json> {
        const PLACE: &str = "/metadata/resourceVersion";
        match self {
            Patch::Merge(body) | Patch::Strategic(body) | Patch::ServerSide(body) => {
                body.pointer(PLACE)
            }
            Patch::Json(body) => items(body)
                .find(|operation| operation["path"] == PLACE)?
                .get("value"),
        }
    }
}

#[derive(Clone, Default)]
pub struct PatchOptions {
    pub subresource: Option<String>,
    /// `None` is the run's own, or one run's apply would remove the fields of another's.
    pub manager: Option<String>,
}

/// A patch as it is sent.
#[derive(Clone)]
pub(super) struct Edit {
    media: &'static str,
    body: Json,
    pub options: PatchOptions,
}

impl Edit {
    pub fn new(media: &'static str, body: Json) -> Self {
        let options = PatchOptions::default();
        Self {
            media,
            body,
            options,
        }
    }

    pub fn of(patch: &Patch, options: &PatchOptions, target: &Ref) -> Self {
        let edit = match patch {
            Patch::Merge(body) => Edit::new(MERGE_PATCH, body.clone()),
            Patch::Strategic(body) => Edit::new(STRATEGIC_PATCH, body.clone()),
            Patch::Json(body) => Edit::new(JSON_PATCH, body.clone()),
            Patch::ServerSide(body) => {
                let mut body = body.clone();
                if let Json::Object(fields) = &mut body {
                    let version = || target.kind.api_version().into();
                    fields.entry("apiVersion").or_insert_with(version);
                    fields
                        .entry("kind")
                        .or_insert(target.kind.kind.clone().into());
                }
                Edit::new(APPLY_PATCH, body).only_if("name", &json!(target.name))
            }
        };
        let options = options.clone();
        Self { options, ..edit }
    }

    pub fn of_scale(mut self) -> Self {
        self.options.subresource = Some("scale".into());
        self
    }

    /// `run` is the run's id, and `more` is further query parameters.
    pub fn call(&self, target: &Ref, run: &str, more: &str) -> Call<'static> {
        let path = subresource_path(target, self.options.subresource.as_deref());
        let own = || format!("{MANAGER_PREFIX}{run}");
        let manager = self.options.manager.clone().unwrap_or_else(own);
        let force = if self.media == APPLY_PATCH {
            "&force=true"
        } else {
            ""
        };
        let query = format!("fieldManager={}&fieldValidation=Strict", encode(&manager));
        Call::patch(
            format!("{path}?{query}{force}{more}"),
            self.media,
            &self.body,
        )
    }

    /// Whether sending it twice does what sending it once does.
    pub fn is_repeatable(&self) -> bool {
        items(&self.body).all(|operation| {
            let last = operation["path"]
                .as_str()
                .and_then(|path| path.rsplit('/').next());
            let into_list = last.is_some_and(|last| last == "-" || last.parse::<u64>().is_ok());
            operation["op"] == "replace" || (operation["op"] == "add" && !into_list)
        })
    }

    /// The same patch, refused unless a field of the object's metadata has this value.
    pub fn only_if(&self, field: &str, value: &Json) -> Self {
        let mut edit = self.clone();
        match &mut edit.body {
            _ if value.is_null() => {}
            Json::Array(operations) => operations.push(
                json!({"op": "replace", "path": format!("/metadata/{field}"), "value": value}),
            ),
            Json::Object(fields) => {
                if let Json::Object(metadata) =
                    fields.entry("metadata").or_insert_with(|| json!({}))
                {
                    metadata.insert(field.into(), value.clone());
                }
            }
            _ => {}
        }
        edit
    }
}

pub(super) fn subresource_path(target: &Ref, subresource: Option<&str>) -> String {
    match subresource {
        Some(name) => format!("{}/{name}", target.path()),
        None => target.path(),
    }
}
