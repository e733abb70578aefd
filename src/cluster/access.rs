//! Asking the server beforehand whether it would allow a request.

use futures::future::try_join_all;
use indexmap::IndexSet;
use serde_json::json;

use super::{Client, Error, Kind, retry::Call};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// A permission that a run depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    pub verb: &'static str,
    /// Its plural may end in a subresource: `deployments/scale`.
    pub kind: Kind,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
}

impl Client {
    /// Fails, naming each verb and resource, if the credentials lack any of `needs`.
    pub async fn require(&self, needs: &[Need]) -> Result<(), Error> {
        let needs: IndexSet<_> = needs.iter().collect();
        let answers = try_join_all(needs.into_iter().map(|need| self.denial(need))).await?;
        let denied: Vec<_> = answers.into_iter().flatten().collect();
        if denied.is_empty() {
            Ok(())
        } else {
            Err(Error::Denied(denied))
        }
    }

    async fn denial(
        &self,
        Need {
            verb,
            kind,
            namespace,
        }: &Need,
    ) -> Result<Option<String>, Error> {
        let namespace = namespace.as_ref().filter(|_| kind.namespaced);
        let (resource, subresource) = kind.plural.split_once('/').unwrap_or((&kind.plural, ""));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": verb, "group": kind.group, "namespace": namespace,
                "resource": resource, "subresource": subresource,
            }},
        });
        let call = Call::create(REVIEWS.into(), &review).counted_as("review");
        let answer = match self.call(&call, &()).await {
            // Not being allowed to ask says nothing about the answer.
            Err(error) if matches!(error.status(), Some(403 | 404)) => return Ok(None),
            other => other?,
        };
        let place = namespace
            .map(|name| format!(" in `{name}`"))
            .unwrap_or_default();
        let denied = answer["status"]["allowed"] != true;
        Ok(denied.then(|| format!("{verb} `{}`{place}", kind.resource())))
    }
}
