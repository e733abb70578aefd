//! Arguments and exit statuses.

mod cleanup;
mod collect;
mod compare;
mod eval;
mod export;
mod help;
mod history;
mod init;
mod job;
mod labels;
mod list;
mod live;
mod loading;
mod metrics;
mod plan;
mod report;
mod run;
mod sandbox;
mod scaling;
mod stored;
mod validate;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use clap::{ArgAction, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::cluster::{self, Client, RestConfig};

/// A check, wait, hold or gate failed, or a comparison or a history found a regression.
const FAILED: u8 = 1;
/// Bad usage or an invalid scenario; nothing was touched.
const INVALID: u8 = 2;
/// The run could not be carried out.
const BROKEN: u8 = 3;
/// The runs show no regression or broken gate, and cannot rule one out.
const INCONCLUSIVE: u8 = 4;

/// As the main thread has, which is what the limits on nesting are made for.
const STACK_BYTES: usize = 8 << 20;

/// The first failure to print. It is reported last, so that a run still saves and cleans up.
static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();

#[derive(Parser)]
#[command(version, about, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log more: once for progress, twice for each request. RUST_LOG overrides it
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Compare(compare::Args),
    History(history::Args),
    Scaling(scaling::Args),
    Export(export::Args),
    Validate(validate::Args),
    Plan(plan::Args),
    Report(report::Args),
    Job(job::Args),
    Collect(collect::Args),
    #[command(hide = true)]
    Pod(run::pod::Args),
    Cleanup(cleanup::Args),
    Sandbox(sandbox::Args),
    Eval(eval::Args),
    Metrics(metrics::Args),
    List(list::Args),
    Init(init::Args),
    /// Print the JSON Schema of scenarios, fragments and includes, for editors
    Schema,
    Completions(help::Completions),
}

/// The arguments that choose a cluster.
#[derive(clap::Args)]
struct Kubeconfig {
    /// The kubeconfig to use, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Kubeconfig {
    async fn load(&self) -> Result<Option<RestConfig>, cluster::Error> {
        RestConfig::load(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    /// For a command that cannot do without a cluster. Prints what goes wrong.
    async fn connect(&self) -> Result<(RestConfig, Client), ExitCode> {
        let absent = || {
            fail(
                INVALID,
                "there is no kubeconfig; name one with `--kubeconfig`, or get one from `perfdsl sandbox up`",
            )
        };
        let target = self.load().await.map_err(|error| fail(INVALID, error))?;
        let target = target.ok_or_else(absent)?;
        let client = Client::connect(&target).await;
        Ok((target, client.map_err(|error| fail(BROKEN, error))?))
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let code = execute();
    let Some(error) = STDOUT_ERROR.get() else {
        return code;
    };
    let broken = fail(BROKEN, format!("cannot write to stdout: {error}"));
    if code == ExitCode::SUCCESS {
        broken
    } else {
        code
    }
}

fn execute() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return help::exit(&error),
    };
    start_logging(cli.verbose);
    crate::tls::install_provider();
    let runtime = match tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
    {
        Ok(runtime) => runtime,
        Err(error) => return fail(BROKEN, error),
    };
    let code = runtime.block_on(async {
        match cli.command {
            Command::Run(args) => run::run(args).await,
            Command::Compare(args) => compare::run(&args),
            Command::History(args) => history::run(&args),
            Command::Scaling(args) => scaling::run(&args),
            Command::Export(args) => export::run(&args),
            Command::Validate(args) => validate::run(args).await,
            Command::Plan(args) => plan::run(&args),
            Command::Report(args) => report::run(&args),
            Command::Job(args) => job::run(args).await,
            Command::Collect(args) => collect::run(args).await,
            Command::Pod(args) => run::pod::run(args).await,
            Command::Cleanup(args) => cleanup::run(args).await,
            Command::Sandbox(args) => sandbox::run(args).await,
            Command::Eval(args) => eval::run(args).await,
            Command::Metrics(args) => metrics::run(args).await,
            Command::List(args) => list::run(&args),
            Command::Init(args) => init::run(&args),
            Command::Schema => {
                say(crate::shipped::SCHEMA);
                ExitCode::SUCCESS
            }
            Command::Completions(args) => help::completions(&args),
        }
    });
    // After a second signal, nothing that is still under way is waited for.
    runtime.shutdown_background();
    code
}

fn start_logging(verbose: u8) {
    // kube logs every 5xx as an error, also those that a retry makes up for.
    let level = ["warn", "info", "debug", "trace"][usize::from(verbose).min(3)];
    let default = || EnvFilter::new(format!("warn,kube_client=off,perfdsl={level}"));
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| default()))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
}

/// Writes a line to stdout.
fn say(text: &str) {
    note_printing(writeln!(io::stdout(), "{}", text.trim_end()));
}

/// A closed pipe is no error: its reader, such as `head`, has all that it wants.
fn note_printing(outcome: io::Result<()>) {
    if let Err(error) = outcome.and_then(|()| io::stdout().flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        _ = STDOUT_ERROR.set(error);
    }
}

/// Writes a line to stderr, where a failure has nowhere to be reported.
fn tell(text: &str) {
    _ = writeln!(io::stderr(), "{text}");
}

fn fail(code: u8, error: impl std::fmt::Display) -> ExitCode {
    tell(&format!("error: {error}"));
    ExitCode::from(code)
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    crate::syntax::units::parse_duration(text)
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a duration such as `300ms` or `5m`")
}

fn shell_word(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./:@".contains(c));
    if is_plain && !text.is_empty() {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "'\\''"))
    }
}
