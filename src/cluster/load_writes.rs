//! Writes that a load sends once, on connections of its own.
//!
//! They are far too many to undo, so they touch only the run's own objects.

use std::collections::{HashMap, HashSet};

use http::{Method, Request};
use serde_json::{Value as Json, json};

use super::{
    Error, Patch, PatchOptions, Prepared, RUN_LABEL, Ref, Session, apply::WRITE_OPTIONS,
    cleanup::Listing, delete::is_protected, ignored::Ignored, journal::Scope, patch::Edit,
    retry::Call, session::Answer,
};

/// Pins a write to an object that does not exist, so that it misses one that someone else makes.
const NO_UID: &str = "00000000-0000-0000-0000-000000000000";
const MOST_REMEMBERED: usize = 1_000_000;

pub struct LoadWrites<'a> {
    session: &'a Session,
    /// Where creates may be in flight.
    scopes: HashSet<Scope>,
    /// The collections whose marked objects have been listed.
    listed: HashSet<String>,
    /// By their paths.
    own: HashMap<String, Own>,
}

#[derive(Clone)]
struct Own {
    uid: String,
    /// The run itself created it, so cleanup finds it by its label.
    is_marked: bool,
}

impl<'a> LoadWrites<'a> {
    pub fn new(session: &'a Session) -> Self {
        LoadWrites {
            session,
            scopes: HashSet::new(),
            listed: HashSet::new(),
            own: HashMap::new(),
        }
    }

    pub async fn create(
        &mut self,
        mut prepared: Prepared,
        dry_run: bool,
    ) -> Result<Request<Vec<u8>>, Error> {
        let (session, target) = (self.session, &prepared.target);
        session
            .ownership
            .mark(target, &mut prepared.body["metadata"]);
        if !dry_run {
            if is_protected(target) {
                let why = "such a namespace is never deleted, so it could not be cleaned up";
                return Err(Error::refused("create", target, why));
            }
            let scope = session.begin_create(target).await?;
            if !self.scopes.insert(scope.clone()) {
                session.end_create(&scope, Answer::Created);
            }
        }
        let path = prepared.collection() + WRITE_OPTIONS + option(dry_run);
        request(&Call::create(path, &prepared.body))
    }

    /// Says that every create has been answered, so that cleanup need not wait for any.
    pub fn all_answered(&mut self) {
        for scope in self.scopes.drain() {
            self.session.end_create(&scope, Answer::Created);
        }
    }

    pub async fn update(
        &mut self,
        Prepared {
            target, mut body, ..
        }: Prepared,
        dry_run: bool,
    ) -> Result<Request<Vec<u8>>, Error> {
        if !dry_run && let Some(own) = self.authorize("update", &target).await? {
            // The manifest would replace the owner reference by which it is the run's own.
            if !own.is_marked {
                return Err(not_own("update", &target));
            }
            body["metadata"]["uid"] = own.uid.into();
        }
        self.session.ownership.mark(&target, &mut body["metadata"]);
        let path = target.path() + WRITE_OPTIONS + option(dry_run);
        let mut request = request(&Call::create(path, &body))?;
        *request.method_mut() = Method::PUT;
        Ok(request)
    }

    pub async fn patch(
        &mut self,
        target: &Ref,
        mut patch: Patch,
        options: &PatchOptions,
        dry_run: bool,
    ) -> Result<Request<Vec<u8>>, Error> {
        if let Patch::Merge(body) | Patch::Strategic(body) | Patch::ServerSide(body) = &patch
            && body.get("status").is_some()
            && options.subresource.is_none()
            && self
                .session
                .client
                .has_status_subresource(&target.kind)
                .await?
        {
            let (object, what) = (
                target.to_string(),
                Ignored::Status("status".into()).to_string(),
            );
            return Err(Error::Ignored { object, what });
        }
        let own = match dry_run {
            true => None,
            // Without a UID, an apply would create the object if it is missing.
            false if matches!(patch, Patch::ServerSide(_)) => {
                Some(self.identify("patch", target).await?)
            }
            false => self.authorize("patch", target).await?,
        };
        if own.as_ref().is_some_and(|own| own.is_marked) && options.subresource.is_none() {
            self.keep_marks(target, &mut patch);
        }
        let uid = json!(own.map(|own| own.uid));
        let edit = Edit::of(&patch, options, target).only_if("uid", &uid);
        request(&edit.call(target, &self.session.options.id, option(dry_run)))
    }

    /// A patch that replaced all labels or annotations would hide the object from cleanup.
    fn keep_marks(&self, target: &Ref, patch: &mut Patch) {
        let is_map = |json: &Json| json.is_object() || json.is_null();
        match patch {
            Patch::Json(Json::Array(operations)) => {
                let mut marks = json!({});
                self.session.ownership.mark(target, &mut marks);
                for map in ["labels", "annotations"] {
                    for (key, value) in marks[map].as_object().into_iter().flatten() {
                        let path = format!("/metadata/{map}/{}", key.replace('/', "~1"));
                        operations.push(json!({"op": "add", "path": path, "value": value}));
                    }
                }
            }
            Patch::Merge(body) | Patch::Strategic(body) | Patch::ServerSide(body) => {
                let metadata = &body["metadata"];
                let maps = [
                    &*body,
                    metadata,
                    &metadata["labels"],
                    &metadata["annotations"],
                ];
                // The server refuses any other.
                if maps.into_iter().all(is_map) {
                    self.session.ownership.mark(target, &mut body["metadata"]);
                }
            }
            Patch::Json(_) => {}
        }
    }

    /// Refuses another's object. `None` if it is the run's own by its namespace alone.
    async fn authorize(&mut self, verb: &'static str, target: &Ref) -> Result<Option<Own>, Error> {
        match self.session.in_private_namespace(target).await? {
            true => Ok(None),
            false => self.identify(verb, target).await.map(Some),
        }
    }

    /// Refuses another's object, and gives the UID that a write to it is pinned to.
    async fn identify(&mut self, verb: &'static str, target: &Ref) -> Result<Own, Error> {
        let (session, kind) = (self.session, &target.kind);
        let own = |metadata: &Json| Own {
            uid: metadata["uid"].as_str().unwrap_or(NO_UID).to_owned(),
            is_marked: session.ownership.created(kind, metadata),
        };
        let namespace = target.namespace.as_deref();
        if self.listed.insert(kind.path(namespace, None)) {
            let listing = Listing::new(
                kind,
                namespace,
                &format!("{RUN_LABEL}={}", session.options.id),
            );
            let pick = |metadata: &Json| {
                Some((Ref::of(kind, metadata).path(), own(metadata)))
                    .filter(|found| found.1.is_marked)
            };
            match listing.read(&session.client, pick).await {
                // Each object is then asked for on its own.
                Err(error) if error.status() == Some(403) => {}
                found => self.own.extend(found?),
            }
        }
        let path = target.path();
        if let Some(known) = self.own.get(&path) {
            return Ok(known.clone());
        }
        let Some(metadata) = session.client.metadata(&path).await? else {
            let uid = NO_UID.to_owned();
            return Ok(Own {
                uid,
                is_marked: true,
            });
        };
        if !session
            .ownership
            .is_own(&session.client, kind, &metadata)
            .await?
        {
            return Err(not_own(verb, target));
        }
        if self.own.len() < MOST_REMEMBERED {
            self.own.insert(path, own(&metadata));
        }
        Ok(own(&metadata))
    }

    /// Refuses another's object before any request is sent.
    pub async fn authorize_patch(&mut self, target: &Ref) -> Result<(), Error> {
        self.authorize("patch", target).await.map(drop)
    }
}

fn not_own(verb: &'static str, target: &Ref) -> Error {
    let why = "this run did not create it, and a load's writes cannot be undone; \
               `dry_run: true` sends the request and changes nothing";
    Error::refused(verb, target, why)
}

fn option(dry_run: bool) -> &'static str {
    if dry_run { "&dryRun=All" } else { "" }
}

fn request(call: &Call) -> Result<Request<Vec<u8>>, Error> {
    call.request()
        .map_err(|cause| Error::Manifest(format!("it makes no valid request: {cause}")))
}
