//! `perfdsl metrics`

use std::process::ExitCode;

use regex::Regex;

use super::{FAILED, fail, live, say};
use crate::metrics::{self, Offer, Target};
use crate::plan::Endpoint;
use crate::syntax::File;
use crate::text::clean;

/// List the metrics that a source offers
#[derive(clap::Args)]
pub struct Args {
    /// A URL, a path on the API server, a source of --file, or a process of a sandbox
    source: String,
    /// Show only the names that hold a match
    #[arg(value_name = "REGEX")]
    filter: Option<Regex>,
    #[command(flatten)]
    live: live::Args,
}

pub async fn run(args: Args) -> ExitCode {
    let mut offers = match args.offers().await {
        Ok(offers) => offers,
        Err(code) => return code,
    };
    let all = offers.len();
    offers.retain(|offer| {
        args.filter
            .as_ref()
            .is_none_or(|filter| filter.is_match(&offer.name))
    });
    if offers.is_empty() {
        return fail(
            FAILED,
            format!("nothing matches among the source's {all} metrics"),
        );
    }
    say(&offers.iter().map(describe).collect::<String>());
    ExitCode::SUCCESS
}

impl Args {
    async fn offers(&self) -> Result<Vec<Offer>, ExitCode> {
        let (mut live, typed) = (self.live.open().await?, self.source.clone());
        let endpoint = if typed.starts_with('/') {
            Some(Endpoint::Cluster(Target::Path(typed)))
        } else if typed.contains("://") {
            Some(Endpoint::Cluster(Target::Url(typed)))
        } else {
            let source = live.inquiry.source(&File::new("SOURCE", typed).whole());
            source.map(|source| live.inquiry.sources()[source].endpoint.clone())
        };
        let endpoint = live.checked(endpoint)?;
        let connection = live.connect(&endpoint).await?;
        metrics::offers(&connection)
            .await
            .map_err(|error| live.broken(error))
    }
}

fn describe(offer: &Offer) -> String {
    let Offer { kind, series, .. } = offer;
    let name = console::style(clean(&offer.name)).bold();
    let labels = match clean(&offer.labels.join(", ")) {
        labels if labels.is_empty() => labels,
        labels => format!("{{{labels}}}"),
    };
    let help = offer
        .help
        .as_ref()
        .map(|help| format!("    {}\n", clean(help)));
    format!(
        "{name}{labels}  {kind}, {series} series\n{}",
        help.unwrap_or_default()
    )
}
