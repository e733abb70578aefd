//! The objects that `helm install` would create.

use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::Value as Json;

use super::{Error, Source, folder_of, objects_in, parse, tools, unreadable};
use crate::sandbox::definition::{API_SERVER, Definition};
use crate::sandbox::error::at;
use crate::syntax::{Diagnostic, File};

/// When `helm install` creates an object.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Crds,
    /// With the hook's weight.
    PreInstall(i64),
    Release,
    PostInstall(i64),
}

pub fn render(source: &Source) -> Result<Vec<Json>, Error> {
    let mut arguments = vec![
        format!(
            "--namespace={}",
            source.namespace.as_deref().unwrap_or("default")
        ),
        // Helm's own default is whichever version it was built with.
        format!(
            "--kube-version={}",
            Definition::core(API_SERVER).program.version
        ),
        "--include-crds".into(),
        "--skip-tests".into(),
    ];
    // Helm splits `--values` at commas, so it runs in this folder and is given plain names.
    let folder = tempfile::tempdir().map_err(at(&std::env::temp_dir()))?;
    for (number, values) in source.values.iter().enumerate() {
        let values = match values {
            Json::String(path) => &read_values(Path::new(path))?,
            inline => inline,
        };
        let name = format!("values-{number}.json");
        let path = folder.path().join(&name);
        std::fs::write(&path, values.to_string()).map_err(at(&path))?;
        arguments.push(format!("--values={name}"));
    }
    let release = source.release.clone();
    let release = release.unwrap_or_else(|| chart_name(&source.path));
    arguments.extend(["--".into(), release]);
    let chart = match source.path.ends_with("Chart.yaml") {
        true => folder_of(&source.path),
        false => source.path.clone(),
    };
    let mut objects = objects_in(&tools::helm(&chart, &arguments, folder.path())?)?;
    objects.retain(|object| stage(object).is_some());
    objects.sort_by_cached_key(stage);
    Ok(objects)
}

/// The name in `Chart.yaml`, as a release may have it. Helm says what is wrong if there is none.
pub fn chart_name(path: &Path) -> String {
    let unpacked = || File::read(&folder_of(path).join("Chart.yaml")).ok();
    let packed = || {
        let mut archive = tar::Archive::new(GzDecoder::new(std::fs::File::open(path).ok()?));
        let is_about = |path: &Path| path.ends_with("Chart.yaml") && path.iter().count() == 2;
        let mut entries = archive.entries().ok()?.map_while(Result::ok);
        let about = entries.find(|entry| entry.path().is_ok_and(|path| is_about(&path)))?;
        Some(File::new(path, std::io::read_to_string(about).ok()?))
    };
    let about = packed()
        .or_else(unpacked)
        .and_then(|file| parse(&file).ok()?.pop());
    let name = about.as_ref().and_then(|(_, about)| about["name"].as_str());
    let name = name.unwrap_or("release").to_lowercase();
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// The map in a file of values.
pub fn read_values(path: &Path) -> Result<Json, Error> {
    let file = File::read(path).map_err(unreadable(path))?;
    match &parse(&file)?[..] {
        [] => Ok(Json::Object(Default::default())),
        [(_, values @ Json::Object(_))] => Ok(values.clone()),
        [.., (span, _)] => Err(Diagnostic::at(span, "a file of values must hold one map").into()),
    }
}

/// `None` for a hook that runs only in a test, an upgrade, a rollback or a deletion.
fn stage(object: &Json) -> Option<Stage> {
    let annotations = &object["metadata"]["annotations"];
    let Some(hooks) = annotations["helm.sh/hook"].as_str() else {
        let is_crd = object["kind"] == "CustomResourceDefinition";
        return Some(if is_crd { Stage::Crds } else { Stage::Release });
    };
    let weight = annotations["helm.sh/hook-weight"].as_str();
    let weight = weight.and_then(|text| text.parse().ok()).unwrap_or(0);
    let stages = hooks.split(',').filter_map(|hook| match hook.trim() {
        "pre-install" => Some(Stage::PreInstall(weight)),
        "post-install" => Some(Stage::PostInstall(weight)),
        _ => None,
    });
    stages.min()
}
