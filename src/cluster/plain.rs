//! Reads and writes of objects that belong to no run: nothing marks, journals or removes them.

use serde_json::Value as Json;

use super::{
    Client, Error, Ref,
    apply::APPLY_PATCH,
    retry::{Call, MERGE_PATCH},
};

impl Client {
    /// The object, if there is one.
    pub async fn read(&self, target: &Ref) -> Result<Option<Json>, Error> {
        self.object(&target.path()).await
    }

    /// Sends a merge patch, and returns the patched object.
    pub async fn merge(&self, target: &Ref, patch: &Json) -> Result<Json, Error> {
        self.call(&Call::patch(target.path(), MERGE_PATCH, patch), &())
            .await
    }

    /// Creates or updates the object. Unlike a plain create, RBAC can confine this to a name.
    pub async fn put(&self, target: &Ref, object: &Json) -> Result<(), Error> {
        let path = target.path() + "?fieldManager=perfdsl&force=true";
        self.fetch(&Call::patch(path, APPLY_PATCH, object), &())
            .await
            .map(drop)
    }
}
