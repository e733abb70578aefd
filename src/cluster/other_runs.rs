//! Keeping two runs from changing one field of someone else's object.
//!
//! The second would note the first's value as the one to put back. A run writes as a field manager
//! of its own, so the object's `managedFields` tell which run has changed which field.

use serde_json::Value as Json;

use super::{
    Error, RUN_LABEL, Ref, Session, cleanup::Listing, client::lock, discovery::items, kind::encode,
    lease,
};

/// Followed by the run's id.
pub(super) const MANAGER_PREFIX: &str = "perfdsl-";

impl Session {
    /// Refuses a scale if a live run has set the replicas.
    pub(super) async fn check_scale_is_free(
        &self,
        target: &Ref,
        metadata: &Json,
    ) -> Result<(), Error> {
        let sets_replicas = |entry: &Json| {
            entry["subresource"] == "scale" || entry["fieldsV1"]["f:spec"]["f:replicas"].is_object()
        };
        self.refuse_if_live(target, metadata, sets_replicas).await
    }

    /// Refuses a patch whose dry run takes a field away from a live run.
    pub(super) async fn check_patch_is_free(
        &self,
        target: &Ref,
        current: &Json,
        preview: &Json,
    ) -> Result<(), Error> {
        let loses_fields = |entry: &Json| {
            !items(&preview["metadata"]["managedFields"]).any(|after| {
                after["manager"] == entry["manager"] && after["fieldsV1"] == entry["fieldsV1"]
            })
        };
        self.refuse_if_live(target, &current["metadata"], loses_fields)
            .await
    }

    async fn refuse_if_live(
        &self,
        target: &Ref,
        metadata: &Json,
        clashes: impl Fn(&Json) -> bool,
    ) -> Result<(), Error> {
        let entries = items(&metadata["managedFields"]).filter(|entry| clashes(entry));
        for run in
            entries.filter_map(|entry| entry["manager"].as_str()?.strip_prefix(MANAGER_PREFIX))
        {
            if run == self.options.id || lock(&self.ended_runs).contains(run) {
                continue;
            }
            if self.is_live(run, target).await? {
                return Err(Error::ChangedByAnotherRun {
                    object: target.to_string(),
                    run: run.to_owned(),
                });
            }
            lock(&self.ended_runs).insert(run.to_owned());
        }
        Ok(())
    }

    async fn is_live(&self, run: &str, target: &Ref) -> Result<bool, Error> {
        // No run has an id that a label could not hold.
        if encode(run).to_string() != run {
            return Ok(false);
        }
        let (kind, label) = (lease::kind(), format!("{RUN_LABEL}={run}"));
        let pick = |metadata: &Json| {
            (metadata["name"] == lease::name(run)).then(|| Ref::of(&kind, metadata))
        };
        // Credentials that may not look everywhere look where the run's Lease is likely to be.
        let usual = format!("perfdsl-{run}");
        let likely = [
            Some(&self.options.namespace),
            target.namespace.as_ref(),
            Some(&usual),
        ];
        for namespace in [None].into_iter().chain(likely) {
            let listing = Listing::new(&kind, namespace.map(String::as_str), &label);
            match listing.read(&self.client, pick).await.as_deref() {
                Ok([lease, ..]) => {
                    return match lease::is_renewed(&self.client, lease, lease::SILENCE).await {
                        Err(error) if error.status() == Some(403) => Ok(true),
                        other => other,
                    };
                }
                Ok([]) if namespace.is_none() => break,
                _ => {}
            }
        }
        Ok(false)
    }
}
