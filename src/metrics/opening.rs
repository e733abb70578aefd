//! The start of a window, and how a later scrape continues it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use tokio::time::Instant;

use super::process::Process;
use super::roster::Roster;
use super::scrape::Scrape;
use super::scraper::Taken;
use super::window::{Continuity, ReplicaWindow, Window};
use super::{Error, exposition};

/// `S` is what is held of each replica's scrape.
#[derive(Clone)]
pub struct Opening<S = Arc<Scrape>> {
    pub at: Instant,
    pub unix_time: f64,
    pub roster: Roster,
    /// By the replicas' numbers. It is empty if the source did not answer.
    pub scrapes: BTreeMap<usize, S>,
    pub unread: Option<String>,
}

impl<S> Opening<S> {
    pub fn holding<T>(&self, scrapes: BTreeMap<usize, T>) -> Opening<T> {
        Opening {
            at: self.at,
            unix_time: self.unix_time,
            roster: self.roster.clone(),
            scrapes,
            unread: self.unread.clone(),
        }
    }
}

/// An opening that is kept for later phases holds compressed replies, since a soak may keep hundreds.
pub type Packed = Opening<Bytes>;

impl Packed {
    /// Compresses the replies that it holds.
    pub fn pack(mut self) -> Packed {
        for body in self.scrapes.values_mut() {
            *body = read_all(DeflateEncoder::new(&**body, Compression::fast())).into();
        }
        self
    }

    pub fn unpack(&self) -> Result<Opening, Error> {
        let scrapes = self.scrapes.iter().map(|(replica, packed)| {
            let scrape = exposition::parse(&read_all(DeflateDecoder::new(&**packed)), None)?;
            Ok((*replica, Arc::new(scrape)))
        });
        Ok(self.holding(scrapes.collect::<Result<_, Error>>()?))
    }
}

impl Opening {
    /// The window up to `closing`. `is_balanced` says that one address may hide several processes.
    pub fn close(&self, closing: &Taken, is_balanced: bool) -> Window {
        let roster = &closing.roster;
        let mut replicas = Vec::new();
        for (number, replica) in roster.replicas.iter().enumerate() {
            let before = self.scrapes.get(&number);
            let after = closing.scrapes.iter().find(|s| s.replica == number);
            if before.is_none() && replica.seen <= self.roster.scrapes {
                continue;
            }
            let restarts_before = self.roster.replicas.get(number).map_or(0, |r| r.restarts);
            replicas.push(ReplicaWindow {
                number,
                instance: roster.instance(number),
                before: before.cloned().unwrap_or_default(),
                after: after.map(|s| s.scrape.clone()).unwrap_or_default(),
                continuity: match after {
                    Some(_) => self.continuity(number, &replica.process, is_balanced),
                    None => Continuity::Gone,
                },
                restarted: replica.restarts > restarts_before,
                fell: Default::default(),
                latest: None,
            });
        }
        Window {
            replicas,
            opened: self.at,
            closed: closing.at,
            restarts: roster
                .known_restarts()
                .map(|all| all - self.roster.restarts),
            unread_at_start: self.unread.clone(),
            unread_at_end: closing.unread.clone(),
        }
    }

    fn continuity(&self, replica: usize, closer: &Process, is_balanced: bool) -> Continuity {
        let answered = self.scrapes.contains_key(&replica);
        let may_be_older = match self.roster.replicas.get(replica).map(|r| &r.process) {
            Some(opener) if !opener.differs_from(closer) => {
                return match answered {
                    true => Continuity::SameProcess,
                    false => Continuity::Unknown,
                };
            }
            Some(opener) => !answered || opener.is_replica(closer) || is_balanced,
            None => true,
        };
        match may_be_older && closer.predates(self.unix_time) {
            true => Continuity::Unknown,
            false => Continuity::NewProcess,
        }
    }
}

fn read_all(mut codec: impl std::io::Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec
        .read_to_end(&mut bytes)
        .expect("our own bytes, in memory");
    bytes.shrink_to_fit();
    bytes
}
