//! A `whenever` with very many reactions pending.

use serde_json::{Value, json};

use super::{REACTED, Reader, Recording, Replayed, Script};
use crate::table::{Target, heading, row};
use crate::tools::figure;
use crate::{Options, Result};

/// Time for the replay to end before the first reaction is due.
const LEAST_HOLD_SECONDS: u64 = 20;
const DUE_A_SECOND: u64 = 2000;

pub async fn run(options: &Options) -> Result {
    let recording = Recording::make(options).await?;
    let (few, many) = (options.scaled(1000), options.scaled(100_000));
    let passing = &[options.scaled(10_000)];
    let play = async |pods, around| {
        let script = Script {
            pods,
            nodes: 2,
            passing,
            around,
        };
        recording.play(&script, Reader::Perfdsl).await
    };
    let longest = LEAST_HOLD_SECONDS + many.div_ceil(DUE_A_SECOND);
    let hold = json!({"hold": format!("random({LEAST_HOLD_SECONDS}s, {longest}s)")});
    let wait = json!({"wait": "pod.spec.nodeName == \"elsewhere\""});
    let whenever = |first: &Value| {
        Some(
            json!({"whenever": "pods where ready", "as": "pod", "steps": [first, {"http": REACTED}]}),
        )
    };
    let to_the_last = Some(json!({"hold": format!("{}s", longest + 1)}));

    heading(
        &format!("{many} pending reactions, of which {DUE_A_SECOND} come due a second"),
        "Beside",
    );
    let without = play(many, [None, None]).await?;
    let holding = play(many, [whenever(&hold), to_the_last]).await?;
    let standing = figure(&holding.phase, "/records/standing")?;
    row(
        "reactions that reached the server",
        "",
        holding.reacted as f64,
        None,
        Target::Exactly(standing),
    );
    for (name, target) in [("p99", Target::Under(5.0)), ("max", Target::None)] {
        let lateness = figure(&holding.phase, &format!("/reactions/0/{name}_lateness"))?;
        row(
            &format!("their lateness, {name}"),
            "ms",
            lateness * 1e3,
            None,
            target,
        );
    }
    let bytes_each = |with: &Replayed| {
        (with.total.peak_mib - without.total.peak_mib) * 1_048_576.0 / many as f64
    };
    row(
        "memory for each that holds",
        "B",
        bytes_each(&holding),
        None,
        Target::Under(1000.0),
    );

    let waiting = play(many, [whenever(&wait), None]).await?;
    row(
        "memory for each that waits for its object",
        "B",
        bytes_each(&waiting),
        None,
        Target::Under(1000.0),
    );
    for (verb, first, large) in [("hold", &hold, &holding), ("wait", &wait, &waiting)] {
        let small = play(few, [whenever(first), None]).await?;
        let work = format!("CPU an event while {many} {verb}, beside {few}");
        row(
            &work,
            "µs",
            large.cost * 1e6,
            Some(small.cost * 1e6),
            Target::RatioAtMost(1.5),
        );
    }
    Ok(())
}
