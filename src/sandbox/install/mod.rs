//! Finds each program, and installs into the user's cache those that are lacking.

mod cache;
mod download;
mod managers;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Error;
use super::definition::Definition;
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
        crds.extend(
            self.module_folders(definition)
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
        if let Some(staging) = Staging::unless_cached(&entry, std::slice::from_ref(&binary)).await?
        {
            let download = program.download.as_ref().filter(|d| download::fits(d));
            if let (Some(package), Some(conda)) = (&program.conda, &self.conda) {
                managers::conda_install(conda, package, name, version, &staging).await?;
            } else if let Some(package) = &program.go
                && (self.go.is_some() || download.is_none())
            {
                managers::go_install(&self.go().await?, package, name, version, &staging).await?;
            } else if let Some(download) = download {
                download::install(download, self.mirror.as_deref(), name, version, &staging)
                    .await?;
            } else {
                let os = download::os();
                return Err(match program.conda {
                    Some(_) => {
                        format!("it has no download for {os}; install micromamba, mamba or conda")
                    }
                    None => format!("it has no download for {os}"),
                });
            }
            staging.commit()?;
        }
        Ok(entry.join(binary))
    }

    /// Copies folders of CRDs out of the program's Go module, which Go may evict at any time.
    async fn module_folders(&self, definition: &Definition) -> Result<Vec<PathBuf>, String> {
        let Definition {
            name,
            program,
            crds,
            ..
        } = definition;
        let module = program.go.as_ref().and_then(|go| go.module.as_ref());
        let Some(module) = module.filter(|_| !crds.module.is_empty()) else {
            return Ok(Vec::new());
        };
        let entry = self.cache.join(format!("{name}-{}-crds", program.version));
        let folders: Vec<PathBuf> = crds.module.iter().map(PathBuf::from).collect();
        if let Some(staging) = Staging::unless_cached(&entry, &folders).await? {
            managers::go_copy(
                &self.go().await?,
                module,
                &program.version,
                &folders,
                &staging,
            )
            .await?;
            staging.commit()?;
        }
        Ok(folders.iter().map(|folder| entry.join(folder)).collect())
    }

    async fn go(&self) -> Result<PathBuf, String> {
        if let Some(go) = &self.go {
            return Ok(go.clone());
        }
        let toolchain = Definition::core("go");
        let installed = Box::pin(self.binary(&toolchain)).await;
        installed.map_err(|cause| {
            format!("it needs Go, which is not on `PATH` and did not install: {cause}")
        })
    }
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn on_path(name: &str) -> Option<PathBuf> {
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
