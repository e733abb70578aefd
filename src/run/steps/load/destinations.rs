//! What shard 0 finds out before a load starts, so that any shard can send it.

use serde::{Deserialize, Serialize};

use crate::cluster::Kind;
use crate::metrics::{Target, rooted};
use crate::plan::eval::Outcome;
use crate::plan::load::{Call, Collection, Entry, Load, Objects};
use crate::plan::{Endpoint, Reference, manifest};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::shards::probes;
use crate::sandbox;

#[derive(Clone, Serialize, Deserialize)]
pub struct Destinations {
    /// One for each entry of the mix.
    pub of_entries: Vec<Destination>,
    /// A value for each of the load's `probes`.
    pub readings: Vec<Outcome>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Destination {
    Kind(Kind),
    /// Each by its namespace and name. There is at least one.
    Objects(Kind, Vec<(Option<String>, String)>),
    /// On the API server, taken in turn. There is at least one.
    Paths(Vec<String>),
    /// Its `url` has the path too.
    Url(sandbox::Endpoint),
}

impl Destination {
    pub fn kind(&self) -> Option<&Kind> {
        match self {
            Destination::Kind(kind) | Destination::Objects(kind, _) => Some(kind),
            Destination::Paths(_) | Destination::Url(_) => None,
        }
    }
}

impl Run<'_> {
    pub(super) async fn destinations(&self, load: &Load) -> Result<Destinations, Stop> {
        self.see_writes(load.terms()).await?;
        let mut of_entries = Vec::new();
        for entry in &load.mix {
            let found = Box::pin(self.destination(entry)).await;
            of_entries.push(found.map_err(|stop| of_entry(entry, stop))?);
        }
        let world = self.observer.edit();
        let readings = probes(load.terms()).into_iter();
        let readings = readings.map(|term| world.at().eval(term)).collect();
        Ok(Destinations {
            of_entries,
            readings,
        })
    }

    async fn destination(&self, entry: &Entry) -> Result<Destination, Stop> {
        let kind = match &entry.call {
            Call::List(Collection { kind, .. }, _)
            | Call::Watch(Collection { kind, .. }, _)
            | Call::Delete(kind) => kind,
            Call::Get { of, .. } | Call::Logs(of, _) | Call::Patch(of, ..) => match of {
                Objects::Named { kind, .. } => kind,
                Objects::Selected(set) => {
                    let objects = self.targets(&Reference::Selected(set.clone())).await?;
                    let first = objects
                        .first()
                        .ok_or_else(|| Stop::broken("it matches nothing"))?;
                    let names = objects
                        .iter()
                        .map(|object| (object.namespace.clone(), object.name.clone()));
                    return Ok(Destination::Objects(first.kind.clone(), names.collect()));
                }
            },
            Call::Create(of) | Call::Update(of) => {
                let first = manifest::only(&of.document, self.observer.edit().at(), &entry.span)?;
                return Ok(Destination::Kind(
                    self.session.prepare(first).await?.target.kind,
                ));
            }
            Call::Http(http, _) => return self.address(&http.endpoint).await,
        };
        Ok(Destination::Kind(self.client.resolve(kind).await?))
    }

    async fn address(&self, endpoint: &Endpoint) -> Result<Destination, Stop> {
        Ok(match endpoint {
            Endpoint::Cluster(Target::Url(url)) => Destination::Url(sandbox::Endpoint {
                url: url.clone(),
                token: None,
                ca_pem: None,
                self_signed: false,
            }),
            Endpoint::Cluster(Target::Path(path)) => Destination::Paths(vec![rooted(path)]),
            Endpoint::Cluster(Target::Pods(pods)) => {
                Destination::Paths(pods.proxy_paths(self.client).await.map_err(Stop::broken)?)
            }
            Endpoint::Audit => return Err(Stop::broken("the audit log takes no requests")),
            Endpoint::Process { name, path } => {
                let replicas = self.sandbox.map(|sandbox| sandbox.replicas(name));
                let first = replicas.unwrap_or_default().into_iter().next();
                let first = first
                    .ok_or_else(|| Stop::broken(format!("the sandbox's `{name}` has no port")))?;
                Destination::Url(sandbox::Endpoint {
                    url: format!("{}{}", first.url, rooted(path)),
                    ..first
                })
            }
        })
    }
}

/// Says which line of the mix it is about.
pub fn of_entry(entry: &Entry, stop: Stop) -> Stop {
    match stop {
        Stop::Broken(why) | Stop::Invalid(why) => Stop::Broken(format!("`{}`: {why}", entry.title)),
        other => other,
    }
}
