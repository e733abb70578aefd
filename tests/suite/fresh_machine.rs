//! `.ci/test` on a machine that has only a shell's basics.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Case, Outcome, Running, repository};

/// Installs a program that is named after its prefix, as the script's prefixes are. It lacks Helm.
const MICROMAMBA: &str = r#"
    until [ "$1" = --prefix ]; do shift; done
    mkdir -p "$2/bin"
    [ "$3" != kubernetes-helm ] || exit 1
    printf '#!/bin/sh\necho go1.26.0 v1.34.3\n' >"$2/bin/${2##*/}"
    chmod +x "$2/bin/${2##*/}"
"#;

fn machine() -> Case {
    let case = Case::empty().file("bin/.keep", "");
    let path = std::env::var_os("PATH").unwrap();
    for name in ["bash", "chmod", "dirname", "mkdir", "rm"] {
        let mut candidates = std::env::split_paths(&path).map(|folder| folder.join(name));
        let found = candidates.find(|path| path.exists()).expect(name);
        symlink(found, case.path("bin").join(name)).unwrap();
    }
    let (bin, cache) = (case.path("bin"), case.path("a cache"));
    case.env("PATH", bin).env("PERFDSL_CACHE", cache)
}

fn with_program(case: Case, name: &str, script: &str) -> Case {
    let file = format!("bin/{name}");
    let case = case.bytes(&file, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(case.path(&file), PermissionsExt::from_mode(0o755)).unwrap();
    case
}

fn test(case: &Case) -> Outcome {
    let mut command = case.command(repository(".ci/test"));
    Running::start(command.arg("a filter"), case.clone()).wait()
}

fn missing(outcome: &Outcome) -> String {
    let lines = outcome.exits(1).stderr.lines();
    let names = lines.filter_map(|line| Some(line.strip_prefix("  ")?.split_once(':')?.0));
    Vec::from_iter(names).join(" ")
}

#[test]
fn without_a_package_manager_all_that_is_missing_is_named_at_once() {
    let case = with_program(machine(), "go", "echo go1.19.8");
    let outcome = test(&with_program(case, "kubectl", "echo v1.32.4"));
    assert_eq!(
        missing(outcome.says("  go: install Go 1.25 or later")),
        "cargo cc ps git go chromium prometheus kubectl helm kustomize"
    );
}

#[test]
fn what_conda_has_is_installed_once_and_then_the_tests_run() {
    let case = ["cc", "ps", "git", "google-chrome"]
        .iter()
        .fold(machine(), |case, name| with_program(case, name, ""));
    let cargo = r#"echo "$3 in ${CHROMIUM##*/} with $(command -v kustomize)""#;
    let case = with_program(with_program(case, "cargo", cargo), "micromamba", MICROMAMBA);
    assert_eq!(missing(&test(&case)), "helm");

    let case = with_program(case, "helm", "");
    let kustomize = case.path("a cache/test-tools/kustomize/bin/kustomize");
    let expected = format!("a filter in google-chrome with {}\n", kustomize.display());
    assert_eq!(test(&case).exits(0).lacks("installing").stdout, expected);
}
