//! A load as `perfdsl plan` shows it.

use std::fmt;

use super::{Call, Collection, Entry, Listing, Load, selector_text};
use crate::plan::Term;
use crate::syntax::units::format_duration;

impl Load {
    /// What follows the verb in the step's title.
    pub fn summary(&self) -> String {
        match (&self.pace.counted, &self.mix[..]) {
            (Some(counted), _) => counted.name.clone(),
            (None, [only]) => only.title.clone(),
            (None, mix) => format!("{} and {} more", mix[0].title, mix.len() - 1),
        }
    }

    /// Each after a comma.
    pub fn options(&self) -> String {
        let options = [
            (self.pace.shape.is_none() && !self.mix.iter().all(Entry::is_watch))
                .then(|| format!("{} at once", self.pace.concurrency)),
            self.length
                .map(|length| format!("for {}", format_duration(length.as_secs_f64()))),
            self.count.map(|count| format!("count {count}")),
            self.connections.map(|count| format!("connections {count}")),
            self.protobuf.then(|| "protobuf".into()),
            self.http1.then(|| "HTTP/1.1".into()),
            (self.tolerate > 0.0)
                .then(|| format!("tolerate {}%", crate::text::number(self.tolerate * 100.0))),
        ];
        options
            .into_iter()
            .flatten()
            .map(|option| format!(", {option}"))
            .collect()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)?;
        match &self.call {
            Call::Watch(of, watchers) => return write!(f, "{of}, watchers {watchers}"),
            Call::List(of, Listing::Cached) => write!(f, "{of}, cached")?,
            Call::List(of, Listing::Consistent) => write!(f, "{of}, consistent")?,
            Call::List(of, Listing::Streaming) => write!(f, "{of}, streaming")?,
            Call::List(of, Listing::Paged { limit, all_pages }) => {
                let pages = if *all_pages {
                    "all pages"
                } else {
                    "first page"
                };
                write!(f, "{of}, {pages} of {limit}")?;
            }
            Call::Get { cached: true, .. } => f.write_str(", cached")?,
            Call::Http(http, _) => write!(f, ", {}", http.method)?,
            _ => {}
        }
        if self.dry_run {
            f.write_str(", dry run")?;
        }
        if !self.statuses.is_empty() {
            write!(f, ", status {:?}", self.statuses)?;
        }
        write!(f, ", weight {}", self.weight)
    }
}

/// What narrows it, each after a comma.
impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |term: &Term| term.value().map_or(term.text.to_string(), selector_text);
        write!(f, ", namespace {}", shown(&self.namespace))?;
        for (key, term) in [("labels", &self.labels), ("fields", &self.fields)] {
            if let Some(term) = term {
                write!(f, ", {key} {}", shown(term))?;
            }
        }
        Ok(())
    }
}
