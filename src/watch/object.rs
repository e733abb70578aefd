//! The part of an object that is kept.

use std::sync::Arc;

use serde_json::Value as Json;

use super::{Owner, Uid};

/// One step of a path into an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Key(String),
    /// A negative index counts from the end.
    Index(i64),
    /// Every item of a list, or every value of a map.
    All,
}

/// Something that a scenario reads from each object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// Null if absent. With `Segment::All`, a flat list of what is present.
    Path(Vec<Segment>),
    /// Whether this condition is `True` and not stale.
    Condition(String),
    /// How much of this resource a pod holds on its node, in cores or bytes: 0 once it has ended.
    Requests(String),
}

impl Field {
    /// Whether the object's controller writes it.
    pub fn is_status(&self) -> bool {
        match self {
            Field::Path(path) => matches!(path.first(), Some(Segment::Key(key)) if key == "status"),
            Field::Condition(_) => true,
            Field::Requests(_) => false,
        }
    }
}

/// What is known of one version of an object.
#[derive(Clone, Debug, Default)]
pub struct Object {
    pub uid: Uid,
    pub name: Box<str>,
    pub namespace: Option<Arc<str>>,
    pub version: u64,
    pub ready: bool,
    pub scheduled: bool,
    pub deleting: bool,
    /// Its status has caught up with its generation.
    pub current: bool,
    /// It is a custom object that needs no status to be ready.
    pub without_status: bool,
    /// Its status is final, as that of a Job that has failed.
    pub ended: bool,
    /// How many ready pods its status counts, if it is a built-in workload.
    pub ready_pods: Option<u32>,
    pub owner: Option<Arc<Owner>>,
    /// Why it is not ready, or not gone.
    pub trouble: Option<Arc<str>>,
    /// The API's creation stamp, in Unix seconds.
    pub created: Option<u32>,
    /// The API's stamp on the condition that makes it ready, in Unix seconds.
    pub ready_since: Option<u32>,
    /// One value for each of the query's fields.
    pub fields: Box<[Json]>,
}
