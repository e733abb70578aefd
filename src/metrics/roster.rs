//! The replicas that a source has shown over a run, and which process each of them is now.

use std::sync::Arc;

use bytes::Bytes;

use super::process::{Process, unix_time};
use super::scrape::Scrape;

/// What a source stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    OneProcess,
    /// Every pod that matches, each known by its name.
    Pods,
    /// Every server behind an address. Several may have one name.
    Servers,
}

/// One replica's answer to one scrape.
pub struct Scraped {
    /// Its number in the roster.
    pub replica: usize,
    /// How often it had restarted by then.
    pub restarts: u32,
    /// It is new to the roster, and its process started since the scrape before.
    pub is_new: bool,
    pub scrape: Arc<Scrape>,
    pub body: Bytes,
}

#[derive(Clone)]
pub struct Replica {
    /// As its replies give it: a pod's name or a server's address.
    name: String,
    /// The process that answered last.
    pub process: Process,
    /// The process that answered before that one.
    earlier: Option<Process>,
    pub restarts: u32,
    /// The number of the last scrape that it answered.
    pub seen: u64,
    /// The Unix time of that scrape.
    seen_at: f64,
    /// Its pod is gone, and that has been counted.
    pub has_ended: bool,
    /// A step has asked for the end of its process, which is therefore no warning.
    pub is_ending: bool,
    /// That process has exited, so the next to answer is another.
    pub has_exited: bool,
    /// The sandbox runs it, so no restart goes unnoticed.
    is_supervised: bool,
}

#[derive(Clone)]
pub struct Roster {
    coverage: Coverage,
    pub replicas: Vec<Replica>,
    /// How many scrapes have succeeded.
    pub scrapes: u64,
    /// How many processes have ended or been replaced.
    pub restarts: u32,
    /// An address that should be one process has gone back to an earlier one.
    pub is_balanced: bool,
}

impl Roster {
    pub fn new(coverage: Coverage) -> Roster {
        Roster {
            coverage,
            replicas: Vec::new(),
            scrapes: 0,
            restarts: 0,
            is_balanced: false,
        }
    }

    /// How many processes have ended or been replaced. `None` if that would not show.
    pub fn known_restarts(&self) -> Option<u32> {
        let mut present = self.replicas.iter().filter(|r| r.seen == self.scrapes);
        (self.scrapes > 0 && present.all(|r| r.process.is_known() || r.is_supervised))
            .then_some(self.restarts)
    }

    /// The `instance` label of a replica's series. A lone server's series have none.
    pub fn instance(&self, replica: usize) -> Option<String> {
        if self.coverage != Coverage::Pods && self.replicas.len() == 1 {
            return None;
        }
        let name = &self.replicas[replica].name;
        let namesakes = self.replicas[..replica].iter().filter(|r| r.name == *name);
        Some(match namesakes.count() {
            0 if !name.is_empty() => name.clone(),
            before => format!("{name}#{}", before + 1),
        })
    }

    /// The Unix time of the latest scrape.
    pub fn scraped_at(&self) -> Option<f64> {
        self.replicas.iter().map(|r| r.seen_at).reduce(f64::max)
    }

    /// Takes in the processes that answered a scrape, by name. `unread` is `Some` if there are
    /// more, with the names that are known. Returns each one's number, and adds to `warnings`.
    pub fn note(
        &mut self,
        answers: &[(String, Process)],
        unread: Option<&[String]>,
        warnings: &mut Vec<String>,
    ) -> Vec<usize> {
        self.scrapes += 1;
        let is_alone = answers.len() == 1 && self.replicas.len() == 1 && unread.is_none();
        let mut numbers = vec![None; answers.len()];
        // A process that is known keeps its place, before a new one may take one that is vacant.
        for (number, (name, process)) in numbers.iter_mut().zip(answers) {
            *number = self.claim(|coverage, replica| match coverage {
                Coverage::OneProcess => true,
                Coverage::Pods => replica.name == *name,
                Coverage::Servers => {
                    let may_be_it =
                        replica.name == *name || replica.name.is_empty() || name.is_empty();
                    may_be_it && !replica.process.differs_from(process)
                }
            });
        }
        let mut found = Vec::new();
        for (number, (name, process)) in numbers.into_iter().zip(answers) {
            let succeeds = |coverage, replica: &Replica| {
                let is_restart = replica.name == *name && !process.predates(replica.seen_at);
                coverage == Coverage::Servers && (is_alone || is_restart)
            };
            let number = number.or_else(|| self.claim(succeeds));
            found.push(number.unwrap_or_else(|| self.add(name, process)));
        }
        for (&number, (name, process)) in found.iter().zip(answers) {
            warnings.extend(self.update(number, name, process));
        }
        if self.coverage == Coverage::Pods {
            self.end_pods(unread.unwrap_or_default(), warnings);
        }
        found
    }

    /// The first replica that fits and has not answered this scrape yet.
    fn claim(&mut self, fits: impl Fn(Coverage, &Replica) -> bool) -> Option<usize> {
        let is_free =
            |replica: &Replica| replica.seen < self.scrapes && fits(self.coverage, replica);
        let number = self.replicas.iter().position(is_free)?;
        self.replicas[number].seen = self.scrapes;
        Some(number)
    }

    fn add(&mut self, name: &str, process: &Process) -> usize {
        self.replicas.push(Replica {
            name: name.into(),
            process: process.clone(),
            earlier: None,
            restarts: 0,
            seen: self.scrapes,
            seen_at: unix_time(),
            has_ended: false,
            is_ending: false,
            has_exited: false,
            is_supervised: false,
        });
        self.replicas.len() - 1
    }

    /// Returns a warning if the replica is another process now.
    fn update(&mut self, number: usize, name: &str, process: &Process) -> Option<String> {
        let replica = &mut self.replicas[number];
        if !name.is_empty() {
            replica.name = name.into();
        }
        replica.seen_at = unix_time();
        let was_counted = std::mem::take(&mut replica.has_ended);
        let last = std::mem::replace(&mut replica.process, process.clone());
        let has_exited = std::mem::take(&mut replica.has_exited);
        if !has_exited && !last.differs_from(process) {
            let both = last.most_resident.into_iter().chain(process.most_resident);
            replica.process.most_resident = both.reduce(f64::max);
            return None;
        }
        replica.restarts += 1;
        replica.is_supervised |= has_exited;
        let was_asked = std::mem::take(&mut replica.is_ending);
        let is_back = (replica.earlier.replace(last)).is_some_and(|old| !old.differs_from(process));
        self.is_balanced |= is_back && process.is_anonymous() && !has_exited;
        if was_counted || self.is_balanced {
            return None;
        }
        self.restarts += 1;
        (!was_asked).then(|| match self.instance(number) {
            Some(name) => format!("`{name}` restarted"),
            None => "it restarted, or another process took its place".into(),
        })
    }

    fn end_pods(&mut self, unread: &[String], warnings: &mut Vec<String>) {
        for pod in &mut self.replicas {
            if pod.seen < self.scrapes && !pod.has_ended && !unread.contains(&pod.name) {
                pod.has_ended = true;
                self.restarts += 1;
                if !std::mem::take(&mut pod.is_ending) {
                    warnings.push(format!("pod `{}` is gone", pod.name));
                }
            }
        }
    }
}
