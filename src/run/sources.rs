//! Reaching a run's sources: their connections, the account for `auth`, and opening their windows.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::cluster::{self, Need};
use crate::metrics::{Connection, ServiceAccount};
use crate::plan::{Endpoint, Phase};
use crate::rights::{self, protected_paths};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::sandbox::Sandbox;

/// How long a new binding may take to reach the API server's authorizer.
const BINDING_PATIENCE: Duration = Duration::from_secs(5);
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

impl Run<'_> {
    pub fn connect(&self, endpoint: &Endpoint) -> Result<Connection, Stop> {
        match endpoint {
            Endpoint::Cluster(target) => {
                let access = self.context.pod_access.clone();
                Ok(Connection::new(target.clone(), self.client.clone(), access))
            }
            Endpoint::Process { name, path } => {
                let replicas = self.sandbox.map(|sandbox| sandbox.replicas(name));
                Connection::local(replicas.unwrap_or_default(), path).ok_or_else(|| {
                    Stop::broken(format!("the sandbox's `{name}` serves no metrics"))
                })
            }
            Endpoint::Audit => {
                let log = self.sandbox.and_then(Sandbox::audit).cloned();
                log.map(Connection::audit)
                    .ok_or_else(|| Stop::broken("the run has no audit log"))
            }
        }
    }

    /// Opens the session, once the sources are known to be usable, and gives `auth` its account.
    pub async fn open_session(&self) -> Result<(), Stop> {
        let (plan, namespace) = (self.context.plan, &self.context.options.info.namespace);
        for warning in
            crate::run::preflight::whereabouts::check(plan, self.client, namespace).await?
        {
            let warning = plan.secrets.hide(&warning);
            self.context.progress.note(&format!("warning: {warning}"));
            self.context.recorder.warn(warning);
        }
        let account = self.plan_account().await?;
        self.session.open().await?;
        let account = match account {
            ServiceAccount::Pending => match self.make_account().await {
                Err(error) if error.status() == Some(403) => self.do_without(error).await?,
                made => made?,
            },
            settled => settled,
        };
        self.context.pod_access.set_account(account);
        Ok(())
    }

    /// `Pending` if the run needs one and may make it.
    async fn plan_account(&self) -> Result<ServiceAccount, Stop> {
        if protected_paths(self.context.plan).is_empty() {
            return Ok(ServiceAccount::Lacking("no step reads this source".into()));
        }
        // A Job's comes with its manifests, so that the Job needs no right to make roles.
        if let Some(coordinator) = self.context.options.coordinator {
            return Ok(ServiceAccount::Ready {
                namespace: coordinator.scraper.namespace.clone().unwrap_or_default(),
                name: coordinator.scraper.name.clone(),
            });
        }
        let mut needs = Vec::new();
        for resource in ["serviceaccounts", "clusterroles", "clusterrolebindings"] {
            let kind = self.client.resolve(resource).await?;
            needs.extend(["create", "list", "delete"].map(|verb| Need {
                verb,
                kind: kind.clone(),
                namespace: Some(self.context.options.info.namespace.clone()),
            }));
        }
        match self.client.require(&needs).await {
            Err(denied @ cluster::Error::Denied(_)) => self.do_without(denied).await,
            allowed => Ok(allowed.map(|()| ServiceAccount::Pending)?),
        }
    }

    async fn do_without(&self, cause: cluster::Error) -> Result<ServiceAccount, Stop> {
        let why = format!("the run cannot make a service account for it ({cause})");
        match self.client.bearer_token().await? {
            Some(_) => Ok(ServiceAccount::Lacking(why)),
            None => Err(Stop::broken(format!(
                "`auth` has no token to send: the kubeconfig's credentials are not one, and {why}; \
                 give the target a `token_file`"
            ))),
        }
    }

    /// Makes an account that may ask for the plan's protected paths, and do nothing else.
    async fn make_account(&self) -> Result<ServiceAccount, cluster::Error> {
        let (info, paths) = (
            self.context.options.info,
            protected_paths(self.context.plan),
        );
        let (namespace, name) = (&info.namespace, format!("perfdsl-scraper-{}", info.id));
        for manifest in rights::scraper_manifests(namespace, &name, &name, &paths) {
            let prepared = self.session.prepare(manifest).await?;
            self.session.apply(prepared, false, &()).await?;
        }
        // A pod remembers a denial for up to 30 s, so it must not ask before the binding holds.
        let (path, verbs) = paths.first_key_value().expect("an account has a purpose");
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{namespace}:{name}"),
            "nonResourceAttributes": {"path": path, "verb": verbs.first()},
        }});
        let deadline = Instant::now() + BINDING_PATIENCE;
        while !self.is_allowed(&review).await && Instant::now() < deadline {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(ServiceAccount::Ready {
            namespace: namespace.clone(),
            name,
        })
    }

    async fn is_allowed(&self, review: &Json) -> bool {
        let request = http::Request::post(REVIEWS).header("content-type", "application/json");
        let request = request
            .body(review.to_string().into())
            .expect("its head is valid");
        let Ok(reply) = self.client.send_once("review", request).await else {
            return false;
        };
        let body = reply.into_body().collect_bytes().await.unwrap_or_default();
        serde_json::from_slice::<Json>(&body)
            .is_ok_and(|review| review["status"]["allowed"] == true)
    }

    /// Begins the phase on every source.
    pub async fn open_sources(
        &self,
        Phase {
            name: phase,
            follows,
            ..
        }: &Phase,
    ) -> Result<(), Stop> {
        let sources = self.sources.iter().enumerate();
        let openings = sources.filter_map(|(index, source)| {
            let keep = self.context.plan.keeps_window(index, phase);
            Some(
                source
                    .as_ref()?
                    .open(phase, keep || follows.windows.contains(&index), keep),
            )
        });
        let (title, openings) = (
            format!("scrape before phase {phase}"),
            try_join_all(openings),
        );
        let opened = timeout_at(
            self.deadline.get(),
            self.showing(&title, String::new, openings),
        );
        match opened.await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => {
                self.context
                    .pod_access
                    .take_warnings()
                    .iter()
                    .for_each(|w| self.context.recorder.warn(w));
                Err(Stop::broken(format!("before phase `{phase}`: {error}")))
            }
            Err(_) => Err(Stop::Failed(format!(
                "before phase `{phase}`: a source had not answered, and {}",
                self.out_of_time()
            ))),
        }
    }
}
