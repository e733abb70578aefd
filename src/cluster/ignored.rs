//! The parts of a patch that the server accepted, and did not carry out.
//!
//! The server rewrites much of what it stores (`1000m` becomes `1`), so a value that differs
//! proves nothing. A value that is gone does, and so does any difference in a read-only field.

use serde_json::Value as Json;

use super::{Kind, Patch, discovery::items};

/// A field of the patch that the patched object does not show.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Ignored {
    #[error(
        "the server ignored the patch of `{0}`, because only the `status` subresource can change \
         it; give the step `subresource: status`"
    )]
    Status(String),
    #[error(
        "the server ignored the patch of `{0}`, because the `status` subresource changes only the status"
    )]
    NotStatus(String),
    #[error("the server ignored the patch of `{0}`, because a patch cannot change that field")]
    ReadOnly(String),
    #[error(
        "the server ignored the patch of `{0}`; its feature gate may be off, or a webhook removed it"
    )]
    Dropped(String),
}

/// The server's reply to a patch.
pub(super) struct Patched<'a> {
    pub kind: &'a Kind,
    pub has_status_subresource: bool,
    /// What the patch was sent to.
    pub subresource: Option<&'a str>,
    pub object: &'a Json,
}

impl Patched<'_> {
    pub fn check(&self, patch: &Patch) -> Result<(), Ignored> {
        match patch {
            Patch::Merge(body) => self.compare("", body, self.object, true),
            Patch::Strategic(body) | Patch::ServerSide(body) => {
                self.compare("", body, self.object, false)
            }
            Patch::Json(body) => {
                let changes: Vec<_> = items(body).filter(|op| op["op"] != "test").collect();
                changes.iter().enumerate().try_for_each(|(at, operation)| {
                    let is_overwritten = changes[at + 1..]
                        .iter()
                        .any(|later| may_disturb(later, path_of(operation)));
                    match is_overwritten {
                        true => Ok(()),
                        false => self.check_operation(operation),
                    }
                })
            }
        }
    }

    fn check_operation(&self, operation: &Json) -> Result<(), Ignored> {
        let (path, value) = (path_of(operation), &operation["value"]);
        let found = |path: &str| self.object.pointer(path).unwrap_or(&Json::Null);
        match (operation["op"].as_str(), path.strip_suffix("/-")) {
            (Some("add"), Some(list)) => {
                self.compare(list, &[value.clone()].into(), found(list), false)
            }
            // The server counts a negative position from the end, which a JSON pointer cannot.
            (Some("add" | "replace"), _) if !path.contains("/-") => {
                self.compare(path, value, found(path), true)
            }
            // A move, a copy or a removal always changes something, if it is carried out.
            _ => self.read_only(path).map_or(Ok(()), Err),
        }
    }

    /// `whole_lists` is false where the patch's lists are merged into the object's.
    fn compare(
        &self,
        path: &str,
        sent: &Json,
        stored: &Json,
        whole_lists: bool,
    ) -> Result<(), Ignored> {
        if let Some(ignored) = self.read_only(path) {
            return shows(stored, sent, whole_lists)
                .then_some(())
                .ok_or(ignored);
        }
        match sent {
            _ if self.is_write_only(path) => Ok(()),
            Json::Object(fields) if fields.contains_key("$patch") => Ok(()),
            Json::Object(fields) => fields
                .iter()
                .filter(|(key, _)| !key.starts_with('$'))
                .try_for_each(|(key, value)| {
                    self.compare(&format!("{path}/{key}"), value, &stored[key], whole_lists)
                }),
            Json::Array(elements) => elements.iter().try_for_each(|element| {
                let name = &element["name"];
                let mut namesakes = items(stored)
                    .enumerate()
                    .filter(|(_, e)| e["name"] == *name);
                match (namesakes.next(), namesakes.next()) {
                    (Some((at, same)), None) if name.is_string() => {
                        self.compare(&format!("{path}/{at}"), element, same, whole_lists)
                    }
                    _ if stored.is_null() => self.compare(path, element, stored, whole_lists),
                    _ => Ok(()),
                }
            }),
            _ if stored.is_null() && !is_zero(sent) => Err(Ignored::Dropped(dotted(path))),
            _ => Ok(()),
        }
    }

    fn read_only(&self, path: &str) -> Option<Ignored> {
        match self.subresource {
            None if self.has_status_subresource && is_within(path, "/status") => {
                return Some(Ignored::Status(dotted(path)));
            }
            Some("status") if is_within(path, "/spec") => {
                return Some(Ignored::NotStatus(dotted(path)));
            }
            _ => {}
        }
        let is_read_only = path == "/metadata/generation"
            || self.kind.is_namespace()
                && self.subresource.is_none()
                && is_within(path, "/spec/finalizers");
        is_read_only.then(|| Ignored::ReadOnly(dotted(path)))
    }

    /// The server moves a Secret's `stringData` into its `data`, and keeps its own metadata.
    fn is_write_only(&self, path: &str) -> bool {
        let is_secret = self.kind.group.is_empty() && self.kind.kind == "Secret";
        is_secret && is_within(path, "/stringData")
            || [
                "/metadata/managedFields",
                "/metadata/namespace",
                "/metadata/selfLink",
            ]
            .iter()
            .any(|own| is_within(path, own))
    }
}

/// Whether the object already is as the patch would leave it.
fn shows(stored: &Json, sent: &Json, whole_lists: bool) -> bool {
    match sent {
        Json::Object(fields) => fields
            .iter()
            .all(|(key, value)| shows(&stored[key], value, whole_lists)),
        Json::Array(elements) => {
            let is_there = |element| items(stored).any(|there| shows(there, element, whole_lists));
            elements.iter().all(is_there) && (!whole_lists || items(stored).len() == elements.len())
        }
        _ if stored.is_number() && sent.is_number() => stored.as_f64() == sent.as_f64(),
        _ => stored == sent || is_zero(stored) && is_zero(sent),
    }
}

/// Go leaves such values out.
fn is_zero(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::Bool(flag) => !flag,
        Json::Number(number) => number.as_f64() == Some(0.0),
        Json::String(text) => text.is_empty(),
        Json::Array(elements) => elements.is_empty(),
        Json::Object(fields) => fields.is_empty(),
    }
}

/// Whether an operation may overwrite what is at `path`, or move it to another place in its list.
fn may_disturb(operation: &Json, path: &str) -> bool {
    let is_position = |part: &&str| *part == "-" || part.parse::<usize>().is_ok();
    let paths = [&operation["path"], &operation["from"]];
    paths.into_iter().filter_map(Json::as_str).any(|other| {
        let fields = other.split('/').take_while(|part| !is_position(part));
        fields.zip(path.split('/')).all(|(a, b)| a == b)
    })
}

fn path_of(operation: &Json) -> &str {
    operation["path"].as_str().unwrap_or_default()
}

fn is_within(path: &str, field: &str) -> bool {
    let rest = path.strip_prefix(field);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn dotted(path: &str) -> String {
    path.trim_start_matches('/').replace('/', ".")
}
