//! What a source offers, for someone who is writing a scenario.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::scrape::Family;
use super::scraper::DEADLINE;
use super::{Connection, Error, exposition};

/// One metric. A histogram's buckets count as one series.
pub struct Offer {
    pub name: String,
    pub kind: &'static str,
    pub help: Option<String>,
    pub labels: Vec<String>,
    pub series: usize,
}

/// Scrapes once. They come in the order of their names.
pub async fn offers(connection: &Connection) -> Result<Vec<Offer>, Error> {
    let body = connection.scrape(DEADLINE).await?.body;
    let scrape = exposition::parse(&body, None)?;
    let text = String::from_utf8_lossy(&body);
    let lines = text.trim_start_matches('\u{feff}').lines();
    let helps: HashMap<_, _> = lines
        .filter_map(|line| exposition::help(line.trim()))
        .collect();
    let offer = |(name, family): (Arc<str>, Family)| {
        let labels = family.series.iter().flat_map(|series| series.0.iter());
        let labels: BTreeSet<_> = labels.map(|(label, _)| label).collect();
        // OpenMetrics describes the counter `x_total` as `x`.
        let help = helps
            .get(&*name)
            .or_else(|| helps.get(name.strip_suffix("_total")?));
        Offer {
            kind: family.kind.name(),
            help: help.cloned(),
            labels: labels.into_iter().map(String::from).collect(),
            series: family.series.len(),
            name: name.to_string(),
        }
    };
    Ok(scrape.families.into_iter().map(offer).collect())
}
