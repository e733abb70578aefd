//! `profile`. The step only places an order, so that it takes none of its phase's time.

use std::io;
use std::time::Duration;

use futures::future::join_all;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::metrics::{self, Connection, Pods, Target, pprof};
use crate::plan::{Endpoint, Profile};
use crate::results;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::text::seconds;

const FOLDER: &str = "profiles";
/// A CPU profile that ends this soon after its phase is not worth a warning.
const SLIGHT_OVERRUN: Duration = Duration::from_secs(1);

/// What the phase under way has asked for, by source and kind.
pub type Orders = IndexMap<(usize, &'static str), Order>;

pub enum Order {
    /// To be taken when the phase ends.
    Snapshot,
    Cpu(Recording),
}

/// Dropping it hangs up, which ends the profile.
pub struct Recording {
    length: Duration,
    reply: JoinHandle<Result<pprof::Profile, metrics::Error>>,
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.reply.abort();
    }
}

impl Run<'_> {
    pub async fn profile(&self, profile: &Profile) -> Result<(), Stop> {
        let mut orders = self.profiles.borrow_mut();
        for &kind in &profile.kinds {
            let key = (profile.source, kind);
            if kind != pprof::CPU {
                orders.insert(key, Order::Snapshot);
            } else if !orders.contains_key(&key) {
                let (server, length) = (self.profile_server(profile.source)?, profile.cpu_length);
                let recording = Recording {
                    length,
                    reply: tokio::spawn(async move { pprof::fetch(&server, kind, length).await }),
                };
                orders.insert(key, Order::Cpu(recording));
            }
        }
        Ok(())
    }

    pub(super) fn profile_server(&self, source: usize) -> Result<Connection, Stop> {
        let place = &self.context.plan.sources[source].pprof;
        if let Endpoint::Process { name, path } = place
            && let Some(endpoint) = self.sandbox.and_then(|sandbox| sandbox.pprof(name))
            && let Some(server) = Connection::local(vec![endpoint], path)
        {
            return Ok(server);
        }
        let server = self.connect(place)?;
        if let Some(scraped) = &self.sources[source] {
            server.choose_like(scraped.connection());
        }
        Ok(server)
    }

    /// Saves all that the phase ordered. Its clock has stopped. A CPU profile has until `deadline`.
    pub async fn save_profiles(&self, deadline: Instant) -> Result<(), Stop> {
        let orders = self.profiles.take();
        if orders.is_empty() {
            return Ok(());
        }
        let phase = self
            .context
            .recorder
            .results()
            .phases
            .last()
            .map(|phase| phase.name.clone());
        let phase = self.context.plan.secrets.hide(&phase.unwrap_or_default());
        let saves = orders.into_iter().map(async |((source, kind), order)| {
            let name = &self.context.plan.sources[source].name;
            let saved = self
                .save_profile(&phase, source, kind, order, deadline)
                .await;
            saved.map_err(|why| {
                Stop::broken(format!(
                    "after phase `{phase}`: no {kind} profile of `{name}`: {why}"
                ))
            })
        });
        let mut outcome = Ok(());
        for saved in self.showing("profile", String::new, join_all(saves)).await {
            match saved {
                Ok(saved) => self
                    .context
                    .recorder
                    .in_phase(|phase| phase.profiles.push(saved)),
                Err(stop) => outcome = outcome.and(Err(stop)),
            }
        }
        outcome
    }

    async fn save_profile(
        &self,
        phase: &str,
        source: usize,
        kind: &str,
        order: Order,
        deadline: Instant,
    ) -> Result<results::Profile, Stop> {
        let (recorder, name) = (
            self.context.recorder,
            &self.context.plan.sources[source].name,
        );
        let now = Instant::now();
        let (length, reply) = match order {
            Order::Snapshot => {
                let server = self.profile_server(source)?;
                (None, pprof::fetch(&server, kind, Duration::ZERO).await)
            }
            Order::Cpu(mut recording) => {
                let reply = timeout_at(deadline, &mut recording.reply).await;
                let reply = reply.map_err(|_| Stop::broken("the run ended before it did"))?;
                let reply = reply.map_err(Stop::broken)?;
                (Some(recording.length), reply)
            }
        };
        for warning in self.context.pod_access.take_warnings() {
            recorder.warn_in_phase(warning);
        }
        let pprof::Profile {
            body,
            started: from,
            pod,
        } = reply.map_err(Stop::broken)?;
        let server = &self.context.plan.sources[source].pprof;
        if let (Endpoint::Cluster(Target::Pods(Pods { all: true, .. })), Some(pod)) = (server, pod)
        {
            recorder.warn_in_phase(format!("the profiles of `{name}` are of pod `{pod}` alone"));
        }
        let overrun = length.map(|length| (from + length).saturating_duration_since(now));
        if let Some(overrun) = overrun.filter(|overrun| *overrun > SLIGHT_OVERRUN) {
            recorder.warn_in_phase(format!(
                "the CPU profile of `{name}` outlasted the phase by {}, and the run waited for it",
                seconds(overrun.as_secs_f64())
            ));
        }
        let file = format!("{FOLDER}/{}.{}.{kind}.pprof", plain(phase), plain(name));
        let folder = &self.context.options.folder;
        let write = async {
            tokio::fs::create_dir_all(folder.join(FOLDER)).await?;
            tokio::fs::write(folder.join(&file), body).await
        };
        let unwritable = |error: io::Error| Stop::broken(format!("cannot write `{file}`: {error}"));
        write.await.map_err(unwritable)?;
        Ok(results::Profile {
            source: name.clone(),
            kind: kind.into(),
            file,
            started: recorder.moment(from),
            seconds: length.unwrap_or_default().as_secs_f64(),
        })
    }
}

/// A part of a file's name that no other text gives.
fn plain(text: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED)
}
