//! Named sandboxes that outlive the command that starts them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::error::{Error, at};
use super::{Endpoint, Overrides, Sandbox, Spec, api, guard, install};

/// The link, in a name's folder, to its sandbox's private folder.
const LINK: &str = "private";
/// Beside the kubeconfig, since it holds the same token.
const ENDPOINTS: &str = "endpoints.json";

/// What [`ENDPOINTS`] holds.
#[derive(serde::Serialize, serde::Deserialize)]
struct Endpoints {
    server: String,
    replicas: IndexMap<String, Vec<Endpoint>>,
}

/// Starts a sandbox that runs until [`down`], and gives the path of its kubeconfig.
pub async fn up(name: &str, spec: &Spec, overrides: &Overrides) -> Result<PathBuf, Error> {
    up_in(&home(name)?, spec, overrides).await
}

/// Stops the sandbox of that name, and says whether it was up.
pub async fn down(name: &str) -> Result<bool, Error> {
    down_in(&home(name)?).await
}

/// The kubeconfig of a sandbox that is up.
pub fn kubeconfig_of(name: &str) -> Result<PathBuf, Error> {
    let link = home(name)?.join(LINK);
    match guard::is_alive(&link) {
        true => Ok(link.join("kubeconfig")),
        false => Err(Error::Usage(format!(
            "the sandbox `{name}` is not up; start it with `perfdsl sandbox up --name {name}`"
        ))),
    }
}

/// Where each replica of each process serves its metrics, if this is a sandbox's kubeconfig and
/// `server` its server.
pub fn replicas_of(kubeconfig: &Path, server: &str) -> Option<IndexMap<String, Vec<Endpoint>>> {
    let saved = fs::read(kubeconfig.with_file_name(ENDPOINTS)).ok()?;
    let endpoints: Endpoints = serde_json::from_slice(&saved).ok()?;
    (endpoints.server == server).then_some(endpoints.replicas)
}

fn home(name: &str) -> Result<PathBuf, Error> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if name.is_empty() || !name.chars().all(plain) {
        return Err(Error::Usage(format!(
            "the sandbox name `{name}` must be letters, digits, `-` and `_`"
        )));
    }
    Ok(install::cache_folder()?.join("sandboxes").join(name))
}

pub(super) async fn up_in(
    home: &Path,
    spec: &Spec,
    overrides: &Overrides,
) -> Result<PathBuf, Error> {
    let name = home.file_name().unwrap_or_default().display();
    let link = home.join(LINK);
    fs::create_dir_all(home).map_err(at(home))?;
    let lock = File::create(home.join("lock")).map_err(at(home))?;
    if lock.try_lock().is_err() || guard::is_alive(&link) {
        return Err(Error::Usage(format!(
            "the sandbox `{name}` is up already; stop it with `perfdsl sandbox down --name {name}`, or choose another `--name`"
        )));
    }
    forget(&link)?;

    let sandbox = Sandbox::start(spec, overrides, &home.join("logs")).await?;
    let names = sandbox.versions.keys();
    let replicas = names.map(|name| (name.clone(), sandbox.replicas(name)));
    let endpoints = Endpoints {
        server: sandbox.server.clone(),
        replicas: replicas.filter(|(_, all)| !all.is_empty()).collect(),
    };
    let path = sandbox.kubeconfig.with_file_name(ENDPOINTS);
    fs::write(&path, serde_json::json!(endpoints).to_string()).map_err(at(&path))?;
    let Sandbox {
        processes, guard, ..
    } = sandbox;
    std::os::unix::fs::symlink(guard.folder(), &link).map_err(at(&link))?;
    guard.detach()?;
    std::mem::forget(processes);
    // Through the link, the path is the same each time the sandbox comes up.
    Ok(link.join("kubeconfig"))
}

pub(super) async fn down_in(home: &Path) -> Result<bool, Error> {
    let link = home.join(LINK);
    let was_up = guard::stop_detached(&link).is_ok();
    if was_up {
        let gone = || async {
            match link.canonicalize() {
                Ok(folder) => Err(format!("`{}` is still there", folder.display())),
                Err(_) => Ok(()),
            }
        };
        api::until(gone).await.map_err(Error::Stop)?;
    }
    forget(&link)?;
    Ok(was_up)
}

fn forget(link: &Path) -> Result<(), Error> {
    match fs::remove_file(link) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(at(link)(error)),
        _ => Ok(()),
    }
}
