//! What a source may be besides a page of metrics: a Prometheus server, and a server of profiles.

use crate::metrics::promql::Token;
use crate::metrics::{Pods, Target, pprof};
use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::sections::sources::TARGET_KEYS;
use crate::plan::{Endpoint, Source};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Text};

impl Planner {
    /// A source that has the key `prometheus`, whose value is `place`.
    pub fn prometheus(
        &mut self,
        name: &Text,
        node: &Node,
        place: &Node,
        scope: &Scope,
    ) -> Option<Source> {
        let keys = ["prometheus", "token", "token_file", "when"];
        let fields = Fields::read(node, &keys, &mut self.problems)?;
        let enabled = self.is_on(&fields, scope);
        let process = self.process_named(&name.value).filter(|_| self.run.sandbox);
        let read = |planner: &mut Planner| {
            let target = planner.server(place, scope)?;
            Some((planner.token(&fields, &target, scope)?, target))
        };
        let unused = || (Token::None, Target::Url(String::new()));
        let (token, target) = match enabled && process.is_none() {
            true => read(self)?,
            false => (self.unreachable(read), unused()).1,
        };
        let endpoint = process.map_or(Endpoint::Cluster(target), |name| Endpoint::Process {
            name,
            path: String::new(),
        });
        Some(Source {
            name: name.value.to_string(),
            pprof: endpoint.clone(),
            counted_depth: None,
            endpoint,
            sample: None,
            enabled,
            prometheus: Some(token),
        })
    }

    fn server(&mut self, place: &Node, scope: &Scope) -> Option<Target> {
        if !place.is_map() {
            return self.url(place, scope);
        }
        Fields::read(place, &TARGET_KEYS, &mut self.problems)?;
        let mut target = self.target(place, scope)?;
        let inner = place.get("pod").or(place.get("service"));
        if let (Target::Pods(pods), Some(inner)) = (&mut target, inner) {
            if pods.all {
                let error = Diagnostic::at(
                    &inner.span,
                    "a query goes to one server, so `all` does not fit",
                );
                return self.bad_value(error);
            }
            if inner.get("path").is_none() {
                pods.path.clear();
            }
        }
        Some(target)
    }

    fn token(&mut self, fields: &Fields, target: &Target, scope: &Scope) -> Option<Token> {
        let mut given = |key| {
            let node = fields.get(key);
            node.zip(self.optional_text(node, scope))
        };
        let (span, token) = match (given("token"), given("token_file")) {
            (None, None) => return Some(Token::None),
            (Some(_), Some((node, _))) => {
                let message = "give `token` or `token_file`, not both";
                return self.bad_value(Diagnostic::at(&node.span, message));
            }
            (Some((node, text)), None) if self.secrets.hide(&text) == text => {
                let error = Diagnostic::at(&node.span, "a token must come from a secret parameter");
                return self.bad_value(error.help("declare the parameter with `secret: true`"));
            }
            (Some((node, text)), None) => (&node.span, Token::Text(text.into())),
            (None, Some((node, path))) => (&node.span, Token::File(node.span.file.sibling(&path))),
        };
        if !matches!(target, Target::Url(_)) {
            let error = Diagnostic::at(span, "a token can be sent only to a URL");
            return self
                .bad_value(error.help(
                    "a `pod` or a `service` takes `auth: true` or a `token_file` of its own",
                ));
        }
        Some(token)
    }

    /// Where a source's profiles are: beside its metrics, unless its `pprof` says otherwise.
    pub fn pprof(
        &mut self,
        node: Option<&Node>,
        metrics: &Endpoint,
        scope: &Scope,
    ) -> Option<Endpoint> {
        let (mut port, mut path) = (None, None);
        if let Some(node) = node {
            let fields = Fields::read(node, &["port", "path"], &mut self.problems)?;
            port = self.optional_text(fields.get("port"), scope);
            path = fields.get("path").and_then(|node| self.path(node, scope));
        }
        let beside = |metrics: &str| path.clone().unwrap_or_else(|| pprof::beside(metrics));
        let mut endpoint = metrics.clone();
        let misfit = match &mut endpoint {
            Endpoint::Process { path, .. } => {
                *path = beside(path);
                false
            }
            Endpoint::Cluster(Target::Path(path)) => {
                *path = beside(path);
                port.is_some()
            }
            Endpoint::Cluster(Target::Pods(Pods {
                path, port: own, ..
            })) => {
                *path = beside(path);
                *own = port.unwrap_or(own.clone());
                false
            }
            Endpoint::Audit => false,
            // Only a source that is off has no address.
            Endpoint::Cluster(Target::Url(text)) => {
                reqwest::Url::parse(text).is_ok_and(|mut url| {
                    url.set_path(&beside(url.path()));
                    let moved =
                        port.map(|port| port.parse().is_ok_and(|n| url.set_port(Some(n)).is_ok()));
                    *text = url.into();
                    moved == Some(false)
                })
            }
        };
        if misfit {
            let message = "`port` takes a number beside a `url`, and does not go with a `path`";
            return self.bad_value(Diagnostic::at(&node?.span, message));
        }
        Some(endpoint)
    }
}
