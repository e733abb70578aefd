//! One line of a load's mix.

use super::{Call, Entry, Listing};
use crate::metrics::without_query;
use crate::plan::input::fields::{Fields, is_split, unknown_key};
use crate::plan::planner::Planner;
use crate::plan::steps::{MAX_COUNT, StepSite};
use crate::plan::{Edit, Op, Type, Value, without_credentials};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, quoted_list};

const MAX_WATCHERS: u64 = 100_000;

type PlanCall = fn(&mut Planner, StepSite) -> Option<Call>;

/// Each request's verb, and its own options.
const REQUESTS: [(&str, &[&str], PlanCall); 9] = [
    (
        "list",
        &[
            "namespace",
            "labels",
            "fields",
            "cached",
            "limit",
            "pages",
            "streaming",
        ],
        Planner::list_call,
    ),
    ("get", &["namespace", "cached"], |planner, site| {
        let cached = planner.flag(site.fields.get("cached"), site.scope);
        Some(Call::Get {
            of: planner.load_objects(site)?,
            cached,
        })
    }),
    (
        "watch",
        &["namespace", "labels", "fields", "watchers"],
        Planner::watch_call,
    ),
    (
        "logs",
        &["namespace", "container", "tail_lines", "limit_bytes"],
        Planner::logs_call,
    ),
    (
        "create",
        &["with", "template", "dry_run"],
        |planner, site| planner.load_manifest(site).map(Call::Create),
    ),
    (
        "update",
        &["with", "template", "dry_run"],
        |planner, site| planner.load_manifest(site).map(Call::Update),
    ),
    (
        "patch",
        &[
            "namespace",
            "merge",
            "strategic",
            "json",
            "server_side",
            "subresource",
            "manager",
            "dry_run",
        ],
        Planner::patch_call,
    ),
    ("delete", &[], |planner, site| {
        Some(Call::Delete(planner.collection(site)?.kind))
    }),
    (
        "http",
        &["method", "body", "content_type"],
        Planner::http_call,
    ),
];

impl Planner {
    /// `Some(None)` if it is sound, but turned off.
    pub(super) fn entry(&mut self, node: &Node, load: StepSite) -> Option<Option<Entry>> {
        let found = REQUESTS
            .iter()
            .find_map(|request| Some((request, node.get(request.0)?)));
        let Some((&(verb, options, plan), value)) = found else {
            return self.fail(no_verb(node));
        };
        let shared: &[_] = match verb {
            "watch" => &["as", "when"],
            _ => &["weight", "status", "as", "when"],
        };
        let fields = Fields::read(
            node,
            &[&[verb], options, shared].concat(),
            &mut self.problems,
        )?;
        if is_split(node) {
            return None;
        }
        let site = StepSite {
            node,
            verb,
            value,
            fields: &fields,
            ..load
        };
        let weight = self.deferrable(|planner| planner.weight(site), || 1.0);
        if weight == Some(0.0) || !self.is_on(&fields, site.scope) {
            self.unreachable(|planner| plan(planner, site));
            return Some(None);
        }
        let (call, statuses) = (plan(self, site), self.statuses(site));
        let call = call?;
        let mut reads_run_by_index = false;
        for term in call.terms() {
            term.walk(&mut |part| {
                reads_run_by_index |= matches!(*part.op, Op::Probe(_)) && part.reads.index
            });
        }
        if reads_run_by_index {
            let message = "a load reads the run once, as it starts, so what it reads cannot depend on `index`";
            return self.fail(Diagnostic::at(&node.span, message));
        }
        if matches!(call, Call::Watch(_, 0)) {
            return Some(None);
        }
        Some(Some(Entry {
            span: node.span.clone(),
            title: self.entry_title(site),
            name: self.optional_text(fields.get("as"), site.scope),
            weight: weight?,
            statuses: statuses?,
            dry_run: self.flag(fields.get("dry_run"), site.scope),
            call,
        }))
    }

    fn entry_title(&self, site: StepSite) -> String {
        let named = ["kind", "url", "path"]
            .iter()
            .find_map(|key| site.value.get(key));
        let argument = named.unwrap_or(site.value).text().map(|text| text.value);
        // A manifest written as text may hold a Secret.
        let argument = argument.ok().filter(|text| !text.trim().contains('\n'));
        let argument = without_credentials(without_query(argument.as_deref().unwrap_or_default()));
        self.secrets
            .hide(format!("{} {argument}", site.verb).trim_end())
    }

    fn weight(&mut self, site: StepSite) -> Option<f64> {
        let Some(node) = site.fields.get("weight") else {
            return Some(1.0);
        };
        let term = self.setting(node, Type::Number, site.scope)?;
        self.known(&term, &node.span, |value| match value.as_number()?.value {
            weight if (0.0..=1e9).contains(&weight) => Ok(weight),
            _ => Err(value.is_not("a weight from 0 to 1000000000")),
        })
    }

    fn list_call(&mut self, site: StepSite) -> Option<Call> {
        let of = self.collection(site);
        let [cached, streaming] =
            ["cached", "streaming"].map(|key| self.flag(site.fields.get(key), site.scope));
        let limit = match site.fields.get("limit") {
            Some(node) => self.count_within(node, 0, MAX_COUNT, site.scope)?,
            None => 0,
        };
        let all_pages = self.one_of(site, "pages", ["all", "first"])? == "all";
        let listing = match (cached, streaming, limit) {
            (false, false, 1..) => Ok(Listing::Paged { limit, all_pages }),
            (.., 0) if site.fields.get("pages").is_some() && site.fields.get("limit").is_none() => {
                Err("`pages` needs a `limit`")
            }
            (false, false, 0) => Ok(Listing::Consistent),
            (true, false, 0) => Ok(Listing::Cached),
            (false, true, 0) => Ok(Listing::Streaming),
            (true, false, _) => Err("the API server ignores `limit` in a cached list"),
            (_, true, _) => Err("a streaming list takes neither `cached` nor `limit`"),
        };
        match listing {
            Ok(listing) => Some(Call::List(of?, listing)),
            Err(why) => self.bad_value(Diagnostic::at(&site.node.span, why)),
        }
    }

    fn watch_call(&mut self, site: StepSite) -> Option<Call> {
        let watchers = match site.fields.get("watchers") {
            Some(node) => self.deferrable(
                |planner| planner.count_within(node, 0, MAX_WATCHERS, site.scope),
                || 1,
            ),
            None => Some(1),
        };
        Some(Call::Watch(self.collection(site)?, watchers?))
    }

    fn logs_call(&mut self, site: StepSite) -> Option<Call> {
        let mut query = Vec::new();
        if let Some(node) = site.fields.get("container") {
            query.push(("container", self.text(node, site.scope)?));
        }
        for (key, parameter) in [("tail_lines", "tailLines"), ("limit_bytes", "limitBytes")] {
            if let Some(node) = site.fields.get(key) {
                let amount = self.setting(node, Type::Number, site.scope)?;
                self.check_value(&amount, &node.span, Value::as_count)?;
                query.push((parameter, amount));
            }
        }
        Some(Call::Logs(self.load_objects(site)?, query))
    }

    fn patch_call(&mut self, site: StepSite) -> Option<Call> {
        match (self.load_objects(site), self.patch_edit(site)?) {
            (Some(of), Edit::Patch(ty, body, options)) => Some(Call::Patch(of, ty, body, options)),
            _ => None,
        }
    }
}

fn no_verb(node: &Node) -> Diagnostic {
    let verbs = REQUESTS.map(|(verb, ..)| verb);
    let is_option = |key: &str| {
        ["weight", "status", "as", "when"].contains(&key)
            || REQUESTS.iter().any(|request| request.1.contains(&key))
    };
    let entries = node.entries().unwrap_or_default();
    match entries.iter().find(|(key, _)| !is_option(&key.value)) {
        Some((key, value)) => {
            let meant = match &*key.value {
                "put" => Some("update"),
                "post" | "apply" => Some("create"),
                _ => None,
            };
            let message = format!("unknown request `{}`", key.value);
            match meant {
                Some(verb) => {
                    Diagnostic::at(&key.span, message).help(format!("did you mean `{verb}`?"))
                }
                None => Diagnostic {
                    message,
                    ..unknown_key(node, key, value, &verbs)
                },
            }
        }
        None => Diagnostic::at(&node.span, "this request has no verb")
            .help(format!("expected a map with one of {}", quoted_list(verbs))),
    }
}
