//! Which request is next, and when it is due. All of a load's threads take from here.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Entry, Request, Shard, Spec, Turn};

/// How long after the load's end its backlog may still be sent.
const BACKLOG_GRACE: Duration = Duration::from_secs(10);
/// How many seconds of requests are rendered ahead, within the bounds below.
const SECONDS_AHEAD: f64 = 0.5;
const FEWEST_AHEAD: usize = 4;
const MOST_AHEAD: usize = 4096;
const MOST_BYTES_AHEAD: usize = 16 << 20;
const MOST_BACKLOG_SHOWN: usize = 100_000;

/// One shard's turns, by smooth weighted round robin.
#[derive(Clone)]
pub struct Order {
    entries: Vec<Weighted>,
    index: u64,
    count: u64,
    shard: Shard,
}

#[derive(Clone)]
struct Weighted {
    weight: f64,
    credit: f64,
    taken: u64,
}

pub struct Turns {
    order: Order,
    schedule: Option<Box<dyn Iterator<Item = f64> + Send>>,
    /// The index of the turn whose moment the schedule gives next.
    scheduled: u64,
    /// With their seconds from the start, if there is a schedule. It is empty only after the last.
    upcoming: VecDeque<(Turn, Option<f64>)>,
    is_rendered: Vec<bool>,
    rendered: VecDeque<Request>,
    rendered_bytes: usize,
    most_rendered: usize,
    timeout: Duration,
    /// Nothing is due from then on.
    end: Option<Instant>,
}

pub struct Ticket {
    pub turn: Turn,
    pub due: Instant,
    /// `None` for an entry's fixed request.
    pub request: Option<Request>,
}

pub enum Next {
    /// It may be due in the future.
    Send(Ticket),
    /// It has waited too long.
    Expired(Ticket),
    /// A turn that is due then has not been rendered yet.
    Unrendered(Instant),
    /// The load lasts until then, or until it is stopped, and has no more requests.
    Idle(Option<Instant>),
    Done,
}

fn after(start: Instant, seconds: f64) -> Option<Instant> {
    start.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

impl Order {
    pub fn new(spec: &Spec) -> Order {
        let weighted = |weight| Weighted {
            weight,
            credit: 0.0,
            taken: 0,
        };
        Order {
            entries: spec
                .mix
                .iter()
                .map(|entry| weighted(entry.weight))
                .collect(),
            index: 0,
            count: spec.count.unwrap_or(u64::MAX),
            shard: spec.shard,
        }
    }
}

impl Iterator for Order {
    type Item = Turn;

    fn next(&mut self) -> Option<Turn> {
        while self.index < self.count && !self.entries.is_empty() {
            let (mut entry, mut total) = (0, 0.0);
            for place in 0..self.entries.len() {
                let candidate = &mut self.entries[place];
                candidate.credit += candidate.weight;
                total += candidate.weight;
                if self.entries[place].credit > self.entries[entry].credit {
                    entry = place;
                }
            }
            let chosen = &mut self.entries[entry];
            let turn = Turn {
                entry,
                index: self.index,
                index_in_entry: chosen.taken,
            };
            chosen.credit -= total;
            chosen.taken += 1;
            self.index += 1;
            // By entry, or two entries of equal weight would each go to one shard.
            if (turn.index_in_entry + entry as u64) % self.shard.of as u64
                == self.shard.index as u64
            {
                return Some(turn);
            }
        }
        None
    }
}

impl Turns {
    /// Takes the schedule out of `spec`.
    pub fn new(spec: &mut Spec) -> Turns {
        let schedule = spec.schedule.take();
        let ahead = schedule
            .as_ref()
            .map_or(MOST_AHEAD / 4, |it| (it.peak * SECONDS_AHEAD) as usize);
        let mut turns = Turns {
            order: Order::new(spec),
            schedule: schedule.map(|it| it.due),
            scheduled: 0,
            upcoming: VecDeque::new(),
            is_rendered: spec.mix.iter().map(Entry::is_rendered).collect(),
            rendered: VecDeque::new(),
            rendered_bytes: 0,
            most_rendered: ahead.clamp(FEWEST_AHEAD, MOST_AHEAD),
            timeout: spec.timeout,
            end: None,
        };
        turns.advance();
        turns
    }

    /// Without `may_send`, whatever is due has expired.
    pub fn next(&mut self, start: Instant, now: Instant, may_send: bool) -> Next {
        let Some(&(turn, offset)) = self.upcoming.front() else {
            return match self.order.entries.is_empty() {
                true => Next::Idle(self.end),
                false => Next::Done,
            };
        };
        let due = match offset {
            Some(offset) => after(start, offset),
            None => Some(now.max(start)).filter(|_| may_send),
        };
        let Some(due) = due.filter(|due| self.end.is_none_or(|end| *due < end)) else {
            return Next::Idle(self.end);
        };
        let is_over = self.end.is_some_and(|end| now > end + BACKLOG_GRACE);
        let has_expired = !may_send || is_over || now > due + self.timeout;
        let mut request = None;
        if self.is_rendered[turn.entry] {
            request = self.rendered.pop_front();
            match &request {
                Some(request) => self.rendered_bytes -= request.body.len(),
                None if has_expired => {}
                None => return Next::Unrendered(due),
            }
        }
        self.upcoming.pop_front();
        if self.upcoming.is_empty() {
            self.advance();
        }
        let ticket = Ticket { turn, due, request };
        if has_expired {
            Next::Expired(ticket)
        } else {
            Next::Send(ticket)
        }
    }

    pub fn end_by(&mut self, moment: Instant) {
        self.end = Some(self.end.map_or(moment, |end| end.min(moment)));
    }

    /// The entry and the due moment of turns that are overdue, the oldest first.
    pub fn backlog(
        &mut self,
        start: Instant,
        now: Instant,
    ) -> impl Iterator<Item = (usize, Instant)> {
        let limit = self.end.map_or(now, |end| end.min(now));
        let overdue = move |(turn, offset): &(Turn, Option<f64>)| {
            Some((
                turn.entry,
                after(start, (*offset)?).filter(|due| *due < limit)?,
            ))
        };
        while self.upcoming.len() < MOST_BACKLOG_SHOWN
            && self.upcoming.back().and_then(overdue).is_some()
            && self.advance().is_some()
        {}
        self.upcoming.iter().map_while(overdue)
    }

    /// `None` if there are no more turns.
    fn advance(&mut self) -> Option<()> {
        let (turn, mut offset) = (self.order.next()?, None);
        if let Some(schedule) = &mut self.schedule {
            let of_other_shards =
                turn.index - std::mem::replace(&mut self.scheduled, turn.index + 1);
            offset = Some(schedule.nth(of_other_shards as usize)?);
        }
        self.upcoming.push_back((turn, offset));
        Some(())
    }

    /// Whether a turn is still to come, and so worth rendering.
    pub fn awaits(&self, turn: Turn) -> bool {
        self.upcoming
            .front()
            .is_some_and(|(upcoming, _)| upcoming.index <= turn.index)
    }

    /// Turns must come in order.
    pub fn supply(&mut self, turn: Turn, request: Request) {
        if self.awaits(turn) {
            self.rendered_bytes += request.body.len();
            self.rendered.push_back(request);
        }
    }

    /// How much of the room for rendered requests is used, from 0 to 1.
    pub fn fullness(&self) -> f64 {
        let by_count = self.rendered.len() as f64 / self.most_rendered as f64;
        by_count.max(self.rendered_bytes as f64 / MOST_BYTES_AHEAD as f64)
    }
}
