//! The resource behind a kind's name, with or without a cluster to ask.

use serde_json::Value as Json;

use crate::cluster::{Client, Kind, items};
use crate::rights::Spelling;
use crate::watch::{KnownKind, builtin_kinds};

/// A kind that every cluster has, by its plural.
pub fn built_in(plural: &str) -> Kind {
    let known = builtin_kinds().iter().find(|k| k.answers_to(plural));
    known.expect("it is built in").to_kind()
}

pub struct Kinds<'a> {
    cluster: Option<&'a Client>,
    /// By the scenario's own definitions.
    pub defined: Vec<KnownKind>,
    guessed: Vec<KnownKind>,
}

impl<'a> Kinds<'a> {
    /// `objects` are those that the scenario applies.
    pub fn new(cluster: Option<&'a Client>, objects: &[&Json]) -> Self {
        let guessed = objects.iter().map(|object| guess(Spelling::of(object)));
        Kinds {
            cluster,
            defined: objects.iter().filter_map(|o| defined_by(o)).collect(),
            guessed: guessed.flatten().collect(),
        }
    }

    /// The kind, and whether its plural and scope are a guess.
    pub async fn find(&self, spelling: Spelling<'_>) -> Result<(Kind, bool), String> {
        if let Some(client) = self.cluster {
            match spelling.resolve(client).await {
                // The run may install it.
                Err(error) if error.is_unknown_kind() => {}
                found => return found.map(|kind| (kind, false)).map_err(|e| e.to_string()),
            }
        }
        let is_meant = |known: &&KnownKind| match spelling {
            Spelling::Typed(typed) => known.answers_to(&typed.to_lowercase()),
            Spelling::Manifest { api_version, kind } => {
                known.kind == kind && known.group == group_of(api_version)
            }
        };
        if let Some(known) = builtin_kinds().iter().chain(&self.defined).find(is_meant) {
            return Ok((known.to_kind(), false));
        }
        let guessed = self.guessed.iter().find(is_meant).map(KnownKind::to_kind);
        let guessed = guessed.or_else(|| guess(spelling).map(|known| known.to_kind()));
        guessed.map(|kind| (kind, true)).ok_or_else(|| {
            "its kind's API group is not known; write the kind as `PLURAL.GROUP`, or add `--cluster`"
                .into()
        })
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').unwrap_or_default().0
}

fn defined_by(object: &Json) -> Option<KnownKind> {
    let (spec, names) = (&object["spec"], &object["spec"]["names"]);
    let text = |value: &Json| value.as_str().map(str::to_owned);
    let kind = text(&names["kind"]).filter(|_| object["kind"] == "CustomResourceDefinition")?;
    let others = items(&names["shortNames"]).chain([&names["singular"]]);
    Some(KnownKind {
        group: text(&spec["group"])?,
        version: text(&spec["versions"][0]["name"])?,
        names: [text(&names["plural"])?, kind.to_lowercase()]
            .into_iter()
            .chain(others.filter_map(text))
            .collect(),
        namespaced: spec["scope"] == "Namespaced",
        shape: Json::Null,
        kind,
    })
}

/// A namespaced kind with a regular plural. `None` if the spelling has no group.
fn guess(spelling: Spelling) -> Option<KnownKind> {
    let (kind, group) = match spelling {
        Spelling::Manifest { api_version, kind } => (kind, group_of(api_version)),
        Spelling::Typed(typed) => {
            let (kind, rest) = typed.split_once('.')?;
            let is_version = |part: &str| {
                (part.strip_prefix('v'))
                    .is_some_and(|n| n.starts_with(|c: char| c.is_ascii_digit()))
            };
            let versioned = rest.split_once('.').filter(|(first, _)| is_version(first));
            (kind, versioned.map_or(rest, |(_, group)| group))
        }
    };
    let name = kind.to_lowercase();
    let plural = match name.strip_suffix('y') {
        _ if name == kind && name.ends_with('s') && !name.ends_with("ss") => name.clone(),
        _ if ["s", "x", "z", "ch", "sh"]
            .iter()
            .any(|end| name.ends_with(end)) =>
        {
            format!("{name}es")
        }
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ => format!("{name}s"),
    };
    Some(KnownKind {
        kind: kind.into(),
        group: group.to_lowercase(),
        version: String::new(),
        names: vec![plural, name],
        namespaced: true,
        shape: Json::Null,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guess_follows_the_spelling() {
        let resource = |typed| guess(Spelling::Typed(typed)).map(|k| k.to_kind().resource());
        for (typed, expected) in [
            ("nodepools.example.sh", "nodepools.example.sh"),
            ("NodeClass.v1beta1.example.sh", "nodeclasses.example.sh"),
            ("Policy.vendor.io", "policies.vendor.io"),
            ("gateway.example.io", "gateways.example.io"),
        ] {
            assert_eq!(resource(typed).unwrap(), expected);
        }
        assert_eq!(resource("Widget"), None);
    }
}
