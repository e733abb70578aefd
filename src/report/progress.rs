//! What a run is doing, on stderr.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::{Style, Term};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::lines::{check_lines, indented};
use super::search;
use crate::results::{Check, Milestone, Phase, Trial};
use crate::text::{clean, seconds};

const PLAIN_STATUS_EVERY: Duration = Duration::from_secs(10);

/// A live line on a terminal, and plain lines anywhere else.
pub struct Progress {
    live: bool,
    state: Mutex<State>,
}

struct State {
    phase_started: Instant,
    last_status: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    /// Draws nothing until there is something to show.
    pub fn new() -> Progress {
        let now = Instant::now();
        Progress {
            live: Term::stderr().is_term()
                && !std::env::var("TERM").is_ok_and(|term| term == "dumb"),
            state: Mutex::new(State {
                phase_started: now,
                last_status: now,
                bar: None,
            }),
        }
    }

    /// Prints text that stays.
    pub fn note(&self, line: &str) {
        self.print(&indented(line, 0).collect::<Vec<_>>().join("\n"));
    }

    /// Announces a phase, and starts its clock.
    pub fn phase(&self, name: &str) {
        self.clear();
        self.print(&format!("phase {}", stderr().bold().apply_to(clean(name))));
        let mut state = self.state();
        state.phase_started = Instant::now();
        state.last_status = state.phase_started;
    }

    /// Shows what the phase is waiting for, and how far that has come.
    pub fn status(&self, doing: &str, value: &str) {
        let mut state = self.state();
        let started = state.phase_started;
        if self.live {
            let bar = state.bar.get_or_insert_with(|| spinner(started));
            // The value goes first, so that a narrow terminal cuts the condition instead.
            bar.set_message(
                format!("{}  {}", clean(value), clean(doing))
                    .trim_start()
                    .to_owned(),
            );
        } else if state.last_status.elapsed() >= PLAIN_STATUS_EVERY {
            state.last_status = Instant::now();
            drop(state);
            let elapsed = seconds(started.elapsed().as_secs_f64());
            self.print(format!("  [{elapsed}] {}  {}", clean(doing), clean(value)).trim_end());
        }
    }

    /// Prints a milestone that was reached.
    pub fn milestone(&self, milestone: &Milestone) {
        let about = if milestone.approximate { "about " } else { "" };
        self.print(&format!(
            "  {} at {about}{}",
            clean(&milestone.name),
            seconds(milestone.seconds)
        ));
    }

    /// Prints a check's outcome.
    pub fn check(&self, check: &Check) {
        self.print(&check_lines(check, "", &stderr()).join("\n"));
    }

    /// Prints how a search's trial ended.
    pub fn trial(&self, variable: &str, trial: &Trial, duration: bool) {
        let (value, finding) = (
            search::amount(trial.value, duration),
            search::finding(trial),
        );
        let line = format!(
            "trial {variable} = {value}: {finding}  {}",
            search::reason(trial)
        );
        self.print(line.trim_end());
    }

    /// Prints how long a phase took.
    pub fn phase_done(&self, phase: &Phase) {
        self.clear();
        let line = format!("  {} took {}", clean(&phase.name), seconds(phase.seconds));
        self.print(&stderr().dim().apply_to(line).to_string());
    }

    /// Removes the live line.
    pub fn clear(&self) {
        if let Some(bar) = self.state().bar.take() {
            bar.finish_and_clear();
        }
    }

    fn print(&self, text: &str) {
        // A closed stderr must not end the run before its cleanup.
        let write = || drop(writeln!(std::io::stderr(), "{text}"));
        match &self.state().bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn stderr() -> Style {
    Style::new().for_stderr()
}

fn spinner(phase_started: Instant) -> ProgressBar {
    let clock = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = out.write_str(&seconds(phase_started.elapsed().as_secs() as f64));
    };
    let style = ProgressStyle::with_template("  {spinner} {clock:.dim}  {wide_msg}")
        .expect("the template is valid")
        .with_key("clock", clock);
    let bar = ProgressBar::new_spinner().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
