//! Waiting for a Job, and bringing back what it stored.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::{Instant, sleep};

use super::keeper::Status;
use super::kinds::built_in;
use super::{Names, archive};
use crate::cluster::secret_data::{decode, from_base64};
use crate::cluster::{self, Client, items};

/// A pod that shows no sign of life for this long, while the API server answers, is lost.
const SILENCE: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A reply this slow means that the server was away, and the pod could not write either.
const SLOW: Duration = Duration::from_secs(4);

/// How a Job stands.
pub enum End {
    /// With its exit status, and why its last results could not be stored.
    Exited(u8, Option<String>),
    Running,
    /// With what Kubernetes says about it.
    Died(String),
}

pub struct Collected {
    pub end: End,
    pub folders: Vec<PathBuf>,
    /// There is no Job to tell whether these are the results that were meant.
    pub orphaned: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no {0}; `--namespace` says where to look")]
    NoJob(String),
    #[error("{0} has not started a run{1}")]
    NotStarted(String, String),
    #[error("{0}, a part of the results, is missing")]
    Missing(String),
    #[error("cannot unpack the results in `{0}`: {1}")]
    Unpack(PathBuf, std::io::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
}

impl Error {
    pub fn is_usage(&self) -> bool {
        matches!(self, Error::NoJob(_))
    }
}

/// Waits for the end if there is `patience`, which is how long the Job may take to start.
pub async fn collect(
    client: &Client,
    names: &Names,
    patience: Option<Duration>,
    out: &Path,
) -> Result<Collected, Error> {
    let (name, began) = (names.own("jobs"), Instant::now());
    let (mut beat, mut heard) = (None, began);
    loop {
        let asked = Instant::now();
        // In this order, a Job that has ended has written all that it will.
        let job = client.read(&name).await?;
        let state = client.read(&names.state()).await?.unwrap_or_default();
        let is_its =
            |status: &Status| (job.as_ref()).is_none_or(|job| job["metadata"]["uid"] == status.job);
        let Some(status) = decode(&state["data"]["status"]).filter(is_its) else {
            let job = job.ok_or_else(|| Error::NoJob(name.to_string()))?;
            if has_ended(&job) || patience.is_none_or(|patience| began.elapsed() > patience) {
                let why = troubles(client, names, &job).await;
                return Err(Error::NotStarted(name.to_string(), why));
            }
            sleep(LOOK_EVERY).await;
            continue;
        };
        if beat.replace(status.beat) != Some(status.beat) || asked.elapsed() > SLOW {
            heard = Instant::now();
        }
        let end = match status.exit {
            Some(exit) => End::Exited(exit, status.problem),
            None if patience.is_none() => End::Running,
            None if heard.elapsed() > SILENCE => End::Died(match &job {
                Some(job) => troubles(client, names, job).await,
                None => String::new(),
            }),
            None => {
                sleep(LOOK_EVERY).await;
                continue;
            }
        };
        let mut packed = Vec::new();
        for part in names.parts(status.parts) {
            let object = client.read(&part).await?.unwrap_or_default();
            let bytes = from_base64(&object["binaryData"]["part"]);
            packed.extend(bytes.ok_or_else(|| Error::Missing(part.to_string()))?);
        }
        let unpack = |packed: &[u8]| match packed {
            [] => Ok(vec![]),
            _ => archive::unpack(packed, out).map_err(|error| Error::Unpack(out.into(), error)),
        };
        let folders = unpack(&packed)?;
        // A journal that the run still writes would soon be out of date.
        if !matches!(end, End::Running) {
            unpack(&from_base64(&state["data"]["journals"]).unwrap_or_default())?;
        }
        return Ok(Collected {
            end,
            folders,
            orphaned: job.is_none(),
        });
    }
}

fn has_ended(job: &Json) -> bool {
    let is_final = |condition: &Json| {
        condition["status"] == "True"
            && (condition["type"] == "Complete" || condition["type"] == "Failed")
    };
    items(&job["status"]["conditions"]).any(is_final)
}

/// What the Job's and its pods' statuses give as reasons, a line each.
async fn troubles(client: &Client, names: &Names, job: &Json) -> String {
    let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
    let line = |whose: &str, about: &Json| {
        let said = format!("{} {}", text(&about["reason"]), text(&about["message"]));
        format!("\n  {whose}: {}", said.trim())
    };
    let conditions = items(&job["status"]["conditions"]).filter(|c| c["status"] == "True");
    let mut lines: Vec<_> = conditions.map(|about| line("the Job", about)).collect();
    let path = format!(
        "{}?labelSelector=batch.kubernetes.io/controller-uid%3D{}",
        built_in("pods").path(Some(&names.namespace), None),
        text(&job["metadata"]["uid"])
    );
    let pods = client.get("list", &path, "application/json").await;
    let pods: Json = serde_json::from_slice(&pods.unwrap_or_default()).unwrap_or_default();
    for pod in items(&pods["items"]).take(5) {
        let (status, whose) = (
            &pod["status"],
            format!("pod {}", text(&pod["metadata"]["name"])),
        );
        let state = &status["containerStatuses"][0]["state"];
        let unmet = items(&status["conditions"]).filter(|c| c["status"] == "False");
        let mut reasons = [status, &state["waiting"], &state["terminated"]]
            .into_iter()
            .chain(unmet);
        let reason = reasons.find(|about| about["reason"].is_string());
        lines.extend(reason.map(|about| line(&whose, about)));
    }
    lines.dedup();
    let Names { job, namespace } = names;
    format!(
        "{}\n  see `kubectl describe job/{job} -n {namespace}`, and `kubectl logs`",
        lines.concat()
    )
}
