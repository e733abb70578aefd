//! `perfdsl pod`: what each pod of a Job runs.

use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use crate::cli::loading;
use crate::cli::{BROKEN, INVALID, duration, fail, tell};
use crate::cluster::{self, RestConfig};
use crate::job::{Keeper, Names, UID_VARIABLE};
use crate::plan::RunInfo;
use crate::run::{self, Coordinator, Link, Role, Signals};
use crate::syntax::Diagnostics;

/// Kubernetes sets it in the pods of an Indexed Job.
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[arg(long)]
    job: String,
    #[arg(long)]
    job_namespace: String,
    #[arg(long)]
    shards: usize,
    #[arg(long, value_parser = duration)]
    start_timeout: Duration,
    /// A JSON list of pairs, as for `--set`
    #[arg(long)]
    set_from: Option<PathBuf>,
    #[command(flatten)]
    run: super::Args,
}

pub async fn run(args: Args) -> ExitCode {
    // Here and below, boxes keep nested futures from multiplying in size on the stack.
    Box::pin(args.serve()).await.unwrap_or_else(|code| code)
}

impl Args {
    async fn serve(mut self) -> Result<ExitCode, ExitCode> {
        let unset = |name| {
            fail(
                INVALID,
                format!("`{name}` is not set as a Job would set it"),
            )
        };
        let uid = std::env::var(UID_VARIABLE)
            .ok()
            .filter(|uid| !uid.is_empty());
        let uid = uid.ok_or_else(|| unset(UID_VARIABLE))?;
        let index = std::env::var(INDEX_VARIABLE)
            .ok()
            .and_then(|text| text.parse().ok());
        let index = index.or((self.shards == 1).then_some(0));
        let index =
            (index.filter(|index| *index < self.shards)).ok_or_else(|| unset(INDEX_VARIABLE))?;
        if let Some(path) = &self.set_from {
            let pairs = std::fs::read(path).ok();
            let pairs: Option<Vec<_>> = pairs.and_then(|text| serde_json::from_slice(&text).ok());
            let unreadable = || fail(INVALID, format!("cannot read `{}`", path.display()));
            self.run.values.set.extend(pairs.ok_or_else(unreadable)?);
        }
        cluster::share_names(&uid, index, self.shards);

        // A client of its own, so that none of this counts as a run's requests.
        let (target, client) = self.run.cluster.connect().await?;
        let names = Names {
            job: self.job,
            namespace: self.job_namespace,
        };
        let (epoch, patience) = (Instant::now(), self.start_timeout);
        let link = |shard, role| Link::new(&client, names.link(shard), role, &uid, epoch, patience);
        if index > 0 {
            return follow(&self.run, &link(index, Role::Follower), &target).await;
        }
        let keeper = Keeper::claim(&client, &names, &uid, &self.run.out).await;
        let keeper = keeper.map_err(|error| fail(BROKEN, error))?;
        let links = (1..self.shards).map(|shard| link(shard, Role::Leader));
        let coordinator = Rc::new(Coordinator::new(names.scraper(), links.collect(), epoch));
        (self.run.coordinator, self.run.yes) = (Some(coordinator.clone()), true);
        let runs = async {
            let code = coordinator.during(Box::pin(super::run(self.run))).await;
            // An `ExitCode` does not tell its number.
            (0..=u8::MAX).find(|&n| code == n.into()).unwrap_or(BROKEN)
        };
        let exit = keeper.during(Box::pin(runs)).await;
        let unstored = |error| fail(BROKEN, format!("cannot store the results: {error}"));
        exit.map(ExitCode::from).map_err(unstored)
    }
}

async fn follow(
    args: &super::Args,
    link: &Link,
    target: &RestConfig,
) -> Result<ExitCode, ExitCode> {
    let signals = Signals::listen().map_err(|error| fail(BROKEN, error))?;
    let mut problems = Diagnostics::default();
    let loaded = args.values.load(&args.file, false, &mut problems);
    let loaded = loaded.filter(|_| loading::show(&problems)).ok_or(INVALID)?;
    let plan = |name: Option<&str>, run: &RunInfo| {
        let variant = (loaded.variants.iter()).find(|variant| variant.name.as_deref() == name)?;
        tell(&format!(
            "taking part in {}, which shard 0 reports on",
            run.id
        ));
        loaded.plan(variant, run, &mut Diagnostics::default())
    };
    match run::follow(link, target, plan, &signals).await {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(stop) => Err(fail(BROKEN, stop)),
    }
}
