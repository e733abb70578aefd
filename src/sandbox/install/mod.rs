//! Finds each program, and installs into the user's cache those that are lacking.

mod cache;
mod download;
mod managers;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Error;
use super::definition::{Definition, Download, GoPackage, Program};
use super::spec::variable;
use cache::Staging;

pub use download::checksum;

/// The cache, and the ways that this machine has to fill it.
pub struct Installer {
    cache: PathBuf,
    conda: Option<PathBuf>,
    go: Option<PathBuf>,
    /// Stands in for `https:/` in the makers' addresses.
    mirror: Option<String>,
}

/// One process's files.
pub struct Installed {
    pub binary: PathBuf,
    pub crds: Vec<PathBuf>,
}

/// One way to get a program.
enum Way<'a> {
    /// With this client, from this package.
    Conda(&'a Path, &'a str),
    Go(Toolchain<'a>, &'a GoPackage),
    Download(&'a Download),
}

/// Which Go to use.
#[derive(Clone, Copy)]
enum Toolchain<'a> {
    OnPath(&'a Path),
    /// The one in `fixtures/sandbox/go.yaml`, which is installed when it is first needed.
    Pinned,
}

/// The folder in which perfdsl keeps programs between runs.
pub fn cache_folder() -> Result<PathBuf, Error> {
    setting("PERFDSL_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("perfdsl")))
        .and_then(|folder| std::path::absolute(folder).ok())
        .ok_or_else(|| Error::Usage("there is no cache folder; set `PERFDSL_CACHE`".into()))
}

impl Installer {
    pub fn from_environment() -> Result<Installer, Error> {
        Ok(Installer {
            cache: cache_folder()?.join("programs"),
            conda: ["micromamba", "mamba", "conda"]
                .into_iter()
                .find_map(on_path),
            go: on_path("go"),
            mirror: setting("PERFDSL_MIRROR"),
        })
    }

    /// The definition's binary and CRDs, installed first if need be.
    pub async fn provide(&self, definition: &Definition) -> Result<Installed, Error> {
        let name = &definition.name;
        let failed = |way_out: String| {
            move |cause| Error::Install {
                name: name.clone(),
                cause: format!("{cause}\n{way_out}"),
            }
        };
        let binary = match &definition.program.path {
            Some(path) => path.clone(),
            None => {
                let way_out = format!(
                    "to use a binary of your own, set `{}` to its path",
                    variable(name)
                );
                self.binary(definition).await.map_err(failed(way_out))?
            }
        };
        let mut crds = definition.crds.paths.clone();
        let way_out = format!("to use CRDs of your own, pass `--addon {name}.crds=DIR,DIR`");
        let folders: Vec<PathBuf> = definition.crds.module.iter().map(PathBuf::from).collect();
        crds.extend(
            self.module_folders(definition, "crds", &folders)
                .await
                .map_err(failed(way_out))?,
        );
        Ok(Installed { binary, crds })
    }

    async fn binary(&self, definition: &Definition) -> Result<PathBuf, String> {
        let Definition { name, program, .. } = definition;
        let version = &program.version;
        let entry = self.cache.join(format!(
            "{name}-{version}-{}-{}",
            download::os(),
            download::arch()
        ));
        let binary = Path::new("bin").join(name);
        let contents = std::slice::from_ref(&binary);
        if !entry.join(&binary).exists() {
            let ways = self.ways(program).await;
            let attempt = async |way: &Way, staging: &Staging| match *way {
                Way::Conda(conda, package) => {
                    managers::conda_install(conda, package, name, version, staging).await
                }
                Way::Go(go, package) => {
                    managers::go_install(&self.go(go).await?, package, name, version, staging).await
                }
                Way::Download(download) => {
                    download::install(download, self.mirror.as_deref(), name, version, staging)
                        .await
                }
            };
            let filled = fill(&entry, contents, &ways, attempt).await;
            filled.map_err(|failures| self.dead_end(program, failures))?;
        }
        Ok(entry.join(binary))
    }

    /// The ways that this machine has to get a program, in the order in which they are tried.
    async fn ways<'a>(&'a self, program: &'a Program) -> Vec<Way<'a>> {
        let mut ways = Vec::new();
        if let (Some(conda), Some(package)) = (&self.conda, &program.conda) {
            ways.push(Way::Conda(conda, package));
        }
        let mut download = program.download.iter().filter(|d| download::fits(d));
        if let Some(package) = &program.go {
            for go in self.toolchains().await {
                // A download is quicker than installing Go and building.
                if let Toolchain::Pinned = go {
                    ways.extend(download.next().map(Way::Download));
                }
                ways.push(Way::Go(go, package));
            }
        }
        ways.extend(download.map(Way::Download));
        ways
    }

    /// The user's Go, and the pinned one unless it could do no better.
    async fn toolchains(&self) -> Vec<Toolchain<'_>> {
        let Some(go) = &self.go else {
            return vec![Toolchain::Pinned];
        };
        match managers::go_replaces(go, &Definition::core("go").program.version).await {
            true => vec![Toolchain::OnPath(go)],
            false => vec![Toolchain::OnPath(go), Toolchain::Pinned],
        }
    }

    /// How each way failed, and which ways this machine lacks.
    fn dead_end(&self, program: &Program, mut failures: Vec<String>) -> String {
        if !program.download.as_ref().is_some_and(download::fits) && program.go.is_none() {
            let platform = format!("{}/{}", download::os(), download::arch());
            failures.push(match (&program.conda, &self.conda) {
                (Some(_), None) => format!(
                    "it has no download for {platform}; install micromamba, mamba or conda, \
                     in case conda-forge has a build"
                ),
                _ => format!(
                    "it has no download for {platform}, so this sandbox cannot be installed here; \
                     use a Linux machine, or another cluster with `--kubeconfig`"
                ),
            });
        }
        failures.join("\n")
    }

    /// Where a path of the program's Go module is, once its top folder has been copied.
    pub async fn in_module(&self, definition: &Definition, path: &Path) -> Result<PathBuf, Error> {
        // A kustomization refers to the folders beside it.
        let mut steps = path.iter();
        let top = [PathBuf::from(steps.next().unwrap_or_default())];
        let copied = self.module_folders(definition, "manifests", &top).await;
        let copied = copied.map_err(|cause| Error::Install {
            name: definition.name.clone(),
            cause,
        })?;
        Ok(copied
            .iter()
            .map(PathBuf::as_path)
            .chain(steps.map(Path::new))
            .collect())
    }

    /// Copies folders out of the program's Go module, which Go may evict at any time.
    async fn module_folders(
        &self,
        definition: &Definition,
        purpose: &str,
        folders: &[PathBuf],
    ) -> Result<Vec<PathBuf>, String> {
        let Definition { name, program, .. } = definition;
        let module = program.go.as_ref().and_then(|go| go.module.as_ref());
        let Some(module) = module.filter(|_| !folders.is_empty()) else {
            return Ok(Vec::new());
        };
        let entry = self
            .cache
            .join(format!("{name}-{}-{purpose}", program.version));
        if !folders.iter().all(|folder| entry.join(folder).exists()) {
            let attempt = async |go: &Toolchain, staging: &Staging| {
                let go = self.go(*go).await?;
                managers::go_copy(&go, module, &program.version, folders, staging).await
            };
            let filled = fill(&entry, folders, &self.toolchains().await, attempt).await;
            filled.map_err(|failures| failures.join("\n"))?;
        }
        Ok(folders.iter().map(|folder| entry.join(folder)).collect())
    }

    async fn go(&self, toolchain: Toolchain<'_>) -> Result<PathBuf, String> {
        if let Toolchain::OnPath(go) = toolchain {
            return Ok(go.to_owned());
        }
        let pinned = Definition::core("go");
        let installed = Box::pin(self.binary(&pinned)).await;
        installed.map_err(|cause| {
            let version = &pinned.program.version;
            format!("Go {version} is not on `PATH`, and did not install: {cause}")
        })
    }
}

/// Fills a cache entry by the first of `ways` that works, or gives the failure of each.
async fn fill<W>(
    entry: &Path,
    contents: &[PathBuf],
    ways: &[W],
    attempt: impl AsyncFn(&W, &Staging) -> Result<(), String>,
) -> Result<(), Vec<String>> {
    let mut failures = Vec::new();
    for way in ways {
        if !failures.is_empty() {
            _ = writeln!(io::stderr(), "that failed, so the next way is tried");
        }
        let staging = Staging::unless_cached(entry, contents).await;
        let Some(staging) = staging.map_err(|cause| vec![cause])? else {
            return Ok(());
        };
        match attempt(way, &staging).await.and_then(|()| staging.commit()) {
            Ok(()) => return Ok(()),
            Err(cause) => failures.push(cause),
        }
    }
    Err(failures)
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join(name));
    std::path::absolute(candidates.find(|path| path.is_file())?).ok()
}

/// Runs one step of an install, and shows on stderr that it goes on.
async fn with_progress<T>(doing: &str, step: impl Future<Output = T>) -> T {
    let start = std::time::Instant::now();
    _ = writeln!(io::stderr(), "{doing} (once)");
    let style =
        indicatif::ProgressStyle::with_template("{spinner} {elapsed}").expect("a valid template");
    let spinner = indicatif::ProgressBar::new_spinner()
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(120));
    let mut step = std::pin::pin!(step);
    loop {
        match tokio::time::timeout(std::time::Duration::from_secs(30), &mut step).await {
            Ok(outcome) => return outcome,
            Err(_) if spinner.is_hidden() => {
                _ = writeln!(
                    io::stderr(),
                    "  still at it after {}s",
                    start.elapsed().as_secs()
                )
            }
            Err(_) => {}
        }
    }
}
