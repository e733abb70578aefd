//! A folder of files, with the arguments and variables to run the program in it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use tempfile::TempDir;

use super::{Outcome, Running, cluster};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_perfdsl");

/// The program under test: this build's, unless `PERFDSL_UNDER_TEST` names another.
pub fn program() -> OsString {
    std::env::var_os("PERFDSL_UNDER_TEST").unwrap_or(PROGRAM.into())
}

/// What the sandbox needs to find and install its programs.
const INHERITED: [&str; 6] = [
    "PATH",
    "HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
];
const INHERITED_PREFIXES: [&str; 5] = ["PERFDSL_", "GO", "SSL_CERT_", "CONDA", "MAMBA"];

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Clones share the folder, which is removed with the last of them and of their outcomes.
#[derive(Clone)]
pub struct Case {
    folder: Arc<TempDir>,
    scenario: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

impl Case {
    /// An empty working directory.
    pub fn empty() -> Case {
        Case {
            folder: Arc::new(tempfile::tempdir().unwrap()),
            scenario: "scenario.yaml".into(),
            arguments: vec![],
            variables: vec![],
        }
    }

    /// Writes `scenario.yaml`, as [`Case::file`] does.
    pub fn new(scenario: &str) -> Case {
        Case::empty().file("scenario.yaml", scenario)
    }

    /// A scenario of the repository, such as `quickstart.yaml`.
    pub fn shipped(name: &str) -> Case {
        Case {
            scenario: repository("scenarios").join(name),
            ..Case::empty()
        }
    }

    /// Writes a file. Text that starts with a line break loses it, and its common indentation.
    pub fn file(self, name: &str, text: &str) -> Case {
        self.bytes(name, dedent(text))
    }

    /// Writes a file exactly.
    pub fn bytes(self, name: &str, content: impl AsRef<[u8]>) -> Case {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Copies a file of the repository's `fixtures` folder to the same name here.
    pub fn fixture(self, name: &str) -> Case {
        self.bytes(name, fs::read(repository("fixtures").join(name)).unwrap())
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Case {
        self.arguments.push(argument.as_ref().into());
        self
    }

    pub fn args<S: AsRef<OsStr>>(self, arguments: impl IntoIterator<Item = S>) -> Case {
        arguments.into_iter().fold(self, Case::arg)
    }

    /// Adds `--set NAME=VALUE`.
    pub fn set(self, name: &str, value: impl std::fmt::Display) -> Case {
        self.args(["--set", &format!("{name}={value}")])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Case {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Sets `KUBECONFIG`. Without one, `run` starts a sandbox of its own.
    pub fn kubeconfig(self, path: &Path) -> Case {
        self.env("KUBECONFIG", path)
    }

    /// Points the program at the shared [`cluster`].
    pub fn on_cluster(self) -> Case {
        self.kubeconfig(cluster().kubeconfig())
    }

    /// A path in the working directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn validate(&self) -> Outcome {
        self.start("validate").wait()
    }

    pub fn plan(&self) -> Outcome {
        self.start("plan").wait()
    }

    pub fn run(&self) -> Outcome {
        self.spawn().wait()
    }

    /// Starts `run`, and returns at once.
    pub fn spawn(&self) -> Running {
        self.start("run")
    }

    /// Runs the program with exactly these arguments, in the case's folder and environment.
    pub fn perfdsl(&self, arguments: &[&str]) -> Outcome {
        Running::start(self.command(program()).args(arguments), self.clone()).wait()
    }

    /// Any program, in the case's folder and environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| is_inherited(&name.to_string_lossy())))
            // A missing file hides the user's own clusters.
            .env("KUBECONFIG", self.path("no-kubeconfig"))
            .envs(self.variables.iter().cloned());
        command
    }

    /// The folder that `--out` names, or its default.
    pub(super) fn out(&self) -> PathBuf {
        let given = self
            .arguments
            .iter()
            .skip_while(|argument| *argument != "--out")
            .nth(1);
        self.folder
            .path()
            .join(given.map_or(Path::new("results"), Path::new))
    }

    fn start(&self, verb: &str) -> Running {
        let mut command = self.command(program());
        command.arg(verb).arg(&self.scenario).args(&self.arguments);
        Running::start(&mut command, self.clone())
    }
}

fn is_inherited(name: &str) -> bool {
    INHERITED.contains(&name)
        || INHERITED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
        || name.to_uppercase().ends_with("_PROXY")
}

fn dedent(text: &str) -> String {
    let Some(text) = text.strip_prefix('\n') else {
        return text.to_owned();
    };
    let filled = text.lines().filter(|line| !line.trim().is_empty());
    let indent = filled
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min()
        .unwrap_or(0);
    text.trim_end()
        .lines()
        .flat_map(|line| [line.get(indent..).unwrap_or(""), "\n"])
        .collect()
}
