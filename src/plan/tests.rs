//! Evaluation, against a run whose readings are given.

use serde_json::json;

use crate::plan::eval::{At, Outcome, Probes};
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::*;
use crate::syntax::File;

/// Answers each name of [`NAMES`].
struct Readings;

const NAMES: [(&str, Type); 7] = [
    ("missing", Type::Number),
    ("absent", Type::Any),
    ("past_10s", Type::Duration),
    ("never", Type::Duration),
    ("two_seconds", Type::Any),
    ("three", Type::Any),
    ("label", Type::Any),
];

impl Probes for Readings {
    fn read(&self, _: &Term, probe: &Probe, _: At) -> Outcome {
        let Probe::Given(name) = probe else {
            panic!("{probe:?}")
        };
        Ok(match *name {
            "missing" => return Err(Fault::no_data("nothing was measured")),
            "absent" => Value::Null,
            "past_10s" => Value::Number(Number {
                value: 10.0,
                duration: true,
                above: true,
            }),
            "never" => Value::duration(f64::INFINITY),
            "two_seconds" => Value::duration(2.0),
            "three" => Value::number(3.0),
            _ => Value::from_json(&json!("3")),
        })
    }
}

fn eval(text: &str) -> Outcome {
    let mut scope = Scope::default().with_term("null", Term::constant(Value::Null, "null"));
    for (name, ty) in NAMES {
        scope = scope.with_term(name, Term::new(Op::Probe(Probe::Given(name)), ty, name));
    }
    let mut planner = Planner::default();
    let term = planner.compile(&File::new("e", text).whole(), &scope);
    At::new(&Readings).eval(&term.unwrap_or_else(|| panic!("{}", planner.problems.render(false))))
}

#[track_caller]
fn hold(texts: &[&str]) {
    for text in texts {
        assert_eq!(eval(text), Ok(Value::Bool(true)), "{text}");
    }
}

/// Neither they nor their opposites pass.
#[track_caller]
fn are_undecided(texts: &[&str]) {
    for text in texts
        .iter()
        .flat_map(|text| [text.to_string(), format!("not ({text})")])
    {
        assert!(
            matches!(eval(&text), Err(Fault::NoData(_))),
            "{text}: {:?}",
            eval(&text)
        );
    }
}

#[test]
fn no_data_never_passes() {
    are_undecided(&[
        "missing < 1",
        "missing != 1",
        "missing * 0 == 0",
        "missing in [1]",
        "missing == null",
        "max(missing, 1) > 0",
        "missing < 1 and three == 3",
        "missing < 1 or three == 4",
        "if(missing < 1, 1, 1) == 1",
        "avg([]) < 1",
        "p99(absent) < 1",
        "1 / absent < 5",
        "[1, 2][three] == 0",
    ]);
}

#[test]
fn absence_is_fine_where_the_expression_says_so() {
    hold(&[
        "default(missing, 0) == 0",
        "default(absent, 7) == 7",
        "default(three, 0) == 3",
        "default(1 / absent, 0) == 0",
        "missing < 1 or three == 3",
        "not (missing < 1 and three == 4)",
    ]);
}

#[test]
fn a_lower_bound_decides_only_what_lies_below_it() {
    hold(&[
        "past_10s > 9s",
        "not (past_10s < 9s)",
        "past_10s + 1s > 10s",
        "past_10s / 2 > 4s",
        "min(past_10s, 3s) == 3s",
    ]);
    are_undecided(&[
        "past_10s < 20s",
        "past_10s <= 10s",
        "past_10s == 10s",
        "20s > past_10s",
        "past_10s * 2 < 1m",
        "1m - past_10s > 0",
        "-past_10s > -1m",
        "1s / past_10s > 0",
        "past_10s % 3s < 5s",
        "round(past_10s) < 20s",
        "duration(past_10s) < 20s",
        "max(past_10s, 3s) < 20s",
        "avg([past_10s, 2s]) < 20s",
        "past_10s in [1s, 20s]",
    ]);
}

#[test]
fn default_does_not_hide_what_was_too_slow_to_measure() {
    are_undecided(&[
        "default(past_10s, 0) < 20s",
        "default(max(past_10s, 20s), 0) < 1s",
        "default(abs(past_10s), 0) < 1s",
        "default(never - never, 0) < 1s",
        "default(three / never, 0) < 1",
    ]);
}

#[test]
fn what_never_finished_is_slower_than_any_limit() {
    hold(&[
        "never > 1000h",
        "not (never < 1000h)",
        "not (avg([never, 1s]) < 1000h)",
        "duration(never) > 1000000h",
    ]);
}

#[test]
fn units_follow_the_arithmetic() {
    hold(&[
        "1m30s == 90s",
        "500ms * 4 == two_seconds",
        "1m / two_seconds == 30",
        "two_seconds / 4 == 500ms",
        "two_seconds > 0",
        "1Gi == 1024Mi",
        "quantity('500m') == 0.5",
        "quantity('1Ki') == 1Ki",
        "duration('1h') == 60m",
        "text(90s) == '1m30s'",
    ]);
}

#[test]
fn types_that_show_only_during_the_run_are_still_checked() {
    for text in [
        "two_seconds < 5",
        "three < 5s",
        "three + 1s > 0",
        "two_seconds * 1s > 0",
        "label != 3",
        "label < 4",
        "not three",
        "label not in [3]",
    ] {
        assert!(matches!(eval(text), Err(Fault::Invalid(_))), "{text}");
    }
}

#[test]
fn an_absent_field_is_what_kubernetes_omits() {
    hold(&[
        "absent == 0",
        "absent + 1 == 1",
        "absent == ''",
        "absent == []",
        "not absent",
        "len(absent) == 0",
        "'x' not in absent",
        "absent.deeper[0] == null",
        "absent != 'x'",
        "three != null",
        "0 != null",
    ]);
}

#[test]
fn numbers_behave_as_on_paper() {
    hold(&[
        "0.1 + 0.2 == 0.3",
        "ceil(1.1 * 100) == 110",
        "floor(7 / 2) == 3",
        "7 % 4 == 3",
        "round(2.345, 1) == 2.3",
        "abs(-2) == 2",
        "int('42') == 42",
        "int(-1.5) == -1",
        "min(3, 1, 2) == 1",
        "sum([1, 2] + [3]) == 6",
        "len('größe') == 5",
        "size([10]) == 4",
    ]);
}
