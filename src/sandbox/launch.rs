//! Fills in the definitions' templates, which gives what to write, apply and run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value, value::Serde};
use serde_json::{Value as Json, json};

use super::definition::{CONTROL_PLANE, Definition};
use super::operator::{Operator, TLS_FOLDER};
use super::spec::full_name;
use super::{Error, Spec};

/// What differs from one sandbox to the next.
pub struct Surroundings {
    pub folder: PathBuf,
    pub ca_bundle: String,
    /// By process. Those of a process with replicas are its balancer's.
    pub ports: BTreeMap<String, NamedPorts>,
    /// By process, each replica's own ports.
    pub replica_ports: BTreeMap<String, Vec<NamedPorts>>,
}

pub type NamedPorts = BTreeMap<String, u16>;

/// One process, with no template left in it.
pub struct Launch {
    /// Its definition's name.
    pub name: String,
    /// The same, with a number if it is one of several replicas: `kube-apiserver-2`.
    pub instance: String,
    pub dir: PathBuf,
    /// That of its own user, or with `manifests` that of the operator's ServiceAccount.
    pub kubeconfig: PathBuf,
    pub ports: NamedPorts,
    pub config: Vec<(String, Json)>,
    pub leave_out: Vec<String>,
    /// What its `manifests` say, once they are rendered.
    pub operator: Option<Operator>,
    pub files: IndexMap<String, String>,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    /// `NODE` stands for the node's name in the values.
    pub node_annotations: IndexMap<String, String>,
    pub before: Vec<Json>,
    pub ready: Option<String>,
    pub after: Vec<Json>,
    pub endpoint: Option<String>,
    /// Where its profiles are, if not at `endpoint`.
    pub pprof: Option<String>,
    /// Flags for other processes.
    flags: IndexMap<String, Vec<String>>,
}

/// What `{{ node }}` renders as, until there is a node.
pub const NODE: &str = "<node>";

impl Launch {
    pub fn is_addon(&self) -> bool {
        !CONTROL_PLANE.contains(&self.name.as_str())
    }
}

impl Surroundings {
    /// Takes from `claim` every port that the definitions name.
    pub fn new(
        definitions: &[Definition],
        folder: PathBuf,
        ca_bundle: String,
        mut claim: impl FnMut() -> Result<u16, Error>,
    ) -> Result<Surroundings, Error> {
        let (mut ports, mut replica_ports) = (BTreeMap::new(), BTreeMap::new());
        for definition in definitions {
            let mut claim_all = || -> Result<NamedPorts, Error> {
                let names = definition.ports.iter();
                names.map(|name| Ok((name.clone(), claim()?))).collect()
            };
            ports.insert(definition.name.clone(), claim_all()?);
            if let Some(count) = definition.replicas {
                let each = (0..count).map(|_| claim_all());
                replica_ports.insert(definition.name.clone(), each.collect::<Result<_, _>>()?);
            }
        }
        Ok(Surroundings {
            folder,
            ca_bundle,
            ports,
            replica_ports,
        })
    }

    /// Made-up values, with which templates can be checked offline.
    pub fn stand_in(definitions: &[Definition]) -> Surroundings {
        Surroundings::new(definitions, "/sandbox".into(), "Y2E=".into(), || Ok(1))
            .expect("a made-up port is always free")
    }

    /// The name and ports of each copy of a process.
    fn instances(&self, process: &str) -> Vec<(String, &NamedPorts)> {
        match self.replica_ports.get(process) {
            Some(replicas) => {
                let names = (1..).map(|number| format!("{process}-{number}"));
                names.zip(replicas).collect()
            }
            None => vec![(process.to_owned(), &self.ports[process])],
        }
    }
}

/// One launch for each definition, or for each of its replicas, in their order.
pub fn render(
    definitions: &[Definition],
    spec: &Spec,
    surroundings: &Surroundings,
) -> Result<Vec<Launch>, Error> {
    let mut launches = Vec::new();
    for definition in definitions {
        for (instance, ports) in surroundings.instances(&definition.name) {
            let launch = render_one(definition, instance, ports, spec, surroundings);
            launches.push(launch.map_err(|cause| Error::Definition {
                name: definition.name.clone(),
                cause,
            })?);
        }
    }
    let from_addons: Vec<_> = launches.iter().flat_map(|l| l.flags.clone()).collect();
    for launch in &mut launches {
        let users = flags_for(&launch.name, spec.flags.iter());
        launch
            .args
            .retain(|arg| !users.iter().any(|flag| same_flag(flag, arg)));
        launch.args.extend(flags_for(
            &launch.name,
            from_addons.iter().map(|(k, v)| (k, v)),
        ));
        launch.args.extend(users);
    }
    let addons = launches.iter_mut().filter(|launch| launch.is_addon());
    for (launch, request) in addons.zip(&spec.addons) {
        launch.env.extend(request.env.clone());
        launch.config.extend(request.config.clone());
    }
    Ok(launches)
}

pub fn flags_for<'a>(
    name: &str,
    all: impl Iterator<Item = (&'a String, &'a Vec<String>)>,
) -> Vec<String> {
    let own = all.filter(|(process, _)| full_name(process) == name);
    own.flat_map(|(_, flags)| flags.clone()).collect()
}

fn same_flag(one: &str, other: &str) -> bool {
    one.starts_with('-') && one.split('=').next() == other.split('=').next()
}

fn render_one(
    definition: &Definition,
    instance: String,
    own_ports: &NamedPorts,
    spec: &Spec,
    surroundings: &Surroundings,
) -> Result<Launch, String> {
    let Surroundings {
        folder,
        ca_bundle,
        ports,
        ..
    } = surroundings;
    let dir = folder.join("processes").join(&instance);
    let (kubeconfig, tls) = match definition.manifests {
        Some(_) => (dir.join("service-account.kubeconfig"), dir.join(TLS_FOLDER)),
        None => (
            folder.join(format!("{instance}.kubeconfig")),
            folder.join("tls"),
        ),
    };
    let inputs = definition.inputs.iter();
    let inputs: IndexMap<_, _> = inputs
        .map(|(key, input)| (key, input.default.as_deref().unwrap_or("input")))
        .collect();
    let profiled = spec.profiled.contains(&definition.name);
    let context = Value::from(Serde(json!({
        "dir": dir.to_string_lossy(),
        "here": definition.here.to_string_lossy(),
        "kubeconfig": kubeconfig.to_string_lossy(),
        "tls": tls.to_string_lossy(),
        "ca_bundle": ca_bundle,
        "ports": own_ports,
        "all_ports": ports,
        "inputs": inputs,
        "profiled": profiled,
        "node": NODE,
        "nodes": spec.nodes,
        "ready_delay_ms": spec.ready_delay.as_millis() as u64,
    })));
    let templates = environment(definition.here.clone());
    let text = |key: &str, source: &String| {
        let rendered = templates.render_named_str(key, source, context.clone());
        rendered.map_err(|error| error.to_string())
    };
    let list = |key: &str, sources: &[String]| -> Result<Vec<_>, String> {
        sources.iter().map(|source| text(key, source)).collect()
    };
    let map = |key: &str, sources: &IndexMap<String, String>| -> Result<IndexMap<_, _>, String> {
        let entry = |(name, source): (&String, _)| {
            Ok((
                name.clone(),
                text(&format!("{key} `{name}` entry"), source)?,
            ))
        };
        sources.iter().map(entry).collect()
    };
    let optional = |key, source: &Option<String>| source.as_ref().map(|s| text(key, s)).transpose();
    let objects =
        |key, source| manifests(&text(key, source)?).map_err(|cause| format!("`{key}`: {cause}"));
    let flags = definition
        .flags
        .iter()
        .map(|(process, flags)| Ok((process.clone(), list("flags", flags)?)));
    let (mut args, mut env) = (
        list("args", &definition.args)?,
        map("env", &definition.env)?,
    );
    // Rendered in any case, so that their mistakes show offline.
    let profiling = &definition.profiling;
    let more_args = list("profiling.args", &profiling.args)?;
    let more_env = map("profiling.env", &profiling.env)?;
    if profiled {
        args.extend(more_args);
        env.extend(more_env);
    }
    let mut config = Vec::new();
    for (file, change) in &definition.config {
        let key = format!("config `{file}` entry");
        config.push((file.clone(), fill_in(change, &|source| text(&key, source))?));
    }
    Ok(Launch {
        kubeconfig,
        ports: own_ports.clone(),
        config,
        leave_out: definition.leave_out.clone(),
        operator: None,
        name: definition.name.clone(),
        instance,
        dir,
        files: map("files", &definition.files)?,
        args,
        env,
        node_annotations: map("node_annotations", &definition.node_annotations)?,
        before: objects("before", &definition.before)?,
        ready: optional("ready", &definition.ready)?,
        after: objects("after", &definition.after)?,
        endpoint: optional("endpoint", &definition.endpoint)?,
        pprof: optional("profiling.endpoint", &profiling.endpoint)?,
        flags: flags.collect::<Result<_, String>>()?,
    })
}

/// Renders each string in a value. One that is only `{{ ... }}` may give a number or a boolean.
fn fill_in(
    value: &Json,
    render: &dyn Fn(&String) -> Result<String, String>,
) -> Result<Json, String> {
    match value {
        Json::String(source) => {
            let text = render(source)?;
            let is_insertion = source.starts_with("{{") && source.ends_with("}}");
            Ok(match text.parse() {
                Ok(typed @ (Json::Number(_) | Json::Bool(_))) if is_insertion => typed,
                _ => text.into(),
            })
        }
        Json::Array(list) => list.iter().map(|item| fill_in(item, render)).collect(),
        Json::Object(map) => {
            let entry = |(key, value): (&String, _)| Ok((key.clone(), fill_in(value, render)?));
            map.iter().map(entry).collect()
        }
        _ => Ok(value.clone()),
    }
}

fn environment(here: PathBuf) -> Environment<'static> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_fuel(Some(1_000_000));
    templates.add_function("read", move |name: String| {
        std::fs::read_to_string(here.join(&name)).map_err(|cause| {
            minijinja::Error::new(
                ErrorKind::InvalidOperation,
                format!("cannot read `{name}`: {cause}"),
            )
        })
    });
    templates
}

fn manifests(text: &str) -> Result<Vec<Json>, String> {
    let mut objects: Vec<Json> = serde_saphyr::from_multiple(text).map_err(|e| e.to_string())?;
    objects.retain(|object| !object.is_null());
    for field in ["/apiVersion", "/kind", "/metadata/name"] {
        if !objects
            .iter()
            .all(|o| o.pointer(field).is_some_and(Json::is_string))
        {
            return Err(format!(
                "an object lacks `{}`",
                field[1..].replace('/', ".")
            ));
        }
    }
    Ok(objects)
}
