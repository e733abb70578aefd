//! Keeping a copy of the run folders in the cluster, where it outlives the pod.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::Names;
use super::archive::{self, Listing};
use super::names::{PARTS, stub};
use crate::cluster::secret_data::{decode, encode, to_base64};
use crate::cluster::{self, Client, JOURNAL};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const BEAT: Duration = Duration::from_secs(4);
/// A ConfigMap or a Secret holds 1 MiB.
const PART_BYTES: usize = 1000 << 10;
/// While the runs go on, copies are spaced so as to add no more than this to the cluster's load.
const BYTES_A_SECOND: f64 = 50_000.0;

/// What the state Secret holds under `status`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    /// The Job's UID.
    pub job: String,
    pub beat: u64,
    /// The parts that hold the latest whole copy.
    pub parts: Range<usize>,
    /// Set once the runs are over.
    pub exit: Option<u8>,
    /// Why that copy is not the final one.
    pub problem: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an earlier pod of this Job has begun its runs; to run again, make a new Job")]
    Repeated,
    #[error("{0} is missing")]
    Missing(String),
    #[error("compressed, the {0} would be over the limit of {1} KiB")]
    TooLarge(&'static str, usize),
    #[error("cannot pack the results: {0}")]
    Pack(#[from] std::io::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
}

pub struct Keeper {
    client: Client,
    names: Names,
    folder: PathBuf,
    owner: Json,
    status: Status,
    /// The cluster has yet to learn which parts are the latest, so neither copy may be touched.
    unannounced: bool,
    stored: Listing,
    stored_journals: Listing,
    next_copy: Instant,
    next_beat: Instant,
}

impl Keeper {
    /// Takes the state over from any earlier Job of this name. `job` is this one's UID.
    pub async fn claim(
        client: &Client,
        names: &Names,
        job: &str,
        folder: &Path,
    ) -> Result<Keeper, Error> {
        let state = names.state();
        let secret = client.read(&state).await?;
        let secret = secret.ok_or_else(|| Error::Missing(state.to_string()))?;
        // Kubernetes may start a pod twice, which would double the load.
        if decode(&secret["data"]["status"]).is_some_and(|status: Status| status.job == job) {
            return Err(Error::Repeated);
        }
        let mut keeper = Keeper {
            client: client.clone(),
            names: names.clone(),
            folder: folder.to_owned(),
            owner: json!({
                "apiVersion": "v1", "kind": "Secret",
                "name": state.name, "uid": secret["metadata"]["uid"],
            }),
            status: Status {
                job: job.to_owned(),
                ..Status::default()
            },
            unannounced: false,
            stored: vec![],
            stored_journals: vec![],
            next_copy: Instant::now(),
            next_beat: Instant::now(),
        };
        keeper.announce(json!({"journals": null})).await?;
        Ok(keeper)
    }

    /// Stores what `runs` writes as it goes on, and at last its exit status, which it returns.
    pub async fn during(mut self, runs: impl Future<Output = u8>) -> Result<u8, Error> {
        // A copy that is under way is finished, since its parts are in no known state otherwise.
        let (end, mut ended) = oneshot::channel();
        let keep = async {
            let mut last_trouble = None;
            while timeout(LOOK_EVERY, &mut ended).await.is_err() {
                let trouble = self.catch_up().await.err().map(|error| error.to_string());
                if let Some(new) = trouble.as_ref().filter(|_| trouble != last_trouble) {
                    tracing::warn!("cannot store the results so far: {new}");
                }
                last_trouble = trouble;
            }
        };
        let work = async {
            let exit = runs.await;
            _ = end.send(());
            exit
        };
        let (exit, ()) = tokio::join!(work, keep);
        self.next_copy = Instant::now();
        let stored = self.catch_up().await;
        self.status.exit = Some(exit);
        self.status.problem = stored.as_ref().err().map(Error::to_string);
        self.announce(json!({})).await?;
        stored.map(|()| exit)
    }

    async fn catch_up(&mut self) -> Result<(), Error> {
        if self.unannounced || Instant::now() >= self.next_beat {
            self.announce(json!({})).await?;
        }
        let (journals, files): (Listing, Listing) = archive::list(&self.folder)
            .into_iter()
            .partition(|(path, ..)| path.ends_with(JOURNAL));
        let journals = self.store_journals(journals).await;
        if files != self.stored && Instant::now() >= self.next_copy {
            self.store_results(files).await?;
        }
        journals
    }

    /// They may hold the values of others' Secrets, so they stay out of the ConfigMaps.
    async fn store_journals(&mut self, journals: Listing) -> Result<(), Error> {
        if journals == self.stored_journals {
            return Ok(());
        }
        let packed = self.pack(&journals, 0o600).await?;
        if packed.len() > PART_BYTES {
            return Err(Error::TooLarge("journal", PART_BYTES >> 10));
        }
        self.announce(json!({"journals": to_base64(&packed)}))
            .await?;
        self.stored_journals = journals;
        Ok(())
    }

    async fn store_results(&mut self, files: Listing) -> Result<(), Error> {
        let packed = self.pack(&files, 0o644).await?;
        self.next_copy =
            Instant::now() + Duration::from_secs_f64(packed.len() as f64 / BYTES_A_SECOND);
        if packed.len() > PARTS * PART_BYTES {
            return Err(Error::TooLarge("results", (PARTS * PART_BYTES) >> 10));
        }
        let first = if self.status.parts.contains(&0) {
            PARTS
        } else {
            0
        };
        let numbers = first..first + packed.len().div_ceil(PART_BYTES);
        let parts: Vec<_> = self.names.parts(numbers.clone()).collect();
        for (part, bytes) in parts.iter().zip(packed.chunks(PART_BYTES)) {
            let mut object = stub(part);
            object["metadata"]["ownerReferences"] = json!([self.owner]);
            object["binaryData"] = json!({"part": to_base64(bytes)});
            self.client.put(part, &object).await?;
            if Instant::now() >= self.next_beat {
                self.announce(json!({})).await?;
            }
        }
        (self.status.parts, self.stored) = (numbers, files);
        self.announce(json!({})).await
    }

    /// On another thread, so that it delays no request.
    async fn pack(&self, files: &Listing, mode: u32) -> std::io::Result<Vec<u8>> {
        let (folder, files) = (self.folder.clone(), files.clone());
        tokio::task::spawn_blocking(move || archive::pack(&folder, &files, mode)).await?
    }

    /// Writes the status, beside any other `data`.
    async fn announce(&mut self, mut data: Json) -> Result<(), Error> {
        self.status.beat += 1;
        self.unannounced = true;
        data["status"] = encode(&self.status);
        let patch = json!({"data": data});
        self.client.merge(&self.names.state(), &patch).await?;
        (self.unannounced, self.next_beat) = (false, Instant::now() + BEAT);
        Ok(())
    }
}
