//! From an object's bytes to the few facts that are kept of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value as Json;

use super::json::{Document, Members, Raw};
use super::readiness::Rule;
use super::requests::effective_request;
use super::status::State;
use super::{Field, Object, Owner, Segment, Uid};

const MAX_SHARED_TEXTS: usize = 4096;
const MAX_TROUBLE_BYTES: usize = 400;

/// Projects objects of one kind.
pub struct Projector {
    pub rule: Rule,
    /// Items of a list omit these, and events have them: they must read the same in both.
    type_meta: [(&'static str, String); 2],
    fields: Vec<Field>,
    namespaces: Shared,
    troubles: Shared,
    /// By the text of `ownerReferences`, which all of an owner's dependents share.
    owners: HashMap<Box<[u8]>, Arc<Owner>>,
}

impl Projector {
    pub fn new(group: &str, version: &str, kind: &str, fields: Vec<Field>) -> Self {
        let api_version = match group {
            "" => version.to_owned(),
            _ => format!("{group}/{version}"),
        };
        Projector {
            rule: Rule::of(group, kind),
            type_meta: [("apiVersion", api_version), ("kind", kind.to_owned())],
            fields,
            namespaces: Shared::default(),
            troubles: Shared::default(),
            owners: HashMap::new(),
        }
    }

    pub fn project(&mut self, document: &Document) -> Object {
        let state = State::read(document, self.rule.always_observed());
        let metadata = state.metadata;
        let namespace = metadata.get("namespace").text();
        let rule = self.rule.for_object(&state);
        let trouble = rule.judge(&state).err();
        let ready = trouble.is_none();
        let ready_condition = rule.condition().filter(|_| ready);
        Object {
            uid: Uid::parse(&metadata.get("uid").text()),
            name: metadata.get("name").text().into(),
            namespace: (!namespace.is_empty()).then(|| self.namespaces.share(&namespace)),
            version: metadata.count("resourceVersion"),
            ready,
            scheduled: !state.spec.get("nodeName").text().is_empty(),
            deleting: !metadata.get("deletionTimestamp").is_absent(),
            current: rule.is_current(&state),
            without_status: rule == Rule::CustomWithoutStatus,
            ended: rule.has_ended(&state),
            ready_pods: rule.ready_pods(&state),
            owner: self.owner(metadata),
            trouble: trouble.map(|text| {
                self.troubles
                    .share(&text[..text.floor_char_boundary(MAX_TROUBLE_BYTES)])
            }),
            created: unix_seconds(metadata.get("creationTimestamp")),
            ready_since: ready_condition
                .and_then(|name| unix_seconds(state.condition(name)?.changed)),
            fields: self
                .fields
                .iter()
                .map(|field| self.read(field, document, &state))
                .collect(),
        }
    }

    fn owner(&mut self, metadata: Members) -> Option<Arc<Owner>> {
        let references = Some(metadata.get("ownerReferences")).filter(|raw| !raw.is_absent())?;
        if let Some(known) = self.owners.get(references.0) {
            return Some(known.clone());
        }
        if self.owners.len() == MAX_SHARED_TEXTS {
            self.owners.clear();
        }
        let owner = Arc::new(Owner::read(metadata)?);
        self.owners.insert(references.0.into(), owner.clone());
        Some(owner)
    }

    fn read(&self, field: &Field, document: &Document, state: &State) -> Json {
        match field {
            Field::Condition(name) => state.holds(name).into(),
            Field::Requests(resource) => effective_request(state, resource).into(),
            Field::Path(path) => self.read_path(path, document),
        }
    }

    fn read_path(&self, path: &[Segment], document: &Document) -> Json {
        let (start, rest) = match path {
            [] => {
                let mut whole = document.whole.to_json();
                for (key, value) in &self.type_meta {
                    whole[key] = value.as_str().into();
                }
                return whole;
            }
            [Segment::Key(key)] => match self.type_meta.iter().find(|(name, _)| name == key) {
                Some((_, value)) => return value.as_str().into(),
                None => (document.get(key), &[][..]),
            },
            [Segment::Key(section), Segment::Key(key), rest @ ..] => {
                let found = document
                    .section(section)
                    .0
                    .iter()
                    .find(|(name, _)| name.is(key));
                (found.map(|(_, value)| *value).unwrap_or_default(), rest)
            }
            _ => (document.whole, path),
        };
        if path.contains(&Segment::All) {
            let mut values = Vec::new();
            walk(start, rest, &mut |value| values.push(value.to_json()));
            values.shrink_to_fit();
            Json::Array(values)
        } else {
            let mut found = Raw::default();
            walk(start, rest, &mut |value| found = value);
            found.to_json()
        }
    }
}

fn walk<'a>(value: Raw<'a>, path: &[Segment], visit: &mut impl FnMut(Raw<'a>)) {
    match path {
        _ if value.is_absent() => {}
        [] => visit(value),
        [Segment::Key(key), rest @ ..] => walk(value.get(key), rest, visit),
        [Segment::Index(index), rest @ ..] => {
            let from = if *index < 0 {
                value.items().count() as i64
            } else {
                0
            };
            let item = usize::try_from(from + index)
                .ok()
                .and_then(|place| value.items().nth(place));
            walk(item.unwrap_or_default(), rest, visit);
        }
        [Segment::All, rest @ ..] => {
            for item in value.items().chain(value.members().map(|(_, item)| item)) {
                walk(item, rest, visit);
            }
        }
    }
}

fn unix_seconds(stamp: Raw) -> Option<u32> {
    let time = stamp.text().parse::<Timestamp>().ok()?;
    time.as_second().try_into().ok()
}

/// One copy of each text that many objects carry.
#[derive(Default)]
struct Shared(HashSet<Arc<str>>);

impl Shared {
    fn share(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.0.get(text) {
            return known.clone();
        }
        if self.0.len() == MAX_SHARED_TEXTS {
            self.0.clear();
        }
        let text = Arc::<str>::from(text);
        self.0.insert(text.clone());
        text
    }
}
