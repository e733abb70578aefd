//! The few requests that set a sandbox up. They are no part of a run's counts.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::Value as Json;
use tokio::time::Instant;

use super::credentials::Credentials;
use super::error::Error;
use crate::cluster::with_causes;

/// How long one step of the start may take. A loaded machine needs far more than an idle one.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// An administrator's client of the API server and of the processes' health checks.
pub struct Api {
    http: reqwest::Client,
    /// For requests with no credentials, to processes that may sign their own certificates.
    anonymous: reqwest::Client,
    server: String,
    /// Each API server's own address.
    replicas: Vec<String>,
    token: String,
}

/// A builder of HTTP clients, which cannot work until rustls has a provider.
pub fn http_client() -> reqwest::ClientBuilder {
    crate::tls::install_provider();
    reqwest::Client::builder().user_agent("perfdsl-sandbox")
}

/// Repeats an attempt until it succeeds, or gives its last complaint when patience runs out.
pub async fn until<T, F>(attempt: impl Fn() -> F) -> Result<T, String>
where
    F: Future<Output = Result<T, String>>,
{
    let start = Instant::now();
    loop {
        match attempt().await {
            Err(_) if start.elapsed() < PATIENCE => {
                let pause = Duration::from_millis(25).max(start.elapsed() / 50);
                tokio::time::sleep(pause).await;
            }
            outcome => return outcome,
        }
    }
}

impl Api {
    pub fn new(
        server: &str,
        replicas: Vec<String>,
        credentials: &Credentials,
    ) -> Result<Api, Error> {
        let http = reqwest::Certificate::from_pem(credentials.ca_pem.as_bytes())
            .and_then(|ca| {
                http_client()
                    .tls_certs_only([ca])
                    .no_proxy()
                    .timeout(Duration::from_secs(60))
                    .build()
            })
            .map_err(|error| Error::Setup(with_causes(&error)))?;
        let anonymous = http_client()
            .tls_danger_accept_invalid_certs(true)
            .no_proxy()
            .timeout(Duration::from_secs(5))
            .build()
            .map_err(|error| Error::Setup(with_causes(&error)))?;
        Ok(Api {
            http,
            anonymous,
            server: server.to_owned(),
            replicas,
            token: credentials.token.clone(),
        })
    }

    /// Succeeds if the URL answers with success. Only API servers are shown the token.
    pub async fn probe(&self, url: &str) -> Result<(), String> {
        let is_under = |server| url.starts_with(&format!("{server}/"));
        if self.replicas.iter().chain([&self.server]).any(is_under) {
            return self.get_url(url).await.map(drop);
        }
        let reply = self.anonymous.get(url).send().await;
        reply
            .and_then(|reply| reply.error_for_status())
            .map(drop)
            .map_err(|e| with_causes(&e))
    }

    /// The status with which a URL answers a request that has no credentials.
    pub async fn status_of(&self, url: &str) -> reqwest::Result<StatusCode> {
        Ok(self.anonymous.get(url).send().await?.status())
    }

    pub async fn get(&self, path: &str) -> Result<Json, String> {
        self.get_url(&self.url(path)).await
    }

    /// The address of a path at the kubeconfig's server.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.server)
    }

    async fn get_url(&self, url: &str) -> Result<Json, String> {
        accepted(
            self.send(Method::GET, url, "application/json", String::new())
                .await?,
        )
    }

    /// Creates an object from YAML or JSON, which the server parses. `None`: it exists already.
    pub async fn create(&self, path: &str, object: String) -> Result<Option<Json>, String> {
        match self
            .send(Method::POST, &self.url(path), "application/yaml", object)
            .await?
        {
            (StatusCode::CONFLICT, _) => Ok(None),
            reply => accepted(reply).map(Some),
        }
    }

    /// Applies an object of any kind, and waits until it can be used.
    pub async fn apply(&self, object: &Json) -> Result<(), String> {
        self.put(object, "perfdsl-sandbox").await?;
        self.await_usable(object).await.map_err(naming(object))
    }

    /// Applies an object of any kind, as that field manager.
    pub async fn put(&self, object: &Json, manager: &str) -> Result<(), String> {
        let path = self.path_of(object).await.map_err(naming(object))?;
        let target = self.url(&format!("{path}?fieldManager={manager}&force=true"));
        let patch = || async {
            let format = "application/apply-patch+yaml";
            let reply = self
                .send(Method::PATCH, &target, format, object.to_string())
                .await?;
            // A webhook that has only just started shows as a server error.
            if reply.0.is_server_error() && reply.1["message"].to_string().contains("webhook") {
                accepted(reply).map(Ok)
            } else {
                Ok(accepted(reply))
            }
        };
        until(patch)
            .await
            .flatten()
            .map(drop)
            .map_err(naming(object))
    }

    /// Waits until what an APIService or a CustomResourceDefinition adds is served.
    pub async fn await_usable(&self, object: &Json) -> Result<(), String> {
        match object["kind"].as_str() {
            Some("APIService") => {
                let (path, spec) = (self.path_of(object).await?, &object["spec"]);
                self.await_condition(&path, "Available").await?;
                self.await_served(&spec["group"], &spec["version"], None)
                    .await
            }
            Some("CustomResourceDefinition") => self.await_established(object).await,
            _ => Ok(()),
        }
    }

    /// Waits until the object at `path` has a condition that is true.
    pub async fn await_condition(&self, path: &str, name: &str) -> Result<(), String> {
        until(|| async {
            let object = self.get(path).await?;
            match condition(&object, name) {
                Some(found) if found["status"] == "True" => Ok(()),
                Some(found) => Err(format!("not {name}: {}", found["message"])),
                None => Err(format!("not {name}")),
            }
        })
        .await
    }

    /// Waits until every API server serves the kind of this CustomResourceDefinition.
    pub async fn await_established(&self, crd: &Json) -> Result<(), String> {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        self.await_condition(&format!("{CRDS}/{name}"), "Established")
            .await?;
        let spec = &crd["spec"];
        let versions = spec["versions"].as_array().into_iter().flatten();
        for version in versions.filter(|version| version["served"] == true) {
            let plural = Some(&spec["names"]["plural"]);
            self.await_served(&spec["group"], &version["name"], plural)
                .await?;
        }
        Ok(())
    }

    /// A condition is stored once for all API servers, but each learns of it in its own time. So
    /// this waits until each one's discovery has the group's version, with `plural` if one is given.
    async fn await_served(
        &self,
        group: &Json,
        version: &Json,
        plural: Option<&Json>,
    ) -> Result<(), String> {
        let [group, version] = [group, version].map(|text| text.as_str().unwrap_or_default());
        for replica in &self.replicas {
            let url = format!("{replica}/apis/{group}/{version}");
            until(|| async {
                let discovery = self.get_url(&url).await?;
                let mut resources = discovery["resources"].as_array().into_iter().flatten();
                match plural {
                    Some(plural) if !resources.any(|resource| resource["name"] == *plural) => {
                        Err(format!("`{url}` does not list {plural}"))
                    }
                    _ => Ok(()),
                }
            })
            .await?;
        }
        Ok(())
    }

    /// Whether the API server has the object's kind, in the object's version.
    pub async fn has_kind(&self, object: &Json) -> Result<bool, String> {
        Ok(self.collection(object).await?.is_some())
    }

    pub async fn path_of(&self, object: &Json) -> Result<String, String> {
        let [version, name] = [&object["apiVersion"], &object["metadata"]["name"]]
            .map(|text| text.as_str().unwrap_or_default());
        match self.collection(object).await? {
            Some(collection) => Ok(format!("{collection}/{name}")),
            None => Err(format!("`{version}` has no such kind")),
        }
    }

    async fn collection(&self, object: &Json) -> Result<Option<String>, String> {
        let version = object["apiVersion"].as_str().unwrap_or_default();
        let root = if version.contains('/') { "apis" } else { "api" };
        let url = self.url(&format!("/{root}/{version}"));
        let discovery = match self
            .send(Method::GET, &url, "application/json", String::new())
            .await?
        {
            (StatusCode::NOT_FOUND, _) => return Ok(None),
            reply => accepted(reply)?,
        };
        let resources = discovery["resources"].as_array().into_iter().flatten();
        let found = resources
            .filter_map(|resource| Some((resource["name"].as_str()?, resource)))
            .find(|(plural, resource)| resource["kind"] == object["kind"] && !plural.contains('/'));
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default");
        Ok(
            found.map(|(plural, resource)| match resource["namespaced"] == true {
                true => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
                false => format!("/{root}/{version}/{plural}"),
            }),
        )
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        format: &str,
        body: String,
    ) -> Result<(StatusCode, Json), String> {
        let request = self.http.request(method, url);
        let request = request
            .bearer_auth(&self.token)
            .header("content-type", format);
        let reply = request
            .body(body)
            .send()
            .await
            .map_err(|e| with_causes(&e))?;
        let status = reply.status();
        let bytes = reply.bytes().await.map_err(|e| with_causes(&e))?;
        Ok((status, serde_json::from_slice(&bytes).unwrap_or_default()))
    }
}

/// An object's condition of the given type.
pub fn condition<'a>(object: &'a Json, name: &str) -> Option<&'a Json> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions
        .iter()
        .find(|condition| condition["type"] == name)
}

/// Names the object in a complaint.
fn naming(object: &Json) -> impl FnOnce(String) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
        .map(|text| text.as_str().unwrap_or_default());
    move |cause| format!("{kind} `{name}`: {cause}")
}

fn accepted((status, body): (StatusCode, Json)) -> Result<Json, String> {
    if status.is_success() {
        return Ok(body);
    }
    Err(body["message"]
        .as_str()
        .map_or_else(|| status.to_string(), str::to_owned))
}
