//! Installs an add-on's CustomResourceDefinitions.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::api::{Api, CRDS};

/// Creates the CRDs in these files and folders, and waits until they are served.
pub async fn install(api: &Api, sources: &[PathBuf]) -> Result<(), String> {
    let mut documents = Vec::new();
    for source in sources {
        let found = read(source).map_err(|e| format!("cannot read `{}`: {e}", source.display()))?;
        if found.is_empty() {
            return Err(format!(
                "`{}` holds no CustomResourceDefinition",
                source.display()
            ));
        }
        documents.extend(found);
    }
    let installs = documents.into_iter().map(|(file, document)| async move {
        install_one(api, document)
            .await
            .map_err(|cause| format!("`{}`: {cause}", file.display()))
    });
    futures::future::try_join_all(installs).await.map(drop)
}

async fn install_one(api: &Api, document: String) -> Result<(), String> {
    match api.create(CRDS, document).await? {
        Some(created) => api.await_established(&created).await,
        None => Ok(()),
    }
}

/// The YAML documents that are CRDs, as text: they can run to megabytes, and the server parses them anyway.
fn read(source: &Path) -> std::io::Result<Vec<(PathBuf, String)>> {
    let separator = Regex::new(r"(?m)^---( .*)?$").expect("a valid pattern");
    let is_crd =
        Regex::new(r#"(?m)^kind: *["']?CustomResourceDefinition\b"#).expect("a valid pattern");
    let mut files = vec![source.to_owned()];
    if source.is_dir() {
        files = source
            .read_dir()?
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<_>>()?;
        files.retain(|file| file.extension().is_some_and(|e| e == "yaml" || e == "yml"));
    }
    let mut documents = Vec::new();
    for file in files {
        let text = std::fs::read_to_string(&file)?.replace("\r\n", "\n");
        let parts = separator.split(text.trim_start_matches('\u{feff}'));
        documents.extend(
            parts
                .filter(|part| is_crd.is_match(part))
                .map(|part| (file.clone(), part.to_owned())),
        );
    }
    Ok(documents)
}
