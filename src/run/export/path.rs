//! Where an export goes. Parameters may name folders, and nothing that a run has named or seen can.

use std::path::PathBuf;
use std::rc::Rc;

use super::Given;
use crate::plan::eval::{At, Outcome, Probes};
use crate::plan::{Export, Fault, Probe, Term, Value};

pub fn destination(to: &Term, given: &Given) -> Result<PathBuf, Fault> {
    let render = |empty| {
        let text = At::new(&Segments { given, empty }).eval(to)?.to_text();
        Ok(PathBuf::from(text))
    };
    let path = render("")?;
    if path.is_relative() {
        return Ok(path);
    }
    // An empty name before the first slash would lead to the root.
    Ok(render("_")
        .ok()
        .filter(|path| path.is_relative())
        .unwrap_or(path))
}

/// Gives the results with each text made fit for one segment of a path.
struct Segments<'a> {
    given: &'a Given,
    /// What stands for empty text.
    empty: &'static str,
}

impl Probes for Segments<'_> {
    fn read(&self, term: &Term, probe: &Probe, at: At) -> Outcome {
        let value = self.given.read(term, probe, at)?;
        let mut safe = self.segments(&value);
        if let (Value::Map(safe), Value::Map(given)) = (&mut safe, &value)
            && let Some(params) = given.get("params")
        {
            Rc::make_mut(safe).insert("params".into(), params.clone());
        }
        Ok(safe)
    }
}

impl Segments<'_> {
    fn segments(&self, value: &Value) -> Value {
        match value {
            Value::Text(text) if text.is_empty() => Value::text(self.empty),
            Value::Text(text) => Value::text(Export::path_segment(text)),
            Value::List(items) => Value::List(items.iter().map(|of| self.segments(of)).collect()),
            Value::Map(map) => {
                let entries = map.iter().map(|(key, of)| (key.clone(), self.segments(of)));
                Value::Map(Rc::new(entries.collect()))
            }
            other => other.clone(),
        }
    }
}
