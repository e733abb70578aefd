//! A source, while a restart that was asked for keeps it from answering.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::handover::Standbys;
use super::reply::Purpose;
use super::scraper::{DEADLINE, History, Patience, Scraper, off_thread};
use super::{Source, exposition};

/// Between the scrapes of a process that is shutting down, or of the place of its successor.
const PAUSE: Duration = Duration::from_millis(250);

/// Until it is dropped, a failed sample is no warning.
pub struct Outage {
    scraper: Arc<Scraper>,
    /// The source's own processes are expected to end, and have not been told to yet.
    is_tentative: bool,
    /// False if the source has answered, and from none of the processes that are about to end.
    pub is_concerned: bool,
}

impl Source {
    pub fn outage(&self) -> Outage {
        self.scraper.history().handovers.outages += 1;
        Outage {
            scraper: self.scraper.clone(),
            is_tentative: false,
            is_concerned: true,
        }
    }
}

impl Outage {
    /// Scrapes the processes that are about to end: those of the pods with these UIDs, or else all.
    /// What they count after that may be lost, so `end` runs as soon as the replies are in. If they
    /// do not answer, the restart shows as any other does.
    pub async fn around<T, E>(
        outages: &mut [Outage],
        pods: Option<&[&str]>,
        end: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let (awaited, mut all_replied) = mpsc::channel::<()>(1);
        let scrapes = outages
            .iter_mut()
            .map(|o| o.expect_end(pods, awaited.clone()));
        let scrapes = join_all(scrapes);
        drop(awaited);
        let (_, ended) = tokio::join!(scrapes, async {
            all_replied.recv().await;
            end.await
        });
        for outage in outages.iter_mut().filter(|_| ended.is_ok()) {
            outage.is_tentative = false;
        }
        ended
    }

    async fn expect_end(&mut self, pods: Option<&[&str]>, until_replied: mpsc::Sender<()>) {
        let (scraper, standbys) = (&self.scraper, self.standbys().await);
        let attempt = scraper.attempt_holding(Purpose::Closing, DEADLINE, until_replied);
        let Ok(mut taken) = attempt.await else {
            return;
        };
        let History {
            roster, handovers, ..
        } = &mut *scraper.history();
        taken.scrapes.retain(|scraped| {
            let uid = roster.replicas[scraped.replica].process.pod_uid();
            pods.is_none_or(|pods| uid.is_some_and(|uid| pods.contains(&uid)))
        });
        handovers.expect(roster, &taken.scrapes, standbys);
        (self.is_tentative, self.is_concerned) = (true, handovers.is_pending());
    }

    async fn standbys(&self) -> Standbys {
        let Some(peers) = self.scraper.connection.with_standbys() else {
            return Standbys::new();
        };
        let replies = peers.scrape_all(Purpose::Closing, DEADLINE).await;
        let replies = replies.map(|replies| replies.answered).unwrap_or_default();
        off_thread(move || {
            let parsed = replies.into_iter().filter_map(|(_, reply)| {
                Some((reply.pod?.uid, exposition::parse(&reply.body, None).ok()?))
            });
            parsed.collect()
        })
        .await
    }

    pub fn note_exit(&self) {
        self.scraper.history().handovers.note_exit();
    }

    /// Goes on scraping, since a process still counts while it shuts down, until `is_over` or until
    /// every successor has answered.
    pub async fn follow(&self, is_over: impl Fn() -> bool) {
        while self.scraper.history().handovers.is_pending() && !is_over() {
            let attempt = self.scraper.attempt(Purpose::Closing, DEADLINE).await;
            if attempt.is_err() || self.scraper.history().handovers.is_pending() {
                sleep(PAUSE).await;
            }
        }
    }

    /// Waits for the successors' answers, so that the steps that follow find no failed sample.
    pub async fn end(self) {
        self.follow(|| false).await;
        if self.scraper.is_sampled() && self.scraper.history().failure.is_some() {
            _ = self
                .scraper
                .take(Purpose::Sample, Patience::of(DEADLINE))
                .await;
        }
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        let History {
            roster, handovers, ..
        } = &mut *self.scraper.history();
        handovers.outages -= 1;
        if self.is_tentative {
            handovers.call_off(roster);
        }
    }
}
