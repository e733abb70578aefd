//! Rendering manifests into the objects to send.

use serde_json::Value as Json;

use crate::plan::Bound;
use crate::plan::eval::At;
use crate::syntax::objects::collect;
use crate::syntax::{Diagnostic, Span, document, scalar};

/// What a manifest renders to.
#[derive(Default)]
pub struct Rendered {
    /// With any `List` opened.
    pub objects: Vec<Json>,
    pub warnings: Vec<Diagnostic>,
}

/// `step` is where an inline manifest is written.
pub fn render(manifest: &Bound, at: At, step: &Span) -> Result<Rendered, Diagnostic> {
    let (context, mut rendered) = (manifest.context(at)?, Rendered::default());
    let mut add = |span: &Span, document| {
        collect(document, &mut rendered.objects).map_err(|why| Diagnostic::at(span, why))
    };
    match &manifest.document.render_manifests(&context)? {
        Some(file) => {
            for node in &file.documents {
                add(&node.span, document::to_json(node, scalar::as_kubectl))?;
            }
            rendered.warnings.clone_from(&file.warnings);
        }
        None => add(step, manifest.document.render(&context)?)?,
    }
    Ok(rendered)
}

/// The objects of a manifest. The planner has shown its warnings.
pub fn objects(manifest: &Bound, at: At, step: &Span) -> Result<Vec<Json>, Diagnostic> {
    Ok(render(manifest, at, step)?.objects)
}

/// The object of a manifest that must hold just one.
pub fn only(manifest: &Bound, at: At, step: &Span) -> Result<Json, Diagnostic> {
    let [object] = objects(manifest, at, step)?
        .try_into()
        .map_err(|all: Vec<_>| {
            Diagnostic::at(
                step,
                format!("a request sends one object, and this holds {}", all.len()),
            )
        })?;
    Ok(object)
}

/// The objects of all of a step's manifests, in order.
pub fn of_all(manifests: &[Bound], at: At, step: &Span) -> Result<Vec<Json>, Diagnostic> {
    let mut all = Vec::new();
    for manifest in manifests {
        all.extend(objects(manifest, at, step)?);
    }
    Ok(all)
}

/// `Kind/name`, or the start of the name if the rest is generated.
pub fn describe(object: &Json) -> String {
    let metadata = &object["metadata"];
    let name = metadata["name"]
        .as_str()
        .or(metadata["generateName"].as_str());
    format!(
        "{}/{}",
        object["kind"].as_str().unwrap_or_default(),
        name.unwrap_or_default()
    )
}
