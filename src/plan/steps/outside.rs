//! `exec` and `http`.

use super::StepSite;
use crate::metrics::Target;
use crate::plan::eval::At;
use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Binding;
use crate::plan::sections::sources::TARGET_KEYS;
use crate::plan::{Action, Endpoint, Exec, Http, Term, Type, Value};
use crate::syntax::{Diagnostic, File, scalar};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

impl Planner {
    pub(super) fn exec(&mut self, site: StepSite) -> Option<Action> {
        let Some(items) = site.value.items().ok().filter(|items| !items.is_empty()) else {
            let error = site
                .value
                .unexpected("a list of a program and its arguments");
            return self
                .fail(error.help("no shell is involved; for one, write `[sh, -c, \"...\"]`"));
        };
        let arguments: Vec<_> = items
            .iter()
            .filter_map(|item| self.text(item, site.scope))
            .collect();
        self.note_files(&arguments, &site.value.span.file);
        let env = site.fields.entries("env", &mut self.problems);
        let env = env
            .iter()
            .filter_map(|(key, node)| Some((key.value.to_string(), self.text(node, site.scope)?)))
            .collect();
        let timeout = self.duration_option(site, "timeout");
        Some(Action::Exec(Exec {
            arguments,
            env,
            folder: site.value.span.file.sibling(""),
            timeout,
        }))
    }

    /// A program or an argument that names a file by a relative path is a part of the scenario.
    fn note_files(&mut self, arguments: &[Term], file: &File) {
        for (place, argument) in arguments.iter().enumerate() {
            let written = argument.value().map(Value::to_text).unwrap_or_default();
            let is_on_the_path = place == 0 && !written.contains('/');
            if !is_on_the_path && !written.starts_with('/') && file.sibling(&written).is_file() {
                self.files.need(file, &written);
            }
        }
    }

    pub(super) fn http(&mut self, site: StepSite) -> Option<Action> {
        let endpoint = self.http_target(site);
        self.http_request(site, endpoint).map(Action::Http)
    }

    pub(super) fn http_request(
        &mut self,
        site: StepSite,
        endpoint: Option<Endpoint>,
    ) -> Option<Http> {
        let body = site
            .fields
            .get("body")
            .and_then(|node| self.inline(node, scalar::as_data, site.scope));
        let content_type = self.optional_text(site.fields.get("content_type"), site.scope);
        let method = self.optional_text(site.fields.get("method"), site.scope);
        let method = method.map_or(
            if body.is_some() { "POST" } else { "GET" }.into(),
            |method| method.to_uppercase(),
        );
        if !METHODS.contains(&method.as_str()) {
            let error = Diagnostic::at(
                &site.fields.get("method")?.span,
                format!("unknown method `{method}`"),
            );
            self.problems.add(error.suggest(&method, METHODS));
        }
        Some(Http {
            statuses: self.statuses(site)?,
            endpoint: endpoint?,
            method,
            body,
            content_type,
        })
    }

    pub(super) fn statuses(&mut self, site: StepSite) -> Option<Vec<u16>> {
        let mut statuses = Vec::new();
        for node in site.fields.get("status").map_or(&[][..], |node| {
            node.items().unwrap_or(std::slice::from_ref(node))
        }) {
            let term = self.setting(node, Type::Any, site.scope)?;
            let codes = self.known(&term, &node.span, |value| match value {
                Value::List(codes) => codes.iter().map(Value::as_count).collect(),
                code => Ok(vec![code.as_count()?]),
            })?;
            for code in codes {
                match code {
                    100..600 => statuses.push(code as u16),
                    _ => self.error(&node.span, format!("{code} is not an HTTP status")),
                }
            }
        }
        Some(statuses)
    }

    pub(super) fn http_target(&mut self, site: StepSite) -> Option<Endpoint> {
        let stand_in = || Endpoint::Cluster(Target::Url(String::new()));
        self.deferrable(|planner| planner.http_endpoint(site), stand_in)
    }

    /// A target, a source's name, an address, or a path on the API server.
    fn http_endpoint(&mut self, site: StepSite) -> Option<Endpoint> {
        if site.value.is_map() {
            Fields::read(site.value, &TARGET_KEYS, &mut self.problems)?;
            return self.target(site.value, site.scope).map(Endpoint::Cluster);
        }
        let text = self.address(site.value, site.scope)?;
        match site.scope.find(&text) {
            Some((Binding::Source(source), _)) if self.sources[*source].endpoint.is_audit() => {
                let message = "the audit log takes no requests";
                self.bad_value(Diagnostic::at(&site.value.span, message))
            }
            Some((Binding::Source(source), _)) => Some(self.sources[*source].endpoint.clone()),
            _ if text.starts_with('/') => Some(Endpoint::Cluster(Target::Path(text))),
            _ => self.url(site.value, site.scope).map(Endpoint::Cluster),
        }
    }
}

impl Http {
    /// Its content type and its body, if it has one.
    pub fn payload(&self, at: At) -> Result<Option<(String, Vec<u8>)>, Diagnostic> {
        let Some(body) = &self.body else {
            return Ok(None);
        };
        let (usual_type, text) = match body.render(at)? {
            serde_json::Value::String(text) => ("text/plain", text),
            structured => ("application/json", structured.to_string()),
        };
        let content_type = self.content_type.as_deref().unwrap_or(usual_type);
        Ok(Some((content_type.to_owned(), text.into_bytes())))
    }

    /// On its server, perhaps with a query.
    pub fn path(&self) -> String {
        match &self.endpoint {
            Endpoint::Cluster(Target::Url(url)) => {
                reqwest::Url::parse(url).map_or(String::new(), |url| url.path().to_owned())
            }
            Endpoint::Cluster(Target::Pods(pods)) => pods.path.clone(),
            Endpoint::Cluster(Target::Path(path)) | Endpoint::Process { path, .. } => path.clone(),
            Endpoint::Audit => String::new(),
        }
    }

    pub fn reaches_api_server(&self) -> bool {
        matches!(
            self.endpoint,
            Endpoint::Cluster(Target::Path(_) | Target::Pods(_))
        )
    }
}
