//! Which Deployment and container of an install are the controller.

use serde_json::Value as Json;

use super::{Choices, Error, items, name, namespace, text};

/// The controller's Deployment or StatefulSet, and its container.
pub struct Workload<'a> {
    pub object: &'a Json,
    pub container: &'a Json,
}

impl<'a> Workload<'a> {
    pub fn choose(documents: &'a [Json], choices: &Choices) -> Result<Workload<'a>, Error> {
        let runs_a_controller =
            |object: &&Json| matches!(text(&object["kind"]), "Deployment" | "StatefulSet");
        let all: Vec<&Json> = documents.iter().filter(runs_a_controller).collect();
        let names: Vec<String> = all.iter().map(|object| name(object).into()).collect();
        let object = match pick("Deployment", &names, &choices.deployment, &[&choices.name])? {
            Some(index) => all[index],
            None if all.is_empty() => return Err(Error::NoWorkload),
            None => return Err(Error::WhichWorkload(names)),
        };

        let template = &object["spec"]["template"];
        let all = items(&template["spec"]["containers"]);
        let names: Vec<String> = all.iter().map(|c| text(&c["name"]).into()).collect();
        let default =
            &template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"];
        let likely = [text(default), "manager", &choices.name, name(object)];
        let container = match pick("container", &names, &choices.container, &likely)? {
            Some(index) => &all[index],
            None if all.is_empty() => return Err(Error::NoWorkload),
            None => return Err(Error::WhichContainer(names)),
        };
        Ok(Workload { object, container })
    }

    pub fn namespace(&self) -> &'a str {
        namespace(self.object)
    }

    pub fn pod_metadata(&self) -> &'a Json {
        &self.object["spec"]["template"]["metadata"]
    }

    pub fn pod_spec(&self) -> &'a Json {
        &self.object["spec"]["template"]["spec"]
    }

    pub fn service_account(&self) -> &'a str {
        let names = ["serviceAccountName", "serviceAccount"].map(|key| text(&self.pod_spec()[key]));
        let given = names.into_iter().find(|name| !name.is_empty());
        given.unwrap_or("default")
    }

    /// Whether the Service sends its traffic to the controller's pod.
    pub fn is_behind(&self, service: &Json) -> bool {
        let labels = &self.pod_metadata()["labels"];
        let selector = service["spec"]["selector"].as_object();
        namespace(service) == self.namespace()
            && selector.is_some_and(|all| all.iter().all(|(key, value)| labels[key] == *value))
    }

    /// The number of a container port that is given by its number or its name.
    pub fn port(&self, port: &Json) -> Option<u16> {
        let number = match port {
            Json::String(_) => {
                let mut ports = items(&self.container["ports"]).iter();
                &ports.find(|declared| declared["name"] == *port)?["containerPort"]
            }
            _ => port,
        };
        number.as_u64()?.try_into().ok()
    }

    /// The container port behind an entry of a Service's `ports`.
    pub fn target_port(&self, entry: &Json) -> Option<u16> {
        self.port(entry.get("targetPort").unwrap_or(&entry["port"]))
    }
}

/// The position of the chosen name, or else of the only one, or else of the first likely one.
fn pick(
    what: &'static str,
    names: &[String],
    chosen: &Option<String>,
    likely: &[&str],
) -> Result<Option<usize>, Error> {
    let position = |wanted: &str| names.iter().position(|name| name == wanted);
    match chosen {
        Some(name) => position(name).map(Some).ok_or_else(|| Error::Unknown {
            what,
            name: name.clone(),
            known: names.to_vec(),
        }),
        None if names.len() == 1 => Ok(Some(0)),
        None => Ok(likely.iter().find_map(|name| position(name))),
    }
}
