//! `scale`, `patch` and `delete`.

use super::StepSite;
use crate::cluster::{Patch, PatchOptions};
use crate::plan::planner::Planner;
use crate::plan::planner::settings::sole_name;
use crate::plan::{Action, Change, Edit, PatchType, Reference, Type, Value};
use crate::syntax::{Diagnostic, Text, scalar};

/// The API server's own limit.
const MAX_MANAGER_BYTES: usize = 128;

impl Planner {
    pub(super) fn scale(&mut self, site: StepSite) -> Option<Action> {
        let to = site.fields.need("to", &mut self.problems).and_then(|node| {
            let to =
                self.per_target(|planner| planner.expression(node, Type::Number, site.scope))?;
            self.check_value(&to, &node.span, Value::as_count)
                .map(|()| to)
        });
        self.change(site, to.map(Edit::Scale))
    }

    pub(super) fn patch(&mut self, site: StepSite) -> Option<Action> {
        let edit = self.patch_edit(site);
        self.change(site, edit)
    }

    pub(super) fn patch_edit(&mut self, site: StepSite) -> Option<Edit> {
        let types = [
            ("merge", PatchType::Merge),
            ("strategic", PatchType::Strategic),
            ("json", PatchType::Json),
            ("server_side", PatchType::ServerSide),
        ];
        let options = self.patch_options(site);
        let given: Vec<_> = types
            .iter()
            .filter_map(|(key, ty)| Some((*ty, site.fields.get(key)?)))
            .collect();
        match given[..] {
            [(PatchType::Json, node)] if node.is_map() => {
                self.fail(node.unexpected("a list of operations"))
            }
            [(ty, node)] if node.is_list() && !matches!(ty, PatchType::Json) => {
                self.fail(node.unexpected("a map"))
            }
            [(_, node)] if node.is_null() => self.fail(node.unexpected("a patch")),
            [(_, node)] if node.text().is_ok() && sole_name(node).is_none() => {
                self.fail(node.unexpected("the patch as YAML, not in quotes"))
            }
            [(ty, node)] => self
                .per_target(|planner| planner.inline(node, scalar::as_kubectl, site.scope))
                .and_then(|patch| Some(Edit::Patch(ty, patch, options?))),
            _ => self.fail(Diagnostic::at(
                &site.value.span,
                "`patch` needs exactly one of `merge`, `strategic`, `json` and `server_side`",
            )),
        }
    }

    fn patch_options(&mut self, site: StepSite) -> Option<PatchOptions> {
        let [subresource, manager] = ["subresource", "manager"].map(|key| {
            let node = site.fields.get(key);
            (self.optional_text(node, site.scope)).zip(node.map(|node| &node.span))
        });
        match (&subresource, &manager) {
            (Some((name, span)), _) if name == "scale" => self.bad_value(
                Diagnostic::at(span, "`patch` does not change the `scale` subresource")
                    .help("use the verb `scale`, with `to`"),
            ),
            (Some((name, span)), _) if !name.bytes().all(|byte| byte.is_ascii_lowercase()) => {
                let message = format!("expected a subresource such as `status`, found `{name}`");
                self.bad_value(Diagnostic::at(span, message))
            }
            (_, Some((name, span))) if name.len() > MAX_MANAGER_BYTES => {
                let message = format!("a field manager has at most {MAX_MANAGER_BYTES} bytes");
                self.bad_value(Diagnostic::at(span, message))
            }
            _ => Some(PatchOptions {
                subresource: subresource.map(|(name, _)| name),
                manager: manager.map(|(name, _)| name),
            }),
        }
    }

    pub(super) fn delete(&mut self, site: StepSite) -> Option<Action> {
        let foreign = self.flag(site.fields.get("foreign"), site.scope);
        self.change(site, Some(Edit::Delete { foreign }))
    }

    fn change(&mut self, site: StepSite, edit: Option<Edit>) -> Option<Action> {
        let (target, pace) = (self.reference(site), self.pace(site));
        Some(Action::Change(Change {
            target: target?,
            edit: edit?,
            pace: pace?,
        }))
    }

    /// `NAME`, `NAME where P` or `kind/name`.
    fn reference(&mut self, site: StepSite) -> Option<Reference> {
        let text = self.problems.keep(site.value.text())?;
        let first_word = text.value.split_whitespace().next().unwrap_or_default();
        let is_named =
            first_word.contains('/') || first_word.starts_with("{{") && text.value.contains('/');
        if !is_named {
            return self.compile_set(&text, site.scope).map(Reference::Selected);
        }
        let deferred = self.deferred.len();
        let mut whole =
            self.deferrable(|planner| planner.rendered(&text, site.scope), String::new)?;
        if self.deferred.len() > deferred {
            // Rights are derived from the kind, so only the name may come from the run.
            let kind = Text {
                value: text.value.split('/').next()?.into(),
                span: text.span.clone(),
            };
            whole = self.rendered(&kind, site.scope)? + "/NAME";
        }
        match whole.split_once('/') {
            Some((kind, name)) if !kind.is_empty() && !name.is_empty() && !name.contains('/') => {
                Some(Reference::Named {
                    kind: Text {
                        value: kind.into(),
                        span: text.span,
                    },
                    name: name.into(),
                })
            }
            _ => self.bad_value(Diagnostic::at(&text.span, "expected `kind/name`")),
        }
    }
}

impl PatchType {
    pub fn with(self, body: serde_json::Value) -> Patch {
        match self {
            PatchType::Merge => Patch::Merge(body),
            PatchType::Strategic => Patch::Strategic(body),
            PatchType::Json => Patch::Json(body),
            PatchType::ServerSide => Patch::ServerSide(body),
        }
    }
}
