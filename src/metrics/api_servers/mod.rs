//! Scraping every API server behind the cluster's one address.
//!
//! Each server counts only the requests that it served, and the balancer may be the only way to it.
//! So a [`survey`] keeps one connection to each, and a [`census`] tells whether any is missing.

mod census;
mod survey;

use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Error;
use super::process::is_shifted;
use super::reply::{Attempt, Purpose, Replies, Reply, Unread, scrape_request};
use crate::cluster::Client;
use census::Census;
use survey::{Pin, Survey, start_time};

pub use survey::SLIS;

/// Between two looks for servers that have come or gone, when only samples are taken.
const RECOUNT_EVERY: Duration = Duration::from_secs(30);
/// Behind a balancer that chooses for each request.
const MOST_SCRAPES_A_SERVER: usize = 8;

pub struct ApiServers {
    client: Client,
    path: String,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// One for each server that the last survey reached, and that has not failed since.
    pins: Vec<Pin>,
    /// How many servers there are, if the balancer chooses one for each request.
    unpinned: Option<usize>,
    /// Some connections of the last survey got no answer.
    some_hang: bool,
    /// A server has failed or changed since the last survey.
    is_outdated: bool,
    start_page: Option<String>,
    census: Option<Census>,
    counted: Option<Instant>,
    most_listed: usize,
    most_reached: usize,
}

type Outcomes = Vec<(String, Result<Reply, Error>)>;

impl Known {
    fn reached(&self) -> usize {
        self.unpinned.unwrap_or(self.pins.len())
    }

    fn listed(&self) -> Option<usize> {
        self.census.as_ref().map(|census| census.members.len())
    }

    /// Why there are more servers than the `read` ones, if there are.
    fn shortfall(&self, read: usize) -> Option<String> {
        let only = |all| format!("only {read} of {all} API servers could be reached");
        // A census that has never listed them all cannot tell that one has left.
        let seen = match self.most_listed < self.most_reached {
            true => self.most_reached,
            false => self.reached(),
        };
        match &self.census {
            Some(Census { members, source }) if members.len() > read => {
                Some(format!("{}, as counted by {source}", only(members.len())))
            }
            _ if seen > read => Some(only(seen)),
            _ if self.some_hang => Some(
                "some connections to the API server got no answer, so a replica may be unread"
                    .into(),
            ),
            _ => None,
        }
    }
}

impl ApiServers {
    pub fn new(client: &Client, path: &str) -> ApiServers {
        ApiServers {
            client: client.clone(),
            path: path.into(),
            known: Mutex::default(),
        }
    }

    /// Our own questions come before a window opens and after it closes, to stay out of its figures.
    pub async fn scrape(
        &self,
        purpose: Purpose,
        attempt: &Attempt,
        successful: &(impl Fn(Reply) -> Result<Reply, Error> + Sync),
    ) -> Result<Replies, Error> {
        let known = &mut *self.known.lock().await;
        let is_due = |counted: Instant| match purpose {
            Purpose::Opening => true,
            Purpose::Closing => false,
            Purpose::Sample => counted.elapsed() > RECOUNT_EVERY,
        };
        if known.counted.is_none_or(is_due) {
            Box::pin(self.recount(known, attempt)).await?;
        }
        let mut outcomes = Box::pin(self.read(known, attempt)).await;
        let is_lone = known.reached() <= 1 && known.most_reached <= 1;
        let is_away = is_lone && outcomes.iter().all(|outcome| outcome.1.is_err());
        if !is_away && (known.is_outdated || purpose == Purpose::Closing) {
            Box::pin(self.recount(known, attempt)).await?;
            let read = outcomes.iter().filter(|outcome| outcome.1.is_ok()).count();
            if known.reached() > read || !is_lone && read < outcomes.len() {
                outcomes = Box::pin(self.read(known, attempt)).await;
            } else if let ([(name, _)], [pin]) = (&mut outcomes[..], &known.pins[..]) {
                name.clone_from(&pin.server.address);
            }
        }
        let judged = |(name, outcome): (_, Result<_, _>)| (name, outcome.and_then(successful));
        let mut replies = Replies::gather(outcomes.into_iter().map(judged).collect())?;
        let shortfall = known.shortfall(replies.answered.len()).map(|why| Unread {
            why,
            names: Vec::new(),
            may_pass: true,
        });
        replies.unread = replies.unread.or(shortfall);
        Ok(replies)
    }

    /// Asks the cluster for its servers, and looks for them unless all of those are known.
    async fn recount(&self, known: &mut Known, attempt: &Attempt) -> Result<(), Error> {
        let attempt = Attempt::new(attempt.place.clone(), attempt.limit);
        let census = attempt.bound(async { Ok(Census::take(&self.client).await) });
        let census = census.await?;
        let has_changed = known.is_outdated || known.pins.is_empty() || census != known.census;
        known.census = census;
        known.most_listed = known.most_listed.max(known.listed().unwrap_or(0));
        let lacks_some = known.shortfall(known.reached()).is_some();
        let is_sure = known.listed() == Some(known.reached());
        let is_costly = known.start_page.as_deref().is_some_and(|page| page != SLIS);
        if has_changed || lacks_some || !is_sure && !is_costly {
            if known.start_page.is_none() {
                let slis = survey::get(&self.client, SLIS).await;
                if slis.is_ok_and(|reply| start_time(&reply).is_some()) {
                    known.start_page = Some(SLIS.into());
                    known.pins.clear();
                }
            }
            Box::pin(self.survey(known)).await;
            // Only start times can tell apart servers that advertise one address.
            if known.start_page.is_none()
                && !known.pins.is_empty()
                && known.listed() != Some(known.reached())
            {
                known.start_page = Some(self.path.clone());
                known.pins.clear();
                Box::pin(self.survey(known)).await;
            }
        }
        known.counted = Some(Instant::now());
        Ok(())
    }

    async fn survey(&self, known: &mut Known) {
        let survey = Survey {
            client: &self.client,
            start_page: known.start_page.as_deref(),
        };
        // Only pins that are scraped are known to be alive.
        if known.unpinned.take().is_some() || known.pins.len() == 1 && known.most_reached <= 1 {
            known.pins.clear();
        }
        let kept = known.pins.len();
        known.some_hang = survey.extend(&mut known.pins).await;
        if let [_, .., newest] = &known.pins[..]
            && known.pins.len() > kept
            && !survey.is_sticky(newest).await
        {
            let distinct = |key: fn(&Pin) -> String| {
                let keys: std::collections::HashSet<_> = known.pins.iter().map(key).collect();
                keys.len()
            };
            let addresses = distinct(|pin| pin.server.address.clone());
            let starts = distinct(|pin| format!("{:?}", pin.server.start));
            known.unpinned = Some(addresses.max(starts));
        }
        known.most_reached = known.most_reached.max(known.reached());
        known.is_outdated = false;
    }

    /// One outcome for each server that is known, and at least one.
    async fn read(&self, known: &mut Known, attempt: &Attempt) -> Outcomes {
        let attempt = Attempt::new(attempt.place.clone(), attempt.limit);
        let request = scrape_request();
        if let Some(count) = known.unpinned {
            let outcomes = self.read_unpinned(count, &attempt).await;
            known.is_outdated = outcomes.len() != count;
            return outcomes;
        }
        let is_its_start = |pin: &Pin, reply: &Reply| {
            let starts = pin.server.start.zip(start_time(reply));
            starts.is_none_or(|(then, now)| then == now || is_shifted(then, now))
        };
        if known.pins.is_empty() || known.most_reached <= 1 {
            let outcome = attempt.on_server(&self.client, &request, &self.path).await;
            let pin = known.pins.first();
            known.is_outdated |= (pin.zip(outcome.as_ref().ok()))
                .is_none_or(|(pin, reply)| !is_its_start(pin, reply));
            let name = pin.map(|pin| pin.server.address.clone());
            return vec![(name.unwrap_or_default(), outcome)];
        }
        let mut scrapes = Vec::new();
        for pin in &known.pins {
            scrapes.push(attempt.on_server(&pin.client, &request, &self.path));
        }
        let (replies, mut outcomes) = (join_all(scrapes).await, Vec::new());
        for (pin, outcome) in std::mem::take(&mut known.pins).into_iter().zip(replies) {
            // A connection that was closed is replaced by one to any server.
            let outcome = outcome.and_then(|reply| {
                let is_pinned = reply.socket == pin.socket && is_its_start(&pin, &reply);
                is_pinned.then_some(reply).ok_or_else(|| Error::NoReply {
                    place: attempt.place.clone(),
                    cause: "its connection was closed".into(),
                })
            });
            let (name, is_alive) = (pin.server.address.clone(), outcome.is_ok());
            outcomes.push((name, outcome));
            known.is_outdated |= !is_alive;
            known.pins.extend(is_alive.then_some(pin));
        }
        outcomes
    }

    /// Scrapes until `count` start times have shown.
    async fn read_unpinned(&self, count: usize, attempt: &Attempt) -> Outcomes {
        let (request, mut outcomes, mut starts) = (scrape_request(), Vec::new(), Vec::new());
        for _ in 0..count * MOST_SCRAPES_A_SERVER {
            match attempt.on_server(&self.client, &request, &self.path).await {
                Ok(reply) if reply.status == 200 => {
                    let start = start_time(&reply);
                    if !starts.contains(&start) {
                        starts.push(start);
                        outcomes.push((String::new(), Ok(reply)));
                    }
                }
                failure if outcomes.is_empty() => return vec![(String::new(), failure)],
                _ => {}
            }
            if outcomes.len() == count {
                break;
            }
        }
        outcomes
    }
}
