//! A history for the terminal, and the wording that its page shares.

use console::style;

use super::comparison::outcome_style;
use crate::compare::Outcome;
use crate::compare::history::{Benchmark, Followed, History, Run, Step};
use crate::results::{Better, Status};
use crate::text::{Unit, clean, number, plural, signed_percent};

/// How many of the runs that did not pass are named.
const MOST_UNSOUND: usize = 5;

pub fn terminal(history: &History) -> String {
    let mut lines = Vec::new();
    for benchmark in &history.benchmarks {
        let title = style(clean(&benchmark.title)).bold();
        lines.push(format!("{title}  {}", benchmark.span()));
        for figure in &benchmark.figures {
            let word = outcome_style(figure.outcome).apply_to(figure.outcome.word());
            lines.push(format!("  {word}  {}", clean(&figure.sentence())));
            for step in &figure.steps {
                lines.push(format!("    {}", figure.describe(step)));
                let details = benchmark.details(step).into_iter();
                lines.extend(details.map(|line| format!("      {}", clean(&line))));
            }
        }
        let notes = benchmark.notes().into_iter();
        lines.extend(notes.map(|note| format!("! {}", clean(&note))));
        lines.push(String::new());
    }
    let word = outcome_style(history.outcome).bold();
    let word = word.apply_to(history.outcome.word());
    lines.push(format!("{word}  {}", history.sentence()));
    lines.extend(history.doubts.iter().map(|why| format!("  {}", clean(why))));
    lines.join("\n")
}

impl History {
    /// What follows the outcome's word.
    pub fn sentence(&self) -> String {
        let figures = self.benchmarks.iter().flat_map(|of| &of.figures);
        let regressed = figures.filter(|figure| figure.outcome == Outcome::Regressed);
        let gated = plural(self.gated, "gated figure");
        let finding = match self.outcome {
            Outcome::Passed => format!("no regression found in {gated}"),
            Outcome::Regressed => {
                let count = regressed.count();
                format!("the latest level is worse in {count} of {gated}")
            }
            Outcome::Inconclusive => "these runs cannot rule out a regression".into(),
        };
        let effect = number(self.rules.min_effect * 100.0);
        let alpha = self.rules.alpha;
        format!("{finding} (alpha {alpha}, minimum effect {effect}%)")
    }
}

impl Benchmark {
    pub fn span(&self) -> String {
        let [first, last] = [0, self.runs.len() - 1].map(|index| self.runs[index].when());
        format!("{}, from {first} to {last}", plural(self.runs.len(), "run"))
    }

    /// The runs on either side of a step, and what else is known of it.
    fn details(&self, step: &Step) -> Vec<String> {
        let mut lines = vec![
            format!("before  {}", self.runs[step.before].describe()),
            format!("after   {}", self.runs[step.after].describe()),
        ];
        lines.extend(self.remarks(step));
        lines
    }

    pub fn remarks(&self, step: &Step) -> Vec<String> {
        let differences = step.differences.iter().map(|difference| {
            let [from, to] = difference.shown().map(|of| of.join(" or "));
            let (kind, name) = (difference.kind, &difference.name);
            format!("{kind} `{name}` changed from {from} to {to}")
        });
        let mut remarks: Vec<_> = differences.collect();
        if step.gradual {
            remarks
                .push("a slow drift fits as well as a step, so no one run may be to blame".into());
        } else if step.between != (step.before, step.after) {
            let [first, last] = [step.between.0, step.between.1].map(|run| self.runs[run].name());
            remarks.push(format!(
                "with this noise it may lie anywhere from {first} to {last}"
            ));
        }
        remarks
    }

    /// The latest of the runs that did not pass.
    fn notes(&self) -> Vec<String> {
        let notes = self.runs.iter().filter_map(|run| {
            let fate = match run.status {
                Status::Passed => return None,
                Status::Failed => "failed",
                Status::Error => "ended in an error, and is left out",
                Status::Interrupted => "was interrupted, and is left out",
                Status::Running => "was killed or still runs, and is left out",
            };
            Some(format!("{} {fate}", run.name()))
        });
        let mut notes: Vec<_> = notes.collect();
        if notes.len() > MOST_UNSOUND {
            let earlier = notes.len() - MOST_UNSOUND;
            let summary = format!("{} did not pass", plural(earlier, "earlier run"));
            notes.splice(..earlier, [summary]);
        }
        notes
    }
}

impl Run {
    pub fn when(&self) -> String {
        self.started.0.strftime("%Y-%m-%d %H:%M").to_string()
    }

    pub fn labelled(&self) -> String {
        let labels = self.labels.iter();
        Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(" ")
    }

    /// Its id, and any labels.
    pub fn name(&self) -> String {
        match self.labels.is_empty() {
            true => self.run_id.clone(),
            false => format!("{} ({})", self.run_id, self.labelled()),
        }
    }

    fn describe(&self) -> String {
        format!("{}  {}  {}", self.when(), self.run_id, self.labelled())
    }
}

impl Followed {
    pub fn sentence(&self) -> String {
        let direction = match self.better {
            Better::Higher => "; higher is better",
            _ => "",
        };
        let (name, phase, reason) = (&self.name, &self.phase, &self.reason);
        format!("`{name}` of `{phase}` {reason}{direction}")
    }

    pub fn show(&self, value: f64) -> String {
        match value.is_finite() {
            true => Unit::named(self.unit.as_deref()).show(value),
            false => "never reached".into(),
        }
    }

    pub fn describe(&self, step: &Step) -> String {
        format!(
            "{} from {} to {} ({})",
            if step.worse { "worse" } else { "better" },
            self.show(step.from),
            self.show(step.to),
            signed_percent(step.change)
        )
    }
}
