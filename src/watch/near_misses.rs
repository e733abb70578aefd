//! Why a selection may have matched nothing.

use serde_json::Value as Json;

use super::Query;
use super::selector::label_terms;
use crate::cluster::Client;

const SHOWN: usize = 3;
const SAMPLED: usize = 200;

/// A few lines on the objects that a selection nearly matches. What cannot be listed is left out.
pub async fn near_misses(client: &Client, query: &Query) -> Vec<String> {
    let unfiltered = Query {
        name: None,
        labels: None,
        selector_fields: None,
        ..query.clone()
    };
    let everywhere = Query {
        namespace: None,
        ..query.clone()
    };
    let (nearby, matching) = tokio::join!(
        unfiltered.metadata(client, SAMPLED),
        everywhere.metadata(client, SAMPLED)
    );
    let kind = &query.kind;
    let mut lines = Vec::new();
    if let Some(nearby) = nearby {
        if nearby.is_empty() {
            let place = query
                .scope()
                .map(|namespace| format!(" in namespace `{namespace}`"));
            lines.push(format!(
                "there are no {}{}",
                kind.plural,
                place.unwrap_or_default()
            ));
        }
        let mut misses: Vec<_> = nearby
            .iter()
            .filter_map(|metadata| miss(query, metadata))
            .collect();
        misses.sort_by(|a, b| a.0.total_cmp(&b.0));
        lines.extend(misses.into_iter().take(SHOWN).map(|(_, line)| line));
    }
    if let Some(scope) = query.scope()
        && (query.name.is_some() || query.labels.is_some() || query.selector_fields.is_some())
    {
        let elsewhere = matching
            .iter()
            .flatten()
            .filter(|metadata| metadata["namespace"] != scope);
        lines.extend(elsewhere.take(SHOWN).map(|metadata| {
            let (name, namespace) = (text(&metadata["name"]), text(&metadata["namespace"]));
            format!(
                "{} `{name}` matches, but is in namespace `{namespace}`",
                kind.kind
            )
        }));
    }
    lines
}

/// How far an object is from matching, and in what.
fn miss(query: &Query, metadata: &Json) -> Option<(f64, String)> {
    let (name, labels) = (text(&metadata["name"]), &metadata["labels"]);
    let mut distance = 0.0;
    let mut reasons = Vec::new();
    if let Some(wanted) = query.name.as_deref().filter(|wanted| *wanted != name) {
        distance += 1.0 - strsim::jaro_winkler(wanted, name);
        reasons.push(format!("is not named `{wanted}`"));
    }
    let terms = label_terms(query.labels.as_deref().unwrap_or_default()).ok()?;
    for term in terms.iter().filter(|term| !term.matches(labels)) {
        let keys = labels
            .as_object()
            .into_iter()
            .flat_map(|labels| labels.keys());
        let (cost, reason) = match crate::syntax::nearest(term.key, &Vec::from_iter(keys)) {
            Some(key) => (1.0, format!("has `{key}={}`", text(&labels[key]))),
            None => (2.0, format!("has no label `{}`", term.key)),
        };
        distance += cost;
        reasons.push(reason);
    }
    if reasons.is_empty() {
        reasons.push(match (&query.selector_fields, &query.owned) {
            (Some(fields), None) => format!("does not match `{fields}`"),
            (Some(fields), Some(_)) => {
                format!("does not match `{fields}`, or is not this run's own")
            }
            (None, Some(_)) => "is not this run's own".to_owned(),
            (None, None) => return None,
        });
    }
    Some((
        distance,
        format!("{} `{name}` {}", query.kind.kind, reasons.join(" and ")),
    ))
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}
