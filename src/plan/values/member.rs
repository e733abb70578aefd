//! Terms that read one object of a loop, and nothing else of the run.

use crate::plan::eval::{At, NoRun, Outcome, Probes};
use crate::plan::{Fault, Op, Probe, Set, Term, Value};
use crate::watch::{Object, Uid};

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

    /// Tests a term that has a [sole member](Self::sole_member), as if that were this object.
    pub fn test_on_member(&self, object: &Object) -> Result<bool, Fault> {
        At::new(&AsMember(object)).test(self)
    }

    /// The keys of its parts that read nothing of the run. Two rounds' terms from one place in a
    /// scenario differ only in these, and in their members.
    pub fn constants(&self) -> Vec<u64> {
        let mut keys = Vec::new();
        self.walk(&mut |part| keys.extend((!part.reads.run).then_some(part.key)));
        keys
    }
}

struct AsMember<'a>(&'a Object);

impl Probes for AsMember<'_> {
    fn read(&self, term: &Term, probe: &Probe, at: At) -> Outcome {
        let on_member = at.on(self.0);
        let is_in =
            |set: &Set| (set.filter.as_ref()).map_or(Ok(true), |filter| on_member.test(filter));
        Ok(match probe {
            Probe::Count(set) => Value::number(is_in(set)?.into()),
            Probe::None(set) => Value::Bool(!is_in(set)?),
            Probe::All { all, matching } => Value::Bool(is_in(all)? && is_in(matching)?),
            Probe::Single(_, field) => on_member.eval(field)?,
            _ => NoRun.read(term, probe, at)?,
        })
    }
}
