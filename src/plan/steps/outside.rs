//! `exec` and `http`.

use super::StepSite;
use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Binding;
use crate::plan::sections::sources::TARGET_KEYS;
use crate::plan::{Action, Endpoint, Exec, Http, Term, Value};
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
        let mut statuses = Vec::new();
        for node in site.fields.get("status").map_or(&[][..], |node| {
            node.items().unwrap_or(std::slice::from_ref(node))
        }) {
            match self.static_count(node, site.scope)? {
                status @ 100..600 => statuses.push(status as u16),
                other => self.error(&node.span, format!("{other} is not an HTTP status")),
            }
        }
        let stand_in = || Endpoint::Cluster(crate::metrics::Target::Url(String::new()));
        Some(Action::Http(Http {
            endpoint: self.deferrable(|planner| planner.http_endpoint(site), stand_in)?,
            method,
            body,
            content_type,
            statuses,
        }))
    }

    /// A target, a source's name, an address, or a path on the API server.
    fn http_endpoint(&mut self, site: StepSite) -> Option<Endpoint> {
        if site.value.is_map() {
            Fields::read(site.value, &TARGET_KEYS, &mut self.problems)?;
            return self.target(site.value, site.scope).map(Endpoint::Cluster);
        }
        let text = self.address(site.value, site.scope)?;
        match site.scope.find(&text) {
            Some((Binding::Source(source), _)) => Some(self.sources[*source].endpoint.clone()),
            _ if text.starts_with('/') => {
                Some(Endpoint::Cluster(crate::metrics::Target::Path(text)))
            }
            _ => self.url(site.value, site.scope).map(Endpoint::Cluster),
        }
    }
}
