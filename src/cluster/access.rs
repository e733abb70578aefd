//! Asking the server beforehand whether it would allow a request.

use futures::future::try_join_all;
use indexmap::IndexSet;
use serde_json::{Value as Json, json};

use super::{Client, Error, Kind, retry::Call};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const REVIEWS_OF_OTHERS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

/// A permission that a run depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    pub verb: &'static str,
    /// Its plural may end in a subresource: `deployments/scale`.
    pub kind: Kind,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
}

impl Need {
    fn place(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| self.kind.namespaced)
    }

    fn attributes(&self) -> Json {
        let plural = &self.kind.plural;
        let (resource, subresource) = plural.split_once('/').unwrap_or((plural, ""));
        json!({
            "verb": self.verb, "group": self.kind.group, "namespace": self.place(),
            "resource": resource, "subresource": subresource,
        })
    }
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

    /// Whether a service account has the right. It is false if the credentials may not ask.
    pub async fn allows_account(&self, namespace: &str, account: &str, need: &Need) -> bool {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": format!("system:serviceaccount:{namespace}:{account}"),
                "resourceAttributes": need.attributes(),
            },
        });
        let call = Call::create(REVIEWS_OF_OTHERS.into(), &review).counted_as("review");
        let answer = self.call(&call, &()).await;
        answer.is_ok_and(|answer| answer["status"]["allowed"] == true)
    }

    async fn denial(&self, need: &Need) -> Result<Option<String>, Error> {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": need.attributes()},
        });
        let call = Call::create(REVIEWS.into(), &review).counted_as("review");
        let answer = match self.call(&call, &()).await {
            // Not being allowed to ask says nothing about the answer.
            Err(error) if matches!(error.status(), Some(403 | 404)) => return Ok(None),
            other => other?,
        };
        let place = need
            .place()
            .map(|name| format!(" in `{name}`"))
            .unwrap_or_default();
        let denied = answer["status"]["allowed"] != true;
        Ok(denied.then(|| format!("{} `{}`{place}", need.verb, need.kind.resource())))
    }
}
