//! The most resident memory that a source's process has had since it started.

use super::roster::Coverage;
use super::{Reading, Source};

/// The kernel's own high-water mark, in bytes.
#[derive(Clone, Copy)]
pub enum Peak {
    /// The highest of every replica's.
    OfAll(f64),
    /// That of whichever replica answered.
    OfOne(f64),
}

impl Source {
    pub fn note_peak(&self, peak: Option<Peak>) {
        self.scraper.history().peak = peak;
    }

    /// Scrapes may miss a peak, so what they show is only a lower bound. `Err` is no data.
    pub fn peak_memory(&self) -> Result<Reading, String> {
        let history = self.scraper.history();
        let roster = &history.roster;
        let present = roster.replicas.iter().filter(|r| r.seen == roster.scrapes);
        let is_alone = self.connection().coverage() == Coverage::OneProcess
            || present.clone().count() == 1 && history.unread.is_none();
        let scraped = present.filter_map(|replica| replica.process.most_resident);
        match history.peak {
            Some(Peak::OfAll(peak)) => Ok(Reading::exact(peak)),
            Some(Peak::OfOne(peak)) if is_alone => Ok(Reading::exact(peak)),
            Some(Peak::OfOne(peak)) => Ok(Reading::exact(scraped.fold(peak, f64::max))
                .short_of(Some("only one of the source's processes told its peak"))),
            None => {
                const WHY: &str = "it serves no Go profiles, which would tell the kernel's peak";
                let most = scraped
                    .reduce(f64::max)
                    .filter(|_| history.failure.is_none());
                let most = most.ok_or(format!(
                    "{WHY}, and no scrape shows its `process_resident_memory_bytes`"
                ))?;
                let why = format!("this is the most that a scrape showed: {WHY}");
                Ok(Reading::exact(most).short_of(Some(&why)))
            }
        }
    }
}
