//! Who would lose objects if a CustomResourceDefinition were deleted.

use serde_json::Value as Json;

use super::{Client, Error, Kind, Ownership, Ref, cleanup::Listing, discovery::items};

impl Client {
    /// Why deleting the definition would, or might, harm others. Objects that `owner` owns, and
    /// those that are being deleted already, do not count.
    pub(super) async fn harm_of_deleting(
        &self,
        definition: &Ref,
        owner: Option<&Ownership>,
    ) -> Result<Option<String>, Error> {
        let object = self.object(&definition.path()).await?.unwrap_or_default();
        let mut conditions = items(&object["status"]["conditions"]);
        if !conditions.any(|c| c["type"] == "Established" && c["status"] == "True") {
            return Ok(None);
        }
        let Some(kind) = served_kind(&object["spec"]) else {
            let why =
                "it serves no version, so it cannot be told whether others have objects of it";
            return Ok(Some(why.into()));
        };
        let staying = |metadata: &Json| {
            metadata["deletionTimestamp"]
                .is_null()
                .then(|| metadata.clone())
        };
        for metadata in Listing::new(&kind, None, "")
            .read_served(self, staying)
            .await?
        {
            let is_own = match owner {
                Some(owner) => owner.is_own(self, &kind, &metadata).await?,
                None => false,
            };
            if !is_own {
                return Ok(Some(format!(
                    "deleting it would delete {}",
                    Ref::of(&kind, &metadata)
                )));
            }
        }
        Ok(None)
    }
}

/// The stored version is preferred, as listing it needs no conversion webhook.
fn served_kind(spec: &Json) -> Option<Kind> {
    let text = |value: &Json| value.as_str().map(str::to_owned);
    let served = items(&spec["versions"]).filter(|version| version["served"] == true);
    Some(Kind {
        group: text(&spec["group"])?,
        version: text(&served.max_by_key(|version| version["storage"] == true)?["name"])?,
        kind: text(&spec["names"]["kind"])?,
        plural: text(&spec["names"]["plural"])?,
        namespaced: spec["scope"] == "Namespaced",
    })
}
