//! One thread's connections to one target.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::Protocol;
use super::connection::{Body, Connection, Failure, SendError};
use super::http2::{self, Head};
use super::target::{Access, Addressed};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// While other connections work, one that could not be opened is tried this seldom.
const REOPEN_AFTER: Duration = Duration::from_secs(1);
/// How many closing connections may pass a request on before that counts as its failure.
const MAX_HANDOVERS: usize = 8;

pub struct Pool {
    access: RefCell<Arc<Access>>,
    protocol: Protocol,
    /// `None` opens as many as are needed.
    size: Cell<Option<usize>>,
    state: RefCell<State>,
    changed: Notify,
    pub opened: Cell<u64>,
}

#[derive(Default)]
struct State {
    multiplexed: Vec<Rc<http2::Connection>>,
    /// Where the search for a free stream starts, so that connections take turns.
    next: usize,
    idle: Vec<Connection>,
    /// HTTP/1.1 connections with a request in flight.
    busy: usize,
    opening: usize,
    is_http1: bool,
    last_failure: Option<(Instant, Failure)>,
}

/// How far a request has got, which says what its timeout means.
#[derive(Clone, Copy)]
pub enum Stage {
    Queued,
    Connecting,
    Sent,
}

/// Room for one request on a connection.
pub struct Lease<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
    serial: u64,
    /// An HTTP/1.1 connection can take another request only after a whole reply.
    pub is_reusable: bool,
}

/// Counts a connection as being opened, even if its request gives up.
struct Opening<'a>(&'a Pool);

impl Pool {
    pub fn new(access: Arc<Access>, protocol: Protocol, size: Option<usize>) -> Rc<Pool> {
        Rc::new(Pool {
            access: RefCell::new(access),
            protocol,
            size: Cell::new(size),
            state: RefCell::default(),
            changed: Notify::new(),
            opened: Cell::new(0),
        })
    }

    pub fn access(&self) -> Arc<Access> {
        self.access.borrow().clone()
    }

    /// Takes up the credentials, and says whether they were new.
    pub fn refresh(&self, access: Arc<Access>) -> bool {
        let mut state = self.state.borrow_mut();

        let before = self.access.replace(access.clone());
        if before.serial != access.serial {
            state.multiplexed.clear();
            state.idle.clear();
            self.changed.notify_waiters();
        }
        !Arc::ptr_eq(&before, &access)
    }

    /// Closes the connections beyond `size` once their requests have ended.
    pub fn shrink(&self, size: usize) {
        self.size.set(Some(size));
        let mut state = self.state.borrow_mut();
        let room = size.saturating_sub(state.busy);
        state.multiplexed.truncate(size);
        state.idle.truncate(room);
    }

    /// Opens connections for this many requests at once, so that no handshake is measured. Gives
    /// how many each can carry, or `None` if the server cannot be reached.
    pub async fn warm(self: &Rc<Self>, requests: usize) -> Option<usize> {
        let open = async || self.open().await.map(|mut lease| lease.is_reusable = true);
        open().await.ok()?;
        let each = self
            .state
            .borrow()
            .multiplexed
            .first()
            .map_or(1, |first| first.max_streams().max(1));
        let mut left = self
            .size
            .get()
            .unwrap_or(requests.div_ceil(each))
            .saturating_sub(1);
        // A few at a time, since a listener's backlog may be short.
        while left > 0 {
            let batch = left.min(32);
            left -= batch;
            if join_all((0..batch).map(|_| open()))
                .await
                .iter()
                .any(Result::is_err)
            {
                break;
            }
        }
        Some(each)
    }

    /// Sends a request and waits for the head of its reply. One that a closing connection did not
    /// take goes on another, so the server still gets it only once.
    pub async fn send(
        self: &Rc<Self>,
        request: &Addressed,
        discards: bool,
        stage: &Cell<Stage>,
    ) -> Result<(Head, Body, Lease<'_>), Failure> {
        let mut handovers = 0;
        loop {
            let mut lease = self.lease(stage).await?;
            stage.set(Stage::Sent);
            let connection = lease.connection.as_mut().expect("it is taken only on drop");
            match connection.send(request, discards).await {
                Ok((head, body)) => return Ok((head, body, lease)),
                Err(SendError::NotTaken(_)) if handovers < MAX_HANDOVERS => handovers += 1,
                Err(SendError::NotTaken(failure) | SendError::Failed(failure)) => {
                    return Err(failure);
                }
            }
        }
    }

    async fn lease(self: &Rc<Self>, stage: &Cell<Stage>) -> Result<Lease<'_>, Failure> {
        let mut waiting_since = None;
        loop {
            let may_open = {
                let mut state = self.state.borrow_mut();
                state
                    .multiplexed
                    .retain(|connection| !connection.is_closing());
                let is_short = self
                    .size
                    .get()
                    .is_some_and(|size| state.open() + state.opening < size);
                let failed_at = state.last_failure.as_ref().map(|(at, _)| *at);
                let should_replace = is_short
                    && !state.is_http1
                    && failed_at.is_none_or(|at| at.elapsed() > REOPEN_AFTER);
                if !should_replace && let Some(connection) = state.take_room() {
                    return Ok(self.lease_of(&mut state, connection));
                }
                // Requests that waited for a connection share its failure.
                if let Some((at, failure)) = &state.last_failure
                    && state.open() == 0
                    && waiting_since.is_some_and(|since| since <= *at)
                {
                    return Err(failure.clone());
                }
                stage.set(if state.open() == 0 {
                    Stage::Connecting
                } else {
                    Stage::Queued
                });
                is_short || self.size.get().is_none() && (state.is_http1 || state.opening == 0)
            };
            if may_open {
                stage.set(Stage::Connecting);
                return Box::pin(self.open()).await;
            }
            waiting_since.get_or_insert_with(Instant::now);
            self.changed.notified().await;
        }
    }

    async fn open(self: &Rc<Self>) -> Result<Lease<'_>, Failure> {
        self.state.borrow_mut().opening += 1;
        let _opening = Opening(self);
        let (access, pool) = (self.access(), Rc::downgrade(self));
        let on_close = move || {
            pool.upgrade()
                .into_iter()
                .for_each(|pool| pool.changed.notify_waiters())
        };
        let opened = timeout(
            CONNECT_DEADLINE,
            Connection::open(&access, self.protocol, on_close),
        )
        .await;
        let late = |_| {
            Err(Failure::connection(format!(
                "no connection in {CONNECT_DEADLINE:?}"
            )))
        };
        let mut state = self.state.borrow_mut();
        let connection = opened.unwrap_or_else(late);
        state.last_failure = connection
            .as_ref()
            .err()
            .map(|failure| (Instant::now(), failure.clone()));
        let connection = connection?;
        self.opened.set(self.opened.get() + 1);
        state.is_http1 = matches!(connection, Connection::Http1(_));
        if let Connection::Http2(multiplexed) = &connection {
            state.multiplexed.push(multiplexed.clone());
        }
        Ok(self.lease_of(&mut state, connection))
    }

    fn lease_of(&self, state: &mut State, connection: Connection) -> Lease<'_> {
        match &connection {
            Connection::Http1(_) => state.busy += 1,
            Connection::Http2(multiplexed) => multiplexed.leased.update(|leased| leased + 1),
        }
        Lease {
            pool: self,
            connection: Some(connection),
            serial: self.access.borrow().serial,
            is_reusable: false,
        }
    }
}

impl State {
    fn open(&self) -> usize {
        self.multiplexed.len() + self.idle.len() + self.busy
    }

    fn take_room(&mut self) -> Option<Connection> {
        for _ in 0..self.multiplexed.len() {
            self.next = (self.next + 1) % self.multiplexed.len();
            let connection = &self.multiplexed[self.next];
            if connection.leased.get() < connection.max_streams() {
                return Some(Connection::Http2(connection.clone()));
            }
        }
        let is_open =
            |idle: &Connection| matches!(idle, Connection::Http1(sender) if !sender.is_closed());
        std::iter::from_fn(|| self.idle.pop()).find(is_open)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.borrow_mut();
        match self.connection.take() {
            Some(Connection::Http2(multiplexed)) => multiplexed.leased.update(|leased| leased - 1),
            http1 => {
                state.busy -= 1;
                let is_current = self.serial == self.pool.access.borrow().serial;
                let has_place = self.pool.size.get().is_none_or(|size| state.open() < size);
                state
                    .idle
                    .extend(http1.filter(|_| self.is_reusable && is_current && has_place));
            }
        }
        self.pool.changed.notify_one();
    }
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        self.0.state.borrow_mut().opening -= 1;
        self.0.changed.notify_waiters();
    }
}
