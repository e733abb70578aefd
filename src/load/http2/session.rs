//! The state of one HTTP/2 connection. Bytes go in and come out, and nothing here waits.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use bytes::{Buf, Bytes};

use super::frame::{self, *};
use super::hpack::{Decoder, Encoder, Head};
use crate::load::connection::{Failure, SendError};
use crate::load::target::Addressed;

// These two are client-go's.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_HEADER_BLOCK: usize = 1 << 20;

pub struct Session {
    /// What is to be written.
    pub out: Vec<u8>,
    pub streams: BTreeMap<u32, Stream>,
    /// `None` until the server's first settings.
    pub max_streams: Option<usize>,
    /// Why it takes no more requests.
    pub closing: Option<Failure>,
    next_id: u32,
    encoder: Encoder,
    decoder: Decoder,
    /// The header block being sent.
    block: Vec<u8>,
    /// A header block that awaits a `CONTINUATION`: its stream, whether it ends that, and its bytes.
    unfinished: Option<(u32, bool, Vec<u8>)>,
    send_window: i64,
    initial_send_window: i64,
    /// Streams whose bodies wait for a window.
    blocked: BTreeSet<u32>,
    /// Bytes received since the last window update.
    received: u32,
}

#[derive(Default)]
pub struct Stream {
    pub head: Option<Head>,
    /// What has come and has not been taken.
    pub data: Vec<u8>,
    /// A successful reply's body is only counted, and its reader is woken only at the end.
    pub discards: bool,
    pub discarded: u64,
    pub end: Option<Result<(), SendError>>,
    pub reader: Option<Waker>,
    unsent: Bytes,
    send_window: i64,
    received: u32,
}

impl Session {
    pub fn new() -> Session {
        let mut out = PREFACE.to_vec();
        let setting = |id: u16, value: u32| [&id.to_be_bytes()[..], &value.to_be_bytes()].concat();
        let settings = [
            setting(ENABLE_PUSH, 0),
            setting(INITIAL_WINDOW_SIZE, STREAM_WINDOW),
        ];
        frame::put(&mut out, SETTINGS, 0, 0, &settings.concat());
        frame::put(
            &mut out,
            WINDOW_UPDATE,
            0,
            0,
            &CONNECTION_WINDOW.to_be_bytes(),
        );
        Session {
            out,
            streams: BTreeMap::new(),
            max_streams: None,
            closing: None,
            next_id: 1,
            encoder: Encoder::new(),
            decoder: Decoder::new(),
            block: Vec::new(),
            unfinished: None,
            send_window: DEFAULT_WINDOW.into(),
            initial_send_window: DEFAULT_WINDOW.into(),
            blocked: BTreeSet::new(),
            received: 0,
        }
    }

    /// Gives the id of the request's stream, which must be closed.
    pub fn open(&mut self, request: &Addressed, discards: bool) -> Result<u32, SendError> {
        if let Some(failure) = &self.closing {
            return Err(SendError::NotTaken(failure.clone()));
        }
        let id = self.next_id;
        self.next_id += 2;
        if self.next_id > MAX_STREAM_ID {
            self.closing = Some(Failure::connection(
                "the connection has used all its streams",
            ));
        }
        let pseudo: [(&[u8], &[u8]); 4] = [
            (b":method", request.method.as_str().as_bytes()),
            (b":scheme", b"https"),
            (b":authority", request.host.as_bytes()),
            (b":path", request.path.as_str().as_bytes()),
        ];
        let headers = request
            .headers
            .iter()
            .map(|(name, value)| (name.as_str().as_bytes(), value.as_bytes()));
        self.block.clear();
        self.encoder
            .encode(pseudo.into_iter().chain(headers), &mut self.block);
        let (mut kind, mut flags) = (
            HEADERS,
            if request.body.is_empty() {
                END_STREAM
            } else {
                0
            },
        );
        let mut pieces = self.block.chunks(MAX_PAYLOAD);
        while let Some(piece) = pieces.next() {
            flags |= if pieces.len() == 0 { END_HEADERS } else { 0 };
            frame::put(&mut self.out, kind, flags, id, piece);
            (kind, flags) = (CONTINUATION, 0);
        }
        let stream = Stream {
            discards,
            unsent: request.body.clone(),
            send_window: self.initial_send_window,
            ..Stream::default()
        };
        self.streams.insert(id, stream);
        if !request.body.is_empty() {
            self.blocked.insert(id);
            self.send_bodies();
        }
        Ok(id)
    }

    /// Forgets a stream, and resets it if it was still open.
    pub fn close(&mut self, id: u32) {
        let Some(stream) = self.streams.remove(&id) else {
            return;
        };
        if stream
            .end
            .is_none_or(|end| end.is_ok() && !stream.unsent.is_empty())
        {
            frame::put(&mut self.out, RST_STREAM, 0, id, &CANCEL.to_be_bytes());
        }
    }

    pub fn ping(&mut self) {
        frame::put(&mut self.out, PING, 0, 0, &[0; 8]);
    }

    /// Ends the connection and its streams. A reason that the server gave wins over `failure`.
    pub fn fail(&mut self, failure: Failure) {
        let given = self.closing.take().filter(Failure::is_protocol);
        let failure = self.closing.insert(given.unwrap_or(failure));
        for stream in self.streams.values_mut() {
            stream.finish(Err(SendError::Failed(failure.clone())));
        }
    }

    /// Handles the whole frames in `bytes`, and gives what is left.
    pub fn receive<'a>(&mut self, mut bytes: &'a [u8]) -> Result<&'a [u8], Failure> {
        let invalid = || Failure::protocol("the server sent a frame that is not valid HTTP/2");
        while let Some(frame) = Frame::take(&mut bytes) {
            self.handle(&frame).ok_or_else(invalid)?;
        }
        (bytes.len() < HEADER_BYTES + MAX_PAYLOAD)
            .then_some(bytes)
            .ok_or_else(invalid)
    }

    /// `None` if the frame is not valid.
    fn handle(&mut self, frame: &Frame) -> Option<()> {
        if let Some((id, ends, mut block)) = self.unfinished.take() {
            (frame.kind == CONTINUATION && frame.stream == id && block.len() < MAX_HEADER_BLOCK)
                .then_some(())?;
            block.extend_from_slice(frame.payload);
            return self.headers(frame, ends, &block);
        }
        match frame.kind {
            DATA => self.data(frame)?,
            HEADERS => self.headers(frame, frame.has(END_STREAM), frame.content()?)?,
            RST_STREAM => {
                let cause = format!(
                    "the server reset the stream with {}",
                    error_name(frame.word(0)?)
                );
                if let Some(stream) = self.streams.get_mut(&frame.stream) {
                    stream.unsent.clear();
                    stream.finish(Err(SendError::Failed(Failure::protocol(cause))));
                }
            }
            SETTINGS if !frame.has(ACK) => self.settings(frame.payload),
            PING if !frame.has(ACK) => frame::put(&mut self.out, PING, ACK, 0, frame.payload),
            GOAWAY => self.go_away(frame.word(0)? & MAX_STREAM_ID, frame.word(1)?),
            WINDOW_UPDATE => {
                let more = i64::from(frame.word(0)? & MAX_STREAM_ID);
                match self.streams.get_mut(&frame.stream) {
                    Some(stream) => stream.send_window += more,
                    None if frame.stream == 0 => self.send_window += more,
                    None => {}
                }
                self.send_bodies();
            }
            PUSH_PROMISE | CONTINUATION => return None,
            _ => {}
        }
        Some(())
    }

    /// Windows are given back at once, since readers run on this thread and never lag far.
    fn data(&mut self, frame: &Frame) -> Option<()> {
        let (content, size) = (frame.content()?, frame.payload.len() as u32);
        let mut give_back = |id, received: &mut u32, window| {
            *received += size;
            if *received >= window / 4 {
                frame::put(
                    &mut self.out,
                    WINDOW_UPDATE,
                    0,
                    id,
                    &std::mem::take(received).to_be_bytes(),
                );
            }
        };
        give_back(0, &mut self.received, CONNECTION_WINDOW);
        let Some(stream) = self
            .streams
            .get_mut(&frame.stream)
            .filter(|stream| stream.end.is_none())
        else {
            return Some(());
        };
        stream.head?;
        if stream.discards {
            stream.discarded += content.len() as u64;
        } else {
            stream.data.extend_from_slice(content);
            stream.wake();
        }
        match frame.has(END_STREAM) {
            true => stream.finish(Ok(())),
            false => give_back(frame.stream, &mut stream.received, STREAM_WINDOW),
        }
        Some(())
    }

    fn headers(&mut self, frame: &Frame, ends: bool, block: &[u8]) -> Option<()> {
        if !frame.has(END_HEADERS) {
            self.unfinished = Some((frame.stream, ends, block.to_vec()));
            return Some(());
        }
        // Even a stream that has been closed changes the table.
        let head = self.decoder.decode(block)?;
        let Some(stream) = self.streams.get_mut(&frame.stream) else {
            return Some(());
        };
        if stream.head.is_none() && head.status >= 200 {
            stream.head = Some(head);
            stream.discards &= head.status < 300;
            if !stream.discards {
                stream.wake();
            }
        }
        if ends {
            let headless = || SendError::Failed(Failure::protocol("the reply has no status"));
            stream.finish(stream.head.map(drop).ok_or_else(headless));
        }
        Some(())
    }

    fn settings(&mut self, payload: &[u8]) {
        self.max_streams.get_or_insert(usize::MAX);
        for &[high, low, ref value @ ..] in payload.as_chunks::<6>().0 {
            let value = u32::from_be_bytes(*value);
            match u16::from_be_bytes([high, low]) {
                HEADER_TABLE_SIZE => self.encoder.limit(value as usize),
                MAX_CONCURRENT_STREAMS => self.max_streams = Some(value as usize),
                INITIAL_WINDOW_SIZE => {
                    let change = i64::from(value) - self.initial_send_window;
                    self.initial_send_window += change;
                    self.streams
                        .values_mut()
                        .for_each(|stream| stream.send_window += change);
                }
                _ => {}
            }
        }
        frame::put(&mut self.out, SETTINGS, ACK, 0, &[]);
        self.send_bodies();
    }

    fn go_away(&mut self, last_taken: u32, code: u32) {
        let failure = match code {
            0 => Failure::connection("the server is closing the connection"),
            _ => Failure::protocol(format!(
                "the server closed the connection with {}",
                error_name(code)
            )),
        };
        for (_, stream) in self.streams.range_mut(last_taken + 1..) {
            stream.finish(Err(SendError::NotTaken(failure.clone())));
        }
        self.closing = Some(failure);
    }

    fn send_bodies(&mut self) {
        self.blocked.retain(|id| {
            let Some(stream) = self
                .streams
                .get_mut(id)
                .filter(|stream| stream.end.is_none())
            else {
                return false;
            };
            loop {
                let room = self
                    .send_window
                    .min(stream.send_window)
                    .clamp(0, MAX_PAYLOAD as i64);
                let size = stream.unsent.len().min(room as usize);
                if size == 0 {
                    return !stream.unsent.is_empty();
                }
                let flags = if size == stream.unsent.len() {
                    END_STREAM
                } else {
                    0
                };
                frame::put(&mut self.out, DATA, flags, *id, &stream.unsent[..size]);
                stream.unsent.advance(size);
                stream.send_window -= size as i64;
                self.send_window -= size as i64;
            }
        });
    }
}

impl Stream {
    /// The first end stands: a server may reset a stream that it has answered in full.
    fn finish(&mut self, end: Result<(), SendError>) {
        self.end.get_or_insert(end);
        self.wake();
    }

    fn wake(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}
