//! Finds, installs and runs `kustomize` and `helm`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use super::{Error, unreadable};
use crate::sandbox;
use crate::sandbox::definition::Definition;
use crate::sandbox::install::{Installer, on_path};
use crate::sandbox::spec::variable;
use crate::syntax::File;

/// What `kustomize build` prints. kubectl has it built in.
pub fn kustomize(folder: &Path, has_charts: bool) -> Result<Rc<File>, Error> {
    let (tool, program, verb) = match (own("kustomize"), on_path("kubectl")) {
        (Some(kustomize), _) => ("kustomize build", kustomize, "build"),
        (None, Some(kubectl)) => ("kubectl kustomize", kubectl, "kustomize"),
        (None, None) => ("kustomize build", install("kustomize")?, "build"),
    };
    let mut command = Command::new(program);
    command.args([verb, "--enable-helm"]);
    if has_charts {
        command.arg("--helm-command").arg(provide("helm")?);
    }
    run(tool, &mut command, folder)
}

/// What `helm template` prints, when it is run in `directory`.
pub fn helm(chart: &Path, arguments: &[String], directory: &Path) -> Result<Rc<File>, Error> {
    let mut command = Command::new(provide("helm")?);
    command
        .arg("template")
        .args(arguments)
        .current_dir(directory);
    run("helm template", &mut command, chart)
}

fn run(tool: &'static str, command: &mut Command, path: &Path) -> Result<Rc<File>, Error> {
    // An absolute path cannot be taken for a flag, or for the name of a chart in a repository.
    command.arg(std::path::absolute(path).map_err(unreadable(path))?);
    // Rendering needs no cluster, and must not depend on the user's current one.
    let output = command.env("KUBECONFIG", "/dev/null").output();
    let output = output.map_err(|cause| sandbox::Error::Spawn {
        program: command.get_program().into(),
        cause,
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::Refused {
            tool,
            path: path.to_owned(),
            output: match said.trim() {
                "" => output.status.to_string(),
                said => said.to_owned(),
            },
        });
    }
    let name = format!("<{tool} {}>", path.display());
    Ok(File::new(name, String::from_utf8_lossy(&output.stdout)))
}

fn provide(name: &str) -> Result<PathBuf, sandbox::Error> {
    own(name).map_or_else(|| install(name), Ok)
}

/// The user's own binary, as `PERFDSL_HELM` or `PATH` gives it.
fn own(name: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable(name)).and_then(|path| std::path::absolute(path).ok());
    named.or_else(|| on_path(name))
}

/// The planner cannot await, and may be called on a runtime's thread. So this has its own.
fn install(name: &str) -> Result<PathBuf, sandbox::Error> {
    let definition = Definition::core(name);
    let installing = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.map_err(|cause| sandbox::Error::Setup(cause.to_string()))?;
        let installer = Installer::from_environment()?;
        Ok(runtime.block_on(installer.provide(&definition))?.binary)
    });
    installing
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
