//! Terms that read one object of a loop, and nothing else of the run.

use crate::plan::{Op, Probe, Term};
use crate::watch::Uid;

impl Term {
    /// The loop's object, if only its events can change the term.
    pub fn sole_member(&self) -> Option<Uid> {
        let (mut members, mut reads_more) = (Vec::new(), false);
        self.walk(&mut |term| match &*term.op {
            Op::Probe(
                probe @ (Probe::Count(_) | Probe::None(_) | Probe::All { .. } | Probe::Single(..)),
            ) => {
                members.push(
                    probe
                        .set()
                        .and_then(|set| set.only.as_ref())
                        .map(|member| member.uid()),
                );
            }
            Op::Probe(_) => reads_more = true,
            _ => {}
        });
        members.dedup();
        match members[..] {
            [member] if !reads_more => member,
            _ => None,
        }
    }
}
