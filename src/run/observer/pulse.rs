//! Notices when perfdsl itself is held up, by a starved or suspended process.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep};

const INTERVAL: Duration = Duration::from_millis(500);
/// A longer delay than this is reported.
const NOTABLE: Duration = Duration::from_secs(1);
/// What piled up in the sockets during a delay is stamped within this of its end.
const AFTERMATH: Duration = Duration::from_millis(250);

pub struct Pulse {
    last: Cell<Instant>,
    longest: Cell<Duration>,
    resumed: Cell<Option<Instant>>,
}

impl Pulse {
    pub fn new() -> Pulse {
        Pulse {
            last: Instant::now().into(),
            longest: Cell::default(),
            resumed: Cell::default(),
        }
    }

    pub async fn keep_beating(&self) {
        loop {
            self.beat();
            sleep(INTERVAL).await;
        }
    }

    pub fn beat(&self) {
        let now = Instant::now();
        let delay = (now - self.last.replace(now)).saturating_sub(INTERVAL);
        if delay > NOTABLE {
            self.resumed.set(Some(now));
        }
        self.note(delay);
    }

    /// Counts a delay that was seen by other means.
    pub fn note(&self, delay: Duration) {
        self.longest.set(self.longest.get().max(delay));
    }

    /// Whether an event with this stamp may have arrived well before it.
    pub fn doubts(&self, stamp: Instant) -> bool {
        self.resumed
            .get()
            .is_some_and(|end| stamp + AFTERMATH > end && stamp < end + AFTERMATH)
    }

    /// The longest notable delay since the last call.
    pub fn take(&self) -> Option<Duration> {
        self.beat();
        self.resumed.take();
        Some(self.longest.take()).filter(|delay| *delay > NOTABLE)
    }
}
