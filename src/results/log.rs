//! `phases.jsonl`: a line for each finished phase, appended while a run goes on.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Phase, Results, Search, Series};

pub const LOG: &str = "phases.jsonl";

/// A phase, and what the rest of the results gained with it.
#[derive(Serialize, Deserialize)]
pub struct Line<P> {
    pub phase: P,
    /// The run's length so far.
    pub seconds: f64,
    /// The new values of each record.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub series: IndexMap<String, Series>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The searches that have changed, each with its place among all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<(usize, Search)>,
}

/// The lines of the log in `folder`. A last one that a kill has cut short is left out.
pub fn lines<P: DeserializeOwned>(
    folder: &Path,
) -> io::Result<impl Iterator<Item = io::Result<Line<P>>> + use<P>> {
    let mut file = BufReader::new(File::open(folder.join(LOG))?);
    Ok(std::iter::from_fn(move || {
        let mut text = Vec::new();
        match file.read_until(b'\n', &mut text) {
            Ok(_) if !text.ends_with(b"\n") => None,
            read => Some(read.and_then(|_| Ok(serde_json::from_slice(&text)?))),
        }
    }))
}

/// Adds to an unfinished run the phases that its `results.json` does not have yet.
pub fn complete(results: &mut Results, folder: &Path) -> io::Result<()> {
    let lines = match lines::<Phase>(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        lines => lines?,
    };
    for line in lines.skip(results.phases.len()) {
        let line = line?;
        results.phases.push(line.phase);
        results.seconds = line.seconds;
        results.warnings.extend(line.warnings);
        for (name, new) in line.series {
            let series = results.series.entry(name).or_default();
            series.duration |= new.duration;
            series.unit = new.unit;
            series.values.extend(new.values);
            series.lower_bounds.extend(new.lower_bounds);
        }
        for (index, search) in line.searches {
            results.searches.truncate(index);
            results.searches.push(search);
        }
    }
    Ok(())
}
