//! The usual way to follow pods in Rust: a `watcher` of typed Pods, with a reflector.

use std::path::Path;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::runtime::{reflector, watcher};

use super::NEXT_STAGE;
use crate::{Result, sandbox};

pub const ROLE: &str = "as-typed-watcher";

/// Asks for each stage of a replay in turn. `sizes` has the number of pods that ends each.
#[tokio::main(flavor = "current_thread")]
pub async fn watch(sizes: &[String]) -> Result {
    let client = sandbox::connect(Path::new(&std::env::var("KUBECONFIG")?)).await?;
    let pods = Api::<Pod>::namespaced(client.clone(), "default");
    let (store, writer) = reflector::store();
    let mut events = reflector(writer, watcher(pods, watcher::Config::default())).boxed();
    while !matches!(events.try_next().await?, Some(watcher::Event::InitDone)) {}
    let next_stage = || http::Request::get(NEXT_STAGE).body(Vec::new());
    for size in sizes {
        let size: usize = size.parse()?;
        client.request_text(next_stage()?).await?;
        while store.len() != size {
            events.try_next().await?;
        }
    }
    client.request_text(next_stage()?).await?;
    Ok(())
}
