//! What works with kubectl works with perfdsl, unedited. Each input goes through both.

pub mod charts;
mod kubeconfigs;
mod manifests;
mod oidc;

use crate::support::{Case, Outcome, Running};

/// Runs `kubectl`, `helm` or `kustomize` in the case's folder and environment.
fn tool(case: &Case, program: &str, arguments: &[&str]) -> Outcome {
    let path = std::env::var_os("PATH").unwrap_or_default();
    assert!(
        std::env::split_paths(&path).any(|folder| folder.join(program).is_file()),
        "this test needs `{program}` on PATH"
    );
    let mut command = case.command(program);
    command
        .args(arguments)
        .env("KUBECACHEDIR", case.path("cache"));
    Running::start(&mut command, case.clone()).wait()
}
