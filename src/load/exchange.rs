//! One turn: its request, the reading of its reply, and its place in the tally.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::timeout_at;

use super::connection::{Body, Failure};
use super::http2::Head;
use super::pool::Stage;
use super::target::Addressed;
use super::turns::Ticket;
use super::wire::{Encoding, Framer, Object};
use super::worker::Worker;
use super::{Outcome, Reading, Request, lock};

/// Enough of either end of a list to hold its metadata, or of a refusal to hold its message.
const EXCERPT_BYTES: usize = 8 << 10;
/// The API server takes no object of more than 3 MiB.
const OBJECT_BYTES: usize = 4 << 20;

/// A turn under way. It is tallied even if it is dropped.
pub struct Exchange {
    worker: Rc<Worker>,
    ticket: Ticket,
    /// In the ledger.
    place: usize,
    /// When the request under way was due: a later page is due when the one before it has ended.
    due: Instant,
    sent: Instant,
    bytes: u64,
    /// Its number in `Deliveries`.
    write: Option<u64>,
    is_tallied: bool,
}

/// A whole reply.
#[derive(Default)]
struct Reply {
    status: u16,
    message: Option<String>,
    next_page: Option<String>,
}

/// The ends of a body.
#[derive(Default)]
pub struct Excerpt {
    pub head: Vec<u8>,
    tail: Vec<u8>,
}

impl Exchange {
    pub fn new(worker: Rc<Worker>, ticket: Ticket, place: usize, sent: Instant) -> Exchange {
        worker.in_flight.set(worker.in_flight.get() + 1);
        Exchange {
            worker,
            due: ticket.due,
            ticket,
            place,
            sent,
            bytes: 0,
            write: None,
            is_tallied: false,
        }
    }

    pub async fn run(mut self) {
        let (limit, mut page) = (self.worker.shared.timeout, None);
        loop {
            let stage = Cell::new(Stage::Queued);
            let deadline = self.sent + limit;
            let ended = timeout_at(deadline.into(), self.request(page.take(), &stage)).await;
            let reply = match ended.unwrap_or_else(|_| Err(timed_out(stage.get(), limit))) {
                Ok(reply) => reply,
                Err(failure) => return self.finish(failure.outcome, Some(failure.cause)),
            };
            let outcome = Outcome::Status(reply.status);
            if reply.next_page.is_none() {
                return self.finish(outcome, reply.message);
            }
            self.sent = self.tally(outcome, None, false);
            (self.due, page) = (self.sent, reply.next_page);
        }
    }

    async fn request(
        &mut self,
        page: Option<String>,
        stage: &Cell<Stage>,
    ) -> Result<Reply, Failure> {
        let worker = self.worker.clone();
        let entry = &worker.shared.mix[self.ticket.turn.entry];
        let addressed = self.address(page)?;
        if entry.reading == Reading::WatchedWrite {
            let mut deliveries = lock(&worker.shared.deliveries);
            self.write = (deliveries.has_watchers()).then(|| deliveries.sending(Instant::now()));
        }
        let discards = entry.reading == Reading::Discard && entry.on_success.is_none();
        let pool = &worker.pools[entry.target];
        let (Head { status, encoding }, mut body, mut lease) =
            pool.send(&addressed, discards, stage).await?;

        let mut reply = Reply {
            status,
            ..Reply::default()
        };
        let bytes = &mut self.bytes;
        *bytes += body.discarded();
        match entry.reading {
            _ if status >= 300 => {
                reply.message =
                    Object(encoding, &Excerpt::of_refusal(&mut body, bytes).await?.head).message();
                worker.note_status(entry.target, reply.status);
            }
            _ if discards => drop(Excerpt::read(&mut body, bytes, 0, 0).await?),
            Reading::Pages => {
                let tail = if encoding == Encoding::Json {
                    EXCERPT_BYTES
                } else {
                    0
                };
                let ends = Excerpt::read(&mut body, bytes, EXCERPT_BYTES, tail).await?;
                let token = encoding.continue_token(&ends.head, &ends.tail);
                let token = token.ok_or_else(|| Failure::protocol("the reply is not a list"))?;
                reply.next_page = (!token.is_empty()).then(|| token.into_owned());
            }
            Reading::InitialEvents => {
                return initial_events(&mut body, bytes, encoding, reply).await;
            }
            Reading::Discard | Reading::WatchedWrite => {
                let object = Excerpt::read(&mut body, bytes, OBJECT_BYTES, 0).await?.head;
                if let Some(on_success) = &entry.on_success
                    && let Some((uid, _)) = Object(encoding, &object).identity()
                {
                    on_success(self.unaddressed(), &String::from_utf8_lossy(uid));
                }
                if let Some(write) = self.write.take() {
                    let change = Object(encoding, &object).change();
                    lock(&worker.shared.deliveries).answered(write, change, Instant::now());
                }
            }
        }
        lease.is_reusable = true;
        Ok(reply)
    }

    fn unaddressed(&self) -> &Request {
        let fixed = self.worker.shared.mix[self.ticket.turn.entry]
            .request
            .as_ref();
        self.ticket
            .request
            .as_ref()
            .or(fixed)
            .expect("a turn that is not fixed comes with its request")
    }

    fn address(&self, page: Option<String>) -> Result<Rc<Addressed>, Failure> {
        let place = self.ticket.turn.entry;
        let entry = &self.worker.shared.mix[place];
        let request = self.unaddressed();
        let address = |request| {
            self.worker.pools[entry.target]
                .access()
                .address(request)
                .map(Rc::new)
        };
        if let Some(token) = page {
            let token = utf8_percent_encode(&token, NON_ALPHANUMERIC);
            return Ok(address(
                &request
                    .for_later_pages()
                    .with_query(&format!("continue={token}")),
            )?);
        }
        match &mut self.worker.fixed.borrow_mut()[place] {
            Some(known) => Ok(known.clone()),
            unknown if self.ticket.request.is_none() => {
                Ok(unknown.insert(address(request)?).clone())
            }
            _ => Ok(address(request)?),
        }
    }

    fn finish(&mut self, outcome: Outcome, example: Option<String>) {
        self.is_tallied = true;
        let now = self.tally(outcome, example, true);
        if let Some(write) = self.write.take() {
            lock(&self.worker.shared.deliveries).answered(write, None, now);
        }
    }

    fn tally(&mut self, outcome: Outcome, example: Option<String>, is_last: bool) -> Instant {
        let (now, place) = (Instant::now(), self.ticket.turn.entry);
        let mut ledger = lock(&self.worker.ledger);
        ledger.settle(self.place);
        if !is_last {
            self.place = ledger.enter(place, now);
        }
        let tally = &mut ledger.tally;
        tally.last_done = now - self.worker.start.get();
        let entry = &mut tally.entries[place];
        entry.record(
            outcome,
            now - self.due,
            std::mem::take(&mut self.bytes),
            example,
        );
        if is_last
            && self.worker.shared.mix[place].reading == Reading::Pages
            && outcome == Outcome::Status(200)
        {
            entry.whole_lists.record(now - self.ticket.due);
        }
        now
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if !self.is_tallied {
            self.finish(Outcome::Cancelled, None);
        }
        self.worker.in_flight.set(self.worker.in_flight.get() - 1);
        self.worker.has_room.notify_one();
    }
}

impl Worker {
    /// A 401 asks the run's thread for new credentials.
    pub fn note_status(&self, target: usize, status: u16) {
        if status == 401 {
            self.shared.targets[target]
                .was_refused
                .store(true, Ordering::Relaxed);
        }
    }
}

pub fn timed_out(stage: Stage, limit: Duration) -> Failure {
    match stage {
        Stage::Queued => Failure::new(
            Outcome::Unsent,
            format!("no connection had room in {limit:?}"),
        ),
        Stage::Connecting => Failure::connection(format!("no connection in {limit:?}")),
        Stage::Sent => Failure::new(Outcome::Timeout, format!("no whole reply in {limit:?}")),
    }
}

/// Reads a streaming list to its bookmark. An `ERROR` event gives the reply its status.
async fn initial_events(
    body: &mut Body,
    bytes: &mut u64,
    encoding: Encoding,
    mut reply: Reply,
) -> Result<Reply, Failure> {
    let (mut framer, mut has_ended) = (Framer::new(encoding), false);
    while !has_ended {
        let early = || {
            Failure::protocol("the stream ended before the bookmark that ends its initial events")
        };
        let chunk = body.next().await?.ok_or_else(early)?;
        *bytes += chunk.len() as u64;
        framer.push(&chunk, |event| {
            if event.kind == b"ERROR" && !has_ended {
                (reply.status, reply.message) =
                    (event.object.code().unwrap_or(500), event.object.message());
            }
            has_ended |= event.kind == b"ERROR" || event.ends_initial_events();
        })?;
    }
    Ok(reply)
}

impl Excerpt {
    pub async fn of_refusal(body: &mut Body, bytes: &mut u64) -> Result<Excerpt, Failure> {
        Excerpt::read(body, bytes, EXCERPT_BYTES, 0).await
    }

    /// Reads a body to its end, and keeps this much of its head and at least this much of its tail.
    async fn read(
        body: &mut Body,
        bytes: &mut u64,
        head: usize,
        tail: usize,
    ) -> Result<Excerpt, Failure> {
        let mut ends = Excerpt::default();
        while let Some(chunk) = body.next().await? {
            *bytes += chunk.len() as u64;
            ends.head
                .extend_from_slice(&chunk[..chunk.len().min(head - ends.head.len())]);
            let kept = &chunk[chunk.len().saturating_sub(tail)..];
            ends.tail
                .drain(..ends.tail.len().saturating_sub(tail - kept.len()));
            ends.tail.extend_from_slice(kept);
        }
        Ok(ends)
    }
}
