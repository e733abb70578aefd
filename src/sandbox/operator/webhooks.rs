//! The places where an install tells the API server to call it: admission webhooks, conversion
//! webhooks and APIServices.

use std::sync::atomic::AtomicBool;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use serde_json::Value as Json;

use super::listeners::Listeners;
use super::workload::Workload;
use super::{items, name, namespace, text};

/// controller-runtime's port for webhooks, unless it is told otherwise.
const DEFAULT_PORT: u16 = 9443;

/// One such place, which the local process serves.
pub struct Webhook {
    /// The kind and name of the object that holds it.
    pub kind: String,
    pub object: String,
    /// A JSON pointer to the map in that object that has its `service` and `caBundle`.
    pub pointer: String,
    pub service: String,
    pub namespace: String,
    pub path: String,
    /// The container's port.
    pub port: u16,
    /// The process has been found not to serve its path, so a restart does not wait for it.
    pub is_absent: AtomicBool,
}

impl Webhook {
    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.service, self.namespace)
    }

    pub fn is_in(&self, object: &Json) -> bool {
        object["kind"] == *self.kind && name(object) == self.object
    }

    /// Makes its object call a local port, and trust the sandbox's authority.
    pub fn point_at(&self, object: &mut Json, port: u16, ca_pem: &str) {
        let Some(client) = object.pointer_mut(&self.pointer) else {
            return;
        };
        client["service"]["port"] = port.into();
        if client["insecureSkipTLSVerify"] != true {
            // A chart may ship a certificate of its own, and the authority that goes with it.
            let bundle = format!("{ca_pem}{}", authorities(client));
            client["caBundle"] = BASE64_STANDARD.encode(bundle).into();
        }
    }
}

/// The PEM text of a `caBundle`, which is empty if that is only a placeholder.
pub fn authorities(client: &Json) -> String {
    let bytes = BASE64_STANDARD.decode(text(&client["caBundle"]));
    let pem = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
    Some(pem)
        .filter(|pem| pem.contains("BEGIN CERTIFICATE"))
        .unwrap_or_default()
}

/// The names under which the API server would call any Service of the install.
pub fn service_hosts(documents: &[Json]) -> Vec<String> {
    let clients = documents.iter().flat_map(|object| {
        let pointers = pointers(object).into_iter();
        pointers.filter_map(|pointer| object.pointer(&pointer)?.get("service"))
    });
    let host = |s: &Json| format!("{}.{}.svc", text(&s["name"]), text(&s["namespace"]));
    let hosts: IndexSet<String> = clients.map(host).collect();
    hosts.into_iter().collect()
}

/// The webhooks of an object that the process serves. Its other admission webhooks are removed,
/// since nothing would answer them.
pub fn claim(
    object: &mut Json,
    documents: &[Json],
    workload: &Workload,
    listeners: &Listeners,
    notes: &mut Vec<String>,
) -> Vec<Webhook> {
    let port_of = |client: &Json| {
        let declared = container_port(client.get("service")?, documents, workload)?;
        listeners.serving(&["webhook", "secure-port"], Some(declared))
    };
    let (kind, object_name) = (text(&object["kind"]).to_owned(), name(object).to_owned());
    if let Some(webhooks) = object.get_mut("webhooks").and_then(Json::as_array_mut) {
        webhooks.retain(|webhook| {
            let is_served = port_of(&webhook["clientConfig"]).is_some();
            if !is_served {
                let name = text(&webhook["name"]);
                notes.push(format!(
                    "it leaves out the webhook `{name}`, unless another add-on serves it"
                ));
            }
            is_served
        });
    }
    let mut served = Vec::new();
    for pointer in pointers(object) {
        let Some(client) = object.pointer(&pointer) else {
            continue;
        };
        let service = &client["service"];
        match port_of(client) {
            Some(port) => served.push(Webhook {
                kind: kind.clone(),
                object: object_name.clone(),
                service: text(&service["name"]).into(),
                namespace: text(&service["namespace"]).into(),
                path: text(&service["path"]).into(),
                pointer,
                port,
                is_absent: AtomicBool::new(false),
            }),
            None if kind == "APIService" => notes.push(format!(
                "it leaves out the APIService `{object_name}`, unless another add-on serves it"
            )),
            None => notes.push(format!(
                "it does not serve the conversion webhook of `{object_name}`"
            )),
        }
    }
    served
}

fn pointers(object: &Json) -> Vec<String> {
    match text(&object["kind"]) {
        "APIService" => vec!["/spec".into()],
        "CustomResourceDefinition" => vec!["/spec/conversion/webhook/clientConfig".into()],
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            let indexes = 0..items(&object["webhooks"]).len();
            indexes
                .map(|i| format!("/webhooks/{i}/clientConfig"))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// The container port behind a reference to a Service. `None` if it leads to another pod.
fn container_port(reference: &Json, documents: &[Json], workload: &Workload) -> Option<u16> {
    let service = documents.iter().find(|object| {
        object["kind"] == "Service"
            && reference["name"] == name(object)
            && reference["namespace"] == namespace(object)
    });
    let Some(service) = service else {
        // The operator, or the platform that installs it, would make the Service.
        return Some(DEFAULT_PORT);
    };
    let port = reference["port"].as_u64().unwrap_or(443);
    let mut entries = items(&service["spec"]["ports"]).iter();
    let entry = entries.find(|entry| entry["port"] == port)?;
    workload
        .target_port(entry)
        .filter(|_| workload.is_behind(service))
}
