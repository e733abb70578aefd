//! What watches report.

use tokio::time::Instant;

use super::Object;

/// One report from one watch.
#[derive(Clone, Debug)]
pub struct Event {
    /// The number that the watch was started under.
    pub watch: usize,
    /// When its bytes arrived.
    pub at: Instant,
    /// It may have happened well before `at`: it comes from a backlog or a later list.
    pub late: bool,
    pub change: EventType,
}

/// What happened to a selection, or to its watch.
#[derive(Clone, Debug)]
pub enum EventType {
    /// An object appeared or changed.
    Put(Object),
    /// An object left the selection. Only its UID and version are certain.
    Gone(Object),
    /// A list begins. Until `Listed`, the objects mix the old state and the new.
    Relisting,
    /// The objects are now those that the server held at `version`.
    Listed { version: u64 },
    /// Nothing in the selection changed up to `version`.
    Progress { version: u64 },
    /// Changes after `since` are not arriving on time.
    Blind { since: Instant, cause: String },
    /// Changes arrive on time again. If events were lost, a list has repaired the state.
    Resumed { events_lost: bool },
    /// The answer to one `Watcher::catch_up`.
    CaughtUp,
    /// The watch has ended for good.
    Failed(String),
}
