//! How much planning one variant may take.

use super::Level;
use crate::syntax::{Diagnostic, Span};

const MAX_STEPS: u64 = 100_000;
const MAX_STEPS_OF_ALL_VARIANTS: u64 = 250_000;

#[derive(Default)]
pub struct Budget {
    variants: u64,
    /// Steps with fragments written out, and each loop's body once.
    pub written: u64,
    /// Steps with every round that has been tried.
    pub tried: u64,
    /// Later rounds make records that the first does not, so no round can stand for another.
    pub names_vary: bool,
    is_exceeded: bool,
}

impl Budget {
    pub fn shared_by(variants: usize) -> Budget {
        Budget {
            variants: variants as u64,
            ..Budget::default()
        }
    }

    fn share(&self) -> u64 {
        MAX_STEPS.min(MAX_STEPS_OF_ALL_VARIANTS / self.variants.max(1))
    }

    /// Starts afresh for a round. Within a phase, planning is timed, so inner loops are only sampled.
    pub fn renew(&mut self, level: Level) {
        self.written = 0;
        self.tried = if level == Level::Steps && !self.names_vary {
            self.share()
        } else {
            0
        };
    }

    /// Whether this many more steps may be tried value by value.
    pub fn can_try(&self, steps: u64) -> bool {
        !self.is_exceeded && self.tried.saturating_add(steps) <= self.share()
    }

    /// Even samples of rounds multiply as loops nest.
    pub fn can_sample(&self) -> bool {
        !self.is_exceeded && self.tried <= 2 * self.share()
    }

    /// Counts a step. `Err(None)` if the limit has been reported already.
    pub fn spend(&mut self, span: &Span) -> Result<(), Option<Diagnostic>> {
        (self.written, self.tried) = (self.written + 1, self.tried + 1);
        if self.is_exceeded {
            return Err(None);
        }
        if self.written <= self.share() {
            return Ok(());
        }
        self.is_exceeded = true;
        let limit = match self.share() {
            MAX_STEPS => format!("{MAX_STEPS} steps"),
            share => format!(
                "{MAX_STEPS_OF_ALL_VARIANTS} steps in all, or {share} in each of its {} variants",
                self.variants
            ),
        };
        let message =
            format!("with its fragments written out, the scenario is over the limit of {limit}");
        Err(Some(Diagnostic::over_limit(span, message)))
    }
}
