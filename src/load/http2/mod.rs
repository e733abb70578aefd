//! An HTTP/2 client for one thread, which drops a body without copying it.
//!
//! With the `h2` crate, building headers and frames that a load never reads took two fifths of the
//! CPU of a small request. The tests run this client against that crate's server.

mod frame;
mod hpack;
mod huffman;
mod session;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::sleep;

use super::connection::{Failure, SendError};
use super::target::Addressed;
use crate::cluster::{Socket, with_causes};
pub use hpack::Head;
use session::{Session, Stream};

/// As in client-go, a connection that is silent for two of these is pinged, and given up after three.
const SILENCE: Duration = Duration::from_secs(15);
/// Room for a frame that is cut short, and a TLS record after it.
const READ_BUFFER: usize = 34 << 10;
/// After this much the readers get their turn, so that little piles up for them.
const BYTES_PER_TURN: usize = 64 << 10;

/// Dropping it closes the connection.
pub struct Connection {
    shared: Rc<Shared>,
    tasks: [AbortHandle; 2],
    /// Streams that the pool has given out.
    pub leased: Cell<usize>,
}

struct Shared {
    session: RefCell<Session>,
    driver: Cell<Option<Waker>>,
    silences: Cell<u32>,
}

/// Moves bytes between the socket and the session.
struct Driver {
    shared: Rc<Shared>,
    socket: Box<dyn Socket>,
    buffer: Box<[u8]>,
    filled: usize,
    needs_flush: bool,
}

/// The reply to one request. Dropping it before its end resets the stream.
pub struct Reply {
    shared: Rc<Shared>,
    id: u32,
}

impl Connection {
    /// Returns once the server's limit of streams is known. Calls `on_close` if it breaks later.
    pub async fn open(
        socket: Box<dyn Socket>,
        on_close: impl FnOnce() + 'static,
    ) -> Result<Connection, Failure> {
        let shared = Rc::new(Shared {
            session: RefCell::new(Session::new()),
            driver: Cell::new(None),
            silences: Cell::new(0),
        });
        let buffer = vec![0; READ_BUFFER].into();
        let mut driver = Driver {
            shared: shared.clone(),
            socket,
            buffer,
            filled: 0,
            needs_flush: false,
        };
        poll_fn(|cx| match driver.poll(cx) {
            Poll::Pending if shared.session.borrow().max_streams.is_some() => Poll::Ready(Ok(())),
            polled => polled.map(Err),
        })
        .await?;
        let drive = spawn_local(async move {
            let failure = poll_fn(|cx| driver.poll(cx)).await;
            driver.shared.session.borrow_mut().fail(failure);
            on_close();
        });
        let tasks = [
            drive.abort_handle(),
            spawn_local(shared.clone().check_health()).abort_handle(),
        ];
        Ok(Connection {
            shared,
            tasks,
            leased: Cell::new(0),
        })
    }

    pub fn max_streams(&self) -> usize {
        self.shared.session.borrow().max_streams.unwrap_or(0)
    }

    /// It takes no more requests. Those in flight may go on.
    pub fn is_closing(&self) -> bool {
        self.shared.session.borrow().closing.is_some()
    }

    /// With `discards`, a successful reply comes only at its end, and has only `Reply::discarded`.
    pub async fn send(
        &self,
        request: &Addressed,
        discards: bool,
    ) -> Result<(Head, Reply), SendError> {
        let id = self.shared.session.borrow_mut().open(request, discards)?;
        self.shared.wake_driver();
        let reply = Reply {
            shared: self.shared.clone(),
            id,
        };
        let head = reply.until(|stream| match (stream.head, &stream.end) {
            (Some(head), end) if end.is_some() || !stream.discards => Some(Ok(head)),
            (None, Some(Err(error))) => Some(Err(error.clone())),
            _ => None,
        });
        Ok((head.await?, reply))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Shared {
    fn wake_driver(&self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }

    async fn check_health(self: Rc<Self>) {
        loop {
            sleep(SILENCE).await;
            if self.silences.replace(self.silences.get() + 1) == 2 {
                self.session.borrow_mut().ping();
            }
            self.wake_driver();
        }
    }
}

impl Driver {
    /// It is ready when the connection has ended.
    fn poll(&mut self, cx: &mut Context) -> Poll<Failure> {
        if self.shared.silences.get() > 3 {
            return Poll::Ready(Failure::connection("the server did not answer a ping"));
        }
        self.shared.driver.set(Some(cx.waker().clone()));
        let read = self.poll_read(cx);
        match (read, self.poll_write(cx)) {
            (Poll::Ready(failure), _) => Poll::Ready(failure),
            (_, Poll::Ready(Err(error))) => Poll::Ready(Failure::connection(with_causes(&error))),
            _ => Poll::Pending,
        }
    }

    fn poll_read(&mut self, cx: &mut Context) -> Poll<Failure> {
        let mut total = 0;
        while total < BYTES_PER_TURN {
            let mut room = ReadBuf::new(&mut self.buffer[self.filled..]);
            let size = match ready!(Pin::new(&mut self.socket).poll_read(cx, &mut room))
                .map(|()| room.filled().len())
            {
                Ok(0) => {
                    return Poll::Ready(Failure::connection("the server closed the connection"));
                }
                Ok(size) => size,
                Err(error) => return Poll::Ready(Failure::connection(with_causes(&error))),
            };
            self.shared.silences.set(0);
            let end = self.filled + size;
            self.filled = match self
                .shared
                .session
                .borrow_mut()
                .receive(&self.buffer[..end])
            {
                Ok(left) => left.len(),
                Err(failure) => return Poll::Ready(failure),
            };
            self.buffer.copy_within(end - self.filled..end, 0);
            total += size;
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<std::io::Result<()>> {
        let out = &mut self.shared.session.borrow_mut().out;
        while !out.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, out))? {
                0 => return Poll::Ready(Err(std::io::ErrorKind::WriteZero.into())),
                written => drop(out.drain(..written)),
            }
            self.needs_flush = true;
        }
        if self.needs_flush {
            ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }
}

impl Reply {
    /// `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        self.until(|stream| match &stream.end {
            _ if !stream.data.is_empty() => Some(Ok(Some(std::mem::take(&mut stream.data).into()))),
            Some(Ok(())) => Some(Ok(None)),
            Some(Err(SendError::Failed(failure) | SendError::NotTaken(failure))) => {
                Some(Err(failure.clone()))
            }
            None => None,
        })
        .await
    }

    /// The bytes of its body that were dropped as they came.
    pub fn discarded(&self) -> u64 {
        self.shared.session.borrow().streams[&self.id].discarded
    }

    fn until<T>(&self, mut take: impl FnMut(&mut Stream) -> Option<T>) -> impl Future<Output = T> {
        poll_fn(move |cx| {
            let mut session = self.shared.session.borrow_mut();
            let stream = session
                .streams
                .get_mut(&self.id)
                .expect("it is closed only on drop");
            take(stream).map_or_else(
                || {
                    stream.reader = Some(cx.waker().clone());
                    Poll::Pending
                },
                Poll::Ready,
            )
        })
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        let mut session = self.shared.session.borrow_mut();
        session.close(self.id);
        if !session.out.is_empty() {
            self.shared.wake_driver();
        }
    }
}
