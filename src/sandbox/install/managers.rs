//! Installs through the user's conda client or Go.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::{Staging, naming};
use super::with_progress;
use crate::sandbox::definition::GoPackage;
use crate::sandbox::process::Process;

/// Installs a conda-forge package, and keeps `name` alone of its programs.
pub async fn conda_install(
    conda: &Path,
    package: &str,
    name: &str,
    version: &str,
    staging: &Staging,
) -> Result<(), String> {
    let mut command = Command::new(conda);
    command
        .args([
            "create",
            "--yes",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ])
        .arg(staging.output())
        .arg(format!("{package}=={}", version.trim_start_matches('v')));
    let doing = format!("installing {name} {version} from conda-forge");
    with_progress(&doing, run(command, staging)).await?;
    for other in files_in(&staging.output().join("bin"))? {
        if !other.ends_with(name) {
            fs::remove_file(&other).map_err(naming(&other))?;
        }
    }
    Ok(())
}

/// Builds a Go package as `bin/NAME`.
pub async fn go_install(
    go: &Path,
    package: &GoPackage,
    name: &str,
    version: &str,
    staging: &Staging,
) -> Result<(), String> {
    let bin = staging.output().join("bin");
    let versioned = format!("{}@{version}", package.package);
    let steps: &[&[&str]] = if package.as_dependency {
        &[
            &["mod", "init", "build"],
            &["get", &versioned],
            &["install", "-mod=mod", &package.package],
        ]
    } else {
        &[&["install", &versioned]]
    };
    let build = async {
        for step in steps {
            let mut command = go_command(go, staging);
            command.args(*step).env("GOBIN", &bin);
            run(command, staging).await?;
        }
        Ok::<(), String>(())
    };
    with_progress(
        &format!("building {name} {version} with Go, which can take minutes"),
        build,
    )
    .await?;
    // Go names a binary after its package.
    for built in files_in(&bin)? {
        fs::rename(&built, bin.join(name)).map_err(naming(&built))?;
    }
    Ok(())
}

/// Copies some folders of a Go module.
pub async fn go_copy(
    go: &Path,
    module: &str,
    version: &str,
    folders: &[PathBuf],
    staging: &Staging,
) -> Result<(), String> {
    let versioned = format!("{module}@{version}");
    let mut download = go_command(go, staging);
    download.args(["mod", "download", &versioned]);
    with_progress(
        &format!("fetching the manifests in {versioned}"),
        run(download, staging),
    )
    .await?;
    let mut list = go_command(go, staging);
    list.args(["list", "-m", "-f", "{{.Dir}}", &versioned]);
    let listing = run(list, staging).await?;
    let source = Path::new(listing.lines().last().unwrap_or_default());
    for folder in folders {
        copy_tree(&source.join(folder), &staging.output().join(folder))?;
    }
    Ok(())
}

fn copy_tree(source: &Path, target: &Path) -> Result<(), String> {
    if source.is_file() {
        let folder = target.parent().unwrap_or(target);
        fs::create_dir_all(folder).map_err(naming(folder))?;
        return fs::copy(source, target).map(drop).map_err(naming(target));
    }
    let mut entries = source.read_dir().map_err(naming(source))?.flatten();
    entries.try_for_each(|entry| copy_tree(&entry.path(), &target.join(entry.file_name())))
}

/// Whether this Go builds all that `version` would: it is as new, and may fetch a newer toolchain.
pub async fn go_replaces(go: &Path, version: &str) -> bool {
    let numbers = |text: &str| -> Vec<u32> {
        let parts = text.split(|c: char| !c.is_ascii_digit());
        parts.filter_map(|part| part.parse().ok()).collect()
    };
    let mut command = tokio::process::Command::new(go);
    // Outside any module, whose `go` line could choose another toolchain.
    command
        .args(["env", "GOVERSION", "GOTOOLCHAIN"])
        .current_dir("/");
    command.output().await.is_ok_and(|output| {
        let settings = String::from_utf8_lossy(&output.stdout);
        let (own, toolchain) = settings.split_once('\n').unwrap_or_default();
        numbers(own) >= numbers(version) && toolchain.trim().ends_with("auto")
    })
}

fn go_command(go: &Path, staging: &Staging) -> Command {
    let mut command = Command::new(go);
    command
        .env("CGO_ENABLED", "0")
        .env("GOWORK", "off")
        .env("GOTMPDIR", staging.guard.folder())
        .env_remove("GOOS")
        .env_remove("GOARCH");
    // conda-forge's Go is set never to fetch the newer toolchain that a module may ask for.
    let cache = staging.guard.folder().parent();
    if cache.is_some_and(|cache| go.starts_with(cache)) {
        command.env("GOTOOLCHAIN", "auto").env_remove("GOROOT");
    }
    command
}

/// Runs a command to its end, and gives all that it printed.
async fn run(mut command: Command, staging: &Staging) -> Result<String, String> {
    let folder = staging.guard.folder();
    let log = folder.join("log");
    let name = command.get_program().display().to_string();
    command.current_dir(folder);
    let process =
        Process::spawn(&name, command, &staging.guard, &log).map_err(|error| error.to_string())?;
    let status = process.exited().await;
    if !status.success() {
        return Err(format!(
            "`{}` failed ({status}):\n{}",
            process.name,
            process.tail()
        ));
    }
    let output = fs::read(&log).map_err(naming(&log))?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = folder.read_dir().map_err(naming(folder))?;
    Ok(entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
        .collect())
}
