//! Metrics sources, and the targets that they share with the `http` verb.

use std::time::Duration;

use crate::metrics::{Auth, PodSelector, Pods, Target};
use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::{Endpoint, Source, values::urls};
use crate::syntax::template::is_template;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Span, Text, quoted_list};
use crate::watch::check_label_selector;

pub const TARGET_KEYS: [&str; 4] = ["url", "path", "pod", "service"];
/// Without a target, the source of this name is the sandbox's audit log.
const AUDIT: &str = "audit";
const MIN_SAMPLE_INTERVAL: Duration = Duration::from_millis(50);

impl Planner {
    pub fn source(&mut self, name: &Text, node: &Node, scope: &Scope) -> Option<Source> {
        if let Some(place) = node.get("prometheus") {
            return self.prometheus(name, node, place, scope);
        }
        let fields = Fields::read(
            node,
            &[&TARGET_KEYS[..], &["prometheus", "sample", "pprof", "when"]].concat(),
            &mut self.problems,
        )?;
        let enabled = self.is_on(&fields, scope);
        let sample = fields
            .get("sample")
            .and_then(|node| self.sample(node, scope));
        let process = self.process_named(&name.value);
        let has_target = TARGET_KEYS.iter().any(|key| fields.get(key).is_some());
        let endpoint = match process {
            Some(process) if self.run.sandbox || !has_target => {
                let target = has_target
                    .then(|| self.unreachable(|planner| planner.target(node, scope)))
                    .flatten();
                let path = match target {
                    Some(Target::Path(path) | Target::Pods(Pods { path, .. })) => path,
                    _ => "/metrics".into(),
                };
                Endpoint::Process {
                    name: process,
                    path,
                }
            }
            None if &*name.value == AUDIT && !has_target => Endpoint::Audit,
            _ if enabled => Endpoint::Cluster(self.target(node, scope)?),
            _ => Endpoint::Cluster(
                self.unreachable(|planner| planner.target(node, scope))
                    .unwrap_or(Target::Url(String::new())),
            ),
        };
        if enabled && !self.run.sandbox && endpoint.is_audit() {
            let message = "`audit` reads the audit log of a sandbox that the run starts itself";
            return self.fail(Diagnostic::at(&name.span, message).help(
                "run with `--sandbox`, or give this source and the steps that read it `when: run.sandbox`",
            ));
        }
        if enabled && !self.run.sandbox && matches!(endpoint, Endpoint::Process { .. }) {
            let error = Diagnostic::at(
                &name.span,
                format!("outside a sandbox, `{}` needs a target", name.value),
            );
            return self.fail(error.help(format!(
                "give it one of {}, or `when: run.sandbox`",
                quoted_list(TARGET_KEYS)
            )));
        }
        Some(Source {
            name: name.value.to_string(),
            pprof: self.pprof(fields.get("pprof"), &endpoint, scope)?,
            endpoint,
            sample,
            enabled,
            prometheus: None,
            counted_depth: None,
        })
    }

    /// `controller_manager` and `kube-controller-manager` both name that process.
    pub fn process_named(&self, name: &str) -> Option<String> {
        let name = name.replace('_', "-");
        let is_it = |process: &&String| {
            [&**process, process.trim_start_matches("kube-")]
                .iter()
                .any(|p| p.replace('_', "-") == name)
        };
        self.processes.iter().find(is_it).cloned()
    }

    fn sample(&mut self, node: &Node, scope: &Scope) -> Option<(Duration, Vec<String>)> {
        let fields = Fields::read(node, &["every", "series"], &mut self.problems)?;
        let every = fields
            .get("every")
            .map_or(Some(Duration::from_secs(5)), |node| {
                self.static_duration(node, scope)
            })?;
        if every < MIN_SAMPLE_INTERVAL {
            self.error(
                &fields.get("every")?.span,
                format!("`every` is under the limit of {MIN_SAMPLE_INTERVAL:?}"),
            );
        }
        fields.need("series", &mut self.problems)?;
        let mut series = Vec::new();
        for item in fields.items("series", &mut self.problems) {
            let name = self.static_text(item, scope)?;
            if name.contains(['{', '(']) {
                self.problems.add(
                    Diagnostic::at(&item.span, "expected a metric's name alone")
                        .help("match labels where the series is read"),
                );
            }
            series.push(name);
        }
        Some((every, series))
    }

    /// The one of [`TARGET_KEYS`] that `node` has. A templated `url` may stand beside another, and
    /// replaces it unless it is empty, so that a parameter can redirect a target.
    pub fn target(&mut self, node: &Node, scope: &Scope) -> Option<Target> {
        let mut given: Vec<_> = TARGET_KEYS
            .iter()
            .filter_map(|key| Some((*key, node.get(key)?)))
            .collect();
        if let [("url", url), _] = given[..]
            && url.text().is_ok_and(|text| is_template(&text.value))
        {
            let redirected = !self.static_text(url, scope)?.is_empty();
            given.remove(usize::from(redirected));
        }
        let [(key, value)] = given[..] else {
            let error = Diagnostic::at(
                &node.span,
                format!("expected exactly one of {}", quoted_list(TARGET_KEYS)),
            );
            return self.fail(error.help(format!(
                "only the sandbox's processes need none: {}",
                quoted_list(&self.processes)
            )));
        };
        match key {
            "url" => self.url(value, scope),
            "path" => self.path(value, scope).map(Target::Path),
            _ => self.in_cluster(value, key == "pod", scope),
        }
    }

    pub fn url(&mut self, node: &Node, scope: &Scope) -> Option<Target> {
        let url = self.address(node, scope)?;
        self.checked_url(url, &node.span)
    }

    pub fn checked_url(&mut self, url: String, span: &Span) -> Option<Target> {
        if reqwest::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Some(Target::Url(url));
        }
        // Where the credentials of a malformed address are cannot be told.
        let what = match url.contains(['@', '?']) {
            true => "this".into(),
            false => format!("`{url}`"),
        };
        self.bad_value(Diagnostic::at(
            span,
            format!("{what} is not an `http://` or `https://` address"),
        ))
    }

    /// The text of a URL or a path, whose credentials are secrets from now on.
    pub fn address(&mut self, node: &Node, scope: &Scope) -> Option<String> {
        let address = self.static_text(node, scope)?;
        for credential in urls::credentials(&address) {
            self.secrets.add(&credential.into());
        }
        Some(address)
    }

    pub fn path(&mut self, node: &Node, scope: &Scope) -> Option<String> {
        let path = self.address(node, scope)?;
        if path.starts_with('/') {
            Some(path)
        } else {
            self.bad_value(Diagnostic::at(&node.span, "a path starts with `/`"))
        }
    }

    fn in_cluster(&mut self, node: &Node, is_pod: bool, scope: &Scope) -> Option<Target> {
        let chooser = if is_pod { "labels" } else { "name" };
        let keys = [
            chooser,
            "namespace",
            "port",
            "path",
            "lease",
            "all",
            "https",
            "auth",
            "token_file",
        ];
        let fields = Fields::read(node, &keys, &mut self.problems)?;
        let namespace = self
            .optional_text(fields.get("namespace"), scope)
            .unwrap_or_else(|| self.run.namespace.clone());
        let path = fields
            .get("path")
            .map_or(Some("/metrics".into()), |node| self.path(node, scope));
        let lease = self.optional_text(fields.get("lease"), scope);
        let [all, https, auth] =
            ["all", "https", "auth"].map(|key| self.flag(fields.get(key), scope));
        let auth = match self.optional_text(fields.get("token_file"), scope) {
            Some(file) => Auth::TokenFile(node.span.file.sibling(&file)),
            None if auth => Auth::Cluster,
            None => Auth::None,
        };
        if all && lease.is_some() {
            let error = Diagnostic::at(&fields.get("all")?.span, "give `all` or `lease`, not both");
            return self
                .bad_value(error.help("`all` reads every pod, and `lease` only the leader"));
        }
        let port = fields
            .need("port", &mut self.problems)
            .and_then(|node| self.static_text(node, scope));
        let chosen = if is_pod && lease.is_some() {
            fields.get(chooser)
        } else {
            Some(fields.need(chooser, &mut self.problems)?)
        };
        let (port, path) = (port?, path?);
        let selector = match is_pod {
            true => {
                let labels = self.selector(chosen, check_label_selector, scope);
                PodSelector::Labels(labels.unwrap_or_default())
            }
            false => PodSelector::Service(self.static_text(chosen?, scope)?),
        };
        Some(Target::Pods(Pods {
            namespace,
            selector,
            port,
            path,
            lease,
            all,
            https,
            auth,
        }))
    }
}
