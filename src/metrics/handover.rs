//! Carrying a source's counters over the restarts that a scenario asks for.
//!
//! The process is scraped just before it ends. Once its successor has answered, a window adds that
//! last scrape to its own, so it holds all that both processes counted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use super::opening::Opening;
use super::process::{Process, unix_time};
use super::roster::{Roster, Scraped};
use super::samples::Samples;
use super::scrape::Scrape;
use super::window::{Continuity, Window};

/// The scrapes of pods that may take over a lease, by their UIDs.
pub type Standbys = HashMap<String, Scrape>;

/// The restarts of one source that were asked for.
#[derive(Default)]
pub struct Handovers {
    /// By the replicas' numbers.
    expected: BTreeMap<usize, Expected>,
    standbys: Standbys,
    /// When the expected processes were seen to exit, which only the sandbox can tell.
    exited: Option<Instant>,
    done: Vec<Handover>,
    /// The number of the scrape with which the latest phase began.
    phase_began: u64,
    /// How many restarts are under way that may keep the source from answering.
    pub outages: u32,
}

/// A process that is about to end.
struct Expected {
    process: Process,
    /// How often its replica had restarted.
    restarts: u32,
    last_scrape: Arc<Scrape>,
    /// In Unix time.
    since: f64,
}

/// One replica's restarts within one phase.
struct Handover {
    replica: usize,
    /// The number of the scrape that showed the first of them.
    scrape: u64,
    count: u32,
    /// The first of the processes that ended.
    first: Process,
    /// All that those had counted.
    ended: Scrape,
    /// What their successors had counted before they took over.
    inherited: Scrape,
}

impl Handovers {
    /// Notes that the processes behind these scrapes are about to end.
    pub fn expect(&mut self, roster: &mut Roster, scrapes: &[Scraped], standbys: Standbys) {
        (self.standbys, self.exited) = (standbys, None);
        for scraped in scrapes {
            let replica = &mut roster.replicas[scraped.replica];
            replica.is_ending = true;
            let expected = Expected {
                process: replica.process.clone(),
                restarts: scraped.restarts,
                last_scrape: scraped.scrape.clone(),
                since: unix_time(),
            };
            self.expected.insert(scraped.replica, expected);
        }
    }

    /// The restart did not happen after all.
    pub fn call_off(&mut self, roster: &mut Roster) {
        for replica in std::mem::take(&mut self.expected).into_keys() {
            roster.replicas[replica].is_ending = false;
        }
    }

    pub fn is_pending(&self) -> bool {
        !self.expected.is_empty()
    }

    pub fn note_exit(&mut self) {
        self.exited = Some(Instant::now());
    }

    /// Whatever answers a request that left after the exit is a new process, even if it does not say so.
    pub fn before_answers(&self, roster: &mut Roster, sent: Instant) {
        if self.exited.is_some_and(|exited| exited < sent) {
            for &replica in self.expected.keys() {
                roster.replicas[replica].has_exited = true;
            }
        }
    }

    /// Takes in a scrape that the roster has noted, and the samples have not yet. `is_whole` says
    /// that it has every series.
    pub fn note(
        &mut self,
        roster: &Roster,
        scrapes: &[Scraped],
        is_whole: bool,
        samples: &mut Samples,
    ) {
        for (number, mut expected) in std::mem::take(&mut self.expected) {
            let replica = &roster.replicas[number];
            if replica.is_ending {
                let answer = scrapes.iter().find(|scraped| scraped.replica == number);
                if let Some(scraped) = answer.filter(|_| is_whole) {
                    expected.last_scrape = scraped.scrape.clone();
                }
                self.expected.insert(number, expected);
                continue;
            }
            let successor = Some(&replica.process).filter(|_| replica.restarts > expected.restarts);
            let inherited = successor.and_then(|process| self.standbys.remove(process.pod_uid()?));
            let has_past = inherited.is_some()
                || successor.is_some_and(|process| process.predates(expected.since));
            samples.hand_over(number, !has_past);
            // What a successor of unknown past has added cannot be told.
            if inherited.is_some() || !has_past {
                self.add(number, roster.scrapes, expected, inherited);
            }
        }
    }

    fn add(&mut self, replica: usize, scrape: u64, ended: Expected, inherited: Option<Scrape>) {
        let is_current =
            |done: &Handover| done.replica == replica && done.scrape > self.phase_began;
        let index = self.done.iter().position(is_current).unwrap_or_else(|| {
            self.done.push(Handover {
                replica,
                scrape,
                count: 0,
                first: ended.process,
                ended: Scrape::default(),
                inherited: Scrape::default(),
            });
            self.done.len() - 1
        });
        let handover = &mut self.done[index];
        handover.count += 1;
        handover.ended.add_counters(&ended.last_scrape);
        (handover.inherited).add_counters(&inherited.unwrap_or_default());
    }

    /// Earlier restarts matter only if a window from an earlier phase is `kept`.
    pub fn begin_phase(&mut self, scrape: u64, kept: bool) {
        self.phase_began = scrape;
        self.done.retain(|done| kept || done.scrape > scrape);
    }

    /// Joins each replica's processes in a window. Returns how many restarts that makes up for.
    pub fn bridge(&self, window: &mut Window, opening: &Opening, closing: &Roster) -> u32 {
        let mut bridged = 0;
        for part in &mut window.replicas {
            let span = opening.roster.scrapes + 1..=closing.scrapes;
            let is_within =
                |done: &&Handover| done.replica == part.number && span.contains(&done.scrape);
            let within: Vec<_> = self.done.iter().filter(is_within).collect();
            let Some(first) = within.first() else {
                continue;
            };
            let (before, after) = (
                opening.roster.replicas.get(part.number),
                &closing.replicas[part.number],
            );
            let count: u32 = within.iter().map(|done| done.count).sum();
            let ended = after.restarts - before.map_or(0, |replica| replica.restarts)
                + u32::from(after.has_ended);
            let has_start = opening.scrapes.contains_key(&part.number)
                || before.is_none() && !first.first.predates(opening.unix_time);
            let has_end = part.continuity != Continuity::Gone || after.has_ended;
            if ended != count || !has_start || !has_end {
                continue;
            }
            let (mut start, mut end) = ((*part.before).clone(), (*part.after).clone());
            for done in within {
                start.add_counters(&done.inherited);
                end.add_counters(&done.ended);
            }
            part.before = Arc::new(start);
            part.latest = Some(std::mem::replace(&mut part.after, Arc::new(end)));
            (part.continuity, part.restarted) = (Continuity::SameProcess, false);
            bridged += count;
        }
        bridged
    }
}
