//! What the cluster can tell about a plan before anything is written: kinds, fields and rights.

pub mod whereabouts;

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value as Json;

use crate::cluster::{self, Client, Kind, Need, Ownership};
use crate::plan::eval::{At, Rehearsal};
use crate::plan::load::Call;
use crate::plan::{Action, Effect, Plan, Selection, Step, manifest};
use crate::rights::{Access, Origin, uses};
use crate::run::Stop;
use crate::syntax::Diagnostic;
use crate::watch::{self, Field, Query};

/// Returns the selections to watch. `needs` are rights to check besides the plan's.
pub async fn check(
    plan: &Plan,
    client: &Client,
    namespace: &str,
    mut needs: Vec<Need>,
) -> Result<Vec<usize>, Stop> {
    let objects = objects(plan);
    let known = Known::new(plan, &objects);
    for used in uses(plan, &objects, namespace) {
        let resolved = known.allow(used.kind.resolve(client).await);
        let Some(kind) =
            resolved.map_err(|error| Stop::broken(format!("{}: {error}", used.origin)))?
        else {
            continue;
        };
        if let Origin::Selection(selection) = used.origin {
            check_paths(selection, &kind, client)
                .await
                .map_err(|error| Stop::Invalid(error.to_string()))?;
        }
        // Across namespaces, the right may be held in just those that turn out to matter.
        if !(used.access.is_change() && used.namespace.is_none() && kind.namespaced) {
            needs.extend(need(used.access, &kind, used.namespace));
        }
    }
    let mut watched: Vec<_> = (0..plan.selections.len())
        .filter(|&index| plan.selections[index].used)
        .collect();
    client.require(&needs).await?;
    if !watched.contains(&plan.pods)
        && watchable(&plan.selections[plan.pods], client)
            .await
            .is_some()
    {
        watched.push(plan.pods);
    }
    Ok(watched)
}

/// Sends each manifest as a server-side dry run, and checks each selection's fields.
pub async fn dry_run(plan: &Plan, client: &Client, namespace: &str) -> Vec<Diagnostic> {
    let objects = objects(plan);
    let known = Known::new(plan, &objects);
    let mut problems = Vec::new();
    for selection in plan.selections.iter().filter(|selection| selection.used) {
        match known.allow(client.resolve(&selection.filter.kind).await) {
            Ok(Some(kind)) => problems.extend(check_paths(selection, &kind, client).await.err()),
            Ok(None) => {}
            Err(error) => problems.push(Diagnostic {
                span: selection.span.clone(),
                ..Diagnostic::new(error.to_string())
            }),
        }
    }
    for used in uses(plan, &[], namespace) {
        if let Origin::Step(step) = used.origin
            && matches!(step.action, Action::Load(_))
            && let Err(error) = known.allow(used.kind.resolve(client).await)
        {
            problems.push(Diagnostic::at(&step.span, error.to_string()));
        }
    }
    for (step, object) in objects.iter().chain(&created_by_loads(plan)) {
        if let Err(error) = known.allow(client.dry_run(object, namespace).await) {
            problems.push(Diagnostic::at(
                &step.span,
                plan.secrets
                    .hide(&format!("{}: {error}", manifest::describe(object))),
            ));
        }
    }
    problems
}

pub async fn check_paths(
    selection: &Selection,
    kind: &Kind,
    client: &Client,
) -> Result<(), Diagnostic> {
    let read = selection
        .fields
        .iter()
        .filter_map(|(field, span)| match field {
            Field::Path(path) => Some((path.clone(), span)),
            _ => None,
        });
    let (paths, spans): (Vec<_>, Vec<_>) = read.unzip();
    if paths.is_empty() {
        return Ok(());
    }
    let wrong = watch::check_paths(client, kind, &paths).await;
    wrong.into_iter().next().map_or(Ok(()), |(index, why)| {
        Err(Diagnostic::at(spans[index], why))
    })
}

pub fn query(selection: &Selection, kind: Kind, ownership: Option<Ownership>) -> Query {
    let filter = &selection.filter;
    Query {
        namespace: filter.namespace.clone().filter(|_| kind.namespaced),
        kind,
        name: filter.name.clone(),
        labels: filter.labels.clone(),
        selector_fields: filter.fields.clone(),
        owned: ownership.filter(|_| filter.owned),
        fields: selection.fields.keys().cloned().collect(),
    }
}

/// The selection's kind, if the cluster has it and the credentials may watch it.
pub async fn watchable(selection: &Selection, client: &Client) -> Option<Kind> {
    let kind = client.resolve(&selection.filter.kind).await.ok()?;
    client
        .require(&need(
            Access::Watch,
            &kind,
            selection.filter.namespace.as_deref(),
        ))
        .await
        .ok()?;
    Some(kind)
}

fn need(access: Access, kind: &Kind, namespace: Option<&str>) -> Vec<Need> {
    let (kind, verbs) = access.certain(kind);
    let namespace = namespace.filter(|_| kind.namespaced).map(str::to_owned);
    verbs
        .iter()
        .map(|verb| Need {
            verb,
            kind: kind.clone(),
            namespace: namespace.clone(),
        })
        .collect()
}

/// The first object of each manifest at each place in the files, rendered with stand-ins.
pub fn objects(plan: &Plan) -> Vec<(&Step, Json)> {
    let (mut objects, mut places) = (Vec::new(), HashSet::new());
    for (step, effect) in plan.effects() {
        if let Effect::Applies(apply) = effect
            && places.insert((Rc::as_ptr(&step.span.file), step.span.start, &step.title))
        {
            let rendered = apply
                .manifests
                .iter()
                .flat_map(|bound| manifest::objects(bound, At::new(&Rehearsal), &step.span));
            objects.extend(rendered.flatten().map(|object| (step, object)));
        }
    }
    objects
}

/// The first object of each `create` in a load, unless the server may rightly refuse it.
fn created_by_loads(plan: &Plan) -> Vec<(&Step, Json)> {
    let mut objects = Vec::new();
    for (step, effect) in plan.effects() {
        let Effect::Loads(load) = effect else {
            continue;
        };
        for entry in load
            .mix
            .iter()
            .filter(|entry| entry.statuses.is_empty() && load.tolerate == 0.0)
        {
            if let Call::Create(of) = &entry.call {
                let first = manifest::only(&of.document, At::new(&Rehearsal), &entry.span);
                objects.extend(first.map(|object| (step, object)));
            }
        }
    }
    objects
}

/// Whether the run itself may bring kinds that the cluster lacks now.
struct Known {
    may_add_kinds: bool,
}

impl Known {
    fn new(plan: &Plan, objects: &[(&Step, Json)]) -> Known {
        let adds = |object: &Json| {
            object["kind"] == "CustomResourceDefinition" || object["kind"] == "APIService"
        };
        let runs_programs = plan
            .effects()
            .any(|(_, effect)| matches!(effect, Effect::RunsProgram));
        Known {
            may_add_kinds: runs_programs || objects.iter().any(|(_, object)| adds(object)),
        }
    }

    fn allow<T>(&self, outcome: Result<T, cluster::Error>) -> Result<Option<T>, cluster::Error> {
        match outcome {
            Err(error) if error.is_unknown_kind() && self.may_add_kinds => Ok(None),
            other => other.map(Some),
        }
    }
}
