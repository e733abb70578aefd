//! Which runs of A are compared with which of B.

use std::collections::HashSet;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::{Error, SIDES, Side};
use crate::results::{Results, Status};
use crate::syntax::quoted_list;

type Runs<'a> = Vec<&'a (PathBuf, Results)>;

/// The runs of one scenario and variant on each side. Neither is empty.
pub struct Match<'a> {
    pub runs: [Runs<'a>; 2],
}

impl Match<'_> {
    pub fn title(&self) -> String {
        let [a, b] = self.runs.each_ref().map(|runs| &runs[0].1);
        match &b.variant {
            Some(variant) if a.variant != b.variant => format!("{} against {variant}", title(a)),
            _ => title(a),
        }
    }

    pub fn counted(&self) -> [Vec<&Results>; 2] {
        self.runs.each_ref().map(|runs| {
            let all = runs.iter().map(|(_, results)| results);
            all.filter(|results| counts(results)).collect()
        })
    }
}

/// Whether the run was carried out. One that failed was, and may be the slowest of all.
pub fn counts(run: &Results) -> bool {
    matches!(run.status, Status::Passed | Status::Failed)
}

/// The matches, and a line for each variant that has no partner.
pub fn pair<'a>(a: &'a Side, b: &'a Side) -> Result<(Vec<Match<'a>>, Vec<String>), Error> {
    let (of_a, mut of_b) = (groups(a)?, groups(b)?);
    let ids: HashSet<_> = of_a
        .values()
        .flatten()
        .map(|(_, run)| &run.run_id)
        .collect();
    if let Some((_, run)) = of_b
        .values()
        .flatten()
        .find(|(_, run)| ids.contains(&run.run_id))
    {
        return Err(Error::Shared(run.run_id.clone()));
    }
    let (mut matches, mut alone) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (key, runs) in of_a {
        match of_b.shift_remove(&key) {
            Some(partners) => matches.push(Match {
                runs: [runs, partners],
            }),
            None => alone[0].push(title(&runs[0].1)),
        }
    }
    alone[1].extend(of_b.values().map(|runs| title(&runs[0].1)));
    if matches.is_empty() {
        let [a, b] = alone.map(quoted_list);
        return Err(Error::NoPair(a, b));
    }
    let unpaired = SIDES.iter().zip(alone).flat_map(|(side, titles)| {
        titles
            .into_iter()
            .map(move |title| format!("only {side} has `{title}`, so it is not compared"))
    });
    Ok((matches, unpaired.collect()))
}

impl Side {
    /// Drops the runs that `variant` does not take.
    pub fn keep_variant(&mut self) -> Result<(), Error> {
        let chosen = groups(self)?.into_values().flatten();
        let ids: HashSet<_> = chosen.map(|(_, run)| run.run_id.clone()).collect();
        self.runs.retain(|(_, run)| ids.contains(&run.run_id));
        Ok(())
    }

    /// The runs of each variant of each scenario.
    pub(super) fn by_variant(&self) -> Vec<Runs<'_>> {
        let mut groups = IndexMap::<_, Runs>::new();
        for run in &self.runs {
            let key = (&run.1.scenario, &run.1.variant);
            groups.entry(key).or_default().push(run);
        }
        groups.into_values().collect()
    }
}

/// By scenario, and by the parts of the variant's name that the side did not choose.
type Groups<'a> = IndexMap<(&'a str, Vec<&'a str>), Runs<'a>>;

fn groups(side: &Side) -> Result<Groups<'_>, Error> {
    fn parts(name: &Option<String>) -> Vec<&str> {
        name.iter().flat_map(|name| name.split(',')).collect()
    }
    let chosen = parts(&side.variant);
    let mut groups = Groups::new();
    for run in &side.runs {
        let mut rest = parts(&run.1.variant);
        if chosen.iter().all(|part| rest.contains(part)) {
            rest.retain(|part| !chosen.contains(part));
            groups.entry((&run.1.scenario, rest)).or_default().push(run);
        }
    }
    match &side.variant {
        Some(variant) if groups.is_empty() => {
            let known: IndexSet<_> = side.runs.iter().flat_map(|(_, run)| &run.variant).collect();
            Err(Error::NoVariant {
                label: side.label.clone(),
                variant: variant.clone(),
                known: if known.is_empty() {
                    "no variants".into()
                } else {
                    quoted_list(known)
                },
            })
        }
        _ => Ok(groups),
    }
}

pub fn title(run: &Results) -> String {
    match &run.variant {
        Some(variant) => format!("{} / {variant}", run.scenario),
        None => run.scenario.clone(),
    }
}
