//! What it takes for several processes to write for one run, which one of them cleans up.

use serde_json::Value as Json;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{Error, Kind, Prepared, Ref, Session, client::lock, journal::Entry};

/// Tells the shard that times an object when its create was due.
pub const DUE_ANNOTATION: &str = "perfdsl.dev/due";

/// How the annotation starts. Controllers copy annotations, so it names the very object.
fn due_prefix(run: &str, kind: &Kind, namespace: Option<&str>, name: &str) -> String {
    let (kind, namespace) = (&kind.kind, namespace.unwrap_or_default());
    format!("{run} {kind} {namespace}/{name} ")
}

/// The seconds in an object's annotation, if this run wrote it for this object.
pub fn read_due(
    text: &str,
    run: &str,
    kind: &Kind,
    namespace: Option<&str>,
    name: &str,
) -> Option<f64> {
    let seconds = text.strip_prefix(&due_prefix(run, kind, namespace, name))?;
    seconds.parse().ok()
}

/// An update is not timed, and must change no more than it would without shards.
pub(super) fn keep_due(existing: &Json, metadata: &mut Json) {
    if let Some(Json::Object(annotations)) = metadata.get_mut("annotations") {
        match existing["annotations"].get(DUE_ANNOTATION) {
            Some(due) => annotations.insert(DUE_ANNOTATION.into(), due.clone()),
            None => annotations.shift_remove(DUE_ANNOTATION),
        };
    }
}

impl Session {
    /// Writes into the manifest when its create is due.
    pub fn mark_due(&self, Prepared { target, body, .. }: &mut Prepared, seconds: f64) {
        let namespace = target.namespace.as_deref();
        let prefix = due_prefix(&self.options.id, &target.kind, namespace, &target.name);
        body["metadata"]["annotations"][DUE_ANNOTATION] = format!("{prefix}{seconds:.6}").into();
    }

    /// Gives each line that the journal gains from now on.
    pub fn journal_lines(&self) -> UnboundedReceiver<Json> {
        let (sender, lines) = unbounded_channel();
        lock(&self.journal).listener = Some(sender);
        lines
    }

    /// Takes a line of another process's journal into this one, and so into cleanup.
    pub fn adopt(&self, line: Json) -> Result<(), Error> {
        let entry = serde_json::from_value(line).map_err(|cause| Error::BadReply {
            request: "reading another shard's journal".into(),
            cause: cause.to_string(),
        })?;
        if let Entry::Creating(scope) = &entry {
            lock(&self.creates).entry(scope.clone()).or_default().done = true;
        }
        lock(&self.journal).intend(entry)
    }

    /// Notes a delete, so that cleanup waits for what the object owned.
    pub fn deleted(&self, target: &Ref) {
        lock(&self.departed).add(target);
    }
}
