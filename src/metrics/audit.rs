//! The sandbox's audit log as a source, with the one counter `requests_total`.

use std::fmt::Write;
use std::sync::Arc;

use tokio::time::Instant;

use super::reply::{Purpose, Reply};
use super::{Error, Selector};
use crate::sandbox::{AUDIT_VERBS, AuditLog};

pub const AUDIT_REQUESTS: &str = "requests_total";

/// The counts as a page of metrics, so that windows and samples treat them as any others.
pub async fn scrape(log: &Arc<AuditLog>, purpose: Purpose) -> Result<Reply, Error> {
    if purpose != Purpose::Sample {
        log.settle().await;
    }
    let (counts, sent) = (log.counts().map_err(Error::Target)?, Instant::now());
    let mut page = format!("# TYPE {AUDIT_REQUESTS} counter\n");
    for (labels, count) in counts {
        let pair = |(name, value): (&str, &str)| {
            let value = value.replace('\\', r"\\").replace('"', "\\\"");
            format!("{name}=\"{}\"", value.replace('\n', r"\n"))
        };
        let pairs = Vec::from_iter(labels.iter().map(pair)).join(",");
        _ = writeln!(page, "{AUDIT_REQUESTS}{{{pairs}}} {count}");
    }
    Ok(Reply {
        status: 200,
        body: page.into(),
        sent,
        pod: None,
        socket: None,
    })
}

/// A client or verb that cannot exist would count 0 requests, and so pass any limit.
pub fn check(log: &AuditLog, selector: &Selector) -> Result<(), String> {
    selector.check_values("client", &log.clients())?;
    selector.check_values("verb", &AUDIT_VERBS)
}
