//! Running a scenario inside the cluster: the manifests for it, and what its pods keep there.

mod archive;
mod collect;
mod inputs;
mod keeper;
mod kinds;
mod manifests;
mod names;
mod needs;
mod rbac;

pub use collect::{End, collect};
pub use inputs::Inputs;
pub use keeper::Keeper;
pub use manifests::{Spec, UID_VARIABLE, manifests};
pub use names::Names;
pub use needs::Needs;
