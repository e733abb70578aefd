//! `perfdsl eval`

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use super::live::{self, Live};
use super::{FAILED, INVALID, fail, say, tell};
use crate::cluster::Error;
use crate::plan::eval::{At, NoRun};
use crate::plan::{Fault, Term, Value};
use crate::run::{Answer, Question, Stop};
use crate::syntax::{File, Text};
use crate::text::{clean, seconds};

/// Try an expression on a cluster, without changing anything
#[derive(clap::Args)]
pub struct Args {
    /// Such as 'count(deployments where ready)'. Any kind's name selects its objects
    #[arg(value_name = "EXPR")]
    expression: String,
    /// The time that `delta`, `rate` and other figures of metrics cover
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = window)]
    window: Duration,
    #[command(flatten)]
    live: live::Args,
}

pub async fn run(args: Args) -> ExitCode {
    evaluate(&args).await.unwrap_or_else(|code| code)
}

async fn evaluate(args: &Args) -> Result<ExitCode, ExitCode> {
    let mut live = args.live.open().await?;
    let text = File::new("EXPR", &args.expression).whole();
    add_kinds(&mut live, &text).await?;
    let term = live.inquiry.compile(&text);
    let term = live.checked(term)?;
    let Answer { outcome, details } = match term.reads.run {
        false => Answer {
            outcome: At::new(&NoRun).eval(&term),
            details: vec![],
        },
        true => ask(&live, &term, args.window).await?,
    };
    let shown = |text: &str| clean(&live.inquiry.secrets().hide(text));
    let value = match &outcome {
        Err(Fault::Invalid(why) | Fault::OverLimit(why)) => return Err(fail(INVALID, shown(why))),
        Err(no_data) => no_data.to_string(),
        Ok(number @ Value::Number(_)) => number.to_string(),
        Ok(value) => value.to_text(),
    };
    let details: String = details
        .iter()
        .map(|line| format!("\n  {}", shown(line)))
        .collect();
    say(&(shown(&value) + &details));
    let failed = matches!(outcome, Ok(Value::Bool(false)) | Err(_));
    Ok(ExitCode::from(if failed { FAILED } else { 0 }))
}

async fn add_kinds(live: &mut Live, text: &Text) -> Result<(), ExitCode> {
    for name in live.inquiry.unknown_names(text) {
        match live.client().await?.resolve(&name).await {
            Ok(_) => live.inquiry.add_kind(&name),
            // The planner can then suggest it, among the other names.
            Err(Error::UnknownKind { suggestion, .. }) => suggestion
                .iter()
                .for_each(|near| live.inquiry.add_kind(near)),
            Err(error) => return Err(live.broken(error)),
        }
    }
    Ok(())
}

async fn ask(live: &Live, term: &Term, window: Duration) -> Result<Answer, ExitCode> {
    let question = Question {
        inquiry: &live.inquiry,
        term,
        window,
    };
    let client = live.client().await?;
    let mut connections = HashMap::new();
    for source in question.sources() {
        connections.insert(
            source,
            live.connect(&live.inquiry.sources()[source].endpoint)
                .await?,
        );
    }
    let context = live.target.as_ref().map_or("", |target| &target.context);
    let mut note = format!("context `{context}`, namespace `{}`", live.namespace);
    if question.takes_time() {
        note += &format!(", measuring for {}", seconds(window.as_secs_f64()));
    }
    tell(&note);
    question
        .answer(client, connections)
        .await
        .map_err(|stop| match stop {
            Stop::Invalid(why) => fail(INVALID, why),
            stop => live.broken(stop),
        })
}

fn window(text: &str) -> Result<Duration, &'static str> {
    super::duration(text)
        .ok()
        .filter(|window| !window.is_zero())
        .ok_or("expected a duration above 0, such as `30s`")
}
