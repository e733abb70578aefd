//! Refusals that say nothing against the request, and pass if it is sent again.

use serde_json::Value as Json;

use super::{discovery::items, is_built_in, kind::encode};

/// Admission plugins give these 403s no reason or details of their own, only words.
const NOT_CAUGHT_UP: [&str; 5] = [
    "status unknown for quota",
    "serviceaccount \"default\" not found",
    "no PriorityClass with name",
    "not yet ready to handle request",
    "caches not synchronized",
];
/// Tells a lost race from a failed UID precondition, which has the same reason and details.
const LOST_RACE: &str = "the object has been modified";

/// Why the server did nothing for now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transient {
    /// Another writer was quicker, often to the ResourceQuota that each create has to update.
    Conflict,
    /// A controller, or this replica of the API server, has not yet seen something just made.
    Lag,
}

/// A request, and the `Status` that the server refused it with.
pub(super) struct Refusal<'a> {
    pub verb: &'a str,
    pub path: &'a str,
    pub sent: &'a [u8],
    pub code: u16,
    pub status: Json,
}

impl Refusal<'_> {
    pub fn transient(&self) -> Option<Transient> {
        match self.code {
            409 => self.is_lost_race().then_some(Transient::Conflict),
            403 => self.is_premature().then_some(Transient::Lag),
            404 => self.is_about_its_place().then_some(Transient::Lag),
            _ => None,
        }
    }

    fn is_lost_race(&self) -> bool {
        self.status["reason"] == "Conflict"
            && match self.is_about_the_target() {
                _ if self.verb == "create" => true,
                Some(false) => self.says(LOST_RACE),
                Some(true) => self.says(LOST_RACE) && !self.requires_a_version(),
                None => !self.requires_a_version(),
            }
    }

    fn is_premature(&self) -> bool {
        // A replica that lags takes a namespace that was made anew for its predecessor.
        let mut causes = items(&self.status["details"]["causes"]);
        causes.any(|cause| cause["reason"] == "NamespaceTerminating")
            || NOT_CAUGHT_UP.iter().any(|words| self.says(words))
    }

    /// The namespace or the custom kind is what was not found, and not the object.
    fn is_about_its_place(&self) -> bool {
        let group = self.path.strip_prefix("/apis/");
        let is_custom = group.is_some_and(|rest| !rest.split('/').next().is_some_and(is_built_in));
        match self.verb {
            "create" => true,
            "list" => false,
            _ => is_custom && self.is_about_the_target().is_none(),
        }
    }

    /// `None` if the status names no object.
    fn is_about_the_target(&self) -> Option<bool> {
        let details = &self.status["details"];
        let (resource, name) = (details["kind"].as_str()?, details["name"].as_str()?);
        let path = self.path.split('?').next().unwrap_or_default();
        Some(format!("{path}/").contains(&format!("/{resource}/{}/", encode(name))))
    }

    /// Such a patch can only fail again; whoever chose the version has to read the object anew.
    fn requires_a_version(&self) -> bool {
        let patch: Json = serde_json::from_slice(self.sent).unwrap_or_default();
        !patch["metadata"]["resourceVersion"].is_null()
            || items(&patch).any(|operation| operation["path"] == "/metadata/resourceVersion")
    }

    fn says(&self, words: &str) -> bool {
        let message = self.status["message"].as_str();
        message.is_some_and(|message| message.contains(words))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Transient::*, *};

    const NOTE: &str = "/api/v1/namespaces/n/configmaps/a?fieldManager=m";
    const WIDGET: &str = "/apis/example.com/v1/namespaces/n/widgets/a";

    fn judge(verb: &str, path: &str, sent: &str, code: u16, status: &Json) -> Option<Transient> {
        let (sent, status) = (sent.as_bytes(), status.clone());
        let refusal = Refusal {
            verb,
            path,
            sent,
            code,
            status,
        };
        refusal.transient()
    }

    fn status(reason: &str, resource: &str, message: &str) -> Json {
        json!({"reason": reason, "message": message, "details": {"kind": resource, "name": "a"}})
    }

    #[test]
    fn a_conflict_passes_unless_the_request_itself_is_out_of_date() {
        let modified = "Operation cannot be fulfilled: the object has been modified; please apply";
        let quota = status("Conflict", "resourcequotas", modified);
        let own = status("Conflict", "configmaps", modified);
        let replaced = status("Conflict", "ConfigMap", "the UID in the precondition");
        let exists = status("AlreadyExists", "configmaps", "already exists");
        let pinned = r#"{"metadata": {"resourceVersion": "7"}}"#;
        for (verb, sent, status, expected) in [
            ("create", "{}", &quota, Some(Conflict)),
            ("patch", pinned, &quota, Some(Conflict)),
            ("patch", "{}", &own, Some(Conflict)),
            ("delete", "{}", &own, Some(Conflict)),
            ("patch", pinned, &own, None),
            (
                "patch",
                r#"[{"path": "/metadata/resourceVersion"}]"#,
                &own,
                None,
            ),
            ("delete", "{}", &replaced, None),
            ("create", "{}", &exists, None),
        ] {
            let judged = judge(verb, NOTE, sent, 409, status);
            assert_eq!(judged, expected, "{verb} {sent} {status}");
        }
    }

    #[test]
    fn only_what_has_not_caught_up_is_forbidden_for_now() {
        for (message, expected) in [
            ("status unknown for quota: cap, resources: pods", Some(Lag)),
            ("n/default: serviceaccount \"default\" not found", Some(Lag)),
            ("n/web: serviceaccount \"web\" not found", None),
            ("exceeded quota: cap, requested: pods=1", None),
            ("User \"guest\" cannot create resource", None),
        ] {
            let status = status("Forbidden", "pods", message);
            assert_eq!(judge("create", NOTE, "", 403, &status), expected);
        }
    }

    #[test]
    fn an_unknown_custom_kind_is_not_an_absent_object() {
        let absent = status("NotFound", "widgets", "not found");
        assert_eq!(judge("delete", WIDGET, "", 404, &Json::Null), Some(Lag));
        assert_eq!(judge("delete", WIDGET, "", 404, &absent), None);
        assert_eq!(judge("patch", NOTE, "", 404, &Json::Null), None);
    }
}
