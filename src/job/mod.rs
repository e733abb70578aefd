//! Running a scenario inside the cluster: the manifests for it, and what its pods keep there.

mod archive;
mod collect;
mod inputs;
mod keeper;
mod kinds;
mod link;
mod manifests;
mod names;
mod needs;
mod rbac;

pub use collect::{End, collect};
pub use inputs::Inputs;
pub use keeper::Keeper;
pub use link::{Link, Side};
pub use manifests::{Spec, UID_VARIABLE, manifests};
pub use names::Names;
pub use needs::Needs;

use std::time::Duration;

/// A pod that shows no sign of life for this long, while the API server answers, is lost.
const SILENCE: Duration = Duration::from_secs(20);
