//! From an operator's install to a local process that stands in for its pod.
//!
//! [`analyse`] is a pure function of the rendered documents. It picks the controller
//! ([`workload`]), resolves what its container is given ([`pod`], [`volumes`]), adapts that to a
//! plain process ([`settings`], [`paths`], [`listeners`]) and sorts the other objects
//! ([`objects`], [`webhooks`]). [`start`] then sets the result up in a running sandbox.

mod listeners;
mod objects;
mod paths;
mod pod;
mod settings;
pub mod start;
mod volumes;
mod warnings;
mod webhooks;
mod workload;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value as Json;

pub use objects::Objects;
pub use settings::Settings;
pub use volumes::TLS_FOLDER;
pub use warnings::{Warnings, warn};
pub use webhooks::{Webhook, service_hosts};

use listeners::Listeners;
use paths::PathMap;
use volumes::Volumes;
use workload::Workload;

/// What the add-on and the sandbox add to the manifests. The default adds nothing.
#[derive(Default)]
pub struct Choices {
    /// The add-on's name. Of several Deployments, one of that name is the controller.
    pub name: String,
    pub deployment: Option<String>,
    pub container: Option<String>,
    /// The namespace of the objects that name none.
    pub namespace: Option<String>,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    /// Changes to mounted files, in order, each with the file's name or its path in the container.
    pub config: Vec<(String, Json)>,
    /// Each is `Kind`, `Kind/name` or `--flag`.
    pub leave_out: Vec<String>,
    /// The add-on's own objects, whose ConfigMaps and Secrets replace those of the manifests.
    pub before: Vec<Json>,
    /// The add-on's own `ports`, which are free already.
    pub ports: BTreeMap<String, u16>,
    /// The data of a Secret that holds the sandbox's certificate.
    pub certificate: serde_json::Map<String, Json>,
    /// The folder that stands for the container's `/`.
    pub root: String,
    /// Folders of this machine. A path under one of them is not a path in the container.
    pub local_folders: Vec<String>,
}

/// What an install says about its controller.
pub struct Operator {
    /// The name of its Deployment or StatefulSet.
    pub workload: String,
    pub namespace: String,
    pub container: String,
    pub service_account: String,
    pub settings: Settings,
    pub volumes: Volumes,
    pub objects: Objects,
    /// The admission webhooks, conversion webhooks and APIServices that the process serves.
    pub webhooks: Vec<Webhook>,
    pub listeners: Listeners,
    /// What could not be worked out or carried over, as sentences for the user.
    pub notes: Vec<String>,
    /// The notes and whatever the start adds to them, once the user has been told.
    pub warnings: Warnings,
}

/// Why the manifests give no process to run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its `manifests` hold no Deployment; for CRDs alone, use `crds`")]
    NoWorkload,
    #[error("its `manifests` hold several Deployments; set `manifests.deployment` to one of {}", listed(.0))]
    WhichWorkload(Vec<String>),
    #[error("its Deployment has several containers; set `manifests.container` to one of {}", listed(.0))]
    WhichContainer(Vec<String>),
    #[error("{}", unknown(what, name, known))]
    Unknown {
        what: &'static str,
        name: String,
        known: Vec<String>,
    },
    #[error("{user} needs {needed}, which its `manifests` lack; add it with `before`")]
    Missing { user: String, needed: String },
    #[error("the data of `{0}` is not base64")]
    NotBase64(String),
    #[error("the mounted path `{0}` must not contain `..`")]
    Escapes(String),
    #[error(
        "`config` cannot merge into `{0}`, which is not a YAML or JSON map; give its whole text"
    )]
    NotAMap(String),
}

/// Works out how to run the controller of an install as a local process.
pub fn analyse(documents: &[Json], choices: &Choices) -> Result<Operator, Error> {
    let (flags, kinds): (Vec<_>, Vec<_>) =
        (choices.leave_out.iter()).partition(|entry| entry.starts_with('-'));
    let documents = objects::prepare(documents, &kinds, choices)?;
    let workload = Workload::choose(&documents, choices)?;
    let mut notes = Vec::new();

    let sources = pod::Sources::new(&workload, &documents, choices);
    let env = sources.environment(&mut notes)?;
    let args = pod::arguments(&workload, &env, &mut notes);
    let (volumes, files) = volumes::mount(&sources, &mut notes)?;
    let mut settings = Settings { args, env, files };

    let paths = PathMap::new(&volumes, choices);
    settings.edit_texts(|text| paths.map_shipped(text));
    settings.turn_off_leader_election();
    settings.remove_flags(&flags)?;
    settings.overlay(choices, |text| paths.map_own(text))?;
    notes.extend(paths.unnamed_mounts(&settings));

    let mut listeners = Listeners::find(&mut settings, &workload, &documents, choices);
    let (objects, webhooks) = objects::sort(&documents, &workload, &listeners, &mut notes);
    listeners.expect(webhooks.iter().map(|webhook| webhook.port));
    Ok(Operator {
        workload: name(workload.object).to_owned(),
        namespace: workload.namespace().to_owned(),
        container: text(&workload.container["name"]).to_owned(),
        service_account: workload.service_account().to_owned(),
        settings,
        volumes,
        objects,
        webhooks,
        listeners,
        notes,
        warnings: Warnings::default(),
    })
}

fn listed(names: &[String]) -> String {
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    crate::syntax::quoted_list(&names)
}

fn unknown(what: &str, name: &str, known: &[String]) -> String {
    let known: Vec<&str> = known.iter().map(String::as_str).collect();
    match known.is_empty() {
        true => format!("unknown {what} `{name}`; there is none"),
        false => super::definition::unknown(what, name, &known),
    }
}

/// A string's text, which is empty if the field is absent.
fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items, of which there are none if the field is absent.
fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name(object: &Json) -> &str {
    text(&object["metadata"]["name"])
}

fn namespace(object: &Json) -> &str {
    text(&object["metadata"]["namespace"])
}

/// A string, number or boolean as it would stand on a command line.
fn scalar(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
