//! What a sandbox should hold, and the checks of that which need no process.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::definition::{API_SERVER, CONTROL_PLANE, Crds, Definition, is_version, unknown};
use super::launch::{self, Surroundings};
use super::{Error, audit};

/// Each takes some 300 MiB and seconds to start, and few clusters have more.
const MAX_API_SERVERS: u32 = 5;

/// A scenario's `sandbox`.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub nodes: u32,
    pub api_servers: u32,
    pub ready_delay: Duration,
    /// By process: flags that replace its defaults of the same name.
    pub flags: IndexMap<String, Vec<String>>,
    pub addons: Vec<AddonRequest>,
    /// The processes that the scenario profiles.
    pub profiled: HashSet<String>,
    /// The API servers keep an audit log, from which the run counts requests.
    pub audited: bool,
}

/// An add-on, by a built-in's name or a file's path.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddonRequest {
    pub name: String,
    pub env: IndexMap<String, String>,
    pub inputs: IndexMap<String, String>,
    /// Changes to mounted files, after the add-on's own.
    pub config: IndexMap<String, Json>,
    /// A chart's values, after the add-on's own.
    pub values: Option<Json>,
    pub leave_out: Vec<String>,
}

/// The pairs of `--addon NAME=VERSION_OR_PATH` and `--addon NAME.KEY=VALUE`.
#[derive(Clone, Debug, Default)]
pub struct Overrides(pub Vec<(String, String)>);

impl Default for Spec {
    fn default() -> Spec {
        Spec {
            nodes: 3,
            api_servers: 1,
            ready_delay: Duration::ZERO,
            flags: IndexMap::new(),
            addons: Vec::new(),
            profiled: HashSet::new(),
            audited: false,
        }
    }
}

/// Reads a number of API servers.
pub fn api_server_count(text: &str) -> Result<u32, String> {
    let count = text.parse().ok();
    count
        .filter(|count| (1..=MAX_API_SERVERS).contains(count))
        .ok_or_else(|| format!("a sandbox has from 1 to {MAX_API_SERVERS} API servers"))
}

/// Every mistake in the spec and its add-on files.
pub fn check(spec: &Spec) -> Vec<String> {
    let (definitions, mut mistakes) = load(spec);
    if mistakes.is_empty() {
        let stand_in = Surroundings::stand_in(&definitions);
        mistakes.extend(launch::render(&definitions, spec, &stand_in).err());
    }
    mistakes.iter().map(Error::to_string).collect()
}

/// Refuses overrides that fit nothing, and says what the add-ons still need.
pub fn check_overrides(spec: &Spec, overrides: &Overrides) -> Result<(), Error> {
    resolve(spec, overrides).map(drop)
}

/// The names of the processes that the sandbox would run.
pub fn process_names(spec: &Spec) -> Vec<String> {
    load(spec).0.into_iter().map(|d| d.name).collect()
}

/// Whether the sandbox would run a process of this name, whose `kube-` may be left out.
pub fn has_process(spec: &Spec, name: &str) -> bool {
    process_names(spec)
        .iter()
        .any(|known| known == full_name(name))
}

/// The full name of a process, whose `kube-` may be left out.
pub(super) fn full_name(name: &str) -> &str {
    let is_short_for = |full: &&str| full.strip_prefix("kube-") == Some(name);
    CONTROL_PLANE.into_iter().find(is_short_for).unwrap_or(name)
}

/// The variable that names the user's own binary of a program.
pub(super) fn variable(name: &str) -> String {
    format!("PERFDSL_{}", name.to_uppercase().replace('-', "_"))
}

/// The control plane and then the add-ons, with the user's choices written into them.
pub(super) fn resolve(spec: &Spec, overrides: &Overrides) -> Result<Vec<Definition>, Error> {
    let (mut definitions, mistakes) = load(spec);
    if let Some(mistake) = mistakes.into_iter().next() {
        return Err(mistake);
    }
    for definition in &mut definitions {
        let own = std::env::var_os(variable(&definition.name));
        if let Some(path) = own.filter(|path| !path.is_empty()) {
            definition.program.path = Some(path.into());
        }
    }
    for (key, value) in &overrides.0 {
        apply(&mut definitions, key, value)
            .map_err(|cause| Error::Usage(format!("`--addon {key}={value}`: {cause}")))?;
    }
    for definition in &mut definitions {
        require_supplies(definition)?;
        pin_paths(definition)?;
    }
    if spec.audited {
        let all_flags = definitions.iter().flat_map(|d| &d.flags).chain(&spec.flags);
        let flags = launch::flags_for(API_SERVER, all_flags);
        for api_server in definitions.iter_mut().filter(|d| d.name == API_SERVER) {
            audit::configure(api_server, &flags)?;
        }
    }
    Ok(definitions)
}

fn load(spec: &Spec) -> (Vec<Definition>, Vec<Error>) {
    static CORE: LazyLock<Vec<Definition>> =
        LazyLock::new(|| CONTROL_PLANE.map(Definition::core).into());
    let mut definitions = CORE.clone();
    for definition in definitions.iter_mut().filter(|d| d.name == API_SERVER) {
        definition.replicas = Some(spec.api_servers).filter(|count| *count > 1);
    }
    let mut mistakes = Vec::new();
    for request in &spec.addons {
        match requested(request) {
            Ok(addon) if definitions.iter().any(|d| d.name == addon.name) => {
                let message = format!("the sandbox has `{}` twice", addon.name);
                mistakes.push(Error::Usage(message));
            }
            Ok(addon) => definitions.push(addon),
            Err(mistake) => mistakes.push(mistake),
        }
    }
    let names: Vec<&str> = definitions.iter().map(|d| d.name.as_str()).collect();
    let addon_flags = definitions.iter().flat_map(|d| d.flags.keys());
    for name in spec.flags.keys().chain(addon_flags) {
        if !names.contains(&full_name(name)) {
            mistakes.push(Error::Usage(unknown("sandbox process", name, &names)));
        }
    }
    (definitions, mistakes)
}

/// The add-on's definition, with the inputs, values and `leave_out` that the scenario gives.
fn requested(request: &AddonRequest) -> Result<Definition, Error> {
    let mut addon = Definition::addon(&request.name)?;
    let name = addon.name.clone();
    let invalid = |cause: String| Error::Definition {
        name: name.clone(),
        cause,
    };
    for (key, value) in &request.inputs {
        let known: Vec<&str> = addon.inputs.keys().map(String::as_str).collect();
        if known.is_empty() {
            return Err(invalid("it has no `inputs`".into()));
        } else if !known.contains(&key.as_str()) {
            return Err(invalid(unknown("input", key, &known)));
        }
        addon.inputs[key].default = Some(value.clone());
    }
    addon.leave_out.extend(request.leave_out.clone());
    let uses = [
        (
            "config",
            !addon.config.is_empty() || !request.config.is_empty(),
        ),
        ("leave_out", !addon.leave_out.is_empty()),
        ("values", request.values.is_some()),
    ];
    match (&mut addon.manifests, uses.iter().find(|(_, used)| *used)) {
        (Some(manifests), _) => manifests.values.extend(request.values.clone()),
        (None, Some((key, _))) => return Err(invalid(format!("`{key}` needs `manifests`"))),
        (None, None) => {}
    }
    Ok(addon)
}

fn apply(definitions: &mut [Definition], key: &str, value: &str) -> Result<(), String> {
    let (name, input) = key.split_once('.').unwrap_or((key, ""));
    let names: Vec<&str> = definitions.iter().map(|d| d.name.as_str()).collect();
    let index = names.iter().position(|known| *known == full_name(name));
    let index = index.ok_or_else(|| unknown("sandbox process", name, &names))?;
    let definition = &mut definitions[index];
    let program = &mut definition.program;
    match input {
        "" if is_version(value) && program.is_installable() => {
            let bare = value.contains('.') && !value.starts_with('v');
            let prefix = if bare && program.version.starts_with('v') {
                "v"
            } else {
                ""
            };
            program.version = format!("{prefix}{value}");
            program.path = None;
        }
        "" => program.path = Some(value.into()),
        "crds" => {
            let paths = value.split(',').map(PathBuf::from).collect();
            definition.crds = Crds {
                paths,
                ..Crds::default()
            };
        }
        "manifests" if let Some(manifests) = &mut definition.manifests => {
            manifests.path = Some(value.into());
            manifests.module = None;
        }
        "replicas" if definition.name == API_SERVER => {
            definition.replicas = Some(api_server_count(value)?).filter(|count| *count > 1);
        }
        _ => match definition.inputs.get_mut(input) {
            Some(input) => input.default = Some(value.to_owned()),
            None => {
                let inputs = definition.inputs.keys().map(String::as_str);
                let is_api_server = definition.name == API_SERVER;
                let built_in = if is_api_server { "replicas" } else { "crds" };
                let manifests = definition.manifests.as_ref().map(|_| "manifests");
                let known: Vec<&str> = inputs.chain([built_in]).chain(manifests).collect();
                return Err(unknown("input", input, &known));
            }
        },
    }
    Ok(())
}

fn require_supplies(definition: &Definition) -> Result<(), Error> {
    let Definition { name, program, .. } = definition;
    let mut needs = String::new();
    if program.path.is_none() && !program.is_installable() {
        let about = program.supply.as_deref().unwrap_or("its binary");
        needs += &format!("\n  --addon {name}=PATH: {about}");
    }
    if let Some(about) = &definition.crds.supply {
        needs += &format!("\n  --addon {name}.crds=DIR,DIR: {about}");
    }
    for (key, input) in &definition.inputs {
        if input.default.is_none() {
            needs += &format!("\n  --addon {name}.{key}=VALUE: {}", input.about);
        }
    }
    if needs.is_empty() {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "add-on `{name}` needs you to supply:{needs}"
    )))
}

/// Makes the paths absolute, since each process runs in a folder of its own.
fn pin_paths(definition: &mut Definition) -> Result<(), Error> {
    let name = &definition.name;
    let missing = |what: &str, path: &PathBuf| {
        Error::Usage(format!(
            "`{name}`: there is no {what} at `{}`",
            path.display()
        ))
    };
    if let Some(path) = &mut definition.program.path {
        let found = std::path::absolute(&path).ok().filter(|p| p.is_file());
        *path = found.ok_or_else(|| missing("program", path))?;
    }
    if let Some(path) = definition.manifests.as_mut().and_then(|m| m.path.as_mut()) {
        let found = std::path::absolute(&path).ok().filter(|p| p.exists());
        *path = found.ok_or_else(|| missing("file or folder of manifests", path))?;
    }
    match definition.crds.paths.iter().find(|path| !path.exists()) {
        Some(path) => Err(missing("file or folder of CRDs", path)),
        None => Ok(()),
    }
}
