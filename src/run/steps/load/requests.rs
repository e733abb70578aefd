//! From an entry of the mix and an `index` to the request that is sent.

use http::{HeaderMap, HeaderValue, Method, header};
use reqwest::Url;

use super::destinations::{Destination, Destinations};
use crate::cluster::{Kind, LoadWrites, Prepared, Ref, Session};
use crate::load::Request;
use crate::metrics::{encoded, rooted};
use crate::plan::eval::At;
use crate::plan::load::{Call, Collection, Entry, Listing, Load, Objects, selector_text};
use crate::plan::{Http, Term, manifest};
use crate::run::Stop;
use crate::run::shards::Readings;

const JSON: &str = "application/json";
/// Custom resources have no protobuf encoding.
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf, application/json";
const STREAMING: &str =
    "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

pub struct Renderer<'a> {
    load: &'a Load,
    destinations: &'a [Destination],
    readings: Readings<'a>,
    session: &'a Session,
    pub writes: LoadWrites<'a>,
}

impl<'a> Renderer<'a> {
    pub fn new(load: &'a Load, destinations: &'a Destinations, session: &'a Session) -> Self {
        Renderer {
            load,
            destinations: &destinations.of_entries,
            readings: Readings::new(load.terms(), &destinations.readings),
            session,
            writes: LoadWrites::new(session),
        }
    }

    /// Whether the entry's requests differ from each other.
    pub fn varies(&self, entry: usize) -> bool {
        let call = &self.load.mix[entry].call;
        let has_many = match &self.destinations[entry] {
            Destination::Objects(_, objects) => objects.len() > 1,
            Destination::Paths(paths) => paths.len() > 1,
            // It may have `generateName`.
            _ => matches!(call, Call::Create(_)),
        };
        has_many || call.terms().iter().any(|term| term.reads.index)
    }

    /// `index` counts from 1. `creating` sees each object that is about to be created.
    pub async fn request(
        &mut self,
        entry: usize,
        index: u64,
        creating: impl FnOnce(&mut Prepared),
    ) -> Result<Request, Stop> {
        let (destination, entry) = (&self.destinations[entry], &self.load.mix[entry]);
        let at = At {
            index,
            ..At::new(&self.readings)
        };
        let kind = || destination.kind().expect("only `http` has no kind");
        let get = |path| {
            http::Request::get::<String>(path)
                .body(vec![])
                .map_err(Stop::broken)
        };
        let mut tag = String::new();
        let request = match &entry.call {
            Call::List(of, listing) => {
                let how = match listing {
                    Listing::Cached => Some("resourceVersion=0".into()),
                    Listing::Consistent => None,
                    Listing::Paged { limit, .. } => Some(format!("limit={limit}")),
                    Listing::Streaming => Some(STREAMING.into()),
                };
                get(collection(of, kind(), how, at)?)?
            }
            Call::Watch(of, _) => get(collection(of, kind(), Some("watch=true".into()), at)?)?,
            Call::Get { of, cached } => {
                let how = cached.then(|| "resourceVersion=0".into());
                get(with_query(object(of, destination, at)?.path(), how))?
            }
            Call::Logs(of, parameters) => {
                let parameter =
                    |(key, term): &(_, Term)| Ok(format!("{key}={}", encoded(&text(term, at)?)));
                let query = parameters
                    .iter()
                    .map(parameter)
                    .collect::<Result<Vec<_>, Stop>>()?;
                get(with_query(
                    object(of, destination, at)?.path() + "/log",
                    query,
                ))?
            }
            Call::Create(of) | Call::Update(of) => {
                let object = manifest::only(&of.document, at, &entry.span)?;
                let mut prepared = self.session.prepare(object).await?;
                if prepared.target.kind != *kind() {
                    return Err(Stop::broken("its kind must not differ between requests"));
                }
                if matches!(entry.call, Call::Update(_)) {
                    self.writes.update(prepared, entry.dry_run).await?
                } else {
                    if !entry.dry_run {
                        creating(&mut prepared);
                        tag = prepared.target.path();
                    }
                    self.writes.create(prepared, entry.dry_run).await?
                }
            }
            Call::Patch(of, ty, body, options) => {
                let (target, patch) = (object(of, destination, at)?, ty.with(body.render(at)?));
                (self.writes.patch(&target, patch, options, entry.dry_run)).await?
            }
            Call::Http(http, address) => return plain(http, address.as_ref(), destination, at),
            Call::Delete(_) => unreachable!("what to delete is known only when it is due"),
        };
        let (mut head, body) = request.into_parts();
        if !matches!(entry.call, Call::Logs(..)) {
            head.headers.insert(header::ACCEPT, accept(self.load));
        }
        Ok(Request {
            method: head.method,
            path: head.uri.to_string(),
            headers: head.headers,
            body: body.into(),
            tag,
        })
    }

    /// Refuses a selection that holds another's object, before any request is sent.
    pub async fn authorize(
        &mut self,
        entry: &Entry,
        destination: &Destination,
    ) -> Result<(), Stop> {
        if let (true, Destination::Objects(kind, objects)) = (entry.writes(), destination) {
            for object in objects {
                self.writes
                    .authorize_patch(&named(kind, object.clone()))
                    .await?;
            }
        }
        Ok(())
    }
}

pub fn accept(load: &Load) -> HeaderValue {
    HeaderValue::from_static(if load.protobuf { PROTOBUF } else { JSON })
}

/// Deletes exactly the object that has this UID.
pub fn deletion(path: String, uid: &str, accept: HeaderValue) -> Request {
    let options =
        serde_json::json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
    let json = HeaderValue::from_static(JSON);
    Request {
        method: Method::DELETE,
        path,
        headers: HeaderMap::from_iter([(header::CONTENT_TYPE, json), (header::ACCEPT, accept)]),
        body: options.to_string().into(),
        ..Request::default()
    }
}

fn text(term: &Term, at: At) -> Result<String, Stop> {
    Ok(at.eval(term)?.to_text())
}

fn with_query(path: String, parameters: impl IntoIterator<Item = String>) -> String {
    let links = ['?'].into_iter().chain(std::iter::repeat('&'));
    (links.zip(parameters)).fold(path, |path, (link, parameter)| {
        format!("{path}{link}{parameter}")
    })
}

fn collection(of: &Collection, kind: &Kind, how: Option<String>, at: At) -> Result<String, Stop> {
    let mut query = Vec::from_iter(how);
    for (key, term) in [("labelSelector", &of.labels), ("fieldSelector", &of.fields)] {
        let selector = term.as_ref().map(|term| at.eval(term)).transpose()?;
        let selector = selector
            .as_ref()
            .map(selector_text)
            .filter(|text| !text.is_empty());
        query.extend(selector.map(|text| format!("{key}={}", encoded(&text))));
    }
    let namespace = Some(segment(text(&of.namespace, at)?)?).filter(|name| name != "*");
    Ok(with_query(kind.path(namespace.as_deref(), None), query))
}

fn object(of: &Objects, destination: &Destination, at: At) -> Result<Ref, Stop> {
    match (of, destination) {
        (_, Destination::Objects(kind, objects)) => Ok(named(kind, in_turn(objects, at).clone())),
        (
            Objects::Named {
                namespace,
                reference,
                ..
            },
            Destination::Kind(kind),
        ) => {
            let reference = text(reference, at)?;
            let name = reference.split_once('/').map_or("", |(_, name)| name);
            let namespace = Some(segment(text(namespace, at)?)?).filter(|_| kind.namespaced);
            Ok(named(kind, (namespace, segment(name.to_owned())?)))
        }
        _ => unreachable!("a destination is made for its entry"),
    }
}

fn named(kind: &Kind, (namespace, name): (Option<String>, String)) -> Ref {
    Ref {
        kind: kind.clone(),
        namespace,
        name,
        uid: None,
    }
}

/// Refuses a name that would make the path mean something else.
fn segment(name: String) -> Result<String, Stop> {
    match matches!(name.as_str(), "" | "." | "..") || name.contains('/') {
        true => Err(Stop::broken(format!("`{name}` cannot be a name"))),
        false => Ok(name),
    }
}

fn in_turn<'t, T>(all: &'t [T], at: At) -> &'t T {
    &all[((at.index - 1) % all.len() as u64) as usize]
}

pub fn parse_url(text: &str) -> Result<Url, Stop> {
    // The address may hold a password.
    Url::parse(text).map_err(|cause| Stop::broken(format!("its `url` is not valid: {cause}")))
}

fn plain(
    http: &Http,
    address: Option<&Term>,
    destination: &Destination,
    at: At,
) -> Result<Request, Stop> {
    let address = address.map(|term| text(term, at)).transpose()?;
    let mut headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static("*/*"))]);
    let url = match destination {
        Destination::Paths(paths) => {
            let path = address.as_ref().unwrap_or(in_turn(paths, at));
            parse_url(&format!("http://server{}", rooted(path)))?
        }
        Destination::Url(crate::sandbox::Endpoint { url, token, .. }) => {
            let (first, this) = (parse_url(url)?, parse_url(address.as_ref().unwrap_or(url))?);
            if this.origin() != first.origin() {
                return Err(Stop::broken(
                    "only the path and the query of its `url` may differ between requests",
                ));
            }
            if let Some(token) = token {
                let bearer = crate::metrics::bearer(token).map_err(Stop::broken)?;
                headers.insert(header::AUTHORIZATION, bearer);
            }
            this
        }
        _ => unreachable!("a destination is made for its entry"),
    };
    let body = http.payload(at)?.map(|(content_type, body)| {
        let content_type = HeaderValue::try_from(content_type).map_err(Stop::broken)?;
        headers.insert(header::CONTENT_TYPE, content_type);
        Ok::<_, Stop>(body)
    });
    Ok(Request {
        method: http.method.parse().map_err(Stop::broken)?,
        path: with_query(url.path().to_owned(), url.query().map(str::to_owned)),
        body: body.transpose()?.unwrap_or_default().into(),
        headers,
        ..Request::default()
    })
}
