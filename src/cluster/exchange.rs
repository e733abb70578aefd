//! What a step's gate is told of each attempt at a request.

use std::time::Duration;

pub struct Exchange<'a> {
    pub verb: &'static str,
    pub(super) path: &'a str,
    /// `None` if no whole reply came.
    pub status: Option<u16>,
    pub bytes: usize,
    pub took: Duration,
}

impl Exchange<'_> {
    /// The plural in its path, with any subresource: `pods`, `deployments/scale`.
    pub fn resource(&self) -> String {
        let path = self.path.split('?').next().unwrap_or_default();
        let version = if path.starts_with("/apis/") { 4 } else { 3 };
        let parts: Vec<_> = path.split('/').skip(version).collect();
        match parts[..] {
            ["namespaces", _, below @ ("status" | "finalize")] => format!("namespaces/{below}"),
            ["namespaces", _, plural] | ["namespaces", _, plural, _] => plural.to_owned(),
            ["namespaces", _, plural, _, below] | [plural, _, below] => format!("{plural}/{below}"),
            _ => parts.first().copied().unwrap_or_default().to_owned(),
        }
    }
}
