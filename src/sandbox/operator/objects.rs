//! Which of an install's objects the sandbox applies, and when.

use indexmap::IndexSet;
use serde_json::{Value as Json, json};

use super::listeners::Listeners;
use super::webhooks::{self, Webhook};
use super::workload::Workload;
use super::{Choices, Error, items, name, namespace, text};

/// The objects to apply, in the order of the fields.
#[derive(Default)]
pub struct Objects {
    pub crds: Vec<Json>,
    /// Namespaces, RBAC, configuration and whatever else needs no running controller.
    pub plain: Vec<Json>,
    /// Webhook configurations and APIServices. From then on, some requests need the process.
    pub hooks: Vec<Json>,
    /// Objects of the install's own kinds, which may have to pass its webhooks.
    pub custom: Vec<Json>,
}

/// Takes out what the add-on leaves out, gives each object a namespace, and stands in for
/// cert-manager: its kinds go, and each Certificate's Secret holds the sandbox's certificate.
pub fn prepare(
    documents: &[Json],
    leave_out: &[&String],
    choices: &Choices,
) -> Result<Vec<Json>, Error> {
    let labels = |object: &Json| {
        let kind = text(&object["kind"]);
        [kind.to_owned(), format!("{kind}/{}", name(object))]
    };
    let known: IndexSet<String> = documents.iter().flat_map(labels).collect();
    if let Some(entry) = leave_out.iter().find(|entry| !known.contains(**entry)) {
        let like_it = |label: &String| label.contains('/') == entry.contains('/');
        return Err(Error::Unknown {
            what: "object to leave out",
            name: entry.to_string(),
            known: known.into_iter().filter(like_it).collect(),
        });
    }
    let mut kept = Vec::new();
    for document in documents {
        if labels(document).iter().any(|l| leave_out.contains(&l)) {
            continue;
        }
        let mut object = document.clone();
        // The API server drops the namespace of an object whose kind has none.
        if namespace(&object).is_empty() && object["metadata"].is_object() {
            let default = choices.namespace.as_deref().unwrap_or("default");
            object["metadata"]["namespace"] = default.into();
        }
        if !group(&object).ends_with("cert-manager.io") {
            kept.push(object);
        } else if object["kind"] == "Certificate" {
            let name = &object["spec"]["secretName"];
            let mut secret = core_object("Secret", text(name), namespace(&object));
            secret["data"] = choices.certificate.clone().into();
            kept.insert(0, secret);
        }
    }
    Ok(kept)
}

/// Sorts the objects by when they are applied, and finds the webhooks that the process serves.
pub fn sort(
    documents: &[Json],
    workload: &Workload,
    listeners: &Listeners,
    notes: &mut Vec<String>,
) -> (Objects, Vec<Webhook>) {
    let crds = documents.iter();
    let crds = crds.filter(|object| object["kind"] == "CustomResourceDefinition");
    let own_groups: Vec<&str> = crds.map(|crd| text(&crd["spec"]["group"])).collect();
    let (mut objects, mut served) = (Objects::default(), Vec::new());
    let mut namespaces = Vec::new();
    for document in documents {
        let mut object = document.clone();
        let kind = text(&document["kind"]);
        let found = webhooks::claim(&mut object, documents, workload, listeners, notes);
        let serves_any = !found.is_empty();
        served.extend(found);
        match kind {
            _ if own_groups.contains(&group(document)) => objects.custom.push(object),
            "CustomResourceDefinition" => objects.crds.push(object),
            "Namespace" => namespaces.push(object),
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" => {
                objects.hooks.extend(serves_any.then_some(object));
            }
            _ if std::ptr::eq(document, workload.object) => {}
            // Their pods would only be simulated, and look as if they worked.
            "Deployment" | "StatefulSet" | "DaemonSet" | "Job" | "CronJob" | "Pod" => {
                notes.push(format!("it does not run the {kind} `{}`", name(document)));
            }
            "Service" if !workload.is_behind(document) => {}
            _ => objects.plain.push(object),
        }
    }
    for container in items(&workload.pod_spec()["initContainers"]) {
        let name = text(&container["name"]);
        notes.push(format!("it does not run the init container `{name}`"));
    }

    for webhook in &served {
        let mut service = core_object("Service", &webhook.service, &webhook.namespace);
        // The API server then connects to this address, and still expects the Service's name in
        // the certificate. So an operator that issues its own certificate works too.
        service["spec"] = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
        objects.plain.retain(|object| !is_same(object, &service));
        objects.plain.push(service);
    }
    let account = core_object(
        "ServiceAccount",
        workload.service_account(),
        workload.namespace(),
    );
    if !objects.plain.iter().any(|object| is_same(object, &account)) {
        objects.plain.push(account);
    }
    for needed in objects.plain.iter().chain(&objects.custom).map(namespace) {
        if !namespaces.iter().any(|object| name(object) == needed) {
            namespaces.push(core_object("Namespace", needed, ""));
        }
    }
    objects.plain.splice(..0, namespaces);
    (objects, served)
}

fn group(object: &Json) -> &str {
    let version = text(&object["apiVersion"]);
    version.split_once('/').map_or("", |(group, _)| group)
}

fn is_same(one: &Json, other: &Json) -> bool {
    one["kind"] == other["kind"] && name(one) == name(other) && namespace(one) == namespace(other)
}

fn core_object(kind: &str, name: &str, namespace: &str) -> Json {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}
