//! `whenever`: a loop in the background, with a round for each object that enters a selection.

use super::StepSite;
use crate::plan::planner::Planner;
use crate::plan::{Action, Rounds};
use crate::syntax::Diagnostic;

impl Planner {
    pub(super) fn whenever(&mut self, site: StepSite) -> Option<Action> {
        self.outlives_its_step(site)?;
        let text = self.problems.keep(site.value.text())?;
        let set = self.compile_set(&text, site.scope)?;
        if set
            .filter
            .as_ref()
            .is_some_and(|filter| !filter.is_per_object())
        {
            let message = "the condition of a `whenever` can read only the object under test";
            return self.fail(Diagnostic::at(&text.span, message).help(
                "it is tested when that object changes; put the rest into a `when` or a `wait` among the steps",
            ));
        }
        self.looking_ahead(|planner| planner.looped(site, Rounds::Entries(set)))
    }

    /// Notes a step that goes on to the phase's end. A reaction could not cancel one.
    pub(super) fn outlives_its_step(&mut self, site: StepSite) -> Option<()> {
        if self.context.origin.reaction.is_some() {
            let message = format!("`{}` cannot be among the steps of a `whenever`", site.verb);
            return self.fail(Diagnostic::at(&site.node.span, message).help(
                "it would go on after the object has left; `parallel` runs steps together and ends with them",
            ));
        }
        if let Some(phase) = &mut self.phase {
            phase.spanning_steps += 1;
        }
        Some(())
    }
}
