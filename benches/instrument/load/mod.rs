//! The `load` verb beside kperf on a real API server, and beside wrk on a trivial one.

mod api_server;
mod shards;
mod trivial;

use serde_json::{Value, json};

use crate::child::{Folder, Usage};
use crate::sandbox::Sandbox;
use crate::table::{Target, heading, row};
use crate::{Options, Result, exact, tools};

/// Runs perfdsl on one sandbox.
struct Bench<'a> {
    options: &'a Options,
    sandbox: Sandbox,
}

/// One run of a load.
struct Measured {
    usage: Usage,
    records: Value,
}

pub async fn run(options: &Options) -> Result {
    let sandbox = Sandbox::up(options, &[]).await?;
    let (bench, server) = (Bench { options, sandbox }, trivial::Server::start().await?);
    // The watchers go last, since the API server is busy for a while after them.
    trivial::run(&bench, &server).await?;
    shards::run(&bench, &server).await?;
    api_server::run(&bench).await?;
    drop(bench);

    let load =
        json!({"load": {"http": server.url}, "rate": format!("{}/s", trivial::RATE), "for": "5m"});
    let (beside, alone) = (
        exact::stamp_error(options, Some(load)).await?,
        exact::stamp_error(options, None).await?,
    );
    heading(
        &format!("Stamps beside a load of {}/s", trivial::RATE),
        "Without the load",
    );
    let work = "a milestone's distance from the watcher, median";
    row(work, "ms", beside, Some(alone), Target::Under(2.0));
    Ok(())
}

/// A scenario of one load, which records its count, its rate and `more`.
fn scenario(mut step: Value, more: &[(&str, &str)]) -> Value {
    step["as"] = "sent".into();
    let mut record =
        json!({"answered": "delta(sent.requests_total)", "speed": "rate(sent.requests_total)"});
    for (name, expression) in more {
        record[name] = (*expression).into();
    }
    json!({"name": "Instrument", "phases": [{"phase": "load", "steps": [step, {"record": record}]}]})
}

impl Bench<'_> {
    /// `wrapper` is a command that runs its arguments, such as `taskset`.
    async fn measure(&self, wrapper: &[String], scenario: &Value) -> Result<Measured> {
        self.perfdsl(wrapper, &["run"], scenario).await?
    }

    /// The inner error is for a run that saved no results. Of a Job's shards, only the first saves any.
    async fn perfdsl(
        &self,
        wrapper: &[String],
        command: &[&str],
        scenario: &Value,
    ) -> Result<Result<Measured>> {
        let folder = Folder::new()?;
        folder.write("scenario.yaml", &format!("{scenario:#}"))?;
        let perfdsl = self.options.perfdsl.to_string_lossy();
        let words = wrapper.iter().map(String::as_str).chain([&*perfdsl]);
        let words = [
            &Vec::from_iter(words),
            command,
            &["scenario.yaml", "--namespace=default", "--keep"],
        ]
        .concat();
        let usage = folder
            .run(words[0].as_ref(), &words[1..], &self.sandbox.kubeconfig)
            .await?;
        let records =
            tools::results(&folder).map(|mut results| results["phases"][0]["records"].take());
        Ok(records.map(|records| Measured { usage, records }))
    }
}

impl Measured {
    /// Not a number if perfdsl gave no figure, as when it was the limit. That misses any target.
    fn figure(&self, name: &str) -> f64 {
        let record = &self.records[name];
        record
            .get("value")
            .unwrap_or(record)
            .as_f64()
            .unwrap_or(f64::NAN)
    }
}

/// A wrapper that keeps a program to the `nth` of this process's cores.
fn on_core(nth: usize) -> Result<Vec<String>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let list = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let mut cores = Vec::new();
    for range in list.ok_or("the kernel lists no cores")?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<usize>()?..=last.parse()?);
    }
    Ok(vec![
        "taskset".into(),
        "-c".into(),
        cores[nth % cores.len()].to_string(),
    ])
}
