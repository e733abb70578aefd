//! What a load's requests go to: collections, objects, manifests and addresses.

use serde_json::Value as Json;

use super::{Call, Collection, Manifest, ManifestPlace, Objects};
use crate::metrics::{Auth, Target};
use crate::plan::eval::{At, Rehearsal};
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Binding;
use crate::plan::planner::settings::sole_name;
use crate::plan::steps::StepSite;
use crate::plan::values::urls;
use crate::plan::{Endpoint, Filter, Term, Value};
use crate::syntax::template::is_template;
use crate::syntax::{Diagnostic, Text};
use crate::watch::{check_field_selector, check_label_selector};

impl Planner {
    /// A selection or a kind. `namespace`, `labels` and `fields` replace those of a selection.
    pub(super) fn collection(&mut self, site: StepSite) -> Option<Collection> {
        let text = self.problems.keep(site.value.text())?;
        let name = sole_name(site.value).unwrap_or(text.clone());
        let filter = match site.scope.find(&name.value) {
            Some((Binding::Broken, _)) => return None,
            Some((Binding::Objects(set), _)) if set.filter.is_none() && set.only.is_none() => {
                self.selections[set.selection].filter.clone()
            }
            _ => Filter {
                kind: self.rendered(&text, site.scope)?,
                namespace: Some(self.run.namespace.clone()),
                ..Filter::default()
            },
        };
        if filter.owned || filter.kind.is_empty() || filter.kind.contains([' ', '/']) {
            let message = format!(
                "`{}` takes a kind, or a selection without `where` and `owned`",
                site.verb
            );
            let error = Diagnostic::at(&text.span, message);
            return self.bad_value(
                error.help("the API server can narrow it only by `labels` and `fields`"),
            );
        }
        let by_name = filter.name.map(|name| format!("metadata.name={name}"));
        let fields = by_name
            .into_iter()
            .chain(filter.fields)
            .reduce(|a, b| format!("{a},{b}"));
        let labels = self.load_selector(site, "labels", filter.labels, check_label_selector);
        let fields = self.load_selector(site, "fields", fields, check_field_selector);
        Some(Collection {
            kind: filter.kind,
            namespace: self.load_namespace(site, filter.namespace.as_deref().unwrap_or("*"))?,
            labels: labels?,
            fields: fields?,
        })
    }

    fn load_namespace(&mut self, site: StepSite, usual: &str) -> Option<Term> {
        let given = match site.fields.get("namespace") {
            Some(node) => Some(self.text(node, site.scope)?),
            None => None,
        };
        let given = given.filter(|term| term.value() != Some(&Value::text("")));
        Some(given.unwrap_or_else(|| constant(usual)))
    }

    fn load_selector(
        &mut self,
        site: StepSite,
        key: &str,
        usual: Option<String>,
        check: fn(&str) -> Result<(), String>,
    ) -> Option<Option<Term>> {
        let Some(node) = site.fields.get(key) else {
            return Some(usual.as_deref().map(constant));
        };
        let term = match node.is_map() {
            true => self.data(node, site.scope)?,
            false => self.text(node, site.scope)?,
        };
        let example = At::new(&Rehearsal)
            .eval(&term)
            .ok()
            .filter(|_| !term.reads.run);
        match example
            .map(|value| selector_text(&value))
            .filter(|text| !text.is_empty())
        {
            Some(text) if let Err(why) = check(&text) => {
                self.bad_value(Diagnostic::at(&node.span, why))
            }
            _ => Some(Some(term)),
        }
    }

    /// A selection, or `kind/name` with a name that may differ between requests.
    pub(super) fn load_objects(&mut self, site: StepSite) -> Option<Objects> {
        let text = self.problems.keep(site.value.text())?;
        let first_word = text.value.split_whitespace().next().unwrap_or_default();
        let passed = self.passed_selection(site.value, site.scope);
        if passed.is_some() || !first_word.contains('/') && !first_word.starts_with("{{") {
            if let Some(node) = site.fields.get("namespace") {
                let error = Diagnostic::at(&node.span, "a selection has its own namespace");
                return self.fail(error.help("`namespace` goes with `kind/name`"));
            }
            return passed
                .or_else(|| self.compile_set(&text, site.scope))
                .map(Objects::Selected);
        }
        let reference = self.text(site.value, site.scope)?;
        let whole = reference.value().map(Value::to_text);
        let parts = whole.as_deref().unwrap_or(&text.value).split_once('/');
        let Some((kind, _)) = parts.filter(|(kind, name)| !kind.is_empty() && !name.is_empty())
        else {
            return self.bad_value(Diagnostic::at(&text.span, "expected `kind/name`"));
        };
        // Rights are derived from the kind, so only the name may vary.
        let kind = Text {
            value: kind.into(),
            span: text.span.clone(),
        };
        let namespace = self.load_namespace(site, &self.run.namespace.clone())?;
        if namespace.value() == Some(&Value::text("*")) {
            return self.bad_value(Diagnostic::at(
                &site.node.span,
                "an object is in one namespace, not in `*`",
            ));
        }
        Some(Objects::Named {
            kind: self.rendered(&kind, site.scope)?,
            namespace,
            reference,
        })
    }

    pub(super) fn load_manifest(&mut self, site: StepSite) -> Option<Manifest> {
        let scope = site.scope.with(self.arguments(site.fields, site.scope));
        let template = site.fields.get("template");
        let is_template = template.is_none() || self.flag(template, site.scope);
        let (found, span) = (self.problems.count(), &site.value.span);
        let documents = self.manifests(site.value, is_template, &Default::default(), &scope);
        let objects = (documents.as_ref()).and_then(|all| self.rehearse_manifests(all, true, span));
        self.problems.reached_from(found, span);
        let documents = documents?;
        self.check_with(site, &documents);
        let amount = objects
            .as_ref()
            .map_or(documents.len(), |[first, _]| first.len());
        let Some([document]) = <[_; 1]>::try_from(documents).ok().filter(|_| amount == 1) else {
            let error = Diagnostic::at(
                span,
                format!("a request sends one object, and this holds {amount}"),
            );
            return self.bad_value(error.help("give each object its own line in the mix"));
        };
        let Some((first, second)) =
            objects.and_then(|[mut first, mut second]| first.pop().zip(second.pop()))
        else {
            return Some(Manifest {
                document,
                place: None,
            });
        };
        let is_real = !self.flag(site.fields.get("dry_run"), site.scope);
        let varies = document.terms().any(|term| term.reads.index);
        let mistake = match site.verb {
            "update" if first[0].is_null() => Some(Diagnostic::at(
                span,
                "`update` needs the object's `metadata.name`",
            )),
            "create"
                if is_real
                    && !first[0].is_null()
                    && !varies
                    && site.fields.get("status").is_none() =>
            {
                Some(
                    Diagnostic::at(
                        span,
                        "every request names the same object, so only the first can create it",
                    )
                    .help("put `{{ index }}` in its name, or use `generateName`")
                    .warning(),
                )
            }
            _ => None,
        };
        mistake.and_then(|mistake| self.bad_value::<()>(mistake));
        let text = |json: &Json| json.as_str().map(str::to_owned);
        let namespace = text(&first[1]).filter(|name| !name.is_empty());
        let place = ManifestPlace {
            api_version: text(&first[3])?,
            kind: text(&first[2])?,
            namespace: (first[1] == second[1])
                .then(|| namespace.unwrap_or(self.run.namespace.clone())),
        };
        Some(Manifest {
            document,
            place: Some(place),
        })
    }

    pub(super) fn http_call(&mut self, site: StepSite) -> Option<Call> {
        let only_key = site
            .value
            .entries()
            .ok()
            .filter(|entries| entries.len() == 1);
        let node = only_key.and_then(|_| site.value.get("url").or(site.value.get("path")));
        let node = node.unwrap_or(site.value);
        let address = match node.text() {
            Ok(text) if is_template(&text.value) => Some(self.text(node, site.scope)?),
            _ => None,
        };
        let address = address.filter(|term| term.reads.index);
        let endpoint = match &address {
            Some(term) => {
                let example = At::new(&Rehearsal).eval(term).ok()?.to_text();
                for credential in urls::credentials(&example) {
                    self.secrets.add(&credential.into());
                }
                Some(Endpoint::Cluster(match example.starts_with('/') {
                    true => Target::Path(example),
                    false => self.checked_url(example, &node.span)?,
                }))
            }
            None => self.http_target(site),
        };
        let http = self.http_request(site, endpoint)?;
        if matches!(&http.endpoint, Endpoint::Cluster(Target::Pods(pods)) if pods.auth != Auth::None)
        {
            let error = Diagnostic::at(
                &site.value.span,
                "a load reaches pods through the API server's proxy, which drops a token",
            );
            return self.bad_value(
                error.help("leave out `auth` and `token_file`, or give the port's own `url`"),
            );
        }
        Some(Call::Http(http, address))
    }
}

fn constant(text: &str) -> Term {
    Term::constant(Value::text(text), text)
}

/// A label or field selector that was written as text or as a map.
pub fn selector_text(value: &Value) -> String {
    let Value::Map(map) = value else {
        return value.to_text();
    };
    let pairs = map
        .iter()
        .map(|(key, value)| format!("{key}={}", value.to_text()));
    pairs.collect::<Vec<_>>().join(",")
}
